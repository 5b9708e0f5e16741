"""`symctl rules`. The unit tests compare whole libraries' rules with libdw's."""

import random
import shutil

from support import elf
from support.inputs import build, compile_program
from support.process import need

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
