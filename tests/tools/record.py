"""Records, in this version's folder of tests/released, what later releases must keep to."""

import argparse
import json
import re
import shutil
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from support import documents, elf, known, minidumps, pprof, released
from support.breakpad import debug_ids
from support.inputs import build
from support.paths import SYMD
from support.process import run
from support.sandbox import Sandbox
from support.uploads import token_options, upload
from support.web import Replica
from support.wire import Connection, pb

RELEASE = released.Release(run(SYMD, "--version").stdout.split()[1].rpartition(".")[0])
DEBUG_ID = debug_ids(released.BUILD_ID)[0]
PAIR_ID, SPLIT_ID, SYM_ID = (word * 10 for word in ("a11e", "b0a7", "c0de"))
SYM = f"""MODULE Linux x86_64 {debug_ids(SYM_ID)[0]} tiny
INFO CODE_ID {SYM_ID.upper()}
FILE 0 /src/tiny.c
FUNC 1000 10 0 first
1000 10 3 0
"""


def options(hex_id: str) -> str:
    return f"-g -fdebug-prefix-map=$PWD=/src -Wl,--build-id=0x{hex_id}"


def known_frames(program: Path, answers: list[Any]) -> list[Any]:
    """The chain at each marker, once that has been seen to be what the source dictates."""
    marks = known.marks(program)
    assert known.found(marks, answers) == known.expected()
    return [[address, known.chain(answer)] for address, answer in zip(marks, answers, strict=True)]


def keep(folder: Path, name: str) -> None:
    shutil.rmtree(RELEASE.folder / name, ignore_errors=True)
    passing = shutil.ignore_patterns("*.log", "seen", "lock", "tmp")
    shutil.copytree(folder, RELEASE.folder / name, ignore=passing, copy_function=shutil.copyfile)


def record_parts() -> None:
    program = known.program(options(released.BUILD_ID))
    with Sandbox() as sandbox:
        sandbox.start_daemon()
        frames = known_frames(program, sandbox.symctl.lookup(program, known.marks(program)))
        with Connection(sandbox.socket) as connection:
            module = {"build_id": bytes.fromhex(released.BUILD_ID)}
            connection.call(load=module | {"parts": pb.PartKind.values()})
        keep(sandbox.part(released.BUILD_ID, "lines").parent, "parts")
    start = elf.symbol(program, "start")
    RELEASE.write("answers", [[start.address, start.size], *frames])


def record_state() -> None:
    """A publication, a tenant's uploads of two modules, and a common symbol file."""
    script = f"""
        gcc {known.FLAGS} {options(PAIR_ID)} main.c other.c -o whole
        objcopy --only-keep-debug whole pair.debug; strip whole -o pair
        gcc {known.FLAGS} {options(SPLIT_ID)} -gdwarf-4 -gsplit-dwarf -c main.c other.c
        gcc {known.FLAGS} {options(SPLIT_ID)} main.o other.o -o split
        dwp main.dwo other.dwo -o split.dwp"""
    files = build(script, "known", {"tiny.sym": SYM}, tools=["gcc", "dwp"])
    published = known.program(options(released.BUILD_ID))
    with TemporaryDirectory() as folder, Replica(*token_options(Path(folder))) as replica:
        replica.sandbox.symctl("publish", published)
        ads = replace(replica.http, token="ads")
        upload(ads, *(files / name for name in ("pair", "pair.debug", "split", "split.dwp")))
        upload(replace(ads, token="common"), files / "tiny.sym")

        stored: list[Any] = [["reader", SYM_ID, [[0x1004, [["first", "tiny.c", 3, 0, 0]]]]]]
        for program in published, files / "whole", files / "split":
            hex_id = elf.build_id(program)
            answers = ads.symbolize(bytes.fromhex(hex_id), known.marks(program))
            stored.append(["ads", hex_id, known_frames(program, answers)])
        keep(replica.sandbox.state_dir, "state")
    RELEASE.write("stored", stored)


def requests() -> Iterator[dict[str, Any]]:
    (start, size), *frames = RELEASE.read("answers")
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
    yield {"symbolize": {"batch": batch, "short_names": True, "elf_addresses": True}}
    yield {"unwind_rules": {"batch": batch}}
    yield {"unwind_rules": {"batch": batch, "function_starts": True}}
    yield {"find_calls": {"batch": batch | {"addresses": range(start, start + size)}}}
    yield {"find_call_sites": {"batch": batch | {"addresses": [start]}}}
    yield {"resolve": {"alias": f"debug:{DEBUG_ID}".encode()}}
    yield {"withdraw": {"build_id": b"unknown!"}}
    yield {"map": module | {"parts": [pb.PART_KIND_SYMBOLS, pb.PART_KIND_LINES]}}
    for listing in ("list_symbols", "list_rows"):
        yield {listing: {"ranges": module | {"starts": [start], "ends": [start + size]}}}
    for listing in ("list_segments", "list_stack_sizes", "list_rules"):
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
        RELEASE.install_parts(sandbox)
        sandbox.start_daemon()
        with Connection(sandbox.socket) as connection:
            for number, fields in enumerate(requests(), 1):
                request = pb.Request(id=number, **fields).SerializeToString()
                reply = released.exchange(connection, request)
                kinds = f"{next(iter(fields))}: {reply.WhichOneof('body')}"
                exchanges.append(
                    {"is": kinds, "request": request.hex(), "reply": lasting(reply).hex()}
                )
    RELEASE.write("socket", exchanges)


