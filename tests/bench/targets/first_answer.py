"""A few addresses on an empty cache, beside readers that decode only the units that they need."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.measure import best_in_turns, seconds
from bench.session import Session, address_file
from bench.target import Row, Scale, target
from bench.targets.commands import cold_symctl, llvm_symbolizer_once
from bench.targets.lookups import gimli_program


@target(
    "T16",
    "the first answer; the faster of llvm-symbolizer and gimli",
    Scale.TIMES_AS_FAST,
    floor=1,
    goal=2,
)
def first_answer(session: Session) -> Iterator[Row]:
    for binary in session.binaries:
        for count in (1, 30):
            addresses = address_file(binary).read_text().split()[:count]
            with tempfile.NamedTemporaryFile() as file:
                Path(file.name).write_text("\n".join(addresses))
                ours, *peers = best_in_turns(
                    session.repeats,
                    partial(cold_symctl, "lookup", binary.path, *addresses),
                    partial(llvm_symbolizer_once, binary.path, *addresses),
                    partial(seconds, gimli_program(), binary.debug_file, file.name),
                )
            subject = f"{binary.name}, {count} address{'es' * (count > 1)}"
            yield Row(subject, ours * 1000, min(peers) * 1000, "ms")
