"""`publish` exits with 0 only when the files can go, and can be undone."""

import shutil

import pytest

from support.inputs import build
from support.process import run
from support.samples import sample
from support.web import FakeServer, Replica


def flip(body):
    return body[:-1] + bytes([body[-1] ^ 1])


def look_up(sandbox):
    return sandbox.symctl.lookup(sample().build_id.hex(), [sample().address])[0]


def ask(replica):
    return replica.http.symbolize(sample().build_id, [sample().address])[0]


# The place that the user meant


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"spoil": flip}, "other bytes"),
        ({"spoil": lambda body: body[:100]}, "other bytes"),
        ({"spoil": lambda _: None}, "cannot read back"),
        ({"hidden": True}, "does not list"),
    ],
)
def test_a_bucket_that_does_not_keep_what_it_is_sent_is_noticed(sandbox, bucket, fault, words):
    vars(bucket).update(fault)
    failed = sandbox.symctl("publish", "--bucket", bucket.url, sample().path, status=1)
    assert words in failed.stderr


def test_objects_that_are_there_are_mended_if_damaged_and_else_left_alone(sandbox, bucket):
    sandbox.start_daemon("--bucket", bucket.url)
    sandbox.symctl("publish", sample().path)
    intact = dict(bucket)
    bucket.update({key: flip(body) for key, body in intact.items()})
    sandbox.symctl("publish", sample().path)
    assert bucket == intact
    bucket.spoil = flip
    sandbox.symctl("publish", sample().path)
    assert bucket == intact


def test_with_a_server_that_is_not_symd_nothing_is_published(sandbox):
    with FakeServer(lambda _: (200, b"")) as server:
        env = {"SYMD_SERVER": server.url}
        for failed in (
            sandbox.symctl("publish", sample().path, env=env, status=1),
            sandbox.symctl("publish", "--withdraw", sample().path, env=env, status=1),
            sandbox.symctl("publish", "--server", server.url, sample().path, status=1),
        ):
            assert "does not answer as symd does" in failed.stderr
        assert not sandbox.state_dir.exists()
        sandbox.symctl("publish", "--state-dir", sandbox.state_dir, sample().path, env=env)
    sample().check(look_up(sandbox))


# Damage


@pytest.fixture
def damaged(tmp_path):
    """The sample, with a line table of no known version."""
    table = tmp_path / "table"
    run("objcopy", f"--dump-section=.debug_line={table}", sample().path, tmp_path / "copy")
    intact = table.read_bytes()
    path = tmp_path / "damaged"
    path.write_bytes(sample().path.read_bytes().replace(intact, intact[:4] + b"\x63" + intact[5:]))
    return path


def test_damage_is_refused_unless_it_is_allowed(sandbox, damaged):
    command = ["publish", "--state-dir", sandbox.state_dir, damaged]
    assert "came of a damaged file" in sandbox.symctl(*command, status=1).stderr
    assert not sandbox.state_dir.exists()
    sandbox.symctl(*command, "--incomplete")


@pytest.mark.parametrize("in_bucket", [False, True])
def test_an_intact_file_simply_overrides_a_damaged_publication(sandbox, bucket, damaged, in_bucket):
    place = ["--bucket", bucket.url] if in_bucket else ["--state-dir", sandbox.state_dir]
    for files in (["--incomplete", damaged], [sample().path], ["--incomplete", damaged]):
        sandbox.symctl("publish", *place, *files)
    sandbox.start_daemon(*place)
    sample().check(look_up(sandbox))


@pytest.mark.parametrize("damaged_area", ["published", "cache"])
def test_a_replica_takes_the_intact_one_of_two_objects(sandbox, bucket, damaged, damaged_area):
    sandbox.symctl("publish", "--bucket", bucket.url, "--incomplete", damaged)
    poor = {key.replace("published", damaged_area): body for key, body in bucket.items()}
    bucket.clear()
    sandbox.symctl("publish", "--bucket", bucket.url, sample().path)
    bucket.update(poor)
    with Replica("--bucket", bucket.url) as replica:
        sample().check(ask(replica))


# Folders, and files that do not help


def scattered():
    """Four programs, none of whose side files lies where it would be sought."""
    script = """
        mkdir -p out/bin out/deep/er out/x out/y a b
        program() { echo "int $1(void) { return 1; }" >$1.c; gcc -g -c ${2-} $1.c; }
        link() { gcc -shared -nostdlib "$@"; }

        program plain; link plain.o -o plain -Wl,--build-id=none
        objcopy --only-keep-debug plain out/x/plain.dbg
        objcopy --strip-all --add-gnu-debuglink=out/x/plain.dbg plain out/bin/plain

        program packed '-gdwarf-4 -gsplit-dwarf'; link packed.o -o out/bin/packed
        dwp packed.dwo -o out/y/renamed.dwp; rm packed.dwo

        for unit in a b; do
            echo "int split_$unit(void) { return 1; }" >$unit/unit.c
            (cd $unit; gcc -g -gsplit-dwarf -c unit.c)
        done
        link a/unit.o b/unit.o -o out/bin/split
        mv a/unit.dwo out/x; mv b/unit.dwo out/y; cp a/unit.o out

        printf '#include <stdio.h>\\nFILE f; int shrunk(void) { return 1; }\\n' >shrunk.c
        link -g shrunk.c -o one; cp one two
        dwz -m out/deep/moved -M /nowhere/common.dwz one two
        objcopy --only-keep-debug one out/deep/er/anything; strip one -o out/bin/shrunk

        echo text >out/README; : >out/empty; ln -s . out/loop; ln -s gone out/dangling
        ln -s split out/bin/split.so"""
    return build(script, {}, tools=["gcc", "dwz", "dwp"]) / "out"


