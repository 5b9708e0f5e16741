"""Breakpad's symbol files, from the real dump_syms and from fixtures/records.sym."""

import random
import re
import shutil
from pathlib import Path

import pytest

from support import elf
from support.breakpad import add_to_store, debug_ids, sym_of
from support.bucket import Bucket
from support.inputs import build, compile_program
from support.minidumps import crashpad_dump
from support.oracle import llvm_frames
from support.paths import FIXTURES, HELPERS
from support.sandbox import Sandbox
from support.stacks import TAIL, chain_program, core_of, functions, pcs
from support.web import FakeServer, Replica

RECORDS = FIXTURES / "records.sym"
RECORDS_ID = bytes(range(20)).hex()
LINKS = ["-gdwarf-4", "-gdwarf-4 -no-pie"]

RUN, SELL, TAKE = "shop::run(int)", "shop::sell(int, char const*)", "shop::take()"
APP, SHOP = "/src/my app.cc", "/src/shop.h"
ANSWERS = {
    0x0FFF: [],
    0x1000: [(RUN, APP, 10)],
    0x1017: [(SELL, SHOP, 20), (RUN, APP, 11)],
    0x101F: [(TAKE, SHOP, 30), (SELL, SHOP, 21), (RUN, APP, 11)],
    0x1020: [(TAKE, SHOP, 30), (SELL, SHOP, 21), (RUN, APP, 12)],
    0x1028: [(RUN, SHOP, 22)],
    0x1033: [(SELL, SHOP, 22), (RUN, APP, 12)],
    0x103F: [(RUN, None, None)],
    0x1040: [],
    0x1057: [("exported", None, None)],
    0x1058: [],  # past its CFI
    0x10A4: [("last", None, None)],
    0x2000: [],
}


def places(answer):
    return [(f.get("function"), f.get("file"), f.get("line")) for f in answer["frames"]]


def inputs(symctl, module):
    parts = symctl.json("info", module)["parts"]
    return {name for part in parts.values() for name in part["inputs"]}


def base_of(program):
    return elf.load_segments(program)[0].address


def stripped(program):
    return build(f"strip {program} -o program", tools=["strip"]) / "program"


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", " \r\n").rstrip(),
        lambda text: "app: warning: no section .stab\n\n" + text,
    ],
)
def test_each_record_is_read_however_the_file_was_saved(sandbox, symctl, save):
    path = sandbox.dir / "app.sym"
    path.write_text(save(RECORDS.read_text()))
    answers = symctl.lookup(path, ANSWERS)
    assert dict(zip(ANSWERS, map(places, answers), strict=True)) == ANSWERS
    info = symctl.json("info", path)
    assert info["build_id"] == RECORDS_ID
    assert not any(part["notes"] for part in info["parts"].values())


def test_rules_are_those_of_the_records(symctl):
    def rule(address):
        return symctl("rules", RECORDS, hex(address)).stdout

    assert re.search(r"cfa=rsp\+8 +rip=\[cfa-8\].*breakpad", rule(0x1000))
    assert re.search(r"cfa=rbp\+16 +rbx=r12 +rbp=\[cfa-16\] +rip=\[cfa-8\]", rule(0x101F))
    assert "rbp=" not in rule(0x1020)
    assert "rip=undefined" in rule(0x1050)
    assert "cfa=rsp+24" in rule(0x106F)
    assert "cfa" not in rule(0x1070), "a PLT's entries have another rule than its header"
    assert "rip=undefined" in rule(0x1080)


