"""An answer that comes before the whole index is built equals the one that the index gives."""

import struct

import pytest

import test_address_cases as cases
import test_dwarf_quirks as quirks
import test_matrix as matrix
from support import early, elf
from support.inputs import build, compile_program
from support.paths import CASES


def verdicts(program, symbols_from=None):
    return set(early.ask(early.beside(program), early.draw_questions(symbols_from or program)))


@pytest.mark.parametrize("name", cases.NAMES)
def test_each_case(name):
    script = f"bash {name}/make.sh out && rm out/twin"
    program = build(script, CASES / "addresses", tools=cases.TOOLS) / "out/bin"
    has_dwarf = any(".debug_info" in elf.sections(file) for file in early.beside(program))
    assert verdicts(program) == {"same" if has_dwarf else "waits"}


@pytest.mark.parametrize("choice", matrix.covering_choices(), ids=lambda c: "-".join(map(str, c)))
def test_each_build_of_the_matrix(choice):
    folder = matrix.make(choice)
    expected = "waits" if choice.form == "mini" else "same"
    assert verdicts(folder / "program", folder / "whole") == {expected}


# Each unit has its own copy of the inline functions, and of a thunk; and code to fold or to drop.
UNIT = """
struct A { virtual int a(int); }; struct B { virtual int b(int); };
#line LINE
struct C : A, B { int b(int n) override { return n * 7; } };
__attribute__((noinline)) inline int shared(int n) { return n * n + 3; }
__attribute__((noinline)) static int twin(int n) { return n * 5 + 1; }
int dropped_UNIT(int n) { int s = 0; while (n--) s += shared(s ^ n); return s; }
B *used_UNIT(int n) { return shared(n) + twin(n) ? new C : nullptr; }
"""
MAIN = """
struct A { virtual int a(int); }; struct B { virtual int b(int); };
int A::a(int) { return 1; } int B::b(int) { return 2; }
B *used_0(int), *used_1(int), *used_2(int);
int main(int n, char **) { return used_0(n)->b(1) + used_1(n)->b(2) + used_2(n)->b(3); }
"""
COPIES = {"main.cc": MAIN} | {
    f"unit{i}.cc": UNIT.replace("UNIT", str(i)).replace("LINE", str(100 * (i + 1)))
    for i in range(3)
}


@pytest.mark.parametrize("compiler", ["g++", "clang++-22"])
@pytest.mark.parametrize("linker", ["bfd", "gold -Wl,--icf=all", "lld -Wl,--icf=all"])
def test_folded_dropped_and_duplicated_functions(compiler, linker):
    flags = f"-O2 -g -ffunction-sections -Wl,--gc-sections -B/usr/lib/llvm-22/bin -fuse-ld={linker}"
    assert verdicts(compile_program(COPIES, flags=flags, compiler=compiler)) == {"same"}


def test_a_copy_in_another_order_in_units_that_claim_nothing():
    sources = {
        "kept.s": quirks.GROUP.format(name="kept", first=quirks.WORK, second=quirks.THUNK),
        "other.s": quirks.GROUP.format(name="other", first=quirks.THUNK, second=quirks.WORK),
    }
    assert verdicts(compile_program(sources, flags="-shared -fuse-ld=bfd")) == {"same"}


@pytest.mark.parametrize("source", ["containers", "crashes.cc"])
def test_each_fixture(source):
    assert verdicts(compile_program(source, flags="-O2 -g -pthread", compiler="g++")) == {"same"}


def arange_sets(data):
    while data:
        size = 4 + struct.unpack_from("<I", data)[0]
        yield data[:size]
        data = data[size:]


def without_first_range(one):
    return one[:16] + bytes(16) + one[32:]


SPOILED_ARANGES = {
    "none": lambda sets: [],
    "some units": lambda sets: sets[::2],
    "some ranges": lambda sets: map(without_first_range, sets),
    "other units": lambda sets: [
        a[:6] + b[6:10] + a[10:] for a, b in zip(sets, sets[::-1], strict=True)
    ],
    "cut short": lambda sets: [*sets[:2], sets[2][:-20]],
}


@pytest.mark.parametrize("how", SPOILED_ARANGES)
def test_aranges_that_are_missing_or_wrong(symctl, tmp_path, how):
    sound = compile_program(COPIES, flags="-O2 -g -ffunction-sections", compiler="g++")
    section = elf.sections(sound)[".debug_aranges"]
    data = bytearray(sound.read_bytes())
    place = slice(section.offset, section.offset + section.size)
    spoiled = b"".join(SPOILED_ARANGES[how](list(arange_sets(data[place]))))
    data[place] = spoiled.ljust(section.size, b"\0")
    program = tmp_path / "program"
    program.write_bytes(data)
    assert verdicts(program) == {"same"}

    (answer,) = symctl.lookup(program, [elf.symbol(sound, "_Z6used_1i").address])
    assert answer["frames"][-1]["line"] == 204


def test_a_unit_whose_split_half_is_missing_waits_for_it():
    script = "g++ -O2 -g -gsplit-dwarf -c *.cc; g++ *.o -o program; rm main.dwo"
    program = build(script, COPIES, tools=["g++"]) / "program"
    questions = [[elf.symbol(program, name).address] for name in ("main", "_Z6used_1i")]
    assert early.ask(early.beside(program), questions) == {"waits": 1, "same": 1}
