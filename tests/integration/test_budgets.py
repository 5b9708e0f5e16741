"""The daemon stays within its budgets, and a client that misbehaves slows only itself."""

import errno
import mmap
import os
from contextlib import ExitStack, suppress

import pytest

from support.faults import descriptor_count, disk_use, jobs_held_up
from support.samples import sample
from support.sandbox import wait_until
from support.wire import Connection, RefusedError, answers, frame, pb


def twins(sandbox, count):
    return [sample().twin(sandbox.dir, number) for number in range(count)]


@pytest.mark.parametrize(
    ("option", "counter", "limit"),
    [("--max-modules", "modules_open", 4), ("--max-mapped", "mapped_bytes", 8192)],
)
def test_modules_past_a_budget_are_closed_and_open_again(sandbox, option, counter, limit):
    sandbox.start_daemon(option, limit)
    modules = twins(sandbox, 10)
    with Connection(sandbox.socket) as wire:
        for module in modules:
            module.load_and_check(wire)
            assert wire.counters()[counter] <= limit
        for module in modules:
            module.check(module.ask(wire))
        counters = wire.counters()
    assert (counters["parts_built_total"], counters["parts_opened_total"]) == (20, 20)


def test_a_request_for_more_modules_than_may_be_open_is_refused(sandbox):
    sandbox.start_daemon("--max-modules", 4)
    with Connection(sandbox.socket) as wire:
        assert wire.call(hello={}).hello.max_modules == 4
        with pytest.raises(RefusedError, match="--max-modules"):
            wire.call(symbolize={"batch": {"build_ids": [bytes([n]) for n in range(5)]}})
        sample().load_and_check(wire)


def test_the_disk_budget_evicts_the_least_recently_used(sandbox):
    budget = 160 << 10
    sandbox.start_daemon("--cache-size", budget)
    favourite, *others = twins(sandbox, 16)
    with Connection(sandbox.socket) as wire:
        favourite.load_and_check(wire)
        for module in others:
            module.load_and_check(wire)
            favourite.check(favourite.ask(wire))
        wait_until(lambda: disk_use(sandbox.cache_dir) <= budget, "a sweep")
        kept = {listed.build_id for listed in wire.call(cache={}).cache.modules}
    assert {favourite.build_id, others[-1].build_id} <= kept
    assert others[0].build_id not in kept


def test_eviction_disturbs_no_request_and_no_mapping(sandbox):
    sandbox.start_daemon("--cache-size", 1, "--max-modules", 2)
    waiting, *others = twins(sandbox, 4)
    with Connection(sandbox.socket) as wire, Connection(sandbox.socket) as other:
        wire.call(map={"build_id": wire.load(waiting.path), "parts": [pb.PART_KIND_SYMBOLS]})
        with mmap.mmap(wire.descriptors[0], 0, prot=mmap.PROT_READ) as mapping:
            contents = bytes(mapping)
            with jobs_held_up(sandbox):
                wire.send(symbolize=waiting.request())
                wait_until(lambda: other.counters()["jobs"] == 1, "the request to wait")
                for module in others:
                    assert module.ask(other)["status"] == "unknown-module"
                wait_until(lambda: os.fstat(wire.descriptors[0]).st_nlink == 0, "the eviction")
            waiting.check(answers([waiting.address], wire.receive().symbolize)[0])
            for module in others:
                module.load_and_check(other)
            assert bytes(mapping) == contents


def test_few_descriptors_serve_many_modules(sandbox):
    daemon = sandbox.start_daemon(wrapper=["prlimit", "--nofile=80"])
    with Connection(sandbox.socket) as wire:
        for module in twins(sandbox, 40):
            module.load_and_check(wire)
        assert wire.counters()["jobs_failed_total"] == 0
    assert descriptor_count(daemon.pid) < 75


def test_a_connection_past_the_users_limit_is_told_why(sandbox):
    sandbox.start_daemon("--user-connections", 3)
    with ExitStack() as stack:
        clients = [stack.enter_context(Connection(sandbox.socket))]
        wait_until(lambda: clients[0].counters()["connections"] == 1, "the probe to go")
        clients += [stack.enter_context(Connection(sandbox.socket)) for _ in range(3)]
        error = clients[3].receive().error
        assert (error.code, b"--user-connections" in error.message) == (errno.EUSERS, True)
        sample().load_and_check(clients[2])


def flood(client, request, most):
    """Sends without reading until the daemon stops reading too; returns how many frames went."""
    data = frame(pb.Request(id=1, **request).SerializeToString())
    client.socket.settimeout(0.3)
    for count in range(most):
        try:
            client.socket.sendall(data)
        except TimeoutError:
            return count
    return most


def test_a_client_that_never_reads_or_stalls_slows_only_itself(sandbox, wire):
    module = sample()
    module.load_and_check(wire)
    with Connection(sandbox.socket) as deaf, Connection(sandbox.socket) as stalled:
        stalled.send_bytes(b"\xff\xff\xff\x01the start of a 32 MiB frame")
        assert flood(deaf, {"symbolize": module.request(1000)}, 5000) < 5000
        module.check(module.ask(wire))
        counters = wire.counters()
        assert counters["requests"] <= 64 + 1
        assert counters["queued_bytes"] < 64 << 20
    wait_until(lambda: wire.counters()["queued_bytes"] < 1 << 20, "the queues to be freed")


def test_a_user_past_the_byte_budget_loses_the_fattest_connection(sandbox):
    daemon = sandbox.start_daemon("--user-bytes", "2M")
    module = sample()
    with Connection(sandbox.socket) as wire, Connection(sandbox.socket) as deaf:
        module.load_and_check(wire)
        with suppress(ConnectionError):
            flood(deaf, {"symbolize": module.request(4000)}, 5000)
        wait_until(lambda: wire.counters()["connections_dropped_total"] == 1, "the drop")
        module.check(module.ask(wire))
    assert "--user-bytes" in daemon.log


def test_a_long_job_holds_up_no_quick_one(sandbox):
    sandbox.start_daemon("--jobs", 1)
    *slow, quick = twins(sandbox, 4)
    with Connection(sandbox.socket) as wire:
        for module in slow:
            wire.load(module.path)
        quick.load_and_check(wire)
        with jobs_held_up(sandbox):
            for module in slow:
                wire.call(timeout_ms=1, symbolize=module.request())
            with pytest.raises(RefusedError, match="not an ELF file"):
                wire.load(sample().path.with_name("first.c"))
            quick.check(quick.ask(wire))
            assert len(wire.call(status={}).status.jobs) == 3


def test_many_clients_with_large_batches_take_turns_within_a_small_budget(sandbox):
    sandbox.start_daemon("--threads", 1, "--user-bytes", "8M")
    module = sample()
    with ExitStack() as stack:
        wire, *crowd = (stack.enter_context(Connection(sandbox.socket)) for _ in range(101))
        module.load_and_check(wire)
        data = frame(pb.Request(id=1, symbolize=module.request(2000)).SerializeToString())
        for client in crowd:
            client.send_bytes(data * 2)
        for quitter in crowd[1::2]:
            quitter.close()
        for client in crowd[::2] * 2:
            assert client.receive().symbolize.statuses == bytes(2000)
        assert wire.counters()["connections_dropped_total"] == 0
