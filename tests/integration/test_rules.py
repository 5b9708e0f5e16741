"""`symctl rules`. The unit tests compare whole libraries' rules with libdw's."""

import random
import re
import shutil
from itertools import pairwise

import pytest

from support import elf
from support.inputs import build, compile_program
from support.process import need
from support.web import Replica

KNOWN = """
    .globl main
    .type main, @function
main:
    .cfi_startproc
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    nop
    .cfi_escape 0x0f, 3, 0x76, 0x78, 0x06  /* the CFA is at rbp-8 */
    .cfi_register %rip, %rdx
    .cfi_val_offset %rbx, -24
    .cfi_undefined 17
    ret
    .cfi_endproc
    .size main, . - main
bare:
    nop
broken:
    .cfi_startproc
    nop
    .cfi_escape 0x3f
    ret
    .cfi_endproc
    .section .note.GNU-stack, "", @progbits
"""

SPLIT = {
    "main.c": "void tabled(void);\nint main(void) { tabled(); return 0; }",
    "tabled.c": """
        __attribute__((noipa)) void dropped(void) { __asm__(".skip 20000"); }
        void tabled(void) { volatile char pad[300]; pad[0] = 1; }
    """,
}
SPLIT_SCRIPT = """
    gcc -O2 -g -ffunction-sections -fno-asynchronous-unwind-tables -fno-unwind-tables -c tabled.c
    gcc -O2 -g main.c tabled.o -Wl,--gc-sections -o whole
    objcopy --only-keep-debug --compress-debug-sections=zlib whole debug
    strip whole -o stripped
"""


def test_rules_are_printed_with_their_ranges(symctl):
    program = compile_program({"known.S": KNOWN})
    main = elf.symbol(program, "main").address
    lines = symctl("rules", program, f"{main + 2:X},", "main+5", main + 6, "0xffffff").lines
    assert lines[:2] == [
        f"{main + 2:#x}  [{main + 1:#x}, {main + 4:#x})  cfa=rsp+16 rbp=[cfa-16] rip=[cfa-8]"
        "  (returns to rip; from eh_frame)",
        f"{main + 5:#x}  [{main + 5:#x}, {main + 6:#x})  cfa=expr(rbp-8 deref) rbx=cfa-24"
        " rbp=[cfa-16] rip=rdx reg17=undefined  (returns to rip; from eh_frame)",
    ]
    assert lines[3] == "0xffffff  ?? (outside-module)"

    offset = elf.file_offset(program, main + 5)
    flags = ["--offset", "--return-addresses"]
    call, bare = symctl.json_lines("rules", *flags, program, hex(offset), hex(offset + 2))
    assert (call["start"], call["end"]) == (hex(main + 4), hex(main + 5))
    assert call["rule"] == {
        "cfa": "rbp+16",
        "registers": {"rbp": "[cfa-16]", "rip": "[cfa-8]"},
        "return_register": "rip",
        "source": "eh_frame",
    }
    assert (bare["status"], "rule" in bare) == ("ok", False)


def test_a_broken_entry_costs_only_itself_and_info_says_so(symctl):
    program = compile_program({"known.S": KNOWN})
    broken = elf.symbol(program, "broken").address
    before, after = symctl.json_lines("rules", program, hex(broken), hex(broken + 1))
    assert (before["rule"]["cfa"], "rule" in after) == ("rsp+8", False)
    assert "unknown instruction" in symctl("info", program).stdout


def test_mapped_and_socket_answers_are_the_same(symctl):
    (libc,) = need("/lib/x86_64-linux-gnu/libc.so.6")
    draw = random.Random(2)
    addresses = [hex(draw.randrange(libc.stat().st_size + 99999)) for _ in range(5000)]
    addresses.append(hex(elf.sections(libc)[".plt"].address + 16))
    for flags in ([], ["--offset"]):
        mapped = symctl("rules", *flags, libc, *addresses).stdout
        assert symctl("rules", "--rpc", *flags, libc, *addresses).stdout == mapped
        assert all(words in mapped for words in ("expr(", "no rule", "outside-module", "rbx=["))


