"""Breakpad's own tools, which `./dev test --all` and `./dev bench` install."""

import shutil
import uuid
from pathlib import Path

from support.corpus import CACHE_HOME
from support.inputs import build

DUMP_SYMS = str(CACHE_HOME / "symd-breakpad/dump_syms")
MINIDUMP_STACKWALK = str(CACHE_HOME / "symd-breakpad/minidump_stackwalk")


def sym_of(binary: Path) -> Path:
    script = f"{DUMP_SYMS} -d '{binary}' > '{binary.name}.sym' 2> warnings"
    return build(script, tools=[DUMP_SYMS]) / f"{binary.name}.sym"


def debug_ids(hex_id: str) -> list[str]:
    """In Breakpad's spelling, and in Sentry's."""
    guid = uuid.UUID(bytes_le=bytes.fromhex(hex_id)[:16].ljust(16, b"\0"))
    return [f"{guid.hex.upper()}0", str(guid)]


def add_to_store(sym: Path, store: Path) -> Path:
    _, _, _, debug_id, name = sym.read_text().split("\n", 1)[0].split()
    (store / name / debug_id).mkdir(parents=True)
    return Path(shutil.copy(sym, store / name / debug_id / f"{name}.sym"))
