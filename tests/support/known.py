"""The program in tests/fixtures/known, and the right answers as its source text gives them."""

import re
import struct
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from support import elf
from support.inputs import compile_program
from support.paths import FIXTURES
from support.process import Arg
from support.sandbox import Symctl

SOURCES = FIXTURES / "known"
FLAGS = "-O2 -ffreestanding -nostdlib -Wl,--build-id,-e,start"

# For each copy of a marker, the functions that it is in, innermost first.
CHAINS = [
    (1, ["innermost", "middle", "deep"]),
    (1, ["innermost", "middle", "elsewhere"]),
    (2, ["middle", "deep"]),
    (2, ["middle", "elsewhere"]),
    (3, ["repeated", "twice"]),
    (4, ["deep"]),
    (5, ["recover", "two_parts"]),
    (6, ["two_parts"]),
    (7, ["start"]),
    (9, ["elsewhere"]),
]


class Frame(NamedTuple):
    function: str
    file: str
    line: int
    column: int
    start_line: int


Chain = tuple[Frame, ...]


def _places(function: str, text: str) -> Iterator[Frame]:
    """Where the body of a function holds some text."""
    for file in SOURCES.iterdir():
        source = file.read_text()
        for body in re.finditer(rf"^\w.* {function}\(void\)\n{{\n(.*\n)*?}}", source, re.MULTILINE):
            start_line = source.count("\n", 0, body.start()) + 1
            for number, line in enumerate(body[0].splitlines(), start_line):
                if text in line:
                    yield Frame(function, file.name, number, line.index(text) + 1, start_line)


def expected(*, lto: bool = False) -> set[tuple[int, Chain]]:
    across = (8, ["beside", "across", "start"]) if lto else (8, ["beside", "across"])
    answers = set()
    for mark, functions in [*CHAINS, across]:
        texts = [f"MARK({mark})", *(f"{callee}();" for callee in functions)]
        answers |= {(mark, chain) for chain in product(*map(_places, functions, texts))}
    return answers


def marks(program: Path) -> dict[int, int]:
    """The number of the marker at each address."""
    data = program.read_bytes()
    section = elf.sections(program)[".marks"]
    layout = "<II" if data[5] == 1 else ">II"  # EI_DATA
    pairs = struct.iter_unpack(layout, data[section.offset : section.offset + section.size])
    return {address: number for number, address in pairs}


def chain(answer: dict[str, Any]) -> Chain:
    return tuple(
        Frame(
            frame.get("function", ""),
            Path(frame.get("file", "")).name,
            *(frame.get(field, 0) for field in ("line", "column", "start_line")),
        )
        for frame in answer["frames"]
    )


def found(marked: dict[int, int], answers: list[Any]) -> set[tuple[int, Chain]]:
    """Answers to the marked addresses, in the form of `expected`."""
    return set(zip(marked.values(), map(chain, answers), strict=True))


def physical(answers: set[tuple[int, Chain]]) -> set[tuple[int, str]]:
    """Of each answer, only what a symbol table can give."""
    return {
        (mark, frames[-1].function.removesuffix(".cold") if frames else "")
        for mark, frames in answers
    }


def look_up(
    symctl: Symctl, module: Arg, marked: dict[int, int], *flags: Arg
) -> set[tuple[int, Chain]]:
    return found(marked, symctl.lookup(module, marked, *flags))


def program(flags: str = "-g", compiler: str = "gcc") -> Path:
    return compile_program(SOURCES, flags=f"{FLAGS} {flags}", compiler=compiler)