def test_a_damaged_record_costs_only_itself_and_is_not_published(sandbox, symctl):
    path = sandbox.dir / "app.sym"
    text = RECORDS.read_text().replace("1010 8 20 7", "1010 8 2O 7").replace("CFI 1001", "CFI 100g")
    path.write_text(text.replace("PUBLIC 1050", "FUNC zz 8 0 lost\n1000 4 99 0\nPUBLIC 1050"))
    first, second = symctl.lookup(path, [0x1000, 0x1017])
    assert places(first) == ANSWERS[0x1000]
    assert places(second) == [(SELL, None, None), (RUN, APP, 11)]
    assert "cfa" not in symctl("rules", path, "0x1004").stdout
    assert "2 damaged records, the first in line 12" in symctl("info", path).stdout
    assert "damaged" in symctl("publish", path, status=1).stderr


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("record", ["1000 8 5 9", "INLINE 0 5 9 0 1000 8", "INLINE 0 5 0 9 1000 8"])
def test_a_record_that_names_no_file_or_origin_is_damaged(sandbox, symctl, record, ending):
    header = RECORDS.read_text().splitlines()[0]
    lines = [header, "FILE 0 app.c", "INLINE_ORIGIN 0 inner", "FUNC 1000 8 0 f", record, ""]
    path = sandbox.dir / "app.sym"
    path.write_bytes(ending.join(lines).encode())
    assert "1 damaged records, the first in line 5" in symctl("publish", path, status=1).stderr


@pytest.mark.parametrize("order", [1, -1])
def test_an_alias_without_lines_hides_none(sandbox, symctl, order):
    header = RECORDS.read_text().splitlines(keepends=True)[0]
    functions = ["FUNC 1000 8 0 f\n1000 8 5 0\n", "FUNC 1000 8 0 alias\n"][::order]
    path = sandbox.dir / "app.sym"
    path.write_text("".join([header, "FILE 0 f.S\n", *functions]))
    assert places(symctl.lookup(path, [0x1004])[0]) == [("f", "f.S", 5)]


def test_a_large_file_gives_one_part_on_any_number_of_threads(sandbox):
    """Its functions are in no order, its names come last, and a second module follows."""
    starts = random.Random(1).sample(range(0x1000, 0x81000, 0x20), 3000)
    records = [
        f"FUNC {at:x} 20 0 f{at}\nINLINE 0 7 {at % 3} {at % 5} {at + 8:x} 8\n"
        f"{at:x} 20 {at} {at % 3}\n{'2O 1 1 1' if i % 1000 == 999 else ''}\n"
        for i, at in enumerate(starts)
    ]
    names = [f"FILE {n} file{n}\nINLINE_ORIGIN {n} inner{n}\n" for n in range(5)]
    header = RECORDS.read_text().splitlines(keepends=True)[0]
    path = sandbox.dir / "app.sym"
    path.write_text("".join([header, *records, *names, header, "FUNC 1000 80000 0 other\n"]))

    parts = set()
    for threads in 1, 5:
        with Sandbox() as own:
            own.start_daemon("--threads", threads)
            answers = own.symctl.lookup(path, [at + 8 for at in starts])
            assert list(map(places, answers)) == [
                [(f"inner{at % 5}", f"file{at % 3}", at), (f"f{at}", f"file{at % 3}", 7)]
                for at in starts
            ]
            info = own.symctl.json("info", path)
            notes = str(info["parts"]["lines"]["notes"])
            assert "has 4 damaged records, the first in line 4001" in notes
            parts.add(own.part(info["build_id"], "lines").read_bytes())
    assert len(parts) == 1


def test_a_file_of_another_system_is_refused_by_name(sandbox, symctl):
    path = sandbox.dir / "app.sym"
    path.write_text(RECORDS.read_text().replace("Linux", "windows"))
    assert "symbol file for windows" in symctl("lookup", path, "0x1000", status=1).stderr


@pytest.mark.parametrize(("link", "elf_is_known"), [(LINKS[0], False), (LINKS[1], True)])
def test_dump_syms_gives_the_lines_of_the_program_from_its_base(symctl, link, elf_is_known):
    program = chain_program(link)
    symbols = [elf.symbol(program, name) for name in TAIL[:-1]]
    addresses = [s.address + random.Random(n).randrange(s.size) for s in symbols for n in range(9)]
    if elf_is_known:
        symctl.lookup(program, addresses)
    answers = symctl.lookup(sym_of(program), [a - base_of(program) for a in addresses])
    assert [[f["line"] for f in answer["frames"]] for answer in answers] == [
        [f["line"] for f in frames] for frames in llvm_frames(program, addresses)
    ]


