"""Tiny modules with one known answer each, for tests that are about the daemon and not DWARF."""

import shutil
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

from support import elf
from support.inputs import build
from support.wire import Connection

LINE = 3


@dataclass(frozen=True)
class Sample:
    """A shared library whose one function is on line LINE of FUNCTION.c."""

    path: Path
    stripped: Path
    debug_file: Path
    build_id: bytes
    function: str
    address: int

    def ask(self, wire: Connection, **options: bool) -> dict[str, Any]:
        return wire.symbolize(self.build_id, [self.address], **options)[0]

    def request(self, count: int = 1) -> dict[str, Any]:
        """The body of a `symbolize`."""
        return {"batch": {"build_ids": [self.build_id], "addresses": [self.address] * count}}

    def check(self, answer: dict[str, Any]) -> None:
        assert answer["status"] == "ok", answer
        assert answer["symbol"]["name"] == self.function, answer
        (frame,) = answer["frames"]
        found = (frame["function"], Path(frame.get("file", "")).name, frame.get("line"))
        assert found == (self.function, f"{self.function}.c", LINE), answer

    def load_and_check(self, wire: Connection) -> None:
        assert wire.load(self.path) == self.build_id
        self.check(self.ask(wire))

    def copy(self, path: Path) -> Self:
        shutil.copy(self.path, path)
        return replace(self, path=path)

    def twin(self, folder: Path, number: int) -> Self:
        """A copy that differs only in its build id."""
        build_id = number.to_bytes(4) + self.build_id[4:]
        path = folder / f"twin-{number}.so"
        path.write_bytes(self.path.read_bytes().replace(self.build_id, build_id))
        return replace(self, path=path, build_id=build_id)


@cache
def sample(function: str = "first", build_id: bytes = b"") -> Sample:
    source = "\n" * (LINE - 1) + f"int {function}(int x) {{ return 3 * x + 1; }}\n"
    style = f"0x{build_id.hex()}" if build_id else "sha1"
    script = f"""
        gcc -O1 -g -shared -fPIC -nostdlib -Wl,--build-id={style} {function}.c -o full
        objcopy --only-keep-debug full debug
        strip full -o stripped"""
    folder = build(script, {f"{function}.c": source}, tools=["gcc", "objcopy"])
    full = folder / "full"
    found_id = bytes.fromhex(elf.build_id(full))
    address = elf.symbol(full, function).address
    return Sample(full, folder / "stripped", folder / "debug", found_id, function, address)
