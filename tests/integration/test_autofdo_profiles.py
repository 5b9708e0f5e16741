"""`symctl autofdo show`, `merge` and `diff`."""

import json
import random
import re
import struct

import pytest

from support import elf
from support.autofdo import PROFDATA, parse_profile
from support.inputs import compile_program
from support.process import need, run

MAX = 2**64 - 1
FIRST = "a:600:2\n 1: 10 c:3 b:7\n 2.1: b:100\n  1: 5\nb:390:7\n 1: 7\nc:10:3\n 0: 3\n"
SECOND = "b:150:1\n 1: 1\n 2: 4\na:49:0\n 1: 5 c:5\nd:1:0\n 3: 1\n"


@pytest.fixture
def autofdo(sandbox):
    """Runs a command on profiles that are given as their contents, and returns its output."""

    def command(name, profiles, *flags, **options):
        paths = [sandbox.dir / f"{index}.prof" for index in range(len(profiles))]
        for path, profile in zip(paths, profiles, strict=True):
            path.write_bytes(profile.encode() if isinstance(profile, str) else profile)
        return sandbox.symctl("autofdo", name, *paths, *flags, **options)

    return command


def test_merge_adds_counts_times_their_weights(autofdo):
    assert autofdo("merge", [FIRST, SECOND], "--weights", "1,3").stdout == (
        "b:840:10\n 1: 10\n 2: 12\n"
        "a:747:2\n 1: 25 c:18 b:7\n 2.1: b:100\n  1: 5\n"
        "c:10:3\n 0: 3\n"
        "d:3:0\n 3: 3\n"
    )


def random_body(generator, depth):
    for place in generator.sample(["0", "1", "1.2", "7", "65535"], k=3):
        callees = generator.sample("abcd", k=generator.randrange(3))
        targets = "".join(f" {name}:{generator.randrange(1, 99)}" for name in callees)
        yield f"{' ' * depth}{place}: {generator.randrange(1000)}{targets}\n"
        if depth < 4 and generator.random() < 0.4:
            yield f"{' ' * depth}{place}: {generator.choice('ab')}:{generator.randrange(9999)}\n"
            yield from random_body(generator, depth + 1)


def random_profile(generator):
    return "".join(
        f"{name}:{generator.randrange(10**6)}:{generator.randrange(99)}\n"
        + "".join(random_body(generator, 1))
        for name in generator.sample("abcdef", k=4)
    )


def test_merge_equals_llvm_profdata(autofdo, sandbox):
    need(PROFDATA)
    generator, weights = random.Random(6), [1, 5, 2, 30]
    profiles = [random_profile(generator) for _ in weights]
    ours = autofdo("merge", profiles, "-w", ",".join(map(str, weights))).stdout
    inputs = (f"--weighted-input={w},{sandbox.dir}/{i}.prof" for i, w in enumerate(weights))
    assert ours == run(PROFDATA, "merge", "--sample", "--text", *inputs, "-o", "-").stdout


def test_merged_counts_saturate(autofdo):
    big = f"f:{2**63}:{MAX}\n 1: {2**62} g:{10**25}\n"
    expected = f"f:{MAX}:{MAX}\n 1: {3 * 2**62} g:{MAX}\n"
    assert autofdo("merge", [big, big], "--weights", "2,1").stdout == expected


@pytest.mark.parametrize("weights", ["1", "1,2,3", "1,0", "1,x", "1,2,", "1.5,1"])
def test_each_profile_needs_one_whole_weight(autofdo, weights):
    assert "--weights" in autofdo("merge", [FIRST, SECOND], "-w", weights, status=2).stderr


def test_names_with_blanks_and_colons_and_files_as_people_save_them_are_read(autofdo):
    clean = "n::f(int, char):9:1\n 1: 5 n::g(a b):3 h:2\n 2: n::h<a, b>:4\n  0: 4\n"
    assert autofdo("merge", [clean]).stdout == clean
    saved = "\ufeff# a note\r\n\r\n" + clean.replace("\n", " \r\n").removesuffix("\r\n")
    assert autofdo("merge", [saved]).stdout == clean


