"""Records, in tests/released, what later releases must stay compatible with."""

import argparse
import json
import re
import shutil
from base64 import b64encode
from collections.abc import Iterator
from typing import Any

from support import elf, known, released
from support.sandbox import Sandbox
from support.web import Replica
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
    for listing in ("list_segments", "list_stack_sizes"):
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
    yield {"unwind_steps": {"batch": {"build_ids": [build_id], "addresses": [start]}, **sample}}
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


def http_requests() -> Iterator[tuple[str, str, Any]]:
    (start, size), *frames = released.read("answers")
    module, named = f"/v1/modules/{released.BUILD_ID}", {"build_id": released.BUILD_ID}
    addresses = {"addresses": [hex(address) for address in (start, frames[0][0], 2**40)]}
    extent = {"start": hex(start), "end": hex(start + size)}
    thread = {
        "registers": {"pc": hex(start), "rsp": "0x7000"},
        "stack": {"address": "0x7000", "bytes": b64encode((2**40).to_bytes(8, "little")).decode()},
    }
    space = {"machine": "x86-64", "mappings": [named | {"start": "0x0", "end": "0x2000"}]}
    batch = {"build_ids": [bytes.fromhex(released.BUILD_ID)], "addresses": [frames[0][0]]}

    for path in ("/v1/hello", "/v1/status", module, "/v1/symbolize", "/v1/stop"):
        yield "GET", path, None
    for name, request in (
        ("symbolize", {"addresses": [address for address, _ in frames]}),
        ("symbolize", addresses | {"lines": False, "demangle": False, "timeout_ms": 9000}),
        ("symbolize", addresses | {"offset": True, "return_addresses": True}),
        ("symbolize", addresses | {"data": True}),
        ("symbolize", {"addresses": ["main"]}),
        ("symbolize", pb.Request(symbolize={"batch": batch}).SerializeToString().hex()),
        ("unwind-rules", addresses),
        ("find", {"names": ["deep", "absent"]}),
        ("list-symbols", extent),
        ("list-rows", extent),
        ("list-stack-sizes", {"first": 0}),
        ("list-segments", {}),
        ("load", {"parts": ["lines", "unwind"]}),
    ):
        yield "POST", f"{module}/{name}", request
    groups = [named | addresses, {"build_id": "0badc0de", "addresses": ["0x1"]}]
    yield "POST", "/v1/symbolize", {"modules": groups}
    step = named | thread | {"address": hex(start)}
    yield "POST", "/v1/unwind-steps", {"machine": "x86-64", "frames": [step]}
    yield "POST", "/v1/unwind-stacks", {"spaces": [space], "samples": [thread]}


def lasting_json(members: dict[str, Any]) -> dict[str, Any]:
    """As `lasting`, for each object. Of what may differ only the name stays, with null."""
    fleeting = re.compile(r"error|reason|release|sources|uptime_ms|max_\w+|jobs|failures")
    figures = {key: dict.fromkeys(members[key]) for key in members.keys() & {"counters", "limits"}}
    return members | dict.fromkeys(filter(fleeting.fullmatch, members)) | figures


def record_http() -> None:
    exchanges = []
    with Replica() as replica:
        released.install_parts(replica.sandbox)
        for method, path, request in http_requests():
            response = released.http_exchange(replica.http, method, path, request)
            if isinstance(request, str):
                reply = lasting(pb.Reply.FromString(response.body)).hex()
            else:
                reply = json.loads(response.body, object_hook=lasting_json)
            asked = {"method": method, "path": path, "request": request}
            exchanges.append(asked | {"status": response.status, "reply": reply})
    released.write("http", exchanges)


def record_abi() -> None:
    released.ABI.write_text(released.describe_abi())


RECORDS = {"parts": record_parts, "socket": record_socket, "http": record_http, "abi": record_abi}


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
