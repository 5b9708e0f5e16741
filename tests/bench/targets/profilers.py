"""perf recordings and JIT symbols."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from bench import recording
from bench.measure import best_in_turns, seconds
from bench.session import Session
from bench.target import Row, Scale, target
from support import elf
from support.paths import SYMCTL
from support.process import Arg, need

DWARF: tuple[Arg, ...] = ("--call-graph", "dwarf", "-F", 2000)


def symctl_perf(session: Session, *args: Arg) -> float:
    argv: tuple[Arg, ...] = (SYMCTL, "perf", "-q", *args)
    _, *warm = (seconds(*argv, env=session.warm.env) for _ in range(1 + session.repeats))
    return min(warm)


def perf_script(session: Session, data: Path, option: str) -> float:
    """perf gets the interpreter's debug file as it expects it, in a cache of its own."""
    cache = session.warm.dir / "perf-cache"
    entry = elf.debug_path(cache, recording.PYTHON.build_id).with_suffix("")
    entry.mkdir(parents=True, exist_ok=True)
    shutil.copy(recording.PYTHON.debug_file, entry / "debug")
    argv = ("perf", "--buildid-dir", cache, "script", option, "-i", data)
    return min(seconds(*argv, env=os.environ) for _ in range(session.repeats))


def compare(session: Session, ours: tuple[str, ...], theirs: str) -> Iterator[Row]:
    for binary in session.only("python3.11"):
        data = recording.record(*DWARF)
        peer = 1000 * perf_script(session, data, theirs)
        for name in ("script", "folded"):
            ms = 1000 * symctl_perf(session, "--format", name, *ours, data)
            yield Row(f"{binary.name}, as {name}", ms, peer, "ms", judged=name == "script")


@target("T11", "symctl perf; perf script --no-inline", Scale.TIMES_AS_FAST, floor=10, goal=25)
def without_inlines(session: Session) -> Iterator[Row]:
    return compare(session, ("--no-inlines",), "--no-inline")


@target("T11", "with inlined calls; perf script --inline", Scale.TIMES_AS_FAST, floor=150, goal=400)
def with_inlines(session: Session) -> Iterator[Row]:
    return compare(session, (), "--inline")


@target("T11", "ten times the samples; symd on 5 seconds", Scale.SHARE, floor=13, goal=10)
def growth(session: Session) -> Iterator[Row]:
    def peak_mb(data: Path) -> float:
        (time,) = need("/usr/bin/time")
        output = session.warm.run(time, "-f", "%M", SYMCTL, "perf", "-q", "-o", os.devnull, data)
        return int(output.stderr.split()[-1]) * 1024 / 1e6

    for binary in session.only("python3.11"):
        long, short = (recording.record(*DWARF, seconds=length) for length in (50, 5))
        times = [1000 * symctl_perf(session, data) for data in (long, short)]
        yield Row(f"{binary.name}, time", times[0], times[1], "ms")
        yield Row(f"{binary.name}, peak memory", peak_mb(long), peak_mb(short), "MB")


@target("T12", "insert and look up in turn; a sorted array", Scale.TIMES_AS_FAST, floor=2, goal=4)
def jit_symbols(session: Session) -> Iterator[Row]:
    ours, peer = best_in_turns(
        session.repeats,
        lambda: float(session.drive("jit", "symd", 1_000_000)),
        lambda: float(session.drive("jit", "array", 1_000_000)),
    )
    yield Row("1,000,000 symbols", ours, peer, "ns")
