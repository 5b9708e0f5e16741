"""Different code under one build id has an index each."""

import shutil

import pytest

from support import elf
from support.inputs import build
from support.web import Replica
from support.wire import Connection

SOURCE = {
    "main.c": """\
#define KEEP __attribute__((noinline))
KEEP int slice(int n) { return n * 3 + 1; }
KEEP int toast(int n) { return n * n * 5 - n / 7; }
int main(int argc, char **argv) { return slice(argc) + toast(argc) + !argv; }
"""
}
LINES = {"slice": 2, "toast": 3}
COPIES = """
for n in one two; do
    strip $n -o $n.stripped
    objcopy --only-keep-debug $n $n.debug
done
"""
# The same functions in two orders, so that even the sections' sizes agree.
LINKED = """
gcc -O1 -g -ffunction-sections -c main.c
printf '.text.slice\\n.text.toast\\n' > one.order
printf '.text.toast\\n.text.slice\\n' > two.order
for n in one two; do
    gcc -fuse-ld=gold -Wl,--section-ordering-file,$n.order,--build-id=0x1234567890 main.o -o $n
done
"""
BOLT = "/usr/lib/llvm-22/bin/llvm-bolt"
BOLTED = f"""
gcc -O1 -g -Wl,-q,--build-id main.c -o linked
printf 'slice\\ntoast\\nmain\\n' > one.order
printf 'toast\\nslice\\nmain\\n' > two.order
for n in one two; do
    {BOLT} linked -o $n -update-debug-sections -reorder-functions=user -function-order=$n.order
done
"""


@pytest.fixture(params=["linked", "bolted"])
def files(request):
    script, tool = (LINKED, "ld.gold") if request.param == "linked" else (BOLTED, BOLT)
    folder = build(script + COPIES, SOURCE, tools=["gcc", "strip", "objcopy", tool])
    assert elf.build_id(folder / "one") == elf.build_id(folder / "two")
    assert addresses(folder / "one")[0] == addresses(folder / "two")[1]
    return folder


def addresses(path):
    return [elf.symbol(path, name).address for name in LINES]


def places(answers):
    frames = [answer["frames"][0] if answer.get("frames") else {} for answer in answers]
    return {frame.get("function"): frame.get("line") for frame in frames}


def check(symctl, module, truth, *flags):
    answers = symctl.lookup(module, addresses(truth), *flags)
    assert list(places(answers).items()) == list(LINES.items())


@pytest.mark.parametrize("suffix", ["", ".debug"])
def test_each_file_has_its_own_answers(sandbox, files, suffix):
    for _ in range(2):
        for name in ("one", "two", "one"):
            check(sandbox.symctl, files / f"{name}{suffix}", files / name)
        sandbox.symctl("stop")
    assert sandbox.symctl.json("info", files / "two")["build_id"] == elf.build_id(files / "two")


def test_a_stripped_copy_shares_the_index_of_its_own_code(symctl, files):
    for suffix in ("", ".stripped"):
        for name in ("one", "two"):
            check(symctl, files / f"{name}{suffix}", files / name)


@pytest.mark.parametrize(("own", "other"), [("one", "two"), ("two", "one")])
def test_a_debug_file_pairs_with_its_own_code_or_none(symctl, files, tmp_path, own, other):
    for name in ("one", "two"):
        elf.install_debug_file(files / f"{name}.debug", tmp_path / name)
    wrong, right = ["--debug-dir", tmp_path / other], ["--debug-dir", tmp_path / own]
    answers = symctl.lookup(files / f"{own}.stripped", addresses(files / own), *wrong)
    assert places(answers) == {None: None}
    check(symctl, files / f"{own}.stripped", files / own, *wrong, *right)


def test_the_daemons_debug_file_serves_only_its_own_code(sandbox, symctl, files):
    elf.install_debug_file(files / "one.debug", sandbox.debug_dir)
    check(symctl, files / "one.stripped", files / "one")
    assert places(symctl.lookup(files / "two.stripped", addresses(files / "two"))) == {None: None}
    check(symctl, files / "two", files / "two")


def test_a_bare_id_stands_for_the_only_code_or_the_published_one(sandbox, files):
    symctl, hex_id = sandbox.symctl, elf.build_id(files / "one")
    check(symctl, files / "one", files / "one")
    check(symctl, hex_id, files / "one")
    assert sandbox.part(hex_id, "lines")

    check(symctl, files / "two", files / "two")
    for _ in range(2):
        output = symctl("lookup", hex_id, hex(addresses(files / "one")[0]), status=None)
        assert "several files with different code" in output.stdout + output.stderr
        symctl("stop")

    symctl("publish", files / "two")
    for _ in range(2):
        check(symctl, hex_id, files / "two")
        check(symctl, files / "one", files / "one")
        check(symctl, hex_id, files / "two")
        symctl("stop")
        shutil.rmtree(sandbox.cache_dir)


def test_a_build_id_stands_for_the_file_that_its_connection_loaded(sandbox, wire, files):
    with Connection(sandbox.socket) as other:
        build_id = wire.load(files / "one")
        assert other.load(files / "two") == build_id
        for connection, name in ((wire, "one"), (other, "two")):
            answers = connection.symbolize(build_id, addresses(files / name))
            assert list(places(answers)) == list(LINES)


