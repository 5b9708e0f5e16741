"""Single-steps a 32-bit ARM program in qemu, and keeps a shadow stack of its calls."""

import os
import signal
import socket
import struct
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from support import elf
from support.process import need
from support.sandbox import wait_until
from support.stacks import Region, parse_maps

MACHINE = 40
SP, LR, PC = 13, 14, 15
SYSROOT = "/usr/arm-linux-gnueabihf"
GUEST_BASE = 1 << 44  # where qemu keeps the program's addresses among its own
GDB_SIGNALS = {5: None, 30: signal.SIGUSR1}


@dataclass(frozen=True)
class Step:
    registers: tuple[int, ...]  # r0 to r15
    stack: bytes  # from the stack pointer up
    callers: tuple[int, ...]  # where each goes on, innermost first, as far as main's caller
    in_handler: bool


class _Stub:
    """The little of gdb's remote protocol that this takes."""

    def __init__(self, link: socket.socket) -> None:
        self._link = link

    def ask(self, request: str) -> str:
        self._link.sendall(f"${request}#{sum(request.encode()) % 256:02x}".encode())
        reply = b""
        while reply[-3:-2] != b"#":
            more = self._link.recv(4096)
            assert more, "qemu has ended"
            reply += more
        self._link.sendall(b"+")
        return reply[reply.index(b"$") + 1 : -3].decode()

    def registers(self) -> tuple[int, ...]:
        return struct.unpack_from("<16I", bytes.fromhex(self.ask("g")))


@contextmanager
def _started(program: Path, path: Path) -> Iterator[tuple[_Stub, int]]:
    (qemu,) = need("qemu-arm")
    argv = [str(word) for word in (qemu, "-L", SYSROOT, "-B", hex(GUEST_BASE), "-g", path, program)]
    with subprocess.Popen(argv, env={"LANG": "C"}) as child, socket.socket(socket.AF_UNIX) as link:
        try:
            wait_until(lambda: link.connect_ex(str(path)) == 0, "qemu to listen")
            yield _Stub(link), child.pid
        finally:
            child.kill()


def _regions(pid: int) -> list[Region]:
    return [
        Region(r.start - GUEST_BASE, r.end - GUEST_BASE, r.offset, r.executable, r.path)
        for r in parse_maps(Path(f"/proc/{pid}/maps").read_text())
        if 0 <= r.start - GUEST_BASE < 1 << 32
    ]


def _code(regions: list[Region]) -> list[Region]:
    """qemu itself maps nothing of its guest as executable."""
    code = []
    for path in dict.fromkeys(r.path for r in regions if r.path.startswith("/")):
        segments = elf.load_segments(Path(path))
        bias = next(r.start for r in regions if r.path == path) - segments[0].address
        code += [
            Region(bias + s.address, bias + s.address + s.file_size, s.offset, True, path)
            for s in segments
            if s.executable
        ]
    return code


def _is_call(memory_fd: int, pc: int, lr: int) -> bool:
    """Whether the instruction is a bl or blx that leaves that return address."""
    word = int.from_bytes(os.pread(memory_fd, 4, GUEST_BASE + pc), "little")
    forms = {
        3: [(0xFF80, 0x4780)],
        5: [(0xC000F800, 0xC000F000)],
        4: [(0x0F000000, 0x0B000000), (0xFE000000, 0xFA000000), (0x0FFFFFF0, 0x012FFF30)],
    }
    return any(word & mask == code for mask, code in forms.get(lr - pc, []))


def _steps(stub: _Stub, memory_fd: int, stack_end: int) -> Iterator[Step]:
    now = stub.registers()
    shadow = [(now[LR] & ~1, now[SP])]
    due, handler_depth = 0, None
    while shadow:
        stack = os.pread(memory_fd, stack_end - now[SP], GUEST_BASE + now[SP])
        callers = tuple(pc for pc, _ in reversed(shadow))
        yield Step(now, stack, callers, handler_depth is not None)

        before, delivered = now, due
        stopped_by = int(stub.ask(f"vCont;S{due:02x}" if due else "vCont;s")[1:3], 16)
        due = stopped_by if GDB_SIGNALS[stopped_by] else 0
        now = stub.registers()
        link = now[LR] & ~1
        # qemu runs one more instruction after a system call, such as sigreturn.
        if handler_depth == len(shadow) - 1 and now[SP] >= shadow[-1][1]:
            handler_depth = None
            shadow.pop()
        if delivered:
            handler_depth = len(shadow)
            shadow += [(before[PC], before[SP]), (link, now[SP])]
        elif now[PC] != link and _is_call(memory_fd, before[PC], now[LR]):
            shadow.append((link, now[SP]))
        elif now[PC] == shadow[-1][0] and now[SP] >= shadow[-1][1]:
            shadow.pop()


def step_through_main(program: Path, main: int, folder: Path) -> tuple[list[Region], list[Step]]:
    """The program's code, and its state at each instruction. `main` is a fixed address."""
    with _started(program, folder / "gdb") as (stub, pid):
        assert stub.ask(f"Z0,{main & ~1:x},2") == "OK"
        stub.ask("c")
        stub.ask(f"z0,{main & ~1:x},2")
        sp = stub.registers()[SP]
        regions = _regions(pid)
        stack_end = min(sp + 1024, next(r.end for r in regions if r.start <= sp < r.end))
        with Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
            return _code(regions), list(_steps(stub, memory.fileno(), stack_end))
