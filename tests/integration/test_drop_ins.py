"""Our addr2line and llvm-symbolizer, beside the originals and under their callers."""

import json
import os
import re

import pytest

from support import elf, known, perf, pprof
from support.crashes import own_frames, report, sanitized
from support.inputs import build, compile_program
from support.oracle import LLVM_SYMBOLIZER
from support.paths import HELPERS, SYMCTL
from support.process import need, run

SHORT_NAMES = """
    namespace { int hidden(int (*)(int)) { return 1; } }
    namespace shop {
    template <class T> struct Box {
        Box() {}
        ~Box() {}
        bool operator<(const Box &) const { return true; }
        Box *operator->() { return this; }
        int operator[](int) { return 1; }
        void operator>>=(int) {}
        operator bool() const { return true; }
        static void operator delete(void *) {}
        int operators() const & { return 1; }
    };
    template <class T> T twice(T t) { return t + t; }
    [[gnu::abi_tag("v2")]] int tagged() { return [](int n) { return n; }(1); }
    }
    int main() {
        shop::Box<shop::Box<int>> box;
        box >>= box[1] + (box < box) + bool(box) + box->operators();
        decltype(box)::operator delete(nullptr);
        return shop::twice(shop::tagged()) + hidden(nullptr);
    }
"""
ALLOCATES = """
    #include <stdlib.h>
    void *volatile kept;
    static inline __attribute__((always_inline)) void inlined(void) { kept = malloc(1 << 24); }
    __attribute__((noipa)) void caller(void) { inlined(); }
    int main(void) { caller(); return 0; }
"""
LIBRARIES = "/usr/lib/x86_64-linux-gnu"


@pytest.fixture(scope="module")
def program():
    return compile_program("known", flags=f"{known.FLAGS} -gdwarf-4 -no-pie")


def only(sandbox, name, target):
    """A folder that holds one tool."""
    folder = sandbox.dir / f"only-{len(list(sandbox.dir.glob('only-*')))}"
    folder.mkdir()
    (folder / name).symlink_to(target)
    return folder


def indexed(symctl, binary):
    """Whether the daemon has built the binary's lines, and served a client that mapped them."""
    parts = symctl.json("info", "--no-build", elf.build_id(binary))["parts"]
    return "lines" in parts and symctl.counters()["jobs_total"] > 0


@pytest.mark.parametrize(
    "flags",
    [
        "-e",
        "-i -f -e",
        "-a -i -f -e",
        "-C -i -fe",
        "-sfpe",
        "-ip --demangle=auto --exe",
        "--functions --pretty-print --inlines --addresses --exe",
    ],
)
def test_addr2line_prints_as_gnus_does(sandbox, daemon, program, flags):
    lines = [f"{address:016x}\n,\n" for address in known.marks(program)]
    stdin = "".join(lines) + "0xffffffffffffffff\ndeep+0x1\n\n"
    ours = sandbox.run(HELPERS / "addr2line", *flags.split(), program, stdin=stdin).stdout
    assert ours == run("addr2line", *flags.split(), program, stdin=stdin).stdout


def test_addr2line_takes_sections_of_32_bit_objects(sandbox, daemon):
    source = {"a.c": "int one(void) { return 1; }\nint two(void) { return 2; }\n"}
    path = build("gcc -m32 -O2 -g -ffunction-sections -c a.c", source) / "a.o"
    args = ("-afp", "--section=.text.two", "-e", path, "0", "0x1000")
    assert sandbox.run(HELPERS / "addr2line", *args).stdout == run("addr2line", *args).stdout
    assert sandbox.run(HELPERS / "addr2line", "-e", path, ",").stdout == "??:0\n"


def test_addr2line_knows_no_plt_stub_either(sandbox, daemon):
    path = compile_program({"a.c": "int puts(); int main(void) { puts(0); }"}, flags="-g -w")
    address = re.search(r"(\w+) <puts@plt>:", run("objdump", "-d", path).stdout)[1]
    args = ("-fie", path, address)
    assert sandbox.run(HELPERS / "addr2line", *args).stdout == run("addr2line", *args).stdout


def test_addr2line_marks_a_symbol_without_lines(sandbox, daemon):
    path = compile_program({"a.c": "int main(void) {}"}, flags="")
    address = hex(elf.symbol(path, "main").address)
    assert sandbox.run(HELPERS / "addr2line", "-fe", path, address).stdout == "main\n??:?\n"


