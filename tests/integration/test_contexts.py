"""A stack on a context or a fiber is complete at the trampoline that it returns to."""

import ctypes.util

import pytest

from support.inputs import compile_program
from support.process import need, run
from support.stacks import core_of, functions, gdb, qemu_core

CHAIN = """
#include <ucontext.h>
static char stack[64 << 10];
__attribute__((noipa)) void leaf(void) { *(volatile int *)0 = 1; }
void outer(void) { leaf(); stack[0]++; }
"""

CONTEXT = """
int main(void)
{
	static ucontext_t fiber, back;
	getcontext(&fiber);
	fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof(stack)};
	fiber.uc_link = LINK;
	makecontext(&fiber, outer, 0);
	return swapcontext(&back, &fiber);
}
"""

FIBER = """
#include <dlfcn.h>
int main(void)
{
	void *boost = dlopen(LIBRARY, RTLD_NOW);
	void *(*make)(void *, size_t, void (*)(void)) = dlsym(boost, "make_fcontext");
	void (*jump)(void *, void *) = dlsym(boost, "jump_fcontext");
	jump(make(stack + sizeof(stack), sizeof(stack), outer), 0);
}
"""


def crash(symctl, folder, source, flags=""):
    program = compile_program({"main.c": source}, flags=f"-O2 {flags}")
    (thread,) = symctl.json("core", "--no-lines", core_of(folder, program))["threads"]
    return [frame.get("function") for frame in thread["frames"]], thread["stop"]


@pytest.mark.parametrize("link", ["0", "&back"])
@pytest.mark.parametrize("flags", ["", "-static -fno-omit-frame-pointer"])
def test_a_context_ends_where_makecontext_began_it(symctl, tmp_path, link, flags):
    names, stop = crash(symctl, tmp_path, CHAIN + CONTEXT.replace("LINK", link), flags)
    assert (names[:-1], stop) == (["leaf", "outer"], "end-of-stack")
    assert names[-1] in ({"__start_context"} if flags else {"__start_context", None})


def foreign_context(triple):
    source = {"main.c": CHAIN + CONTEXT.replace("LINK", "&back")}
    return compile_program(source, flags="-O2 -g -static", compiler=f"{triple}-gcc")


@pytest.mark.parametrize(
    ("triple", "qemu"),
    [
        ("i686-linux-gnu", None),
        ("aarch64-linux-gnu", "qemu-aarch64"),
        ("arm-linux-gnueabihf", "qemu-arm"),
    ],
)
def test_a_context_ends_on_other_machines(symctl, tmp_path, triple, qemu):
    program = foreign_context(triple)
    core = qemu_core(tmp_path, *need(qemu), program) if qemu else core_of(tmp_path, program)
    (thread,) = symctl.json("core", "--no-lines", "--executable", program, core)["threads"]
    assert (functions(thread, program)[:-1], thread["stop"]) == (["leaf", "outer"], "end-of-stack")


def test_the_return_just_before_a_trampoline_has_a_caller(symctl, tmp_path):
    program = foreign_context("i686-linux-gnu")
    lines = run("objdump", "-d", "--disassemble=__makecontext", program).lines
    ret = next(line.split(":")[0].strip() for line in lines if "\tret" in line)
    gdb("-ex", f"break *0x{ret}", "-ex", "run", "-ex", "gcore core", program, cwd=tmp_path)
    (thread,) = symctl.json("core", "--no-lines", tmp_path / "core")["threads"]
    names = functions(thread, program)
    assert (names[1], names[-1], thread["stop"]) == ("main", "_start", "end-of-stack")


def test_a_fiber_of_boost_ends_in_make_fcontext(symctl, tmp_path):
    library = ctypes.util.find_library("boost_context")
    if not library:
        pytest.skip("Boost.Context is not installed")
    found = crash(symctl, tmp_path, CHAIN + FIBER.replace("LIBRARY", f'"{library}"'))
    assert found == (["leaf", "outer", "make_fcontext"], "end-of-stack")
