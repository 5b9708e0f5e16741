"""Keeps one daemon busy with real modules, a cache too small for them and helpers killed at random.

It fails on a wrong answer, or if the daemon's memory, descriptors or cache grow. Symbols are
checked against readelf, and whole answers against those of a daemon that was left in peace.
"""

import argparse
import gzip
import os
import random
import signal
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle
from statistics import median
from typing import Any

from bench.measure import memory_mb
from support import elf
from support.documents import bodies_about, missing
from support.faults import children, descriptor_count, disk_use
from support.samples import Sample, sample
from support.sandbox import Sandbox
from support.system import Module, real_modules
from support.web import Endpoint, Replica
from support.wire import Connection, RefusedError

MOST_TRIES = 10
TRUCE_S = 10
SAMPLE_COUNT = 120


@dataclass(frozen=True)
class Question:
    module: Module
    addresses: list[int]
    answers: list[Any]
    mangled_answers: list[Any]


def is_part_of(answer: Any, *whole: Any) -> bool:
    """Whether an answer says only what a whole one does, and why it lacks the rest.

    A name stays mangled when its demangler is killed three times running.
    """
    symbols = [right["symbol"] for right in whole]
    if answer["status"] == "ok":
        return answer["symbol"] in symbols and answer["frames"] in [r["frames"] for r in whole]
    is_excused = answer["status"] in ("unknown-module", "needs-file", "pending")
    is_excused |= "was killed" in answer.get("reason", "")
    if "symbol" not in answer:
        return is_excused and answer["frames"] in [[], *(right["frames"] for right in whole)]
    frames = [[{"function": answer["symbol"]["name"]}], *(right["frames"] for right in whole)]
    return is_excused and answer["symbol"] in symbols and answer["frames"] in frames


def prepare(modules: list[Module]) -> tuple[list[Question], int]:
    """Also gives the bytes of cache that the modules take."""
    questions = []
    with Sandbox() as sandbox:
        sandbox.start_daemon()
        with Connection(sandbox.socket) as wire:
            for module in modules:
                functions = random.Random(1).choices(module.functions, k=16)
                addresses = [function.address for function in functions]
                answers = wire.symbolize(wire.load(module.path), addresses, demangle=True)
                starts = [int(answer["symbol"]["start"], 16) for answer in answers]
                assert starts == addresses, f"{module.path}: {answers}"
                mangled = wire.symbolize(module.build_id, addresses)
                questions.append(Question(module, addresses, answers, mangled))
            return questions, sum(
                listed.size for listed in wire.call(list_cache={}).list_cache.modules
            )


