"""What a sample weighs and whether its stack is whole, also in the recordings of newer perfs."""

import random
import re
import struct
from collections import Counter

import pytest

from support import elf, perf
from support.inputs import build, compile_program
from support.perf import RECORD, Event, Synthetic, parse_folded, parse_top, words
from support.pprof import new_profile

SOURCE = """
int toast(int *slices) { return *slices * 3; }
int serve(int *slices) { return toast(slices) + 1; }
int main(void) { return serve(0) + 2; }
"""
BASE, PID, KERNEL_PC = 1 << 30, 5_000_000, 0xFFFFFFFF81000010
DEFERRED = 2**64 - 640
IN_MAIN, IN_SERVE, IN_TOAST = (("app", "main", "serve", "toast")[:n] for n in (2, 3, 4))


class App(Synthetic):
    """A recording of SOURCE, with a chain for a sample in the middle of each function."""

    def __init__(self, *events):
        super().__init__(*events)
        program = compile_program({"app.c": SOURCE}, flags="-O0 -g")
        self.comm(0, PID, "app").mmap(0, PID, range(BASE, 2 * BASE), str(program))
        symbols = (elf.symbol(program, name) for name in ("toast", "serve", "main"))
        pcs = [BASE + elf.file_offset(program, s.address + s.size // 2) for s in symbols]
        self.toast, self.serve, self.main = ((self.USER, *pcs[n:]) for n in range(3))


def folded(symctl, app, *options):
    return parse_folded(symctl("perf", *options, "-", stdin=app.data).stdout)


def test_periods_count_once_they_differ(symctl):
    app = App()
    app.sample(1, PID, *app.serve, period=10).sample(2, PID, *app.serve, period=10)
    assert folded(symctl, app) == {IN_SERVE: 2}

    app.sample(3, PID, *app.toast, period=980)
    output = symctl("perf", "-", stdin=app.data)
    assert parse_folded(output.stdout) == {IN_SERVE: 20, IN_TOAST: 980}
    assert "sums of periods" in output.stderr
    assert folded(symctl, app, "--weight", "samples") == {IN_SERVE: 2, IN_TOAST: 1}
    assert (
        "toast (980 events, 98.00%)" in symctl("perf", "--format=svg", "-", stdin=app.data).stdout
    )
    assert symctl("perf", "--format=top", "-", stdin=app.data).lines == [
        " 98.00%  98.00% toast",
        "  2.00% 100.00% serve",
        "  0.00% 100.00% main",
    ]


@pytest.mark.parametrize("seed", range(3))
def test_top_is_what_the_stacks_add_up_to(symctl, seed):
    generator, app = random.Random(seed), App()
    pcs = dict(zip(("toast", "serve", "main"), app.toast[1:], strict=True))
    own, total = Counter(), Counter()
    for time in range(40):
        stack = generator.choices(list(pcs), k=generator.randint(1, 5))
        period = generator.choice([0, 1, 7, 1000])
        app.sample(time, PID, app.USER, *map(pcs.get, stack), period=period)
        own[stack[0]] += period
        total.update(dict.fromkeys(stack, period))
    top = parse_top(symctl("perf", "--format=top", "-", stdin=app.data).stdout)
    for name in pcs:
        shares = [100 * counter[name] / own.total() for counter in (own, total)]
        assert top[name] == pytest.approx(shares, abs=0.006)


@pytest.mark.parametrize("inherits", [True, False])
def test_the_counts_of_a_group_are_each_threads_own_if_it_inherits_them(symctl, inherits):
    group = {"flags": inherits << 1, "read_format": 12}  # GROUP, ID
    app = App(Event("cpu-clock", **group), Event("task-clock", config=1, **group))
    counts = Counter()
    for time, (tid, chain) in enumerate(([(1, app.toast)] * 3 + [(2, app.serve)]) * 10):
        counts[tid] += 1000
        count = counts[tid] if inherits else counts.total()
        app.comm(time, PID, "app", tid=tid)
        app.sample(time, PID, *chain, tid=tid, read=words(2, count, 1, 2 * count, 2))
    for event, rise in ("cpu-clock", 1000), ("task-clock", 2000):
        stacks = folded(symctl, app, "--weight", "period", "-e", event)
        assert stacks == {IN_TOAST: 30 * rise, IN_SERVE: 10 * rise}


def test_a_deferred_chain_joins_the_samples_that_have_its_cookie(symctl):
    app = App()
    in_kernel = (app.KERNEL, KERNEL_PC, DEFERRED)
    app.sample(1, PID, *in_kernel, 7).end_round().sample(2, PID, *in_kernel, 7)
    app.sample(3, PID, *app.main).end_round().end_round().end_round()
    app.trailed(22, words(7, 3, *app.toast[1:]), 4, PID)
    app.sample(5, PID, *in_kernel, 8).sample(6, PID, *in_kernel, 9)
    app.trailed(22, words(9, 2, *app.serve[1:]), 7, PID).sample(8, PID, *in_kernel, 10)
    output = symctl("perf", "--kallsyms", "/dev/null", "-", stdin=app.data)
    kernel = "[kernel.kallsyms]"
    assert parse_folded(output.stdout) == {
        (*IN_TOAST, kernel): 2,
        (*IN_SERVE, kernel): 1,
        IN_MAIN: 1,
        ("app", "[incomplete]", kernel): 2,
    }
    assert re.search(r" 2 .* deferred and never came", output.stderr)


def test_the_cores_of_a_hybrid_cpu_make_one_profile(symctl):
    names = ("cpu_atom/cycles/P", "cpu_atom/branches/P", "cpu_core/cycles/P")
    app = App(*(Event(name, type=0) for name in names))
    for event, chain, count in (
        (1, app.toast, 1),
        (3, app.toast, 5),
        (1, app.serve, 2),
        (2, app.main, 9),
    ):
        for _ in range(count):
            app.sample(1, PID, *chain, event=event)
    assert folded(symctl, app) == folded(symctl, app, "-e", "cycles") == {IN_TOAST: 6, IN_SERVE: 2}
    assert folded(symctl, app, "-e", "cpu_core/cycles") == {IN_TOAST: 5}

    profile = new_profile(symctl("perf", "--format", "pprof", "-", stdin=app.data).raw)
    kinds = [profile.string_table[kind.type] for kind in profile.sample_type[1::2]]
    assert kinds == ["cycles", names[1]]
    assert sum(sample.value[0] for sample in profile.sample) == 8


def test_a_sleep_lasts_until_its_thread_runs_or_the_recording_ends(symctl):
    app = App(Event("context-switches", config=3, flags=1 << 26))  # context_switch
    for tid in 2, 3:
        app.comm(0, PID, "app", tid=tid)
    app.sample(100, PID, *app.toast).trailed(14, b"", 101, PID, misc=1 << 13)
    app.sample(110, PID, *app.main, tid=2).end_round().end_round().end_round()
    app.trailed(14, b"", 400, PID)
    app.sample(500, PID, *app.toast)  # whose end is lost
    app.sample(600, PID, app.KERNEL, KERNEL_PC, DEFERRED, 7).trailed(15, bytes(8), 650, PID)
    app.trailed(22, words(7, 2, *app.serve[1:]), 660, PID)
    app.exit(700, PID, tid=3).sample(701, PID, *app.toast, tid=3).comm(1000, PID, "app")
    assert folded(symctl, app, "--off-cpu", "--kallsyms", "/dev/null") == {
        IN_TOAST: 300,
        (*IN_SERVE, "[kernel.kallsyms]"): 50,
        IN_MAIN: 890,
    }


def test_the_sums_of_perfs_own_off_cpu_come_after_the_process_has_gone(symctl):
    app = App(Event("cpu-clock"), Event("offcpu-time", config=10))
    app.sample(1, PID, *app.main).exit(2, PID).sample(
        2**64 - 2**32, PID, *app.toast, period=5000, event=2
    )
    assert folded(symctl, app) == {IN_MAIN: 1}
    assert folded(symctl, app, "--off-cpu") == {IN_TOAST: 5000}
    assert (
        new_profile(symctl("perf", "--format=pprof", "-", stdin=app.data).raw).duration_nanos == 0
    )


@pytest.mark.parametrize("ids", [(PID, 2), (2, PID)], ids=["in order", "swapped"])
def test_a_direct_off_cpu_sample_is_of_the_thread_in_its_raw_data(symctl, ids):
    app = App(Event("offcpu-time", config=10, has_raw=True)).comm(0, PID, "waiter", tid=2)
    raw = struct.pack("<II", *ids) + words(7000, len(app.toast), *app.toast, 0) + bytes(4)
    app.record(9, words(KERNEL_PC, 0, 5, 1, 1) + struct.pack("<I", len(raw)) + raw, misc=1)
    assert folded(symctl, app, "--off-cpu", "--tid", 2) == {("waiter", *IN_TOAST[1:]): 7000}


CHAINS = """
#define NO_FRAME __attribute__((optimize("omit-frame-pointer")))
#define SPIN for (volatile int i = 0; i < 20000000; i++)
void framed(void) { SPIN; }
NO_FRAME void frameless(void) { SPIN; }
NO_FRAME void clobbers(void) { __asm__ volatile("xor %%ebp, %%ebp" ::: "rbp"); framed(); }
void whole(void) { framed(); }
void skipped(void) { frameless(); }
int main(void) { whole(); skipped(); clobbers(); }
"""


def test_chains_that_skip_a_caller_or_break_off_are_marked(symctl):
    perf.need_perf()
    script = f"gcc -O0 -g a.c -o a; {RECORD} -e cpu-clock:u -g -o perf.data ./a"
    output = symctl("perf", build(script, {"a.c": CHAINS}, tools=["gcc", "perf"]) / "perf.data")
    stacks = parse_folded(output.stdout)
    hottest = {stack[-2:]: (stack[1] == "[incomplete]", n) for stack, n in stacks.most_common(3)}
    assert {end: is_marked for end, (is_marked, _) in hottest.items()} == {
        ("whole", "framed"): False,
        ("main", "frameless"): True,
        ("clobbers", "framed"): True,
    }
    for end, verdict in zip(sorted(hottest), ("broke off", "skipped", "complete"), strict=True):
        assert int(re.findall(rf"(\d+) +[\d.]+% {verdict}", output.stderr)[0]) >= hottest[end][1]


def test_a_chain_that_ends_early_or_at_the_kernels_limit_is_marked(symctl):
    app = App()
    app.sample(1, PID, *app.toast[:3]).sample(2, PID, app.USER, *[8] * 127)
    assert {stack[1] for stack in folded(symctl, app)} == {"[incomplete]"}


def test_jit_code_without_a_perf_map_gets_a_hint(sandbox, symctl):
    data = (
        Synthetic().mmap(0, 7, range(0x1000, 0x3000), "//anon").sample(1, 7, Synthetic.USER, 0x1004)
    )
    command = ("perf", "-q", "--sysroot", sandbox.dir, "-")
    assert "/tmp/perf-7.map; run node with" in symctl(*command, stdin=data.data).stderr
    (sandbox.dir / "tmp").mkdir()
    (sandbox.dir / "tmp/perf-7.map").write_text("1000 10 code\n")
    assert symctl(*command, stdin=data.data).stderr == ""


def test_a_profile_has_linkage_names_and_a_mapping_for_the_kernel(symctl):
    program = compile_program(
        {"a.cc": "namespace n { void f(int) {} } int main() {}"}, compiler="g++"
    )
    pc = BASE + elf.file_offset(program, elf.symbol(program, "_ZN1n1fEi").address)
    kernel, probe = range(KERNEL_PC - 16, KERNEL_PC + 4080), range(2**64 - 2**30, 2**64 - 2**29)
    data = Synthetic().mmap(0, 7, range(BASE, 2 * BASE), str(program))
    data.mmap(0, 2**32 - 1, kernel, "[kernel.kallsyms]_text").kernel_symbol(0, probe, "probe")
    data.sample(1, 7, data.KERNEL, probe[4], KERNEL_PC, data.USER, pc)
    output = symctl("perf", "--format=pprof", "--kallsyms", "/dev/null", "-", stdin=data.data)
    profile = new_profile(output.raw)
    text, mappings = profile.string_table, {mapping.id: mapping for mapping in profile.mapping}
    assert ("n::f(int)", "_ZN1n1fEi") in {
        (text[f.name], text[f.system_name]) for f in profile.function
    }
    places = [(location.address, mappings[location.mapping_id]) for location in profile.location]
    assert [text[m.filename] for _, m in places] == ["[bpf]", "[kernel.kallsyms]", str(program)]
    assert all(m.memory_start <= address < m.memory_limit for address, m in places)
