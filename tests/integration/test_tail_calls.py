"""`--tail-calls`: the frames that the source dictates, and those that gdb gives."""

import shutil

import pytest

from support import elf
from support.inputs import build
from support.minidumps import crashpad_dump
from support.stacks import core_of, gdb, waiting
from support.web import Replica

# For each thread's first function, the functions that left its stack, innermost first.
ROUTES = {
    "chain": ["second", "first"],
    "direct": [],
    "units": ["twin", "other_unit"],
    "modules": ["library_inner", "library_entry"],
    "ambiguous": [],
    "diamond": ["joins", "begins"],
    "dead_end": ["chooses"],
    "indirect": [],
    "ifunc": [],
    "cycle": ["ping"],
    "interposed": ["hook", "library_calls_hook"],
    "namesake": ["twin"],
}

GDB_SCRIPT = """python
for thread in gdb.selected_inferior().threads():
    thread.switch()
    frame = gdb.newest_frame()
    while frame:
        if frame.type() == gdb.TAILCALL_FRAME:
            print("tail", thread.ptid[1], frame.pc(), frame.find_sal().line)
        frame = frame.older()
"""


def routes(compiler="gcc", flags="", then=""):
    script = f"""
        {compiler} -O2 -g {flags} -shared -fPIC library.c park.c -o libroutes.so
        {compiler} -O2 -g {flags} routes.c other.c -L. -lroutes -Wl,-rpath,'$ORIGIN' -o program
        {then}
    """
    tools = [compiler.split()[0], *then.split()[:1]]
    return build(script, "tails", tools=tools) / "program"


def left_frames(thread):
    """The innermost function of each frame that is no longer on the stack."""
    frames = thread["frames"]
    pcs = {frame["pc"] for frame in frames if frame.get("found_by") == "tail-call"}
    starts = [b for a, b in zip([{}, *frames], frames, strict=False) if not a.get("inlined")]
    return [frame for frame in starts if frame["pc"] in pcs]


def by_route(report):
    found = {}
    for thread in report["threads"]:
        for frame in thread["frames"]:
            if frame.get("function") in ROUTES:
                left = [f for f in left_frames(thread) if "libc.so" not in f["module"]]
                found[frame["function"]] = [f["function"].split(".")[0] for f in left]
    return found


def check_against_gdb(report, program, core, with_libc=False):
    """gdb takes long to read libc's DWARF."""
    where = f"set debug-file-directory {'/usr/lib/debug' if with_libc else core.parent}"
    lines = gdb("-iex", where, "-ex", GDB_SCRIPT, program, core).splitlines()
    # There gdb can give functions that never ran.
    threads = {
        thread["tid"]: thread
        for thread in report["threads"]
        if not {"cycle", "ifunc"} & {frame.get("function") for frame in thread["frames"]}
    }
    rows = [tuple(map(int, line.split()[1:])) for line in lines if line.startswith("tail ")]
    expected = [row for row in rows if row[0] in threads]
    found = [
        (thread["tid"], int(frame["pc"], 16), frame["line"])
        for thread in threads.values()
        for frame in left_frames(thread)
        if with_libc or "libc.so" not in frame["module"]
    ]
    assert expected
    assert sorted(found, key=lambda row: row[0]) == sorted(expected, key=lambda row: row[0])


def tails(symctl, *args):
    return symctl.json("core", "--tail-calls", "--short", *args)


