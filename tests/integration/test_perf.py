"""symctl perf, on real recordings and on hand-made ones."""

import random
import re
import shutil
import signal
import struct
import subprocess
import time
from pathlib import Path

import pytest

from support import elf, perf
from support.inputs import build, compile_program
from support.paths import FIXTURES, SYMCTL
from support.perf import DWARF, RECORD, Synthetic, parse_folded, parse_script, recorded
from support.pprof import go_pprof
from support.process import need, run

HOT = ("main", "outer", "hot", "spin")
ANONYMOUS = range(0x10000, 0x20000)


def folded(symctl, *args, **options):
    return parse_folded(symctl("perf", *args, **options).stdout)


def share(stacks, ending, thread=None):
    return (
        sum(
            count
            for stack, count in stacks.items()
            if stack[-len(ending) :] == ending and thread in (None, stack[0])
        )
        / stacks.total()
    )


def sample_count(recording):
    return len(parse_script(perf.perf_script(recording, "--no-inline")))


@pytest.mark.parametrize(
    "options",
    [
        DWARF,
        f"{DWARF} -z",
        f"{DWARF} --pipe",
        f"{DWARF} -z --pipe",
        f"{DWARF} --buildid-mmap",
        "-e cpu-clock:u -g",
    ],
)
def test_every_form_of_recording_gives_the_known_stack(symctl, options):
    recording = recorded(options)
    source = {"stdin": recording.read_bytes()} if "--pipe" in options else {}
    output = symctl("perf", "-" if source else recording, **source)
    stacks = parse_folded(output.stdout)
    assert share(stacks, HOT, "work") > 0.8
    assert stacks.total() == sample_count(recording)
    assert "warning" not in output.stderr
    if "dwarf" in options:
        assert all(stack[1] == "_start" for stack in stacks if stack[-1] == "spin")
        assert re.search(r"(9\d|100)\.\d% complete", output.stderr)


def test_the_socket_gives_the_same_and_inlines_can_be_left_out(symctl):
    recording = recorded(DWARF)
    assert folded(symctl, "--rpc", recording) == folded(symctl, recording)
    assert share(folded(symctl, "--no-inlines", recording), HOT[:-1]) > 0.8


def test_a_32_bit_program_is_unwound(symctl):
    perf.need_perf()
    script = (
        f"i686-linux-gnu-gcc -static -O2 -g work.c -o work; {RECORD} {DWARF} -o perf.data ./work"
    )
    recording = build(script, "profiled", tools=["i686-linux-gnu-gcc"]) / "perf.data"
    assert share(folded(symctl, recording), HOT) > 0.8


ASKS_THE_TIME = """
#include <time.h>
int main(void) { struct timespec t; for (int i = 0; i < 1000000; i++) clock_gettime(1, &t); }
"""


@pytest.mark.parametrize("output", ["-o perf.data", "-o - > perf.data"])
def test_a_32_bit_program_gets_no_names_from_the_64_bit_vdso(symctl, output):
    perf.need_perf()
    script = f"i686-linux-gnu-gcc -static a.c -o a; {RECORD} {DWARF} {output} ./a"
    recording = build(script, {"a.c": ASKS_THE_TIME}, tools=["i686-linux-gnu-gcc"]) / "perf.data"
    text = symctl("perf", "--format", "script", recording).stdout
    frames = set(re.findall(r"(\S+?)(?:\+0x\w+)? \((\[vdso\w*])\)", text))
    assert {module for _, module in frames} == {"[vdso32]"}
    assert all(re.search("unknown|clock_gettime|vsyscall", name) for name, _ in frames), frames


@pytest.mark.parametrize("options", [DWARF, "-e cpu-clock:u -g"])
def test_forks_execs_and_threads_are_followed(symctl, options):
    stacks = folded(symctl, recorded(options, "80 ./second"))
    assert share(stacks, HOT, "work") > 0.15
    assert share(stacks, ("main", "in_child", "hot", "spin"), "work") > 0.15
    assert share(stacks, ("main", "after_exec", "hot", "spin"), "second") > 0.15
    assert share(stacks, ("in_thread", "hot", "spin"), "helper") > 0.15


