"""llvm-symbolizer's answers, and how ours differ from them."""

import json
import posixpath
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from support import elf
from support.process import Arg, need, run

LLVM_SYMBOLIZER = "llvm-symbolizer-22"
LLD = "ld.lld-22"

Frame = Mapping[str, Any]

_FIELDS = {
    "FunctionName": "function",
    "FileName": "file",
    "Line": "line",
    "Column": "column",
    "Discriminator": "discriminator",
    "StartLine": "start_line",
}

# Differences of these kinds leave the inline chain, with its files, lines and columns, the same.
MINOR = ("physical function", "discriminator", "start_line")


def llvm_frames(path: Path, addresses: Iterable[int], *flags: Arg) -> list[list[Frame]]:
    """The frames of each address, in the form of `symctl lookup --json --no-demangle`."""
    need(LLVM_SYMBOLIZER)
    output = run(
        *(LLVM_SYMBOLIZER, "--output-style=JSON", "--no-demangle", "--no-debuginfod", *flags),
        f"--obj={path}",
        stdin="".join(f"{address:#x}\n" for address in addresses),
        timeout_s=3600,
    )
    return [
        [
            {ours: frame[theirs] for theirs, ours in _FIELDS.items() if frame.get(theirs)}
            for frame in json.loads(line).get("Symbol", [])
        ]
        for line in output.lines
    ]


def link_and_sample(
    module: Path, linked: Path, count: int
) -> tuple[list[elf.Symbol], list[str], list[int]]:
    """llvm-symbolizer confuses the sections of a relocatable file, so it gets that file linked.

    Returns the symbols there, and seeded places both as NAME+0x1a and as addresses there.
    """
    need(LLD)
    options = ("--unresolved-symbols=ignore-all", "--noinhibit-exec", "--no-relax", "--entry=0")
    run(LLD, *options, "--discard-locals", module, "-o", linked)
    symbols = elf.symbols(linked)
    uses = Counter(symbol.name for symbol in symbols)
    own = {symbol.name for symbol in elf.symbols(module)}
    functions = [
        s for s in symbols if s.kind == "FUNC" and s.size and uses[s.name] == 1 and s.name in own
    ]

    generator = random.Random(1)
    chosen = generator.choices(functions, [f.size for f in functions], k=count) if functions else []
    places = [(function, generator.randrange(function.size)) for function in chosen]
    return (
        symbols,
        [f"{function.name}+{offset:#x}" for function, offset in places],
        [function.address + offset for function, offset in places],
    )


def has_line(frames: list[Frame]) -> bool:
    return bool(frames and frames[0].get("line"))


class Judge:
    """Names the difference between two answers for one binary."""

    def __init__(self, symbols: list[elf.Symbol]) -> None:
        self._starts: defaultdict[str, set[int]] = defaultdict(set)
        for symbol in symbols:
            self._starts[_unversioned(symbol.name)].add(symbol.address)

    def difference(self, answer: Mapping[str, Any], theirs: list[Frame]) -> str | None:
        ours = answer["frames"]
        if not has_line(theirs):
            if has_line(ours):
                return "only symd has a line"
            return None if self._same_function(answer, theirs) else "physical function"
        if not has_line(ours):
            return "only llvm has a line"
        if len(ours) != len(theirs):
            return "symd has more frames" if len(ours) > len(theirs) else "llvm has more frames"

        for field in ("line", "column", "file"):
            if _column(ours, field) != _column(theirs, field):
                return (
                    field
                    if _column(ours[:1], field) != _column(theirs[:1], field)
                    else f"call {field}"
                )
        if _column(ours[:-1], "function") != _column(theirs[:-1], "function"):
            return "inlined function"
        if not self._same_function(answer, theirs):
            return "physical function"
        fields = ("discriminator", "start_line")
        return next((f for f in fields if _column(ours, f) != _column(theirs, f)), None)

    def _same_function(self, answer: Mapping[str, Any], theirs: list[Frame]) -> bool:
        """llvm-symbolizer names the physical frame by any symbol at that address, not by DWARF."""
        name = _unversioned(theirs[-1].get("function", "")) if theirs else ""
        ours = answer["frames"][-1].get("function", "") if answer["frames"] else ""
        symbol = answer.get("symbol", {}).get("name", "")
        return name == ours or bool(self._starts[name] & self._starts[symbol])


def _unversioned(name: str) -> str:
    return name.partition("@")[0]


def _column(frames: list[Frame], field: str) -> list[Any]:
    if field == "file":
        return [posixpath.normpath(frame.get(field, "")) for frame in frames]
    return [frame.get(field) for frame in frames]


def describe(frames: list[Frame]) -> list[str]:
    return [
        f"{frame.get('function', '??')[:90]} {frame.get('file', '??')}"
        f":{frame.get('line', 0)}:{frame.get('column', 0)}"
        f" discriminator {frame.get('discriminator', 0)}, declared at {frame.get('start_line', 0)}"
        for frame in frames
    ]
