"""Which file stands for a mapping: the same places serve the C API, cores and processes."""

import shutil

import pytest

from support import elf
from support.inputs import build, compile_program
from support.paths import BUILD, SYMCTL
from support.process import need, run
from support.stacks import chain_program, waiting
from support.web import Replica

SOURCE = {"leaf.c": "int leaf(int x) { return x * 3; }\nint main(void) { return leaf(0); }\n"}
BUILD_ID = "0123456789abcdef"


def test_the_locator_keeps_its_promises(sandbox):
    program, other = sandbox.dir / "program", sandbox.dir / "other"
    shutil.copy(compile_program(SOURCE, flags=f"-O0 -Wl,--build-id=0x{BUILD_ID}"), program)
    shutil.copy(compile_program(SOURCE, flags="-O1"), other)
    sandbox.run(BUILD / "tests/locator_user", program, other, BUILD_ID)


def test_a_named_binary_stands_for_a_live_process_s_file(symctl, tmp_path):
    """The process runs a stripped copy, so only the named one has the names."""
    stripped = tmp_path / "stripped"
    run("strip", chain_program(), "-o", stripped)
    named = shutil.copy(chain_program(), tmp_path / "any-name")
    with waiting(stripped, "wait", "direct") as child:
        assert " leaf" not in symctl("stack", child.pid).stdout
        assert " leaf" in symctl("stack", "--binary", named, child.pid).stdout


@pytest.mark.parametrize("kind", ["-r", "-e leaf"], ids=["relocatable", "executable"])
@pytest.mark.parametrize("target", ["x86_64", "powerpc", "s390x"])
def test_a_server_is_asked_by_the_build_id_of_any_kind_of_file(sandbox, target, kind):
    need("clang-22", "ld.lld-22")
    file = (
        build(
            f"""clang-22 --target={target}-linux-gnu -O1 -g -c leaf.c
            ld.lld-22 {kind} --build-id=0x{BUILD_ID} leaf.o -o linked""",
            SOURCE,
        )
        / "linked"
    )
    with Replica() as replica:
        elf.install_debug_file(file, replica.sandbox.debug_dir)
        address = hex(elf.symbol(file, "leaf").address)
        output = sandbox.symctl("lookup", "--server", replica.http.url, file, address)
    assert "leaf" in output.stdout
    assert "leaf.c:1" in output.stdout


def test_perf_s_cache_is_searched_for_a_server_too(sandbox):
    """The cache holds another build under the id, so the warning shows that it was read."""
    entry = sandbox.dir / "perf" / ".build-id" / BUILD_ID[:2] / BUILD_ID[2:]
    entry.mkdir(parents=True)
    shutil.copy(compile_program(SOURCE, flags="-O1"), entry / "elf")
    elements = [f"module:0::elf:{BUILD_ID}", "mmap:0x1000:0x1000:load:0:rx:0", "pc:0x1010"]
    log = "".join("{{{" + element + "}}}\n" for element in elements)
    with Replica() as replica:
        env = {"PERF_BUILDID_DIR": str(sandbox.dir / "perf")}
        output = sandbox.run(SYMCTL, "filter", "--server", replica.http.url, env=env, stdin=log)
    assert f"{entry / 'elf'} was replaced" in output.stderr
