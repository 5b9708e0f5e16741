"""`symctl autofdo create` and `working-set`, beside llvm-profgen and the compilers themselves."""

import json
import os
import random
import re
import shutil
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import pairwise

import pytest

from support import elf
from support.autofdo import (
    CLANG,
    PROFDATA,
    CodeMapping,
    Recording,
    instructions,
    parse_profile,
    profgen_command,
    samples_text,
    trace,
    windows,
)
from support.inputs import build, compile_program
from support.oracle import llvm_frames
from support.paths import FIXTURES, NEWEST_GCC
from support.process import need, run

GCC = "gcc -O2 -g"
WORK = FIXTURES / "autofdo/work.c"
CLONES = FIXTURES / "autofdo/clones.c"
MAX = 2**64 - 1


def line_of(source, text):
    (number,) = (n for n, line in enumerate(source.read_text().splitlines(), 1) if text in line)
    return number


def create(symctl, binary, samples, *flags, **options):
    """`samples` is the text of --ranges."""
    argv = ("create", "--binary", binary, "--ranges", "-", *flags)
    return symctl("autofdo", *argv, stdin=samples, **options)


def from_perf(symctl, binary, recording, *flags, **options):
    return symctl("autofdo", "create", "--binary", binary, "--perf", recording, *flags, **options)


@cache
def functions(binary):
    return {symbol.name: symbol for symbol in elf.symbols(binary) if symbol.kind == "FUNC"}


def code_of(binary, symbol):
    return [a for a in instructions(binary) if 0 <= a - symbol.address < symbol.size]


def assert_same_counts(ours, theirs):
    assert ours.lines == theirs.lines
    assert ours.heads == theirs.heads
    assert ours.targets == theirs.targets
    assert ours.totals.keys() == theirs.totals.keys()


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "-g -no-pie -funique-internal-linkage-names",
        "-fuse-ld=lld -mllvm -enable-fs-discriminator",
    ],
)
def test_an_exact_trace_gives_the_counts_of_llvm_profgen(symctl, tmp_path, flags):
    traced = trace(f"{CLANG} {flags}".strip())
    samples = traced.write_text(tmp_path / "samples")
    theirs = parse_profile(run(*profgen_command(traced.binary, samples)).stdout)
    text = create(symctl, traced.binary, samples.read_text()).stdout
    ours = parse_profile(text)

    assert_same_counts(ours, theirs)
    for name in ours.heads:
        assert ours.totals[name,] == pytest.approx(theirs.totals[name,], rel=0.1)
    assert create(symctl, traced.binary, samples.read_text(), "--rpc").stdout == text

    # What the source says: 12 rounds, each with 32 indirect calls.
    (indirect,) = (calls for (scope, _), calls in ours.targets.items() if scope == ("dispatch",))
    (rare,) = (name for name in functions(traced.binary) if "rare" in name)
    assert indirect == [("square", 12 * 26), ("twice", 12 * 4), (rare, 12 * 2)]
    assert (".__uniq." in rare) == ("unique" in flags)
    assert ours.heads["hot"] == 12
    assert max(map(len, ours.totals)) == 3
    assert ours.body("hot")[str(line_of(WORK, "NEVER") - line_of(WORK, "unsigned hot("))] == 0


def test_ranges_that_overlap_at_random_give_the_counts_of_llvm_profgen(symctl, tmp_path):
    binary = trace(CLANG).binary
    own = [functions(binary)[name] for name in ("hot", "sum", "dispatch", "rare", "main")]
    generator = random.Random(6)
    ranges, branches = Counter(), Counter()
    for _ in range(80):
        ends = generator.choices(code_of(binary, generator.choice(own)), k=2)
        ranges[min(ends), max(ends)] += generator.randrange(1, 1000)
        branches[ends[0], generator.choice([ends[1], generator.choice(own).address])] += 700

    samples = tmp_path / "samples"
    samples.write_text(samples_text(ranges, branches))
    theirs = parse_profile(run(*profgen_command(binary, samples)).stdout)
    assert_same_counts(parse_profile(create(symctl, binary, samples.read_text()).stdout), theirs)


