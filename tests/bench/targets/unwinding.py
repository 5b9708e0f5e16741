"""Unwinding: whole stacks of a real profile, first steps of them, and rules."""

import struct
from collections.abc import Iterator
from pathlib import Path

from bench.recording import record
from bench.session import Session, address_file
from bench.target import Row, Scale, target
from support import corpus

RECORD_MMAP2, RECORD_SAMPLE = 10, 9
SAMPLE_CALLCHAIN = 1 << 5
# IP, TID, TIME, ADDR, ID, CPU, PERIOD, STREAM_ID and IDENTIFIER: a word each, before the chain.
SAMPLE_WORDS = 0b1_0000_0011_1100_1111


def word(data: bytes, at: int) -> int:
    return int.from_bytes(data[at : at + 8], "little")


def words(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}Q", *values)


def records(data: bytes) -> Iterator[tuple[int, bytes]]:
    at, end = word(data, 40), word(data, 40) + word(data, 48)
    while at < end:
        kind, _, size = struct.unpack_from("<IHH", data, at)
        yield kind, data[at + 8 : at + size]
        at += size


def flatten(data: bytes) -> bytes:
    """From a perf.data of one process and one event to what samples.c reads."""
    sample_type, mask = word(data, word(data, 24) + 24), word(data, word(data, 24) + 80)
    assert sample_type & SAMPLE_CALLCHAIN
    mappings, samples = [], []
    for kind, body in records(data):
        if kind == RECORD_MMAP2 and body[56] & 4 and body[64:65] == b"/":
            start, size, offset = struct.unpack_from("<3Q", body, 8)
            path = body[64 : body.index(0, 64) + 1].ljust(256, b"\0")
            mappings.append(words(start, start + size, offset, len(path)) + path)
        elif kind == RECORD_SAMPLE:
            chain = 8 * (sample_type & SAMPLE_WORDS).bit_count()
            registers = chain + 8 * (1 + word(body, chain)) + 8
            stack = registers + 8 * mask.bit_count() + 8
            used = word(body, stack + word(body, stack - 8))
            samples.append(body[registers : stack - 8] + words(used) + body[stack : stack + used])
    return b"".join([words(len(mappings)), *mappings, words(mask, len(samples)), *samples])


def sample_file() -> Path:
    recording = record("--call-graph", "dwarf", "-F", 2000)
    return corpus.derived(
        f"{recording.stem}.samples", lambda path: path.write_bytes(flatten(recording.read_bytes()))
    )


def beside_libdw(session: Session, way: str) -> Iterator[Row]:
    for binary in session.only("python3.11"):
        found = session.drive_beside_peer("unwind_mapped", way, sample_file())
        assert found["frames"] >= found["peer_frames"] >= 0.9 * found["frames"], found
        yield Row(binary.name, found["ns"], found["peer_ns"], "ns a frame")


@target("T9", "mapped whole stacks; libdw at each step", Scale.TIMES_AS_FAST, floor=7, goal=12)
def mapped_stacks(session: Session) -> Iterator[Row]:
    return beside_libdw(session, "batches")


@target("T9s", "one stack a call; libdw at each step", Scale.TIMES_AS_FAST, floor=5, goal=12)
def one_stack_a_call(session: Session) -> Iterator[Row]:
    return beside_libdw(session, "single")


@target("T10a", "rules over the socket; libdw in process", Scale.TIMES_AS_FAST, floor=2, goal=5)
def rules(session: Session) -> Iterator[Row]:
    # The kernel has no .eh_frame.
    for binary in session.only("libc", "python3.11", "libjvm", "ceph-osd"):
        found = session.drive_beside_peer("unwind_rules", binary.path, address_file(binary))
        assert found["rules"] >= found["peer_rules"] > 0, found
        yield Row(binary.name, found["ns"], found["peer_ns"], "ns")


@target("T10b", "256 samples over the socket; a bare echo", Scale.SHARE, floor=2, goal=1.3)
def over_the_socket(session: Session) -> Iterator[Row]:
    works: list[tuple[str, list[int]]] = [
        ("whole stacks", []),
        ("steps", [8192]),
        ("steps with 512 stack bytes", [512]),
    ]
    for binary in session.only("python3.11"):
        for name, args in works:
            found = session.drive_beside_peer("unwind_socket", sample_file(), *args)
            times = found["ns"] / 1000, found["peer_ns"] / 1000
            yield Row(f"{binary.name}, {name}", *times, "µs", judged=args != [512])
