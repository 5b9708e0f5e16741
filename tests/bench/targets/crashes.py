"""From a minidump to a report, beside Breakpad."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.measure import best_in_turns, seconds
from bench.session import Session
from bench.target import Row, Scale, target
from bench.targets.growth import Cost, command
from support import corpus, elf, minidumps
from support.breakpad import DUMP_SYMS, MINIDUMP_STACKWALK
from support.paths import SYMCTL
from support.process import need, run

ABORTS = "import os; sorted([1], key=lambda _: os.abort())"
SYSTEM_DEBUG_DIR = Path("/usr/lib/debug")
WITHOUT_LOG = ("sh", "-c", 'exec "$@" 2>/dev/null', "sh")


def symbol_store(debug_files: dict[Path, Path]) -> Path:
    def make(store: Path) -> None:
        for binary, debug_file in debug_files.items():
            text = run(DUMP_SYMS, "-d", binary, debug_file.parent, timeout_s=600).raw
            *_, debug_id, name = text.partition(b"\n")[0].decode().split()
            (store / name / debug_id).mkdir(parents=True)
            (store / name / debug_id / f"{name}.sym").write_bytes(text)

    return corpus.derived("-".join(["sym-store", *map(elf.build_id, debug_files)]), make)


@target(
    "T17", "a minidump to a report; minidump_stackwalk", Scale.TIMES_AS_FAST, floor=20, goal=100
)
def minidump_report(session: Session) -> Iterator[Row]:
    libc = Path(minidumps.LIBC)
    libc_debug_file = corpus.debug_file_of(libc, SYSTEM_DEBUG_DIR)
    need(DUMP_SYMS, MINIDUMP_STACKWALK, str(libc_debug_file))
    for binary in session.only("python3.11"):
        dump = minidumps.crashpad_dump(session.warm.dir, binary.path, "-c", ABORTS)
        store = symbol_store({binary.path: binary.debug_file, libc: libc_debug_file})
        ours_first = session.warm.symctl("core", "--debug-dir", SYSTEM_DEBUG_DIR, dump)
        for report in ours_first, run(MINIDUMP_STACKWALK, dump, store):
            assert "posixmodule.c" in report.stdout, "it lacks python's lines"
            assert "abort.c" in report.stdout, "it lacks libc's lines"
        ours, peer = best_in_turns(
            5,
            partial(seconds, SYMCTL, "core", dump, env=session.warm.env),
            partial(seconds, *WITHOUT_LOG, MINIDUMP_STACKWALK, dump, store),
        )
        yield Row(binary.name, ours * 1000, peer * 1000, "ms")


def crowded_dump(session: Session, count: int) -> Cost:
    """Each thread is in a module of its own, of which nothing is known."""
    threads, modules = [], []
    for n in range(1, count + 1):
        code, stack = n << 20, (n << 20) + 0x8000
        context = minidumps.x86_64_context(code + 16, stack)
        threads.append(minidumps.thread(n, context, stack, bytes(256)))
        modules.append(minidumps.module(code, 0x1000, f"lib{n}.so", f"{n:040x}"))
    path = session.warm.dir / "crowded.dmp"
    path.write_bytes(minidumps.written_dump(threads, modules))
    return command(session, "core", path)


@target("Growth", "ten times the input; symd on a tenth", Scale.SHARE, floor=13, goal=10)
def minidump_growth(session: Session) -> Iterator[Row]:
    large, small = crowded_dump(session, 2000), crowded_dump(session, 200)
    for ours, peer, unit in zip(large, small, ("ms", "MB"), strict=True):
        yield Row("2,000 threads and modules of a minidump", ours, peer, unit)