def sources(symctl, module, folder):
    addresses = [hex(elf.symbol(folder / "whole", name).address) for name in ("main", "tabled")]
    found = symctl.json_lines("rules", module, *addresses)
    assert symctl.json_lines("rules", "--rpc", module, *addresses) == found
    return [answer.get("rule", {}).get("source", answer["status"]) for answer in found]


def test_debug_frame_outlasts_its_file_when_the_binary_comes_later(symctl, tmp_path):
    folder = build(SPLIT_SCRIPT, SPLIT, tools=["gcc"])
    debug = shutil.copy(folder / "debug", tmp_path)
    assert sources(symctl, debug, folder) == ["needs-file", "debug_frame"]
    (tmp_path / "debug").unlink()
    assert sources(symctl, folder / "stripped", folder) == ["eh_frame", "debug_frame"]


def test_a_debug_file_that_comes_later_adds_its_rules(sandbox, symctl):
    folder = build(SPLIT_SCRIPT, SPLIT, tools=["gcc"])
    assert sources(symctl, folder / "stripped", folder) == ["eh_frame", "code"]
    elf.install_debug_file(folder / "debug", sandbox.debug_dir)
    assert sources(symctl, folder / "stripped", folder) == ["eh_frame", "debug_frame"]


def test_a_function_that_the_linker_dropped_lends_no_rule_to_others(symctl):
    whole = build(SPLIT_SCRIPT, SPLIT, tools=["gcc"]) / "whole"
    assert elf.symbol(whole, "frame_dummy").address < 20000
    assert symctl("rules", whole, "frame_dummy").stdout.endswith("from code)\n")


