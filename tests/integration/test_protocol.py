"""The socket, as a client that knows only symd.proto and docs/protocol.md sees it."""

import errno
import fcntl
import os
import re
import socket
import struct
import sys
from pathlib import Path

import pytest

from support import elf
from support.faults import descriptor_count, jobs_held_up
from support.paths import ROOT
from support.samples import LINE, sample
from support.sandbox import wait_until
from support.wire import Connection, RefusedError, answers, frame, pb, string_at

FIRST_ID = bytes(range(20))


def test_hello_states_the_limits(wire):
    hello = wire.call(hello={"version": 1}).hello
    assert (hello.version, hello.max_batch, hello.max_files) == (1, 131072, 64)
    assert hello.max_request_bytes == 32 << 20


def test_one_batch_spans_modules_and_holds_each_string_once(wire):
    first, second = sample(), sample("second")
    batch = {
        "build_ids": [wire.load(first.path), b"unheard of", wire.load(second.path)],
        "addresses": [second.address, first.address, first.address, 1 << 40, first.address],
        "modules": [2, 0, 1, 0, 0],
    }
    reply = wire.call(symbolize={"batch": batch})
    found = answers(batch["addresses"], reply.symbolize)

    second.check(found[0])
    first.check(found[1])
    assert [row["status"] for row in found[2:]] == ["unknown-module", "outside-module", "ok"]
    states = [state.status for state in reply.modules]
    assert states == [pb.STATUS_OK, pb.STATUS_UNKNOWN_MODULE, pb.STATUS_OK]
    strings = reply.symbolize.strings.split(b"\0")[:-1]
    assert len(strings) == len(set(strings))


def test_flags_say_how_to_take_an_address(wire):
    module = sample()
    wire.load(module.path)
    offset = elf.file_offset(module.path, module.address)
    flags = pb.ADDRESS_FLAG_FILE_OFFSET | pb.ADDRESS_FLAG_RETURN_ADDRESS
    module.check(wire.symbolize(module.build_id, [offset + 1], flags)[0])


def test_the_largest_batch_is_answered(wire):
    module = sample()
    wire.load(module.path)
    reply = wire.call(symbolize=module.request(131072)).symbolize
    assert reply.statuses == bytes(131072)
    assert {string_at(reply.strings, name) for name in set(reply.functions)} == {"first"}
    assert len(reply.lines) == 131072


def test_find_gives_each_match_its_name(wire):
    module = sample()
    request = {"build_id": wire.load(module.path), "names": [b"absent", b"first"]}
    found = wire.call(find=request).find
    size = elf.symbol(module.path, "first").size
    assert (found.name_indexes, found.addresses, found.sizes) == ([1], [module.address], [size])


def test_map_passes_read_only_parts(sandbox, wire):
    module = sample()
    kinds = [pb.PART_KIND_SYMBOLS, pb.PART_KIND_LINES]
    reply = wire.call(map={"build_id": wire.load(module.path), "parts": kinds})
    assert (reply.map.parts, reply.fd_count) == (kinds, 2)
    for fd, kind in zip(wire.descriptors, ["symbols", "lines"], strict=True):
        assert fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
        assert os.pread(fd, 1 << 20, 0) == sandbox.part(module.build_id.hex(), kind).read_bytes()


def test_map_is_refused_to_a_client_of_another_format(wire):
    wire.call(hello={"version": 1, "part_formats": [99]})
    with pytest.raises(RefusedError, match="cannot map"):
        wire.call(map={"build_id": FIRST_ID})


def test_wanted_files_are_listed_for_a_client_that_serves_them(wire):
    module = sample()
    reply = wire.offer(module.stripped)
    assert (reply.modules[0].wanted_count, len(reply.load.wanted)) == (1, 0)

    wire.call(hello={"version": 1, "serves_side_files": True})
    (wanted,) = wire.offer(module.stripped, parts=[pb.PART_KIND_LINES]).load.wanted
    assert (wanted.role, wanted.id) == (pb.FILE_ROLE_DEBUG, module.build_id)

    reply = wire.offer(module.debug_file, build_id=module.build_id, files=[wanted])
    assert not reply.load.wanted
    module.check(module.ask(wire))


def test_a_thousand_pipelined_requests_each_get_their_reply(wire):
    module = sample()
    wire.load(module.path)
    sizes = {number: 1 + number % 7 * 50 for number in range(1, 1001)}
    for window in range(1, 1001, 100):
        requests = (
            pb.Request(id=number, symbolize=module.request(sizes[number]))
            for number in range(window, window + 100)
        )
        wire.send_bytes(b"".join(frame(request.SerializeToString()) for request in requests))
        for _ in range(100):
            reply = wire.receive()
            assert reply.symbolize.statuses == bytes(sizes.pop(reply.id))
    assert not sizes


def test_a_frame_may_arrive_a_byte_at_a_time(wire):
    module = sample()
    data = frame(pb.Request(id=7, fd_count=1, load={}).SerializeToString())
    with module.path.open("rb") as file:
        wire.send_bytes(data[:1], [file.fileno()])
    for byte in data[1:]:
        wire.send_bytes(bytes([byte]))
    assert wire.receive().load.build_id == module.build_id


def test_a_waiting_request_holds_up_no_other_and_outlives_a_half_close(sandbox, wire):
    module = sample()
    wire.load(module.path)
    with jobs_held_up(sandbox):
        slow = wire.send(symbolize=module.request())
        assert module.ask(wire, no_lines=True)["symbol"]["name"] == "first"
        wire.socket.shutdown(socket.SHUT_WR)
    reply = wire.receive()
    assert reply.id == slow
    module.check(answers([module.address], reply.symbolize)[0])
    with pytest.raises(EOFError):
        wire.receive()


