"""Removes a binary's CFI, and compares the rules that symd derives with it at every instruction.

objdump finds the instructions and readelf reads the CFI. Where the two rules count the CFA from
different registers, they are compared by where they say the frame pointer is saved.
"""

import json
import re
import struct
import subprocess
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from support import elf
from support.process import need
from support.sandbox import Sandbox

REQUIRED_RIGHT = 0.9
ALLOWED_WRONG = 0.001

# The CFA, and how far from it each register is saved: None if it is lost, absent if unchanged.
Rule = tuple[str, tuple[tuple[str, int | None], ...]]
OUTERMOST: Rule = ("outermost", ())


@dataclass(frozen=True)
class Machine:
    objdump: str
    call: bytes
    sp: str
    fp: str  # empty if it does not point to where it is saved
    return_register: str
    preserved: str


MACHINES = {
    62: Machine(
        "objdump", rb"(?:bnd |notrack |addr32 )?call", "rsp", "rbp", "rip", "rbx|rbp|r1[2-5]|rip"
    ),
    183: Machine("aarch64-linux-gnu-objdump", rb"blr?\s", "sp", "x29", "x30", r"x19|x2\d|x30"),
    40: Machine("arm-linux-gnueabihf-objdump", rb"blx?\s", "sp", "", "lr", r"r[4-9]|r1[01]|lr"),
}


@dataclass
class Tally:
    """How many instructions and calls got each verdict, and where."""

    instructions: Counter[str] = field(default_factory=Counter)
    calls: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def share_of_calls(self, *verdicts: str) -> float:
        return sum(self.calls[verdict] for verdict in verdicts) / max(self.calls.total(), 1)

    @property
    def passes(self) -> bool:
        right = self.share_of_calls("right", "wrong register", "lost register")
        return right >= REQUIRED_RIGHT and self.share_of_calls("wrong") <= ALLOWED_WRONG


def output_of(*argv: str | Path) -> bytes:
    need(str(argv[0]))
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE).stdout


def remove_cfi(path: Path, copy: Path) -> None:
    """Empties the tables where they lie, so that nothing moves."""
    data = bytearray(path.read_bytes())
    for name, section in elf.sections(path).items():
        if name in (".eh_frame", ".eh_frame_hdr", ".debug_frame"):
            data[section.offset : section.offset + section.size] = bytes(section.size)
    copy.write_bytes(data)


def list_instructions(path: Path, machine: Machine) -> tuple[list[int], list[int]]:
    """The addresses of all that is not padding, and of the calls."""
    text = output_of(machine.objdump, "-d", "--no-show-raw-insn", "-j", ".text", path)
    patterns = (rb"(?!(?:data16 |cs )*nop|xchg +%ax,%ax|int3|udf|\.)", machine.call)
    every, calls = (
        [int(address, 16) for address in re.findall(rb"\n *([0-9a-f]+):\t" + pattern, text)]
        for pattern in patterns
    )
    return every, calls


def cfi_rows(path: Path, machine: Machine) -> Iterator[tuple[int, int, Rule]]:
    @cache
    def parse(header: str, row: str) -> Rule:
        names = [machine.return_register if name == "ra" else name for name in header.split()[2:]]
        cfa, *cells = (
            re.sub(r" \(\w+\)", "", row).replace("r13+", "sp+", machine is MACHINES[40]).split()
        )
        saved = zip(names, cells, strict=True)
        if machine.sp == "rsp" and cells[-1:] == ["u"]:
            return OUTERMOST
        return cfa, tuple((name, int(cell[1:])) for name, cell in saved if cell[0] == "c")

    initial: dict[str, Rule] = {}
    text = output_of("readelf", "--debug-dump=frames-interp,no-follow-links", path).decode()
    for record in text.split("\n\n"):
        title, *lines = record.strip("\n").split("\n")
        cells = (line.split(maxsplit=1) for line in lines[1:])
        rows = [(int(start, 16), parse(lines[0], row)) for start, row in cells]
        if " CIE" in title and rows:
            initial[title[:8]] = rows[-1][1]
        elif fde := re.search(r"FDE cie=(\w+) pc=(\w+)\.\.(\w+)", title):
            rows = rows or [(int(fde[2], 16), initial[fde[1]])]
            ends = [start for start, _ in rows[1:]] + [int(fde[3], 16)]
            yield from ((start, end, rule) for (start, rule), end in zip(rows, ends, strict=True))


