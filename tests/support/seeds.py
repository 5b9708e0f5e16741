"""Real inputs from which each fuzz target starts. A target that has none starts from nothing."""

import gzip
import io
import json
import struct
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from support import documents, elf, minidumps, released
from support.inputs import build, compile_program
from support.paths import BUILD, ROOT
from support.process import need, run
from support.sandbox import Sandbox
from support.stacks import core_of
from support.wire import Connection, frame, pb

FUZZ = ROOT / "tests/fuzz"
TARGETS = sorted(path.stem for path in (FUZZ / "targets").glob("*.c"))
MODULE = BUILD / "tests/fuzz/module.so"

Maker = Callable[[], Iterable[bytes]]
_MAKERS: dict[str, Maker] = {}


def _seeds(maker: Maker) -> Maker:
    """The function's name is the target's, after the underscore."""
    _MAKERS[maker.__name__[1:]] = maker
    return maker


def write_seeds(target: str, folder: Path) -> list[Path]:
    """Fills a folder with a target's seeds, and returns them with the findings that are kept."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for number, data in enumerate([b"", *_MAKERS.get(target, list)()]):
        paths.append(folder / f"seed-{number}")
        paths[-1].write_bytes(data)
    return paths + sorted((FUZZ / "found" / target).glob("*"))


def _modules() -> list[Path]:
    script = """
        link='-O2 -shared -fPIC -nostdlib -Wl,--build-id,-z,noseparate-code module.c'
        gcc -g $link -o gcc5.elf
        gcc -gdwarf-4 -gz $link -o zlib.elf
        gcc -gdwarf-3 -fno-asynchronous-unwind-tables $link -o debug-frame.elf
        gcc -g -O2 -m32 -c module.c -o object32.elf
        clang-22 -g -gdwarf64 -fstack-size-section -fuse-ld=lld $link -o clang.elf
        clang-22 -g -gz=zstd -O2 --target=aarch64_be-linux -c module.c -o big-endian.elf
        clang-22 -g -O2 -Wa,--crel,--allow-experimental-crel -c module.c -o crel.elf
        clang-22 -gdwarf-5 -mllvm -minimize-addr-in-v5=Form $link -o address-offsets.elf
        strip gcc5.elf -o stripped.elf
        xz -k gcc5.elf; zstd -q gcc5.elf; gzip -k gcc5.elf
        objcopy --add-section .gnu_debugdata=gcc5.elf.xz stripped.elf minidebuginfo.elf"""
    return sorted(build(script, "fuzz", tools=["gcc", "clang-22", "xz", "zstd"]).glob("*.elf*"))


def _sections(name: str) -> Iterator[bytes]:
    for path in [MODULE, *_modules()]:
        if path.suffix in (".so", ".elf") and (section := elf.sections(path).get(name)):
            yield path.read_bytes()[section.offset :][: section.size]


@_seeds
def _elf() -> Iterable[bytes]:
    return (path.read_bytes() for path in _modules())


@_seeds
def _sym() -> Iterable[bytes]:
    text = (ROOT / "tests/fixtures/records.sym").read_bytes()
    other = b"PUBLIC 20 0 clone\nPUBLIC 40 0 __restore_rt\nSTACK CFI INIT 20 8 .cfa: sp .ra: x30\n"
    return [text, text.replace(b"x86_64", b"arm64") + other]


@_seeds
def _side_files() -> Iterable[bytes]:
    script = """
        link='-O2 -shared -fPIC -nostdlib -Wl,--build-id,-z,noseparate-code module.c'
        for n in 4 5; do
            clang-22 -gdwarf-$n -gsplit-dwarf -O2 -fPIC -c module.c -o $n.o
            gcc -shared -nostdlib -Wl,--build-id,-z,noseparate-code $n.o -o split
            llvm-dwp-22 $n.dwo -o dwp
            cat split $n.dwo > dwo$n.pair; cat split dwp > dwp$n.pair
        done
        gcc -g $link -o full
        objcopy --strip-all --add-gnu-debuglink=full full stripped; cat stripped full > debug.pair
        cp full twin; dwz -m dwz full twin; cat full dwz > dwz.pair"""
    folder = build(script, "fuzz", tools=["gcc", "clang-22", "llvm-dwp-22", "dwz"])
    return (path.read_bytes() for path in sorted(folder.glob("*.pair")))


@_seeds
def _line_program() -> Iterable[bytes]:
    return _sections(".debug_line")


@_seeds
def _cfi() -> Iterable[bytes]:
    return _sections(".eh_frame")


@_seeds
def _machine_code() -> Iterator[bytes]:
    """For each machine, as a library and as a program."""
    script = """
        link='-O2 -shared -fPIC -nostdlib -fstack-clash-protection -fuse-ld=lld shapes.c'
        clang-22 $link -o 0.so
        clang-22 $link --target=aarch64-linux-gnu -mbranch-protection=standard -o 1.so"""
    source = """
        int use(void *);
        int large(void) { char a[200000]; return use(a) + 1; }
        int aligned(int n) { _Alignas(64) char a[64]; return use(a) + use(__builtin_alloca(n)); }
        int cases(int n) {
            switch (n) {
            case 0: return use(0) + 2;
            case 1: return use(&n) * n;
            case 2: __builtin_abort();
            case 3: for (;;) use(large);
            case 4: return large() / 3;
            }
            return aligned(n);
        }"""
    folder = build(script, {"shapes.c": source}, tools=["clang-22", "ld.lld-22"])
    for machine in (0, 1):
        path = folder / f"{machine}.so"
        text = elf.sections(path)[".text"]
        for options in (machine, machine | 2):
            yield bytes([options, 0]) + path.read_bytes()[text.offset :][: text.size]


@_seeds
def _arm() -> Iterable[bytes]:
    """The table, which is linked to lie before the code."""
    script = """
        echo 'SECTIONS { .ARM.exidx 116 : { *(.ARM.exidx*) } .text : { *(.text* .ARM.extab*) }
            /DISCARD/ : { *(.comment) } }' > layout
        for set in arm thumb; do
            clang-22 --target=armv7-linux-gnueabihf -m$set -O2 -funwind-tables -c module.c
            ld.lld-22 -T layout --unresolved-symbols=ignore-all module.o -o $set.elf
            llvm-objcopy-22 -O binary -j .ARM.exidx -j .text $set.elf $set.bin
        done"""
    folder = build(script, "fuzz", tools=["clang-22", "ld.lld-22", "llvm-objcopy-22"])
    for path in sorted(folder.glob("*.bin")):
        count = elf.sections(path.with_suffix(".elf"))[".ARM.exidx"].size // 8
        yield bytes([count]) + path.read_bytes()


@_seeds
def _zip() -> Iterable[bytes]:
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("lib/a.so", "stored")
        archive.writestr("b", "packed" * 9, zipfile.ZIP_DEFLATED)
        archive.comment = b"comment"
    return [data.getvalue()]


@_seeds
def _expression() -> Iterable[bytes]:
    """The CFA in a PLT, as the GNU linker writes it."""
    return [bytes.fromhex("00 77 08 80 00 3f 1a 3b 2a 33 24 22")]


@_seeds
def _go_table() -> Iterator[bytes]:
    """One function of 16 instructions, on line 1 of "f.go", in the layout of Go 1.20. Its code
    follows its name, and it has a frame from the second instruction on."""
    routines = [
        (1, "f", "55 4889e5"),
        (1, "runtime.systemstack", "483b83c0000000 488b6238 488b6038"),
        (1, "runtime.clone", "0f05 89442408c3"),
        (1, "runtime.nanotime1", "55 4889e5"),
        (4, "runtime.sigpanic", "fe0f1ff8 fd831ff8"),
        (4, "runtime.asmcgocall", "1f000091 e40700f9 bf000091 bf010091 e20700f9 5f000091"),
    ]
    programs = bytes([0, 2, 16, 0, 4, 16, 0, 2, 1, 16, 14, 15, 1, 0])
    start = 520 + 32  # past the target's headers and the name
    for unit, name, code in routines:
        names = name.encode().ljust(32, b"\0") + bytes.fromhex(code).ljust(16 * unit, b"\0")
        tables = [names, bytes(4), b"f.go\0", programs]
        writes_sp = 2 * (name != "f" and "sig" not in name)
        record = struct.pack("<10I4B", start, 0, 0, 0, 7, 1, 4, 0, 0, 1, 0, writes_sp, 0, 0)
        functions = struct.pack("<4I", start, 16, start + 16 * unit, 0) + record
        yield bytes([0x11 + 2 * unit, *map(len, tables)]) + b"".join(tables) + functions


@_seeds
def _names() -> Iterable[bytes]:
    """One of each scheme, with its `enum language`, in the full form and the short one."""
    names = {
        "_ZZN1a1bIiEEPFivET_ENKUliE_clEi.cold@plt": 0,
        "_Z5fifthIiET_S0_Q5SmallIS0_E": 0,
        "_RINvNtCs1234_7mycrate6shapes4areahE": 0,
        "_D4shop__T4ringTiZQiFiZi": 0,
        "__till_MOD_ring": 0,
        "_QMtillFringPinner": 0,
        "camlShop__$3e$3e_12": 0,
        "operator< <main()::<lambda(int)>, '<'>": 2,
        "ring_": 3,
        "shop__Oadd__2": 4,
    }
    return [bytes([code | short]) + n.encode() for n, code in names.items() for short in (0, 8)]


@_seeds
def _config() -> Iterable[bytes]:
    example = (ROOT / "systemd/symd.conf").read_text().splitlines()
    return ["\n".join(line[1:] if " = " in line else line for line in example).encode()]


@_seeds
def _part() -> Iterable[bytes]:
    """Each kind, after the part that it is looked up with."""
    with Sandbox() as sandbox:
        sandbox.start_daemon()
        with Connection(sandbox.socket) as wire:
            hex_id = wire.load(MODULE, *pb.PartKind.values()).hex()
        pairs = [("symbols", kind) for kind in ("lines", "unwind", "demangled-symbols")]
        pairs += [("lines", "demangled-lines"), ("symbols", "call-sites")]
        return [
            b"".join(sandbox.part(hex_id, kind).read_bytes() for kind in pair) for pair in pairs
        ]


def _requests() -> dict[str, Any]:
    """The body of each kind of request, about the tiny module."""
    build_id = bytes.fromhex(elf.build_id(MODULE))
    address = elf.symbol(MODULE, "outer").address
    batch = {
        "build_ids": [build_id],
        "addresses": [address, address + 9],
        "modules": [0, 0],
        "flags": b"\0\2",
    }
    ranges = {"build_id": build_id, "starts": [0], "ends": [0x1000]}
    sample = {
        "registers": {"pcs": [address], "known": [1 << 7], "values": [0x7000]},
        "stacks": {"addresses": [0x7000], "contents": [struct.pack("<Q", address + 9) * 4]},
    }
    spaces = {"build_ids": [build_id], "machines": [62], "mapping_counts": [1], "modules": [0]}
    spaces |= {"starts": [0], "ends": [0x1000], "file_offsets": [0]}
    bodies: dict[str, Any] = {field.name: {} for field in pb.Request.DESCRIPTOR.oneofs[0].fields}
    filled: dict[str, Any] = {
        "hello": {"version": 1, "part_formats": [1], "serves_side_files": True},
        "load": {"build_id": build_id, "parts": [1, 2]},
        "symbolize": {"batch": batch, "demangle": True},
        "find": {"build_id": build_id, "names": [b"outer"]},
        "resolve": {"alias": b"go:a/b"},
        "unwind_rules": {"batch": batch},
        "find_call_sites": {"batch": batch},
        "unwind_steps": {"batch": {"build_ids": [build_id], "addresses": [address]}, **sample},
        "unwind_stacks": {"spaces": spaces, "sample_spaces": [0], "symbolize": True, **sample},
        "list_symbols": {"ranges": ranges},
        "list_rows": {"ranges": ranges},
        "list_rules": {"build_id": build_id},
        "map": {"build_id": build_id, "parts": [0, 3]},
        **{name: {"build_id": build_id} for name in ("list_stack_sizes", "list_segments", "evict")},
        "publish": {"build_id": build_id, "local": True},
    }
    return bodies | filled


@_seeds
def _frames() -> Iterator[bytes]:
    """Each kind of request, after the `load` that it needs."""
    load = pb.Request(id=1, fd_count=1, load={"files": [{"name": b"module"}]})
    for name, body in _requests().items():
        requests = [load, pb.Request(id=2, **{name: body})]
        yield b"\1" + b"".join(frame(request.SerializeToString()) for request in requests)


@_seeds
def _replies() -> Iterator[bytes]:
    """A real daemon's, for each thing that the target can have the client do."""
    conversations = ["symbolize", "unwind_rules", "find", "list_stack_sizes symbolize", "load"]
    conversations += ["status", "list_cache"]
    conversations.append(
        "unwind_steps unwind_stacks list_symbols list_rows list_segments list_rules"
    )
    bodies = _requests()
    with Sandbox() as sandbox:
        sandbox.start_daemon()
        with Connection(sandbox.socket) as wire:
            wire.load(MODULE)
            for choice, names in enumerate(conversations):
                kinds = ["hello", "load", "load", *names.split()]
                replies = (wire.call(**{kind: bodies[kind]}) for kind in kinds)
                yield bytes([choice]) + b"".join(frame(r.SerializeToString()) for r in replies)


