"""Unwind rules that are derived from machine code, where there is no CFI."""

from pathlib import Path

import pytest

from support import elf
from support.inputs import build, compile_program
from support.process import need, run
from support.stacks import core_of
from tools.compare_rules import compare_rules

ROUTES = {
    "abort": ["dies", "takes_route", "main"],
    "qsort": ["dies", "compares", "takes_route", "main"],
    "signal": ["dies", "handles", "takes_route", "main"],
    "printf": ["dies", "handles", "takes_route", "main"],
    "thread": ["dies", "runs"],
}
AARCH64 = "clang-22 --target=aarch64-linux-gnu -fuse-ld=lld"
HARDENED = "-fstack-clash-protection -fstack-protector-all"
SHAPES = {
    "gcc": "g++ -O2",
    "gcc, small": "g++ -Os -fno-plt",
    "gcc, hardened": f"g++ -O2 -fcf-protection -fno-omit-frame-pointer {HARDENED}",
    "clang": "clang-22 -O2",
    "clang, unoptimized": "clang-22 -O0",
    "aarch64": f"{AARCH64} -O2",
    "aarch64, hardened": f"{AARCH64} -O2 -mbranch-protection=standard {HARDENED}",
    "aarch64, no frame pointers": f"{AARCH64} -O2 -fomit-frame-pointer",
}


def rules_at_labels(symctl, code, compiler="gcc", flags="-shared"):
    """Links assembly, and gives the rule at each of its labels that starts with `at_`."""
    program = compile_program({"code.s": code}, flags=f"-nostdlib {flags}", compiler=compiler)
    lines = [line.split() for line in run("nm", program).lines]
    labels = {name: address for address, _, name in lines if name.startswith("at_")}
    bare = program.with_name("bare")
    run(f"{compiler[:-3]}strip", "--wildcard", "--strip-symbol=at_*", program, "-o", bare)
    answers = symctl.json_lines("rules", bare, *labels.values())
    return {name[3:]: answer.get("rule") for name, answer in zip(labels, answers, strict=True)}


def function(name, body):
    return f".globl {name}\n.type {name}, %function\n{name}:\n{body}\n.size {name}, .-{name}\n"


@pytest.mark.parametrize("flags", ["", "-static"])
@pytest.mark.parametrize("stripped", [False, True])
def test_stacks_through_musl_are_whole(symctl, tmp_path, flags, stripped):
    flags = f"-O2 -fno-asynchronous-unwind-tables {flags}"
    named = compile_program("code/routes.c", flags=flags, compiler="musl-gcc")
    program = tmp_path / "program"
    run(*(["strip", named, "-o"] if stripped else ["cp", named]), program)
    own = [s for s in elf.symbols(named) if any(s.name in chain for chain in ROUTES.values())]

    for route, chain in ROUTES.items():
        (tmp_path / route).mkdir()
        report = symctl.json("core", "--no-lines", core_of(tmp_path / route, program, route))
        thread = report["threads"][0]
        addresses = [
            int(f["address"], 16) - 1 for f in thread["frames"] if f["module"] == str(program)
        ]
        assert [s.name for a in addresses for s in own if 0 <= a - s.address < s.size] == chain
        assert {thread["stop"] for thread in report["threads"]} == {"end-of-stack"}
        assert {f["found_by"] for f in thread["frames"]} <= {"registers", "cfi", "signal-frame"}


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("strip", ["", "-s"])
def test_derived_rules_are_those_of_the_compiler(sandbox, daemon, name, strip):
    compiler = SHAPES[name]
    need(*["aarch64-linux-gnu-g++", "ld.lld-22"] * ("aarch64" in name))
    script = f"{compiler} -shared -fPIC -nostdlib {strip} shapes.cc -o shapes.so"
    library = build(script, "code/shapes.cc", tools=compiler.split()[:1]) / "shapes.so"
    tally = compare_rules(sandbox, library)
    assert tally.calls["right"] > 40
    assert tally.share_of_calls("right") > 0.95, tally.examples
    assert not {"wrong", "wrong register"} & set(tally.examples), tally.examples


@pytest.mark.parametrize("folder", ["/usr/lib/x86_64-linux-gnu", "/usr/aarch64-linux-gnu/lib"])
def test_derived_rules_are_those_of_a_real_library(sandbox, daemon, folder):
    (library,) = need(f"{folder}/libgomp.so.1")
    tally = compare_rules(sandbox, Path(library))
    assert tally.share_of_calls("right") > 0.99
    assert tally.share_of_calls("wrong") <= 0.001


def test_a_file_without_section_headers_gets_rules(symctl, tmp_path):
    code = function("_start", "call f; hlt") + function("f", "push %rbx; pop %rbx; ret")
    program = compile_program({"code.s": code}, flags="-nostdlib -static")
    need("llvm-objcopy-22")
    run("llvm-objcopy-22", "--strip-sections", program, tmp_path / "bare")
    body = elf.symbol(program, "f").address + 1
    (answer,) = symctl.json_lines("rules", tmp_path / "bare", hex(body))
    assert answer["rule"]["cfa"] == "rsp+16"


