"""Starting the daemon on demand, and meeting one that misbehaves."""

import os
import re
import shutil
import signal
import socket
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.faults import with_mounts
from support.inputs import compile_program
from support.paths import HELPERS, SYMCTL, SYMD

SOURCE = {"main.c": "int main(void) { return 0; }\n"}


@pytest.fixture
def program():
    return compile_program(SOURCE)


def test_the_daemon_inherits_nothing_of_its_starter(sandbox, program):
    script = 'trap "" HUP USR1; exec 9</etc/passwd; exec "$@"'
    sandbox.run("bash", "-c", script, "-", SYMCTL, "find", program, "main", env={"PRIVATE": "1"})

    pid = sandbox.symctl.json("status")["pid"]
    process = Path(f"/proc/{pid}")
    assert os.getsid(pid) == pid
    assert (process / "exe").resolve() == SYMD
    assert (process / "cwd").resolve() == Path("/")
    assert b"PRIVATE" not in (process / "environ").read_bytes()
    assert b"--idle-exit" in (process / "cmdline").read_bytes()
    files = {fd.name: os.path.realpath(fd) for fd in (process / "fd").iterdir()}
    assert {files[fd] for fd in "012"} == {"/dev/null"}
    assert "/etc/passwd" not in files.values()
    ignored = int(re.search(r"SigIgn:\s*(\w+)", (process / "status").read_text())[1], 16)
    assert not ignored & 1 << 9  # SIGUSR1


def test_the_daemon_reads_the_users_configuration(sandbox, program):
    (folder := sandbox.dir / "config/symd").mkdir(parents=True)
    (folder / "symd.conf").write_text("max-modules = 11\n")
    sandbox.symctl("find", program, "main")
    assert sandbox.symctl.json("status")["limits"]["modules_open"] == 11


def test_each_cache_has_a_socket_of_its_own_in_a_private_folder(sandbox):
    # The build tree may lie in /tmp, and stays in reach as the working directory.
    wrapper = with_mounts(f"cd {SYMCTL.parent}; mount -t tmpfs none /tmp")
    script = """for SYMD_CACHE_DIR in /tmp/a /tmp/a/ /tmp/b; do ./symctl status; done 2>&1
        stat -c %a /tmp/symd-0"""
    env = {"SYMD_SOCKET": "", "XDG_RUNTIME_DIR": ""}
    output = sandbox.run(*wrapper, "sh", "-c", script, env=env)
    first, same, other = re.findall(r"listening at /tmp/symd-0/(\w+)-symd-1.sock", output.stdout)
    assert first == same != other
    assert output.lines[-1] == "700"


def test_many_starters_end_up_with_one_daemon(sandbox, program):
    def use(_):
        assert sandbox.symctl("find", program, "main").stdout.endswith(" main\n")
        return sandbox.symctl.json("status")["pid"]

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(use, range(8)))) == 1


def test_a_socket_that_a_killed_daemon_left_is_taken_over(sandbox, daemon, program):
    daemon.kill()
    assert sandbox.socket.exists()
    assert sandbox.symctl("find", program, "main").stdout.endswith(" main\n")


def test_a_daemon_whose_socket_was_deleted_makes_way(sandbox, daemon, program):
    sandbox.socket.unlink()
    assert sandbox.symctl("find", program, "main").stdout.endswith(" main\n")
    assert daemon.process.wait(timeout=30) == 0


def test_a_leaving_daemon_spares_its_successors_socket(sandbox, daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    sandbox.socket.unlink()
    Path(f"{sandbox.socket}.lock").unlink()
    try:
        successor = sandbox.start_daemon()
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    daemon.stop()
    assert sandbox.symctl.json("status")["pid"] == successor.pid


def test_a_folder_of_ones_own_is_needed_only_to_start_a_daemon(sandbox, daemon, program):
    (sandbox.dir / "symd").mkdir()
    (sandbox.dir / "symd").chmod(0o777)
    env = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "SYMD_CACHE_DIR"], "")
    env["XDG_RUNTIME_DIR"] = str(sandbox.dir)
    assert sandbox.symctl("find", program, "main", env=env).stdout.endswith(" main\n")

    daemon.stop()
    error = sandbox.symctl("find", program, "main", env=env, status=1).stderr
    assert "not a directory of this user alone" in error


def test_status_and_stop_start_no_daemon(sandbox):
    assert "no daemon is listening" in sandbox.symctl("status", status=1).stderr
    assert "no daemon is listening" in sandbox.symctl("stop").stderr
    assert not sandbox.socket.exists()


def test_stop_returns_once_the_daemon_has_gone(symctl, daemon):
    symctl("stop")
    assert daemon.process.poll() == 0


def test_a_moved_installation_starts_its_own_daemon(sandbox, program):
    prefix = sandbox.dir / "prefix"
    shutil.copytree(HELPERS, prefix / "libexec/symd")
    (prefix / "bin").mkdir()
    for file in (SYMD, SYMCTL):
        shutil.copy(file, prefix / "bin")
    (sandbox.dir / "link").symlink_to(prefix / "bin/symctl")

    sandbox.run(sandbox.dir / "link", "find", program, "main")
    pid = sandbox.symctl.json("status")["pid"]
    assert Path(f"/proc/{pid}/exe").resolve() == prefix / "bin/symd"


def test_a_daemon_that_cannot_start_is_reported_with_a_remedy(sandbox, program):
    (sandbox.dir / "dangling").symlink_to("gone/too")
    env = {"SYMD_SOCKET": str(sandbox.dir / "dangling/socket")}
    error = sandbox.symctl("find", program, "main", env=env, status=1).stderr
    assert f"run: {SYMD} --socket {env['SYMD_SOCKET']} --cache-dir {sandbox.cache_dir}" in error


def test_a_socket_path_that_is_too_long_is_named(sandbox, program):
    env = {"SYMD_SOCKET": str(sandbox.dir / ("x" * 200))}
    assert "at most 107 bytes" in sandbox.symctl("find", program, "main", env=env, status=1).stderr


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (b"", "closed the connection"),
        (b"HTTP/1.1 400 Bad Request\r\n", "past the limit"),
        (struct.pack("<I", 3) + b"\xff\xff\xff", "not a symd.Reply"),
        (struct.pack("<I", 2) + b"\x08\x63", "fits no request"),
    ],
)
def test_a_peer_that_is_no_daemon_gets_a_clear_error(sandbox, reply, cause):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(sandbox.socket))
        server.listen()

        def serve():
            while True:
                try:
                    peer, _ = server.accept()
                except OSError:
                    return
                with peer:
                    peer.recv(4096)
                    peer.sendall(reply)

        thread = threading.Thread(target=serve)
        thread.start()
        output = sandbox.symctl("status", status=None)
        server.shutdown(socket.SHUT_RDWR)
        thread.join()
    assert output.status == 1
    assert cause in output.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can listen as another user")
def test_another_users_socket_is_sent_nothing(sandbox, program):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(sandbox.socket))
        # The peer's credentials are those of whoever called listen().
        listen = f"import socket; socket.socket(fileno={server.fileno()}).listen()"
        subprocess.run(
            ["/usr/bin/python3", "-c", listen], user=65534, pass_fds=[server.fileno()], check=True
        )
        assert "run by user 65534" in sandbox.symctl("find", program, "main", status=1).stderr
        with server.accept()[0] as peer:
            assert peer.recv(1) == b""
