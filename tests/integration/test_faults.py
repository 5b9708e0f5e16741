"""Each fault ends with right answers from a live daemon."""

import os
import re
import resource
import shutil
import signal
import struct
import subprocess
import sys
from contextlib import ExitStack
from itertools import count

import pytest

from support import elf
from support.faults import (
    INDEXER,
    Saboteur,
    children,
    descriptor_count,
    is_alive,
    jobs_held_up,
    symd_with_indexer,
    with_mounts,
)
from support.inputs import build
from support.paths import ROOT, SANITIZE
from support.process import need
from support.samples import sample
from support.sandbox import wait_until
from support.wire import Connection, RefusedError, answers, pb

# By its third packet the indexer has mapped its input, and has read little of it.
STOP_WITH_INPUT_OPEN = "sendto:signal=STOP:when=3"
STOP_WHILE_WRITING = "lseek:signal=STOP:when=2"


@pytest.fixture
def saboteur(sandbox):
    return Saboteur(sandbox)


def stop_indexer_in_lines(saboteur, daemon, wire, module, injection=STOP_WITH_INPUT_OPEN):
    """Leaves a `symbolize` waiting for an indexer that is stopped, and returns its pid."""
    wire.load(module.path)
    saboteur.inject(injection)
    wire.send(symbolize=module.request())
    wait_until(saboteur.has_stopped_the_indexer, "the indexer to stop")
    (pid,) = children(daemon.pid)
    return pid


def answer_from(wire, module):
    return answers([module.address], wire.receive().symbolize)[0]


@pytest.mark.parametrize("call", ["recvmsg", "sendto", "write"])
def test_the_indexer_is_killed_at_each_step(sandbox, saboteur, call):
    daemon = sandbox.start_daemon(program=saboteur.program)
    with Connection(sandbox.socket) as wire:
        for step in count(1):
            module = sample().twin(sandbox.dir, step)
            for phase in (
                lambda m=module: wire.load(m.path),
                lambda m=module: m.check(m.ask(wire)),
            ):
                saboteur.inject(f"{call}:signal=KILL:when={step}")
                phase()
            if daemon.log.count("was killed") < step:
                break
    assert step > 1
    assert not list((sandbox.cache_dir / "v1/tmp").iterdir())


@pytest.mark.parametrize("call", ["flock", "kill", "rename", "unlink"])
def test_the_daemon_is_killed_at_each_step(sandbox, call):
    need("strace")
    module = sample()
    doomed = sandbox.start_daemon()
    tracer = ["strace", "-f", "--detach-on=execve", "-o", "/dev/null", "-p", str(doomed.pid)]
    tracer.append(f"--inject=/^{call}(at2?)?$:signal=KILL")
    with Connection(sandbox.socket) as wire, ExitStack() as stack:
        wire.call(hello={})
        strace = stack.enter_context(subprocess.Popen(tracer, stderr=subprocess.PIPE))
        stack.callback(doomed.kill)
        assert b"attached" in strace.stderr.readline()
        with pytest.raises((EOFError, ConnectionError)):
            module.load_and_check(wire)

    sandbox.start_daemon()
    with Connection(sandbox.socket) as wire:
        module.load_and_check(wire)
        assert wire.counters()["parts_damaged_total"] == 0


def test_a_killed_daemon_leaves_no_indexer_and_no_draft(sandbox, saboteur):
    module = sample()
    doomed = sandbox.start_daemon(program=saboteur.program)
    with Connection(sandbox.socket) as wire:
        pid = stop_indexer_in_lines(saboteur, doomed, wire, module, STOP_WHILE_WRITING)
    (draft,) = (sandbox.cache_dir / "v1/tmp").iterdir()
    doomed.kill()
    wait_until(lambda: not is_alive(pid), "the indexer to die")

    sandbox.start_daemon()
    wait_until(lambda: not draft.exists(), "the draft to be swept")
    with Connection(sandbox.socket) as wire:
        module.load_and_check(wire)


def test_an_indexer_that_hangs_is_ended(sandbox, saboteur):
    module = sample()
    daemon = sandbox.start_daemon("--job-timeout", 2, program=saboteur.program)
    with Connection(sandbox.socket) as wire, Connection(sandbox.socket) as other:
        pid = stop_indexer_in_lines(saboteur, daemon, wire, module)
        sample("second").load_and_check(other)
        answer = answer_from(wire, module)
        assert (answer["status"], answer["symbol"]["name"]) == ("failed", "first")
        assert "timed out after 2 s" in answer["reason"]
        assert not is_alive(pid)

        assert module.ask(wire) == answer
        module.copy(sandbox.dir / "another copy").load_and_check(wire)


