"""Kernel addresses, from a list of symbols and a vmlinux that was loaded somewhere else."""

import re
import shutil
from pathlib import Path

import pytest

from support import corpus, elf, known, oracle
from support.inputs import compile_program
from support.paths import SANITIZE
from support.perf import Synthetic, parse_folded
from support.process import run

SHIFT = 0x1A400000
LINK = "-g -fno-pie -no-pie -mcmodel=kernel -Wl,-Ttext=0xffffffff81000000,--defsym=_text=deep"
MODULES = """\
ffffffffc0001000 t ext4_read\t[ext4]
ffffffffc0003000 t ext4_write\t[ext4]
ffffffffc0003100 d ext4_table\t[ext4]
ffffffffc0010000 t bpf_prog_6deef7357e7b4530_count\t[bpf]
"""
SOURCE = {
    "kernel.c": """\
static inline __attribute__((always_inline)) void inner(void)
{
	__asm__ volatile("nop");
}
void deep(void) { inner(); }
void start(void) { __asm__ volatile(PADDING); }
void last(void) {}
"""
}


def image(padding):
    flags = f"{known.FLAGS} {LINK} -fcf-protection=none -DPADDING='\"{padding}\"'"
    return compile_program(SOURCE, flags=flags)


@pytest.fixture
def vmlinux():
    return image("nop")


def listing(sandbox, vmlinux, shift=SHIFT):
    symbols = (line.split(" ", 1) for line in run("nm", "-n", "--defined-only", vmlinux).lines)
    text = "".join(
        f"{(int(address, 16) + shift) % 2**64:016x} {rest}\n" for address, rest in symbols
    )
    (sandbox.dir / "kallsyms").write_text(text + MODULES)
    return sandbox.dir / "kallsyms"


def functions(answer):
    return [frame["function"] for frame in answer["frames"]]


def test_vmlinux_gives_lines_at_a_shifted_base(sandbox, symctl, vmlinux):
    (sandbox.debug_dir / "boot").mkdir()
    shutil.copy(vmlinux, sandbox.debug_dir / "boot/vmlinux-9.9-test")
    deep = elf.symbol(vmlinux, "deep").address + SHIFT
    flags = ("--kallsyms", listing(sandbox, vmlinux), "--debug-dir", sandbox.debug_dir)
    by_address, by_name = symctl.json_lines(
        "kernel", *flags, "--release", "9.9-test", hex(deep), "deep+0x0/0x10"
    )
    assert [(f["function"], f["line"]) for f in by_address["frames"]] == [("inner", 3), ("deep", 5)]
    assert by_address["symbol"]["start"] == hex(deep)
    assert by_name == by_address


def test_the_list_alone_names_modules_and_bpf_programs(sandbox, symctl, vmlinux):
    start = elf.symbol(vmlinux, "start").address + SHIFT
    addresses = (
        f"{start + 1:x}\n[<ffffffffc0002ff0>] ffffffffc0003108 ffffffffc0010020 ffffffffc0900000"
    )
    output = symctl("kernel", "--kallsyms", listing(sandbox, vmlinux), stdin=addresses)
    assert [line.split(maxsplit=1)[1] for line in output.lines] == [
        "start+0x1",
        "ext4_read+0x1ff0 [ext4]",
        "?? (no-symbol)",
        "bpf_prog_6deef7357e7b4530_count+0x20 [bpf]",
        "?? (no-symbol)",
    ]
    assert "vmlinux was not found" in output.stderr


def test_a_call_traces_names_need_no_vmlinux(sandbox, symctl, vmlinux):
    path = listing(sandbox, vmlinux)
    path.write_text(path.read_text() + "ffffffffc0020000 t ext4_read\t[twin]\n")
    trace = " ? ext4_write+0x10/0x100 [ext4]\r\n ext4_read+0x8/0x2000 [ext4]"
    answers = symctl.json_lines("kernel", "--kallsyms", path, stdin=trace)
    assert [a["address"] for a in answers] == ["0xffffffffc0003010", "0xffffffffc0001008"]
    assert "2 functions" in symctl("kernel", "--kallsyms", path, "ext4_read", status=1).stderr


def test_another_kernels_vmlinux_is_refused(sandbox, symctl, vmlinux):
    flags = ("--kallsyms", listing(sandbox, vmlinux), "--vmlinux", image(".skip 100"))
    assert "of another kernel" in symctl("kernel", *flags, "0x1", status=1).stderr


def test_hidden_addresses_are_explained(sandbox, symctl, vmlinux):
    path = listing(sandbox, vmlinux)
    path.write_text(re.sub(r"(?m)^\w+", "0" * 16, path.read_text()))
    assert "kptr_restrict" in symctl("kernel", "--kallsyms", path, "0x1", status=1).stderr


def test_the_running_kernel_is_the_default(symctl):
    listed = re.search(r"(?m)^(\w+) T schedule$", Path("/proc/kallsyms").read_text())
    output = symctl("kernel", "--no-lines", listed[1], status=None)
    if int(listed[1], 16):
        assert output.stdout.split()[1] == "schedule"
    else:
        assert "kptr_restrict" in output.stderr


def test_a_recording_of_another_boot_is_moved_by_its_anchor(sandbox, symctl, vmlinux):
    deep, start = (elf.symbol(vmlinux, name).address + SHIFT for name in ("deep", "start"))
    program = range(0xFFFFFFFFC0500000, 0xFFFFFFFFC0500040)
    data = Synthetic().mmap(0, 2**32 - 1, range(deep, deep + 4096), "[kernel.kallsyms]_text", deep)
    data.kernel_symbol(1, program, "bpf_prog_1_probe").sample(
        2, 0, data.KERNEL, program[4], deep + 1
    )
    data.kernel_symbol(3, program, "", loaded=False).sample(
        4, 0, data.KERNEL, program[4], start + 1
    )
    data.sample(5, 0, data.KERNEL, 0xFFFFFFFFC0001000)

    flags = ("--kallsyms", listing(sandbox, vmlinux, shift=0x200000), "--vmlinux", vmlinux)
    assert parse_folded(symctl("perf", *flags, "-", stdin=data.data).stdout) == {
        ("swapper", "deep", "inner", "bpf_prog_1_probe"): 1,
        ("swapper", "start", "[kernel.kallsyms]"): 1,
        ("swapper", "[kernel.kallsyms]"): 1,
    }


# It is 600 MB, so it is used where ./dev bench has fetched it, and never fetched for this.
for real in [] if SANITIZE else corpus.DEBUG_DIR.glob("boot/vmlinux-*"):

    def test_a_distributions_vmlinux_resolves_at_a_shifted_base(sandbox, symctl, real=real):
        addresses = corpus.sample_addresses(elf.symbols(real), 300, seed=1)
        flags = ("--kallsyms", listing(sandbox, real), "--debug-dir", corpus.DEBUG_DIR)
        stdin = corpus.address_lines([address + SHIFT for address in addresses])
        ours = symctl.json_lines(
            "kernel", *flags, "--release", real.name.removeprefix("vmlinux-"), stdin=stdin
        )
        pairs = zip(ours, oracle.llvm_frames(real, addresses), strict=True)
        inlined = [(a, theirs) for a, theirs in pairs if len(theirs) > 1]
        assert len(inlined) > 50
        for answer, theirs in inlined:
            assert functions(answer)[:-1] == [frame["function"] for frame in theirs[:-1]]
            assert [f.get("line") for f in answer["frames"]] == [f.get("line") for f in theirs]