def derived_rows(
    sandbox: Sandbox, path: Path, starts: list[int], every: list[int]
) -> list[tuple[int, int, Rule | None]]:
    """Asks about `starts`, and then about each instruction that no answer has covered yet."""

    @cache
    def parse(text: str) -> Rule | None:
        if not text:
            return None
        rule = json.loads(text)
        if rule["registers"].get(rule["return_register"]) == "undefined":
            return OUTERMOST
        offsets = {
            name: re.fullmatch(r"\[cfa([-+]\d+)\]", how) for name, how in rule["registers"].items()
        }
        cfa = rule["cfa"] + "+0" * rule["cfa"].isalnum()
        return cfa, tuple(
            (name, int(found[1]) if found else None) for name, found in offsets.items()
        )

    rows: dict[int, tuple[int, int, Rule | None]] = {}
    while starts:
        asked = "".join(f"{address:x}\n" for address in starts)
        text = sandbox.symctl("rules", "--json", path, stdin=asked, timeout_s=600).stdout
        for start, end, rule in re.findall(
            r'"start":"(\w+)","end":"(\w+)"(?:,"rule":(.*))?}', text
        ):
            rows[int(start, 16)] = (int(start, 16), int(end, 16), parse(rule))
        ordered = sorted(rows)
        holes = zip([0] + [rows[start][1] for start in ordered], [*ordered, 1 << 64], strict=True)
        starts = [
            a
            for low, high in holes
            if low < high
            for a in every[bisect_left(every, low) : bisect_left(every, high)]
        ]
    return [rows[start] for start in sorted(rows)]


@cache
def judge(machine: Machine, theirs: Rule, ours: Rule | None) -> str:
    if ours is None:
        return "no rule"
    if OUTERMOST in (theirs, ours):
        return "right" if theirs == ours else "wrong"
    (their_cfa, their_slots), (our_cfa, our_slots) = (
        (theirs[0], dict(theirs[1])),
        (ours[0], dict(ours[1])),
    )
    if our_cfa != their_cfa:
        bases = {re.split(r"[-+]", cfa)[0] for cfa in (our_cfa, their_cfa)}
        if len(bases) == 1:
            return "wrong"
        if bases != {machine.sp, machine.fp}:
            return "not comparable"
        from_fp = next(cfa for cfa in (our_cfa, their_cfa) if cfa.startswith(machine.fp))
        slot = (their_slots if from_fp == our_cfa else our_slots).get(machine.fp)
        if slot is None:
            return "not comparable"
        if from_fp != f"{machine.fp}+{-slot}":
            return "wrong"

    # CFI may be late to say that a register is saved or restored, but not at a call.
    names = [name for name in their_slots | our_slots if re.fullmatch(machine.preserved, name)]
    if any(our_slots.get(name, 0) is None for name in names):
        return "lost register"
    if any(our_slots.get(name) != their_slots[name] for name in names if name in their_slots):
        return "wrong register"
    return "right"


def compare_rules(sandbox: Sandbox, path: Path) -> Tally:
    with path.open("rb") as file:
        machine = MACHINES[struct.unpack("<18xH", file.read(20))[0]]
    copy = sandbox.dir / f"{path.name}.without-cfi"
    remove_cfi(path, copy)
    every, calls = list_instructions(path, machine)
    theirs = sorted(cfi_rows(path, machine))
    ours = derived_rows(sandbox, copy, [start for start, _, _ in theirs], every)

    tally = Tally()
    ends = [end for _, end, _ in ours]
    for start, end, their_rule in theirs:
        index = bisect_left(ends, start + 1)
        while index < len(ours) and ours[index][0] < end:
            low, high, our_rule = max(start, ours[index][0]), min(end, ends[index]), ours[index][2]
            index += 1
            verdict = judge(machine, their_rule, our_rule)
            first = bisect_left(every, low)
            count = bisect_left(every, high, first) - first
            call_count = bisect_left(calls, high) - bisect_left(calls, low)
            if verdict == "wrong register" and not call_count:
                verdict = "right"
            tally.instructions[verdict] += count
            tally.calls[verdict] += call_count
            if count and verdict != "right":
                tally.examples[verdict].append(
                    f"{every[first]:#x}, {call_count} calls: CFI {their_rule}, symd {our_rule}"
                )
    return tally


def report(path: Path, example_count: int) -> bool:
    with Sandbox() as sandbox:
        sandbox.start_daemon()
        tally = compare_rules(sandbox, path)
    total = tally.instructions.total()
    print(f"{path.name}: {tally.calls.total():,} calls, {total:,} instructions")
    for verdict, count in (+tally.instructions).most_common():
        of_calls, of_all = tally.share_of_calls(verdict), count / total
        print(f"  {of_calls:8.3%} of calls, {of_all:8.3%} of instructions: {verdict}")
        examples = tally.examples[verdict]
        for example in examples[:: max(len(examples) // max(example_count, 1), 1)][:example_count]:
            print(f"      {example}")
    return tally.passes
