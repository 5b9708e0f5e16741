"""Compares the symbol file that dump_syms makes of a binary with the ELF files."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

from support import breakpad, corpus, elf, oracle
from support.process import Arg, need, run
from support.sandbox import Sandbox

SAME = "the same line and inlined calls"
FEWER_CALLS = "the same line; no record of an inlined call"
WRONG_CALLS = "WRONG: other inlined calls"
WRONG_NAME = "WRONG: another function's name"
WRONG_LINE = "WRONG: another line"
LOST = "WRONG: no line, though the file has a record"

Answer = Mapping[str, Any]


class Records:
    """The ranges of a file's records, read without symd."""

    def __init__(self, sym: Path) -> None:
        self._ranges: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
        for line in sym.read_text().splitlines():
            words = line.replace("FUNC m ", "FUNC ").split()
            if words[0] == "INLINE":
                self._add(f"depth {words[1]}", words[5:])
            elif words[0] == "FUNC":
                self._add("FUNC", words[1:3])
            elif not words[0][0].isupper():
                self._add("line", words[:2])
        for ranges in self._ranges.values():
            ranges.sort()

    def _add(self, kind: str, words: list[str]) -> None:
        numbers = [int(word, 16) for word in words]
        self._ranges[kind] += (r for r in zip(numbers[::2], numbers[1::2], strict=True) if r[1])

    def cover(self, kind: str, offset: int) -> bool:
        before = bisect_right(self._ranges[kind], (offset + 1, 0))
        return before > 0 and offset < sum(self._ranges[kind][before - 1])

    def inline_depth(self, offset: int) -> int:
        return next(depth for depth in count() if not self.cover(f"depth {depth}", offset))


class Functions:
    def __init__(self, symbols: list[elf.Symbol]) -> None:
        self._names: defaultdict[int, set[str]] = defaultdict(set)
        for symbol in symbols:
            if symbol.kind in ("FUNC", "IFUNC"):
                self._names[symbol.address].add(symbol.name.partition("@")[0])
        self._all = set().union(*self._names.values())

    def names(self, answer: Answer) -> set[str]:
        """In the symbol table and in DWARF, also without the marks of a clone or a hidden alias."""
        own = self._names[int(answer["symbol"]["start"], 16)]
        names = own | {answer["frames"][-1].get("function", "")}
        return names | {name.partition(".")[0].removeprefix("__GI_") for name in names}

    def is_named_rightly(self, ours: Answer, right: Answer) -> bool:
        name = ours["frames"][-1].get("function") if ours["frames"] else None
        return not name or name.partition("@")[0] in self.names(right)

    def is_split(self, answer: Answer) -> bool:
        own = self._names[int(answer["symbol"]["start"], 16)]
        return any(".cold" in name or f"{name}.cold" in self._all for name in own)


def lines(answer: Answer) -> list[int]:
    return [frame.get("line", 0) for frame in answer["frames"]]


def why_left_out(right: Answer, functions: Functions) -> str:
    if not oracle.has_line(right["frames"]):
        return "no record, and no line in the ELF files either"
    if functions.is_split(right):
        return "no record: a function with a cold part"
    if right["frames"][0]["file"].endswith((".S", ".s")):
        return "no record: assembly"
    if not right["frames"][-1].get("start_line"):
        return "no record: DWARF has its lines, but no range for the function"
    return "no record: unexplained"


def judge(ours: Answer, right: Answer, offset: int, records: Records, functions: Functions) -> str:
    if not functions.is_named_rightly(ours, right):
        return WRONG_NAME
    if not records.cover("line", offset):
        why = "no line record in its FUNC" if records.cover("FUNC", offset) else None
        return WRONG_LINE if any(lines(ours)) else why or why_left_out(right, functions)
    if lines(ours) == lines(right):
        return SAME
    if not oracle.has_line(right["frames"]):
        return "a record where the ELF files have no line"
    if lines(ours)[:1] == lines(right)[:1]:
        is_as_recorded = len(ours["frames"]) == records.inline_depth(offset) + 1
        return (
            FEWER_CALLS if is_as_recorded and len(lines(ours)) < len(lines(right)) else WRONG_CALLS
        )
    return WRONG_LINE if any(lines(ours)) else LOST


def dump_syms(path: Path, debug_file: Path, with_debug_addr: bool) -> Path:
    """It reads DWARF 5's lists of ranges only beside a .debug_addr, which gcc does not write."""

    def make(sym: Path) -> None:
        folder = sym.parent
        (folder / "zeros").write_bytes(bytes(8))
        flags = ["--add-section", ".debug_addr=zeros"] if with_debug_addr else []
        run("objcopy", *flags, debug_file.resolve(), "debug", cwd=folder)
        relink = ("--remove-section=.gnu_debuglink", "--add-gnu-debuglink=debug")
        run("objcopy", *relink, path.resolve(), path.name, cwd=folder)
        need(breakpad.DUMP_SYMS)
        sym.write_bytes(
            run(breakpad.DUMP_SYMS, "-d", folder / path.name, folder, timeout_s=600).raw
        )

    return corpus.derived(f"{elf.build_id(path)}-{int(with_debug_addr)}.sym", make)


def look_up(module: Path, addresses: list[int], *daemon_args: Arg) -> list[Any]:
    with Sandbox() as sandbox:
        sandbox.start_daemon(*daemon_args)
        return sandbox.symctl.lookup(module, addresses, "--no-demangle")


def print_example(ours: Answer, right: Answer) -> None:
    print(f"      {right['address']}")
    for who, answer in ("sym", ours), ("elf", right):
        for line in oracle.describe(answer["frames"]) or ["nothing"]:
            print(f"        {who}  {line}")


def compare(
    sym: Path, offsets: list[int], right: list[Answer], functions: Functions, examples: int
) -> bool:
    records, ours = Records(sym), look_up(sym, offsets)
    kinds = [judge(*row, records, functions) for row in zip(ours, right, offsets, strict=True)]
    for kind, total in Counter(kinds).most_common():
        print(f"    {total:,} ({total / len(kinds):.2%}): {kind}")
        for i in [i for i, other in enumerate(kinds) if other == kind != SAME][:examples]:
            print_example(ours[i], right[i])
    return not {WRONG_NAME, WRONG_LINE, WRONG_CALLS, LOST} & set(kinds)


def report(path: Path, debug_dir: Path, address_count: int, seed: int, examples: int) -> bool:
    debug_file = corpus.debug_file_of(path, debug_dir)
    symbols, base = elf.symbols(debug_file), elf.load_segments(path)[0].address
    addresses = corpus.sample_addresses(symbols, address_count, seed)
    offsets = [address - base for address in addresses]
    right, functions = look_up(path, addresses, "--debug-dir", debug_dir), Functions(symbols)

    passed = True
    print(f"{path.name}:")
    for title, with_debug_addr in ("as it is", False), ("with a .debug_addr", True):
        print(f"  of the debug file {title}:")
        sym = dump_syms(path, debug_file, with_debug_addr)
        passed &= compare(sym, offsets, right, functions, examples)

    public = look_up(breakpad.sym_of(path), offsets)
    named = [(a, b) for a, b in zip(public, right, strict=True) if a["frames"]]
    misnamed = sum(not functions.is_named_rightly(a, b) for a, b in named)
    print(f"  of the binary alone: {len(named):,} have a name, and {misnamed:,} a wrong one")
    return passed and not misnamed