@pytest.mark.parametrize(
    ("profile", "message"),
    [
        ("f:1\n", "line 1: expected FUNCTION:TOTAL:HEAD"),
        (" 1: 2\n", "line 1: it is indented"),
        ("f:1:1\n 1: 2\n  1: 2\n", "line 3: it is indented"),
        ("f:1:1\n\t1: 2\n", "line 2: indent with one space"),
        ("f:1:1\n 65536: 2\n", "line 2: expected OFFSET"),
        ("f:1:1\n 1.: 2\n", "line 2: expected OFFSET"),
        ("f:1:1\n 1: -2\n", "line 2: expected COUNT or FUNCTION:TOTAL"),
        ("f:1:1\n 1: 2 g\n", "line 2: expected TARGET:COUNT"),
        ("f:1:1\n !CFGChecksum: 5\n", "line 2: '!CFGChecksum: 5' is of a pseudo-probe"),
        ("\0\1\2\n", "line 1: it is not text"),
        pytest.param(
            "f:1:1\n" + "".join(" " * n + "1: g:1\n" for n in range(1, 1100)),
            "line 1026: inlined calls are nested past the limit",
            id="deep",
        ),
    ],
)
def test_a_malformed_profile_is_reported_with_its_line(autofdo, profile, message):
    assert message in autofdo("show", [profile], status=1).stderr


def test_a_gcov_file_has_the_layout_that_gcc_reads(autofdo):
    profile = f"f.__uniq.1:0:{MAX}\n 1.2: 3 g:3\n 1.1: 8\n 4: g:0\n  0: 6\n"
    written = autofdo("merge", [profile], "--format", "gcov").raw
    expected = struct.pack("<6I", 0x67636461, 2, 0, 0xAA000000, 0, 3)
    expected += b"".join(struct.pack("<I", len(n)) + n for n in (b"\0", b"f\0", b"g\0"))
    expected += struct.pack("<3Iq3I", 0xAC000000, 0, 1, 2**63 - 1, 1, 2, 1)
    expected += struct.pack("<IIQIQQ", 0x10002, 1, 3, 7, 2, 3) + struct.pack("<IIQ", 0x10001, 0, 8)
    expected += struct.pack("<4IIIQ", 0x40000, 2, 1, 0, 0, 0, 6)
    assert written == expected + struct.pack("<3I", 0xAE000000, 0, 0)


def test_version_3_has_a_summary_and_adds_up_the_copies_of_a_statement(autofdo):
    unrolled, vectorized = 1 << 15 | 2, 2 << 15 | 4 << 8 | 2
    profile = f"f:0:7\n 1.2: 10\n 1.{unrolled}: 40\n 1.{vectorized}: 10\n 2: 9\n 3: 1\n"
    written = autofdo("merge", [profile], "--format", "gcov", "--gcov-version", 3).raw
    assert struct.unpack_from("<4I6Q", written) == (
        0x67636461,
        3,
        0,
        0xA8 << 24,
        100,
        90,
        7,
        3,
        1,
        16,
    )
    cutoffs = {share: rest for share, *rest in struct.iter_unpack("<IQQ", written[64:384])}
    assert [cutoffs[n] for n in (900_000, 990_000, 999_000)] == [[90, 1], [9, 2], [1, 3]]
    assert autofdo("merge", [written]).stdout == "f:100:7\n 1.2: 90\n 2: 9\n 3: 1\n"
    assert "--format gcov" in autofdo("merge", [profile], "--gcov-version", 3, status=2).stderr


def test_version_3_is_read_with_source_files_and_time_stamps(autofdo):
    data = struct.pack("<4I6QIQQ", 0x67636461, 3, 0, 0xA8 << 24, 5, 5, 2, 1, 1, 1, 10_000, 5, 1)
    data += struct.pack("<4I4s", 0xAA << 24, 0, 1, 4, b"a.c")
    data += struct.pack("<2I1si", 2, 1, b"", -1) + struct.pack("<I2si", 2, b"f", 0)
    data += struct.pack("<3I2Q5IQ", 0xAC << 24, 0, 1, 2, 123_456, 1, 1, 0, 3 << 16, 0, 5)
    assert autofdo("merge", [data]).stdout == "f:5:2\n 3: 5\n"


