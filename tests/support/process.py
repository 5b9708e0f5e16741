"""Running programs, and noticing when one fails or a sanitizer reports on it."""

import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from unittest import SkipTest

Arg = str | Path | int

SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|FATAL): \w+Sanitizer|: runtime error: ")


class MissingToolError(SkipTest):
    """pytest reports the test that raises this as skipped."""


def need(*tools: str) -> list[Path]:
    """Finds each tool: a program on PATH, or any file by its absolute path."""
    found = []
    for tool in tools:
        path = tool if Path(tool).is_absolute() else shutil.which(tool)
        if not path or not Path(path).exists():
            raise MissingToolError(f"{tool} is not installed")
        found.append(Path(path))
    return found


def decode(data: bytes) -> str:
    """Keeps line ends and bytes that are not UTF-8 as they are."""
    return data.decode(errors="surrogateescape")


@dataclass(frozen=True)
class Output:
    status: int
    raw: bytes
    stderr: str

    @property
    def stdout(self) -> str:
        return decode(self.raw)

    @property
    def lines(self) -> list[str]:
        return [decode(line) for line in self.raw.splitlines()]


def run(
    *argv: Arg,
    stdin: str | bytes = b"",
    status: int | None = 0,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    timeout_s: float = 120,
) -> Output:
    """Runs a program to its end, which must be with `status` unless that is None."""
    words = [str(arg) for arg in argv]
    data = stdin.encode(errors="surrogateescape") if isinstance(stdin, str) else stdin
    done = subprocess.run(
        words, input=data, capture_output=True, env=env, cwd=cwd, timeout=timeout_s, check=False
    )
    output = Output(done.returncode, done.stdout, decode(done.stderr))
    if status not in (None, output.status):
        command = shlex.join(words)[:2000]
        raise AssertionError(f"{command}\nexited {output.status}, not {status}:\n{output.stderr}")
    return output
