"""The file that ran is found, wherever it is kept, and no other build passes for it."""

import os
import shutil

import pytest

from support import elf, perf
from support.fleet import S3
from support.inputs import CACHE, build
from support.paths import SYMCTL
from support.process import need, run
from support.stacks import TAIL, chain_program, core_of, functions, gdb_core, waiting
from support.web import Replica

CHAIN = ["leaf", *TAIL]


def own_functions(report, program):
    return functions(report["threads"][0], program)


def store_path(store, program):
    hex_id = elf.build_id(program)
    path = store / ".build-id" / hex_id[:2] / hex_id[2:]
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


# ---- patchelf ----


@pytest.mark.parametrize("flags", ["", "-no-pie", "-fuse-ld=gold"])
def test_a_program_that_patchelf_edited_is_known_by_its_moved_note(symctl, tmp_path, flags):
    need("patchelf")
    app = shutil.copy(chain_program(flags), tmp_path / "app")
    run("patchelf", "--set-rpath", "/opt/" + "long" * 2000, app)
    with waiting(app, "wait", "direct") as child:
        assert own_functions(symctl.json("stack", child.pid), app)[-len(TAIL) :] == TAIL

    core = core_of(tmp_path, app, "crash", "direct")
    moved = app.rename(tmp_path / "renamed")
    report = symctl.json("core", "--binary", moved, core)
    assert (own_functions(report, app), report.get("warnings")) == (CHAIN, None)


# ---- Go ----

GO_SOURCE = """package main

import ("os"; "runtime/debug")

//go:noinline
func load(p *int) int { return *p }

func main() { debug.SetTraceback("crash"); os.Exit(load(nil)) }
"""
GO_FRAMES = [("main.load", 6), ("main.main", 8)]


def go_programs(ldflags):
    """`old` is GO_SOURCE, and `new` has the same code three lines further down."""
    command = f"CGO_ENABLED=0 GOCACHE={CACHE}/go go build -ldflags='{ldflags}'"
    script = f"""{command} -o old main.go; sed -i '1a //\\n//\\n//' main.go
        {command} -o new main.go"""
    return build(script, {"main.go": GO_SOURCE}, tools=["go"])


def go_frames(report):
    frames = (frame for thread in report["threads"] for frame in thread["frames"])
    return [(f["function"], f["line"]) for f in frames if f.get("function", "").startswith("main.")]


def go_core(folder, program):
    return gdb_core(folder, shutil.copy(program, folder / "app"))


@pytest.mark.parametrize("ldflags", ["", "-compressdwarf=false"])
def test_a_rebuilt_go_program_is_not_the_one_that_crashed(symctl, tmp_path, ldflags):
    programs = go_programs(ldflags)
    core = go_core(tmp_path, programs / "old")
    shutil.copy(programs / "new", tmp_path / "app")
    report = symctl.json("core", core)
    assert go_frames(report) == []
    assert "another Go build id" in report["warnings"][0]

    report = symctl.json("core", "--binary", programs / "new", "--binary", programs / "old", core)
    assert (go_frames(report), report.get("warnings")) == (GO_FRAMES, None)


def test_an_indexed_go_program_is_found_from_its_core(symctl, tmp_path):
    core = go_core(tmp_path, go_programs("") / "old")
    run("strip", tmp_path / "app", "-o", tmp_path / "stripped")
    for name in ("app", "stripped"):
        symctl("info", tmp_path / name)
        (tmp_path / name).unlink()
    symctl("info", go_programs("") / "new")
    assert go_frames(symctl.json("core", core)) == GO_FRAMES


def test_only_a_published_alias_serves_others(sandbox, tmp_path):
    """An HTTP client sees what is shared, as another user does."""
    program = go_programs("") / "old"
    core = go_core(tmp_path, program)
    (tmp_path / "app").unlink()
    alias = "go:" + run("go", "tool", "buildid", program).stdout.strip()
    with Replica() as replica:
        hex_id = replica.sandbox.symctl.json("info", program)["build_id"]
        assert replica.http.post("/v1/resolve", alias=alias)["results"] == []

        replica.sandbox.symctl("publish", program)
        replica.sandbox.symctl("cache", "evict", "--shared", hex_id)
        shutil.rmtree(replica.sandbox.cache_dir)
        assert replica.http.post("/v1/resolve", alias=alias)["results"] == [hex_id]
        report = sandbox.symctl.json("core", "--server", replica.http.url, core)
        assert go_frames(report) == GO_FRAMES


