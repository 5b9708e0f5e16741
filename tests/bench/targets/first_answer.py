"""One address, cold. symd converts all of the DWARF for it, and these peers read one unit."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.measure import seconds
from bench.session import Session, first_address
from bench.target import Row, Scale, target
from bench.targets.commands import llvm_symbolizer
from bench.targets.conversion import costs
from bench.targets.lookups import gimli_program


@target("First", "one address, cold; llvm-symbolizer", Scale.TIMES_AS_FAST)
def beside_llvm(session: Session) -> Iterator[Row]:
    for binary in session.binaries:
        peer = llvm_symbolizer(binary.path, first_address(binary), runs=session.repeats)
        yield Row(binary.name, costs(binary, session.repeats)[0].seconds, peer, "s")


@target("First", "one address, cold; gimli", Scale.TIMES_AS_FAST)
def beside_gimli(session: Session) -> Iterator[Row]:
    for binary in session.binaries:
        with tempfile.NamedTemporaryFile() as addresses:
            Path(addresses.name).write_text(first_address(binary))
            argv = (gimli_program(), binary.debug_file, Path(addresses.name))
            peer = min(seconds(*argv) for _ in range(session.repeats))
        yield Row(binary.name, costs(binary, session.repeats)[0].seconds, peer, "s")