@pytest.mark.parametrize(
    "flags",
    [
        "--demangle --inlines --default-arch=x86_64",
        "--no-demangle --functions=linkage",
        "-ap",
        "-fi -demangle=false",
        "--output-style=GNU -a",
        "--output-style=GNU --no-inlines",
        "--no-inlines -s",
        "--functions=none",
        "--functions=short",
        "--functions=short --no-inlines -p",
        "--relative-address",
    ],
)
def test_llvm_symbolizer_prints_as_llvms_does(sandbox, daemon, program, flags):
    forms = ['CODE "{p}" {a:#x}', "CODE {p} {a:#x}", "'{p}' {a}", "BUILDID:{id} {a:#x}"]
    queries = [
        form.format(p=program, a=address, id=elf.build_id(program))
        for address in known.marks(program)
        for form in forms
    ]
    stdin = "\n".join([*queries, f"{program} 0x1", f"FRAME {program} 0x1", "/gone 0x1", "", ""])
    elf.install_debug_file(program, sandbox.debug_dir)
    args = (*flags.split(), "--no-debuginfod", f"--debug-file-directory={sandbox.debug_dir}")
    ours = sandbox.run(HELPERS / "llvm-symbolizer", *args, stdin=stdin)
    assert ours.stdout == run(*need(LLVM_SYMBOLIZER), *args, stdin=stdin).stdout
    assert "/gone: No such file" in ours.stderr


@pytest.mark.parametrize(
    "flags",
    [
        "--verbose",
        "--verbose --no-inlines -s",
        "--verbose -p --output-style=GNU",
        "--relativenames",
    ],
)
def test_llvm_symbolizer_gives_details_and_relative_names(sandbox, daemon, program, flags):
    args = (*flags.split(), "-e", program, "0x1", *map(hex, known.marks(program)))
    ours = sandbox.run(HELPERS / "llvm-symbolizer", *args, cwd=program.parent).stdout
    theirs = run(*need(LLVM_SYMBOLIZER), *args, cwd=program.parent).stdout
    inlined_start = r"  Function start address: .*\n(?=(  .*\n)+\S)"
    assert ours == re.sub(inlined_start, "", theirs)


@pytest.mark.parametrize("state", ["cold", "warm"])
def test_a_function_may_start_in_another_file_than_its_code(sandbox, daemon, state):
    files = {"a.c": 'int main(void) {\n#include "body.h"\n}\n', "body.h": "return 7;\n"}
    path = build("gcc -O1 -g a.c -o a", files, tools=["gcc"]) / "a"
    args = ("--verbose", "-s", "-e", path, hex(elf.symbol(path, "main").address))
    if state == "warm":
        sandbox.run(SYMCTL, "info", path)
    ours = sandbox.run(HELPERS / "llvm-symbolizer", *args).lines
    assert "  Function start filename: a.c" in ours
    assert ours == run(*need(LLVM_SYMBOLIZER), *args).lines


def test_short_functions_are_named_as_in_dwarf(sandbox, daemon):
    path = compile_program({"a.cc": SHORT_NAMES}, flags="-g", compiler="g++")
    functions = [s for s in elf.symbols(path) if s.kind == "FUNC" and s.name.startswith("_Z")]
    args = ("--functions=short", "-e", path, *(hex(s.address) for s in functions))
    ours = sandbox.run(HELPERS / "llvm-symbolizer", *args).lines
    assert {"operator()", "twice<int>", "~Box", "hidden"} < set(ours)
    assert ours == run(*need(LLVM_SYMBOLIZER), *args).lines


def test_llvm_symbolizer_gives_json_and_data(sandbox, daemon):
    path = compile_program("crashes.cc", flags="-O1 -g -DTRACE", compiler="g++")
    sell, stock = (elf.symbol(path, name) for name in ("_ZN4shop4sellEPv", "_ZN4shop5stockE"))
    stdin = f"CODE {path} {sell.address + 5:#x}\nDATA {path} {stock.address + 4:#x}\n"

    def answers(output):
        code, data = map(json.loads, output.lines)
        for frame in code["Symbol"]:
            del frame["StartFileName"], frame["StartAddress"]
        return code, data

    args = ("--inlining", "-demangle=false", "--output-style=JSON")
    ours = sandbox.run(HELPERS / "llvm-symbolizer", *args, stdin=stdin)
    assert answers(ours) == answers(run(*need(LLVM_SYMBOLIZER), *args, stdin=stdin))
    # LLVM gives none here, since gcc has put the file's number in the abbreviation.
    start_files = {frame["StartFileName"] for frame in json.loads(ours.lines[0])["Symbol"]}
    assert start_files == {str(path.parent / "crashes.cc")}
    text = sandbox.run(HELPERS / "llvm-symbolizer", f"-e={path}", f"DATA {stock.address}").lines
    assert text[:2] == ["shop::stock", f"{stock.address} 16"]


