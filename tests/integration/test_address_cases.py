"""Small programs on which common symbolizers go wrong. Each make.sh says why.

A case builds `bin` and expect.tsv, whose rows hold an address, its physical function, and its
innermost file and line. `*` is anything, `??` is unknown and `a|b` are alternatives; where every
column has alternatives, they must be taken at the same position.
"""

from pathlib import Path

import pytest

from support.inputs import build
from support.paths import CASES

TOOLS = ["gcc", "g++", "ld.gold", "clang-22", "ld.lld-22", "llvm-dwp-22", "dwz", "xz"]
NAMES = sorted(script.parent.name for script in CASES.glob("addresses/*/make.sh"))


def matches(wanted, got):
    columns = [column.split("|") for column in wanted]
    if all(len(column) > 1 for column in columns):
        return got in zip(*columns, strict=True)
    return all(c == ["*"] or value in c for c, value in zip(columns, got, strict=True))


@pytest.mark.parametrize("name", NAMES)
def test_a_case_gets_its_known_answers(symctl, name):
    script = f"bash {name}/make.sh out && rm out/twin"
    built = build(script, CASES / "addresses", tools=TOOLS) / "out"
    rows = [line.split("\t") for line in (built / "expect.tsv").read_text().splitlines()]
    assert rows

    for flags in ([], ["--rpc"]):
        addresses = [int(row[0], 16) for row in rows]
        answers = symctl.lookup(built / "bin", addresses, "--no-demangle", *flags)
        for (address, *wanted), answer in zip(rows, answers, strict=True):
            frames = answer["frames"] or [{}]
            got = (
                frames[-1].get("function", "??"),
                Path(frames[0].get("file", "??")).name,
                str(frames[0].get("line", "??")),
            )
            assert matches(wanted, got), f"{address}: wanted {wanted}, got {answer}"