@_seeds
def _mmap_record() -> Iterator[bytes]:
    """One that gives an inode, and one that gives a build id."""
    for misc, identity in ((2, struct.pack("<IIQQ", 8, 1, 77, 5)), (0x4002, b"\4\0\0\0modu")):
        body = struct.pack("<IIQQQ24sII16s", 9, 9, 0x1000, 0x2000, 0, identity, 5, 2, b"/bin/sh")
        yield struct.pack("<IHH", 10, misc, 8 + len(body)) + body


@_seeds
def _http() -> Iterator[bytes]:
    """The recorded requests, about the tiny module."""
    hex_id = elf.build_id(MODULE)
    outer, start = elf.symbol(MODULE, "outer").address, released.FIRST.read("answers")[0][0]
    for record in released.FIRST.read("http"):
        is_protobuf = isinstance(record["request"], str)
        if is_protobuf:
            request = pb.Request.FromString(bytes.fromhex(record["request"]))
            request.symbolize.batch.build_ids[:] = [bytes.fromhex(hex_id)]
        body = (
            request.SerializeToString() if is_protobuf else json.dumps(record["request"]).encode()
        )
        text = record["path"].encode() + b"\n" + body
        for old, new in ((released.BUILD_ID, hex_id), (hex(start), hex(outer))):
            text = text.replace(old.encode(), new.encode())
        yield bytes([(record["method"] == "GET") + 2 * is_protobuf]) + text
    yield b"\4/v1/files\n" + MODULE.read_bytes()
    yield f"\1/v1/modules?limit=1&after={hex_id}\n".encode()
    yield f"\1/buildid/{hex_id}/debuginfo\n".encode()
    yield f"\5/v1/modules/{hex_id}\n".encode()

    *_, dump, packed_dump = _minidump()
    yield from (b"\0/v1/minidump\n" + body for body in (dump, packed_dump))
    yield b"\x08/v1/minidump\n" + documents.form(prod=b"a", upload_file_minidump=packed_dump)
    yield from (b"\0/v1/pprof?timeout_ms=999\n" + profile for profile in _pprof())
    yield b"\0/symbolicate/v5\n" + documents.stacks(MODULE, [outer + 9, outer])