@pytest.mark.parametrize(
    ("compiler", "flags", "then"),
    [
        ("gcc", "", ""),
        ("gcc", "-gdwarf-4 -no-pie", ""),
        ("gcc", "", "dwz -m shared.dwz -M $PWD/shared.dwz program libroutes.so"),
        ("g++", "", ""),
        ("clang", "-gdwarf-4", ""),
        ("clang++", "-gdwarf-4", ""),
    ],
)
def test_the_frames_are_those_of_gdb(symctl, tmp_path, compiler, flags, then):
    program = routes(compiler, flags, then)
    core = core_of(tmp_path, program)
    report = tails(symctl, core)
    assert by_route(report) == ROUTES
    check_against_gdb(report, program, core)


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("gcc", "-gsplit-dwarf"),
        ("gcc", "-gsplit-dwarf -gdwarf-4"),
        ("clang", "-gdwarf-5"),
        ("clang", "-gdwarf-5 -mllvm -minimize-addr-in-v5=Form"),
    ],
)
def test_the_forms_of_split_dwarf_and_of_clang(symctl, tmp_path, compiler, flags):
    assert by_route(tails(symctl, core_of(tmp_path, routes(compiler, flags)))) == ROUTES


def test_rust_and_the_c_library(symctl, tmp_path):
    folder = build("rustc -O -g tail_calls.rs -o program", "tail_calls.rs", tools=["rustc"])
    core = core_of(tmp_path, folder / "program")
    check_against_gdb(tails(symctl, core), folder / "program", core, with_libc=True)


def test_nothing_is_added_or_built_unless_asked_for(sandbox, symctl, tmp_path):
    core = core_of(tmp_path, routes())
    plain = symctl.json("core", "--short", core)
    assert not list(sandbox.cache_dir.rglob("call-sites*"))

    report = tails(symctl, core)
    assert sandbox.part(elf.build_id(routes()), "call-sites").exists()
    assert tails(symctl, "--rpc", core) == report
    assert "[by tail-call]" in symctl("core", "--tail-calls", core).stdout
    for thread in report["threads"]:
        left = {frame["pc"] for frame in left_frames(thread)}
        thread["frames"] = [frame for frame in thread["frames"] if frame["pc"] not in left]
    assert report == plain


def test_minidumps_and_processes(symctl, tmp_path):
    assert by_route(tails(symctl, crashpad_dump(tmp_path, routes()))) == ROUTES
    with waiting(routes(), "wait") as child:
        assert by_route(symctl.json("stack", "--tail-calls", str(child.pid))) == ROUTES


def test_a_callee_needs_only_a_symbol(symctl, tmp_path):
    program = routes(then="strip libroutes.so")
    expected = ROUTES | {"modules": [], "interposed": [], "namesake": []}
    assert by_route(tails(symctl, core_of(tmp_path, program))) == expected


def test_a_publication_is_enough(sandbox, tmp_path):
    folder = shutil.copytree(routes().parent, tmp_path / "app")
    core = core_of(tmp_path, folder / "program")
    with Replica() as replica:
        replica.sandbox.symctl("publish", folder / "program", folder / "libroutes.so")
        libc = next(
            module["path"]
            for module in replica.sandbox.symctl.json("core", core)["modules"]
            if "libc.so" in module["path"]
        )
        replica.sandbox.symctl("publish", "--incomplete", libc)
        entry = elf.symbol(folder / "program", "first").address
        target = elf.symbol(folder / "program", "second").address
        hex_id = elf.build_id(folder / "program")
        shutil.rmtree(folder)

        assert by_route(tails(sandbox.symctl, "--server", replica.http.url, core)) == ROUTES
        path = f"/v1/modules/{hex_id}/find-call-sites"
        (found,) = replica.http.post(path, addresses=[hex(entry)])["results"]
        assert [int(site["target"], 16) for site in found["sites"]] == [target]


def test_a_publication_without_call_sites_is_told_of(sandbox, symctl, tmp_path):
    folder = shutil.copytree(routes().parent, tmp_path / "app")
    core = core_of(tmp_path, folder / "program")
    symctl("publish", "--state-dir", sandbox.state_dir, folder / "program")
    (part,) = sandbox.state_dir.rglob("call-sites")
    part.unlink()
    (folder / "program").unlink()
    report = tails(symctl, core)
    assert report["warnings"][-1].startswith(f"{folder}/program: its tail calls are not known")
    assert by_route(report) == {route: [] for route in ROUTES}