def test_paths_that_disagree_give_no_rule(symctl):
    body = "test %edi, %edi; jz at_join; push %rax; at_pushed: nop; at_join: nop; at_after: ud2"
    rules = rules_at_labels(symctl, function("f", body))
    assert rules["pushed"]["cfa"] == "rsp+16"
    assert rules["join"] is rules["after"] is None


def test_arguments_may_pile_up_from_call_to_call(symctl):
    body = """push %rbx; call *%rdi; sub $16, %rsp; call *%rdi; sub $16, %rsp; call *%rdi
              sub $16, %rsp; at_deepest: call *%rdi; add $48, %rsp; pop %rbx; ret"""
    assert rules_at_labels(symctl, function("f", body))["deepest"]["cfa"] == "rsp+64"


def test_another_stack_gives_no_rule(symctl):
    rules = rules_at_labels(symctl, function("f", "mov %rdi, %rsp; at_switched: call *%rsi; ret"))
    assert rules["switched"] is None


def test_a_register_is_saved_unchanged_or_undefined(symctl):
    body = "push %rbx; mov $1, %ebx; mov $2, %r12d; at_body: pop %rbx; at_end: ret"
    rules = rules_at_labels(symctl, function("f", body))
    assert rules["body"]["registers"] == {"rbx": "[cfa-16]", "r12": "undefined", "rip": "[cfa-8]"}
    assert rules["end"]["registers"] == {"r12": "undefined", "rip": "[cfa-8]"}
    assert rules["body"]["source"] == "code"


def test_a_return_address_is_followed_into_a_register(symctl):
    rules = rules_at_labels(symctl, function("f", "pop %rdx; at_held: syscall; push %rdx; ret"))
    assert rules["held"]["registers"] == {"rip": "rdx"}


def test_aarch64_signs_its_return_address_and_saves_vectors(symctl):
    body = """hint 25; stp x29, x30, [sp, -32]!; str d8, [sp, 16]; fmov d8, d0; fmov d9, d0
              at_body: ldr d8, [sp, 16]; ldp x29, x30, [sp], 32; hint 29; at_end: ret"""
    rules = rules_at_labels(symctl, function("f", body), compiler="aarch64-linux-gnu-gcc")
    assert list(rules["body"]["registers"].values()) == [
        "[cfa-32]",
        "[cfa-24]",
        "[cfa-16]",
        "undefined",
    ]
    assert list(rules["end"]["registers"].values()) == ["undefined"]
    assert rules["body"]["signed_return"]
    assert "signed_return" not in rules["end"]


def test_a_lost_return_address_does_not_end_the_stack(symctl):
    code = function("f", "blr x0; at_after: ret")
    assert rules_at_labels(symctl, code, compiler="aarch64-linux-gnu-gcc")["after"] is None


def test_an_entry_point_that_returns_is_a_function(symctl):
    code = function("f", "push %rbx; call *%rdi; at_body: pop %rbx; ret")
    assert rules_at_labels(symctl, code, flags="-shared -Wl,-e,f")["body"]["cfa"] == "rsp+16"


def test_a_function_after_the_entry_routine_does_not_end_the_stack(symctl):
    code = ".globl _start; _start: xor %ebp, %ebp; at_entry: call *%rdi; inc %eax; at_next: ret"
    rules = rules_at_labels(symctl, code, flags="-static")
    assert rules["entry"]["registers"] == {"rip": "undefined"}
    assert rules["next"]["registers"] == {"rip": "[cfa-8]"}


def test_a_piece_of_a_function_that_has_cfi_is_no_function(symctl):
    body = """.cfi_startproc; push %rbx; .cfi_def_cfa_offset 16; jz 2f
              1: pop %rbx; .cfi_def_cfa_offset 8; ret; .cfi_endproc"""
    code = function("f", body) + "2: inc %eax; at_piece: jmp 1b"
    assert rules_at_labels(symctl, code)["piece"] is None


def test_cfi_is_never_replaced(symctl):
    body = ".cfi_startproc; .cfi_def_cfa_offset 40; at_body: ret; .cfi_endproc"
    rule = rules_at_labels(symctl, function("f", body))["body"]
    assert (rule["cfa"], rule["source"]) == ("rsp+40", "eh_frame")


@pytest.mark.parametrize(
    ("compiler", "flags", "cfas"),
    [
        ("gcc", "", ["rsp+16", "rsp+24"]),
        ("i686-linux-gnu-gcc", "", ["esp+8", "esp+12"]),
        ("i686-linux-gnu-gcc", "-no-pie", ["esp+8", "esp+12"]),
    ],
)
def test_the_header_of_molds_plt_pushes_twice(symctl, compiler, flags, cfas):
    (mold,) = need("mold")
    source = {"main.c": '#include <stdio.h>\nint main(void) { return puts("bread"); }'}
    script = f"ln -s {mold} ld; {compiler} -B. {flags} -Wl,-z,lazy main.c -o program"
    program = build(script, source, tools=[compiler]) / "program"
    lines = run("objdump", "-d", "--no-show-raw-insn", "-j", ".plt", program).lines
    after = [lines[i + 1].split(":")[0].strip() for i, line in enumerate(lines) if "\tpush" in line]
    assert [answer["rule"]["cfa"] for answer in symctl.json_lines("rules", program, *after)] == cfas
