"""Ways to catch the daemon at an awkward moment, and to see what it holds."""

import fcntl
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from support.paths import HELPERS, SYMD
from support.process import need
from support.sandbox import Sandbox

INDEXER = shlex.quote(str(HELPERS / "symd-index"))


@contextmanager
def jobs_held_up(sandbox: Sandbox) -> Iterator[None]:
    """Holds the lock of every part, as other daemons would that were building them all."""
    path = sandbox.cache_dir / "v1/lock"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        yield


def symd_with_indexer(sandbox: Sandbox, script: str) -> Path:
    """A copy of symd whose indexer is this script."""
    program = sandbox.dir / "prefix/bin/symd"
    indexer = sandbox.dir / "prefix/libexec/symd/symd-index"
    for path in (program, indexer):
        path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(SYMD, program)
    indexer.write_text(script)
    indexer.chmod(0o755)
    return program


class Saboteur:
    """A symd whose next indexer runs under strace, which injects a fault into one system call."""

    def __init__(self, sandbox: Sandbox) -> None:
        (strace,) = need("strace")
        self._order = sandbox.dir / "injection"
        self._trace = sandbox.dir / "trace"
        script = f"""#!/bin/sh
            [ -s {self._order} ] || exec {INDEXER} "$@"
            read -r injection < {self._order}
            : > {self._order}
            exec {strace} -D -f -qq -o {self._trace} -e inject="$injection" {INDEXER} "$@"
            """
        self.program = symd_with_indexer(sandbox, script)

    def inject(self, injection: str) -> None:
        """Such as "write:signal=KILL:when=2"."""
        self._trace.unlink(missing_ok=True)
        self._order.write_text(f"{injection}\n")

    @property
    def trace(self) -> str:
        return self._trace.read_text() if self._trace.exists() else ""

    def has_stopped_the_indexer(self) -> bool:
        return "stopped by SIGSTOP" in self.trace


def children(pid: int) -> list[int]:
    found = []
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(FileNotFoundError, ProcessLookupError):
            found += [int(child) for child in path.read_text().split()]
    return found


def is_alive(pid: int) -> bool:
    """A zombie is not."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        return False


def descriptor_count(pid: int) -> int:
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))


def disk_use(folder: Path) -> int:
    """Of the parts and their folders, while the daemon may be deleting some."""
    total = 0
    for pattern in ("v1/*/*", "v1/*/*/*"):
        with suppress(FileNotFoundError):
            for path in folder.glob(pattern):
                with suppress(FileNotFoundError):
                    total += path.stat().st_blocks * 512
    return total


def with_mounts(script: str, *, as_root: bool = False) -> list[str]:
    """A wrapper that first runs a shell script, whose mounts no other process sees."""
    need("unshare")
    unshare = ["unshare", "--mount", *([] if as_root else ["--map-root-user"])]
    return [*unshare, "sh", "-c", f'{script}; exec "$@"', "sh"]
