"""Libraries that are mapped out of a zip file, as Android maps them out of an APK."""

import shutil
import struct
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import elf, perf
from support.inputs import build
from support.process import run
from support.stacks import core_of, gdb_core, waiting

PAGE = 4096
LIBRARIES = ["first", "second"]
CHAIN = ["leaf", "second", "between", "first", "main"]


@dataclass(frozen=True)
class App:
    folder: Path
    archive: Path
    places: list[int]

    def command(self, mode):
        return [self.folder / "host", mode, self.archive, *self.places]


def make_app(archive, order=LIBRARIES):
    """Only the first library has a build id."""
    script = """
        plugin='gcc -O2 -g -shared -fPIC -nostdlib plugin.c'
        $plugin -DNAME=first -Wl,--build-id -o first.so
        $plugin -DNAME=second -Wl,--build-id=none -o second.so
        gcc -O2 -g host.c -o host"""
    folder = build(script, "archive", tools=["gcc"])
    places = {}
    with archive.open("wb") as file, zipfile.ZipFile(file, "w") as out:
        out.write(folder / "first.so", "packed.so", zipfile.ZIP_DEFLATED)
        for name in order:
            library = folder / f"{name}.so"
            member = zipfile.ZipInfo(f"lib/{name}.so")
            padding = -(file.tell() + 30 + len(member.filename) + 4) % PAGE
            member.extra = struct.pack("<HH", 0xD935, padding) + bytes(padding)
            out.writestr(member, library.read_bytes())
            size = library.stat().st_size
            places[name] = [file.tell() - size, size, elf.symbol(library, name).address]
        out.comment = b"PK\5\6 in a comment"
    return App(folder, archive, places["first"] + places["second"])


@pytest.fixture
def app(tmp_path):
    return make_app(tmp_path / "app.apk")


def assert_is_whole(report, archive):
    (thread,) = report["threads"]
    frames = [frame for frame in thread["frames"] if frame.get("function") in CHAIN]
    assert ([frame["function"] for frame in frames], thread["stop"]) == (CHAIN, "end-of-stack")
    assert [(frame["module"], frame["line"]) for frame in frames[1::2]] == [
        (f"{archive}!lib/second.so", 6),
        (f"{archive}!lib/first.so", 6),
    ]


@pytest.mark.parametrize("dump", [core_of, gdb_core])
def test_a_core_s_chain_passes_through_them(symctl, app, tmp_path, dump):
    core = dump(tmp_path, *app.command("crash"))
    assert_is_whole(symctl.json("core", core), app.archive)
    assert_is_whole(symctl.json("core", "--rpc", core), app.archive)

    moved = tmp_path / "root" / app.archive.relative_to("/")
    moved.parent.mkdir(parents=True)
    app.archive.rename(moved)
    assert symctl.json("core", core)["threads"][0]["stop"] == "no-module"
    assert_is_whole(symctl.json("core", "--sysroot", tmp_path / "root", core), app.archive)


def test_a_process_s_chain_does_unless_the_archive_was_replaced(symctl, app, tmp_path):
    with waiting(*app.command("wait")) as child:
        assert_is_whole(symctl.json("stack", child.pid), app.archive)
        make_app(tmp_path / "new.apk", LIBRARIES[::-1]).archive.rename(app.archive)
        (thread,) = symctl.json("stack", child.pid)["threads"]
    assert not {frame.get("function") for frame in thread["frames"]} & set(LIBRARIES)


def test_a_recording_s_chains_do(symctl, app, tmp_path):
    perf.need_perf()
    recording = tmp_path / "perf.data"
    run(*perf.RECORD.split(), *perf.DWARF.split(), "-o", recording, *app.command("spin"))
    moved = Path(shutil.copy2(app.archive, tmp_path / "copy.apk"))
    samples = perf.parse_script(symctl("perf", "--format", "script", recording).stdout)
    chains = [frames for _, frames in samples if frames[0].function == "leaf"]
    assert chains
    for frames in chains:
        assert [frame.function for frame in frames[:5]] == CHAIN
        assert frames[3].module == f"{app.archive}!lib/first.so"

    moved.rename(app.archive)
    assert "first" not in symctl("perf", "--format", "script", recording).stdout


@pytest.mark.parametrize("separator", ["!", "!/"])
def test_a_member_is_a_module(symctl, app, separator):
    (answer,) = symctl.lookup(f"{app.archive}{separator}lib/second.so", [app.places[5]])
    assert answer["frames"][0]["function"] == "second"


def test_a_member_of_a_zip64_file_is_a_module(symctl, app, tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    large = make_app(tmp_path / "large!.apk").archive
    assert b"PK\6\6" in large.read_bytes()
    (answer,) = symctl.lookup(f"{large}!lib/first.so", [app.places[2]])
    assert answer["frames"][0]["function"] == "first"


def test_a_member_that_cannot_be_had_says_why(symctl, app):
    def problem(member):
        return symctl("lookup", f"{app.archive}!{member}", "0", status=1).stderr

    assert "compressed" in problem("packed.so")
    assert "No such file" in problem("lib/third.so")
    app.archive.write_bytes(app.archive.read_bytes()[:-50])
    assert "not a whole zip file" in problem("lib/first.so")
