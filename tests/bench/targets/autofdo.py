"""Making an AutoFDO profile, beside llvm-profgen."""

import random
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from bench.measure import seconds
from bench.session import SEED, Session
from bench.target import Row, Scale, target
from support import corpus, elf
from support.autofdo import OBJDUMP, Pair, profgen_command, samples_text
from support.corpus import Binary
from support.paths import SYMCTL
from support.process import Arg, need, run

FUNCTION_COUNT = 5000
# An instruction's address; whether it branches; and where to, if it says.
INSTRUCTION = re.compile(r"^ *(\w+): +\t(?:(j|call|ret)\w*(?:\t0x(\w+))?)?", re.MULTILINE)


def samples_file(binary: Binary) -> Path:
    """A count for each run of instructions up to a branch, in functions that are drawn by size."""

    def make(path: Path) -> None:
        need(OBJDUMP)
        listing = run(OBJDUMP, "-d", "--no-show-raw-insn", binary.path, timeout_s=900).stdout
        code = [(int(at, 16), kind, to) for at, kind, to in INSTRUCTION.findall(listing)]
        sizes = {s.address: s.size for s in elf.symbols(binary.debug_file) if s.kind == "FUNC"}
        generator = random.Random(SEED)
        ranges: Counter[Pair] = Counter()
        branches: Counter[Pair] = Counter()
        for entry in generator.choices(list(sizes), list(sizes.values()), k=FUNCTION_COUNT):
            body = code[bisect_left(code, (entry,)) : bisect_left(code, (entry + sizes[entry],))]
            first = None
            for address, kind, to in body:
                first = first or address
                if kind:
                    count = int(generator.paretovariate(0.7))
                    ranges[first, address] += count
                    branches.update({(address, int(to, 16)): count} if to else {})
                    first = None
        path.write_text(samples_text(ranges, branches))

    return corpus.derived(f"ranges-{binary.build_id}-{FUNCTION_COUNT}-{SEED}", make)


@target("AutoFDO", "warm create; llvm-profgen", Scale.TIMES_AS_FAST, floor=5, goal=20)
def create(session: Session) -> Iterator[Row]:
    for binary in session.only("libjvm"):
        samples = samples_file(binary)
        argv: list[Arg] = [
            SYMCTL,
            "autofdo",
            "create",
            "--binary",
            binary.path,
            "--ranges",
            samples,
        ]
        ours = min(seconds(*argv, env=session.warm.env) for _ in range(1 + 3))
        profgen = (*profgen_command(binary.path, samples), f"--debug-binary={binary.debug_file}")
        peer = min(seconds(*profgen) for _ in range(session.repeats))
        yield Row(binary.name, ours, peer, "s")
