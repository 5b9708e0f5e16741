"""A daemon that is started on demand serves others as well as if they had started it."""

import os
import resource
from pathlib import Path

import pytest

from support.faults import is_alive
from support.paths import SYMCTL
from support.process import need
from support.samples import sample
from support.sandbox import wait_until
from support.wire import Connection


def unprivileged(*wrapper):
    """Root could raise any limit again."""
    need("setpriv", wrapper[0])
    drop = ["setpriv", "--bounding-set=-sys_resource,-sys_nice"] if os.geteuid() == 0 else []
    return [*drop, *wrapper]


def look_up(sandbox, *wrapper, **options):
    module = sample()
    return sandbox.run(*wrapper, SYMCTL, "lookup", module.path, hex(module.address), **options)


def daemon_pid(sandbox):
    return sandbox.symctl.json("status")["pid"]


def test_soft_limits_and_scheduling_are_shed(sandbox):
    need("prlimit", "taskset", "chrt", "ionice")
    limits = ["--fsize=512:", "--cpu=5:", "--nofile=40:", "--stack=262144:", "--sigpending=0:"]
    wrapper = ["prlimit", *limits, "taskset", "-c", min(os.sched_getaffinity(0))]
    wrapper += ["chrt", "--batch", "0", "ionice", "-c3", "sh", "-c", 'umask 777; exec "$@"', "-"]
    assert "first at" in look_up(sandbox, *wrapper).stdout

    pid = daemon_pid(sandbox)
    for name in ("FSIZE", "CPU", "NOFILE", "SIGPENDING"):
        which = getattr(resource, f"RLIMIT_{name}")
        soft, hard = resource.prlimit(pid, which)
        assert soft == hard
    assert resource.prlimit(pid, resource.RLIMIT_STACK)[0] == 8 << 20
    assert os.sched_getaffinity(pid) >= os.sched_getaffinity(0)
    assert os.sched_getscheduler(pid) == os.SCHED_OTHER
    assert sandbox.run("ionice", "-p", pid).stdout.startswith("none")
    assert "Umask:\t0022" in Path(f"/proc/{pid}/status").read_text()


@pytest.mark.parametrize(
    "wrapper",
    ["prlimit --nofile=64", "prlimit --sigpending=9", "nice -n 19", "setpriv --no-new-privs"],
)
def test_a_client_that_is_allowed_more_replaces_the_daemon(sandbox, wrapper):
    if "privs" in wrapper and "NoNewPrivs:\t1" in Path("/proc/self/status").read_text():
        pytest.skip("the tests themselves run with no_new_privs")
    look_up(sandbox, *unprivileged(*wrapper.split()))
    restricted = daemon_pid(sandbox)
    assert "first at" in look_up(sandbox).stdout
    better = daemon_pid(sandbox)
    assert better != restricted
    wait_until(lambda: not is_alive(restricted), "the first daemon to leave")

    look_up(sandbox, *unprivileged(*wrapper.split()))
    look_up(sandbox)
    assert daemon_pid(sandbox) == better


@pytest.mark.unsanitized("a sanitizer reserves terabytes")
@pytest.mark.parametrize("limit", ["--fsize=512", "--as=200000000", "--data=40000000", "--cpu=2"])
def test_a_crippled_daemon_fails_nobody_else_and_leaves_when_idle(sandbox, limit):
    look_up(sandbox, *unprivileged("prlimit", limit), status=None)
    wait_until(lambda: not sandbox.socket.exists(), "it to leave")
    look_up(sandbox, *unprivileged("prlimit", limit), status=None)
    assert "first at" in look_up(sandbox).stdout
    with Connection(sandbox.socket) as wire:
        sample("second").load_and_check(wire)


def test_a_daemon_that_was_started_by_hand_keeps_its_limits(sandbox):
    daemon = sandbox.start_daemon(wrapper=["prlimit", "--nofile=200"])
    assert not look_up(sandbox, env={"DEBUGINFOD_URLS": "file:///nonexistent"}).stderr
    assert daemon_pid(sandbox) == daemon.pid


def test_symctl_says_when_the_daemon_ignores_its_debuginfod_servers(sandbox):
    one, other = (f"file://{sandbox.dir}/{name}" for name in ("one", "on"))

    def warnings(urls):
        return look_up(sandbox, env={"DEBUGINFOD_URLS": urls}).stderr.splitlines()

    assert warnings("") == []
    (warning,) = warnings(one)
    assert "DEBUGINFOD_URLS is ignored" in warning
    assert "symctl stop" in warning
    sandbox.symctl("stop")
    assert warnings(one) == warnings(f" {one} ") == warnings("") == []
    assert warnings(f"{one} {other}") == [warning]