@pytest.mark.parametrize(
    ("tool", "flag"),
    [("addr2line", "--demangle=java"), ("addr2line", "-x"), ("llvm-symbolizer", "--dwp=a")],
)
def test_an_unsupported_flag_is_an_error(sandbox, tool, flag):
    assert flag.partition("=")[0] in sandbox.run(HELPERS / tool, flag, status=2).stderr


def test_perf_script_gets_the_same_frames(sandbox, symctl):
    recording = perf.recorded(perf.DWARF)

    def frames(path):
        argv = ("perf", "script", "--inline", "-i", recording)
        samples = perf.parse_script(sandbox.run(*argv, env={"PATH": path}).stdout)
        return [[(frame.address, frame.function) for frame in stack] for _, stack in samples]

    ours = frames(f"{HELPERS}:{os.environ['PATH']}")
    assert indexed(symctl, recording.with_name("work"))
    assert any(stack[0][1] == "spin" for stack in ours)
    theirs = frames(os.environ["PATH"])
    assert [s for s in ours if s[0][1] == "spin"] == [s for s in theirs if s[0][1] == "spin"]


@pytest.mark.parametrize(
    ("name", "original"), [("llvm-symbolizer", LLVM_SYMBOLIZER), ("addr2line",) * 2]
)
def test_address_sanitizer_gets_the_same_frames(sandbox, symctl, name, original):
    program = sanitized("clang++-22")

    def frames(tool):
        path = only(sandbox, name, tool) / name
        options = f"allow_addr2line=1:external_symbolizer_path={path}"
        env = {key: value for key, value in sandbox.env.items() if key.startswith("SYMD")}
        return own_frames(report(program, options, env=env))

    ours = frames(HELPERS / name)
    assert indexed(symctl, program)
    assert ours[0][1].startswith("shop::take")
    assert ours == frames(need(original)[0])


@pytest.mark.parametrize(
    ("name", "original"), [("llvm-symbolizer", LLVM_SYMBOLIZER), ("addr2line",) * 2]
)
def test_pprof_gets_the_same_frames(sandbox, symctl, name, original):
    program = compile_program("known", flags=f"{known.FLAGS} -gdwarf-4")
    profile = sandbox.dir / "profile"
    profile.write_bytes(pprof.unsymbolized(program, list(known.marks(program))).SerializeToString())

    def locations(tool):
        argv = (pprof.standalone(), "-raw", "-symbolize=local", profile)
        text = sandbox.run(*argv, env={"PATH": str(only(sandbox, name, tool))}).stdout
        return re.search(r"Locations\n(.*)Mappings", text, re.DOTALL)[1]

    ours = locations(HELPERS / name)
    assert indexed(symctl, program)
    assert "innermost" in ours
    assert ours == locations(need(original)[0])


@pytest.mark.parametrize(
    ("tool", "library", "setting"),
    [
        ("jeprof", "libjemalloc.so.2", "MALLOC_CONF=prof:true,prof_final:true,lg_prof_sample:0"),
        ("google-pprof", "libtcmalloc.so.4", "HEAPPROFILE=profile"),
    ],
)
def test_heap_profilers_get_the_same_frames(sandbox, symctl, tool, library, setting):
    program = compile_program({"a.c": ALLOCATES})
    _, preloaded = need(tool, f"{LIBRARIES}/{library}")
    run("env", f"LD_PRELOAD={preloaded}", setting, program, cwd=sandbox.dir)
    profile = max(sandbox.dir.glob("*.heap"))

    def own_lines(*options):
        lines = sandbox.run(tool, *options, "--text", "--lines", program, profile).lines
        return sorted(line for line in lines if "/a.c:" in line)

    ours = own_lines(f"--tools=addr2line:{HELPERS}/addr2line,/usr/bin/")
    assert indexed(symctl, program)
    assert any(" inlined " in line for line in ours)
    assert ours == own_lines()


def test_a_function_with_aliases_is_named_as_the_manual_says(sandbox, daemon):
    source = """
        __attribute__((visibility("hidden"))) int __GI_grab(void) { return 1; }
        int grab(void) __attribute__((alias("__GI_grab")));"""
    module = compile_program({"a.c": source}, flags="-g -shared -fPIC")
    address = hex(elf.symbol(module, "grab").address)
    assert sandbox.run(HELPERS / "llvm-symbolizer", "-e", module, address).lines[0] == "grab"
    ours = sandbox.run(HELPERS / "addr2line", "-fe", module, address).lines[0]
    assert ours == run("addr2line", "-fe", module, address).lines[0] == "__GI_grab"
