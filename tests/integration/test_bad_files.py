"""A damaged file costs what is damaged and no more, with a message that names the cause."""

import random
import re
import struct

import pytest

from support import elf, known


def program(flags=""):
    return known.program(f"-g {flags}")


def patched(original, target, offset, data):
    content = bytearray(original.read_bytes())
    content[offset : offset + len(data)] = data
    target.write_bytes(content)
    return target


def assert_still_serves(symctl):
    intact = program("-gdwarf-3")
    marks = known.marks(intact)
    assert known.look_up(symctl, intact, marks) == known.expected()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda _: b"", "empty|not an ELF"),
        (lambda _: b"#!/bin/sh\necho hello\n" * 10, "not an ELF"),
        (lambda data: data[:20], "cut short|truncated"),
        (lambda data: data[:100], "cut short|truncated"),
        (lambda data: data[: len(data) // 2], "cut short|truncated"),
    ],
    ids=["empty", "script", "half-a-header", "header-only", "first-half"],
)
def test_an_unusable_file_is_refused_by_name_and_cause(symctl, tmp_path, content, cause):
    file = tmp_path / "input"
    file.write_bytes(content(program().read_bytes()))
    output = symctl("lookup", file, "0x1000", status=1)
    assert str(file) in output.stderr
    assert re.search(cause, output.stderr.replace(str(file), ""))
    assert output.stdout == ""
    assert_still_serves(symctl)


@pytest.mark.parametrize(
    ("section", "offset", "data"),
    [
        (".debug_info", 4, b"\x63\x00"),
        (".debug_info", 8, b"\xff\xff\xff\x7f"),
        (".debug_info", 12, b"\xff\xff\xff\x7f"),
        (".debug_line", 4, b"\x63\x00"),
    ],
    ids=["unit-version", "abbreviation-offset", "first-entry", "line-version"],
)
def test_a_broken_unit_costs_only_itself(symctl, tmp_path, section, offset, data):
    """The first unit is main.c's."""
    start = elf.sections(program())[section].offset
    broken = patched(program(), tmp_path / "input", start + offset, data)
    marks = known.marks(program())
    got = known.look_up(symctl, broken, marks)

    assert got >= {entry for entry in known.expected() if entry[1][-1].file == "other.c"}
    assert known.physical(got) == known.physical(known.expected())
    assert re.search(r"\bunit\b", symctl("info", broken).stdout.replace(str(broken), ""))


@pytest.mark.parametrize(
    ("offset", "data", "cause"),
    [(0, struct.pack("<I", 77), "compress.*77"), (40, bytes(40), r"\.debug_info")],
    ids=["unknown-method", "damaged-stream"],
)
def test_unreadable_dwarf_leaves_the_symbols(symctl, tmp_path, offset, data, cause):
    packed = program("-gz")
    start = elf.sections(packed)[".debug_info"].offset
    broken = patched(packed, tmp_path / "input", start + offset, data)
    address = elf.symbol(packed, "deep").address

    output = symctl("lookup", "--json", broken, hex(address), status=None)
    assert '"function":"deep"' in output.stdout
    assert re.search(cause, output.stdout)
    assert re.search(cause, symctl("info", broken, status=None).stdout)


@pytest.mark.parametrize("seed", range(4))
def test_random_damage_never_crashes_or_hangs_the_indexer(symctl, tmp_path, seed):
    """Without a build id, each damaged copy is a new module."""
    original = program(f"-gdwarf-{4 + seed % 2} -Wl,--build-id=none")
    content, marks = original.read_bytes(), known.marks(original)
    sections = [s for s in elf.sections(original).values() if s.size and s.kind != "NOBITS"]
    headers = [range(16, 64), range(64, 512), range(len(content) - 1024, len(content))]
    regions = headers + [range(s.offset, s.offset + s.size) for s in sections if not s.address]
    generator = random.Random(seed)

    for attempt in range(12):
        damaged = bytearray(content)
        for _ in range(6):
            damaged[generator.choice(generator.choice(regions))] = generator.choice(
                [0, 0x7F, 0x80, 0xFF, generator.randrange(256)]
            )
        file = tmp_path / str(attempt)
        file.write_bytes(damaged)
        output = symctl("lookup", file, *map(hex, marks), status=None)
        assert output.status in (0, 1)
        assert not re.search(
            "signal|crash|time limit", (output.stdout + output.stderr).replace(str(file), "")
        )
    assert_still_serves(symctl)