def test_a_go_program_in_the_bucket_is_found_by_another_replica(tmp_path):
    program = go_programs("") / "old"
    core = go_core(tmp_path, program)
    (tmp_path / "app").unlink()
    with S3() as s3:
        s3.await_ready()
        with Replica("--bucket", s3.bucket_url, env=s3.credentials) as writer:
            writer.sandbox.symctl("publish", program)
        with Replica("--bucket", s3.bucket_url, env=s3.credentials) as reader:
            assert go_frames(reader.sandbox.symctl.json("core", core)) == GO_FRAMES


@pytest.mark.parametrize("in_bucket", [False, True])
def test_an_alias_goes_with_its_publication(bucket, in_bucket):
    program = go_programs("") / "old"
    alias = "go:" + run("go", "tool", "buildid", program).stdout.strip()
    with Replica(*(["--bucket", bucket.url] if in_bucket else [])) as replica:
        for flags, count in (([], 1), (["--replace"], 1), (["--withdraw"], 0)):
            replica.sandbox.symctl("publish", *flags, program)
            assert len(replica.http.post("/v1/resolve", alias=alias)["results"]) == count
        assert (bucket, list(replica.sandbox.dir.glob("*/v1/**/alias-*"))) == ({}, [])


def test_the_id_of_gos_b_flag_is_read_from_a_core(symctl, tmp_path):
    program = go_programs("-B 0x0123456789abcdef") / "old"
    core = go_core(tmp_path, program)
    (tmp_path / "app").rename(store_path(tmp_path, program))
    assert go_frames(symctl.json("core", "--debug-dir", tmp_path, core)) == GO_FRAMES


def test_a_program_with_no_id_is_doubted_if_it_is_newer_than_its_core(symctl, tmp_path):
    programs = go_programs("-buildid=redacted")
    core = go_core(tmp_path, programs / "old")
    assert "warnings" not in symctl.json("core", core)
    shutil.copy(programs / "new", tmp_path / "app")
    os.utime(tmp_path / "app", (0, core.stat().st_mtime + 1))
    assert "may be another build" in symctl.json("core", core)["warnings"][0]


# ---- Symbol stores and split units ----


@pytest.mark.parametrize("is_split", [False, True])
def test_a_symbol_store_gives_the_binary(symctl, tmp_path, is_split):
    app = shutil.copy(chain_program(), tmp_path / "app")
    core = core_of(tmp_path, app, "crash", "direct")
    stored = app.rename(store_path(tmp_path, app))
    if is_split:
        run("objcopy", "--only-keep-debug", stored, f"{stored}.debug")
        run("strip", stored)

    hex_id, leaf = elf.build_id(stored), elf.symbol(chain_program(), "leaf").address
    offset = elf.file_offset(chain_program(), leaf)
    (answer,) = symctl.lookup(hex_id, [offset], "--offset", "--debug-dir", tmp_path)
    assert answer["frames"][-1]["function"] == "leaf"
    assert answer["frames"][-1]["file"].endswith("chain.c")

    symctl("cache", "evict", hex_id)
    report = symctl.json("core", "--debug-dir", tmp_path, core)
    assert (own_functions(report, app), report.get("warnings")) == (CHAIN, None)


@pytest.mark.parametrize(("directory", "asked_from"), [(".", "."), ("/gone", "."), ("src", "..")])
def test_a_relative_dwo_is_sought_from_the_working_directory(symctl, directory, asked_from):
    source = """static inline __attribute__((always_inline)) void inner(void)
        { __asm__ volatile(".globl inside\\ninside: nop"); }
        int main(void) { inner(); }"""
    script = f"""mkdir -p src/obj out/bin; cd src
        clang-22 -O1 -g -gsplit-dwarf -fdebug-compilation-dir={directory} -c ../a.c -o obj/a.o
        clang-22 obj/a.o -o ../out/bin/app"""
    folder = build(script, {"a.c": source}, tools=["clang-22"])
    cwd = folder / "src" / asked_from
    answer = symctl.json("lookup", folder / "out/bin/app", "inside", cwd=cwd)
    assert [frame["function"] for frame in answer["frames"]] == ["inner", "main"]


# ---- Recordings ----

SPIN = """#include <time.h>
__attribute__((noinline)) void SPIN(void)
{
	while (clock() < CLOCKS_PER_SEC / 10)
		for (volatile long i = 0; i < 1000000; i++)
			;
}
int main(void) { SPIN(); }
"""
LOADER = """#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
int main(void)
{
	char path[40];
	int fd = OPEN;
	sendfile(fd, open("plugin.so", O_RDONLY), NULL, 1 << 24);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	((void (*)(void))dlsym(dlopen(path, RTLD_NOW), "plugin_spin"))();
}
"""


def record(folder, script, options=""):
    perf.need_perf()
    command = f"{perf.RECORD} -o perf.data -e cpu-clock:u {options} sh -c '{script}'"
    run("bash", "-c", command, cwd=folder)
    return folder / "perf.data"


