"""Time and memory at ten times the input. The peer is symd itself, on the smaller input."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from bench.measure import PeakMemory, descendants, memory_mb, seconds
from bench.session import Session, address_file, cold_sandbox
from bench.target import Row, Scale, target
from support import corpus, elf
from support.corpus import BINARIES
from support.oracle import LLD
from support.paths import SYMCTL
from support.process import need, run
from support.wire import Connection, pb

PYTHON = BINARIES["python3.11"]

# Milliseconds and megabytes.
Cost = tuple[float, float]


def copies_of_a_module(count: int) -> Path:
    kernel = BINARIES["vmlinux"]

    def make(path: Path) -> None:
        need(LLD)
        module = max(corpus.DEBUG_DIR.glob("lib/modules/*/kernel/net/vmw_vsock/vsock.ko"))
        options = ("--unresolved-symbols=ignore-all", "--noinhibit-exec", "--entry=0", "-zmuldefs")
        run(LLD, *options, "--build-id", *[module] * count, "-o", path, timeout_s=600)

    return corpus.derived(f"vsock-{kernel.build_id}-{count}", make)


def conversion(_: Session, count: int) -> Cost:
    module = copies_of_a_module(count)
    address = hex(elf.sections(module)[".text"].address)
    others = descendants(os.getpid())
    with cold_sandbox() as sandbox, PeakMemory(others) as peak:
        elapsed = seconds(SYMCTL, "lookup", "--no-demangle", module, address, env=sandbox.env)
    return elapsed * 1000, peak.mb


def batch(session: Session, size: int) -> Cost:
    figures = session.drive("lookup", "socket", PYTHON.path, address_file(PYTHON), size)
    return figures["ns"] * size / 1e6, figures["heap_bytes"] / 1e6


def mappings(session: Session, count: int) -> Cost:
    figures = session.drive("mappings", count)
    return figures["ns"] / 1e6, figures["heap_bytes"] / 1e6


def clients(_: Session, count: int) -> Cost:
    addresses = [int(word, 16) for word in address_file(PYTHON).read_text().split()[:1024]]
    with cold_sandbox() as sandbox, ExitStack() as stack:
        connections = [stack.enter_context(Connection(sandbox.socket)) for _ in range(count)]
        pid = connections[0].call(status={}).status.pid
        build_id = connections[0].load(PYTHON.path, pb.PART_KIND_LINES)
        request = pb.SymbolizeRequest(batch={"build_ids": [build_id], "addresses": addresses})

        started = time.perf_counter()
        for _round in range(10):
            for connection in connections:
                connection.send(symbolize=request)
            for connection in connections:
                assert len(connection.receive().symbolize.statuses) == len(addresses)
        elapsed, held_mb = time.perf_counter() - started, memory_mb(pid, "RssAnon")
    return elapsed * 1000, held_mb


INPUTS: list[tuple[str, int, Callable[[Session, int], Cost]]] = [
    ("copies of a kernel module to convert", 50, conversion),
    ("addresses in a batch", 4096, batch),
    ("mappings in an address space", 6000, mappings),
    ("clients at once", 25, clients),
]


@target("Growth", "ten times the input; symd on a tenth", Scale.SHARE, floor=13, goal=10)
def tenfold(session: Session) -> Iterator[Row]:
    for what, count, measure in INPUTS:
        large, small = (
            min(measure(session, size) for _ in range(session.repeats))
            for size in (10 * count, count)
        )
        for ours, peer, unit in zip(large, small, ("ms", "MB"), strict=True):
            yield Row(f"{10 * count:,} {what}", ours, peer, unit)