@_seeds
def _upload() -> Iterator[bytes]:
    """Each seed of `side_files` is a module and then a file that it needs."""
    for pair in _side_files():
        second = pair.index(b"\x7fELF", 1)
        yield from (pair[:second], pair[second:])


@_seeds
def _core() -> Iterable[bytes]:
    """Of a program with next to no memory."""
    source = {"crash.c": "void _start(void) { *(volatile int *)0 = 1; }"}
    program = compile_program(source, flags="-O1 -static -nostdlib -Wl,--build-id")
    with tempfile.TemporaryDirectory() as folder:
        core = core_of(Path(folder), "prlimit", "--stack=32768", "env", "-i", program)
        return [core.read_bytes(), run("zstd", "--stdout", core).raw]


@_seeds
def _minidump() -> Iterable[bytes]:
    """One of lldb's, and one whose stack leads through the module."""
    source = {"crash.c": "void _start(void) { *(volatile int *)0 = 1; }"}
    program = compile_program(source, flags="-O1 -static -nostdlib -Wl,--build-id")
    yield minidumps.lldb_dump(program).read_bytes()

    code = 0x10000 + elf.sections(MODULE)[".text"].address
    stack = b"".join((code + n).to_bytes(8, "little") for n in range(32))
    thread = minidumps.thread(1, minidumps.x86_64_context(code, 0x9000), 0x9000, stack)
    module = minidumps.module(0x10000, 0x4000, "module.so", elf.build_id(MODULE))
    data = minidumps.written_dump([thread, {**thread, "Thread Id": 2}], [module])
    yield from (data, gzip.compress(data))


