"""A client of the daemon's socket that knows only symd.proto and docs/protocol.md.

`pb` is the generated module. Requests are written as keyword arguments of `pb.Request`, in which
a dict can stand for a message: `connection.call(find={"build_id": id, "names": [b"main"]})`.
"""

import importlib
import itertools
import os
import socket
import struct
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from support.inputs import build
from support.paths import ROOT

sys.path.append(
    str(build("protoc --python_out=. symd.proto", ROOT / "proto/symd.proto", tools=["protoc"]))
)
pb: Any = importlib.import_module("symd_pb2")

LENGTH = struct.Struct("<I")
MAX_DESCRIPTORS = 253  # Linux's limit for one message


class RefusedError(Exception):
    """The daemon answered with an Error."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(f"{message} ({os.strerror(code)})")
        self.code = code
        self.message = message


def frame(message: bytes) -> bytes:
    return LENGTH.pack(len(message)) + message


def string_at(strings: bytes, offset: int) -> str:
    return strings[offset : strings.index(0, offset)].decode(errors="replace") if offset else ""


class Connection:
    def __init__(self, to: Path | socket.socket) -> None:
        """Connects to a path, or takes over a socket that is connected."""
        self.socket = socket.socket(socket.AF_UNIX) if isinstance(to, Path) else to
        self.socket.settimeout(120)
        if isinstance(to, Path):
            self.socket.connect(str(to))
        # Descriptors that came with replies, oldest first. They are closed with the connection.
        self.descriptors: list[int] = []
        self._ids = itertools.count(1)

    def send_bytes(self, data: bytes, fds: Sequence[int] = ()) -> None:
        sent = socket.send_fds(self.socket, [data], fds) if fds else 0
        if sent < len(data):
            self.socket.sendall(data[sent:])

    def send(self, fds: Sequence[int] = (), **fields: Any) -> int:
        """Sends a request without waiting for its reply, and returns its id."""
        request = pb.Request(**{"id": next(self._ids), "fd_count": len(fds), **fields})
        self.send_bytes(frame(request.SerializeToString()), fds)
        return int(request.id)

    def receive(self) -> Any:
        """The next Reply. Raises EOFError if the daemon has closed the connection."""
        (size,) = LENGTH.unpack(self._read(LENGTH.size))
        return pb.Reply.FromString(self._read(size))

    def _read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            chunk, fds, _, _ = socket.recv_fds(self.socket, size - len(data), MAX_DESCRIPTORS)
            if not chunk:
                raise EOFError("the daemon closed the connection")
            data += chunk
            self.descriptors += fds
        return bytes(data)

    def call(self, fds: Sequence[int] = (), **fields: Any) -> Any:
        """Sends a request and returns its Reply, or raises RefusedError."""
        request_id = self.send(fds, **fields)
        reply = self.receive()
        if reply.HasField("error"):
            raise RefusedError(reply.error.code, reply.error.message.decode(errors="replace"))
        assert reply.id == request_id
        return reply

    def offer(self, *paths: Path, timeout_ms: int = 0, **load: Any) -> Any:
        """A `load` of these files; returns the Reply."""
        with ExitStack() as files:
            fds = [files.enter_context(path.open("rb")).fileno() for path in paths]
            return self.call(fds, timeout_ms=timeout_ms, load=load)

    def load(self, path: Path, *parts: int) -> bytes:
        """Makes a module known, with these pb.PART_KIND_* built, and returns its build id."""
        return bytes(self.offer(path, files=[{"name": bytes(path)}], parts=parts).load.build_id)

    def symbolize(
        self, build_id: bytes, addresses: Sequence[int], flags: int = 0, **options: bool
    ) -> list[dict[str, Any]]:
        """An answer for each address, in the form that `symctl lookup --json` prints."""
        batch = {
            "build_ids": [build_id],
            "addresses": addresses,
            "flags": bytes([flags]) * len(addresses),
        }
        reply = self.call(symbolize={"batch": batch, **options})
        return answers(addresses, reply.symbolize)

    def counters(self) -> dict[str, int]:
        return {counter.name: counter.value for counter in self.call(status={}).status.counters}

    def close(self) -> None:
        self.socket.close()
        while self.descriptors:
            os.close(self.descriptors.pop())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def status_name(status: int) -> str:
    return str(pb.Status.Name(status)).removeprefix("STATUS_").lower().replace("_", "-")


def _cell(column: Sequence[int], index: int) -> int:
    return column[index] if column else 0


def _source_frame(reply: Any, index: int) -> dict[str, Any]:
    fields = {
        "function": string_at(reply.strings, _cell(reply.functions, index)),
        "file": string_at(reply.strings, _cell(reply.files, index)),
        "line": _cell(reply.lines, index),
        "column": _cell(reply.columns, index),
        "discriminator": _cell(reply.discriminators, index),
        "start_line": _cell(reply.start_lines, index),
    }
    return {name: value for name, value in fields.items() if value}


def answers(addresses: Sequence[int], reply: Any) -> list[dict[str, Any]]:
    """Turns the columns of a SymbolizeReply into rows."""
    assert len(reply.statuses) == len(addresses)
    frames = (_source_frame(reply, index) for index in itertools.count())
    rows = []
    for i, address in enumerate(addresses):
        row: dict[str, Any] = {"address": hex(address), "status": status_name(reply.statuses[i])}
        if reason := string_at(reply.strings, _cell(reply.reasons, i)):
            row["reason"] = reason
        if name := string_at(reply.strings, _cell(reply.symbol_names, i)):
            start, size = reply.symbol_starts[i], reply.symbol_sizes[i]
            row["symbol"] = {"name": name, "start": hex(start), "size": size}
        row["frames"] = list(itertools.islice(frames, _cell(reply.frame_counts, i)))
        rows.append(row)
    return rows
