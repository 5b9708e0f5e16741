"""The time and memory that whole programs take."""

import os
import re
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

from support.process import Arg


def seconds(*argv: Arg, stdin: Path | None = None, env: Mapping[str, str] | None = None) -> float:
    """From the start of a program to its end. Its output is thrown away."""
    words = [str(arg) for arg in argv]
    files = [
        (os.POSIX_SPAWN_OPEN, 0, str(stdin or os.devnull), os.O_RDONLY, 0),
        (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
    ]
    environment = dict(env or os.environ)
    started = time.perf_counter()
    _, status = os.waitpid(os.posix_spawnp(words[0], words, environment, file_actions=files), 0)
    elapsed = time.perf_counter() - started
    if status:
        raise ChildProcessError(f"{' '.join(words)} failed with wait status {status:#x}")
    return elapsed


def best_in_turns(rounds: int, *works: Callable[[], float]) -> list[float]:
    """The least cost of each work. Taking turns lets all meet the same moods of the machine."""
    costs = [[work() for work in works] for _ in range(rounds)]
    return [min(each) for each in zip(*costs, strict=True)]


def memory_mb(pid: int, field: str) -> float:
    """A field of /proc/PID/status, such as RssAnon; 0 for a process that has ended."""
    with suppress(FileNotFoundError, ProcessLookupError):
        found = re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
        return int(found[1]) * 1024 / 1e6 if found else 0
    return 0


def descendants(pid: int) -> list[int]:
    children = []
    with suppress(FileNotFoundError, ProcessLookupError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            children += [int(word) for word in (task / "children").read_text().split()]
    return [process for child in children for process in (child, *descendants(child))]


class PeakMemory:
    """Watches the processes that this one has started, and theirs, but for those in `ignored`.

    `mb` is the highest sum of the resident high-water marks of those that were alive together.
    """

    def __init__(self, ignored: list[int]) -> None:
        self.mb = 0.0
        self._ignored = set(ignored)
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch)

    def _watch(self) -> None:
        while not self._done.wait(0.02):
            watched = set(descendants(os.getpid())) - self._ignored
            self.mb = max(self.mb, sum(memory_mb(pid, "VmHWM") for pid in watched))

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
