"""Of the copies of one program, the best that was ever offered answers, whatever their order."""

import random
import shutil
import struct

import pytest

from support import elf, known
from support.inputs import build
from support.process import need, run
from support.sandbox import Sandbox

SCRIPT = f"""
gcc {known.FLAGS} -g main.c other.c -o intact
gcc {known.FLAGS} -g1 -Wl,--build-id=0x$(readelf -n intact | awk '/Build ID/ {{print $3}}') \\
    main.c other.c -o g1
strip intact -o stripped
strip -g intact -o no-dwarf
strip -x intact -o no-locals
objcopy --only-keep-debug intact debug
objcopy --compress-debug-sections intact compressed
for section in debug_line debug_rnglists debug_str eh_frame; do
    objcopy -R .$section intact no-$section
done
"""
THINNED = ["g1", "stripped", "no-dwarf", "no-locals"]
THINNED += [f"no-{name}" for name in ("debug_line", "debug_rnglists", "debug_str", "eh_frame")]
SECTIONS = [f".debug_{name}" for name in ("info", "abbrev", "line", "str", "line_str", "rnglists")]
SECTIONS += [".symtab", ".strtab", ".eh_frame"]
DAMAGED = [f"{fill}:{section}" for fill in ("00", "ff") for section in SECTIONS]