@pytest.mark.parametrize(
    ("take", "link", "how"),
    [
        (core_of, LINKS[0], "older store"),
        (core_of, LINKS[0], "named"),
        (core_of, LINKS[1], "store"),
        (core_of, LINKS[1], "stripped"),
        (core_of, LINKS[1], "published"),
        (crashpad_dump, LINKS[0], "published"),
        (crashpad_dump, LINKS[1], "store"),
    ],
)
def test_a_crash_is_unwound_and_named_by_a_symbol_file(sandbox, symctl, take, link, how):
    built, store = chain_program(link), sandbox.dir / "st[o]re"
    program = sandbox.dir / "app"
    shutil.copy(stripped(built), program)
    core = take(sandbox.dir, program, "crash", "libc")
    sym = add_to_store(sym_of(built), store)
    if how == "older store":
        sym.write_text(re.sub("INFO .*\n", "", sym.read_text()))
    if how != "stripped":
        program.unlink()
    if how == "published":
        symctl("publish", store)
        symctl("cache", "evict", elf.build_id(built))
    options = {"named": ["--binary", sym], "published": []}.get(how, ["--debug-dir", store])

    threads = [symctl.json("core", *options, *mode, core)["threads"][0] for mode in ([], ["--rpc"])]
    right = symctl.json("core", "--binary", built, core)["threads"][0]
    for thread in threads:
        assert functions(thread, program)[-len(TAIL) :] == TAIL
        assert pcs(thread) == pcs(right)
        assert [f.get("line") for f in thread["frames"]] == [f.get("line") for f in right["frames"]]
        assert thread["stop"] == "end-of-stack"


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("give", ["info", "publish"])
def test_it_gives_way_to_the_elf_file(sandbox, daemon, symctl, link, give):
    program = chain_program(link)
    hex_id, main = elf.build_id(program), elf.symbol(program, "main").address
    symctl("publish", sym_of(program))
    assert places(symctl.lookup(hex_id, [main - base_of(program)])[0])[0][0] == "main"

    symctl(give, program)
    for _ in range(2):
        (answer,) = symctl.lookup(hex_id, [main])
        assert answer["frames"][0]["function"] == "main"
        assert answer["frames"][0]["column"]
        assert {"dwarf", "symtab", "eh_frame"} <= inputs(symctl, hex_id)
        assert not any("breakpad" in name for name in inputs(symctl, hex_id))
        daemon.stop()
        daemon = sandbox.start_daemon()


def test_the_c_library_s_own_frames_are_known_by_their_names(sandbox, symctl):
    """The file has no rule for a signal's trampoline, and a wrong one for the start of a thread."""
    source = """#include <pthread.h>
        #include <signal.h>
        static void handle(int number) { __builtin_trap(); }
        static void *work(void *unused) { signal(SIGUSR1, handle); raise(SIGUSR1); return 0; }
        int main() { pthread_t t; pthread_create(&t, 0, work, 0); return pthread_join(t, 0); }"""
    built = compile_program({"a.c": source}, flags="-O1 -gdwarf-4 -static")
    program = Path(shutil.copy(built, sandbox.dir / "app"))
    core = core_of(sandbox.dir, program)
    program.unlink()
    ours, right = (
        symctl.json("core", "--binary", file, core)["threads"][0] for file in (sym_of(built), built)
    )
    assert functions(ours, program)[0] == "handle"
    assert "work" in functions(ours, program)
    assert "clone" in functions(ours, program)[-1]
    assert (pcs(ours), ours["stop"]) == (pcs(right), "end-of-stack")