def test_code_falls_from_one_basic_block_section_into_the_next(symctl, tmp_path):
    traced = trace(f"{CLANG} -fbasic-block-sections=all")
    assert any(".__part." in symbol.name for symbol in elf.symbols(traced.binary))
    samples = traced.write_text(tmp_path / "samples")
    theirs = parse_profile(run(*profgen_command(traced.binary, samples)).stdout)
    output = create(symctl, traced.binary, samples.read_text())
    ours = parse_profile(output.stdout)
    assert output.stderr == ""
    assert (ours.heads, ours.targets) == (theirs.heads, theirs.targets)
    assert +Counter(ours.lines) == +Counter(theirs.lines)


INITIALIZERS = """\
volatile int sink;
__attribute__((noinline)) int next() { return sink; }
int global = next();
thread_local int local = next();
template <class T> T twice() { return next() + next(); }
int main() { return twice<int>() + local; }
"""


def test_initializers_and_inlined_calls_count_as_in_llvm_profgen(symctl, tmp_path):
    script = f"{CLANG} -fno-exceptions a.cc -o a"
    binary = build(script, {"a.cc": INITIALIZERS}, tools=CLANG.split()[:1]) / "a"
    ranges = whole(binary, {"main": 3, "_GLOBAL__sub_I_a.cc": 5})
    callee = functions(binary)["_Z4nextv"].address
    calls = {(at, callee): 4 for at in code_of(binary, functions(binary)["main"])}
    samples = tmp_path / "samples"
    samples.write_text(samples_text(ranges, calls))
    ours = parse_profile(create(symctl, binary, samples.read_text()).stdout)
    assert_same_counts(ours, parse_profile(run(*profgen_command(binary, samples)).stdout))
    assert ours.body("main", "0 _Z5twiceIiET_v")["0"] == 3


def record_trace(traced, path, build_id=""):
    recording = Recording()
    recording.exec(7)
    recording.map(7, traced.mapping, build_id)
    entries = [symbol.address + traced.bias for symbol in functions(traced.binary).values()]
    for window in windows(traced.jumps, entries):
        recording.sample(7, window[-1][1], window)
    return recording.write(path), entries


@pytest.mark.parametrize("flags", ["", "-fuse-ld=lld -mllvm -enable-fs-discriminator"])
def test_the_trace_as_branch_records_gives_the_same_profile(symctl, tmp_path, flags):
    traced = trace(f"{CLANG} {flags}".strip())
    recording, _ = record_trace(traced, tmp_path / "perf.data")
    expected = create(symctl, traced.binary, samples_text(*traced.counts())).stdout
    assert from_perf(symctl, traced.binary, recording).stdout == expected
    assert from_perf(symctl, traced.binary, recording, "--rpc").stdout == expected


def test_perf_script_reads_those_branch_records(tmp_path):
    need("perf")
    traced = trace(CLANG)
    recording, entries = record_trace(traced, tmp_path / "perf.data")
    printed = [
        [(int(a, 16), int(b, 16)) for a, b in reversed(re.findall(r"0x(\w+)/0x(\w+)", line))]
        for line in run("perf", "script", "-F", "brstack", "-i", recording).lines
    ]
    assert printed == list(windows(traced.jumps, entries))


def test_samples_follow_forks_execs_and_later_mappings(symctl, tmp_path):
    traced = trace(CLANG)
    pc = functions(traced.binary)["twice"].address + traced.bias
    recording = Recording()
    recording.map(1, traced.mapping)
    for child in (2, 3, 4):
        recording.fork(child, 1)
    recording.exec(3)
    recording.map(4, replace(traced.mapping, path="/lib/other.so"))
    recording.map(5, replace(traced.mapping, start=traced.mapping.start + 0x100000))
    for pid, ip, count in (1, pc, 1), (2, pc, 2), (3, pc, 4), (4, pc, 8), (5, pc + 0x100000, 16):
        for _ in range(count):
            recording.sample(pid, ip)
    output = from_perf(symctl, traced.binary, recording.write(tmp_path / "perf.data"))
    assert max(parse_profile(output.stdout).lines.values()) == 1 + 2 + 16