@pytest.mark.parametrize(
    "options",
    [
        DWARF,
        "-e cpu-clock:u -g",
        "-e cpu-clock:u,task-clock:u --sample-cpu",
        "-e '{cpu-clock:u,page-faults:u}:S'",
    ],
)
def test_script_text_is_perfs_own(symctl, options):
    def plain(text):
        """Only the program's own symbols have no aliases, and perf takes its PLT for _init."""
        return re.sub(
            r"\S+ \((/usr)?/lib.*|\S+ \(\[vdso].*|(\w+@plt|\b_init)\+\w+", "", text
        ).splitlines()

    recording = recorded(options)
    ours = symctl("perf", "--format", "script", "--no-inlines", recording).stdout
    theirs = perf.perf_script(recording, "--no-inline")
    assert plain(ours) == plain(theirs)


def test_pythons_stacks_are_those_that_perf_completes(symctl):
    perf.need_perf()
    work = "import json, re\nfor i in range(4000): re.sub('1+', '', json.dumps(list(range(i))))"
    script = f"{RECORD} {DWARF} -o perf.data /usr/bin/python3 -S work.py"
    recording = build(script, {"work.py": work}, tools=["/usr/bin/python3"]) / "perf.data"
    ours = parse_script(symctl("perf", "--format", "script", "--no-inlines", recording).stdout)
    theirs = parse_script(perf.perf_script(recording, "--no-inline"))

    def places(frames):
        return [(frame.address, frame.module) for frame in frames]

    pairs = zip(ours, theirs, strict=True)
    same = [places(a) == places(b) for (_, a), (_, b) in pairs if b and b[-1].function == "_start"]
    assert len(same) > 100
    assert sum(same) >= 0.99 * len(same)


def test_a_stack_that_outgrew_its_sample_is_marked(symctl):
    output = symctl("perf", recorded(f"{DWARF},64"))
    assert all(s[1] == "[incomplete]" for s in parse_folded(output.stdout) if s[-1] == "spin")
    assert "stack-truncated" in output.stderr


def test_one_of_several_events_is_chosen(symctl):
    recording = recorded("-e cpu-clock:u,page-faults:u -g")
    first = symctl("perf", recording)
    assert "--event chooses one of page-faults:u" in first.stderr
    faults = folded(symctl, "--event", "page-faults", "--weight", "samples", recording)
    assert 0 < faults.total() == sample_count(recording) - parse_folded(first.stdout).total()
    assert (
        "only cpu-clock:u, page-faults:u"
        in symctl("perf", "-e", "cycles", recording, status=1).stderr
    )

    periods = perf.perf_script(recording, "-F", "period,event").split()
    total = sum(int(p) for p, e in zip(periods[::2], periods[1::2], strict=True) if "faults" in e)
    assert folded(symctl, "-e", "page-faults", "--weight", "period", recording).total() == total


def test_go_reads_the_profile(sandbox, symctl):
    recording = recorded("-e cpu-clock:u,page-faults:u -g")
    symctl("perf", "-o", sandbox.dir / "out.pb.gz", recording)
    top = go_pprof("-top", "-lines", "-sample_index=samples", sandbox.dir / "out.pb.gz")
    source = (FIXTURES / "profiled/work.c").read_text().splitlines()
    (loop,) = (number for number, line in enumerate(source, 1) if "i < 1000000" in line)
    assert re.search(rf"cum%\n.* spin \S*work\.c:({loop}|{loop + 1})\b", top), top
    assert f"of {folded(symctl, recording).total()} total" in top
    assert " outer " in top
    assert "page-faults:u" in go_pprof("-raw", sandbox.dir / "out.pb.gz")


