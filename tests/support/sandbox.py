"""A private socket and cache, and the daemon and symctl at work in them."""

import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from support.paths import SYMCTL, SYMD
from support.process import SANITIZER_REPORT, Arg, Output, decode, run

# Variables that could lead a daemon or a client to a server that is not the test's own.
OUTSIDE = re.compile(r"DEBUGINFOD|^AWS_|^SYMD_(SERVER|TOKEN)$|^CREDENTIALS_|(?i:_proxy)$")
SANITIZER_OPTIONS = "exitcode=86:print_stacktrace=1:halt_on_error=1:atexit_sleep_ms=0"


def wait_until(condition: Callable[[], object], what: str, timeout_s: float = 30) -> None:
    deadline = time.monotonic() + timeout_s
    pause_s = 0.001
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(pause_s)
        pause_s = min(pause_s * 1.5, 0.05)


def is_listening(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


def _sanitizer_env(options: str) -> dict[str, str]:
    return {f"{name}_OPTIONS": options for name in ("ASAN", "UBSAN", "TSAN")}


class Daemon:
    """A symd in the foreground. Its helpers write to its log too."""

    def __init__(self, argv: Sequence[Arg], env: Mapping[str, str], log_path: Path) -> None:
        self._log_path = log_path
        self._killed = False
        with log_path.open("wb") as log:
            self.process = subprocess.Popen(
                [str(arg) for arg in argv],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=env,
            )
        self.pid = self.process.pid

    @property
    def log(self) -> str:
        wait_until(self._log_thread_sleeps, "the log to be written")
        return decode(self._log_path.read_bytes())

    def _log_thread_sleeps(self) -> bool:
        """Queuing a line wakes it, and it sleeps again once that is written."""
        states = ""
        with suppress(OSError):
            for path in Path(f"/proc/{self.pid}/task").glob("*/stat"):
                states += path.read_text()
        return not re.search(r"\(log\) [RD]", states)

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def kill(self) -> None:
        self._killed = True
        self.process.kill()
        self.process.wait()

    def stop(self) -> None:
        """Ends it by SIGTERM if it still runs. Unless it was killed, it must have left cleanly."""
        self.process.terminate()
        try:
            status = self.process.wait(timeout=30)
        except subprocess.TimeoutExpired:
            self.kill()
            raise
        if (status != 0 and not self._killed) or SANITIZER_REPORT.search(self.log):
            raise AssertionError(f"symd exited {status}:\n{self.log}")


class Symctl:
    def __init__(self, sandbox: "Sandbox") -> None:
        self._sandbox = sandbox

    def __call__(self, *args: Arg, **options: Any) -> Output:
        """Takes the options of process.run: stdin, status, cwd."""
        return self._sandbox.run(SYMCTL, *args, **options)

    def json(self, command: str, *args: Arg, **options: Any) -> Any:
        return json.loads(self(command, "--json", *args, **options).stdout)

    def json_lines(self, command: str, *args: Arg, **options: Any) -> list[Any]:
        return [json.loads(line) for line in self(command, "--json", *args, **options).lines]

    def lookup(self, module: Arg, addresses: Iterable[int], *flags: Arg) -> list[Any]:
        """An answer for each address."""
        lines = [f"{address:#x}\n" for address in addresses]
        answers = self.json_lines("lookup", *flags, module, stdin="".join(lines), timeout_s=600)
        assert len(answers) == len(lines), f"{len(answers)} answers to {len(lines)} addresses"
        return answers

    def counters(self) -> dict[str, int]:
        return dict(self.json("status")["counters"])


class Sandbox:
    """Closing it stops its daemons, and fails if one crashed or a sanitizer reported."""

    def __init__(self) -> None:
        # Not pytest's tmp_path, which can be too long for a socket's name.
        self.dir = Path(tempfile.mkdtemp(prefix="symd-"))
        self.socket = self.dir / "socket"
        self.cache_dir = self.dir / "cache"
        self.state_dir = self.dir / "state"
        self.debug_dir = self.dir / "debug"
        self.debug_dir.mkdir()
        self.symctl = Symctl(self)
        self._daemons: list[Daemon] = []

        # A daemon that is started on demand has no standard error, so reports go to files.
        self.env = {
            **{key: value for key, value in os.environ.items() if not OUTSIDE.search(key)},
            **_sanitizer_env(f"{SANITIZER_OPTIONS}:log_path={self.dir}/report"),
            "SYMD_SOCKET": str(self.socket),
            "SYMD_CACHE_DIR": str(self.cache_dir),
            "SYMD_STATE_DIR": str(self.state_dir),
            "XDG_CONFIG_HOME": str(self.dir / "config"),
        }

    def start_daemon(self, *args: Arg, wrapper: Sequence[Arg] = (), program: Path = SYMD) -> Daemon:
        """Starts `WRAPPER symd ARGS`, which looks for debug files only in `debug_dir` and ARGS."""
        argv = [*wrapper, program, "--debug-dir", self.debug_dir, *args]
        # The confined helpers cannot open a file for a report.
        env = self.env | _sanitizer_env(SANITIZER_OPTIONS)
        daemon = Daemon(argv, env, self.dir / f"symd-{len(self._daemons)}.log")
        self._daemons.append(daemon)
        wait_until(lambda: not daemon.running or is_listening(self.socket), "symd to listen")
        assert daemon.running, f"symd did not start:\n{daemon.log}"
        return daemon

    def run(self, *argv: Arg, env: Mapping[str, str] | None = None, **options: Any) -> Output:
        """process.run for one of our own programs; `env` adds to the sandbox's environment."""
        output = run(*argv, env={**self.env, **(env or {})}, **options)
        assert not SANITIZER_REPORT.search(output.stderr), output.stderr
        return output

    def part(self, hex_id: str, kind: str) -> Path:
        """The one file of a kind, such as "lines", that the cache holds for a module."""
        (path,) = self.cache_dir.glob(f"v1/*/{hex_id}/{kind}")
        return path

    def close(self) -> None:
        with ExitStack() as steps:
            steps.callback(shutil.rmtree, self.dir, ignore_errors=True)
            steps.callback(self._check_reports)
            steps.callback(self._stop_daemon_started_on_demand)
            for daemon in self._daemons:
                steps.callback(daemon.stop)

    def _stop_daemon_started_on_demand(self) -> None:
        if is_listening(self.socket):
            self.symctl("stop", status=None)

    def _check_reports(self) -> None:
        reports = "".join(decode(path.read_bytes()) for path in self.dir.glob("report.*"))
        assert not SANITIZER_REPORT.search(reports), reports

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
