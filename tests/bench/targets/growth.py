"""Time and memory at ten times the input. The peer is symd itself, on the smaller input."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from bench.measure import PeakMemory, descendants, memory_mb, seconds
from bench.session import Session, address_file, cold_sandbox
from bench.target import Row, Scale, target
from support import corpus, elf
from support.corpus import BINARIES
from support.inputs import compile_program
from support.oracle import LLD
from support.paths import SYMCTL
from support.perf import Synthetic
from support.pprof import unsymbolized
from support.process import Arg, need, run
from support.sandbox import wait_until
from support.stacks import core_of
from support.wire import Connection, frame, pb

PYTHON = BINARIES["python3.11"]

# Milliseconds and megabytes.
Cost = tuple[float, float]


def copies_of_a_module(count: int) -> Path:
    kernel = BINARIES["vmlinux"]

    def make(path: Path) -> None:
        need(LLD)
        module = max(corpus.DEBUG_DIR.glob("lib/modules/*/kernel/net/vmw_vsock/vsock.ko"))
        options = ("--unresolved-symbols=ignore-all", "--noinhibit-exec", "--entry=0", "-zmuldefs")
        run(LLD, *options, "--build-id", *[module] * count, "-o", path, timeout_s=600)

    return corpus.derived(f"vsock-{kernel.build_id}-{count}", make)


def conversion(_: Session, count: int) -> Cost:
    module = copies_of_a_module(count)
    address = hex(elf.sections(module)[".text"].address)
    others = descendants(os.getpid())
    with cold_sandbox() as sandbox, PeakMemory(others) as peak:
        batch = [address] * 2048  # too many for an early answer
        elapsed = seconds(SYMCTL, "lookup", "--no-demangle", module, *batch, env=sandbox.env)
    return elapsed * 1000, peak.mb


def batch(session: Session, size: int) -> Cost:
    figures = session.drive("lookup", "socket", PYTHON.path, address_file(PYTHON), size)
    return figures["ns"] * size / 1e6, figures["heap_bytes"] / 1e6


def mappings(session: Session, count: int, how: str) -> Cost:
    figures = session.drive("mappings", count, *how.split())
    return figures["ns"] / 1e6, figures["heap_bytes"] / 1e6


def command(session: Session, *args: Arg, stdin: Path | None = None) -> Cost:
    """Of a warm symctl. GNU time gives the peak, since a child of ours would inherit our own."""
    need("/usr/bin/time")
    peak = session.warm.dir / "peak"
    argv: list[Arg] = ["/usr/bin/time", "-o", peak, "-f%M", SYMCTL, *args]
    elapsed = min(seconds(*argv, stdin=stdin, env=session.warm.env) for _ in range(2))
    return elapsed * 1000, int(peak.read_text()) * 1024 / 1e6


def kernel_names(session: Session, count: int) -> Cost:
    symbols, names = session.warm.dir / "kallsyms", session.warm.dir / "names"
    symbols.write_text("".join(f"ffffffff8{16 * n:07x} T function_{n}\n" for n in range(count)))
    names.write_text("".join(f"function_{n}+0x1/0x10\n" for n in range(0, count, 10)))
    options = ("--no-lines", "--release", "none", "--kallsyms", symbols)
    return command(session, "kernel", *options, stdin=names)


def symbol_file(session: Session, count: int) -> Cost:
    path = session.warm.dir / f"{count}.sym"
    head = f"MODULE Linux x86_64 {count:032X}0 app\nFILE 0 app.c\nINLINE_ORIGIN 0 inner\n"
    records = (
        f"FUNC {at:x} 40 0 f_{at}\nINLINE 0 {at} 0 0 {at + 8:x} 8\n{at:x} 40 {at} 0\n"
        f"STACK CFI INIT {at:x} 40 .cfa: $rsp 8 + .ra: .cfa -8 + ^\n"
        f"STACK CFI {at + 1:x} .cfa: $rsp {at % 4096} +\n"
        for at in range(64, 64 * count, 64)
    )
    path.write_text(head + "".join(records))
    others = descendants(os.getpid())
    with cold_sandbox() as sandbox, PeakMemory(others) as peak:
        elapsed = seconds(SYMCTL, "info", path, env=sandbox.env)
    return elapsed * 1000, peak.mb


def pasted_log(session: Session, count: int) -> Cost:
    path, lines = session.warm.dir / "log", address_file(PYTHON).read_text().split()[:count]
    record = '{{"log": "#01 pc {}  {}\\n"}}\n'
    path.write_text("".join(record.format(word[2:], PYTHON.path) for word in lines))
    return command(session, "filter", stdin=path)


def forked_workers(session: Session, count: int) -> Cost:
    root, parent = session.warm.dir, 5_000_000
    code = range(0x1000, 0x1000 + 64 * 10 * count, 64)
    (root / "tmp").mkdir(exist_ok=True)
    (root / f"tmp/perf-{parent}.map").write_text("".join(f"{at:x} 40 f_{at}\n" for at in code))
    recording = Synthetic().mmap(0, parent, code, "//anon")
    for n in range(1, count + 1):
        recording.fork(n, parent + n, parent).sample(n, parent + n, Synthetic.USER, code[n])
    (root / "perf.data").write_bytes(recording.data)
    return command(session, "perf", "--quiet", "--sysroot", root, root / "perf.data")


def profile(session: Session, count: int) -> Cost:
    def make(path: Path) -> None:
        addresses = [int(word, 16) for word in address_file(PYTHON).read_text().split()]
        path.write_bytes(unsymbolized(PYTHON.path, addresses[:count]).SerializeToString())

    return command(session, "pprof", corpus.derived(f"pprof-{PYTHON.build_id}-{count}", make))


def deep_core(session: Session, depth: int) -> Path:
    """Each of its frames is in a function of its own."""
    folder = session.warm.dir / f"core-{depth}"
    if not folder.exists():
        calls = "".join(f"void f{n}(void) {{ f{n - 1}(); }}\n" for n in range(1, depth))
        source = f"void f0(void) {{ __builtin_trap(); }}\n{calls}int main() {{ f{depth - 1}(); }}"
        folder.mkdir()
        core_of(folder, compile_program({"deep.c": source}, flags="-O0")).rename(folder / "core")
    return folder / "core"


def unmapped_frames(session: Session, count: int) -> Cost:
    return command(session, "core", "--rpc", "--max-frames", 2 * count, deep_core(session, count))


def trailing_data(session: Session, gigabytes: int) -> Cost:
    """RFC 8878: a frame with a window of 2 MiB, RLE blocks of 128 KiB and an empty last block."""
    need("zstd")
    block = (128 * 1024 << 3 | 1 << 1).to_bytes(3, "little") + b"x"
    trailer = b"\x28\xb5\x2f\xfd\x00\x58" + block * 8192 * gigabytes + b"\x01\x00\x00"
    path = session.warm.dir / "core.zst"
    path.write_bytes(run("zstd", "-c", deep_core(session, 1000)).raw + trailer)
    return command(session, "core", "--max-frames", 2000, path)


def symbolize_request(connection: Connection) -> Any:
    addresses = [int(word, 16) for word in address_file(PYTHON).read_text().split()[:1024]]
    build_id = connection.load(PYTHON.path, pb.PART_KIND_LINES)
    return pb.SymbolizeRequest(batch={"build_ids": [build_id], "addresses": addresses})


def deaf_clients(_: Session, count: int) -> Cost:
    """Until the daemon has done all that it will, by the processor time of its threads."""
    with cold_sandbox() as sandbox, ExitStack() as stack:
        first = stack.enter_context(Connection(sandbox.socket))
        pid = first.call(status={}).status.pid
        requests = 16 * frame(pb.Request(symbolize=symbolize_request(first)).SerializeToString())

        def busy_ms() -> float:
            threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
            return sum(int(path.read_text().split()[0]) for path in threads) / 1e6

        def is_idle() -> bool:
            before_ms = busy_ms()
            time.sleep(0.1)
            return busy_ms() - before_ms < 1

        started_ms = busy_ms()
        for _client in range(count):
            with suppress(ConnectionError):
                stack.enter_context(Connection(sandbox.socket)).send_bytes(requests)
        wait_until(is_idle, "the daemon to rest")
        ended_ms, peak_mb = busy_ms(), memory_mb(pid, "VmHWM")
    return ended_ms - started_ms, peak_mb


def clients(_: Session, count: int) -> Cost:
    with cold_sandbox() as sandbox, ExitStack() as stack:
        connections = [stack.enter_context(Connection(sandbox.socket)) for _ in range(count)]
        pid = connections[0].call(status={}).status.pid
        request = symbolize_request(connections[0])

        started = time.perf_counter()
        for _round in range(10):
            for connection in connections:
                connection.send(symbolize=request)
            for connection in connections:
                assert len(connection.receive().symbolize.statuses) == len(request.batch.addresses)
        elapsed, held_mb = time.perf_counter() - started, memory_mb(pid, "RssAnon")
    return elapsed * 1000, held_mb


INPUTS: list[tuple[str, int, Callable[[Session, int], Cost]]] = [
    ("copies of a kernel module to convert", 50, conversion),
    ("addresses in a batch", 4096, batch),
    ("mappings, descending", 6000, partial(mappings, how="descending")),
    ("mappings, scattered", 6000, partial(mappings, how="scattered")),
    ("mappings of a module, descending", 6000, partial(mappings, how="descending module")),
    ("mappings of a module, scattered", 6000, partial(mappings, how="scattered module")),
    ("kernel symbols, a tenth of them asked by name", 30_000, kernel_names),
    ("functions of a Breakpad symbol file to convert", 30_000, symbol_file),
    ("frames in a log of JSON", 10_000, pasted_log),
    ("forked workers, with ten JIT symbols for each", 2000, forked_workers),
    ("locations in a pprof profile", 20_000, profile),
    ("frames of a core, without mapping", 1000, unmapped_frames),
    ("GiB of data after a zstd core", 1, trailing_data),
    ("clients that never read", 25, deaf_clients),
    ("clients at once", 25, clients),
]


@target("Growth", "ten times the input; symd on a tenth", Scale.SHARE, floor=13, goal=10)
def tenfold(session: Session) -> Iterator[Row]:
    for what, count, measure in INPUTS:
        large, small = (
            min(measure(session, size) for _ in range(session.repeats))
            for size in (10 * count, count)
        )
        for ours, peer, unit in zip(large, small, ("ms", "MB"), strict=True):
            yield Row(f"{10 * count:,} {what}", ours, peer, unit)