@_seeds
def _perf_data() -> Iterator[bytes]:
    """A file, a compressed one and a pipe."""
    need("perf")
    record = ["perf", "record", "--no-buildid-cache", "--no-bpf-event", "-e", "cpu-clock:u"]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "perf.data")
        for options in (["--call-graph", "dwarf,64"], ["-z", "-g", "--buildid-mmap"]):
            run(*record, *options, "-c", 20_000, "-o", path, "true")
            yield path.read_bytes()
    yield run(*record, "-c", 20_000, "-o", "-", "true").raw


# As Python writes it, for 8 bytes of code.
_JIT_EH_FRAME = bytes.fromhex(
    "14000000 00000000 017a5200 01781001 1b0c0708 90010000"
    "1c000000 1c000000 d8ffffff 08000000 00410e10 8602430d 06430c07 08000000"
)


@_seeds
def _jit_frames() -> Iterable[bytes]:
    headers = (struct.pack("<Q2I", start, 8, len(_JIT_EH_FRAME)) for start in (0x1000, 0x1008))
    return [b"".join(header + _JIT_EH_FRAME for header in headers)]


@_seeds
def _jit() -> Iterable[bytes]:
    def record(kind: int, body: bytes) -> bytes:
        return struct.pack("<IIQ", kind, 16 + len(body), 500 * kind) + body

    header = struct.pack("<6I2Q", 0x4A695444, 1, 40, 62, 0, 1, 0, 0)
    lines = record(2, struct.pack("<3Q2I", 0x1000, 1, 0x1040, 7, 0) + b"a.js\0")
    load = record(0, struct.pack("<2I4Q", 1, 1, 0x1000, 0x1000, 0x50, 1) + b"f\0" + bytes(0x50))
    move = record(1, struct.pack("<2I5Q", 1, 1, 0x2000, 0x1000, 0x2000, 0x50, 1))
    lines += record(4, struct.pack("<3Q", len(_JIT_EH_FRAME), 0, 0) + _JIT_EH_FRAME)
    return [header + lines + load + move, b"1000 80 JS:*f a.js:1\r\n0x1040 0x100 Builtin:g\n"]


