"""symctl pprof, checked with pprof's own schema and with Go's reader."""

import gzip
import shutil
from pathlib import Path

import pytest

from support import elf, known
from support.inputs import compile_program
from support.paths import SYMCTL
from support.pprof import go_pprof, new_profile, unsymbolized
from support.process import need


@pytest.fixture(scope="module", params=["gcc", "clang-22 -fuse-ld=lld"])
def program(request):
    compiler, *flags = request.param.split()
    return compile_program(
        "known", flags=" ".join([known.FLAGS, "-g -no-pie", *flags]), compiler=compiler
    )


def chains(profile):
    functions = {function.id: function for function in profile.function}
    text = profile.string_table
    return [
        tuple(
            (
                text[f.name].removesuffix(".cold"),
                Path(text[f.filename]).name,
                line.line,
                f.start_line,
            )
            for line in location.line
            for f in [functions[line.function_id]]
        )
        for location in profile.location
    ]


@pytest.mark.parametrize(
    "pack", [bytes, gzip.compress, lambda b: gzip.compress(b[:9]) + gzip.compress(b[9:])]
)
def test_locations_get_their_known_lines(symctl, program, pack):
    marks = known.marks(program)
    data = pack(unsymbolized(program, list(marks)).SerializeToString())
    profile = new_profile(symctl("pprof", "-", stdin=data).raw)
    assert set(zip(marks.values(), chains(profile), strict=True)) == {
        (mark, tuple((f.function, f.file, f.line, f.start_line) for f in chain))
        for mark, chain in known.expected()
    }
    assert profile.mapping[0].has_functions
    assert profile.mapping[0].has_inline_frames


def test_everything_else_is_kept(symctl, program):
    before = unsymbolized(program, list(known.marks(program)))
    before.string_table.extend(["a comment", "named_already"])
    before.comment.append(5)
    before.sample[0].label.add(key=1, num=-5)
    before.function.add(id=40, name=6)
    before.location[0].line.add(function_id=40, line=9)
    before.location.add(id=99, address=0x1234)
    before.time_nanos = 17
    before.MergeFromString(b"\xc2\x3e\x06future")

    output = symctl("pprof", "-", stdin=before.SerializeToString())
    after = new_profile(output.raw)
    assert f"1 of {len(before.location)} locations have no name" in output.stderr
    assert len({function.id for function in after.function}) == len(after.function) > 1

    del after.string_table[len(before.string_table) :]
    del after.function[1:]
    for location in after.location[1:]:
        location.ClearField("line")
    for flag in ("has_functions", "has_filenames", "has_line_numbers", "has_inline_frames"):
        after.mapping[0].ClearField(flag)
    assert after.SerializeToString() == before.SerializeToString()


def test_go_shows_the_functions_and_lines(sandbox, symctl, program):
    path = sandbox.dir / "profile"
    path.write_bytes(unsymbolized(program, list(known.marks(program))).SerializeToString())
    symctl("pprof", "-o", path, path)
    top = go_pprof("-top", "-lines", "-nodefraction=0", path).replace(".cold", "")
    for _, chain in known.expected():
        for frame in chain:
            assert f" {frame.function} {program.parent}/{frame.file}:{frame.line}" in top.replace(
                "/./", "/"
            )


def test_a_system_name_is_the_linkers_so_go_leaves_the_name_whole(sandbox, symctl):
    source = "template <class T> struct Box { static T get(T x) { return x; } };"
    source += "int main() { return Box<int>::get(0); }"
    program = compile_program({"a.cc": source}, flags="-g", compiler="g++")
    linked, path = "_ZN3BoxIiE3getEi", sandbox.dir / "profile"
    data = unsymbolized(program, [elf.symbol(program, linked).address]).SerializeToString()
    symctl("pprof", "-o", path, "-", stdin=data)
    profile = new_profile(path.read_bytes())
    assert profile.string_table[profile.function[0].system_name] == linked
    assert " Box<int>::get(int)\n" in go_pprof("-symbolize=fastlocal", "-top", path)


def test_a_binary_of_another_build_is_refused(sandbox, symctl, program):
    copy = Path(shutil.copy(program, sandbox.dir))
    data = unsymbolized(copy, list(known.marks(program))).SerializeToString()
    shutil.copy(compile_program("known", flags=f"{known.FLAGS} -g -O1"), copy)

    output = symctl("pprof", "-", stdin=data)
    assert "was replaced" in output.stderr
    assert not any(chains(new_profile(output.raw)))
    assert all(chains(new_profile(symctl("pprof", "--binary", program, "-", stdin=data).raw)))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not a pprof profile"),
        (b"heap profile: 1: 2 [3: 4] @ heapprofile\n", "not a pprof profile"),
        (b"\x32\x00\x22\x7f", "cut short"),
        (gzip.compress(b"\x32\x00" * 99)[:-9], "does not inflate"),
    ],
    ids=["empty", "legacy", "short", "short-gzip"],
)
def test_a_file_that_is_no_profile_is_named_and_nothing_is_written(sandbox, data, cause):
    error = sandbox.symctl("pprof", "-o", sandbox.dir / "out", "-", stdin=data, status=1).stderr
    assert "standard input" in error
    assert cause in error
    assert not (sandbox.dir / "out").exists()


def test_locations_in_several_batches_keep_their_order(symctl, program):
    marks = list(known.marks(program))
    few, many = (
        new_profile(symctl("pprof", "-", stdin=profile.SerializeToString()).raw)
        for profile in (unsymbolized(program, marks * copies) for copies in (1, 2000))
    )
    assert len(many.location) > 16384
    assert chains(many) == chains(few) * 2000


@pytest.mark.parametrize(
    "field",
    [b"\x12\x00", b"\x22\x00", b"\x2a\x00", b"\x32\x00", b"\x22\x04\x10\x07\x18\x01"],
    ids=["samples", "locations", "functions", "strings", "addresses"],
)
@pytest.mark.unsanitized("a sanitizer has memory of its own")
def test_memory_is_a_small_multiple_of_any_shape(sandbox, daemon, field):
    need("/usr/bin/time")
    size = 24_000_000
    data = unsymbolized(known.program(), []).SerializeToString()
    data += field * (size // len(field))
    output = sandbox.run("/usr/bin/time", "-f%M", SYMCTL, "pprof", "-", stdin=data)
    assert len(gzip.decompress(output.raw)) == len(data)
    assert int(output.stderr.split()[-1]) * 1024 < 2 * size + 16_000_000


def test_a_profile_past_a_limit_is_refused(sandbox, symctl):
    def refusal(*args, **options):
        return symctl("pprof", *args, status=1, **options).stderr

    assert "limit of 262144 mappings" in refusal("-", stdin=b"\x32\x00" + b"\x1a\x00" * 262145)

    profile = new_profile()
    profile.string_table.extend(["", *["/missing"] * 32769])
    for number in range(1, 32770):
        profile.mapping.add(id=number, filename=number)
        profile.location.add(id=number, mapping_id=number)
    assert "limit of 32768 files" in refusal("-", stdin=profile.SerializeToString())

    with (sandbox.dir / "sparse").open("wb") as file:
        file.truncate(2**30 + 1)
    assert "limit of 1024 MiB" in refusal(sandbox.dir / "sparse")

    packed = gzip.compress(bytes(2**28), 1)[:-4] + (2**30 + 1).to_bytes(4, "little")
    assert "limit of 1024 MiB" in refusal("-", stdin=packed)
