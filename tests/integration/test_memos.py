"""A mapped client remembers answers and unwind rules between calls, and forgets them in time."""

import pytest

from support import known
from support.inputs import build
from support.paths import BUILD

SCRIPT = f"""
gcc {known.FLAGS} -g main.c other.c -o full
objcopy --strip-all -R .eh_frame -R .eh_frame_hdr full thin
gcc {known.FLAGS} -g -O0 main.c other.c -o one
gcc {known.FLAGS} -g -O1 other.c main.c -o other
"""


@pytest.mark.parametrize(
    "check", ["changes 1", "changes 2", "changes 3", "many", "recheck", "threads"]
)
def test_what_is_remembered_never_shows(sandbox, daemon, check):
    built = build(SCRIPT, known.SOURCES, tools=["gcc", "objcopy"])
    files = [built / name for name in ("thin", "full", "one", "other")]
    sandbox.run(BUILD / "tests/memos", *check.split(), *files)