def test_an_indexer_that_crashes_costs_one_part(sandbox, saboteur):
    module = sample()
    sandbox.start_daemon(program=saboteur.program)
    with Connection(sandbox.socket) as wire:
        wire.load(module.path)
        saboteur.inject("sendto:signal=SYS:when=2")
        answer = module.ask(wire)
        assert (answer["status"], answer["symbol"]["name"]) == ("failed", "first")
        assert "crashed" in answer["reason"]

        saboteur.inject("recvmsg:signal=SYS")
        assert module.ask(wire, no_lines=True, demangle=True)["status"] == "ok"
        assert wire.counters()["jobs_failed_total"] == 2
        sample("second").load_and_check(wire)


@pytest.mark.parametrize("change", ["truncate", "rewrite", "rewrite and backdate"])
def test_an_input_changes_during_its_conversion(sandbox, saboteur, change):
    module = sample().copy(sandbox.dir / "input")
    daemon = sandbox.start_daemon(program=saboteur.program)
    with Connection(sandbox.socket) as wire:
        pid = stop_indexer_in_lines(saboteur, daemon, wire, module)
        before = module.path.stat()
        with module.path.open("r+b") as file:
            if change == "truncate":
                file.truncate(0)
            else:
                file.write(sample("other").path.read_bytes()[: before.st_size])
        if change == "rewrite and backdate":
            os.utime(module.path, ns=(before.st_atime_ns, before.st_mtime_ns))
        os.kill(pid, signal.SIGCONT)

        answer = answer_from(wire, module)
        assert (answer["status"], answer["frames"]) == ("needs-file", [{"function": "first"}])
        sample().load_and_check(wire)


def test_a_part_is_cut_short_while_a_better_one_is_built(sandbox, saboteur):
    module = sample()
    daemon = sandbox.start_daemon(program=saboteur.program)
    with Connection(sandbox.socket) as wire:
        wire.load(module.stripped, pb.PART_KIND_LINES)
        pid = stop_indexer_in_lines(saboteur, daemon, wire, module, STOP_WHILE_WRITING)
        sandbox.part(module.build_id.hex(), "lines").write_bytes(b"")
        os.kill(pid, signal.SIGCONT)
        module.check(answer_from(wire, module))


def with_bomb(sandbox, claimed_size):
    """The sample, with 512 MiB of zeros as its compressed .debug_info."""
    folder = build("head -c 512M /dev/zero | zstd -1 > zeros", tools=["zstd"])
    payload = struct.pack("<IIQQ", 2, 0, claimed_size, 1) + (folder / "zeros").read_bytes()
    module = sample().copy(sandbox.dir / "bomb")
    data = bytearray(module.path.read_bytes())
    header = struct.unpack_from("<Q", data, 0x28)[0]
    header += 64 * elf.sections(module.path)[".debug_info"].index
    struct.pack_into("<QQQQ", data, header + 8, 0x800, 0, len(data), len(payload))
    module.path.write_bytes(data + payload)
    return module


BOMBS = [(4096, b".debug_info"), (1 << 60, b".debug_info")]
if not SANITIZE:  # A sanitized indexer has no limit on memory.
    BOMBS.append((512 << 20, b"--job-memory"))


@pytest.mark.parametrize(("claimed_size", "cause"), BOMBS)
def test_a_compression_bomb_costs_only_its_own_lines(sandbox, claimed_size, cause):
    sandbox.start_daemon("--job-memory", "128M")
    bomb = with_bomb(sandbox, claimed_size)
    with Connection(sandbox.socket) as wire:
        reply = wire.offer(bomb.path, parts=[pb.PART_KIND_LINES])
        assert cause in reply.modules[0].reason + b"".join(part.notes for part in reply.load.parts)
        assert bomb.ask(wire)["symbol"]["name"] == "first"
        sample("second").load_and_check(wire)


PACKETS = re.findall(r"^\tPACKET_(\w+),", (ROOT / "daemon/helpers/channel.h").read_text(), re.M)
FORGER = f"""#!{sys.executable} -IS
import os, socket, struct
channel = socket.socket(fileno=0)
while True:
    packet, fds, _, _ = socket.recv_fds(channel, 65536, 2)
    converts = struct.unpack_from("<I", packet, 8)[0] == {PACKETS.index("CONVERT")}
    if converts:
        os.write(fds[0], open("FORGERY", "rb").read())
    channel.send(struct.pack("<qI", converts, {PACKETS.index("DONE")}))
"""


