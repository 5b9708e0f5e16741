"""Builds the files that tests look into.

Results are kept in build-inputs/, under a hash of the script, the sources and the tools, so that
test files that run at once and the runs of different presets build each one once. Treat a result
as read-only, and copy it to change it.
"""

import fcntl
import hashlib
import shlex
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from support.paths import FIXTURES, ROOT
from support.process import need, run

CACHE = (ROOT / "build-inputs").resolve()

# A file or folder, by default under tests/fixtures; or the texts of files by their names.
Source = str | Path | Mapping[str, str]


def _read(source: Source) -> dict[str, bytes]:
    if isinstance(source, Mapping):
        return {name: text.encode() for name, text in source.items()}
    path = FIXTURES / source
    if not path.is_dir():
        return {path.name: path.read_bytes()}
    files = (file for file in path.rglob("*") if file.is_file())
    return {str(file.relative_to(path)): file.read_bytes() for file in files}


def build(script: str, *sources: Source, tools: Iterable[str] = ()) -> Path:
    """Runs a bash script in a folder that holds the sources, and returns the folder.

    A source that is a folder gives its contents. A missing one of `tools` skips the test.
    """
    files = {name: data for source in sources for name, data in _read(source).items()}
    versions = [(str(tool), tool.stat().st_mtime_ns) for tool in need(*tools)]
    key = hashlib.sha256(repr((script, sorted(files.items()), versions)).encode()).hexdigest()[:16]
    folder = CACHE / key

    CACHE.mkdir(exist_ok=True)
    with (CACHE / f"{key}.state").open("a") as state:
        fcntl.flock(state, fcntl.LOCK_EX)
        if state.seek(0, 2) == 0 or not folder.exists():
            _build_in(folder, script, files)
            state.write("built\n")
    return folder


def _build_in(folder: Path, script: str, files: Mapping[str, bytes]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    run("bash", "-euo", "pipefail", "-c", script, cwd=folder, timeout_s=600)


def compile_program(*sources: Source, flags: str = "-O2 -g", compiler: str = "gcc") -> Path:
    """Compiles and links the sources into a file named `program`, with the sources beside it."""
    names = [name for source in sources for name in _read(source)]
    units = shlex.join(name for name in names if name.endswith((".c", ".cc", ".S", ".s")))
    return build(f"{compiler} {units} {flags} -o program", *sources, tools=[compiler]) / "program"
