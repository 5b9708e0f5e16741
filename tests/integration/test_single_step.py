"""symd's chain at every instruction, against the shadow stack that single_step.c keeps."""

from itertools import pairwise

import pytest

from support import elf
from support.inputs import compile_program
from support.paths import BUILD
from support.process import need, run
from support.stepping import follows, step_in_qemu
from tools.compare_rules import remove_cfi

I386 = "/usr/i686-linux-gnu/lib"
BUILDS = {
    "gcc": ("gcc", "-O2"),
    "frame pointers, fixed address": ("gcc", "-O2 -fno-omit-frame-pointer -no-pie"),
    "branch tracking": ("gcc", "-Os -fcf-protection -Wl,-z,ibtplt -fstack-clash-protection"),
    "lld, whose PLT has no CFI": ("clang-22", "-O2 -fuse-ld=lld"),
    "lld with branch tracking": ("clang-22", "-O3 -fuse-ld=lld -fcf-protection -Wl,-z,force-ibt"),
    "static": ("gcc", "-O2 -static"),
    "i386": ("i686-linux-gnu-gcc", f"-O2 -Wl,-rpath={I386},--dynamic-linker={I386}/ld-linux.so.2"),
}
# These lose their CFI, which in a static program is the C library's too. musl has none to lose.
WITHOUT_CFI = {
    "gcc": ("gcc", "-O2 -static"),
    "unoptimized": ("gcc", "-O0"),
    "stack probes": ("gcc", "-Os -fcf-protection -fstack-clash-protection -fstack-protector-all"),
    "clang": ("clang-22", "-O3 -fstack-clash-protection"),
    "mold": ("gcc", "-O2 -fuse-ld=mold"),
    "musl": ("musl-gcc", "-O2"),
    "static musl": ("musl-gcc", "-O2 -static"),
}


def step_through(sandbox, program, frames_outside_main=3):
    output = sandbox.run(BUILD / "tests/single_step", program, str(frames_outside_main))
    checked, in_handler, by_tables = map(int, output.stdout.split())
    assert checked > 500
    assert in_handler > 50
    assert by_tables > 20


@pytest.mark.parametrize("name", BUILDS)
def test_the_chain_is_right_at_every_instruction(sandbox, daemon, name):
    compiler, flags = BUILDS[name]
    need(*["ld.lld-22"] * ("lld" in flags))
    program = compile_program("stacks/stepped.c", flags=f"{flags} -Wl,-z,lazy", compiler=compiler)
    step_through(sandbox, program)


@pytest.mark.parametrize("name", WITHOUT_CFI)
def test_the_chain_is_right_without_cfi_or_symbols(sandbox, daemon, tmp_path, name):
    compiler, flags = WITHOUT_CFI[name]
    need(*["mold"] * ("mold" in flags))
    program = compile_program("stacks/stepped.c", flags=f"{flags} -Wl,-z,lazy", compiler=compiler)
    bare = tmp_path / "bare"
    remove_cfi(program, bare)
    run("strip", bare)
    bare.chmod(0o755)
    step_through(sandbox, bare, 2 if "musl" in name else 3)


@pytest.mark.parametrize("flags", ["-O2", "-Os -fomit-frame-pointer -mbranch-protection=standard"])
def test_the_chain_is_right_on_aarch64_without_cfi_or_symbols(sandbox, daemon, tmp_path, flags):
    compiler = "aarch64-linux-gnu-gcc"
    program = compile_program("stacks/stepped.c", flags=f"{flags} -static", compiler=compiler)
    bare = tmp_path / "bare"
    remove_cfi(program, bare)
    run("aarch64-linux-gnu-strip", bare)
    bare.chmod(0o755)

    bounds = [elf.symbol(program, name).address for name in ("main", "exit")]
    steps = step_in_qemu(sandbox, "aarch64", bare, bounds)
    assert sum(map(bool, steps)) > 500
    assert len(steps[0][1]) == 4
    assert {(stop, pcs[-1]) for stop, pcs in filter(None, steps)} == {
        ("end-of-stack", steps[0][1][-1])
    }
    assert [(a, b) for a, b in pairwise(steps) if a and b and not follows(a[1], b[1])] == []
