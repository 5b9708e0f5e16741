"""The Python, Go and Rust bindings, built outside the checkout against an installed prefix.

tests/bindings has the same program in each language. It takes a command and decimal numbers, and
prints lines that these tests also make from symctl's JSON.
"""

import ctypes
import enum
import importlib
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import elf, stacks
from support.inputs import build, compile_program
from support.minidumps import crashpad_dump
from support.paths import BUILD, ROOT
from support.process import need, run
from support.samples import LINE, sample
from support.stacks import chain_program, core_of, take_sample, waiting

RUST_SOURCES = ROOT / "client/rust/src"
NAMES = """
namespace shop { template <class T> static inline T twice(T x) { return x * x + 1; }
int größe(int x) { return twice(x) + twice(x + 3); } }
int main(int argc, char **) { return shop::größe(argc); }
"""


@dataclass
class Programs:
    probe: list
    example: list
    env: dict


def build_python(tree, env):
    need("/usr/lib/python3/dist-packages/pip", "/usr/lib/python3/dist-packages/wheel")
    pip = [sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check"]
    offline = ["--no-index", "--no-build-isolation", "--no-cache-dir"]
    run(*pip, "wheel", *offline, tree / "client/python", cwd=tree, env=env)
    (wheel,) = tree.glob("symd-*-py3-none-any.whl")
    return Programs(
        [sys.executable, tree / "tests/bindings/probe.py"],
        [sys.executable, tree / "client/python/examples/lookup.py"],
        env | {"PYTHONPATH": str(wheel)},
    )


def build_go(tree, env):
    need("/usr/bin/go")
    go = ["go", "build", "-o", f"{tree}/", ".", "symd/examples/lookup"]
    run(*go, cwd=tree / "tests/bindings/go", env=env | {"GOPROXY": "off"}, timeout_s=500)
    return Programs([tree / "probe"], [tree / "lookup"], env)


def build_rust(tree, env):
    need("/usr/bin/cargo")
    cargo = ["cargo", "build", "--offline", "--target-dir", tree, "--bins", "--examples"]
    run(*cargo, cwd=tree / "tests/bindings/rust", env=env, timeout_s=500)
    return Programs([tree / "debug/probe"], [tree / "debug/examples/lookup"], env)


BUILDERS = {"python": build_python, "go": build_go, "rust": build_rust}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    path = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", BUILD, "--prefix", path)
    return path


@pytest.fixture(scope="module", params=BUILDERS)
def programs(request, prefix, tmp_path_factory):
    tree = tmp_path_factory.mktemp(request.param)
    # What a build in the checkout leaves, perhaps by a newer cargo than Debian's.
    leftovers = shutil.ignore_patterns("Cargo.lock", "target", "build", "*.egg-info")
    for folder in f"client/{request.param}", "tests/bindings":
        shutil.copytree(ROOT / folder, tree / folder, ignore=leftovers)
    (description,) = prefix.rglob("symd.pc")
    env = {
        "PATH": "/usr/bin:/bin",  # Debian's compilers are the oldest that must do.
        "HOME": str(tree),
        "PKG_CONFIG_PATH": str(description.parent),
        "LD_LIBRARY_PATH": str(description.parents[1]),
        "MALLOC_PERTURB_": "165",  # so that a use after free shows
    }
    return BUILDERS[request.param](tree, env)


@pytest.fixture
def probe(programs, sandbox, daemon):
    return lambda *args: sandbox.run(*programs.probe, *args, env=programs.env, cwd="/").lines


def frame_line(frame):
    place = f"{frame.get('file', '')} {frame.get('line', 0)} {frame.get('column', 0)}"
    return f"frame {frame.get('function', '')} {place}"


def answer_lines(answers):
    lines = []
    for answer in answers:
        symbol = answer.get("symbol", {"name": "", "start": "0"})
        lines += map(frame_line, answer.get("frames", []))
        lines.append(f"answer {answer['status']} {symbol['name']} {int(symbol['start'], 16)}")
    return lines


def stack_lines(thread):
    lines = []
    for frame in thread["frames"]:
        if "function" in frame or "file" in frame:
            lines.append(frame_line(frame))
        if not frame.get("inlined"):
            lines.append(f"pc {int(frame['pc'], 16)} {frame['found_by']} {frame.get('module', '')}")
    return [*lines, f"stop {thread['stop']}"]


def report_lines(report):
    fault = int(report.get("fault_address", "0"), 16)
    lines = [f"process {report['pid']} {report.get('signal', 0)} {fault}"]
    for module in report["modules"]:
        start = int(module["start"], 16)
        lines.append(f"module {module['path']} {module.get('build_id', '')} {start}")
    for thread in report["threads"]:
        lines += [f"thread {thread['tid']} {thread['crashed']:d}", *stack_lines(thread)]
    return lines


UNKNOWN = answer_lines([{"status": "unknown-module"}])


def test_the_example_starts_the_installed_daemon(programs, sandbox, prefix):
    module = sample()
    output = sandbox.run(*programs.example, module.path, hex(module.address), env=programs.env)
    assert re.fullmatch(rf"first at .*first\.c:{LINE}\n", output.stdout)
    pid = sandbox.symctl.json("status")["pid"]
    assert Path(f"/proc/{pid}/exe").readlink() == prefix / "bin/symd"


def test_a_path_a_descriptor_and_a_build_id_give_answers_that_outlive_the_client(probe, symctl):
    program = compile_program({"names.cc": NAMES}, compiler="g++")
    main = elf.symbol(program, "main").address
    addresses = [0, *range(main, main + 400), 2**64 - 1]
    expected = answer_lines(symctl.lookup(program, addresses))
    assert any("shop::größe(int)" in line for line in expected)
    assert probe("lookup", program, *addresses) == expected * 3


def test_rules_are_listed_and_looked_up(probe, symctl):
    expected = []
    for row in symctl.json_lines("rules", "--all", chain_program()):
        cfa = (
            row["rule"]["cfa"] if re.fullmatch(r"\w+[+-]\d+", row["rule"]["cfa"]) else "expression"
        )
        bounds = f"{int(row['start'], 16)} {int(row['end'], 16)}"
        expected.append(f"rule {bounds} {cfa} {len(row['rule']['registers'])}")
    assert any("expression" in line for line in expected)
    assert probe("rules", chain_program()) == expected * 2


def test_a_process_gives_stacks_and_names_for_its_runtime_addresses(probe, symctl, tmp_path):
    with waiting(chain_program(), "wait", "libc") as child:
        report = symctl.json("stack", child.pid)
        (thread,) = report["threads"]
        assert probe("stack", child.pid) == report_lines(report)

        callers = [frame for frame in thread["frames"] if not frame.get("inlined")][1:]
        taken = take_sample(child.pid)
        expected = []
        for frame in callers:
            address = int(frame["address"], 16)
            expected += answer_lines(
                symctl.lookup(frame["module"], [address], "--return-addresses")
            )
        pcs = [int(frame["pc"], 16) for frame in callers]
        sp = taken.registers[stacks.RSP]
        assert probe("process", child.pid, 0, *pcs, sp) == UNKNOWN + expected + UNKNOWN

        (tmp_path / "stack").write_bytes(taken.stack)
        # perf's bits for rbx, rbp, rsp and rip.
        registers = [0x1C2, taken.registers[3], taken.registers[6], sp, taken.pc]
        unwound = probe("unwind", child.pid, tmp_path / "stack", sp, *registers)
        assert unwound == stack_lines(thread) * 2


def test_a_space_answers_for_what_it_maps(probe, symctl):
    module, start = sample(), 0x7000_0000
    lines = probe("mapped", module.path, start, start + 0x4000, 0, start + module.address)
    assert lines == answer_lines(symctl.lookup(module.path, [module.address])) + UNKNOWN


@pytest.mark.parametrize("write", [core_of, crashpad_dump])
def test_a_core_and_a_minidump_give_every_thread(probe, symctl, tmp_path, write):
    dump = write(tmp_path, chain_program(), "crash", "signal")
    report = symctl.json("core", dump)
    assert len(report["threads"]) == 2
    assert probe("core", dump) == report_lines(report)


def test_misuse_is_an_error_and_no_crash(probe, symctl):
    module = sample()
    expected = answer_lines(symctl.lookup(module.path, [module.address]))
    assert probe("misuse", module.path, module.address) == expected


def test_python_needs_only_its_folder_and_the_library(sandbox):
    code = (
        "import symd, sys; print(symd.Client().open(sys.argv[1]).symbolize([{}])[0].frames[0].line)"
    )
    env = {"PYTHONPATH": "client/python", "SYMD_LIBRARY": str(BUILD / "lib/libsymd.so.1")}
    argv = sys.executable, "-c", code.format(sample().address), sample().path
    output = sandbox.run(*argv, env=env, cwd=ROOT)
    assert (output.stdout, output.stderr) == (f"{LINE}\n", "")


BATCH = """
import pickle, sys, symd
with symd.Client() as client:
    module = client.open(sys.argv[1])
    answers, none = module.symbolize([2**63, int(sys.argv[2])]), module.symbolize([])
assert [a.status for a in answers] == ["outside-module", "ok"] and none == [] and not none
assert answers == [*answers] == answers[:] == pickle.loads(pickle.dumps(answers)) != none
print(len(answers), answers[-1].frames[0].line, answers[0].frames)
"""


def test_python_s_batch_serves_as_a_list(sandbox):
    env = {"PYTHONPATH": "client/python", "SYMD_LIBRARY": str(BUILD / "lib/libsymd.so.1")}
    argv = sys.executable, "-c", BATCH, sample().path, sample().address
    assert sandbox.run(*argv, env=env, cwd=ROOT).lines == [f"2 {LINE} ()"]


def check_against_header(facts):
    """Each fact is a C expression and its value."""
    assert len(facts) > 150
    source = (
        "#include <symd.h>\n#define FIELD(s, f) (offsetof(s, f) * 1000 + sizeof(((s *)0)->f))\n"
    )
    source += "".join(f'_Static_assert({c} == {value}, "{c}");\n' for c, value in facts)
    run("gcc", "-fsyntax-only", f"-I{ROOT}/client/include", "-xc", "-", stdin=source)


def test_python_has_the_structs_and_constants_of_the_header(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "client/python")
    modules = map(importlib.import_module, ["symd._records", "symd._native"])
    facts = []
    for name, value in (item for module in modules for item in vars(module).items()):
        if isinstance(value, int):
            facts.append((f"SYMD_{name}", value))
        elif isinstance(value, enum.EnumType):
            facts += [(f"SYMD_{member.name}", member.value) for member in value]
        elif ctypes.Structure in getattr(value, "__bases__", ()):
            struct = f"struct {value.__name__}"
            facts.append((f"sizeof({struct})", ctypes.sizeof(value)))
            for field, _ in value._fields_:
                place = getattr(value, field)
                facts.append((f"FIELD({struct}, {field})", place.offset * 1000 + place.size))
    check_against_header(facts)


def test_rust_has_the_structs_and_constants_of_the_header():
    texts = {path.name: path.read_text() for path in RUST_SOURCES.iterdir()}
    constants = r"^(?:pub const | +)([A-Z_]+)(?:: \w+)? = (\d+)[,;]"
    found = re.findall(constants, "".join(texts.values()), re.MULTILINE)
    facts = [(f"SYMD_{name}", value) for name, value in found]

    structs = re.findall(r'alias = "(\w+)"\)]\npub struct (\w+).*?{(.*?)}', texts["sys.rs"], re.S)
    assert len(structs) == texts["sys.rs"].count("repr(C)")
    main = ""
    for c_name, name, body in structs:
        main += f"let s: sys::{name} = unsafe {{ zeroed() }};"
        main += f'println!("sizeof(struct {c_name})={{}}", size_of_val(&s));'
        for field in re.findall(r" ([a-z]\w*):", body):
            place = f"(at(&s.{field}) - at(&s)) * 1000 + size_of_val(&s.{field})"
            main += f'println!("FIELD(struct {c_name}, {field})={{}}", {place});'
    prelude = "mod sys; use std::mem::*; fn at<T>(x: &T) -> usize { x as *const T as usize }"
    sources = {"main.rs": f"{prelude} fn main() {{ {main} }}", "sys.rs": texts["sys.rs"]}
    folder = build("rustc --edition 2021 main.rs", sources, tools=["rustc"])
    check_against_header(facts + [line.split("=") for line in run(folder / "main").lines])


# Each is the body of a function that has a client `c`, with the error that it must get.
RUST_MISUSE = {
    'let m = c.open("")?; drop(c); m.build_id();': "E0505",
    'let b = c.open("")?.list_rules()?; let r = b[0].rule(); drop(b); r.unwrap();': "E0505",
    'let mut s = c.new_space(0)?; s.map(0..1, 0, Some(&c.open("")?), None)?;': "E0716",
    "let mut s = c.new_space(0)?; let b = s.unwind(&[], d())?; s.unmap(0..1)?; b.len();": "E0502",
    "let s = c.read_process(1)?; let b = s.unwind(d())?; drop(s); b.len();": "E0505",
    "send(&c);": "E0277",
    'send(c.open("")?);': "E0277",
    "send(c.new_space(0)?.unwind(&[], d())?);": "E0277",
}


def test_rust_does_not_compile_misuse(tmp_path):
    need("/usr/bin/rustc")
    rustc = ["/usr/bin/rustc", "--edition=2021", "--crate-type=lib", "--emit=metadata"]
    run(*rustc, "--crate-name=symd", RUST_SOURCES / "lib.rs", cwd=tmp_path)
    prelude = "fn send(_: impl Send) {} fn d() -> symd::UnwindOptions { Default::default() }"
    for body, code in RUST_MISUSE.items():
        source = f"{prelude} fn f(c: symd::Client) -> symd::Result<()> {{ {body} Ok(()) }}"
        failed = run(
            *rustc, "--extern=symd=libsymd.rmeta", "-", stdin=source, cwd=tmp_path, status=1
        )
        assert set(re.findall(r"error\[(\w+)\]", failed.stderr)) == {code}, failed.stderr