class Soak:
    def __init__(self, sandbox: Sandbox, pid: int, questions: list[Question]) -> None:
        self._sandbox = sandbox
        self._pid = pid
        self._questions = questions
        self._truce_ends = 0.0
        self.over = threading.Event()

    def _ask(self, wire: Connection, question: Question, copies: int) -> Counter[str]:
        """Until the answer is whole; counts the statuses of those that were not."""
        module = question.module
        retried: Counter[str] = Counter()
        for tries in range(MOST_TRIES):
            # On a busy machine a job can outlast every gap between kills.
            if tries >= MOST_TRIES // 2:
                self._truce_ends = time.monotonic() + TRUCE_S
            time.sleep(0.02 * (2**tries - 1))
            answers = wire.symbolize(module.build_id, question.addresses * copies, demangle=True)
            if answers == question.answers * copies:
                return retried
            retried[f"asked again after {answers[0]['status']}"] += 1
            for answer, *whole in zip(
                answers, cycle(question.answers), cycle(question.mangled_answers), strict=False
            ):
                assert is_part_of(answer, *whole), f"{module.path}: {answer} != {whole[0]}"
            try:
                wire.load(module.path)
            except RefusedError as refusal:
                if "was killed" not in refusal.message:
                    raise
        raise AssertionError(f"{module.path}: no whole answer in {MOST_TRIES} tries: {retried}")

    def client(self, seed: int, pause_s: float) -> Counter[str]:
        """Each connection lasts a few requests, and may leave one unanswered."""
        chance = random.Random(seed)
        done: Counter[str] = Counter()
        while not self.over.is_set():
            with Connection(self._sandbox.socket) as wire:
                for question in chance.choices(self._questions, k=chance.randrange(1, 20)):
                    copies = chance.choice([1, 1, 1, 20])
                    done += self._ask(wire, question, copies)
                    done["addresses checked"] += copies * len(question.addresses)
                    self.over.wait(chance.uniform(0, 2 * pause_s))
                wire.send(map={"build_id": question.module.build_id, "parts": [0, 1, 2]})
        return done

    def poster(self, http: Endpoint, module: Sample) -> Counter[str]:
        """Each dump, profile and stack must get its file's name, or be told what was missing."""
        bodies = list(bodies_about(module).items())
        chance = random.Random(0)
        done: Counter[str] = Counter()
        while not self.over.wait(chance.uniform(0, 0.1)):
            path, body = chance.choice(bodies)
            reply = http.send("POST", path, gzip.compress(body))
            assert reply.status == 200, reply.body
            text = gzip.decompress(reply.body) if path == "/v1/pprof" else reply.body
            assert missing(reply) or f"{module.function}.c".encode() in text, text
            done["documents with a gap" if missing(reply) else "documents checked"] += 1
        return done

    def killer(self) -> Counter[str]:
        chance = random.Random(0)
        done: Counter[str] = Counter()
        while not self.over.wait(chance.uniform(0, 0.1)):
            if time.monotonic() < self._truce_ends:
                continue
            for helper in children(self._pid)[:1]:
                # The descriptor holds on to the process, so its number cannot pass to another.
                with suppress(ProcessLookupError), os.fdopen(os.pidfd_open(helper)) as handle:
                    if helper in children(self._pid):
                        signal.pidfd_send_signal(handle.fileno(), signal.SIGKILL)
                        done["helpers killed"] += 1
        return done


def has_grown(name: str, samples: list[float], slack: float) -> bool:
    """Compares the last quarter with the second: in the first, the budgets are filling."""
    quarter = len(samples) // 4
    early, late = median(samples[quarter : 2 * quarter]), median(samples[-quarter:])
    print(f"{name}: {early:.1f} early, {late:.1f} late, {max(samples):.1f} at most")
    return late > early * 1.1 + slack


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--modules", type=int, default=1000)
    parser.add_argument(
        "--pause", type=float, default=0.5, help="a client's mean pause, in seconds"
    )
    args = parser.parse_args()

    questions, cache_bytes = prepare(real_modules(args.modules))
    memory: list[float] = []
    descriptors: list[float] = []
    cache: list[float] = []
    options = ["--cache-size", cache_bytes // 4, "--max-modules", max(args.modules // 4, 200)]
    with Replica(*options) as replica, ThreadPoolExecutor(args.clients + 2) as pool:
        sandbox, pid = replica.sandbox, replica.daemon.pid
        elf.install_debug_file(sample().path, sandbox.debug_dir)
        soak = Soak(sandbox, pid, questions)
        tasks = [pool.submit(soak.client, seed, args.pause) for seed in range(args.clients)]
        tasks += [pool.submit(soak.killer), pool.submit(soak.poster, replica.http, sample())]
        try:
            while len(memory) < SAMPLE_COUNT and not any(task.done() for task in tasks):
                time.sleep(args.minutes * 60 / SAMPLE_COUNT)
                memory.append(memory_mb(pid, "RssAnon"))
                descriptors.append(float(descriptor_count(pid)))
                cache.append(disk_use(sandbox.cache_dir) / 1e6)
        finally:
            soak.over.set()
        done: Counter[str] = sum((task.result() for task in tasks), Counter())
        counters = sandbox.symctl.counters()

    print(dict(done), "and no wrong answer")
    print({name: n for name, n in counters.items() if name.endswith("_total") and n})
    assert done["helpers killed"], "no helper was killed"
    assert done["documents checked"], "no document was symbolized"
    assert counters["cache_evictions_total"], "the cache was not too small"
    growth = [
        has_grown("RssAnon, MB", memory, 1),
        has_grown("descriptors", descriptors, 16),
        has_grown(f"cache, MB of {cache_bytes / 4e6:.1f}", cache, 1),
    ]
    return int(any(growth))


if __name__ == "__main__":
    sys.exit(main())
