"""Exact traces of a program, as text and as perf.data; and profiles, as plain data."""

import re
import struct
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from pathlib import Path

from support.inputs import build
from support.process import need, run

PROFGEN = "llvm-profgen-22"
PROFDATA = "llvm-profdata-22"
OBJDUMP = "llvm-objdump-22"
CLANG = "clang-22 -O2 -gline-tables-only -fdebug-info-for-profiling"

Pair = tuple[int, int]
# A function's name, then "LOCATION NAME" for each inlined call.
Scope = tuple[str, ...]


@dataclass
class Profile:
    totals: dict[Scope, int] = field(default_factory=dict)
    heads: dict[str, int] = field(default_factory=dict)
    lines: dict[tuple[Scope, str], int] = field(default_factory=dict)
    targets: dict[tuple[Scope, str], list[tuple[str, int]]] = field(default_factory=dict)

    def body(self, *scope: str) -> dict[str, int]:
        return {place: count for (where, place), count in self.lines.items() if where == scope}


def parse_profile(text: str) -> Profile:
    """Reads LLVM's text format."""
    profile = Profile()
    scope: Scope = ()
    for line in text.splitlines():
        if not line.startswith(" "):
            name, total, head = line.rsplit(":", 2)
            scope = (name,)
            profile.totals[scope], profile.heads[name] = int(total), int(head)
            continue
        scope = scope[: len(line) - len(line.lstrip())]
        place, first, *rest = line.split()
        place = place.removesuffix(":")
        if not first.isdigit():
            name, total = first.rsplit(":", 1)
            scope += (f"{place} {name}",)
            profile.totals[scope] = int(total)
            continue
        profile.lines[scope, place] = int(first)
        if rest:
            pairs = (word.rsplit(":", 1) for word in rest)
            profile.targets[scope, place] = [(name, int(count)) for name, count in pairs]
    return profile


def samples_text(ranges: Mapping[Pair, int], branches: Mapping[Pair, int] | None = None) -> str:
    """llvm-profgen's unsymbolized profile."""
    blocks = (("-", ranges), ("->", branches or {}))
    return "".join(
        f"{len(block)}\n" + "".join(f"{a:x}{mark}{b:x}:{n}\n" for (a, b), n in block.items())
        for mark, block in blocks
    )


def profgen_command(binary: Path, samples: Path) -> list[str]:
    need(PROFGEN)
    inputs = [f"--binary={binary}", f"--unsymbolized-profile={samples}", "--use-offset=0"]
    return [PROFGEN, *inputs, "--format=text", "--output=-"]


@cache
def instructions(binary: Path) -> list[int]:
    need(OBJDUMP)
    listing = run(OBJDUMP, "--disassemble", "--no-show-raw-insn", binary).stdout
    return [int(address, 16) for address in re.findall(r"^ *(\w+): ", listing, re.MULTILINE)]


@dataclass(frozen=True)
class CodeMapping:
    start: int
    size: int
    file_offset: int
    path: str


@dataclass(frozen=True)
class Trace:
    binary: Path
    mapping: CodeMapping
    bias: int  # a runtime address less its ELF address
    jumps: list[Pair]  # the taken branches, in order, between runtime addresses

    def is_inside(self, address: int) -> bool:
        return 0 <= address - self.mapping.start < self.mapping.size

    def counts(self) -> tuple[Counter[Pair], Counter[Pair]]:
        """Its ranges and branches, in ELF addresses. As in llvm-profgen, 1 is another module."""

        def elf(address: int) -> int:
            return address - self.bias if self.is_inside(address) else 1

        ranges = ((elf(older[1]), elf(newer[0])) for older, newer in pairwise(self.jumps))
        branches = ((elf(source), elf(target)) for source, target in self.jumps)
        return Counter(r for r in ranges if r[0] != 1), Counter(b for b in branches if b[1] != 1)

    def write_text(self, path: Path) -> Path:
        path.write_text(samples_text(*self.counts()))
        return path