def test_a_fixed_address_in_a_log_is_not_taken_for_an_offset(symctl):
    symctl.lookup(RECORDS, [0x1000])
    log = "".join(f"#0 {pc} (/app+0x1000) (BuildId: {RECORDS_ID})\n" for pc in ("0x1000", "0x5000"))
    assert [RUN in line for line in symctl("filter", stdin=log).lines] == [False, True]


def test_a_fixed_address_in_markup_is_not_taken_for_an_offset(symctl):
    symctl.lookup(RECORDS, [0x1000])
    for base, is_named in (0, False), (0x7000, True):
        log = (
            f"{{{{{{module:0:app:elf:{RECORDS_ID}}}}}}}\n"
            f"{{{{{{mmap:{base + 0x1000:#x}:0x1000:load:0:rx:0x1000}}}}}}\n"
            f"{{{{{{bt:0:{base + 0x1000:#x}:pc}}}}}}\n"
        )
        assert (RUN in symctl("filter", stdin=log).stdout) == is_named


def test_a_server_s_offsets_do_not_answer_for_a_file_at_a_fixed_address(sandbox, symctl):
    program, sym = chain_program(LINKS[1]), sandbox.dir / "app.sym"
    main = elf.symbol(program, "main").address
    sym.write_text(f"{sym_of(program).read_text()}FUNC {main:x} 10 0 far_away\n")
    keys = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key"}
    with (
        FakeServer(Bucket()) as server,
        Replica("--bucket", f"{server.url}/b", env=keys) as replica,
    ):
        symctl("publish", "--bucket", f"{server.url}/b", sym, env=keys)
        for module, name in (program, "main"), (elf.build_id(program), "far_away"):
            (answer,) = symctl.lookup(module, [main], "--server", replica.http.url)
            assert answer["symbol"]["name"] == name


def test_a_published_file_names_a_stripped_binary(symctl):
    program = chain_program(LINKS[0])
    symctl("publish", sym_of(program))
    (answer,) = symctl.lookup(stripped(program), [elf.symbol(program, "inner").address])
    assert answer["symbol"]["name"] == "inner"
    assert answer["frames"][0]["line"]


@pytest.mark.parametrize("link", ["", "-Wl,--build-id=0x0123456789abcdef"])
def test_a_debug_id_goes_where_a_build_id_does(sandbox, symctl, link):
    program = chain_program(link)
    main, spellings = elf.symbol(program, "main").address, debug_ids(elf.build_id(program))
    assert symctl.lookup(spellings[0], [main])[0]["status"] == "unknown-module"
    elf.install_debug_file(program, sandbox.dir / "own")
    for name, options in (spellings[0], ["--debug-dir", sandbox.dir / "own"]), (spellings[1], []):
        assert places(symctl.lookup(name, [main], *options)[0])[0][0] == "main"
        query = f"BUILDID:{name} {main:#x}"
        assert sandbox.run(HELPERS / "llvm-symbolizer", query).lines[0] == "main"

    add_to_store(RECORDS, sandbox.dir / "store")
    info = symctl.json("info", "--debug-dir", sandbox.dir / "store", debug_ids(RECORDS_ID)[1])
    assert info["build_id"] == RECORDS_ID


def test_a_replica_finds_a_debug_id_in_its_bucket(symctl, sandbox):
    keys = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key"}
    with (
        FakeServer(Bucket()) as server,
        Replica("--bucket", f"{server.url}/b", env=keys) as replica,
    ):
        symctl("publish", "--bucket", f"{server.url}/b", RECORDS, env=keys)
        breakpad, sentry = debug_ids(RECORDS_ID)
        replies = [
            replica.http.post(f"/v1/modules/{breakpad}/symbolize", addresses=["1017"]),
            replica.http.post(
                "/v1/symbolize", modules=[{"build_id": sentry, "addresses": ["1017"]}]
            ),
        ]
        answers = [reply["results"][0] for reply in replies]
        answers += symctl.lookup(sentry, [0x1017], "--server", replica.http.url)
    assert [places(answer) for answer in answers] == [ANSWERS[0x1017]] * 3