def http_requests() -> Iterator[tuple[str, str, Any]]:
    (start, size), *frames = RELEASE.read("answers")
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
        ("symbolize", addresses | {"short": True}),
        ("unwind-rules", addresses),
        ("list-rules", {}),
        ("find-calls", addresses),
        ("find-call-sites", addresses),
        ("find", {"names": ["deep", "absent"]}),
        ("list-symbols", extent),
        ("list-rows", extent),
        ("list-stack-sizes", {"first": 0}),
        ("list-segments", {}),
        ("load", {"parts": ["lines", "unwind"]}),
    ):
        yield "POST", f"{module}/{name}", request
    yield "POST", "/v1/resolve", {"alias": f"debug:{DEBUG_ID}"}
    groups = [named | addresses, {"build_id": "0badc0de", "addresses": ["0x1"]}]
    yield "POST", "/v1/symbolize", {"modules": groups}
    step = named | thread | {"address": hex(start)}
    yield "POST", "/v1/unwind-steps", {"machine": "x86-64", "frames": [step]}
    yield "POST", "/v1/unwind-stacks", {"spaces": [space], "samples": [thread]}


def lasting_json(members: dict[str, Any]) -> dict[str, Any]:
    """As `lasting`, for each object. Of what may differ only the name stays, with null."""
    fleeting = re.compile(
        r"error|reason|release|sources|uptime_ms|uploaded|max_\w+|jobs|failures|warnings"
    )
    figures = {key: dict.fromkeys(members[key]) for key in members.keys() & {"counters", "limits"}}
    return members | dict.fromkeys(filter(fleeting.fullmatch, members)) | figures


def record_http() -> None:
    exchanges = []
    with Replica() as replica:
        RELEASE.install_parts(replica.sandbox)
        for method, path, request in http_requests():
            response = released.http_exchange(replica.http, method, path, request)
            if isinstance(request, str):
                reply = lasting(pb.Reply.FromString(response.body)).hex()
            else:
                reply = json.loads(response.body, object_hook=lasting_json)
            asked = {"method": method, "path": path, "request": request}
            exchanges.append(asked | {"status": response.status, "reply": reply})
    RELEASE.write("http", exchanges)


def service_requests() -> Iterator[tuple[str, str, str, bytes]]:
    program = known.program(options(released.BUILD_ID))
    marks, start = list(known.marks(program)), elf.symbol(program, "start").address
    context = minidumps.x86_64_context(0x10000 + start, 0x9000)
    dump = minidumps.written_dump(
        [minidumps.thread(1, context, 0x9000, bytes(16))],
        [minidumps.module(0x10000, 0x8000, "/bin/program", released.BUILD_ID)],
    )
    profile = pprof.unsymbolized(program, marks)
    profile.string_table[3] = "/bin/program"

    yield "reader", "POST", "/v1/minidump", dump
    yield "reader", "POST", "/v1/pprof", profile.SerializeToString()
    yield "reader", "POST", "/symbolicate/v5", documents.stacks(program, marks)
    for token in "ads", "maps":
        yield token, "GET", "/v1/modules?limit=1000", b""
        yield token, "GET", f"/buildid/{PAIR_ID}/debuginfo", b""
        yield token, "GET", f"/buildid/{PAIR_ID}/executable", b""
    for token in "ads-reader", "ads":
        yield token, "PUT", "/v1/files", SYM.encode()
        yield token, "DELETE", f"/v1/modules/{PAIR_ID}", b""
    yield "ads", "GET", f"/v1/modules?limit=1&after={SPLIT_ID}", b""
    yield "ads", "PUT", "/v1/files", b"no such file"


def record_service() -> None:
    """Of a reply that is not JSON, only the status."""
    exchanges = []
    with TemporaryDirectory() as folder, RELEASE.replica(Path(folder)) as replica:
        for token, method, path, body in service_requests():
            asked = {"token": token, "method": method, "path": path, "body": body.hex()}
            response = released.service_exchange(replica.http, asked)
            is_json = response.body.startswith(b"{")
            reply = json.loads(response.body, object_hook=lasting_json) if is_json else None
            exchanges.append({**asked, "status": response.status, "reply": reply})
    RELEASE.write("service", exchanges)


def record_abi() -> None:
    RELEASE.abi.write_text(released.describe_abi())


RECORDS = {
    "parts": record_parts,
    "state": record_state,
    "socket": record_socket,
    "http": record_http,
    "service": record_service,
    "abi": record_abi,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev record", description=__doc__)
    parser.add_argument(
        "what", nargs="*", metavar="WHAT", help=f"{', '.join(RECORDS)}; by default all"
    )
    names = parser.parse_args().what or RECORDS
    if unknown := set(names) - set(RECORDS):
        parser.error(f"there is no record named {unknown.pop()}")
    RELEASE.folder.mkdir(exist_ok=True)
    for name in filter(names.__contains__, RECORDS):
        RECORDS[name]()


if __name__ == "__main__":
    main()
