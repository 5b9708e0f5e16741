"""Checks the C includes against the table of folders in docs/architecture.md.

A folder may include its own headers, and those of the folders that its row names, which must come
before it. A folder without a row counts as part of its parent, whose row must mention it.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from support.process import run

ROOT = Path(__file__).resolve().parents[2]
PAGE = "docs/architecture.md"
ROW = re.compile(r"^\| `([\w/]+)` \|([^|]*)\|([^|]*)\|", re.MULTILINE)
INCLUDE = re.compile(r'^\s*#\s*include\s*(?:"|<(?=symd))(.+?)[">]', re.MULTILINE)
SEARCH_PATH = ("", "lib", "client", "client/include")


class Layers:
    def __init__(self, page: str) -> None:
        rows = ROW.findall(page.partition("\n## Folders")[2].partition("\n## ")[0])
        self._holds = {folder: holds for folder, holds, _ in rows}
        self._allowed = {folder: re.findall(r"`(.+?)`", names) for folder, _, names in rows}

    def _layer(self, file: Path) -> str:
        return next((str(up) for up in file.parents if str(up) in self._allowed), "")

    def check_table(self) -> Iterator[str]:
        order = list(self._allowed)
        for index, folder in enumerate(order):
            for other in set(self._allowed[folder]) - set(order[:index]):
                yield f"{PAGE}: {folder} names {other}, which does not come before it"

    def check_file(self, file: Path) -> Iterator[str]:
        layer = self._layer(file)
        if str(file.parent) != layer and f"`{file.parent.name}/`" not in self._holds.get(layer, ""):
            yield f"{PAGE}: the table of folders lacks {file.parent}"
            return
        for name in INCLUDE.findall((ROOT / file).read_text()):
            other = self._layer(_resolve(file, name))
            if other not in ("", layer, *self._allowed[layer]):
                yield f"{file}: includes {name}, but {layer} may not depend on {other}"


def _resolve(file: Path, name: str) -> Path:
    """A generated header counts as its .proto file."""
    name = name.replace(".pb-c.h", ".proto")
    candidates = ((ROOT / folder / name).resolve() for folder in (str(file.parent), *SEARCH_PATH))
    return next((path.relative_to(ROOT) for path in candidates if path.is_file()), Path())


def main() -> int:
    layers = Layers((ROOT / PAGE).read_text())
    listing = ("git", "ls-files", "--cached", "--others", "--exclude-standard")
    files = map(Path, run(*listing, "*.c", "*.h", ":!tests", cwd=ROOT).lines)
    faults = list(layers.check_table())
    faults += (
        fault for file in files if (ROOT / file).exists() for fault in layers.check_file(file)
    )
    for fault in dict.fromkeys(faults):
        print(fault)
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
