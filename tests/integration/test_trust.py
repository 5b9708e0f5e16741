"""Users are kept apart. Each is a real process of its own uid, and so is the daemon."""

import os
import shutil
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from support import elf
from support.faults import Saboteur, children, jobs_held_up, with_mounts
from support.paths import HELPERS, SYMCTL, SYMD
from support.process import need
from support.samples import sample
from support.sandbox import wait_until
from support.wire import Connection, RefusedError, pb

DAEMON, ALICE, MALLORY = 61000, 61001, 61002


def as_user(uid):
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]


class Host(ExitStack):
    """A daemon without privileges that all users can reach, as the system's service is."""

    def __init__(self, sandbox):
        super().__init__()
        self.sandbox = sandbox
        self.prefix = sandbox.dir / "prefix"
        shutil.copytree(HELPERS, self.prefix / "libexec/symd")
        (self.prefix / "bin").mkdir()
        for program in (SYMD, SYMCTL):
            shutil.copy(program, self.prefix / "bin")
        sandbox.dir.chmod(0o755)
        os.chown(sandbox.dir, DAEMON, DAEMON)

    def start(self, *args, wrapper=()):
        program = self.prefix / "bin/symd"
        options = ["--socket-mode", "0666", *args]
        return self.sandbox.start_daemon(
            *options, program=program, wrapper=[*wrapper, *as_user(DAEMON)]
        )

    def connect(self, uid):
        """The kernel records who connects, so a child does that with a socket that we share."""
        client = socket.socket(socket.AF_UNIX)
        if (pid := os.fork()) == 0:
            try:
                os.setuid(uid)
                os._exit(client.connect_ex(str(self.sandbox.socket)))
            finally:
                os._exit(1)
        assert os.waitpid(pid, 0)[1] == 0
        return self.enter_context(Connection(client))


@pytest.fixture
def host(sandbox):
    if os.geteuid() != 0:
        pytest.skip("only root can be several users")
    need("setpriv")
    with Host(sandbox) as host:
        yield host


@pytest.fixture
def users(host):
    host.start()
    return host.connect(ALICE), host.connect(MALLORY)


def test_a_user_learns_nothing_of_anothers_module(host, users):
    alice, mallory = users
    secret = sample("secret")
    secret.load_and_check(alice)
    with pytest.raises(RefusedError):
        alice.load(secret.path.with_name("secret.c"))

    assert secret.ask(mallory)["status"] == "unknown-module"
    assert not mallory.call(find={"build_id": secret.build_id, "names": [b"secret"]}).find.addresses
    assert mallory.call(map={"build_id": secret.build_id, "parts": [0, 1]}).fd_count == 0
    assert not mallory.call(load={"build_id": secret.build_id}).load.parts
    assert not mallory.call(list_cache={}).list_cache.modules
    with jobs_held_up(host.sandbox):
        alice.call(timeout_ms=1, load={"build_id": secret.build_id, "parts": [2]})
        for client, count in ((alice, 1), (mallory, 0)):
            status = client.call(status={}).status
            assert (len(status.jobs), len(status.failures)) == (count, count)

    part = host.sandbox.part(secret.build_id.hex(), "symbols")
    assert "Permission denied" in host.sandbox.run(*as_user(MALLORY), "cat", part, status=1).stderr


@pytest.mark.parametrize("with_debug_file", [False, True])
def test_a_forged_build_id_poisons_only_its_forger(host, users, with_debug_file):
    alice, mallory = users
    honest = sample()
    forged = sample("forged", honest.build_id)
    if with_debug_file:
        elf.install_debug_file(honest.debug_file, host.sandbox.debug_dir)

    mallory.load(forged.path, *pb.PartKind.values())
    assert honest.ask(mallory, demangle=True)["symbol"]["name"] == "forged"
    if not with_debug_file:
        alice.load(honest.path)
    honest.check(honest.ask(alice, demangle=True))
    for path in host.sandbox.cache_dir.glob("v1/shared/*/*"):
        assert b"forged" not in path.read_bytes()


def test_lines_from_the_daemons_own_files_are_built_once_for_all(host, users):
    module = sample()
    elf.install_debug_file(module.debug_file, host.sandbox.debug_dir)
    for client in users:
        client.load(module.stripped)
        module.check(module.ask(client))
    assert users[0].counters()["parts_built_total"] == 3


def test_a_mapped_part_cannot_be_opened_for_writing(host, users):
    _, mallory = users
    module = sample()
    elf.install_debug_file(module.debug_file, host.sandbox.debug_dir)
    mallory.call(map={"build_id": module.build_id, "parts": [pb.PART_KIND_LINES]})
    if (pid := os.fork()) == 0:
        try:
            os.setuid(MALLORY)
            os.open(f"/proc/self/fd/{mallory.descriptors[0]}", os.O_RDWR)
        except PermissionError:
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(pid, 0)[1] == 0


def test_a_user_cannot_evict_or_stop_what_is_anothers(host, users):
    alice, mallory = users
    module = sample()
    module.load_and_check(alice)

    mallory.call(evict={"build_id": module.build_id})
    for request in (
        {"evict": {"build_id": module.build_id, "shared": True}},
        {"withdraw": {"build_id": module.build_id}},
        {"load": {"build_id": module.build_id}, "staged": True},
        {"stop": {}},
    ):
        with pytest.raises(RefusedError, match="only root and the daemon's own user"):
            mallory.call(**request)
    module.check(module.ask(alice))
    assert len(alice.call(list_cache={}).list_cache.modules) == 1
    assert host.connect(DAEMON).call(stop={}).HasField("stop")