@pytest.mark.parametrize("options", [DWARF, f"{DWARF} -z", f"{DWARF} --pipe"])
def test_a_recording_cut_short_gives_its_whole_samples(sandbox, symctl, options):
    recording = recorded(options)
    whole, data = folded(symctl, recording), recording.read_bytes()
    end = len(data) if "--pipe" in options else sum(struct.unpack_from("<QQ", data, 40))
    (sandbox.dir / "cut").write_bytes(data[: end * 3 // 4 | 1])
    output = symctl("perf", sandbox.dir / "cut")
    stacks = parse_folded(output.stdout)
    assert "cut short" in output.stderr
    assert share(stacks, HOT) > 0.5
    assert stacks < whole


def test_a_recording_of_a_killed_perf_is_read(sandbox, symctl):
    data = recorded(DWARF).read_bytes()
    end = sum(struct.unpack_from("<QQ", data, 40))
    (sandbox.dir / "killed").write_bytes(data[:48] + bytes(8) + data[56:end])
    output = symctl("perf", sandbox.dir / "killed")
    assert "cut short" in output.stderr
    assert parse_folded(output.stdout) == folded(symctl, recorded(DWARF))


def record_here(sandbox, *options):
    """Leaves `work`, `second` and perf.data in the sandbox."""
    for name in ("work", "second"):
        shutil.copy(recorded(DWARF).with_name(name), sandbox.dir)
    words = [*RECORD.replace("--no-buildid-cache", "").split(), *DWARF.split(), *options]
    words += ["-o", "perf.data"]
    run(words[0], "--buildid-dir", sandbox.dir / "ids", *words[1:], "./work", 50, cwd=sandbox.dir)
    # A change in the same tick of the file system's clock counts as one during the recording.
    time.sleep(0.02)
    return sandbox.dir / "perf.data"


@pytest.mark.parametrize(
    ("options", "cause"), [((), "its build id is"), (("-z",), "since the recording")]
)
def test_a_replaced_binary_is_refused(sandbox, symctl, options, cause):
    recording = record_here(sandbox, *options)
    (sandbox.dir / "work").rename(sandbox.dir / "kept")
    (sandbox.dir / "second").rename(sandbox.dir / "work")

    output = symctl("perf", recording)
    assert re.search(f"{sandbox.dir}/work was replaced.*{cause}", output.stderr)
    assert share(parse_folded(output.stdout), ("[work]",)) > 0.8
    assert "after_exec" not in output.stdout

    if not options:
        assert share(folded(symctl, "--buildid-dir", sandbox.dir / "ids", recording), HOT) > 0.8
        # The daemon now knows the build id.
        assert share(folded(symctl, recording), HOT) > 0.8
        symctl("cache", "evict", sandbox.dir / "kept")
        assert share(folded(symctl, "--binary", sandbox.dir / "kept", recording), HOT) > 0.8


def test_a_stack_through_a_missing_library_is_not_called_complete(sandbox, symctl):
    """With no frame of its own, `spin` leaves the frame pointer at main's, and so hides main."""
    library = 'void spin(void) { for (long i = 0; i < 400000000; i++) __asm__ volatile(""); }'
    (sandbox.dir / "spin.c").write_text(library)
    (sandbox.dir / "main.c").write_text("void spin(void); int main(void) { spin(); }")
    run("gcc", "-O1", "-shared", "spin.c", "-o", "libspin.so", cwd=sandbox.dir)
    run("gcc", "-O0", "main.c", sandbox.dir / "libspin.so", "-o", "main", cwd=sandbox.dir)
    run(*RECORD.split(), *DWARF.split(), "-o", "perf.data", "./main", cwd=sandbox.dir)
    (sandbox.dir / "libspin.so").unlink()

    output = symctl("perf", sandbox.dir / "perf.data")
    stacks = parse_folded(output.stdout)
    guessed = [stack for stack in stacks if stack[-1] == "[libspin.so]"]
    assert share(stacks, ("[libspin.so]",)) > 0.8
    assert all("[incomplete]" in stack for stack in guessed)
    assert "may skip callers" in output.stderr


def test_a_binary_that_was_overwritten_in_place_is_refused(sandbox, symctl):
    recording = record_here(sandbox, "-z")
    shutil.copy(sandbox.dir / "second", sandbox.dir / "work")
    output = symctl("perf", recording)
    assert "was replaced since the recording" in output.stderr
    assert "after_exec" not in output.stdout


def test_perfs_cache_gives_the_debug_file_too(sandbox, symctl):
    recording = record_here(sandbox)
    work = sandbox.dir / "work"
    entry = elf.debug_path(sandbox.dir / "ids", elf.build_id(work)).with_suffix("")
    run("objcopy", "--only-keep-debug", work, entry / "debug")
    work.unlink()
    run("strip", entry / "elf")
    assert share(folded(symctl, "--buildid-dir", sandbox.dir / "ids", recording), HOT) > 0.8


@pytest.mark.parametrize(
    "config",
    [
        None,
        '\ufeff[BuildId] # the cache\r\n  Dir = "{}" ; here\r\n[tui]\r\ndir = /nowhere',
        "[buildid]\ndir=/nowhere\n[buildid] dir={}  \ndirt = x\n",
    ],
    ids=["perf's own", "edited", "set twice"],
)
def test_perfs_cache_is_where_its_configuration_says(sandbox, daemon, config):
    recording, home = record_here(sandbox), {"HOME": str(sandbox.dir)}
    (sandbox.dir / "work").unlink()
    if config:
        (sandbox.dir / ".perfconfig").write_text(config.format(sandbox.dir / "ids"))
    else:
        sandbox.run("perf", "config", f"buildid.dir={sandbox.dir}/ids", env=home)
    assert share(folded(sandbox.symctl, recording, env=home), HOT) > 0.8


@pytest.mark.parametrize("mode", [[], ["--rpc"]], ids=["mapped", "rpc"])
def test_stripped_code_is_split_into_its_functions(symctl, mode):
    # Packed so, neighbours share a row of unwind rules.
    source = "".join(f"static int f{n}(int x) {{ return x * {n + 3}; }}" for n in range(3))
    source += "static int g(int (*f)(int)) { return f(1) + f(2); } void *all[] = {f0, f1, f2, g};"
    script = "gcc -Os -shared -fPIC -Wl,--build-id a.c -o whole; strip whole -o libfoo.so"
    folder = build(script, {"a.c": source}, tools=["gcc"])
    data, expected = Synthetic().mmap(0, 1, ANONYMOUS, str(folder / "libfoo.so")), {}
    for name in ("f0", "f1", "f2", "g"):
        symbol = elf.symbol(folder / "whole", name)
        start = ANONYMOUS.start + elf.file_offset(folder / "whole", symbol.address)
        for offset in range(symbol.size):
            data.sample(1, 1, data.USER, start + offset, start + offset + 1)
        expected[(f"libfoo.so+{symbol.address:#x}",) * 2] = symbol.size
    data.sample(1, 1, data.USER, ANONYMOUS.start + 1, ANONYMOUS.start + 2)
    stacks = folded(symctl, *mode, "-", stdin=data.data)
    assert {s[-2:]: n for s, n in stacks.items()} == expected | {("[libfoo.so]",) * 2: 1}


def test_a_pipe_is_read_to_its_end_after_an_interrupt(sandbox, daemon):
    data = Synthetic().sample(1, 1, Synthetic.USER, 8).end_round().end_round()
    argv = ["env", "--default-signal=INT", SYMCTL, "perf", "-q", "--format=script", "-"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(argv, env=sandbox.env, bufsize=0, **pipes) as process:
        process.stdin.write(data.data)
        assert b"cpu-clock" in process.stdout.readline()
        process.send_signal(signal.SIGINT)
        data.data = b""
        assert b"cpu-clock" in process.communicate(data.sample(2, 1, data.USER, 8).data)[0]
    assert process.returncode == 0


def test_a_module_without_debug_information_is_listed(sandbox, symctl):
    recording = record_here(sandbox)
    run("strip", "--strip-debug", sandbox.dir / "work")
    output = symctl("perf", recording)
    assert re.search(f"no debug information: .*{sandbox.dir}/work", output.stderr)
    assert share(parse_folded(output.stdout), HOT[:-1]) > 0.8


def test_records_are_taken_in_the_order_of_time(symctl):
    a, b = (compile_program({"a.c": f"void {name}(void) {{}}"}, flags="-shared") for name in "ab")
    pc = ANONYMOUS.start + elf.file_offset(a, elf.symbol(a, "a").address)
    data = Synthetic().comm(0, 1, "p")
    data.sample(20, 1, data.USER, pc).sample(40, 1, data.USER, pc).sample(
        50, 1, data.USER, pc
    ).end_round()
    data.mmap(10, 1, ANONYMOUS, str(a)).mmap(30, 1, ANONYMOUS, str(b)).end_round()
    stacks = folded(symctl, "-", stdin=data.data)
    assert stacks == {("p", "[incomplete]", "a"): 1, ("p", "[incomplete]", "b"): 2}


def test_memory_does_not_follow_the_length(sandbox, symctl):
    def peak_kb(rounds):
        data, one_round = Synthetic().data, Synthetic()
        one_round.data = b""
        for i in range(500):
            one_round.sample(1, 1, one_round.USER, *range(i, i + 100))
        data += one_round.end_round().data * rounds
        measure = ("/usr/bin/time", "-f", "%M", SYMCTL, "perf", "-q", "-")
        return int(sandbox.run(*measure, stdin=data).stderr)

    need("/usr/bin/time")
    assert peak_kb(200) < peak_kb(20) + 8000


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"\x7fELF" + bytes(200), "not a perf.data file"),
        (b"2ELIFREP" + bytes(200), "big-endian"),
        (b"PERFILE2" + struct.pack("<Q", 104), "cut short within its header"),
        (Synthetic().data + bytes(8), "shorter than its header"),
        (Synthetic().record(9, bytes(8)).data, "too short for its fields"),
        (Synthetic().record(81, b"not zstd").data, "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_recording_is_named(sandbox, symctl, data, cause):
    (sandbox.dir / "bad").write_bytes(data)
    assert re.search(f"/bad .*{cause}", symctl("perf", sandbox.dir / "bad", status=1).stderr)


def test_the_recording_is_not_overwritten(sandbox, symctl):
    path = Path(shutil.copy(recorded(DWARF), sandbox.dir))
    assert "overwrite" in symctl("perf", "-o", path, path, status=1).stderr
    assert path.read_bytes() == recorded(DWARF).read_bytes()


def test_an_output_is_replaced_only_by_a_whole_one(sandbox, symctl):
    folder = sandbox.dir / "out"
    folder.mkdir()
    (folder / "file").write_text("earlier")
    (folder / "file").chmod(0o640)
    (folder / "link").symlink_to("file")
    data = Synthetic().comm(0, 1, "p").sample(1, 1, Synthetic.USER, 8).end_round().end_round().data

    for name in ("link", "new"):
        symctl("perf", "--format=script", "-o", folder / name, "-", stdin=data + bytes(8), status=1)
    assert (folder / "file").read_text() == "earlier"
    symctl("perf", "-o", folder / "link", "-", stdin=data)
    assert (folder / "file").read_text() == "p;[unknown] 1\n"
    assert (folder / "file").stat().st_mode & 0o777 == 0o640
    assert sorted(path.name for path in folder.iterdir()) == ["file", "link"]
    assert symctl("perf", "-o", "/dev/stdout", "-", stdin=data).stdout == "p;[unknown] 1\n"


@pytest.mark.parametrize("seed", range(4))
def test_damage_anywhere_ends_in_an_answer_or_a_message(sandbox, symctl, seed):
    generator = random.Random(seed)
    whole = recorded("-e cpu-clock:u,page-faults:u -g").read_bytes()
    for output_format in ("folded", "script", "pprof", "svg", "top") * 2:
        data = bytearray(whole)
        for _ in range(12):
            data[generator.randrange(generator.choice([3000, len(data)]))] = generator.randrange(
                256
            )
        (sandbox.dir / "damaged").write_bytes(data)
        output = symctl("perf", "--format", output_format, sandbox.dir / "damaged", status=None)
        assert output.status in (0, 1)
        assert output.stderr