@_seeds
def _credentials() -> Iterable[bytes]:
    return [b"[default]\naws_access_key_id = A\naws_secret_access_key=b\naws_session_token=c=\n"]


@_seeds
def _perf_config() -> Iterable[bytes]:
    return [b'# a\n[tui]\n\treport = off\n[buildid]\n\tdir = "/a \\"b" ; c\n']


@_seeds
def _kallsyms() -> Iterable[bytes]:
    return [b"ffffffff81000000 T _stext\nffffffff81000040 t f\nffffffffc0000000 t g\t[ext4]\n"]


@_seeds
def _pprof() -> Iterable[bytes]:
    def field(number: int, body: bytes) -> bytes:
        return bytes([number << 3 | 2, len(body)]) + body

    address = elf.symbol(MODULE, "outer").address
    mapping = field(3, bytes([8, 1, 24, 0x80, 0x40, 40, 1, 48, 2]))
    location = field(4, bytes([8, 1, 16, 1, 24, address & 0x7F | 0x80, address >> 7]))
    strings = (field(6, text) for text in (b"", b"/module.so", elf.build_id(MODULE).encode()))
    profile = field(2, bytes([8, 1, 16, 1])) + mapping + location + b"".join(strings)
    return [profile, gzip.compress(profile)]


@_seeds
def _log() -> Iterable[bytes]:
    address, hex_id = hex(elf.symbol(MODULE, "outer").address + 9), elf.build_id(MODULE)
    markup = ["reset", f"module:0:module.so:elf:{hex_id}", "mmap:0x0:0x1000:load:0:rx:0x0"]
    markup += [f"bt:1:{address}:ra", f"pc:{address}", f"data:{address}", "symbol:_Z1fv"]
    return [
        f"    #0 0x55d0  (/module.so+{address}) (BuildId: {hex_id})\r\n".encode(),
        f"/module.so(+{address})[0x7f00]\n/module.so(outer+0x9)[0x7f00]\n".encode(),
        "".join("{{{" + element + "}}}\n" for element in markup).encode(),
        f"#01 pc {address[2:]}  /module.so (BuildId: {hex_id})\n 1  m + {address}".encode(),
        f"Module m with build-id {hex_id}\n#1  0x10 outer (m + {address})".encode(),
        f"Native frames:\nC  [/module.so+{address}]\n ip 1349 sp 0 in m[349,1000+1000]".encode(),
        f"Comm: a Not tainted 6.1 #1\nRIP: 0010:outer+0x9/0x40 [module {hex_id}]".encode(),
        b'{"log": "PC: @ 0x10 (unknown)\\n 1# 0x10\\u00e9\\n#0 0x10 in ?? ()"}',
    ]