def test_a_user_who_fills_the_budgets_evicts_only_their_own(host):
    host.start("--max-modules", 4, "--cache-size", "100K", "--user-connections", 3)
    alice, mallory = host.connect(ALICE), host.connect(MALLORY)
    module = sample("second")
    module.load_and_check(alice)
    for number in range(10):
        sample().twin(host.sandbox.dir, number).load_and_check(mallory)
    wait_until(lambda: alice.counters()["cache_evictions_total"] >= 5, "a sweep")
    assert [host.connect(MALLORY) for _ in range(3)][-1].receive().HasField("error")

    module.check(module.ask(host.connect(ALICE)))
    assert alice.counters()["parts_opened_total"] == 0
    assert len(alice.call(list_cache={}).list_cache.modules) == 1


def test_unread_descriptors_keep_no_other_user_from_answers(host):
    host.start(wrapper=["prlimit", "--nofile=200"])
    alice, module = host.connect(ALICE), sample()
    module.load_and_check(alice)
    host.connect(MALLORY).load(module.path, *pb.PartKind.values())
    request = {"build_id": module.build_id, "parts": pb.PartKind.values()}

    def ask_and_never_read():
        deaf = host.connect(MALLORY)
        before = alice.counters()["module_hits_total"]
        for _ in range(60):
            deaf.send(map=request)
        wait_until(lambda: alice.counters()["module_hits_total"] == before + 60, "the requests")

    ask_and_never_read()
    assert alice.call(map=request).fd_count == len(pb.PartKind.values())
    for _ in range(10):
        ask_and_never_read()
    with pytest.raises(RefusedError, match="descriptors unread"):
        alice.call(map=request)
    module.check(module.ask(alice))


def test_no_name_makes_the_daemon_read_a_file(host, users):
    """The daemon could read the debug file, to which both the request and the binary point."""
    _, mallory = users
    module = sample()
    private = host.sandbox.dir / "private.debug"
    shutil.copy(module.debug_file, private)
    linked = host.sandbox.dir / "linked"
    for name in (bytes(private), b"../private.debug", b"/.dwz/../../private.debug"):
        (host.sandbox.dir / "link").write_bytes(name.ljust(len(name) // 4 * 4 + 8, b"\0"))
        section = f"--add-section=.gnu_debuglink={host.sandbox.dir / 'link'}"
        host.sandbox.run("objcopy", section, module.stripped, linked)
        mallory.offer(linked, files=[{"name": name, "directory": bytes(host.sandbox.dir)}])
        assert module.ask(mallory)["frames"] == [{"function": "first"}]


def test_a_client_refuses_a_daemon_run_by_a_stranger(host):
    host.start()
    symctl = [*as_user(ALICE), host.prefix / "bin/symctl", "status"]
    assert str(DAEMON) in host.sandbox.run(*symctl, status=1).stderr


def test_a_client_finds_and_accepts_the_daemon_of_the_system_sockets_owner(host):
    daemon = host.start()
    folder = host.sandbox.dir / "run/symd"
    folder.mkdir(parents=True)
    os.chown(folder, DAEMON, DAEMON)
    (folder / "symd-1.sock").symlink_to(host.sandbox.socket)
    wrapper = with_mounts(f"mount --bind {folder.parent} /run", as_root=True)
    symctl = [*wrapper, *as_user(ALICE), host.prefix / "bin/symctl", "status"]
    output = host.sandbox.run(*symctl, env={"SYMD_SOCKET": "", "SYMD_CACHE_DIR": ""})
    assert f"pid {daemon.pid}," in output.stdout


def test_the_loop_never_touches_a_users_file(sandbox, daemon, wire):
    """Without -f, strace follows only the thread of the loop."""
    need("strace")
    trace = sandbox.dir / "trace"
    tracer = ["strace", "--decode-fds=path", "-o", trace, "-p", str(daemon.pid)]
    with subprocess.Popen(tracer, stderr=subprocess.PIPE) as strace, ExitStack() as stack:
        stack.callback(strace.terminate)
        assert b"attached" in strace.stderr.readline()
        sample().load_and_check(wire)
        wire.call(evict={"build_id": sample().build_id})
        wait_until(lambda: wire.counters()["files_open"] == 0, "the file to be closed")
    lines = trace.read_text().splitlines()
    assert {line.split("(")[0] for line in lines if f"<{sample().path}>" in line} == {"recvmsg"}


def test_the_indexer_is_confined_while_it_reads_a_file(sandbox):
    saboteur = Saboteur(sandbox)
    daemon = sandbox.start_daemon(program=saboteur.program)
    saboteur.inject("recvmsg:signal=STOP:when=1")
    with Connection(sandbox.socket) as wire:
        wire.offer(sample().path, timeout_ms=1)
        wait_until(saboteur.has_stopped_the_indexer, "the indexer to stop")
    (pid,) = children(daemon.pid)
    status = Path(f"/proc/{pid}/status").read_text()
    assert "Seccomp:\t2" in status
    assert "NoNewPrivs:\t1" in status
    assert b"SYMD" not in Path(f"/proc/{pid}/environ").read_bytes()
    files = {path.readlink() for path in Path(f"/proc/{pid}/fd").iterdir() if int(path.name) > 2}
    assert files <= {sample().path}


def test_the_indexer_refuses_to_run_unconfined(sandbox):
    saboteur = Saboteur(sandbox)
    sandbox.start_daemon(program=saboteur.program)
    saboteur.inject("seccomp,prctl:error=EPERM:when=2+")
    with Connection(sandbox.socket) as wire, pytest.raises(RefusedError, match="cannot confine"):
        wire.load(sample().path)
    assert not list(sandbox.cache_dir.glob("v1/*/*/symbols"))
