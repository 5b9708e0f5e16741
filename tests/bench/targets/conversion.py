"""From an empty cache to a whole index: its time, its memory and what it leaves."""

import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from time import perf_counter, sleep

from bench.measure import PeakMemory, descendants, seconds
from bench.session import Session, address_file, cold_sandbox, first_address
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


def convert_with_symd(binary: Binary) -> Cost:
    others = descendants(os.getpid())
    with cold_sandbox() as sandbox:

        def stored(pattern: str) -> list[Path]:
            return list(sandbox.cache_dir.glob(f"v1/*/{binary.build_id}*/{pattern}"))

        lookup = (SYMCTL, "lookup", "--no-demangle", binary.path, first_address(binary))
        with PeakMemory(others) as peak:
            started = perf_counter()
            seconds(*lookup, env=sandbox.env)
            while not stored("lines"):
                assert perf_counter() - started < 600, "the lines part was never stored"
                sleep(0.002)
            elapsed = perf_counter() - started
        # A default lookup, too large for an early answer, and an unwind build the other parts.
        seconds(SYMCTL, "lookup", binary.path, stdin=address_file(binary), env=sandbox.env)
        sandbox.symctl("rules", binary.path, first_address(binary))
        parts = [path for path in stored("*") if path.suffix != ".log"]
        return Cost(elapsed, peak.mb, sum(part.stat().st_size for part in parts) / 1e6)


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


@target("T4", "cold, the whole lines part; llvm-gsymutil", Scale.TIMES_AS_FAST, floor=2, goal=4)
def time(session: Session) -> Iterator[Row]:
    return rows(session, lambda cost: cost.seconds, "s")


@target("T5", "its peak memory; llvm-gsymutil", Scale.SHARE, floor=0.25, goal=0.1)
def memory(session: Session) -> Iterator[Row]:
    return rows(session, lambda cost: cost.memory_mb, "MB")


@target("T6", "size of the parts; the GSYM file", Scale.SHARE, floor=1.5, goal=1)
def size(session: Session) -> Iterator[Row]:
    return rows(session, lambda cost: cost.file_mb, "MB")
