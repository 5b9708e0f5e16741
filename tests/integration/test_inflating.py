"""Large compressed entries are converted while they are still being inflated."""

import pytest

from support import elf
from support.inputs import build

# Forty units of over 50 kB each. Function `f7` is on line 7 of its unit.
SCRIPT = """
    for i in $(seq 3000); do echo "struct s$i { int a; } ;"; done > types.h
    for i in $(seq 40); do
        printf '#include "types.h"\\n#line %d\\nint f%d(int n) { return n * %d; }\\n' $i $i $i >$i.c
    done
    gcc -O1 -g -fno-eliminate-unused-debug-types -shared -fPIC *.c -o plain
    objcopy --compress-debug-sections=zlib plain packed
"""


@pytest.fixture(scope="module")
def folder():
    built = build(SCRIPT, tools=["gcc"])
    assert elf.sections(built / "plain")[".debug_info"].size > 2 << 20
    return built


def look_up(symctl, folder, program):
    addresses = [elf.symbol(folder / "plain", f"f{i}").address for i in range(1, 41)]
    return symctl.lookup(program, addresses * 30)[:40]  # too many for an early answer


@pytest.mark.parametrize("threads", [1, 3])
def test_every_unit_is_converted(sandbox, folder, threads):
    sandbox.start_daemon("--threads", threads)
    answers = look_up(sandbox.symctl, folder, folder / "packed")
    assert [answer["frames"][0]["line"] for answer in answers] == list(range(1, 41))


@pytest.mark.parametrize("from_end", [1, 5000], ids=["checksum", "data"])
def test_damage_near_the_end_takes_back_every_unit(sandbox, folder, tmp_path, from_end):
    section = elf.sections(folder / "packed")[".debug_info"]
    data = bytearray((folder / "packed").read_bytes())
    data[section.offset + section.size - from_end] ^= 0x10
    (tmp_path / "damaged").write_bytes(data)

    sandbox.start_daemon("--threads", 2)
    for answer in look_up(sandbox.symctl, folder, tmp_path / "damaged"):
        assert "line" not in answer["frames"][0]
        assert answer["reason"] == ".debug_info has damaged zlib data"
