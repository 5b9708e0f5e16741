"""Whole runs of symctl, beside LLVM's tools."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

from bench.measure import best_in_turns, seconds
from bench.session import Session, address_file, cold_sandbox, first_address
from bench.target import Row, Scale, target
from support import corpus, elf
from support.inputs import build
from support.oracle import LLVM_SYMBOLIZER
from support.paths import SYMCTL
from support.process import Arg, need

LIBLLVM = "/usr/lib/x86_64-linux-gnu/libLLVM-22.so"
LLVM_READELF = "llvm-readelf-22"


def llvm_symbolizer_once(module: Path, *addresses: str, stdin: Path | None = None) -> float:
    need(LLVM_SYMBOLIZER)
    options = ("--no-demangle", "--no-debuginfod", f"--debug-file-directory={corpus.DEBUG_DIR}")
    return seconds(LLVM_SYMBOLIZER, *options, f"--obj={module}", *addresses, stdin=stdin)


@cache
def llvm_symbolizer(module: Path, *addresses: str, runs: int, stdin: Path | None = None) -> float:
    return min(llvm_symbolizer_once(module, *addresses, stdin=stdin) for _ in range(runs))


def warm_lookup(
    session: Session, module: Path, *args: Arg, runs: int, stdin: Path | None = None
) -> float:
    session.warm.symctl("info", module, timeout_s=600)  # a lookup need not wait for the index
    argv: tuple[Arg, ...] = (SYMCTL, "lookup", "--no-demangle", module, *args)
    return min(seconds(*argv, stdin=stdin, env=session.warm.env) for _ in range(1 + runs))


def cold_symctl(*args: Arg) -> float:
    with cold_sandbox() as sandbox:
        return seconds(SYMCTL, *args, env=sandbox.env)


@target(
    "T7a", "a new process, 1 address; llvm-symbolizer", Scale.TIMES_AS_FAST, floor=1000, goal=4000
)
def one_address(session: Session) -> Iterator[Row]:
    for binary in session.only("ceph-osd"):
        ours = warm_lookup(session, binary.path, first_address(binary), runs=30)
        peer = llvm_symbolizer(binary.path, first_address(binary), runs=session.repeats)
        yield Row(binary.name, ours * 1000, peer * 1000, "ms")


@target(
    "T7b", "200,000 addresses as text; llvm-symbolizer", Scale.TIMES_AS_FAST, floor=60, goal=120
)
def many_addresses(session: Session) -> Iterator[Row]:
    for binary in session.only("ceph-osd"):
        ours = warm_lookup(session, binary.path, runs=5, stdin=address_file(binary))
        peer = llvm_symbolizer(binary.path, runs=session.repeats, stdin=address_file(binary))
        yield Row(binary.name, ours * 1000, peer * 1000, "ms")


@target("T8", "cold, names only; llvm-symbolizer", Scale.TIMES_AS_FAST, floor=1.5, goal=3)
def cold_names(_: Session) -> Iterator[Row]:
    (library,) = need(LIBLLVM)
    address = hex(corpus.sample_addresses(elf.symbols(library), 1, seed=1)[0])
    lookup = ("lookup", "--no-demangle", "--no-lines", library, address)
    ours, peer = best_in_turns(
        20, lambda: cold_symctl(*lookup), lambda: llvm_symbolizer_once(library, address)
    )
    yield Row("libLLVM", ours * 1000, peer * 1000, "ms")


def many_functions(count: int) -> Path:
    """An executable with the section that `clang -fstack-size-section` writes."""
    script = rf"""
        seq {count} | awk '{{ f = "function_" $1; size = $1 * 8 % 4096
            print ".text; .globl " f "; .type " f ", @function; " f ": ret; .size " f ", 1"
            print ".section .stack_sizes, \"\", @progbits; .quad " f "; .uleb128 " size }}' |
            as -o functions.o
        ld --build-id -e function_1 functions.o -o program
        rm functions.o"""
    return build(script, tools=["as", "ld"]) / "program"


def cold_stack_sizes(count: int) -> Callable[[], float]:
    return partial(cold_symctl, "stack-sizes", many_functions(count))


@target("T13", "cold stack-sizes; llvm-readelf", Scale.TIMES_AS_FAST, floor=2, goal=5)
def stack_sizes(_: Session) -> Iterator[Row]:
    need(LLVM_READELF)
    readelf = partial(seconds, LLVM_READELF, "--stack-sizes", many_functions(200_000))
    ours, peer = best_in_turns(10, cold_stack_sizes(200_000), readelf)
    yield Row("200,000 functions", ours * 1000, peer * 1000, "ms")


@target("T13", "ten times the functions; symd on 200,000", Scale.SHARE, floor=13, goal=10)
def stack_sizes_growth(_: Session) -> Iterator[Row]:
    large, small = best_in_turns(10, cold_stack_sizes(2_000_000), cold_stack_sizes(200_000))
    yield Row("2,000,000 functions", large * 1000, small * 1000, "ms")
