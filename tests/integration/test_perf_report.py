"""The questions that are asked of a recording, beside perf report's answers and known times."""

import base64
import re
from collections import Counter

import pytest

from support import perf
from support.browser import Browser
from support.inputs import build
from support.paths import SPEEDSCOPE
from support.perf import DWARF, RECORD, parse_folded, parse_top, recorded
from support.pprof import go_pprof, new_profile
from support.process import need, run
from support.sandbox import wait_until

EVENTS = ("cpu-clock:u", "task-clock:u", "page-faults:u")
OWN = ("compute", "touch", "descend", "work", "main")


@pytest.fixture(scope="module")
def recording():
    perf.need_perf()
    script = f"""gcc -O0 -g busy.c -o busy
        {RECORD} -g --sample-cpu --timestamp-boundary -e {",".join(EVENTS)} -o perf.data ./busy"""
    return build(script, "busy.c", tools=["gcc", "perf"]) / "perf.data"


def report(recording, *options):
    """For each event, the fields of perf report's rows."""
    plain = ("--stdio", "-g", "none", "--no-inline", "-t", "|", "--percentage", "relative")
    text = run("perf", "report", "-i", recording, *plain, *options).stdout
    _, *parts = re.split(r"# Samples: .* of event '(.*)'", text)
    return {
        event: [
            [field.strip().removeprefix("[.] ") for field in line.split("|")]
            for line in table.splitlines()
            if "|" in line and not line.startswith("#")
        ]
        for event, table in zip(parts[::2], parts[1::2], strict=True)
    }


def samples(recording):
    """The name, pid, tid, CPU and time of each."""
    text = perf.perf_script(recording, "-G", "--ns", "-F", "comm,pid,tid,cpu,time")
    return re.findall(r"(\S+) +(\d+)/(\d+) +\[0*(\d+)] +([\d.]+):", text)


def filter_of(recording, kind):
    rows = samples(recording)
    times = [row[4] for row in rows]
    _, pid, tid, cpu, _ = next(row for row in rows if row[0] == "worker")
    early, middle, late = (times[len(times) * n // 4] for n in (1, 2, 3))
    return {
        "none": [],
        "pid": ["--pid", pid],
        "tid": ["--tid", f"{tid},{pid}"],
        "comm": ["--comm", "worker,work"],
        "cpu": ["--cpu", f"{cpu}-{cpu}"],
        "time": ["--time", f"{early},{late}"],
        "times": ["--time", f",{early} {middle},"],
        "share": ["--time", "0%-30%,60%-100%"],
        "slice": ["--time", "25%/1,25%/3"],
        "several": ["--comm", "busy", "--pid", pid, "--time", f",{late}"],
    }[kind]


@pytest.mark.parametrize(
    "kind", ["none", "pid", "tid", "comm", "cpu", "time", "times", "share", "slice", "several"]
)
def test_each_functions_total_is_perf_reports(symctl, recording, kind):
    options = filter_of(recording, kind)
    # perf applies a filter to a row by its first sample, so no row may mix threads.
    keys = ("--no-children", "-s", "comm,pid,sym", "-F", "period,comm,pid,sym")
    tables = report(recording, *keys, *options)
    assert any(tables.values())
    for event in EVENTS:
        theirs, ours = Counter(), Counter()
        for period, *_, function in tables.get(event, []):
            theirs[function if function in OWN else "other"] += int(period)
        output = symctl("perf", "-e", event, "--weight", "period", *options, recording)
        for (*_, function), period in parse_folded(output.stdout).items():
            ours[function if function in OWN else "other"] += period
        assert ours == theirs, event


def test_top_has_perf_reports_shares_with_recursion_counted_once(symctl, recording):
    for event, rows in report(recording, "--children", "-s", "sym").items():
        ours = parse_top(symctl("perf", "--format", "top", "-e", event, recording).stdout)
        theirs = {row[2]: (float(row[1][:-1]), float(row[0][:-1])) for row in rows if row[2] in OWN}
        assert len(theirs) >= 3
        assert {name: ours[name] for name in OWN if name in ours} == theirs
        assert list(ours.values()) == sorted(ours.values(), key=lambda row: -row[0])


def test_top_by_lines_has_perf_reports_source_lines(symctl, recording):
    for event, rows in report(recording, "--no-children", "-s", "srcline", "-d", "busy").items():
        top = parse_top(symctl("perf", "--format=top", "--lines", "-e", event, recording).stdout)
        ours = {key.rpartition("/")[2]: row[0] for key, row in top.items() if "busy.c" in key}
        theirs = {row[1]: float(row[0][:-1]) for row in rows if "busy.c" in row[1]}
        # perf's shares are of the program's own samples.
        scale = sum(theirs.values()) / sum(ours.values())
        assert theirs
        assert {line: share * scale for line, share in ours.items() if share} == pytest.approx(
            theirs, abs=0.1
        )


def test_threads_of_one_name_are_kept_apart_on_request_and_by_labels(symctl, recording):
    threads = {(name, int(pid), int(tid)) for name, pid, tid, *_ in samples(recording)}
    assert sum(name == "worker" for name, _, _ in threads) == 2
    roots = {
        stack[0]
        for event in EVENTS
        for stack in parse_folded(symctl("perf", "--per-thread", "-e", event, recording).stdout)
    }
    assert roots == {f"{name}-{pid}/{tid}" for name, pid, tid in threads}

    profile = new_profile(symctl("perf", "--format", "pprof", recording).raw)
    text = profile.string_table
    labels = [
        {text[label.key]: label.num or text[label.str] for label in sample.label}
        for sample in profile.sample
    ]
    assert {(label["thread"], label["pid"], label["tid"]) for label in labels} == threads


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ("--pid 1,", 2, "--pid takes numbers"),
        ("--tid 99999999999", 2, "--tid takes numbers"),
        ("--cpu 3-1", 2, "--cpu takes numbers"),
        ("--time 2,1", 2, "--time takes"),
        ("--time 30%/4", 2, "--time takes"),
        ("--time 1s", 2, "--time takes"),
        ("--lines", 2, "goes with --format top"),
        ("-o out.html", 2, "no format goes with the name out.html"),
        ("-o out.JSON", 2, "no format goes with"),
        ("--cpu 0", 1, "record with --sample-cpu"),
        ("--time 10%", 1, "does not say how long"),
        ("--off-cpu", 1, "no off-CPU samples"),
        ("--comm nobody -q", 0, "samples passes the filters"),
    ],
)
def test_a_question_without_an_answer_says_why(sandbox, symctl, options, status, words):
    recording = recorded(f"{DWARF} --pipe")
    output = symctl("perf", *options.split(), recording, status=status, cwd=sandbox.dir)
    assert words in output.stderr
    assert not output.stdout
    assert not list(sandbox.dir.glob("out.*"))


