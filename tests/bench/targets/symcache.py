"""Beside Sentry's SymCache, which also converts once and answers from a mapped file."""

import re
from collections.abc import Iterator
from functools import cache

from bench.session import Session, address_file
from bench.target import Row, Scale, target
from bench.targets.conversion import costs
from bench.targets.lookups import best_times
from support.corpus import CACHE_HOME, Binary
from support.process import need, run

LIBRARY = CACHE_HOME / "symd-symbolic/lib/python3.11/site-packages/symbolic/_lowlevel__lib.so"


@cache
def figures(session: Session, binary: Binary) -> dict[str, float]:
    need(str(LIBRARY))
    # Its addresses count from the first segment.
    headers = run("readelf", "--wide", "--segments", binary.path).stdout
    base = re.findall(r"LOAD +\S+ (\S+)", headers)[0]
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
