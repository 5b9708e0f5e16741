"""Real stacks of each architecture, from fixtures/portable. qemu runs the foreign ones."""

import struct
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import elf, minidumps
from support.inputs import build
from support.paths import BUILD
from support.process import need, run
from support.stacks import core_of, functions, parse_maps, qemu_core


@dataclass(frozen=True)
class Target:
    machine: int
    triple: str
    emulator: str = ""
    flags: str = ""

    def build(self, flags=""):
        compiler = f"{self.triple}-gcc"
        cc = f"{compiler} -D_GNU_SOURCE -O2 -fno-optimize-sibling-calls {self.flags}"
        script = f"""
            {cc} -fno-omit-frame-pointer -fno-asynchronous-unwind-tables -fno-unwind-tables \\
                -c without_cfi.c
            {cc} -g main.c without_cfi.o {flags} -o program
        """
        return build(script, "portable", tools=[compiler]) / "program"

    def command(self, program):
        if self.emulator:
            return [*need(self.emulator), "-L", f"/usr/{self.triple}", program]
        return [program]


I386_LINK = "-Wl,-rpath=/usr/i686-linux-gnu/lib,-I/usr/i686-linux-gnu/lib/ld-linux.so.2"
TARGETS = {
    "x86-64": Target(62, "x86_64-linux-gnu"),
    "i386": Target(3, "i686-linux-gnu", flags=I386_LINK),
    "aarch64": Target(183, "aarch64-linux-gnu", "qemu-aarch64"),
    "aarch64-signed": Target(
        183, "aarch64-linux-gnu", "qemu-aarch64", "-mbranch-protection=pac-ret+leaf"
    ),
    "arm": Target(40, "arm-linux-gnueabihf", "qemu-arm", "-marm"),
    "thumb": Target(40, "arm-linux-gnueabihf", "qemu-arm", "-mthumb"),
    "riscv64": Target(243, "riscv64-linux-gnu", "qemu-riscv64"),
}

OUTER = ["middle cfi", "outer cfi", "main cfi", "_start cfi"]
CHAINS = {
    "plain": ["leaf registers", "calls_leaf cfi", *OUTER],
    "null": ["calls_leaf return-address", *OUTER],
    "no-cfi": [
        *["leaf registers", "calls_leaf cfi", "without_cfi cfi", "middle frame-pointer"],
        *OUTER[1:],
    ],
    "signal": ["leaf registers", "calls_leaf cfi", "handler cfi", *OUTER],
}
OWN = {line.split()[0] for chain in CHAINS.values() for line in chain}


def names(chain):
    return [line.split()[0] for line in chain]


def walk(sandbox, target, program, route, folder):
    """The frames and the stop of a dump, which are the same mapped and over the socket."""
    folder.mkdir()
    run(*target.command(program), route, "dump", cwd=folder)
    mappings = [
        word
        for r in parse_maps((folder / "maps").read_text())
        for word in (r.start, r.end, r.offset, r.path if r.path.startswith("/") else "")
        if r.executable
    ]
    mapped, socket = (
        sandbox.run(BUILD / "tests/walk_dump", target.machine, mode, *mappings, cwd=folder).lines
        for mode in ("mapped", "socket")
    )
    assert mapped == socket
    return mapped[:-1], mapped[-1]


@pytest.mark.parametrize("name", TARGETS)
def test_dumped_stacks_unwind_to_their_known_chains(sandbox, daemon, tmp_path, name):
    target = TARGETS[name]
    for route, chain in CHAINS.items():
        if (name, route) == ("i386", "signal"):
            continue  # It passes through the vdso, which a core has and this dump has not.
        frames, stop = walk(sandbox, target, target.build(), route, tmp_path / route)
        own = [frame for frame in frames if frame.split()[0] in OWN]
        assert (names(own), stop) == (names(chain), "end-of-stack"), frames
        if route == "signal":
            assert "syscall signal-frame" in frames
        elif target.machine == 40:  # It follows no frame records, and needs none.
            assert own == [line.replace("frame-pointer", "cfi") for line in chain]
        else:
            assert own == chain


def minidump_context(name, mcontext):
    """The processor's name for yaml2obj, and the registers as minidump_cpu_*.h lays them out."""
    if name == "i386":
        _, _, _, _, di, si, bp, sp, bx, dx, cx, ax, _, _, ip = struct.unpack_from("<15I", mcontext)
        words = (di, si, bx, dx, cx, ax, bp, ip, 0, 0, sp)
        return "X86", struct.pack("<I152x11I516x", 0x10003, *words)
    if name == "riscv64":
        return 0x8006, struct.pack("<II256s260x", 0x8000001, 1, mcontext)
    if name.startswith("aarch64"):
        return "ARM64", struct.pack("<II264s640x", 0x400003, 0, mcontext[8:])
    return "ARM", struct.pack("<I64s300x", 0x40000002, mcontext[12:])


