"""The daemon stays within its budgets, and a client that misbehaves slows only itself."""

import errno
import mmap
import os
import re
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from support.faults import Saboteur, children, descriptor_count, disk_use, jobs_held_up, with_mounts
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
        kept = {listed.build_id for listed in wire.call(list_cache={}).list_cache.modules}
    assert {favourite.build_id, others[-1].build_id} <= kept
    assert others[0].build_id not in kept


def test_the_use_of_an_open_module_is_recorded_for_later_daemons(sandbox, wire):
    module = sample()
    module.load_and_check(wire)
    folder = sandbox.part(module.build_id.hex(), "lines").parent
    os.utime(folder, (0, 0))
    module.check(module.ask(wire))
    wire.call(evict={"build_id": b"anything, which leads to a sweep"})
    wait_until(lambda: folder.stat().st_mtime > 0, "the use to show on disk")


def test_the_cache_leaves_room_on_its_disk(sandbox):
    size = 400 << 10
    sandbox.cache_dir.mkdir()
    mount = f"mount -t tmpfs -o size={size} none {sandbox.cache_dir}"
    sandbox.start_daemon("--max-modules", 2, wrapper=with_mounts(mount))
    with Connection(sandbox.socket) as wire:
        for module in twins(sandbox, 30):
            module.load_and_check(wire)
        wait_until(lambda: wire.counters()["cache_evictions_total"], "a sweep")
    assert 0 < sandbox.symctl.json("status")["limits"]["cache_bytes"] <= size * 0.95


def test_a_module_that_cannot_be_deleted_stops_no_eviction(sandbox):
    stuck = sandbox.cache_dir / f"v1/uid-{os.geteuid()}/00"
    (stuck / "a folder").mkdir(parents=True)
    os.utime(stuck, (0, 0))
    daemon = sandbox.start_daemon("--cache-size", 1)
    with Connection(sandbox.socket) as wire:
        sample().load_and_check(wire)
    wait_until(lambda: list(stuck.parent.iterdir()) == [stuck], "a sweep")
    wait_until(lambda: f"cannot delete {stuck}/a folder" in daemon.log, "the complaint")


CGROUPS = {
    "0::/a/b": {"a/cpu.max": "50000 100000", "a/b/cpu.max": "max 100000", "memory.max": 1 << 30},
    "4:memory:/a\n2:cpuset:/\n1:cpu,cpuacct:/b": {
        "cpu/b/cpu.cfs_quota_us": 50000,
        "cpu/b/cpu.cfs_period_us": 100000,
        "cpu/cpu.cfs_quota_us": -1,
        "memory/a/memory.limit_in_bytes": 1 << 30,
    },
}


@pytest.mark.parametrize("groups", CGROUPS, ids=["version 2", "version 1"])
def test_a_job_has_low_priority_and_is_sized_by_the_cgroup(sandbox, groups):
    for name, text in {**CGROUPS[groups], "groups": groups}.items():
        (path := sandbox.dir / "cgroup" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    script = f"cd {sandbox.dir}/cgroup; mount --bind . /sys/fs/cgroup"
    saboteur = Saboteur(sandbox)
    wrapper = with_mounts(f"{script}; mount --bind groups /proc/$$/cgroup")
    daemon = sandbox.start_daemon(program=saboteur.program, wrapper=wrapper)

    saboteur.inject("recvmsg:signal=STOP:when=1")
    with Connection(sandbox.socket) as wire:
        wire.offer(sample().path, timeout_ms=1)
        wait_until(saboteur.has_stopped_the_indexer, "the indexer to stop")
    (pid,) = children(daemon.pid)
    _, threads, memory, *_ = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
    assert (int(threads), int(memory)) == (1, 768 << 20)
    assert os.getpriority(os.PRIO_PROCESS, pid) == min(os.nice(0) + 2, 19)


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


def peak_bytes(daemon):
    status = Path(f"/proc/{daemon.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) << 10


@pytest.mark.unsanitized("a sanitizer keeps freed memory")
@pytest.mark.parametrize("count", [400, 4000])
def test_many_clients_that_never_read_keep_the_daemon_near_its_budget(sandbox, count):
    budget = 32 << 20
    daemon = sandbox.start_daemon("--user-bytes", budget, "--threads", 1)
    module = sample()
    data = frame(pb.Request(id=1, symbolize=module.request(count)).SerializeToString()) * 64
    with ExitStack() as stack:
        wire, *crowd = (stack.enter_context(Connection(sandbox.socket)) for _ in range(101))
        module.load_and_check(wire)
        before = peak_bytes(daemon)
        sent = dict.fromkeys(crowd, 0)

        def send_more():
            for client in crowd:
                client.socket.setblocking(False)
                with suppress(BlockingIOError, ConnectionError):
                    sent[client] += client.socket.send(data[sent[client] % len(data) :])
            return wire.counters()["connections_dropped_total"] >= 30

        wait_until(send_more, "many to be dropped")
        assert peak_bytes(daemon) - before < budget * 3 // 2


def connect_over_http(daemon):
    port = int(re.search(r"http://127.0.0.1:(\d+)", daemon.log)[1])
    return socket.create_connection(("127.0.0.1", port))


def test_an_http_client_that_never_reads_is_not_read_either(sandbox):
    daemon = sandbox.start_daemon("--http", "127.0.0.1:0")
    wait_until(lambda: "http://" in daemon.log, "the port")
    with connect_over_http(daemon) as deaf:
        deaf.settimeout(1)
        with pytest.raises((TimeoutError, ConnectionError)):
            deaf.sendall(b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n" * (3 << 20))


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