def test_a_folder_s_files_pair_up_wherever_they_lie(sandbox, tmp_path):
    folder = shutil.copytree(scattered(), tmp_path / "out", symlinks=True)
    reports = sandbox.symctl.json_lines("publish", "--state-dir", sandbox.state_dir, folder)
    ids = {report["file"].split("/")[-1]: report["build_id"] for report in reports}
    assert (len(reports), sorted(ids)) == (4, ["packed", "plain", "shrunk", "split"])
    shutil.rmtree(folder)

    functions = [(name, name) for name in ("packed", "plain", "shrunk")]
    for name, function in [*functions, ("split", "split_a"), ("split", "split_b")]:
        found = sandbox.symctl("lookup", ids[name], function).stdout
        assert f"{function} at " in found


def test_a_folder_with_nothing_to_publish_is_an_error(symctl, tmp_path):
    (tmp_path / "README").write_text("text")
    assert "holds no binary" in symctl("publish", tmp_path, status=1).stderr
    assert "holds no binary" in symctl("publish", sample().path, tmp_path, status=1).stderr


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ("bare", "it has no DWARF"),
        ("stripped bare.debug", "bare.debug has no DWARF"),
        ("stale/unit.dwo", "is a .dwo file"),
        ("whole stale/unit.dwo", "is a .dwo file"),
        ("whole bare.debug", "no binary that was named has its build id"),
        ("split stale/unit.dwo", "stale/unit.dwo as the"),
    ],
)
def test_a_named_file_that_does_not_help_is_not_called_missing(symctl, files, words):
    script = """
        gcc -g -shared unit.c -o whole; gcc -shared unit.c -o bare; strip bare -o stripped
        objcopy --only-keep-debug bare bare.debug
        gcc -g -gsplit-dwarf -c unit.c; gcc -shared unit.o -o split; rm unit.dwo
        mkdir stale; cd stale; echo 'long g;' >unit.c; gcc -g -gsplit-dwarf -c unit.c"""
    folder = build(script, {"unit.c": "int f(void) { return 1; }\n"}, tools=["gcc"])
    said = symctl("publish", *(folder / name for name in files.split()), status=1).stderr
    assert words in said
    assert "missing" not in said


# Withdrawing and replacing


@pytest.fixture(params=["state directory", "bucket"])
def replica(request, bucket):
    with Replica(*(["--bucket", bucket.url] if request.param == "bucket" else [])) as started:
        started.sandbox.symctl("publish", sample().path)
        sample().check(ask(started))
        yield started


@pytest.mark.parametrize("by_file", [False, True])
def test_a_withdrawn_module_is_gone_at_once(replica, bucket, by_file):
    sandbox = replica.sandbox
    bucket.update({key.replace("published", "cache"): body for key, body in bucket.items()})
    name = sample().stripped if by_file else sample().build_id.hex()
    assert "withdrawn from" in sandbox.symctl("publish", "--withdraw", name).stdout
    assert ask(replica)["status"] == "unknown-module"
    assert "unknown-module" in sandbox.symctl("lookup", sample().build_id.hex(), "0x1").stdout
    assert (bucket, list(sandbox.state_dir.glob("v1/*"))) == ({}, [])
    assert "not published" in sandbox.symctl("publish", "--withdraw", name, status=1).stderr


def test_poorer_parts_replace_a_publication(replica, bucket):
    symctl = replica.sandbox.symctl
    symctl("publish", "--replace", sample().stripped, status=1)
    sample().check(ask(replica))

    symctl("publish", "--replace", "--incomplete", sample().stripped)
    for answer in (ask(replica), look_up(replica.sandbox)):
        assert answer["symbol"]["name"] == sample().function
        assert "file" not in answer["frames"][0]
    symctl("publish", "--replace", sample().debug_file, sample().stripped)
    sample().check(ask(replica))
    assert bucket.fewest_parts == 5


def test_a_replacement_that_fails_leaves_the_old_objects(sandbox, bucket):
    command = ["publish", "--bucket", bucket.url]
    sandbox.symctl(*command, sample().path)
    before = dict(bucket)
    bucket.spoil = flip
    sandbox.symctl(*command, "--replace", "--incomplete", sample().stripped, status=1)
    assert before.items() <= bucket.items()


def test_a_bucket_that_deletes_nothing_is_noticed(sandbox, bucket):
    command = ["publish", "--bucket", bucket.url, sample().path]
    sandbox.symctl(*command)
    bucket.keeps_all = True
    assert "still lists" in sandbox.symctl(*command, "--withdraw", status=1).stderr


def test_another_daemon_on_the_state_directory_follows():
    with Replica() as replica:
        command = ["publish", "--state-dir", replica.sandbox.state_dir]
        replica.sandbox.symctl(*command, sample().path)
        sample().check(ask(replica))
        replica.sandbox.symctl(*command, "--replace", "--incomplete", sample().stripped)
        assert "file" not in ask(replica)["frames"][0]
        replica.sandbox.symctl(*command, "--withdraw", sample().build_id.hex())
        assert ask(replica)["status"] == "unknown-module"