@pytest.mark.parametrize("version", [2, 3])
def test_a_gcov_file_reads_back_with_totals_that_sum_its_lines(autofdo, version):
    written = autofdo("merge", [FIRST], "--format", "gcov", "--gcov-version", version).raw
    read, original = parse_profile(autofdo("merge", [written]).stdout), parse_profile(FIRST)
    assert (read.lines, read.heads) == (original.lines, original.heads)
    assert read.totals == {("a",): 15, ("a", "2.1 b"): 5, ("b",): 7, ("c",): 3}
    for size in range(4, len(written) - 12, 23):
        assert "damaged or cut short" in autofdo("show", [written[:size]], status=1).stderr


def test_the_overlap_is_the_sum_of_the_smaller_shares(autofdo):
    # a has 60% and 24.5%, b has 39% and 75%, and c and d are in one profile each.
    assert [line.split() for line in autofdo("diff", [FIRST, SECOND]).lines] == [
        ["overlap", "63.50%"],
        [],
        ["first", "second", "change", "function"],
        ["39.00%", "75.00%", "+36.00", "b"],
        ["60.00%", "24.50%", "-35.50", "a"],
    ]
    assert autofdo("diff", [FIRST, FIRST]).lines[0] == "overlap 100.00%"
    assert autofdo("diff", [FIRST, "z:5:0\n"]).lines[0] == "overlap 0.00%"
    assert "has no counts" in autofdo("diff", [FIRST, ""], status=1).stderr


@pytest.mark.parametrize(("cutoff", "names"), [("2", "ba"), ("1.6%", "bac"), ("0.6", "bacd")])
def test_diff_lists_what_reaches_the_cutoff_in_either_profile(autofdo, cutoff, names):
    # c has 1.67% of the hottest's total, and d 0.67%.
    result = json.loads(autofdo("diff", [FIRST, SECOND], "--json", "--cutoff", cutoff).stdout)
    assert result["overlap"] == pytest.approx(0.635)
    assert "".join(function["name"] for function in result["functions"]) == names
    assert result["functions"][0]["second"] == {"total": 150, "share": 0.75}


def squeezed(output):
    return [re.sub(r" +", " ", line.strip()) for line in output.lines]


def test_show_puts_the_hottest_first(autofdo):
    assert squeezed(autofdo("show", [SECOND], "--top", "2")) == [
        "b total 150 (75.00%) head 1",
        "4 +2",
        "1 +1",
        "a total 49 (24.50%) head 0",
        "5 +1 calls c:5",
    ]


@pytest.mark.parametrize("mode", [[], ["--rpc"]])
def test_show_with_a_binary_adds_addresses_files_and_lines(autofdo, daemon, mode):
    sources = {
        "lib.h": "\n\nstatic inline int in(volatile int *p)\n{\n\treturn *p * 3;\n}\n",
        "main.c": '#include "lib.h"\n'
        "__attribute__((noinline)) static int f(volatile int *p, int k)\n"
        "{\n\treturn in(p) + k;\n}\nint main(int n) { return f(&n, 5); }\n",
    }
    binary = compile_program(sources)
    profile = "f:90:1\n 2: 4\n 65534: 3\n 2.1: in:50\n  2: 9\nabsent:10:0\n 1: 1\n"
    address, folder = elf.symbol(binary, "f.constprop.0").address, binary.parent
    assert squeezed(autofdo("show", [profile], "--binary", binary, *mode)) == [
        f"f total 90 (90.00%) head 1 at {address:#x} {folder}/main.c:2",
        "4 +2 main.c:4",
        "3 +65534 (no line)",
        f"50 +2.1 main.c:4 inlines in {folder}/lib.h:3 (header)",
        "9 +2 lib.h:5",
        "absent total 10 (10.00%) head 0 (not in the binary)",
        "1 +1",
    ]


def test_each_command_has_its_help_and_a_wrong_call_exits_with_2(sandbox):
    commands = re.findall(
        r"^  ([a-z-]+)  +\w", sandbox.symctl("autofdo", "-h").stdout, re.MULTILINE
    )
    assert len(commands) == 5
    for command in commands:
        assert (
            f"usage: symctl autofdo {command} " in sandbox.symctl("autofdo", command, "-h").stdout
        )
        sandbox.symctl("autofdo", command, status=2)
    assert "no command 'bogus'" in sandbox.symctl("autofdo", "bogus", status=2).stderr
    sandbox.symctl("autofdo", status=2)