class Copies:
    def __init__(self, folder):
        self.built = build(SCRIPT, known.SOURCES, tools=["gcc", "objcopy", "strip", "readelf"])
        self.folder = folder
        self.intact = self.built / "intact"
        self.id = elf.build_id(self.intact)
        self.marks = known.marks(self.intact)

    def get(self, name, rng=None, of="intact"):
        """A file that the script made, or "FILL:SECTION", with a stretch of that overwritten."""
        if ":" not in name:
            return self.built / name
        fill, section_name = name.split(":")
        section = elf.sections(self.built / of)[section_name]
        size = rng.randrange(1, section.size // 2) if rng else section.size // 2
        start = section.offset + (rng.randrange(section.size - size) if rng else size // 2)
        data = bytearray((self.built / of).read_bytes())
        data[start : start + size] = bytes.fromhex(fill) * size
        path = self.folder / f"{of}-{fill}{section_name}-{start}-{size}"
        path.write_bytes(data)
        return path

    def answers(self, symctl, module, *flags):
        """Everything that the three parts say of the marked addresses."""
        addresses = [f"{address:#x}" for address in self.marks]
        return (
            symctl.lookup(module, self.marks, *flags),
            symctl("rules", *flags, module, *addresses, status=None).stdout,
        )

    def check(self, symctl, module, *flags):
        lines, rules = self.answers(symctl, module, *flags)
        assert known.found(self.marks, lines) == known.expected()
        assert (lines, rules) == self.alone

    def offer(self, symctl, path, *flags):
        address = f"{next(iter(self.marks)):#x}"
        for command in ("lookup", "rules"):
            symctl(command, *flags, path, address, status=None)


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    made = Copies(tmp_path_factory.mktemp("copies"))
    with Sandbox() as sandbox:
        made.alone = made.answers(sandbox.symctl, made.intact)
    return made


@pytest.mark.parametrize("name", THINNED + DAMAGED)
def test_the_intact_file_wins_in_either_order(symctl, copies, name):
    poor = copies.get(name)
    copies.offer(symctl, poor)
    copies.check(symctl, copies.intact)
    copies.check(symctl, poor)

    symctl("cache", "evict", copies.id)
    copies.offer(symctl, copies.intact)
    copies.check(symctl, poor)
    copies.check(symctl, copies.id)


@pytest.mark.parametrize("seed", range(6))
def test_garbage_in_a_line_table_loses_even_if_it_reads(symctl, copies, tmp_path, seed):
    rng = random.Random(seed)
    section = elf.sections(copies.intact)[".debug_line"]
    start = section.offset + rng.randrange(section.size - 32)
    data = bytearray(copies.intact.read_bytes())
    data[start : start + 32] = rng.randbytes(32)
    (tmp_path / "garbled").write_bytes(data)
    copies.offer(symctl, tmp_path / "garbled")
    copies.check(symctl, copies.intact)


@pytest.mark.parametrize("seed", range(12))
def test_the_last_answers_never_depend_on_the_order(sandbox, copies, seed):
    rng = random.Random(seed)
    symctl = sandbox.symctl
    names = rng.sample([*THINNED, "debug", "compressed"], 3) + rng.sample(DAMAGED, 3)
    files = [copies.get(name, rng) for name in names]

    def offer_all(chosen, may_evict):
        for path in rng.sample(chosen, len(chosen)):
            copies.offer(symctl, path)
            event = rng.choice(["nothing", "restart", "evict" if may_evict else "nothing"])
            if event == "restart":
                symctl("stop")
            elif event == "evict":
                symctl("cache", "evict", copies.id)

    # Without the intact file there is no right answer, but there is only one.
    outcomes = []
    for _ in range(2):
        offer_all(files, may_evict=False)
        outcomes.append(copies.answers(symctl, copies.id))
        symctl("cache", "evict", copies.id)
    assert outcomes[0] == outcomes[1]

    offer_all([*files, copies.intact], may_evict=True)
    offer_all([*files, copies.intact], may_evict=False)
    copies.check(symctl, copies.id)
    copies.check(symctl, rng.choice(files))


@pytest.mark.parametrize("name", ["00:.debug_str", "00:.debug_abbrev", "00:.symtab"])
@pytest.mark.parametrize("whose", ["daemon", "client"])
def test_a_debug_file_is_replaced(sandbox, symctl, copies, tmp_path, whose, name):
    folder, flags = (
        (sandbox.debug_dir, []) if whose == "daemon" else (tmp_path, ["--debug-dir", tmp_path])
    )
    installed = elf.install_debug_file(copies.get(name, of="debug"), folder, copies.id)
    assert copies.answers(symctl, copies.get("stripped"), *flags) != copies.alone
    installed.unlink()
    shutil.copy(copies.get("debug"), installed)
    copies.check(symctl, copies.get("stripped"), *flags)


def test_a_damaged_binary_gives_way_to_its_debug_file(symctl, copies, tmp_path):
    elf.install_debug_file(copies.get("debug"), tmp_path)
    copies.check(symctl, copies.get("00:.debug_info"), "--debug-dir", tmp_path)


def test_copies_that_come_before_any_lines_are_built_are_all_tried(wire, symctl, copies):
    for name in ("00:.debug_line", "intact", "00:.debug_str"):
        wire.load(copies.get(name))
    copies.check(symctl, copies.id)


def test_the_file_wins_over_a_shared_part(sandbox, symctl, copies):
    elf.install_debug_file(copies.get("00:.debug_str", of="debug"), sandbox.debug_dir, copies.id)
    assert known.look_up(symctl, copies.id, copies.marks) != known.expected()
    copies.check(symctl, copies.intact)


def as_released(path):
    """Rewrites a part as the first release wrote it: its origin becomes a chunk of no meaning."""
    xxhsum, *_ = need("xxhsum")
    data = bytearray(path.read_bytes())
    (table,) = struct.unpack_from("<Q", data, 32)
    at = data.index(b"origin\0\0", table)
    data[at : at + 16] = b"unused\0\0" + data[at + 8 : at + 16]
    data[at + 16 : at + 24] = bytes(8)
    digest = run(xxhsum, "-H3", stdin=bytes(data[64:] + data[:56])).stdout
    data[56:64] = bytes.fromhex(max(digest.replace("_", " ").split(), key=len))[::-1]
    path.unlink()
    path.write_bytes(data)


def release(sandbox, copies, path, place):
    """Leaves the file's parts without an origin, in only the cache or the state directory."""
    sandbox.symctl("publish", "--incomplete", path)
    sandbox.symctl("stop")
    shutil.rmtree(sandbox.state_dir if place == "cache" else sandbox.cache_dir)
    for kind in ("symbols", "lines", "unwind"):
        (part,) = sandbox.dir.glob(f"{place}/v1/**/{copies.id}/{kind}")
        as_released(part)


@pytest.mark.parametrize("place", ["cache", "state"])
@pytest.mark.parametrize("name", ["00:.debug_abbrev", "00:.debug_str", "00:.symtab", "g1"])
def test_a_poor_part_of_the_release_gives_way(sandbox, copies, name, place):
    release(sandbox, copies, copies.get(name), place)
    assert sandbox.symctl.json("info", copies.id)["parts"]["lines"]
    copies.check(sandbox.symctl, copies.intact)

    sandbox.symctl("publish", copies.intact)
    sandbox.symctl("stop")
    shutil.rmtree(sandbox.cache_dir)
    copies.check(sandbox.symctl, copies.id)


@pytest.mark.parametrize("name", ["00:.debug_abbrev", "00:.debug_str", "00:.symtab", "stripped"])
def test_an_intact_part_of_the_release_stays(sandbox, copies, name):
    release(sandbox, copies, copies.intact, "state")
    copies.check(sandbox.symctl, copies.id)
    copies.check(sandbox.symctl, copies.get(name))


def test_a_new_daemon_converts_no_file_that_it_has_weighed(sandbox, copies):
    files = [copies.get("00:.debug_str"), copies.intact, copies.get("g1")]
    for path in files + files:
        copies.offer(sandbox.symctl, path)
    sandbox.symctl("stop")
    for path in files:
        copies.check(sandbox.symctl, path)
    counters = sandbox.symctl.counters()
    # Each file is identified.
    assert (counters["jobs_total"], counters["parts_built_total"]) == (len(files), 0)


def test_a_debug_file_without_a_build_id_is_a_module_of_its_own(symctl, copies, tmp_path):
    run("objcopy", "-R", ".note.gnu.build-id", copies.get("debug"), tmp_path / "debug")
    assert known.look_up(symctl, tmp_path / "debug", copies.marks) == known.expected()
