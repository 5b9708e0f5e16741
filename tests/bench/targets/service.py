"""The daemon as a long-running service: its memory, and its latency while it is indexing."""

import json
import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack

from bench.measure import memory_mb
from bench.session import Session, address_file, cold_sandbox
from bench.target import Row, Scale, target
from support.corpus import BINARIES, Binary
from support.paths import BUILD, SYMCTL
from support.process import Arg
from support.sandbox import Sandbox
from support.system import real_modules
from support.wire import Connection, pb

MODULE_COUNT = 1000
CLIENT_COUNT = 256
BATCH_SIZE = 4096


def most_memory_mb(sandbox: Sandbox, once_loaded: Callable[[], None] = lambda: None) -> float:
    """The most that it has while all the clients at once ask about all the modules."""
    modules = real_modules(MODULE_COUNT)
    picks = random.Random(1).choices(range(MODULE_COUNT), k=BATCH_SIZE)
    batch = {
        "build_ids": [module.build_id for module in modules],
        "addresses": [random.Random(i).choice(modules[i].functions).address for i in picks],
        "modules": picks,
    }
    with ExitStack() as stack:
        clients = [stack.enter_context(Connection(sandbox.socket)) for _ in range(CLIENT_COUNT)]
        pid = clients[0].call(status={}).status.pid
        for i, module in enumerate(modules):
            clients[i % CLIENT_COUNT].load(module.path, pb.PART_KIND_LINES, pb.PART_KIND_UNWIND)

        once_loaded()
        samples = []
        for client in clients:
            client.send(symbolize={"batch": batch})
            samples.append(memory_mb(pid, "RssAnon"))
        for client in clients:
            assert client.receive().symbolize.statuses == bytes(BATCH_SIZE)
            samples.append(memory_mb(pid, "RssAnon"))
        assert clients[0].counters()["modules_open"] == MODULE_COUNT
    return max(samples)


@target("T14", "the daemon's RssAnon", Scale.AMOUNT, floor=24, goal=12)
def memory(_: Session) -> Iterator[Row]:
    with cold_sandbox() as sandbox:
        most = most_memory_mb(sandbox)
    yield Row(f"{MODULE_COUNT:,} modules, {CLIENT_COUNT} clients", most, None, "MB")


def p99_ns(sandbox: Sandbox, binary: Binary, *command: Arg) -> float:
    driver = [BUILD / "bench/latency", binary.path, address_file(binary)]
    return float(json.loads(sandbox.run(*driver, *command, timeout_s=900).lines[-1])["p99_ns"])


@target("T15", "p99 of batches of 64 while indexing; when idle", Scale.SHARE, floor=2, goal=1.2)
def latency(session: Session) -> Iterator[Row]:
    warm = BINARIES["python3.11"]
    for binary in session.only("ceph-osd"):
        with cold_sandbox() as sandbox:
            idle = p99_ns(sandbox, warm, "sleep", 3)
            busy = p99_ns(sandbox, warm, SYMCTL, "info", binary.path)
        yield Row(f"{warm.name}, beside {binary.name}", busy / 1000, idle / 1000, "µs")
