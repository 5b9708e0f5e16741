"""Warm lookups through libsymd."""

import json
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from bench.recording import profile_address_file
from bench.session import Session, address_file
from bench.target import Row, Scale, target
from support.corpus import Binary
from support.inputs import build
from support.process import run

GIMLI_SOURCES = Path(__file__).parents[1] / "gimli"


def gimli_program() -> Path:
    tools = ["cargo", "/usr/share/cargo/registry/addr2line-0.19.0"]
    built = build("cargo build --release --offline", GIMLI_SOURCES, tools=tools)
    return built / "target/release/gimli-peer"


@cache
def best_times(session: Session, binary: Binary, addresses: Path) -> dict[str, float]:
    """Nanoseconds an address: "gimli", and symd "mapped" and over the "socket"."""
    times: dict[str, list[float]] = {"gimli": [], "mapped": [], "socket": []}
    for _ in range(session.repeats):
        peer = json.loads(run(gimli_program(), binary.debug_file, addresses, timeout_s=900).stdout)
        times["gimli"].append(peer["ns"])
        for mode in ("mapped", "socket"):
            ours = session.drive("lookup", mode, binary.path, addresses)
            # gimli has no frame without DWARF, so we may have more; fewer would be less work.
            assert ours["frames"] >= 0.99 * peer["frames"], (binary.name, ours, peer)
            times[mode].append(ours["ns"])
    return {name: min(each) for name, each in times.items()}


def beside_gimli(
    session: Session, mode: str, binary: Binary, addresses: Path
) -> tuple[float, float]:
    times = best_times(session, binary, addresses)
    return times[mode], times["gimli"]


@target("T1", "mapped lookups; gimli", Scale.TIMES_AS_FAST, floor=5, goal=10)
def mapped(session: Session) -> Iterator[Row]:
    for binary in session.binaries:
        yield Row(binary.name, *beside_gimli(session, "mapped", binary, address_file(binary)), "ns")
    for binary in session.only("python3.11"):
        times = beside_gimli(session, "mapped", binary, profile_address_file())
        yield Row("a profile of python3.11", *times, "ns", judged=False)


@target("T2", "lookups over the socket; gimli in process", Scale.TIMES_AS_FAST, floor=1.5, goal=3)
def over_the_socket(session: Session) -> Iterator[Row]:
    for binary in session.binaries:
        times = beside_gimli(session, "socket", binary, address_file(binary))
        yield Row(binary.name, *times, "ns", judged=binary.large)


@target("T3", "one address a request; a bare echo", Scale.SHARE, floor=1.5, goal=1.2)
def round_trips(session: Session) -> Iterator[Row]:
    own, other = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
    for binary in session.only("python3.11", "ceph-osd"):
        for where, cpu in (("two cores", other), ("one core", own)):
            work = (binary.path, address_file(binary), own, cpu)
            found = session.drive_beside_peer("round_trip", *work)
            times = found["ns"] / 1000, found["peer_ns"] / 1000
            yield Row(f"{binary.name}, on {where}", *times, "µs", judged=cpu != own)