@pytest.mark.parametrize("name", [name for name in TARGETS if name != "x86-64"])
def test_a_minidump_of_real_registers_unwinds_to_the_known_chain(symctl, tmp_path, name):
    target = TARGETS[name]
    program = target.build()
    run(*target.command(program), "plain", "dump", cwd=tmp_path)
    files = {}
    for region in parse_maps((tmp_path / "maps").read_text()):
        if region.path == str(program) or region.path.endswith("/libc.so.6"):
            files.setdefault(region.path, []).append(region)
    modules = [
        minidumps.module(own[0].start, own[-1].end - own[0].start, path, elf.build_id(Path(path)))
        for path, own in files.items()
    ]
    processor, context = minidump_context(name, (tmp_path / "mcontext").read_bytes())
    stack = (tmp_path / "stack").read_bytes()
    threads = [minidumps.thread(1, context, int.from_bytes(stack[:8], "little"), stack[8:])]
    data = minidumps.written_dump(threads, modules, processor=processor)

    (thread,) = symctl.json("core", "-", stdin=data)["threads"]
    assert (functions(thread, program), thread["stop"]) == (names(CHAINS["plain"]), "end-of-stack")


def test_aarch64_stops_where_a_frame_record_leaves_the_stack_pointer_unknown(
    sandbox, daemon, tmp_path
):
    target = TARGETS["aarch64"]
    program = target.build("-fomit-frame-pointer")
    frames, stop = walk(sandbox, target, program, "no-cfi", tmp_path / "dump")
    assert (frames, stop) == (CHAINS["no-cfi"][:4], "missing-register")


def test_the_signed_program_really_signs_its_return_addresses(symctl):
    program = TARGETS["aarch64-signed"].build()
    entry, body = symctl.json_lines("rules", program, "outer", "outer+8")
    assert ("signed_return" in entry["rule"], body["rule"]["signed_return"]) == (False, True)


def test_an_i386_core_unwinds_through_the_vdso(symctl, tmp_path):
    program = TARGETS["i386"].build()
    report = symctl.json("core", core_of(tmp_path, program, "signal"))
    (thread,) = report["threads"]
    assert functions(thread, program) == names(CHAINS["signal"])
    assert "[vdso]" in [frame["module"] for frame in thread["frames"]]
    assert (report["pid"], report["fault_address"]) == (thread["tid"], "0x0")
    assert thread["stop"] == "end-of-stack"


@pytest.mark.parametrize(
    ("name", "flags"),
    [("aarch64-signed", ""), ("arm", ""), ("thumb", "-g0 -funwind-tables")],
)
def test_a_core_from_qemu_which_names_no_files_unwinds_with_its_executable(
    symctl, tmp_path, name, flags
):
    target = TARGETS[name]
    program = target.build(f"-static {flags}")
    core = qemu_core(tmp_path, *target.command(program), "plain")
    (thread,) = symctl.json("core", "--executable", program, core)["threads"]
    chain = [function for function in functions(thread, program) if function in OWN]
    assert (chain, thread["stop"]) == (names(CHAINS["plain"]), "end-of-stack")
    assert "does not say which files" in symctl.json("core", core)["warnings"][0]


def test_a_pc_that_still_has_its_signature_is_stripped(symctl, tmp_path):
    source = """
        void forgets(void);
        __asm__(".text; forgets: movk x30, #0x2b, lsl #48; ret");
        int middle(void) { forgets(); return 1; }
        int main(void) { return middle(); }"""
    compiler = "aarch64-linux-gnu-gcc"
    folder = build(f"{compiler} -static main.c -o program", {"main.c": source}, tools=[compiler])
    command = " ".join(map(str, [*need("qemu-aarch64"), folder / "program"]))
    run("bash", "-c", f"ulimit -c 16384; {command}", cwd=tmp_path, status=None)
    core = next(tmp_path.glob("qemu_*.core"), None)
    if not core:
        pytest.skip("core files are turned off")

    (thread,) = symctl.json("core", "--executable", folder / "program", core)["threads"]
    chain = functions(thread, folder / "program")
    assert (chain[:2], thread["stop"]) == (["middle", "main"], "end-of-stack")