def names_by_thread(output):
    return {(stack[0], stack[-1]) for stack in perf.parse_folded(output.stdout)}


@pytest.mark.parametrize(
    ("replace", "build_id"),
    [
        ("mv new app && ./second", "sha1"),
        ("rm app && cp new app && ./second", "sha1"),
        ("rm app && cp new app && ./second", "none"),
        ("mv new app", "sha1"),
        ("sleep 0.5 && cp new app && ./second", "sha1"),
    ],
)
def test_a_rebuild_during_a_recording_names_no_earlier_sample(symctl, tmp_path, replace, build_id):
    flags = f"gcc -O1 -Wl,--build-id={build_id} spin.c"
    script = f"{flags} -DSPIN=old_spin -o app; {flags} -DSPIN=new_spin -o new"
    shutil.copytree(build(script, {"spin.c": SPIN}, tools=["gcc"]), tmp_path, dirs_exist_ok=True)
    for name in ("first", "second"):
        (tmp_path / name).symlink_to("app")
    output = symctl("perf", record(tmp_path, f"./first && {replace}"))
    names = names_by_thread(output)
    assert "first" in dict(names)
    assert ("first", "new_spin") not in names
    assert (("second", "new_spin") in names) == ("second" in replace)
    assert f"{tmp_path}/app was replaced" in output.stderr


@pytest.mark.parametrize("opener", ['memfd_create("p", 0)', 'open(".", O_TMPFILE | O_RDWR, 0700)'])
def test_a_library_with_no_path_is_found_by_its_build_id(symctl, tmp_path, opener):
    script = f"""gcc -O1 -shared -fPIC -Wl,--build-id -DSPIN=plugin_spin spin.c -o plugin.so
        gcc -D'OPEN={opener}' loader.c -o loader"""
    built = build(script, {"spin.c": SPIN, "loader.c": LOADER}, tools=["gcc"])
    shutil.copytree(built, tmp_path, dirs_exist_ok=True)
    recording = record(tmp_path, "./loader", "--buildid-mmap")
    output = symctl("perf", "--binary", built / "plugin.so", recording)
    assert ("loader", "plugin_spin") in names_by_thread(output)


# ---- Cores with something after them ----


@pytest.mark.parametrize("packer", ["cat", "zstd -c"])
@pytest.mark.parametrize("writer", [core_of, gdb_core])
def test_a_core_is_read_only_up_to_its_own_end(sandbox, daemon, tmp_path, packer, writer):
    need("zstd")
    core = writer(tmp_path, chain_program(), "crash", "direct")
    endless = f"cat {core} /dev/zero | {packer}"
    output = sandbox.run("bash", "-c", f"{endless} | {SYMCTL} core --json -")
    assert output.stdout == sandbox.run(SYMCTL, "core", "--json", core).stdout
    assert "leaf" in output.stdout


# ---- The size in NAME+OFFSET/SIZE ----

TWIN = """.text
.p2align 6
.type twin, @function
twin: .fill {0}, 1, 0x90
.size twin, {0}
.p2align 4
.type after_{0}, @function
after_{0}: .fill 0x200, 1, 0x90
.size after_{0}, 0x200
"""


@pytest.fixture(scope="module")
def twins():
    """Two functions named `twin`, which reach for 0x20 and 0x40 bytes."""
    sources = {"a.s": TWIN.format(30), "b.s": TWIN.format(60)}
    script = "gcc -nostdlib -static -Wl,-e,0 a.s b.s -o vmlinux; nm -n vmlinux >kallsyms"
    return build(script, sources, tools=["gcc"])


@pytest.mark.parametrize("command", ["lookup", "kernel"])
def test_the_size_tells_namesakes_and_builds_apart(symctl, twins, command):
    source = [twins / "vmlinux"] if command == "lookup" else ["--kallsyms", twins / "kallsyms"]
    for size, reach in ((30, 0x20), (60, 0x40)):
        start = elf.symbol(twins / "vmlinux", f"after_{size}").address - reach
        answer = symctl.json(command, *source, f"twin+0x4/{reach:#x}")
        assert answer["address"] == hex(start + 4)

    assert symctl.json(command, *source, "after_30+0x4/0x220")["symbol"]["name"] == "after_30"
    for word in ("twin+0x4/0x30", "twin+0x100/0x400", "after_30+0x4/0x100"):
        refusal = symctl(command, *source, word, status=None)
        assert (refusal.stdout, "of another build" in refusal.stderr) == ("", True)
    assert "past its size" in symctl(command, *source, "twin+0x30/0x20", status=None).stderr


def test_a_call_that_ends_its_function_is_in_that_function(symctl, twins):
    answer = symctl.json("kernel", "--kallsyms", twins / "kallsyms", "twin+0x20/0x20")
    assert answer["symbol"]["name"] == "twin"
