"""Processes to unwind: waiting ones, their cores, and what /proc and ptrace say of them."""

import ctypes
import os
import shlex
import struct
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import SkipTest

from support.inputs import compile_program
from support.process import Arg, need, run
from support.sandbox import wait_until

FLAGS = "-D_GNU_SOURCE -O2 -g -fno-optimize-sibling-calls -fno-reorder-blocks-and-partition"
TAIL = ["take_route", "inner", "outer", "main", "_start"]


def chain_program(flags: str = "") -> Path:
    """fixtures/stacks/chain.c, whose arguments are `crash` or `wait`, and a route."""
    return compile_program("stacks/chain.c", flags=f"{FLAGS} {flags}")


def functions(thread: Mapping[str, Any], program: Path) -> list[str]:
    """The physical frames of a report's thread that lie in the program."""
    return [
        frame.get("function", "??")
        for frame in thread["frames"]
        if frame.get("module") == str(program) and not frame.get("inlined")
    ]


def pcs(thread: Mapping[str, Any]) -> list[int]:
    return [int(frame["pc"], 16) for frame in thread["frames"] if not frame.get("inlined")]


def states(pid: int) -> set[str]:
    """The letters that ps shows for the threads."""
    stats = Path(f"/proc/{pid}/task").glob("*/stat")
    return {stat.read_text().rpartition(") ")[2][0] for stat in stats}


@contextmanager
def waiting(*argv: Arg) -> Iterator["subprocess.Popen[bytes]"]:
    """Starts a program that prints a line once it is in place, and ends with its input."""
    words = [str(arg) for arg in argv]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as child:
        try:
            assert child.stdout
            assert child.stdout.readline(), "it did not start"
            wait_until(lambda: "R" not in states(child.pid), "its threads to sleep")
            yield child
        finally:
            child.kill()


def still_runs(child: "subprocess.Popen[bytes]") -> bool:
    assert child.stdin
    assert child.stdout
    child.stdin.write(b"?")
    return child.stdout.read(1) == b"?"


def gdb(*args: Arg, cwd: Path | None = None) -> str:
    need("gdb")
    return run("gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", *args, cwd=cwd).stdout


def kernel_core(folder: Path, *argv: Arg) -> Path | None:
    """Runs a program that crashes. None where cores are off or go to a handler."""
    command = shlex.join(str(arg) for arg in argv)
    if Path("/proc/sys/kernel/core_pattern").read_text().strip() == "core":
        run("bash", "-c", f"ulimit -c unlimited; env -i {command}", cwd=folder, status=None)
    return next(folder.glob("core*"), None)


def gdb_core(folder: Path, *argv: Arg) -> Path:
    script = ["unset environment", "handle SIGUSR1 SIGURG nostop noprint", "run", "gcore core"]
    commands = (word for line in script for word in ("-ex", line))
    gdb("--readnever", *commands, "--args", *argv, cwd=folder)
    return folder / "core"


def qemu_core(folder: Path, *argv: Arg) -> Path:
    """Runs qemu on a program that crashes, and gives the core that it writes of its guest."""
    command = shlex.join(str(arg) for arg in argv)
    script = f"ulimit -c unlimited; echo 0 > /proc/$$/coredump_filter; exec {command}"
    run("bash", "-c", script, cwd=folder, status=None)
    core = next(folder.glob("qemu_*.core"), None)
    if not core:
        raise SkipTest("core files are turned off")
    return core


def core_of(folder: Path, *argv: Arg) -> Path:
    return kernel_core(folder, *argv) or gdb_core(folder, *argv)


@dataclass(frozen=True)
class Region:
    start: int
    end: int
    offset: int
    executable: bool
    path: str


def parse_maps(text: str) -> list[Region]:
    regions = []
    for line in text.splitlines():
        span, permissions, offset, _, _, *path = line.split(maxsplit=5)
        start, end = (int(bound, 16) for bound in span.split("-"))
        regions.append(Region(start, end, int(offset, 16), "x" in permissions, "".join(path)))
    return regions


@dataclass(frozen=True)
class Sample:
    """A thread of an x86-64 process, as a profiler would copy it."""

    pc: int
    registers: dict[int, int]  # by DWARF number
    stack: bytes  # from the stack pointer up
    code: list[Region]


RSP = 7
_PTRACE_GETREGS, _PTRACE_ATTACH, _PTRACE_DETACH = 12, 16, 17
# The slot of each DWARF register in user_regs_struct.
_SLOTS = (10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0)
_RIP_SLOT = 16


def _ptrace(request: int, pid: int, data: object = None) -> None:
    if ctypes.CDLL(None, use_errno=True).ptrace(request, pid, None, data) < 0:
        raise OSError(ctypes.get_errno(), "ptrace")


@contextmanager
def seized(tid: int) -> Iterator[None]:
    """Traces one thread, as strace does without -f."""
    _ptrace(_PTRACE_ATTACH, tid)
    os.waitpid(tid, 0)
    try:
        yield
    finally:
        _ptrace(_PTRACE_DETACH, tid)


def take_sample(pid: int) -> Sample:
    raw = ctypes.create_string_buffer(27 * 8)
    with seized(pid), Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
        _ptrace(_PTRACE_GETREGS, pid, raw)
        words = struct.unpack("<27Q", raw.raw)
        registers = {number: words[slot] for number, slot in enumerate(_SLOTS)}
        regions = parse_maps(Path(f"/proc/{pid}/maps").read_text())
        end = next(region.end for region in regions if region.start <= registers[RSP] < region.end)
        stack = os.pread(memory.fileno(), end - registers[RSP], registers[RSP])
    return Sample(words[_RIP_SLOT], registers, stack, [r for r in regions if r.executable])