def test_a_deadline_gives_what_is_ready_and_the_job_goes_on(sandbox, wire):
    module = sample()
    wire.load(module.path)
    with jobs_held_up(sandbox):
        reply = wire.call(timeout_ms=20, symbolize=module.request())
        (job,) = wire.call(status={}).status.jobs
    (answer,) = answers([module.address], reply.symbolize)
    assert (answer["status"], answer["symbol"]["name"]) == ("pending", "first")
    assert reply.modules[0].status == pb.STATUS_PENDING
    assert job.subject == b"lines of " + bytes(module.path)

    wait_until(lambda: wire.counters()["parts_built_total"] == 2, "the job to finish")
    later = wire.call(symbolize=module.request())
    assert later.modules[0].generation > reply.modules[0].generation


def batch(**columns):
    return {"symbolize": {"batch": {"build_ids": [FIRST_ID], "addresses": [1, 2], **columns}}}


@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        ({}, errno.EOPNOTSUPP, "empty, or unknown"),
        ({"hello": {"version": 2}}, errno.EPROTONOSUPPORT, "version 2"),
        (batch(addresses=[0] * 131073), errno.E2BIG, "131073 addresses"),
        (batch(build_ids=[b"x"] * 4097), errno.E2BIG, "4097 modules"),
        (batch(build_ids=[]), errno.EINVAL, "0 build ids"),
        (batch(build_ids=[b""]), errno.EINVAL, "not 0"),
        (batch(build_ids=[bytes(4097)]), errno.EINVAL, "not 4097"),
        (batch(modules=[0, 1]), errno.EINVAL, "in module 1"),
        (batch(modules=[0]), errno.EINVAL, "`modules` has 1 entries"),
        (batch(flags=b"\0"), errno.EINVAL, "`flags` has 1 entries"),
        (batch(flags=b"\0\x80"), errno.EINVAL, "unknown flags 0x80"),
        ({"find": {"build_id": b"x", "names": [b"a"] * 131073}}, errno.E2BIG, "131073 names"),
        ({"load": {}}, errno.EINVAL, "a build id or a descriptor"),
        ({"load": {"files": [{}]}}, errno.EINVAL, "1 entries for 0 descriptors"),
        ({"map": {"build_id": b"x", "parts": [9]}}, errno.EINVAL, "kind 9"),
        ({"evict": {}}, errno.EINVAL, "not 0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_request_is_refused_and_the_connection_goes_on(wire, fields, code, words):
    with pytest.raises(RefusedError, match=words) as refusal:
        wire.call(**fields)
    assert refusal.value.code == code
    assert wire.call(hello={}).hello.version == 1


HELLO = pb.Request(id=1, hello={}).SerializeToString()
# A `load` with a million empty entries in `files`.
BLOATED = b"\x2a\x80\x89\x7a" + b"\x12\x00" * 1_000_000


@pytest.mark.parametrize(
    ("data", "fd_count", "words"),
    [
        (frame(b"\xff\xff\xff"), 0, "not a symd.Request"),
        (b"GET / HTTP/1.1\r\n", 0, "past the limit of 33554432"),
        (struct.pack("<I", 100) + b"short", 0, "ends inside a frame"),
        (frame(BLOATED), 0, "too many entries"),
        (frame(HELLO), 1, "no frame announced"),
        (frame(HELLO + b"\x10\x02"), 1, "announces 2 descriptors, but 1 came"),
        (frame(HELLO + b"\x10\x41"), 0, "65 descriptors are past the limit"),
        (frame(HELLO + b"\x10\x41"), 65, "past the limit of 64"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_frame_ends_its_own_connection(sandbox, daemon, wire, data, fd_count, words):
    wire.call(hello={})
    with Connection(sandbox.socket) as bad, sample().path.open("rb") as file:
        bad.send_bytes(data, [file.fileno()] * fd_count)
        bad.socket.shutdown(socket.SHUT_WR)
        while not (reply := bad.receive()).HasField("error"):
            pass
        assert words in reply.error.message.decode()
        with pytest.raises((EOFError, ConnectionResetError)):
            bad.receive()
    wait_until(lambda: wire.counters()["files_open"] == 0, "the descriptors to be closed")
    assert descriptor_count(daemon.pid) < 30


def test_what_is_no_readable_elf_file_is_named_with_the_cause(sandbox, wire):
    text, short, empty = (sandbox.dir / name for name in ("text", "short", "empty"))
    text.write_text("#!/bin/sh\n" * 20)
    short.write_bytes(sample().path.read_bytes()[:40])
    empty.touch()
    pipe, other_end = os.pipe()
    cases = [
        (os.open(text, os.O_RDONLY), "not an ELF file"),
        (os.open(short, os.O_RDONLY), "cut short"),
        (os.open(empty, os.O_RDONLY), "empty"),
        (os.open(sandbox.dir, os.O_RDONLY), "Is a directory"),
        (os.open(text, os.O_WRONLY), "not open for reading"),
        (os.open(sample().path, os.O_PATH), "not open for reading"),
        (pipe, "not a regular file"),
    ]
    for fd, cause in cases:
        with pytest.raises(RefusedError, match=f"^its name: .*{cause}"):
            wire.call([fd], load={"files": [{"name": b"its name"}]})
        os.close(fd)
    os.close(other_end)
    sample().load_and_check(wire)


def test_the_protocol_pages_example_runs(sandbox, daemon):
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/protocol.md").read_text(), re.DOTALL)
    module = sample()
    argv = [sys.executable, "-c", example[1], sandbox.socket, module.path, hex(module.address)]
    output = sandbox.run(*argv, env={"PYTHONPATH": str(Path(pb.__file__).parent)})
    assert re.fullmatch(rf"first at .*/first\.c:{LINE}\n", output.stdout)
