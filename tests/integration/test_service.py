"""Starting, configuring and stopping the daemon."""

import re
import signal
import socket
import stat

import pytest

from support.faults import Saboteur, children, is_alive, jobs_held_up
from support.paths import ROOT, SYMD
from support.process import need
from support.samples import sample
from support.sandbox import wait_until
from support.wire import Connection, RefusedError, answers


def limits(sandbox):
    with Connection(sandbox.socket) as wire:
        return {counter.name: counter.limit for counter in wire.call(status={}).status.counters}


def test_sigterm_finishes_the_requests_in_flight(sandbox, daemon, wire):
    module = sample()
    wire.load(module.path)
    with jobs_held_up(sandbox):
        wire.send(symbolize=module.request())
        daemon.process.terminate()
        wait_until(lambda: not sandbox.socket.exists(), "the socket to go")
        sandbox.start_daemon()
    module.check(answers([module.address], wire.receive().symbolize)[0])
    assert daemon.process.wait(30) == 0
    assert sandbox.socket.exists()


def test_a_second_signal_answers_with_what_is_ready_and_leaves_no_helper(sandbox):
    module, saboteur = sample(), Saboteur(sandbox)
    daemon = sandbox.start_daemon(program=saboteur.program)
    with Connection(sandbox.socket) as wire:
        wire.load(module.path)
        saboteur.inject("write:signal=STOP")
        wire.send(symbolize=module.request())
        wait_until(saboteur.has_stopped_the_indexer, "the indexer to stop")
        (pid,) = children(daemon.pid)
        daemon.process.terminate()
        daemon.process.send_signal(signal.SIGINT)
        assert answers([module.address], wire.receive().symbolize)[0]["status"] == "pending"
    assert daemon.process.wait(30) == 0
    assert not is_alive(pid)
    assert not list((sandbox.cache_dir / "v1/tmp").iterdir())


def test_the_stream_of_whoever_stops_it_ends_when_it_has_gone(sandbox, daemon, wire):
    wire.call(stop={})
    with pytest.raises(EOFError):
        wire.receive()
    assert not sandbox.socket.exists()
    assert daemon.process.wait(30) == 0


def test_an_idle_daemon_leaves(sandbox):
    sandbox.run(SYMD, "--idle-exit", "0.05")
    assert not sandbox.socket.exists()


def test_a_second_daemon_leaves_the_socket_to_the_first(sandbox, daemon, wire):
    assert sandbox.run(SYMD, "--idle-exit", 60).stderr == ""
    assert "another symd listens" in sandbox.run(SYMD, status=1).stderr
    with Connection(sandbox.socket) as later:
        assert later.call(status={}).status.pid == daemon.pid
    assert stat.S_IMODE(sandbox.socket.stat().st_mode) == 0o600


def test_a_file_in_the_sockets_place_is_left_alone(sandbox):
    sandbox.socket.write_text("precious")
    assert "is not a socket" in sandbox.run(SYMD, status=1).stderr
    assert sandbox.socket.read_text() == "precious"
    sandbox.socket.unlink()