@pytest.mark.parametrize("flags", [[], ["--rpc"]])
def test_one_client_has_both_open(symctl, files, flags):
    log = "".join(
        f"    #{i} 0x1 ({files / name}+{addresses(files / name)[0] + 1:#x})\n"
        for i, name in enumerate(["one", "two", "one"])
    )
    output = symctl("filter", *flags, stdin=log).stdout
    assert (output.count("slice"), output.count("toast")) == (3, 0)


def test_a_patched_binary_is_other_code_and_an_edited_one_is_not(symctl, tmp_path):
    script = """
    gcc -O1 -g -Wl,--build-id main.c -o one
    cp one moved && patchelf --set-rpath /$(printf 'x%.0s' {1..5000}) moved && strip moved
    llvm-objcopy-14 --strip-sections one bare
    """
    folder = build(script, SOURCE, tools=["gcc", "patchelf", "strip", "llvm-objcopy-14"])
    one, hex_id = folder / "one", elf.build_id(folder / "one")
    for module in (one, folder / "moved", folder / "bare", hex_id):
        check(symctl, module, one)

    data = bytearray(one.read_bytes())
    data[elf.file_offset(one, addresses(one)[0])] = 0xC3
    patched = tmp_path / "patched"
    patched.write_bytes(data)
    check(symctl, patched, one)
    output = symctl("lookup", hex_id, "0", status=None)
    assert "several" in output.stdout + output.stderr


@pytest.mark.parametrize("suffix", ["", ".stripped"])
def test_a_server_s_answers_are_not_taken_for_other_code(sandbox, files, suffix):
    with Replica() as replica:
        replica.sandbox.symctl("publish", files / "one")
        symctl, server = sandbox.symctl, ["--server", replica.http.url]
        for own in ("one", "one.stripped", "one.debug"):
            check(symctl, files / own, files / "one", *server)

        other, alone = files / f"two{suffix}", [*server, "--remote-only"]
        answers = symctl.lookup(other, addresses(files / "two"), *alone)
        answers += symctl.json_lines("rules", *alone, other, hex(addresses(files / "two")[0]))
        assert {(a["status"], "other code" in a["reason"]) for a in answers} == {
            ("unknown-module", True)
        }
        assert "other code" in symctl("find", *alone, other, "slice", status=1).stderr
        assert not sandbox.cache_dir.exists()
        sandbox.start_daemon()
        check(symctl, files / "two", files / "two", *server)


# Publishing


@pytest.mark.parametrize("in_bucket", [False, True])
def test_a_file_neither_joins_nor_withdraws_other_code(sandbox, bucket, files, in_bucket):
    sandbox.start_daemon(*(["--bucket", bucket.url] if in_bucket else []))
    symctl, hex_id = sandbox.symctl, elf.build_id(files / "one")
    symctl("publish", files / "one")
    assert "other code" in symctl("publish", files / "two", status=1).stderr
    for name in ("two", "two.debug"):
        assert "other code" in symctl("publish", "--withdraw", files / name, status=1).stderr
    check(symctl, hex_id, files / "one")

    symctl("publish", "--replace", files / "two")
    check(symctl, files / "one", files / "one")
    check(symctl, hex_id, files / "two")
    symctl("publish", "--withdraw", files / "two.stripped")
    symctl("publish", files / "one")
    symctl("publish", "--withdraw", hex_id)
    assert (bucket, list(sandbox.state_dir.glob("v1/*"))) == ({}, [])


@pytest.mark.parametrize(("published", "cached"), [("one", "two"), ("two", "one")])
def test_in_a_bucket_too_the_published_code_has_the_bare_id(
    symctl, bucket, files, published, cached
):
    symctl("publish", "--bucket", bucket.url, files / cached)
    others = {key.replace("published", "cache"): body for key, body in bucket.items()}
    bucket.clear()
    symctl("publish", "--bucket", bucket.url, files / published)
    bucket.update(others)
    with Replica("--bucket", bucket.url) as replica:
        reader, hex_id = replica.sandbox.symctl, elf.build_id(files / "one")
        check(reader, hex_id, files / published)
        for name in (cached, published):
            check(reader, files / f"{name}.stripped", files / name)
        reader("stop")
        replica.sandbox.start_daemon("--bucket", bucket.url)
        check(reader, hex_id, files / published)


def test_a_miss_for_one_file_does_not_hide_the_bucket_from_another(symctl, bucket, files):
    symctl("publish", "--bucket", bucket.url, files / "one")
    with Replica("--bucket", bucket.url) as replica:
        reader = replica.sandbox.symctl
        answers = reader.lookup(files / "two.stripped", addresses(files / "two"))
        assert places(answers) == {None: None}
        check(reader, files / "one.stripped", files / "one")
        check(reader, elf.build_id(files / "one"), files / "one")


def test_two_variants_are_not_published_as_one(sandbox, files):
    command = ["publish", "--state-dir", sandbox.state_dir]
    sandbox.symctl(*command, files / "one.stripped", files / "two.debug", status=1)
    for flags in ([], ["--replace"]):
        failed = sandbox.symctl(*command, *flags, files / "one", files / "two", status=1)
        assert "other code" in failed.stderr
