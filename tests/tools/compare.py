"""Compares symd with llvm-symbolizer on seeded addresses, and groups the differences by kind.

It fails if mapped mode and the socket ever disagree, or if fewer than 99.5% of the addresses for
which llvm-symbolizer has a line get its inline chain, files, lines and columns.

With --without-cfi it compares the unwind rules that symd derives from machine code with the CFI.
That fails unless the CFA is right at 90% of the calls or more, and wrong at 0.1% or fewer.

With --early it compares answers on an empty cache with the whole index's, and fails if one differs.

With --breakpad it compares the .sym file of dump_syms with the ELF files, and says why each address
without a line has none. That fails on a wrong name or line, or if a record gives no answer.
"""

import argparse
import hashlib
import pickle
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from support import corpus, early, elf, oracle
from support.process import need
from support.sandbox import Sandbox
from tools import compare_breakpad, compare_rules

REQUIRED_SHARE = 0.995
EARLY_BATCH = 300
EARLY_SINGLES = 60


@dataclass(frozen=True)
class Reference:
    symbols: list[elf.Symbol]
    addresses: list[int]
    frames: list[list[oracle.Frame]]


def reference(debug_file: Path, count: int, seed: int) -> Reference:
    """The peer's answers, which are kept for the next run."""

    def make(path: Path) -> None:
        symbols = elf.symbols(debug_file)
        addresses = corpus.sample_addresses(symbols, count, seed)
        path.write_bytes(
            pickle.dumps((symbols, addresses, oracle.llvm_frames(debug_file, addresses)))
        )

    files = (debug_file.resolve(), *need(oracle.LLVM_SYMBOLIZER))
    identity = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    key = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
    return Reference(*pickle.loads(corpus.derived(f"llvm-{key}-{count}-{seed}", make).read_bytes()))


def print_example(address: int, ours: list[oracle.Frame], theirs: list[oracle.Frame]) -> None:
    print(f"    {address:#x}")
    for who, frames in (("symd", ours), ("llvm", theirs)):
        for line in oracle.describe(frames) or ["nothing"]:
            print(f"      {who}  {line}")


def compare(path: Path, debug_dir: Path, args: argparse.Namespace) -> bool:
    if args.without_cfi:
        return compare_rules.report(path, args.examples)
    if args.breakpad:
        return compare_breakpad.report(path, debug_dir, args.count, args.seed, args.examples)
    peer = reference(corpus.debug_file_of(path, debug_dir), args.count, args.seed)
    with Sandbox() as sandbox:
        sandbox.start_daemon("--debug-dir", debug_dir)
        mapped = sandbox.symctl.lookup(path, peer.addresses, "--no-demangle")
        remote = sandbox.symctl.lookup(path, peer.addresses, "--no-demangle", "--rpc")

    judge = oracle.Judge(peer.symbols)
    kinds = list(map(judge.difference, mapped, peer.frames))
    judged = [
        kind for kind, frames in zip(kinds, peer.frames, strict=True) if oracle.has_line(frames)
    ]
    share = sum(kind in (None, *oracle.MINOR) for kind in judged) / len(judged) if judged else 1
    splits = [(a, b) for a, b in zip(mapped, remote, strict=True) if a != b]

    print(
        f"{path.name}: the same chain for {share:.3%} of the {len(judged):,} addresses with a line"
    )
    for kind, total in Counter(filter(None, kinds)).most_common():
        print(f"  {total:,} of {len(kinds):,}: {kind}")
        for i in [i for i, other in enumerate(kinds) if other == kind][: args.examples]:
            print_example(peer.addresses[i], mapped[i]["frames"], peer.frames[i])
    print(f"  mapped mode and the socket differ on {len(splits):,}")
    for a, b in splits[: args.examples]:
        print(f"    mapped  {a}\n    socket  {b}")
    return share >= REQUIRED_SHARE and not splits


def compare_cold(path: Path, debug_dir: Path, addresses: list[int], *flags: str) -> bool:
    with Sandbox() as sandbox:
        sandbox.start_daemon("--debug-dir", debug_dir)
        cold = sandbox.symctl.lookup(path, addresses, *flags)
        was_early = sandbox.symctl.counters()["early_answers_total"] > 0
        sandbox.symctl("info", path, timeout_s=600)
        whole = sandbox.symctl.lookup(path, addresses, *flags)

    splits = [(a, b) for a, b in zip(cold, whole, strict=True) if a != b]
    command = " ".join(("lookup", *flags))
    print(f"  {command}, {'early' if was_early else 'waited'}: {len(splits)} of {len(cold)} differ")
    for a, b in splits:
        print(f"    cold   {a}\n    whole  {b}")
    return not splits


def compare_early(path: Path, debug_dir: Path, args: argparse.Namespace) -> bool:
    """A batch through the daemon; then single addresses, each before any unit is converted."""
    print(f"{path.name}:")
    debug_file = corpus.debug_file_of(path, debug_dir)
    questions = early.draw_questions(debug_file, EARLY_SINGLES, args.seed)
    batch = corpus.sample_addresses(elf.symbols(debug_file), EARLY_BATCH, args.seed) + questions[-1]
    same = [compare_cold(path, debug_dir, batch, *flags) for flags in ((), ("--rpc",))]

    dwz_files = [file for file in sorted(debug_dir.glob(".dwz/**/*")) if file.is_file()]
    verdicts = early.ask([path, debug_file, *dwz_files], questions)
    for verdict, total in verdicts.most_common():
        print(f"  {total} of {len(questions)} questions to the converter: {verdict}")
    return all(same) and verdicts.keys() <= {"same", "waits"}


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev compare", description=__doc__)
    parser.add_argument(
        "binaries",
        nargs="*",
        metavar="BINARY",
        help=f"a path, or one of {', '.join(corpus.BINARIES)}; by default all of those",
    )
    parser.add_argument("-n", "--count", type=int, default=100_000, help="addresses per binary")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--examples", type=int, default=2, help="how many to show of each kind")
    parser.add_argument("--debug-dir", type=Path, default=Path("/usr/lib/debug"), help="for paths")
    parser.add_argument("--without-cfi", action="store_true", help="compare derived unwind rules")
    parser.add_argument("--early", action="store_true", help="compare early answers instead")
    parser.add_argument("--breakpad", action="store_true", help="compare a .sym file instead")
    args = parser.parse_args()
    # The kernel's only file is its debug file.
    everything = [name for name in corpus.BINARIES if name != "vmlinux" or not args.without_cfi]
    if args.breakpad:
        everything = ["libc", "python3.11"]

    check = compare_early if args.early else compare
    passed = True
    for name in args.binaries or everything:
        if name in corpus.BINARIES:
            passed &= check(corpus.BINARIES[name].path, corpus.DEBUG_DIR, args)
        elif Path(name).is_file():
            passed &= check(Path(name), args.debug_dir, args)
        else:
            parser.error(f"{name} is neither a file nor in the corpus")
    return not passed


if __name__ == "__main__":
    sys.exit(main())