def test_socket_activation_with_readiness_and_a_watchdog(sandbox):
    need("systemd-socket-activate")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(sandbox.dir / "notify"))
        manager.settimeout(30)
        wrapper = ["systemd-socket-activate", "--listen", sandbox.socket]
        wrapper += ["-E", f"NOTIFY_SOCKET={sandbox.dir}/notify", "-E", "WATCHDOG_USEC=400000"]
        daemon = sandbox.start_daemon("--cache-dir", sandbox.cache_dir, wrapper=wrapper)
        assert [manager.recv(99), manager.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
        with Connection(sandbox.socket) as wire:
            sample().load_and_check(wire)
        daemon.process.terminate()
        while (message := manager.recv(99)) == b"WATCHDOG=1":
            pass
        assert message == b"STOPPING=1"
    assert daemon.process.wait(30) == 0
    assert sandbox.socket.exists()


@pytest.mark.parametrize(
    "text",
    [
        "cache-size = 3M\nmax-modules = 7\nuser-connections = 5\n",
        "\ufeff# sizes\r\n\r\n\tcache-size=3MiB  # small\r\n"
        "max-modules = \"7\" \r\nuser-connections='5'",
    ],
    ids=["clean", "as people save it"],
)
def test_flags_override_the_configuration_file(sandbox, text):
    path = sandbox.dir / "symd.conf"
    path.write_bytes(text.encode())
    sandbox.start_daemon("--user-connections=9", "--config", path)
    found = limits(sandbox)
    assert (found["cache_bytes"], found["modules_open"], found["connections"]) == (3 << 20, 7, 9)


def test_a_path_in_the_file_may_start_at_home(sandbox):
    (sandbox.dir / "symd.conf").write_text("cache-dir = ~/indexes\n")
    sandbox.start_daemon("--config=~/symd.conf", wrapper=["env", f"HOME={sandbox.dir}"])
    assert sandbox.symctl.json("status")["cache_dir"] == f"{sandbox.dir}/indexes"


def test_a_service_finds_its_file_in_its_configuration_directory(sandbox):
    (sandbox.dir / "symd.conf").write_text("max-modules = 11\n")
    sandbox.start_daemon(wrapper=["env", f"CONFIGURATION_DIRECTORY={sandbox.dir}"])
    assert limits(sandbox)["modules_open"] == 11


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (b"cache-sise = 1G", 'unknown option "cache-sise"'),
        (b"cache-size = lots", 'cache-size takes a size such as 512M or 2G, not "lots"'),
        (b"threads = -1", 'threads takes a number from 1 to 1000000, not "-1"'),
        (b"job-timeout = nan", "job-timeout takes a positive number of seconds"),
        (b"debug-dir = debug", 'debug-dir takes an absolute path, not "debug"'),
        (b"verbose", "expected NAME = VALUE"),
        (b"config = other.conf", 'unknown option "config"'),
        ("threads = 2".encode("utf-16"), "the file is not UTF-8 text"),
    ],
)
def test_a_wrong_option_is_named_with_its_line(sandbox, line, words):
    path = sandbox.dir / "symd.conf"
    path.write_bytes(b"# a comment\nthreads = 1\n" + line + b"\n")
    assert f"{path}:3: {words}" in sandbox.run(SYMD, "--config", path, status=2).stderr


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--sockit", "x"], "unknown option --sockit"),
        (["stray"], "unknown option stray"),
        (["--cache", "1G"], "unknown option --cache;"),
        (["--verbose", "--"], "unknown option --;"),
        (["--verbose", "-xh"], "unknown option -xh;"),
        (["--verbose", "no"], "unknown option no;"),
        (["--verbose=maybe"], 'verbose takes yes or no, not "maybe"'),
        (["--cache-si", "big"], 'cache-size takes a size such as 512M or 2G, not "big"'),
        (["--cache-size"], "--cache-size needs a size"),
        (["--config", "/absent"], "cannot open /absent"),
    ],
)
def test_a_wrong_call_is_explained(sandbox, args, words):
    assert words in sandbox.run(SYMD, *args, status=2).stderr


def test_the_log_escapes_names_and_limits_its_rate(sandbox):
    daemon = sandbox.start_daemon("--user-connections", 2)
    path = sandbox.dir / "a\nsymd: forged\x1b[2J"
    path.write_text("text" * 100)
    with Connection(sandbox.socket) as wire:
        wait_until(lambda: wire.counters()["connections"] == 1, "the probe to go")
        with pytest.raises(RefusedError), Connection(sandbox.socket):
            wire.load(path)
        with Connection(sandbox.socket):
            for _ in range(400):
                with Connection(sandbox.socket) as refused:
                    refused.receive()
    assert r"a\x0asymd: forged\x1b[2J" in daemon.log
    assert 100 <= len(daemon.log.splitlines()) < 400


@pytest.mark.parametrize("page", ["docs/operating.md", "man/symd.8", "systemd/symd.conf"])
def test_every_option_is_documented(sandbox, page):
    options = set(re.findall(r"^  --([a-z-]+)", sandbox.run(SYMD, "--help").stdout, re.MULTILINE))
    words = set(re.findall(r"[a-z][a-z-]+", (ROOT / page).read_text().replace("\\-", "-")))
    assert options - {"help", "version", "config"} <= words
