"""32-bit ARM: the chain at every instruction, and rules beside the compiler's own CFI."""

from itertools import islice, pairwise
from pathlib import Path

import pytest

from support import arm, elf, perf
from support.inputs import build, compile_program
from support.process import need
from support.stacks import functions, qemu_core
from support.wire import pb
from tools import compare_rules

GCC = "arm-linux-gnueabihf-gcc"
CLANG = "clang-22 --target=armv7-linux-gnueabihf -fuse-ld=lld"
BUILDS = {
    "DWARF, Thumb": f"{GCC} -O2 -g",
    "exidx, Thumb": f"{GCC} -O2 -funwind-tables",
    "exidx, ARM": f"{GCC} -O2 -funwind-tables -marm",
    "exidx, clang and lld": f"{CLANG} -O2 -funwind-tables -mthumb",
    "no tables, frame pointers": f"{GCC} -O0",
}
# gcc has no Thumb-1 for this C library's ABI, but the program passes no floats.
THUMB_1 = (
    f"{GCC} -O2 -funwind-tables -mthumb -march=armv6 -mfloat-abi=soft -D__ARM_PCS_VFP"
    " -Wl,--no-warn-mismatch"
)


def stepped(compiler, folder):
    script = f"""
        {compiler} -static stepped.c -o whole
        arm-linux-gnueabihf-strip --keep-section=.debug_frame whole -o program"""
    built = build(script, "stacks/stepped.c", tools=[GCC, "clang-22", "ld.lld-22"])
    main = elf.symbol(built / "whole", "main").address
    return built, *arm.step_through_main(built / "program", main, folder)


def unwind(wire, code, steps):
    """The pcs and the stop of each step's stack."""
    request = {
        "spaces": {
            "build_ids": [wire.load(Path(region.path)) for region in code],
            "machines": [arm.MACHINE],
            "mapping_counts": [len(code)],
            "starts": [region.start for region in code],
            "ends": [region.end for region in code],
            "file_offsets": [region.offset for region in code],
            "modules": range(len(code)),
        },
    }
    for first in range(0, len(steps), 64):
        batch = steps[first : first + 64]
        request["sample_spaces"] = [0] * len(batch)
        request["registers"] = {
            "pcs": [step.registers[arm.PC] for step in batch],
            "known": [0x7FFF] * len(batch),
            "values": [value for step in batch for value in step.registers[: arm.PC]],
        }
        request["stacks"] = {
            "addresses": [step.registers[arm.SP] for step in batch],
            "contents": [step.stack for step in batch],
        }
        reply = wire.call(unwind_stacks=request).unwind_stacks
        pcs = iter(reply.pcs)
        for count, stop in zip(reply.frame_counts, reply.stops, strict=True):
            yield tuple(islice(pcs, count)), stop


@pytest.mark.parametrize("name", BUILDS)
def test_the_chain_is_right_at_every_instruction(wire, tmp_path, name):
    _, code, steps = stepped(BUILDS[name], tmp_path)
    assert len(steps) > 500
    assert sum(step.in_handler for step in steps) > 50

    stacks = list(unwind(wire, code, steps))
    outside_main = stacks[0][0][2:]
    assert len(outside_main) == 2
    wrong = {
        hex(pcs[0]): (pb.Stop.Name(stop), len(pcs))
        for step, (pcs, stop) in zip(steps, stacks, strict=True)
        if (pcs[1:], stop) != (step.callers + outside_main, pb.STOP_END_OF_STACK)
    }
    if "DWARF" in name:  # gcc's CFI misses the first of two steps that take down a large frame.
        for before, step in pairwise(steps):
            if step.registers[arm.SP] - before.registers[arm.SP] > 65536:
                wrong.pop(hex(step.registers[arm.PC]), None)
    assert wrong == {}


def whole_steps(wire, code, steps):
    """Those whose stacks are whole. Any other must be right as far as it goes, and say so."""
    stacks = list(unwind(wire, code, steps))
    whole = []
    for step, (pcs, stop) in zip(steps, stacks, strict=True):
        truth = (step.registers[arm.PC], *step.callers, *stacks[0][0][2:])
        assert pcs == truth[: len(pcs)], hex(pcs[0])
        assert (stop == pb.STOP_END_OF_STACK) == (pcs == truth), hex(pcs[0])
        whole += [step] * (pcs == truth)
    return whole


def test_a_prologue_that_cannot_be_followed_gives_no_wrong_caller(wire, tmp_path):
    _, code, steps = stepped(THUMB_1, tmp_path)
    assert len(whole_steps(wire, code, steps)) > 0.8 * len(steps)


