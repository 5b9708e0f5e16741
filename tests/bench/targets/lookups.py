"""Warm lookups through libsymd."""

import json
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from bench.session import Session, address_file
from bench.target import Row, Scale, mean_row, target
from bench.targets.unwinding import sample_file
from support.corpus import DEBUG_DIR, Binary, debug_file_of
from support.inputs import build
from support.paths import BUILD
from support.process import run

GIMLI_SOURCES = Path(__file__).parents[1] / "gimli"
WAYS = {"mapped": ("mapped", 4096), "single": ("mapped", 1), "socket": ("socket", 4096)}


def gimli_program() -> Path:
    tools = ["cargo", "/usr/share/cargo/registry/addr2line-0.19.0"]
    built = build("cargo build --release --offline", GIMLI_SOURCES, tools=tools)
    return built / "target/release/gimli-peer"


@cache
def best_times(session: Session, binary: Binary, addresses: Path) -> dict[str, float]:
    """Nanoseconds an address: "gimli", and symd "mapped", "single" and over the "socket"."""
    times: dict[str, list[float]] = {"gimli": [], "mapped": [], "single": [], "socket": []}
    for _ in range(session.repeats):
        peer = json.loads(run(gimli_program(), binary.debug_file, addresses, timeout_s=900).stdout)
        times["gimli"].append(peer["ns"])
        for name, (mode, batch) in WAYS.items():
            ours = session.drive("lookup", mode, binary.path, addresses, batch)
            # gimli has no frame without DWARF, so we may have more; fewer would be less work.
            assert ours["frames"] >= 0.99 * peer["frames"], (binary.name, ours, peer)
            times[name].append(ours["ns"])
    return {name: min(each) for name, each in times.items()}


def beside_gimli(
    session: Session, mode: str, binary: Binary, addresses: Path
) -> tuple[float, float]:
    times = best_times(session, binary, addresses)
    return times[mode], times["gimli"]


@target("T1", "mapped lookups; gimli", Scale.TIMES_AS_FAST, floor=7, goal=15)
def mapped(session: Session) -> Iterator[Row]:
    for binary in session.binaries:
        yield Row(binary.name, *beside_gimli(session, "mapped", binary, address_file(binary)), "ns")


@target("T1p", "the frames of a real profile; gimli", Scale.TIMES_AS_FAST, floor=5, goal=10)
def profile_frames(session: Session) -> Iterator[Row]:
    frames = session.warm.dir / "frames"
    driver = (BUILD / "bench/profile_frames", sample_file(), frames)
    for binary in session.only("python3.11"):
        runs = []
        for _ in range(session.repeats):
            *paths, figures = session.warm.run(*driver).lines
            files = [debug_file_of(Path(path), DEBUG_DIR) for path in paths]
            ours, peer = (
                json.loads(figures),
                json.loads(run(gimli_program(), *files, frames).stdout),
            )
            assert ours["frames"] >= 0.99 * peer["frames"], (ours, peer)
            runs.append((ours["ns"], peer["ns"]))
        yield Row(binary.name, min(ours for ours, _ in runs), min(peer for _, peer in runs), "ns")


@target("T1s", "one address a call; gimli", Scale.TIMES_AS_FAST, floor=3, goal=5)
def one_a_call(session: Session) -> Iterator[Row]:
    rows = [
        Row(binary.name, *beside_gimli(session, "single", binary, address_file(binary)), "ns")
        for binary in session.binaries
    ]
    yield from (replace(row, judged=False) for row in rows)
    yield from mean_row(rows)


@target("T2", "lookups over the socket; gimli in process", Scale.TIMES_AS_FAST, floor=2.5, goal=5)
def over_the_socket(session: Session) -> Iterator[Row]:
    for binary in session.binaries:
        times = beside_gimli(session, "socket", binary, address_file(binary))
        yield Row(binary.name, *times, "ns", judged=binary.large)


def round_trips(session: Session, daemon_cpu: int) -> Iterator[Row]:
    for binary in session.only("python3.11", "ceph-osd"):
        work = (binary.path, address_file(binary), min(os.sched_getaffinity(0)), daemon_cpu)
        found = session.drive_beside_peer("round_trip", *work)
        yield Row(binary.name, found["ns"] / 1000, found["peer_ns"] / 1000, "µs")


@target("T3", "one address a request, on two cores; a bare echo", Scale.SHARE, floor=1.2, goal=1)
def on_two_cores(session: Session) -> Iterator[Row]:
    return round_trips(session, max(os.sched_getaffinity(0)))


@target("T3", "the same on one core; a bare echo", Scale.SHARE, floor=3, goal=1.5)
def on_one_core(session: Session) -> Iterator[Row]:
    return round_trips(session, min(os.sched_getaffinity(0)))
