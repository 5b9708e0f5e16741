"""Single-steps a static 64-bit program in qemu, with remote_steps.c."""

import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from support import elf
from support.paths import BUILD
from support.process import need
from support.sandbox import Sandbox, wait_until

MACHINES = {"x86_64": 62, "aarch64": 183}


def step_in_qemu(
    sandbox: Sandbox, machine: str, program: Path, bounds: Iterable[int], over: Iterable[int] = ()
) -> list[tuple[str, list[int]] | None]:
    """The stop and the pcs at each instruction between two addresses; None where left out."""
    socket = sandbox.dir / "stub"
    text = elf.sections(program)[".text"]
    first = min(s.address for name, s in elf.sections(program).items() if name in (".plt", ".text"))
    code = [first, text.address + text.size, text.offset - (text.address - first)]
    command = [*need(f"qemu-{machine}"), Path("-g"), socket, program]
    with subprocess.Popen(command, env={"GODEBUG": "asyncpreemptoff=1"}) as qemu:
        try:
            wait_until(socket.exists, "qemu to listen")
            arguments = (MACHINES[machine], socket, *bounds, program, *code, *over)
            steps = sandbox.run(BUILD / "tests/remote_steps", *map(str, arguments))
        finally:
            qemu.kill()
    rows = (line.split() for line in steps.lines)
    return [(row[0], [int(pc, 16) for pc in row[1:]]) if row else None for row in rows]


def follows(before: Sequence[int], after: Sequence[int]) -> bool:
    """Whether one instruction can lead from one stack to the other."""
    calls = after[2:] == before[1:] and 0 < after[1] - before[0] <= 15
    return after[1:] == before[1:] or after == before[1:] or calls