@pytest.mark.parametrize("compiler", [f"{GCC} -mthumb", CLANG])
def test_the_chain_is_right_in_the_plt(wire, tmp_path, compiler):
    source = {"a.c": "int getppid(void); int main(void) { return !getppid(); }"}
    script = f"{compiler} -O2 -no-pie -Wl,-z,lazy a.c -o program"
    program = build(script, source, tools=[GCC, "clang-22", "ld.lld-22"]) / "program"
    code, steps = arm.step_through_main(program, elf.symbol(program, "main").address, tmp_path)
    plt = elf.sections(program)[".plt"]
    in_plt = [step for step in steps if 0 <= step.registers[arm.PC] - plt.address < plt.size]
    assert len(in_plt) >= 7
    assert set(in_plt) <= set(whole_steps(wire, code, steps))


@pytest.mark.parametrize("kernel", ["armv7l", "aarch64"])
def test_a_recording_s_copies_of_the_stack_are_unwound(symctl, tmp_path, kernel):
    built, code, steps = stepped(BUILDS["exidx, Thumb"], tmp_path)
    start = elf.symbol(built / "whole", "frameless").address & ~1
    step = next(step for step in steps if step.registers[arm.PC] == start)

    recording = perf.Synthetic(user_registers=0xFFFF).architecture(kernel).comm(1, 7, "arm")
    for region in code:
        recording.mmap(2, 7, range(region.start, region.end), str(built / "whole"), region.offset)
    recording.sample_of_stack(3, 7, step.registers, step.stack)
    (tmp_path / "perf.data").write_bytes(recording.data)
    ((_, frames),) = perf.parse_script(
        symctl("perf", "--format", "script", tmp_path / "perf.data").stdout
    )
    names = [frame.function for frame in frames]
    assert len(names) == len(step.callers) + 3
    assert (names[0], names[-5:-3], names[-1]) == ("frameless", ["work", "main"], "_start")


def test_a_thread_s_stack_ends_in_clone(symctl, tmp_path):
    source = """
        #include <pthread.h>
        #include <stdlib.h>
        static void *worker(void *unused) { abort(); }
        int main(void) { pthread_t t; pthread_create(&t, 0, worker, 0); pthread_join(t, 0); }"""
    program = compile_program({"a.c": source}, flags="-O2 -static", compiler=GCC)
    (thread, _) = symctl.json(
        "core", "--executable", program, qemu_core(tmp_path, *need("qemu-arm"), program)
    )["threads"]
    names = functions(thread, program)
    assert (names[-4:-1], thread["stop"]) == (["abort", "worker", "start_thread"], "end-of-stack")


def test_rules_from_a_real_library_s_tables_and_code_agree_with_its_cfi(sandbox, daemon):
    (library,) = need(f"{arm.SYSROOT}/lib/libubsan.so.1")
    tally = compare_rules.compare_rules(sandbox, library)
    assert tally.share_of_calls("right") > 0.99
    assert tally.instructions["wrong"] < 0.001 * tally.instructions.total()


@pytest.mark.parametrize(
    ("opcodes", "cfa", "registers"),
    [
        (".save {r4, r5, lr}; .pad #4000", "sp+4012", {"r4": -12, "r5": -8, "lr": -4}),
        (".save {r0-r3}; .save {r4, r9, lr}", "sp+28", {"r0": -16, "r9": -24, "lr": -20}),
        (".save {r4, lr}; .vsave {d8-d10}; .vsave {d16}", "sp+40", {"r4": -8, "lr": -4}),
        (".save {fp, lr}; .setfp fp, sp, #4; .pad #64", "r11+4", {"r11": -8, "lr": -4}),
        (".personality f; .save {r7, lr}; .pad #8; .setfp r7, sp", "r7+16", {"lr": -4}),
        (".save {lr}; .unwind_raw 12, 0xb8", "sp+16", {"lr": -4}),
        (".cantunwind", None, {}),
        (".unwind_raw 0, 0x80, 0x00", None, {}),
        (".unwind_raw 0, 0xff", None, {}),
    ],
)
def test_an_entry_gives_the_frame_that_the_assembler_was_told(symctl, opcodes, cfa, registers):
    source = f".fpu neon; .arm; f: .fnstart; {opcodes}; blx r0; .fnend\n"
    module = compile_program({"a.s": source}, flags="-shared -nostdlib", compiler=GCC)
    call = elf.sections(module)[".text"].address
    (answer,) = symctl.json_lines("rules", module, hex(call + 3))
    rule = answer.get("rule") or {"registers": {}}
    assert rule.get("cfa") == cfa
    assert {name: rule["registers"][name] for name in registers} == {
        name: f"[cfa{offset}]" for name, offset in registers.items()
    }
    assert ("opcode 0xff" in symctl("info", module).stdout) == ("0xff" in opcodes)