def test_a_kernel_is_placed_by_the_symbol_that_its_mapping_names(symctl, tmp_path):
    binary = trace(CLANG).binary
    symbols, slide = functions(binary), 0xFFFFFFFF9A000000
    anchor = symbols["_start"].address + slide
    recording = Recording()
    mapping = CodeMapping(slide, 0x10000, anchor, "[kernel.kallsyms]_start")
    recording.map(0xFFFFFFFF, mapping, elf.build_id(binary))
    recording.sample(9, symbols["square"].address + slide)
    output = from_perf(symctl, binary, recording.write(tmp_path / "perf.data"))
    assert list(parse_profile(output.stdout).heads) == ["square"]


def test_records_of_calls_alone_count_as_plain_samples(symctl, tmp_path):
    traced = trace(CLANG)
    recording = Recording(Recording.CALLS_ONLY)
    recording.map(1, traced.mapping)
    recording.sample(1, functions(traced.binary)["twice"].address + traced.bias, traced.jumps[:30])
    output = from_perf(symctl, traced.binary, recording.write(tmp_path / "perf.data"))
    assert parse_profile(output.stdout).heads == {"twice": 0}


def test_a_recording_of_another_build_is_refused(symctl, tmp_path):
    traced = trace(CLANG)
    other, _ = record_trace(traced, tmp_path / "other.data", "ab" * 20)
    assert (
        "another build, with build id abab"
        in from_perf(symctl, traced.binary, other, status=1).stderr
    )

    unchecked, _ = record_trace(traced, tmp_path / "unchecked.data")
    os.utime(unchecked, (1, 1))
    assert "has changed since" in from_perf(symctl, traced.binary, unchecked, status=1).stderr
    build_id = elf.build_id(traced.binary)
    assert "no process mapped" in from_perf(symctl, build_id, unchecked, status=1).stderr
    assert "hot:" in from_perf(symctl, build_id, unchecked, "--name", "work").stdout


def test_a_recording_that_hardly_touches_the_binary_is_refused(symctl, tmp_path):
    traced, recording = trace(CLANG), Recording()
    recording.map(1, traced.mapping)
    for ip in [functions(traced.binary)["twice"].address + traced.bias, *range(200)]:
        recording.sample(1, ip)
    path = recording.write(tmp_path / "perf.data")
    assert "only 1 of the 201 samples" in from_perf(symctl, traced.binary, path, status=1).stderr
    assert "twice:" in from_perf(symctl, traced.binary, path, "--min-inside", "25").stdout


SPIN = """\
volatile unsigned long sink;
int main(void)
{
    for (unsigned long i = 0; i < 3000; i++) {
        sink += i;
        unsigned long x = i, n = 20000; do x = x * x % (n | 1); while (--n); sink = x;
    }
    return 0;
}
"""


