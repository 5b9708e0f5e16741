"""Records, in tests/released, what later releases must stay compatible with."""

import argparse
import shutil
from collections.abc import Iterator
from typing import Any

from support import elf, known, released
from support.sandbox import Sandbox
from support.wire import Connection, pb


def record_parts() -> None:
    """The answers come from the program's source, once the parts have been seen to give them."""
    options = f"-g -fdebug-prefix-map=$PWD=/src -Wl,--build-id=0x{released.BUILD_ID}"
    program = known.program(options)
    marks = known.marks(program)
    with Sandbox() as sandbox:
        sandbox.start_daemon()
        sandbox.symctl("info", program)
        answers = sandbox.symctl.lookup(program, marks)
        assert known.found(marks, answers) == known.expected()
        shutil.rmtree(released.PARTS, ignore_errors=True)
        folder = sandbox.part(released.BUILD_ID, "lines").parent
        shutil.copytree(folder, released.PARTS, ignore=shutil.ignore_patterns("*.log"))
    for part in released.PARTS.iterdir():
        part.chmod(0o644)

    start = elf.symbol(program, "start")
    frames = [
        [address, known.chain(answer)] for address, answer in zip(marks, answers, strict=True)
    ]
    released.write("answers", [[start.address, start.size], *frames])


def requests() -> Iterator[dict[str, Any]]:
    (start, size), *frames = released.read("answers")
    module = {"build_id": bytes.fromhex(released.BUILD_ID)}
    batch = {"build_ids": list(module.values()), "addresses": [a for a, _ in frames] + [2**40]}
    yield {"hello": {"version": 1}}
    yield {"load": module}
    yield {"symbolize": {"batch": batch, "demangle": True}}
    yield {"symbolize": {"batch": batch | {"flags": bytes([2] * len(batch["addresses"]))}}}
    yield {"symbolize": {"batch": batch, "no_lines": True}}
    yield {"symbolize": {"batch": {"build_ids": [b"unknown!"], "addresses": [1]}}}
    yield {"symbolize": {"batch": batch | {"modules": [7]}}}
    yield {"find": module | {"names": [b"deep", b"absent", b"tally"]}}
    yield {"unwind_rules": {"batch": batch}}
    yield {"map": module | {"parts": [pb.PART_KIND_SYMBOLS, pb.PART_KIND_LINES]}}
    for listing in ("list_symbols", "list_rows"):
        yield {listing: {"ranges": module | {"starts": [start], "ends": [start + size]}}}
    for listing in ("segments", "stack_sizes"):
        yield {listing: module}
    yield from unwinding_requests(module["build_id"], start)


def unwinding_requests(build_id: bytes, start: int) -> Iterator[dict[str, Any]]:
    """A thread at the entry of `start`, whose caller lies in no module."""
    stack_pointer, rsp = 0x7000, 7
    sample = {
        "registers": {"pcs": [start], "known": [1 << rsp], "values": [stack_pointer]},
        "stacks": {"addresses": [stack_pointer], "contents": [(2**40).to_bytes(8, "little")]},
    }
    space = {"machines": [62], "mapping_counts": [1], "starts": [0x1000], "ends": [0x2000]}
    space |= {"file_offsets": [0x1000], "modules": [0]}
    yield {"unwind_step": {"batch": {"build_ids": [build_id], "addresses": [start]}, **sample}}
    yield {
        "unwind_stacks": {"spaces": {"build_ids": [build_id], **space}, "symbolize": True, **sample}
    }


def lasting(reply: Any) -> bytes:
    """A reply without what may differ between runs and releases."""
    for state in reply.modules:
        state.ClearField("generation")
        state.ClearField("reason")
    if reply.HasField("hello"):
        reply.hello.CopyFrom(pb.HelloReply(version=reply.hello.version))
    if reply.HasField("error"):
        reply.error.ClearField("message")
    for part in reply.load.parts:
        part.ClearField("sources")
    return bytes(reply.SerializeToString())


def record_socket() -> None:
    exchanges = []
    with Sandbox() as sandbox:
        released.install_parts(sandbox)
        sandbox.start_daemon()
        with Connection(sandbox.socket) as connection:
            for number, fields in enumerate(requests(), 1):
                request = pb.Request(id=number, **fields).SerializeToString()
                reply = released.exchange(connection, request)
                kinds = f"{next(iter(fields))}: {reply.WhichOneof('body')}"
                exchanges.append(
                    {"is": kinds, "request": request.hex(), "reply": lasting(reply).hex()}
                )
    released.write("socket", exchanges)


def record_abi() -> None:
    released.ABI.write_text(released.describe_abi())


RECORDS = {"parts": record_parts, "socket": record_socket, "abi": record_abi}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev record", description=__doc__)
    parser.add_argument(
        "what", nargs="*", metavar="WHAT", help=f"{', '.join(RECORDS)}; by default all"
    )
    names = parser.parse_args().what or RECORDS
    if unknown := set(names) - set(RECORDS):
        parser.error(f"there is no record named {unknown.pop()}")
    for name in filter(names.__contains__, RECORDS):
        RECORDS[name]()


if __name__ == "__main__":
    main()