@_seeds
def _addresses() -> Iterable[bytes]:
    return [b"\xef\xbb\xbf0x340, [<0350>]; '0X36A'\r\n\n# note\nouter+0x9/0x40 .text+4\n"]


@_seeds
def _llvm_symbolizer() -> Iterable[bytes]:
    return [b"0x340\r\nCODE 832\nDATA 0x2000\n FRAME 0x349\nouter+9\n'a b' 0b11\n"]


@_seeds
def _autofdo_samples() -> Iterable[bytes]:
    outer = elf.symbol(MODULE, "outer")
    first, last = outer.address, outer.address + outer.size - 1
    ranges = f"2\n{first:x}-{last:x}:5\n{first + 4:x}-{first + 9:x}:70\n1\n{last:x}->{first:x}:5\n"
    return [text.encode() for text in (ranges, ranges + "\n", f"0\n1\n{first:#x}:9\n0\n")]


@_seeds
def _autofdo_profile() -> Iterable[bytes]:
    text = "outer:90:2\n 1.2: 5 outer:2 other:3\n 2: inner:40\n  1: 4\n"
    with Sandbox() as sandbox:
        merge = ("autofdo", "merge", "--format", "gcov", "--gcov-version")
        gcov = [sandbox.symctl(*merge, version, "-", stdin=text).raw for version in "23"]
    return [text.encode(), *gcov]