def test_a_real_recording_finds_the_hot_line_from_the_index_alone(sandbox, symctl, tmp_path):
    need("perf")
    script = """
        gcc -O1 -g -Wl,--build-id spin.c -o spin
        objcopy --only-keep-debug spin spin.debug
        objcopy --strip-all --add-gnu-debuglink=spin.debug spin"""
    folder = shutil.copytree(build(script, {"spin.c": SPIN}, tools=["gcc"]), tmp_path / "app")
    recording, build_id = tmp_path / "perf.data", elf.build_id(folder / "spin")
    record = ("perf", "record", "--no-buildid-cache", "-e", "cpu-clock:u", "-o", recording)
    if run(*record, "true", status=None).status:
        pytest.skip("perf may not record here")
    run(*record, folder / "spin")

    text = from_perf(symctl, folder / "spin", recording).stdout
    lines = parse_profile(text).body("main")
    assert max(lines, key=lines.get).split(".")[0] == "4"
    assert from_perf(symctl, folder / "spin", recording, "--event", "cpu-clock").stdout == text
    missing = from_perf(symctl, folder / "spin", recording, "--event", "cycles", status=1)
    assert "no samples of the event cycles" in missing.stderr

    shutil.rmtree(folder)
    symctl("stop")
    sandbox.start_daemon()
    assert from_perf(symctl, build_id, recording).stdout == text


def test_llvm_profdata_reads_the_profile_and_clang_applies_it(symctl, tmp_path):
    need(PROFDATA)
    traced, profile = trace(CLANG), tmp_path / "work.prof"
    create(symctl, traced.binary, samples_text(*traced.counts()), "-o", profile)
    rewritten = run(PROFDATA, "merge", "--sample", "--text", profile, "-o", "-").stdout
    assert parse_profile(rewritten) == parse_profile(profile.read_text())

    use = (f"-fprofile-sample-use={profile}", "-Rpass-analysis=sample-profile", "-Rpass=pgo-icall")
    remarks = run(*CLANG.split(), *use, "-c", WORK, "-o", tmp_path / "work.o").stderr
    call = rf"work.c:{line_of(WORK, 'INDIRECT')}:\d+: remark: "
    assert re.search(call + r"Applied 384 samples from profile", remarks)
    assert re.search(call + r"Promote indirect call to square", remarks)


@pytest.mark.parametrize(("gcc", "version"), [(GCC, 2), (f"{NEWEST_GCC} -O2 -g", 3)], ids="23")
def test_gcc_applies_the_gcov_profile(symctl, tmp_path, gcc, version):
    traced, profile = trace(gcc), tmp_path / "work.afdo"
    output = ("--format", "gcov", "--gcov-version", version, "-o", profile)
    create(symctl, traced.binary, samples_text(*traced.counts()), *output)
    use = [f"-fauto-profile={profile}", "-fdump-ipa-afdo-details-blocks"]
    use += ["-Wauto-profile", "-fdump-ipa-afdo_offline=scaling"] * (version == 3)
    assert run(*gcc.split(), *use, "-c", WORK, cwd=tmp_path).stderr == ""
    scale = 1
    if version == 3:
        scale = int(re.findall(r"Setting scale (\d+)", (tmp_path / "scaling").read_text())[0])

    (dump,) = (path.read_text() for path in tmp_path.glob("*.afdo") if path != profile)
    bodies = dict(re.findall(r"^[^\n;]* (\w+) \(.*\)\n\{\n((?s:.*?))^\}", dump, re.MULTILINE))
    counts = {name: re.findall(r"count (\d+) \(auto FDO", body) for name, body in bodies.items()}
    assert str(12 * 26 * scale) in counts["square"]
    assert str(12 * 32 * scale) in counts["dispatch"]
    assert re.search(r"Indirect call -> direct call.*square", dump)


def test_the_discriminators_of_gcc_stay_as_they_are(symctl):
    binary = trace(GCC).binary
    code = code_of(binary, functions(binary)["main"])
    places = {
        f"{frame['line'] - frame['start_line']}.{frame.get('discriminator', 0)}".removesuffix(".0")
        for frame, *callers in llvm_frames(binary, code)
        if not callers
    }
    assert any(place.endswith((".1", ".3")) for place in places)
    profile = parse_profile(create(symctl, binary, samples_text({(code[0], code[-1]): 5})).stdout)
    assert profile.body("main") == dict.fromkeys(places, 5)


@pytest.fixture
def clones():
    return compile_program(CLONES)


