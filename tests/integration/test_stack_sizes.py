"""`symctl stack-sizes` equals llvm-readelf."""

import re

import pytest

from support.inputs import build
from support.process import run

READELF = "llvm-readelf-22"
SOURCE = """
#define FRAME(name, size) void name(void) { volatile char buffer[size]; buffer[0] = 0; }
FRAME(first, 300)
void twin(void) __attribute__((alias("first")));
""" + "".join(f"FRAME(f{n}, {1 + n * n * 37 % 70001})\n" for n in range(200))


def make(flags):
    script = f"""
        clang-22 -O0 -fstack-size-section -fPIC {flags} -c sizes.c -o object
        clang-22 -shared -nostdlib -fuse-ld=lld {flags} object -o linked"""
    return build(script, {"sizes.c": SOURCE}, tools=["clang-22", "ld.lld-22", READELF])


def rows(output):
    found = re.findall(r"^ *(\d+) +(\S.*)$", output.stdout, re.MULTILINE)
    return [(int(size), sorted(names.split(", "))) for size, names in found]


@pytest.mark.parametrize("file", ["linked", "object"])
@pytest.mark.parametrize(
    "flags", ["", "-ffunction-sections", "--target=i686-linux-gnu", "--target=aarch64_be-linux-gnu"]
)
def test_sizes_and_aliases_equal_those_of_llvm_readelf(symctl, flags, file):
    module = make(flags) / file
    expected = rows(run(READELF, "--stack-sizes", module))
    assert len(expected) == 201
    assert ["first", "twin"] in [names for _, names in expected]
    assert sorted(rows(symctl("stack-sizes", module))) == sorted(expected)


def test_they_can_be_sorted_by_size(symctl):
    module = make("") / "linked"
    expected = sorted(
        (size for size, _ in rows(run(READELF, "--stack-sizes", module))), reverse=True
    )
    assert [size for size, _ in rows(symctl("stack-sizes", "--sort", module))] == expected


@pytest.mark.parametrize("mode", [[], ["--rpc"]])
def test_more_entries_than_a_reply_holds_come_in_the_order_of_the_file(symctl, mode):
    script = r"""
        seq 140000 | awk '{ f = "f" $1; print ".text; .type " f ", @function; " f ": ret"
            print ".section .stack_sizes, \"\", @progbits; .quad " f "; .uleb128 " $1 }' |
            as -o many.o"""
    lines = symctl("stack-sizes", *mode, build(script, tools=["as"]) / "many.o").lines
    assert lines == [f"{n} f{n}" for n in range(1, 140001)]


@pytest.mark.parametrize("mode", [[], ["--rpc"]])
def test_names_can_be_demangled_and_a_function_without_one_is_a_question_mark(symctl, mode):
    source = "static int hidden() { return 1; } namespace n { int f(int) { return hidden(); } }"
    script = """
        clang-22 -O0 -fstack-size-section -fPIC -shared -nostdlib -fuse-ld=lld f.cc -o linked
        llvm-objcopy-22 --strip-symbol=_ZL6hiddenv linked"""
    module = build(script, {"f.cc": source}, tools=["clang-22", "ld.lld-22", READELF]) / "linked"
    for flags, name in ([], "_ZN1n1fEi"), (["--demangle"], "n::f(int)"):
        expected = rows(run(READELF, "--stack-sizes", *flags, module))
        assert [names for _, names in expected] == [[name], ["?"]]
        assert rows(symctl("stack-sizes", *mode, *flags, module)) == expected

    entries = symctl.json_lines("stack-sizes", *mode, module)
    assert [entry["size"] for entry in entries] == [size for size, _ in expected]
    assert [entry["names"] for entry in entries] == [["_ZN1n1fEi"], []]


def test_a_module_without_the_section_gets_a_hint(symctl):
    output = symctl("stack-sizes", "/bin/sh")
    assert output.stdout == ""
    assert "-fstack-size-section" in output.stderr


@pytest.mark.parametrize("mode", [[], ["--rpc"]])
def test_an_unknown_module_is_an_error(symctl, mode):
    assert "knows no module" in symctl("stack-sizes", *mode, "0123456789abcdef", status=1).stderr
