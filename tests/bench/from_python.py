"""usage: from_python.py FILE DEBUG_FILE FIRST_SEGMENT_ADDRESS ADDRESS_FILE

Times symd's binding and Sentry's symbolic in turns, under the interpreter that has symbolic.
Neither demangles, and each reads every field of every frame.
"""

import importlib
import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import symd
from bench.measure import best_in_turns

BATCH_SIZE = 4096
BATCH_COUNT = 12


def ours(module: symd.Module, batch: list[int]) -> object:
    read = None
    for answer in module.symbolize(batch, demangle=False):
        for f in answer.frames:
            read = f.function, f.file, f.line, f.column, f.discriminator, f.start_line
    return read


def peer(cache: Any, base: int, batch: list[int]) -> object:
    read = None
    for address in batch:
        for f in cache.lookup(address - base):
            read = f.symbol, f.full_path, f.line, f.lang, f.sym_addr, f.instr_addr
    return read


def ns_an_address(work: Callable[[list[int]], object], batches: list[list[int]]) -> float:
    started = time.perf_counter_ns()
    for batch in batches:
        assert work(batch), "a batch has no frames"
    return (time.perf_counter_ns() - started) / (BATCH_COUNT * BATCH_SIZE)


def main(path: str, debug_file: str, base: str, address_file: str) -> None:
    addresses = [int(word, 16) for word in Path(address_file).read_text().split()]
    batches = [addresses[n * BATCH_SIZE : (n + 1) * BATCH_SIZE] for n in range(BATCH_COUNT)]
    archive = importlib.import_module("symbolic.debuginfo").Archive.open(debug_file)
    cache = next(archive.iter_objects()).make_symcache()
    works = partial(ours, symd.Client().open(path)), partial(peer, cache, int(base, 16))
    times = best_in_turns(3, *(partial(ns_an_address, work, batches) for work in works))
    print(json.dumps(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