def test_another_machines_rules_are_read_in_its_byte_order(symctl):
    source = {"f.c": "int f(void (*g)(void)) { g(); return 1; }"}
    flags = "--target=powerpc64-linux-gnu -mabi=elfv2 -O2 -shared -nostdlib -fuse-ld=lld"
    library = compile_program(source, flags=flags, compiler="clang-22")
    function = elf.symbol(library, "f")
    (answer,) = symctl.json_lines("rules", library, hex(function.address + function.size // 2))
    # The ELFv2 ABI: the link register, number 65, is saved 16 bytes into the caller's frame.
    assert answer["rule"]["cfa"] == "reg1+32"
    assert answer["rule"]["registers"] == {"reg65": "[cfa+16]"}


LIBCS = {
    "x86-64": ("/lib/x86_64-linux-gnu/libc.so.6", "rsp", "rbp"),
    "i386": ("/usr/i686-linux-gnu/lib/libc.so.6", "esp", "ebp"),
    "AArch64": ("/usr/aarch64-linux-gnu/lib/libc.so.6", "sp", "x29"),
    "RISC-V": ("/usr/riscv64-linux-gnu/lib/libc.so.6", "sp", "s0"),
}
PUSHES = 70000  # two rules each, which is more than one reply holds
MANY_RULES = f"""
    .globl many
many:
    .cfi_startproc
    .rept {PUSHES}
    push %rax
    .cfi_adjust_cfa_offset 8
    pop %rax
    .cfi_adjust_cfa_offset -8
    .endr
    .cfi_endproc
"""


def test_all_lists_what_each_address_gives_and_leaves_out_only_gaps(symctl):
    (libc,) = need(LIBCS["x86-64"][0])
    listed = symctl("rules", "--all", libc).stdout
    assert symctl("rules", "--all", "--rpc", libc).stdout == listed
    ranges = re.findall(r"^\w+  \[(\w+), (\w+)\)", listed, re.MULTILINE)
    assert symctl("rules", libc, stdin="\n".join(start for start, _ in ranges)).stdout == listed

    bounds = [("0x0", "0x0"), *ranges, (None, None)]
    gaps = [(end, start) for (_, end), (start, _) in pairwise(bounds) if end != start]
    found = symctl.json_lines("rules", libc, *(start for start, _ in gaps))
    assert [gap.get("end") for gap in found[:-1]] == [end for _, end in gaps[:-1]]
    assert int(found[-1].get("end", hex(2**64 - 1)), 16) == 2**64 - 1
    assert not any("rule" in gap for gap in found)


def test_a_long_list_comes_in_pages():
    library = compile_program({"many.S": MANY_RULES}, flags="-shared -nostdlib -Wl,--build-id")
    start = elf.symbol(library, "many").address
    with Replica() as replica:
        lines = replica.sandbox.symctl("rules", "--all", "--rpc", library).lines
        assert [line.split()[3] for line in lines] == ["cfa=rsp+8", "cfa=rsp+16"] * PUSHES
        assert [int(line.split()[0], 16) - start for line in lines] == list(range(2 * PUSHES))

        elf.install_debug_file(library, replica.sandbox.debug_dir)
        route = f"/v1/modules/{elf.build_id(library)}/list-rules"
        first = replica.http.post(route)
        rest = replica.http.post(route, start=first["next_start"])
        assert "next_start" not in rest
        starts = [row["start"] for row in first["results"] + rest["results"]]
        assert starts == [line.split()[0] for line in lines]
        assert rest["results"][-1]["rule"]["cfa"] == "rsp+16"


@pytest.mark.parametrize("flags", ["--all", "--all --rpc", "--compact"])
def test_a_debug_file_alone_gives_no_list(symctl, flags):
    debug = build(SPLIT_SCRIPT, SPLIT, tools=["gcc"]) / "debug"
    assert "needs the binary" in symctl("rules", *flags.split(), debug, status=1).stderr
    assert "no addresses" in symctl("rules", *flags.split(), debug, "0x10", status=2).stderr


def test_the_compact_table_marks_what_it_cannot_hold(symctl):
    program = compile_program({"known.S": KNOWN})
    main = elf.symbol(program, "main").address
    lines = symctl("rules", "--compact", program).lines
    at = lines.index(f"{main + 1:#x}  from-sp  cfa+16 return-8 fp-16")
    assert lines[at + 1 : at + 4] == [
        f"{main + 4:#x}  from-fp  cfa+16 return-8 fp-16",
        f"{main + 5:#x}  unfit",
        f"{main + 6:#x}  no-rule",
    ]
    assert f"{elf.symbol(program, '_start').address:#x}  outermost" in lines
    assert lines[-1].endswith("no-rule")


@pytest.mark.parametrize("name", LIBCS)
def test_each_compact_row_says_what_its_rule_does(symctl, name):
    path, sp, fp = LIBCS[name]
    rows = symctl.json_lines("rules", "--compact", *need(path))
    starts = [int(row["start"], 16) for row in rows]
    assert starts == sorted(set(starts))
    kinds = [row["kind"] for row in rows]
    assert kinds.count("unfit") < len(rows) / 50
    assert "outermost" in kinds
    assert ("plt" in kinds) == (name in ("x86-64", "i386"))
    assert ("signal" in kinds) == (name == "x86-64")  # the others return through the vdso

    plain = [row for row in rows if row["kind"].startswith("from-")][::7]
    answers = symctl.json_lines("rules", path, stdin="\n".join(row["start"] for row in plain))
    for row, rule in zip(plain, (answer["rule"] for answer in answers), strict=True):
        assert rule["cfa"] == f"{sp if row['kind'] == 'from-sp' else fp}{row['cfa_offset']:+}"
        saved = {rule["return_register"]: row["return_offset"]}
        saved |= {} if "fp_lost" in row else {fp: row["fp_offset"]}
        for register, offset in saved.items():
            wanted = f"[cfa{offset:+}]" if offset else "same"
            assert rule["registers"].get(register, "same") == wanted