@cache
def trace(compiler: str) -> Trace:
    """Of a few rounds of fixtures/autofdo/work.c, built with that command."""
    script = f"""
        {compiler} -Wl,--build-id work.c -o work
        gcc trace.c -o trace
        ./trace ./work 12 stop > steps"""
    tools = ["gcc", compiler.split()[0], *(["ld.lld-22"] if "lld" in compiler else [])]
    folder = build(script, "autofdo", tools=tools)
    binary, steps = folder / "work", (folder / "steps").read_text()

    own = re.findall(r"^(\w+)-(\w+) ..(.). (\w+) .*/work$", steps, re.MULTILINE)
    ((start, end, offset),) = (
        (int(start, 16), int(end, 16), int(offset, 16)) for start, end, x, offset in own if x == "x"
    )
    mapping = CodeMapping(start, end - start, offset, str(binary))
    bias = 0 if "-no-pie" in compiler else int(own[0][0], 16)

    following = dict(pairwise(address + bias for address in instructions(binary)))
    pcs = [int(pc, 16) for pc in re.findall(r"^\w+$", steps, re.MULTILINE)]
    jumps = [
        (pc, after)
        for pc, after in pairwise(pcs)
        if following.get(pc) != after and (pc in following or after in following)
    ]
    return Trace(binary, mapping, bias, jumps)


class Recording:
    """Writes perf.data as a machine with branch records does."""

    _SAMPLE_TYPE = 0x1 | 0x2 | 0x800  # ip, tid, branch stack
    _USER = 2
    ANY_BRANCH = 0x8
    CALLS_ONLY = 0x10

    def __init__(self, branch_filter: int = ANY_BRANCH) -> None:
        self._filter = branch_filter
        self._records = bytearray()

    def _add(self, kind: int, body: bytes, misc: int = _USER) -> None:
        body += bytes(-len(body) % 8)
        self._records += struct.pack("<IHH", kind, misc, 8 + len(body)) + body

    def exec(self, pid: int) -> None:
        self._add(3, struct.pack("<II", pid, pid) + b"work\0", misc=0x2000)

    def fork(self, pid: int, parent: int) -> None:
        self._add(7, struct.pack("<IIIIQ", pid, parent, pid, parent, 0))

    def map(self, pid: int, mapping: CodeMapping, build_id: str = "") -> None:
        place = struct.pack("<IIQQQ", pid, pid, mapping.start, mapping.size, mapping.file_offset)
        identity = struct.pack("<B3x20s", len(build_id) // 2, bytes.fromhex(build_id))
        body = place + identity + struct.pack("<II", 5, 2) + mapping.path.encode() + b"\0"
        self._add(10, body, misc=self._USER | (0x4000 if build_id else 0))

    def sample(self, pid: int, ip: int, jumps: Sequence[Pair] = ()) -> None:
        entries = b"".join(struct.pack("<QQQ", *jump, 0) for jump in reversed(jumps))
        self._add(9, struct.pack("<QIIQ", ip, pid, pid, len(jumps)) + entries)

    def write(self, path: Path) -> Path:
        attr = struct.pack("<IIQQQ", 0, 128, 0, 1000, self._SAMPLE_TYPE).ljust(72, b"\0")
        attr = (attr + struct.pack("<Q", self._filter)).ljust(128 + 16, b"\0")
        sections = struct.pack("<4Q", 104, len(attr), 104 + len(attr), len(self._records))
        header = b"PERFILE2" + struct.pack("<QQ", 104, len(attr)) + sections
        path.write_bytes(header.ljust(104, b"\0") + attr + self._records)
        return path


def windows(jumps: Sequence[Pair], entries: Iterable[int]) -> Iterator[Sequence[Pair]]:
    """Cuts a trace into branch records that hold each range and each call once.

    A range lies between two branches, so neighbours share one; it is never a call.
    """
    called, first = set(entries), 0
    for index, (_, target) in enumerate(jumps):
        if index == len(jumps) - 1 or (index - first >= 24 and target not in called):
            yield jumps[first : index + 1]
            first = index
