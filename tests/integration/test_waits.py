"""Nothing waits for ever, and no lookup fails for what another process did."""

import errno
import fcntl
import os
import pty
import re
import signal
import socket
import subprocess
import sys
import termios
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from threading import Event

import pytest

from support.faults import INDEXER, Saboteur, children, jobs_held_up, symd_with_indexer
from support.paths import BUILD, SYMD
from support.samples import sample
from support.sandbox import is_listening, wait_until
from support.wire import Connection, RefusedError, answers, pb


@pytest.mark.parametrize("flags", [[], ["--rpc"]])
def test_an_indexer_that_is_always_killed_is_given_up(sandbox, flags):
    runs, doom = sandbox.dir / "runs", sandbox.dir / "doom"
    # A job outlasts the interval at which symctl repeats its request.
    script = f"""#!/bin/sh
        [ -e {doom} ] || exec {INDEXER} "$@"
        echo >> {runs}; /bin/sleep 0.15; kill -9 $$"""
    sandbox.start_daemon(program=symd_with_indexer(sandbox, script))
    module = sample()
    sandbox.symctl.lookup(module.path, [module.address], "--no-lines")
    doom.touch()
    command = ["--json", *flags, module.path, hex(module.address)]
    output = sandbox.symctl("lookup", *command, status=None, timeout_s=30)
    assert "was killed" in output.stdout + output.stderr
    assert len(runs.read_text()) <= 2 * 3  # the lines, and perhaps the demangled names


def test_a_stopped_daemon_holds_up_another_only_until_the_job_timeout(sandbox):
    module, saboteur = sample(), Saboteur(sandbox)
    stopped = sandbox.start_daemon(program=saboteur.program)
    other = sandbox.dir / "other"
    sandbox.start_daemon("--socket", other, "--job-timeout", 1)
    wait_until(lambda: is_listening(other), "the other daemon")
    with Connection(sandbox.socket) as first, Connection(other) as second:
        first.load(module.path)
        saboteur.inject("sendto:signal=STOP:when=3")
        first.send(symbolize=module.request())
        wait_until(saboteur.has_stopped_the_indexer, "the indexer to stop")
        (indexer,) = children(stopped.pid)
        os.kill(stopped.pid, signal.SIGSTOP)
        try:
            module.load_and_check(second)
        finally:
            os.kill(stopped.pid, signal.SIGCONT)
            os.kill(indexer, signal.SIGCONT)
        module.check(answers([module.address], first.receive().symbolize)[0])


