"""Where toolchains leave DWARF that misleads. The truth is the source, and the symbol table."""

import struct

import pytest

from support import elf, known
from support.inputs import build, compile_program

# Two copies of one COMDAT group, of one size, with the function and its thunk in either order.
GROUP = """
	.file 1 "{name}.cc"
	.section .text.work,"axG",@progbits,work,comdat
	.weak work, thunk
	.type work, @function
	.type thunk, @function
{first}
{second}
	.section .debug_abbrev,"",@progbits
.Labbrev:
	.byte 1, 0x11, 1, 0x10, 0x17, 0, 0
	.byte 2, 0x2e, 0, 0x03, 0x08, 0x11, 0x01, 0x12, 0x0b, 0, 0, 0
	.section .debug_info,"",@progbits
	.long 2f - 1f
1:	.short 4
	.long .Labbrev
	.byte 8, 1
	.long .Llines
	.byte 2
	.string "work"
	.quad .Lwork
	.byte 2, 0
2:	.section .debug_line,"",@progbits
.Llines:
	.section .note.GNU-stack,"",@progbits
"""
WORK = "work:\n.Lwork:\n\t.loc 1 10\n\tnop\n\tret\n\t.size work, 2"
THUNK = "thunk:\n\t.loc 1 20\n\tnop\n\tret\n\t.size thunk, 2"


def place(symctl, program, address):
    (answer,) = symctl.lookup(program, [address], "--no-demangle")
    return [(frame.get("function"), frame.get("line")) for frame in answer["frames"]]


def test_a_discarded_copy_in_another_order_does_not_rename_a_thunk(symctl):
    sources = {
        "kept.s": GROUP.format(name="kept", first=WORK, second=THUNK),
        "other.s": GROUP.format(name="other", first=THUNK, second=WORK),
    }
    program = compile_program(sources, flags="-shared -fuse-ld=bfd")
    assert place(symctl, program, elf.symbol(program, "work").address) == [("work", 10)]
    assert place(symctl, program, elf.symbol(program, "thunk").address) == [("thunk", 20)]


COLD = """
__attribute__((cold, noinline)) void rarely(int n) { __asm__ volatile("" :: "r"(n)); }
int first(int n) { if (n == 3) { rarely(1); rarely(2); return 4; } return n; }
int second(int n) { if (n == 5) { rarely(3); rarely(4); return 6; } return n; }
int main(void) { return 0; }
"""


def test_a_cold_part_without_a_first_row_does_not_take_its_neighbour_s_line(symctl):
    script = """
        gcc -O2 -g -S cold.c
        sed -i '/^second.cold:/{n;s/$/\\n\\tnop/}' cold.s
        gcc cold.s -o program
    """
    program = build(script, {"cold.c": COLD}) / "program"
    start = elf.symbol(program, "second.cold").address
    assert place(symctl, program, start - 1) == [("first", 3)]
    assert place(symctl, program, start) == [("second", None)]
    assert place(symctl, program, start + 1) == [("second", 4)]


def test_a_cold_part_has_its_function_s_name_in_strict_dwarf_2(symctl):
    program = compile_program({"cold.c": COLD}, flags="-O2 -gdwarf-2 -gstrict-dwarf")
    assert place(symctl, program, elf.symbol(program, "second.cold").address + 1) == [("second", 4)]


# No compiler at hand defines a method inside a type that is not local, but DWARF allows it.
METHOD_IN_TYPE = """
	.file 1 "method.cc"
	.text
	.type symbol, @function
symbol:	.loc 1 7
	ret
	.size symbol, 1
	.section .debug_abbrev,"",@progbits
.Labbrev:
	.byte 1, 0x11, 1, 0x10, 0x17, 0x13, 0x0b, 0, 0
	.byte 2, 0x02, 1, 0, 0
	.byte 3, 0x2e, 0, 0x6e, 0x08, 0x11, 0x01, 0x12, 0x0b, 0, 0, 0
	.section .debug_info,"",@progbits
	.long 2f - 1f
1:	.short 4
	.long .Labbrev
	.byte 8, 1
	.long .Llines
	.byte 4, 2, 3
	.string "_ZN4type6methodEv"
	.quad symbol
	.byte 1, 0, 0
2:	.section .debug_line,"",@progbits
.Llines:
	.section .note.GNU-stack,"",@progbits
"""


def test_a_method_that_is_defined_inside_its_type_is_found(symctl):
    program = compile_program({"method.s": METHOD_IN_TYPE}, flags="-shared")
    address = elf.symbol(program, "symbol").address
    assert place(symctl, program, address) == [("_ZN4type6methodEv", 7)]


NESTED = """
extern "C" inline void inlined() { __asm__ volatile("nop" ::: "memory"); }
template <class F> __attribute__((noipa)) int call(F f) { return f(); }
int outer(int n) {
    struct Local { __attribute__((noipa)) static int method(int m) { inlined(); return 3; } };
    auto lambda = []() __attribute__((noipa)) { inlined(); return 5; };
    return Local::method(n) + call(lambda);
}
int main(int count, char **) { return outer(count); }
"""


@pytest.mark.parametrize(("part", "line"), [("Local6method", 5), ("_ZZ5outeriENKUl", 6)])
def test_functions_of_local_types_are_found(symctl, part, line):
    program = compile_program({"nested.cc": NESTED}, compiler="g++")
    (symbol,) = (symbol for symbol in elf.symbols(program) if part in symbol.name)
    assert place(symctl, program, symbol.address) == [("inlined", 2), (symbol.name, line)]