def clones_count(profile, function, mark):
    offset = line_of(CLONES, f"/* {mark} */") - line_of(CLONES, f"int {function}(int x")
    return max(
        n for place, n in profile.body(function).items() if int(place.split(".")[0]) == offset
    )


def whole(binary, counts):
    """Ranges over all of each named function."""
    codes = {name: code_of(binary, functions(binary)[name]) for name in counts}
    return {(code[0], code[-1]): counts[name] for name, code in codes.items()}


def test_clones_and_pieces_merge_into_their_originals(symctl, clones):
    symbols = functions(clones)
    counts = {"scaled.constprop.0": 3, "member.isra.0": 5, "split.part.0": 7, "split": 11}
    counts |= {"checked": 13, "checked.cold": 2}
    main, split, checked = (symbols[name].address for name in ("main", "split", "checked"))
    branches = {
        (main, symbols["scaled.constprop.0"].address): 3,
        (main, split): 11,
        (split, symbols["split.part.0"].address): 7,
        (checked, symbols["checked.cold"].address): 2,
    }
    text = create(symctl, clones, samples_text(whole(clones, counts), branches)).stdout
    profile = parse_profile(text)

    assert profile.heads == {"scaled": 3, "member": 0, "split": 11, "checked": 0, "main": 0}
    assert list(profile.targets.values()) == [[("split", 11), ("scaled", 3)]]
    assert all(len(scope) == 1 for scope in profile.totals)
    assert clones_count(profile, "scaled", "SCALED") == 3
    assert clones_count(profile, "split", "SPLIT") == 7
    assert clones_count(profile, "checked", "WARM") == 13
    assert clones_count(profile, "checked", "COLD") == 2


def test_a_part_that_gcc_inlined_again_is_no_call(symctl):
    # With one caller of the part left, gcc puts it back.
    source = CLONES.read_text().replace("split(argc) + split(sink) + split(total)", "split(5)")
    binary = compile_program({"clones.c": source})
    code = code_of(binary, functions(binary)["split"])
    assert any(len(frames) == 2 for frames in llvm_frames(binary, code))
    profile = parse_profile(
        create(symctl, binary, samples_text(whole(binary, {"split": 6}))).stdout
    )
    assert list(profile.totals) == [("split",)]
    assert clones_count(profile, "split", "SPLIT") == 6


def test_a_range_from_a_cold_part_to_its_function_is_left_out(symctl, clones):
    cold, warm = (functions(clones)[name].address for name in ("checked.cold", "checked"))
    output = create(symctl, clones, samples_text({(warm, warm): 3, (cold, warm): 1}))
    assert "left out 25.0%" in output.stderr
    assert list(parse_profile(output.stdout).heads) == ["checked"]


def test_a_cold_part_that_never_ran_gets_counts_of_zero(symctl, clones):
    text = create(symctl, clones, samples_text(whole(clones, {"checked": 4}))).stdout
    assert clones_count(parse_profile(text), "checked", "COLD") == 0


@pytest.mark.parametrize(
    ("linked", "listed"),
    [
        ("f.llvm.123", "f"),
        ("f.__uniq.45.llvm.123", "f.__uniq.45"),
        ("f.isra.1.constprop.2.cold", "f"),
        ("f.lto_priv.0", "f"),
        ("f.eh", "f"),
        ("pkg.part", "pkg.part"),
        ("f.coldish.1", "f.coldish.1"),
    ],
)
def test_only_the_suffixes_of_clones_are_cut_from_names(symctl, linked, listed):
    source = f'int f(void) __asm__("{linked}");\nint f(void) {{ return 1; }}\n'
    binary = compile_program({"f.c": source}, flags="-O1 -g -shared -fPIC")
    text = create(symctl, binary, samples_text(whole(binary, {linked: 1}))).stdout
    assert list(parse_profile(text).heads) == [listed]


