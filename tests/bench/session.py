"""What the targets of one run share: the chosen binaries, their addresses and a warm daemon."""

import json
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

from support import corpus, elf
from support.corpus import Binary
from support.paths import BUILD
from support.process import Arg
from support.sandbox import Sandbox

ADDRESS_COUNT = 200_000
SEED = 1


def cold_sandbox(*daemon_args: Arg) -> Sandbox:
    """With an empty cache, and a running daemon that finds the corpus's debug files."""
    sandbox = Sandbox()
    sandbox.start_daemon("--debug-dir", corpus.DEBUG_DIR, *daemon_args)
    return sandbox


def address_file(binary: Binary) -> Path:
    """Seeded addresses in hex, one a line."""

    def make(path: Path) -> None:
        addresses = corpus.sample_addresses(elf.symbols(binary.debug_file), ADDRESS_COUNT, SEED)
        path.write_text(corpus.address_lines(addresses))

    return corpus.derived(f"addresses-{binary.build_id}-{ADDRESS_COUNT}-{SEED}", make)


def first_address(binary: Binary) -> str:
    with address_file(binary).open() as lines:
        return lines.readline().strip()


class Session(ExitStack):
    def __init__(self, binaries: list[Binary], repeats: int) -> None:
        super().__init__()
        self.binaries = binaries
        # How often to run what takes seconds. The best run counts, for symd and peer alike.
        self.repeats = repeats

    def only(self, *names: str) -> list[Binary]:
        """Those of these binaries that were chosen."""
        return [binary for binary in self.binaries if binary.name in names]

    @cached_property
    def warm(self) -> Sandbox:
        """Its daemon and cache last for the whole run."""
        return self.enter_context(cold_sandbox())

    def drive(self, driver: str, *args: Arg) -> Any:
        """Runs tests/bench/drivers/DRIVER.c against the warm daemon; returns the JSON it prints."""
        return json.loads(self.warm.run(BUILD / "bench" / driver, *args, timeout_s=900).stdout)

    def drive_beside_peer(self, driver: str, *args: Arg) -> Any:
        """For a driver that times its peer too: of several runs, that with the median ratio."""
        runs = [self.drive(driver, *args) for _ in range(2 * self.repeats - 1)]
        return sorted(runs, key=lambda run: float(run["ns"] / run["peer_ns"]))[len(runs) // 2]