@pytest.mark.parametrize("forgery", ["garbage", "another module's part"])
def test_the_indexers_output_is_not_trusted(sandbox, forgery):
    path = sandbox.dir / "forgery"
    path.write_bytes(b"SYMDPART" * 100)
    if forgery != "garbage":
        honest = sandbox.start_daemon()
        with Connection(sandbox.socket) as wire:
            path = sandbox.part(wire.load(sample("second").path).hex(), "symbols")
        honest.stop()

    sandbox.start_daemon(program=symd_with_indexer(sandbox, FORGER.replace("FORGERY", str(path))))
    with Connection(sandbox.socket) as wire:
        (state,) = wire.offer(sample().path, build_id=sample().build_id).modules
    assert state.status == pb.STATUS_FAILED
    assert b"the indexer wrote a bad part" in state.reason
    assert not list(sandbox.cache_dir.glob(f"v1/*/{sample().build_id.hex()}/*"))


def test_a_missing_indexer_is_named_and_may_come_back(sandbox):
    program = symd_with_indexer(sandbox, f'#!/bin/sh\nexec {INDEXER} "$@"\n')
    indexer = program.parents[1] / "libexec/symd/symd-index"
    indexer.chmod(0o644)
    sandbox.start_daemon(program=program)
    with Connection(sandbox.socket) as wire:
        with pytest.raises(RefusedError, match=f"cannot start {indexer}: Permission denied"):
            wire.load(sample().path)
        indexer.chmod(0o755)
        sample("second").load_and_check(wire)


@pytest.mark.parametrize("options", ["size=4k", "nr_inodes=5", "ro"])
def test_a_full_or_read_only_disk_costs_only_persistence(sandbox, options):
    sandbox.cache_dir.mkdir()
    script = f"mount -t tmpfs -o {options} none {sandbox.cache_dir}; cd {sandbox.cache_dir}; "
    sandbox.start_daemon(wrapper=with_mounts(script + "head -c 4096 /dev/zero 2>&- > filler"))
    with Connection(sandbox.socket) as wire:
        sample().load_and_check(wire)
        assert wire.counters()["parts_unsaved_total"] == 2
        wire.call(map={"build_id": sample().build_id, "parts": [pb.PART_KIND_LINES]})
        with pytest.raises(PermissionError):
            os.pwrite(wire.descriptors[0], b"poison", 0)
    sample().check(sandbox.symctl.lookup(sample().path, [sample().address])[0])


def test_the_cache_is_deleted_while_in_use(sandbox, wire):
    first, second = sample(), sample("second")
    first.load_and_check(wire)
    wire.load(second.path)
    shutil.rmtree(sandbox.cache_dir)
    first.check(first.ask(wire))
    second.check(second.ask(wire))
    first.check(sandbox.symctl.lookup(first.path, [first.address])[0])
    assert sandbox.part(second.build_id.hex(), "lines").exists()


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("damage", ["truncate", "overwrite"])
def test_a_damaged_part_is_set_aside_and_built_again(sandbox, daemon, damage, restart):
    module = sample()
    with Connection(sandbox.socket) as wire:
        module.load_and_check(wire)
    if restart:
        daemon.stop()
        sandbox.start_daemon()

    paths = [sandbox.part(module.build_id.hex(), kind) for kind in ("symbols", "lines")]
    for path in paths:
        path.write_bytes(b"" if damage == "truncate" else path.read_bytes().replace(b"fir", b"wor"))
    with Connection(sandbox.socket) as wire:
        if restart:
            wire.load(module.path)
        module.check(module.ask(wire))
        assert wire.counters()["parts_damaged_total"] == 2
    assert all(path.with_suffix(".damaged").exists() for path in paths)


def test_descriptors_run_out(sandbox, daemon, wire):
    module = sample()
    module.load_and_check(wire)
    _, hard = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)
    with ExitStack() as stack:
        resource.prlimit(
            daemon.pid, resource.RLIMIT_NOFILE, (descriptor_count(daemon.pid) + 4, hard)
        )
        crowd = [stack.enter_context(Connection(sandbox.socket)) for _ in range(20)]
        wait_until(lambda: "cannot accept a client" in daemon.log, "the descriptors to run out")
        module.check(module.ask(wire))
        with pytest.raises(RefusedError, match="descriptors were lost"):
            crowd[0].load(sample("second").path)

        resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (hard, hard))
        sample("second").load_and_check(crowd[-1])


def test_a_client_goes_in_the_middle_of_its_requests(sandbox, wire):
    module, other = sample(), sample("second")
    wire.load(module.path)
    other.load_and_check(wire)
    with jobs_held_up(sandbox):
        with Connection(sandbox.socket) as gone:
            gone.send(symbolize=module.request())
            for size in (1000, 100_000, 1000):
                gone.send(symbolize=other.request(size))
        wait_until(lambda: wire.counters()["requests"] == 1, "its requests to be dropped")
    module.check(module.ask(wire))
    assert wire.counters()["connections"] == 1