def test_a_locked_publication_is_waited_for_only_until_the_job_timeout(sandbox):
    sandbox.start_daemon("--job-timeout", 1)
    module = sample()
    (folder := sandbox.state_dir / "v1" / module.build_id.hex()).mkdir(parents=True)
    lock = os.open(folder, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    error = sandbox.symctl("publish", module.path, status=1).stderr
    os.close(lock)
    assert "locked past --job-timeout" in error
    sandbox.symctl("publish", module.path)


# A profiler's timer interrupts each wait of libsymd many times.
INTERRUPTED_CLIENT = """
import ctypes, signal, struct, sys
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
options = struct.pack("NII", struct.calcsize("NII"), 0, 1)  # size, flags, timeout_ms
code = ctypes.CDLL(sys.argv[1]).symd_open(options, ctypes.byref(ctypes.c_void_p()), None)
signal.setitimer(signal.ITIMER_REAL, 0)
print(-code)
"""


@pytest.mark.unsanitized("Python cannot load a sanitized library")
def test_signals_do_not_prolong_the_wait_for_a_stopped_daemon(sandbox, daemon):
    library = BUILD / "lib/libsymd.so.1"
    os.kill(daemon.pid, signal.SIGSTOP)
    try:
        output = sandbox.run(sys.executable, "-c", INTERRUPTED_CLIENT, library, timeout_s=60)
    finally:
        os.kill(daemon.pid, signal.SIGCONT)
    assert int(output.stdout) == errno.ETIMEDOUT


def test_an_eviction_spares_the_request_that_waits_for_a_build(sandbox, wire):
    module = sample()
    wire.load(module.path)
    with Connection(sandbox.socket) as other, jobs_held_up(sandbox):
        wire.send(symbolize=module.request())
        wait_until(lambda: other.counters()["jobs"] == 1, "the request to wait")
        other.call(evict={"build_id": module.build_id, "shared": True})
    module.check(answers([module.address], wire.receive().symbolize)[0])


@pytest.mark.parametrize("cause", ["evict", "size limit"])
def test_every_query_is_answered_amid_evictions(sandbox, cause):
    # Each job outlasts the interval between evictions.
    slow = symd_with_indexer(sandbox, f'#!/bin/sh\n/bin/sleep 0.01; exec {INDEXER} "$@"')
    limits = ["--cache-size", 1, "--max-modules", 2] * (cause != "evict")
    sandbox.start_daemon(*limits, program=slow)
    module, done = sample(), Event()
    rivals = [module.twin(sandbox.dir, number) for number in range(3)]
    commands = [
        [command, *flags, module.path, argument]
        for command, argument in [("lookup", hex(module.address)), ("rules", hex(module.address))]
        for flags in ([], ["--rpc"])
    ]
    commands.append(["find", module.path, "first"])
    undisturbed = [sandbox.symctl(*command).stdout for command in commands]

    def disturb():
        with Connection(sandbox.socket) as wire:
            while not done.wait(0.004):
                if cause == "evict":
                    wire.call(evict={"build_id": module.build_id, "shared": True})
                for rival in rivals * (cause != "evict"):
                    with suppress(RefusedError):
                        wire.load(rival.path, pb.PART_KIND_SYMBOLS)

    with ThreadPoolExecutor(1) as pool:
        disturber = pool.submit(disturb)
        try:
            for _ in range(4):
                assert [sandbox.symctl(*command).stdout for command in commands] == undisturbed
        finally:
            done.set()
        disturber.result()


@contextmanager
def stalled_stream(kind):
    """Two descriptors: one to read, and one on which any write blocks."""
    if kind == "socket":
        reader, writer = (end.detach() for end in socket.socketpair())
    else:
        reader, writer = pty.openpty() if kind == "terminal" else os.pipe()
    if kind == "terminal":
        termios.tcflow(writer, termios.TCOOFF)
    os.set_blocking(writer, False)
    with suppress(BlockingIOError):
        while True:
            os.write(writer, b"\n" * 4096)
    os.set_blocking(writer, True)
    try:
        yield reader, writer
    finally:
        os.close(reader)
        os.close(writer)


@contextmanager
def daemon_logging_to(sandbox, writer, program=SYMD):
    argv = [program, "--verbose", "--debug-dir", sandbox.debug_dir]
    with subprocess.Popen(argv, env=sandbox.env, stderr=writer) as process, ExitStack() as stack:
        stack.callback(process.kill)
        wait_until(lambda: is_listening(sandbox.socket), "symd to listen")
        yield process


@pytest.mark.parametrize("kind", ["pipe", "socket", "terminal"])
def test_a_stalled_log_holds_up_no_answer_no_helper_and_no_exit(sandbox, kind):
    script = f'#!/bin/sh\n/usr/bin/head -c 200000 /dev/zero >&2\nexec {INDEXER} "$@"'
    talkative = symd_with_indexer(sandbox, script)
    with stalled_stream(kind) as (_, writer), daemon_logging_to(sandbox, writer, talkative) as symd:
        with Connection(sandbox.socket) as wire:
            sample().load_and_check(wire)
        symd.terminate()
        assert symd.wait(timeout=30) == 0


def test_a_stalled_log_holds_up_no_failure_to_start(sandbox):
    with stalled_stream("pipe") as (_, writer):
        refused = subprocess.run([SYMD, "--threads=x"], stderr=writer, timeout=30, check=False)
    assert refused.returncode == 2


def test_the_log_owns_up_to_each_line_that_it_left_out(sandbox):
    with stalled_stream("pipe") as (reader, writer), daemon_logging_to(sandbox, writer):
        with Connection(sandbox.socket) as wire:
            for number in range(110):
                (path := sandbox.dir / f"junk-{number}").write_text("junk")
                with pytest.raises(RefusedError):
                    wire.offer(path, files=[{"name": b"junk" + b"\1" * 250}])
        fcntl.fcntl(reader, fcntl.F_SETFL, os.O_NONBLOCK)
        log = bytearray()

        def accounts_for_all():
            with suppress(BlockingIOError):
                log.extend(os.read(reader, 1 << 20))
            lost = sum(map(int, re.findall(rb"(\d+) lines were left out", log)))
            return lost and lost + log.count(b"loading junk") == 110

        wait_until(accounts_for_all, "every line to be written or counted")


@pytest.mark.parametrize("count", [65, 66, 253])
def test_too_many_descriptors_are_too_big(wire, count):
    with sample().path.open("rb") as file, pytest.raises(RefusedError) as refusal:
        wire.call([file.fileno()] * count, load={})
    assert refusal.value.code == errno.E2BIG
