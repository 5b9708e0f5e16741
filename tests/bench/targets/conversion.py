"""From an empty cache to the first full answer: its time, its memory and what it leaves."""

import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from bench.measure import PeakMemory, descendants, seconds
from bench.session import Session, cold_sandbox, first_address
from bench.target import Row, Scale, mean_row, target
from support.corpus import Binary
from support.paths import SYMCTL
from support.process import need

GSYMUTIL = "llvm-gsymutil-22"


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    memory_mb: float
    file_mb: float
    demangled_mb: float = 0


def convert_with_symd(binary: Binary) -> Cost:
    lookup = ("lookup", binary.path, first_address(binary))
    others = descendants(os.getpid())
    with cold_sandbox() as sandbox:
        with PeakMemory(others) as peak:
            elapsed = seconds(SYMCTL, *lookup, "--no-demangle", env=sandbox.env)
        # These build the other parts.
        sandbox.symctl("info", binary.path)
        sandbox.symctl(*lookup)

        def megabytes(*kinds: str) -> float:
            return sum(sandbox.part(binary.build_id, kind).stat().st_size for kind in kinds) / 1e6

        demangled = sandbox.cache_dir.glob(f"v1/*/{binary.build_id}/demangled-*")
        demangled_mb = sum(part.stat().st_size for part in demangled) / 1e6
        return Cost(elapsed, peak.mb, megabytes("symbols", "lines", "unwind"), demangled_mb)


def convert_with_gsymutil(binary: Binary) -> Cost:
    need(GSYMUTIL)
    threads = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "gsym")
        options = ("--quiet", f"--num-threads={threads}", f"--out-file={output}")
        with PeakMemory(descendants(os.getpid())) as peak:
            elapsed = seconds(GSYMUTIL, f"--convert={binary.debug_file}", *options)
        return Cost(elapsed, peak.mb, output.stat().st_size / 1e6)


@cache
def costs(binary: Binary, repeats: int) -> tuple[Cost, Cost]:
    """Of the fastest runs of symd and of its peer, which take turns."""
    runs = [(convert_with_symd(binary), convert_with_gsymutil(binary)) for _ in range(repeats)]
    return min(ours for ours, _ in runs), min(peer for _, peer in runs)


def rows(session: Session, figure: Callable[[Cost], float], unit: str) -> Iterator[Row]:
    large = []
    for binary in session.binaries:
        ours, peer = costs(binary, session.repeats)
        row = Row(binary.name, figure(ours), figure(peer), unit)
        yield replace(row, judged=False)
        large += [row] if binary.large else []
    yield from mean_row(large)


@target("T4", "cold first answer; llvm-gsymutil", Scale.TIMES_AS_FAST, floor=1.2, goal=2)
def time(session: Session) -> Iterator[Row]:
    return rows(session, lambda cost: cost.seconds, "s")


@target("T5", "its peak memory; llvm-gsymutil", Scale.SHARE, floor=0.6, goal=0.33)
def memory(session: Session) -> Iterator[Row]:
    return rows(session, lambda cost: cost.memory_mb, "MB")


@target("T6", "size of the parts; the GSYM file", Scale.SHARE, floor=1.75, goal=1.25)
def size(session: Session) -> Iterator[Row]:
    yield from rows(session, lambda cost: cost.file_mb, "MB")
    for binary in session.only("libjvm", "ceph-osd"):
        ours, _ = costs(binary, session.repeats)
        yield Row(f"{binary.name}, demangled names apart", ours.demangled_mb, None, "MB")