def test_aliases_share_one_profile(symctl, clones):
    symbols = functions(clones)
    call = {(symbols["main"].address, symbols["nickname"].address): 9}
    samples = samples_text(whole(clones, {"nickname": 9}), call)
    profile = parse_profile(create(symctl, clones, samples).stdout)
    assert profile.heads == {"original": 9, "nickname": 9, "main": 0}
    assert clones_count(profile, "original", "ORIGINAL") == 9
    assert profile.body("nickname") == profile.body("original")
    assert (
        profile.totals["nickname",] == profile.totals["original",] == 9 * symbols["original"].size
    )

    alone = parse_profile(create(symctl, clones, samples, "--no-aliases").stdout)
    assert alone.heads == {"original": 9, "main": 0}


@pytest.fixture
def flat():
    """Lines 1, 2 and 3 after its declaration are 64 bytes each. Gives it, and its address."""
    source = "void flat(void) {\n" + '__asm__(".fill 64, 1, 0x90");\n' * 3 + "}\n"
    binary = compile_program({"flat.c": source}, flags="-O2 -g -shared -fPIC -fcf-protection=none")
    return binary, functions(binary)["flat"].address


def test_a_line_takes_its_highest_count_or_the_sum_of_its_samples(symctl, flat):
    binary, start = flat
    samples = f"0\n4\n{start:x}:5\n{start + 8:x}:7\n{start + 9:x}:1\n{start + 127:x}:2\n0\n"
    highest = parse_profile(create(symctl, binary, samples).stdout)
    assert [highest.body("flat")[line] for line in "123"] == [7, 2, 0]
    assert highest.totals["flat",] == 5 * 4 + 7 * 1 + 1 * 4 + 2 * 1
    summed = parse_profile(create(symctl, binary, samples, "--sum").stdout)
    assert [summed.body("flat")[line] for line in "123"] == [13, 2, 0]


def test_counts_saturate_and_fall_again_after_the_ranges_that_overflowed(symctl, flat):
    binary, start = flat
    ranges = {(start, start + 10): MAX - 1, (start + 5, start + 20): 10**30, (start, start + 70): 3}
    branches = {(start, start): MAX, (start + 1, start): 2}
    profile = parse_profile(create(symctl, binary, samples_text(ranges, branches)).stdout)
    assert [profile.body("flat")[line] for line in "123"] == [MAX, 3, 0]
    assert profile.totals["flat",] == profile.heads["flat"] == MAX


@pytest.mark.parametrize("seed", range(3))
def test_a_working_set_is_the_fewest_bytes_that_reach_each_step(symctl, flat, seed):
    binary, start = flat
    generator, ranges, by_byte = random.Random(seed), Counter(), Counter()
    for _ in range(12):
        # Instructions of 4 bytes.
        first, last = sorted(start + 4 * generator.randrange(48) for _ in range(2))
        count = generator.randrange(1, 10 ** generator.randrange(1, 6))
        ranges[first, last] += count
        by_byte.update(dict.fromkeys(range(first, last + 4), count))

    hottest, expected = sorted(by_byte.values(), reverse=True), []
    for step in range(1, 129):
        size = next(n for n in range(193) if 128 * sum(hottest[:n]) >= step * sum(hottest))
        expected.append({"step": step, "bytes": size, "min_count": hottest[size - 1]})

    argv = ("autofdo", "working-set", "--binary", binary, "--ranges", "-")
    rows = [line.split() for line in symctl(*argv, stdin=samples_text(ranges)).lines[1:]]
    assert [(int(a), int(c), int(d)) for a, _, c, d in rows] == [
        tuple(e.values()) for e in expected
    ]
    as_json = symctl(*argv, "--json", stdin=samples_text(ranges)).lines
    assert [json.loads(line) for line in as_json] == expected


