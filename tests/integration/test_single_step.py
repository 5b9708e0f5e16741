"""symd's chain at every instruction, against the shadow stack that single_step.c keeps."""

import pytest

from support.inputs import compile_program
from support.paths import BUILD
from support.process import need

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


@pytest.mark.parametrize("name", BUILDS)
def test_the_chain_is_right_at_every_instruction(sandbox, daemon, name):
    compiler, flags = BUILDS[name]
    need(*["ld.lld-22"] * ("lld" in flags))
    program = compile_program("stacks/stepped.c", flags=f"{flags} -Wl,-z,lazy", compiler=compiler)
    checked, in_handler = map(int, sandbox.run(BUILD / "tests/single_step", program).stdout.split())
    assert checked > 500
    assert in_handler > 50
