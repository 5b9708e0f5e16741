"""Checks the C includes against the table of folders in docs/architecture.md.

A folder may include its own headers, and those of the folders that its row names, which must come
before it. A row may name a whole tree, as `lib`. No .c/.h pairs may include one another in a
circle, no two structs may share a name, and no folder may be crowded.
"""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from support.process import run

ROOT = Path(__file__).resolve().parents[2]
PAGE = "docs/architecture.md"
ROW = re.compile(r"^\| `([\w/]+)` \|[^|]*\|([^|]*)\|", re.MULTILINE)
INCLUDE = re.compile(r'^\s*#\s*include\s*(?:"|<(?=symd))(.+?)[">]', re.MULTILINE)
STRUCT = re.compile(r"^struct (\w+) \{", re.MULTILINE)
SEARCH_PATH = ("", "lib", "client", "client/include")
MOST_FILES_IN_A_FOLDER = 32


def allowed_folders(page: str) -> dict[Path, set[Path]]:
    """For each folder, those above it in the table that lie in a tree that its row names."""
    allowed: dict[Path, set[Path]] = {}
    for folder, names in ROW.findall(page.partition("\n## Folders")[2].partition("\n## ")[0]):
        trees = re.findall(r"`(.+?)`", names)
        above = {other for other in allowed if any(map(other.is_relative_to, trees))}
        allowed[Path(folder)] = above | {Path(folder)}
    return allowed


def included_files(file: Path) -> Iterator[Path]:
    """A generated header counts as its .proto file."""
    for name in INCLUDE.findall((ROOT / file).read_text()):
        source = name.replace(".pb-c.h", ".proto")
        paths = (ROOT / folder / source for folder in (str(file.parent), *SEARCH_PATH))
        found = next((path for path in paths if path.is_file()), None)
        if found:
            yield found.resolve().relative_to(ROOT)


def check_order(files: list[Path]) -> Iterator[str]:
    allowed = allowed_folders((ROOT / PAGE).read_text())
    for file in files:
        if file.parent not in allowed:
            yield f"{PAGE}: the table of folders lacks {file.parent}"
            continue
        for other in included_files(file):
            if other.parent not in allowed[file.parent]:
                yield f"{file}: {file.parent} may not include {other}"


def check_circles(files: list[Path]) -> Iterator[str]:
    uses: dict[Path, set[Path]] = defaultdict(set)
    for file in files:
        pair = file.with_suffix("")
        uses[pair] |= {other.with_suffix("") for other in included_files(file)} - {pair}
    try:
        TopologicalSorter(uses).prepare()
    except CycleError as circle:
        yield f"these include one another in a circle: {', '.join(map(str, circle.args[1][1:]))}"


def check_struct_names(files: list[Path]) -> Iterator[str]:
    homes = defaultdict(list)
    for file in files:
        for name in STRUCT.findall((ROOT / file).read_text()):
            homes[name].append(str(file))
    for name, paths in homes.items():
        if len(paths) > 1:
            yield f"struct {name} is defined more than once: {', '.join(paths)}"


def check_crowding(files: list[Path]) -> Iterator[str]:
    for folder, count in Counter(file.parent for file in files).items():
        if count > MOST_FILES_IN_A_FOLDER:
            yield f"{folder} has {count} C files; split it"


def main() -> int:
    listing = ("git", "ls-files", "--cached", "--others", "--exclude-standard")
    listed = map(Path, run(*listing, "*.c", "*.h", ":!tests", cwd=ROOT).lines)
    files = [file for file in listed if (ROOT / file).is_file() and not (ROOT / file).is_symlink()]
    checks = (check_order, check_circles, check_struct_names, check_crowding)
    faults = [fault for check in checks for fault in check(files)]
    for fault in dict.fromkeys(faults):
        print(fault)
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
