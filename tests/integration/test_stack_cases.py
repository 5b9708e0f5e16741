"""Small programs whose cores common unwinders get wrong. Each make.sh says why.

A case builds `bin`, its `core`, and expect.txt: the crashed thread's physical frames inside `bin`,
innermost first, as far as main.
"""

import pytest

from support.inputs import build
from support.minidumps import crashpad_dump
from support.paths import CASES
from support.stacks import functions

NAMES = sorted(script.parent.name for script in CASES.glob("stacks/*/make.sh"))
# A case says in that file why Crashpad cannot show it.
DUMPS = [(name, "core") for name in NAMES] + [
    (name, "minidump") for name in NAMES if not (CASES / "stacks" / name / "no-minidump").exists()
]
LIBC = "/lib/x86_64-linux-gnu/libc.so.6"
UNUSUAL = {
    "null-call": {"calls_null": "return-address"},
    "sigaltstack": {"overflows": "signal-frame"},
}


@pytest.mark.parametrize(("name", "kind"), DUMPS)
def test_a_case_gets_its_known_chain(symctl, tmp_path, name, kind):
    tools = ["gcc", "gdb", LIBC]
    built = build(f"bash {name}/make.sh out", CASES / "stacks", tools=tools) / "out"
    dump = built / "core" if kind == "core" else crashpad_dump(tmp_path, built / "bin")
    report = symctl.json("core", "--no-lines", dump)
    assert symctl.json("core", "--no-lines", "--rpc", dump) == report

    thread = report["threads"][0]
    chain = [function for function in functions(thread, built / "bin") if function != "_start"]
    assert chain == (built / "expect.txt").read_text().split()
    assert (thread["crashed"], thread["stop"]) == (True, "end-of-stack")
    assert all("module" in frame or frame["pc"] == "0x0" for frame in thread["frames"])

    first, *rest = thread["frames"]
    assert first["found_by"] == "registers"
    unusual = {frame["function"]: frame["found_by"] for frame in rest if frame["found_by"] != "cfi"}
    assert unusual == UNUSUAL.get(name, {})