@pytest.mark.parametrize("change", [-20, -3, 5, 40, 1 << 30])
def test_a_unit_with_a_wrong_length_does_not_cost_those_after_it(symctl, tmp_path, change):
    names = ["one", "two", "three", "main"]
    sources = {f"{name}.c": f"\nint {name}(int n) {{ return n + 1; }}" for name in names}
    program = compile_program(sources, flags="-O1 -g -w")
    data = bytearray(program.read_bytes())
    first = elf.sections(program)[".debug_info"].offset
    second = first + 4 + struct.unpack_from("<I", data, first)[0]
    struct.pack_into("<I", data, second, struct.unpack_from("<I", data, second)[0] + change)
    damaged = tmp_path / "damaged"
    damaged.write_bytes(data)

    for name in ("one", "three", "main"):
        assert place(symctl, damaged, elf.symbol(program, name).address) == [(name, 2)]
    assert place(symctl, damaged, elf.symbol(program, "two").address)[0][0] == "two"
    assert "is damaged" in symctl("info", damaged).stdout


def function_at_line(line, statements, prefix=""):
    body = "".join(f"sink += n * {3 + i};\n" for i in range(statements))
    return f"#line {line}\n{prefix} void at{line}(int n) {{\n{body}}}\n"


@pytest.mark.parametrize("debug", ["-g", "-g1", "-gdwarf-4"])
@pytest.mark.parametrize(
    ("compiler", "linker"),
    [("gcc", "ld.bfd"), ("g++", "ld.bfd"), ("clang-22", "ld.lld-22 --image-base=0")],
)
def test_dropped_code_does_not_cover_live_code_at_address_zero(symctl, compiler, linker, debug):
    """The first unit has no DWARF, so that nothing but its symbols speaks for it."""
    head = "extern volatile int sink;\n"
    static = "static __attribute__((used))"
    sources = {
        "bare.c": head + function_at_line(100, 9),
        "main.c": head
        + function_at_line(200, 1)
        + function_at_line(300, 4, static)
        + function_at_line(400, 12)
        + function_at_line(500, 5, "static __attribute__((noinline))")
        + "#line 600\nvolatile int sink; void at100(int);\n"
        + "int main() { at100(sink); at500(sink); return 0; }",
    }
    script = f"""
        {compiler} -O1 -c bare.c
        {compiler} -O1 {debug} -ffunction-sections -c main.c
        {linker} --gc-sections -Ttext=0 -e main bare.o main.o -o program
    """
    program = build(script, sources, tools=[compiler, linker.split()[0]]) / "program"
    bare, live = (
        next(s for s in elf.symbols(program) if name in s.name) for name in ("at100", "at500")
    )
    assert bare.address == 0
    for answer in symctl.lookup(program, range(bare.size), "--no-demangle"):
        assert answer["frames"] == [{"function": bare.name}]
    for answer in symctl.lookup(program, range(live.address, live.address + live.size)):
        (frame,) = answer["frames"]
        assert "at500" in frame["function"]
        assert frame["line"] // 100 == 5


INLINING = """volatile int sink;
static inline void inlined(void) { sink = 7; }
int main(void) { inlined(); return 0; }
"""


def test_lines_outlast_the_broken_split_unit_of_gcc_s_lto(symctl):
    program = compile_program({"a.c": INLINING}, flags="-O2 -g -flto -gsplit-dwarf")
    frames = place(symctl, program, elf.symbol(program, "main").address)
    assert (frames[0][1], frames[-1][0]) == (2, "main")


def test_an_object_can_be_its_own_split_file(symctl):
    script = "clang-22 -O2 -g -gsplit-dwarf=single -c a.c"
    module = build(script, {"a.c": INLINING}, tools=["clang-22"]) / "a.o"
    assert place(symctl, module, 0) == [("inlined", 2), ("main", 3)]


def test_of_many_folded_functions_the_one_shown_has_its_own_line(symctl):
    functions = "".join(f"int at{line}(int n) {{ return n + 1; }}\n" for line in range(1, 400))
    flags = "-g -ffunction-sections -fuse-ld=gold -Wl,--icf=all"
    program = compile_program({"a.c": functions + "int main(void) { return 0; }"}, flags=flags)
    ((name, line),) = place(symctl, program, elf.symbol(program, "at300").address + 4)
    assert name == f"at{line}"


@pytest.mark.parametrize("form", ["plain", "compressed", "dwo", "dwp", "large"])
def test_addresses_that_clang_gives_as_an_index_and_an_offset(symctl, form):
    flags = {"compressed": "-gz", "dwo": "-gsplit-dwarf", "dwp": "-gsplit-dwarf"}.get(form, "")
    script = f"""
        seq -f 'volatile int v%.0f;' {60_000 * (form == "large")} > filler.c
        clang-22 {known.FLAGS} -gdwarf-5 {flags} -mllvm -minimize-addr-in-v5=Form \\
            -c main.c other.c
        gcc -g -c filler.c
        gcc {known.FLAGS} {flags} filler.o main.o other.o -o program
        llvm-dwarfdump-22 --debug-abbrev main.{"dwo" if "split" in flags else "o"} > abbreviations
        {"llvm-dwp-22 *.dwo -o program.dwp; rm *.dwo" * (form == "dwp")}"""
    folder = build(script, "known", tools=["gcc", "clang-22", "llvm-dwp-22", "llvm-dwarfdump-22"])
    assert "DW_FORM_LLVM_addrx_offset" in (folder / "abbreviations").read_text()
    program = folder / "program"
    assert known.look_up(symctl, program, known.marks(program)) == known.expected()
