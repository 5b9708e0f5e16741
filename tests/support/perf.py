"""Real recordings, hand-made ones, and the text that is written of them."""

import re
import struct
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from unittest import SkipTest

from support.inputs import build
from support.process import Arg, need, run

RECORD = "perf record --quiet --no-bpf-event --no-buildid-cache -F 1000"
DWARF = "-e cpu-clock:u --call-graph dwarf"
COMPILE = "gcc -O2 -g -fno-omit-frame-pointer work.c"


def need_perf() -> None:
    need("perf")
    if run("perf", "stat", "-e", "cpu-clock:u", "true", status=None).status:
        raise SkipTest("perf may not open events here")


def recorded(options: str, arguments: str = "") -> Path:
    """A recording of tests/fixtures/profiled, which lies beside it as `work`."""
    need_perf()
    output = "-o - >" if options.endswith("--pipe") else "-o"
    script = f"""{COMPILE} -o work; {COMPILE} -DOUTER=after_exec -o second
        {RECORD} {options.removesuffix("--pipe")} {output} perf.data ./work {arguments}"""
    return build(script, "profiled", tools=["gcc", "perf"]) / "perf.data"


def parse_folded(text: str) -> Counter[tuple[str, ...]]:
    stacks = [line.rpartition(" ") for line in text.splitlines()]
    return Counter({tuple(stack.split(";")): int(count) for stack, _, count in stacks})


@dataclass(frozen=True)
class ScriptFrame:
    address: int
    function: str
    offset: str
    module: str


def parse_script(text: str) -> list[tuple[str, list[ScriptFrame]]]:
    """The heading and frames of each sample."""
    frame = re.compile(r"\t *(\w+) (.*?)(\+0x\w+)? \((.*)\)")
    samples = []
    for block in filter(None, text.split("\n\n")):
        heading, *lines = block.strip("\n").split("\n")
        found = [match for line in lines if (match := frame.fullmatch(line))]
        samples.append((heading, [ScriptFrame(int(m[1], 16), m[2], m[3], m[4]) for m in found]))
    return samples


def perf_script(recording: Path, *options: Arg) -> str:
    return run("perf", "script", "-i", recording, *options).stdout


def parse_top(text: str) -> dict[str, tuple[float, float]]:
    """The own and total share of each row, by the rest of its line."""
    rows = (line.split(maxsplit=2) for line in text.splitlines())
    return {name: (float(own[:-1]), float(total[:-1])) for own, total, name in rows}


def words(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}Q", *values)


@dataclass(frozen=True)
class Event:
    name: str
    type: int = 1  # software
    config: int = 0
    flags: int = 0
    read_format: int = 0
    has_raw: bool = False  # in place of a call chain


class Synthetic:
    """A recording in perf's pipe form, with call chains on CLOCK_MONOTONIC.

    It has one event, or else those that are given, whose ids count from 1.
    """

    KERNEL = 2**64 - 128
    USER = 2**64 - 512

    def __init__(self, *events: Event, user_registers: int = 0) -> None:
        self.data = bytearray(b"PERFILE2" + struct.pack("<Q", 16))
        self._has_ids = bool(events)
        for number, event in enumerate(events or [Event("cpu-clock")], 1):
            sample_type = 0x107 | self._has_ids << 6  # IP, TID, TIME, PERIOD; ID
            sample_type |= (0x400 if event.has_raw else 0x20) | bool(event.read_format) << 4
            sample_type |= 0x3000 if user_registers else 0  # REGS_USER, STACK_USER
            flags = event.flags | 1 << 18 | 1 << 25  # sample_id_all, use_clockid
            fields = (event.config, 1, sample_type, event.read_format, flags, user_registers)
            self.record(64, struct.pack("<II5Q32xQ4xi32xQ", event.type, 128, *fields, 1, number))
            if events:
                self.record(78, words(2, number) + event.name.encode().ljust(32, b"\0"))

    def record(self, kind: int, body: bytes, misc: int = 2) -> Self:
        self.data += struct.pack("<IHH", kind, misc, 8 + len(body)) + body
        return self

    def trailed(self, kind: int, body: bytes, time: int, pid: int, misc: int = 2) -> Self:
        """A record that ends with its thread and time, as all but samples do."""
        trailer = struct.pack("<IIQ", pid, pid, time) + words(1) * self._has_ids
        return self.record(kind, body + trailer, misc)

    def _named(self, kind: int, head: bytes, name: str | bytes, pid: int, time: int) -> Self:
        text = name.encode() if isinstance(name, str) else name
        return self.trailed(kind, head + text + bytes(8 - len(text) % 8), time, pid)

    def comm(self, time: int, pid: int, name: str | bytes, tid: int = 0) -> Self:
        return self._named(3, struct.pack("<II", pid, tid or pid), name, pid, time)

    def mmap(self, time: int, pid: int, span: range, path: str, offset: int = 0) -> Self:
        head = struct.pack("<IIQQQ", pid, pid, span.start, span.stop - span.start, offset)
        return self._named(1, head, path, pid, time)

    def fork(self, time: int, pid: int, parent: int) -> Self:
        return self.trailed(7, struct.pack("<4IQ", pid, parent, pid, parent, time), time, 0)

    def exit(self, time: int, pid: int, tid: int = 0) -> Self:
        return self.trailed(4, struct.pack("<4IQ", pid, pid, tid or pid, pid, time), time, pid)

    def kernel_symbol(self, time: int, span: range, name: str, *, loaded: bool = True) -> Self:
        head = struct.pack("<QIHH", span.start, span.stop - span.start, 1, not loaded)
        return self._named(17, head, name, 0, time)

    def sample(
        self,
        time: int,
        pid: int,
        *chain: int,
        period: int = 1,
        tid: int = 0,
        event: int = 1,
        read: bytes = b"",
    ) -> Self:
        head = struct.pack("<QIIQ", chain[1], pid, tid or pid, time) + words(event) * self._has_ids
        head += words(period) + read + words(len(chain))
        misc = 1 if chain[0] == self.KERNEL else 2
        return self.record(9, head + struct.pack(f"<{len(chain)}Q", *chain), misc)

    def sample_of_stack(self, time: int, pid: int, registers: Sequence[int], stack: bytes) -> Self:
        """Of a 32-bit program, whose last register is the pc."""
        head = struct.pack("<QIIQQQ", registers[-1], pid, pid, time, 1, 0)
        values = struct.pack(f"<Q{len(registers)}Q", 1, *registers)
        size = struct.pack("<Q", len(stack) & ~7)
        return self.record(9, head + values + size + stack[: len(stack) & ~7] + size)

    def architecture(self, name: str) -> Self:
        return self.record(80, struct.pack("<QI20s", 6, 20, name.encode()))

    def end_round(self) -> Self:
        return self.record(68, b"")
