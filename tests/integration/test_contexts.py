"""A stack on a context or a fiber is complete at the trampoline that it returns to."""

import ctypes.util

import pytest

from support.inputs import compile_program
from support.stacks import core_of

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


def test_a_fiber_of_boost_ends_in_make_fcontext(symctl, tmp_path):
    library = ctypes.util.find_library("boost_context")
    if not library:
        pytest.skip("Boost.Context is not installed")
    found = crash(symctl, tmp_path, CHAIN + FIBER.replace("LIBRARY", f'"{library}"'))
    assert found == (["leaf", "outer", "make_fcontext"], "end-of-stack")