def test_samples_at_a_wrong_base_fail_and_leave_the_output_alone(symctl, tmp_path):
    traced, profile = trace(CLANG), tmp_path / "work.prof"
    profile.write_text("earlier")
    ranges, _ = traced.counts()
    moved = samples_text({(a + traced.bias, b + traced.bias): n for (a, b), n in ranges.items()})
    failure = create(symctl, traced.binary, moved, "-o", profile, status=1).stderr
    assert "only 0.0% of the samples fall inside" in failure
    assert profile.read_text() == "earlier"

    rebased = create(symctl, traced.binary, moved, "--base", hex(traced.bias))
    assert rebased.stdout == create(symctl, traced.binary, samples_text(ranges)).stdout


def test_samples_that_are_off_but_still_inside_are_told_by_their_calls(symctl):
    body = '{ __asm__(".fill 100, 1, 0x90"); }'
    source = "".join(f"void f{n}(void) {body}\n" for n in range(30))
    binary = compile_program({"many.c": source}, flags="-O1 -g -shared -fPIC")
    entries = [functions(binary)[f"f{n}"].address for n in range(30)]

    def samples(shift):
        starts = [entry + shift for entry in entries]
        calls = {(caller + 8, callee): 1 for caller, callee in pairwise(starts)}
        return samples_text({(start, start + 8): 1 for start in starts}, calls)

    failure = create(symctl, binary, samples(-32), status=1).stderr
    assert re.search(r"of 2\d branches between its functions, only 0 reach an entry", failure)
    assert create(symctl, binary, samples(-32), "--min-inside", "25").stdout
    rebased = create(symctl, binary, samples(-32), "--base", "-0x20").stdout
    assert rebased == create(symctl, binary, samples(0)).stdout


def test_a_few_samples_inside_are_an_error_and_some_outside_a_warning(symctl, flat):
    binary, start = flat
    samples = samples_text({(start, start): 1, (start, start + 5000): 9})
    assert "only 10.0% of the samples" in create(symctl, binary, samples, status=1).stderr
    assert "left out 90.0%" in create(symctl, binary, samples, "--min-inside", "5").stderr
    assert "no samples" in create(symctl, binary, "0\n0\n", status=1).stderr


@pytest.mark.parametrize("compiler", ["gcc", "clang-22 -gline-tables-only"])
def test_a_binary_without_declaration_lines_is_refused(symctl, compiler):
    binary = build(f"{compiler} -O2 work.c -o work", "autofdo", tools=compiler.split()[:1]) / "work"
    samples = samples_text(whole(binary, {"hot": 1}))
    assert "no declaration lines" in create(symctl, binary, samples, status=1).stderr


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ("1\n10-20:x\n", "line 2: expected FROM-TO:COUNT"),
        ("1\n10-20:-1\n", "line 2: expected FROM-TO:COUNT"),
        ("1\n\n10000000000000000-20:1\n", "line 3: expected FROM-TO:COUNT"),
        ("PERFILE2h\0\0", "line 1: it is not UTF-8 text; a recording goes with --perf"),
        ("[main:1 @ f]\n  1\n", "line 1: context-sensitive samples are not supported"),
        ("1\n20-10:1\n", "line 2: the range ends before it starts"),
        ("1\n10-20:1\n10-21:1\n", "line 3: expected the number of lines"),
        ("2\n10-20:1\n10->21:1\n", "line 3: expected a line like the one before"),
        ("3\n10-20:1\n0\n", "line 3: the block before lacks 2"),
        ("3\n10-20:1\n", "line 2: the file ends, but its last block lacks 2"),
    ],
)
def test_a_malformed_line_is_reported_with_its_number(symctl, flat, samples, message):
    assert message in create(symctl, flat[0], samples, status=1).stderr


def test_samples_as_people_save_them_give_the_same_profile(symctl, flat):
    binary, start = flat
    clean = create(symctl, binary, f"1\n{start:x}-{start + 70:x}:4\n0\n").stdout
    half = f"1\r\n  {start:#x} - {start + 70:X} : 2 \r\n\r\n0"
    assert create(symctl, binary, f"\ufeff# twice\r\n{half}\r\n{half}").stdout == clean
