"""Beside Sentry's SymCache, which also converts once and answers from a mapped file."""

import json
import re
from collections.abc import Iterator
from functools import cache

from bench.session import Session, address_file
from bench.target import Row, Scale, target
from bench.targets.conversion import costs
from bench.targets.lookups import best_times
from support.corpus import CACHE_HOME, Binary
from support.paths import BUILD, ROOT
from support.process import need, run

LIBRARY = CACHE_HOME / "symd-symbolic/lib/python3.11/site-packages/symbolic/_lowlevel__lib.so"
PYTHON = CACHE_HOME / "symd-symbolic/bin/python3"


def base_address(binary: Binary) -> str:
    """symbolic's addresses count from the first segment."""
    headers = run("readelf", "--wide", "--segments", binary.path).stdout
    return str(re.findall(r"LOAD +\S+ (\S+)", headers)[0])


@cache
def figures(session: Session, binary: Binary) -> dict[str, float]:
    need(str(LIBRARY))
    base = base_address(binary)
    return dict(session.drive("symcache", LIBRARY, binary.debug_file, base, address_file(binary)))


@target("SymCache", "mapped lookups; its C library", Scale.TIMES_AS_FAST)
def lookups(session: Session) -> Iterator[Row]:
    for binary in session.binaries:
        peer = figures(session, binary)
        assert peer["frames"] > 0, peer
        ours = best_times(session, binary, address_file(binary))["mapped"]
        yield Row(binary.name, ours, peer["ns"], "ns")


@target("SymCache", "cold, the whole lines part; its conversion", Scale.TIMES_AS_FAST)
def conversion(session: Session) -> Iterator[Row]:
    for binary in session.binaries:
        ours, _ = costs(binary, session.repeats)
        yield Row(binary.name, ours.seconds, figures(session, binary)["convert_ns"] / 1e9, "s")


@target("T18", "batches from Python; symbolic", Scale.TIMES_AS_FAST, floor=3, goal=10)
def from_python(session: Session) -> Iterator[Row]:
    need(str(PYTHON))
    env = {
        "PYTHONPATH": f"{ROOT}/client/python:{ROOT}/tests",
        "SYMD_LIBRARY": str(BUILD / "lib/libsymd.so.1"),
    }
    for binary in session.binaries:
        args = binary.path, binary.debug_file, base_address(binary), address_file(binary)
        output = session.warm.run(PYTHON, "-m", "bench.from_python", *args, env=env, timeout_s=900)
        ours, peer = json.loads(output.stdout)
        yield Row(binary.name, ours, peer, "ns")