def recorded_sleeps(options):
    """perf stat succeeds only where the kernel's own events may be counted."""
    perf.need_perf()
    if run("perf", "stat", "-e", f"{options.split()[0]}:k", "true", status=None).status:
        pytest.skip("perf may not sample switches here")
    record = f"{RECORD.removesuffix('-F 1000')} --call-graph dwarf -e {options} -o perf.data"
    script = f"gcc -O1 -g sleeper.c -o sleeper; {record} ./sleeper > times"
    return build(script, "sleeper.c", tools=["gcc", "perf"]) / "perf.data"


@pytest.mark.parametrize("event", ["context-switches -c 1", "sched:sched_switch"])
def test_a_program_that_sleeps_gets_its_own_times(sandbox, symctl, event):
    recording = recorded_sleeps(f"{event} --switch-events")
    known = dict(line.split() for line in recording.with_name("times").read_text().splitlines())
    output = symctl("perf", "--off-cpu", recording)
    assert "nanoseconds" in output.stderr
    stacks = parse_folded(output.stdout)
    assert len(known) == 3
    for function, time_ns in known.items():
        slept_ns = sum(n for s, n in stacks.items() if function in s and "printf" not in str(s))
        assert slept_ns == pytest.approx(int(time_ns), rel=0.1)

    profile = new_profile(symctl("perf", "--off-cpu", "--format", "pprof", recording).raw)
    text, kind = profile.string_table, profile.sample_type[1]
    assert (text[kind.type], text[kind.unit]) == ("offcpu-time", "nanoseconds")
    assert sum(sample.value[1] for sample in profile.sample) == stacks.total()


@pytest.mark.parametrize(
    ("options", "cause"), [("cs -c 1", "when threads woke"), ("cs --switch-events", "only some")]
)
def test_switches_that_cannot_be_timed_are_refused(symctl, options, cause):
    assert cause in symctl("perf", "--off-cpu", recorded_sleeps(options), status=1).stderr


def test_pprof_shows_the_difference_of_two_runs(sandbox, symctl):
    paths = [sandbox.dir / name for name in ("before.pb.gz", "after.pb.gz")]
    counts = []
    for path, arguments in zip(paths, ("", "80 ./second"), strict=True):
        recording = recorded(DWARF, arguments)
        symctl("perf", "-o", path, recording)
        stacks = parse_folded(symctl("perf", "--weight", "samples", recording).stdout)
        counts.append(sum(count for stack, count in stacks.items() if stack[-1] == "spin"))
    top = go_pprof("-top", "-sample_index=samples", "-diff_base", *paths)
    assert re.search(rf"^ *{counts[1] - counts[0]} .* spin\b", top, re.MULTILINE), top


def test_speedscope_shows_script_text_over_time(sandbox, symctl):
    need(str(SPEEDSCOPE.parents[2] / "bin/cli.mjs"))
    text = base64.b64encode(symctl("perf", "--format", "script", recorded(DWARF)).raw).decode()
    # As its own command opens a file.
    loader = sandbox.dir / "load.js"
    loader.write_text(f"speedscope.loadFileFromBase64('out.perf', '{text}')")
    with Browser(SPEEDSCOPE, sandbox.dir / "profile", f"#localProfilePath={loader}") as browser:
        wait_until(lambda: "Time Order" in browser.evaluate("document.body.innerText"), "a view")

        def table():
            browser.call("Input.dispatchKeyEvent", type="keyDown", key="3", text="3")
            return browser.evaluate("document.querySelector('table')?.parentNode.innerText") or ""

        wait_until(lambda: "spin" in table(), "the table of functions")
        assert re.search(r"ms \(>?(9\d|100)%\)\s+0.00ns \S+\s+outer\b", table()), table()
