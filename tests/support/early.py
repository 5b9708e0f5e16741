"""Puts questions to the converter before it has converted any unit; see tests/early."""

import random
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from support import elf
from support.paths import BUILD
from support.process import run


def ask(files: Iterable[Path], questions: Iterable[Iterable[int]]) -> Counter[str]:
    """Counts the verdicts. The first file is the module; the others may be its side files."""
    lines = "".join(" ".join(map(hex, sorted(set(q)))) + "\n" for q in questions)
    output = run(BUILD / "tests/early_answers", *files, stdin=lines, timeout_s=600)
    return Counter(output.lines)


def draw_questions(symbols_from: Path, count: int = 60, seed: int = 1) -> list[list[int]]:
    """Single addresses at the edges of symbols and all over .text, and then all of them at once."""
    text = elf.sections(symbols_from)[".text"]
    inside = range(text.address, text.address + text.size)
    edges = {s.address + d for s in elf.symbols(symbols_from) for d in (0, s.size // 2, s.size)}
    rng = random.Random(seed)
    near = sorted(edge for edge in edges if edge in inside)
    addresses = [0, *rng.sample(near, min(count, len(near))), *rng.choices(inside, k=count // 3)]
    return [*([address] for address in addresses), addresses]


def beside(program: Path) -> list[Path]:
    """The program, and all that could be its side files."""
    others = [p for p in sorted(program.parent.rglob("*")) if p.is_file() and p != program]
    return [program, *(p for p in others if p.suffix in (".dwo", ".dwp", ".dwz", ".debug"))]
