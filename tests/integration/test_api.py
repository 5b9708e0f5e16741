"""libsymd, from a C program, against a daemon that it starts itself."""

import re
import shutil

import pytest

from support import elf
from support.inputs import build, compile_program
from support.paths import BUILD, ROOT, SANITIZE
from support.process import run

USER = BUILD / "tests/api_user"
ELF_ADDRESSES = BUILD / "tests/elf_addresses"
HEADER = ROOT / "client/include/symd.h"
SOURCE = {"main.c": "\nint leaf(int x) { return x * 3; }\nint main(void) { return leaf(0); }\n"}

FILE_OFFSET, RETURN_ADDRESS = 1, 2  # enum symd_address_flag

both_modes = pytest.mark.parametrize("mode", ["mapped", "rpc"])


@pytest.fixture
def program(sandbox):
    return shutil.copy(compile_program(SOURCE, flags="-O0 -g"), sandbox.dir)


@both_modes
@pytest.mark.parametrize(
    "scenario",
    [
        "result_outlives_its_client",
        "huge_batch_keeps_its_order",
        "more_names_than_a_request_holds",
        "survives_a_killed_daemon",
        "stop_waits_and_leaves_no_child",
        "survives_eviction_by_another",
        "parent_and_child_both_go_on",
        "spares_a_reused_descriptor",
        "goes_on_under_a_profilers_signals",
        "threads_have_their_own_clients",
        "modules_hold_no_descriptors",
        "a_deleted_file_serves_by_descriptor",
        "a_touched_file_is_still_used",
        "wrong_calls_are_refused",
        "options_of_other_releases",
    ],
)
def test_promise(sandbox, program, scenario, mode):
    sandbox.run(USER, scenario, mode, "program", cwd=sandbox.dir)


@both_modes
def test_a_replaced_file_is_not_used(sandbox, program, mode):
    other = shutil.copy(compile_program(SOURCE, flags="-O1 -g"), sandbox.dir / "other")
    sandbox.run(USER, "a_replaced_file_is_not_used", mode, program, other)


@both_modes
@pytest.mark.parametrize(
    ("scenario", "finder"),
    [
        ("late_debug_file_is_noticed", "client"),
        ("late_debug_file_is_found_on_refresh", "client"),
        ("late_debug_file_is_found_on_refresh", "daemon"),
    ],
)
def test_a_late_debug_file_improves_an_open_module(sandbox, daemon, scenario, finder, mode):
    built = build(
        """gcc -O0 -g main.c -o program
        objcopy --only-keep-debug program program.debug
        objcopy --strip-debug --add-gnu-debuglink=program.debug program""",
        SOURCE,
    )
    program = shutil.copy(built / "program", sandbox.dir)
    hidden = shutil.copy(built / "program.debug", sandbox.dir / "hidden")
    place = sandbox.dir / "program.debug"
    if finder == "daemon":
        place = elf.debug_path(sandbox.debug_dir, elf.build_id(built / "program"))
        place.parent.mkdir(parents=True)
    sandbox.run(USER, scenario, mode, program, hidden, place)


def test_a_mapped_module_outlasts_the_daemon(sandbox, daemon):
    program = compile_program(SOURCE, flags="-O0")
    sandbox.run(USER, "a_mapped_module_outlasts_the_daemon", "mapped", program)


@both_modes
def test_each_allocation_may_fail(sandbox, daemon, mode):
    script = """gcc -g -gsplit-dwarf main.c -o program; rm *.dwo
        objcopy --only-keep-debug program program.debug
        objcopy --strip-debug --add-gnu-debuglink=program.debug program
        for i in $(seq 4096 16 7000); do printf '%x 10 f%d\\n' $i $i; done >map"""
    folder = build(script, SOURCE)
    output = sandbox.run(BUILD / "tests/starve_client", mode, folder / "program", folder / "map")
    assert int(output.stdout.split()[0]) > 200


@pytest.fixture
def fixed_program():
    """Its addresses differ from its file offsets."""
    return compile_program(SOURCE, flags="-O0 -g -no-pie")


@both_modes
def test_answers_have_their_elf_addresses(sandbox, daemon, fixed_program, mode):
    leaf = elf.symbol(fixed_program, "leaf").address
    offset = elf.file_offset(fixed_program, leaf)
    (code,) = (segment for segment in elf.load_segments(fixed_program) if segment.executable)
    code_end = code.offset + code.file_size
    assert offset != leaf
    cases = [
        (0, leaf, hex(leaf)),
        (RETURN_ADDRESS, leaf + 4, hex(leaf + 4)),
        (FILE_OFFSET, offset, hex(leaf)),
        (FILE_OFFSET | RETURN_ADDRESS, offset + 4, hex(leaf + 4)),
        # A call can be a segment's last instruction. What follows it is padding.
        (FILE_OFFSET | RETURN_ADDRESS, code_end, hex(code.address + code.file_size)),
        (FILE_OFFSET, code_end, "none"),
        (FILE_OFFSET, 1 << 30, "none"),
    ] * 200  # more than one request holds
    args = [str(number) for flags, address, _ in cases for number in (flags, address)]
    output = sandbox.run(ELF_ADDRESSES, mode, fixed_program, "addresses", *args)
    assert output.stdout.split() == [expected for _, _, expected in cases]


@both_modes
def test_each_stack_has_its_frames_elf_addresses(sandbox, daemon, fixed_program, mode):
    frames = [
        elf.symbol(fixed_program, "leaf").address,
        elf.symbol(fixed_program, "main").address + 14,
    ]
    offsets = [str(elf.file_offset(fixed_program, address)) for address in frames]
    output = sandbox.run(ELF_ADDRESSES, mode, fixed_program, "stacks", *offsets)
    assert [line.split() for line in output.lines] == [["none"], [hex(pc) for pc in frames]]


def test_kernel_answers_have_no_elf_addresses(sandbox, daemon):
    kallsyms = sandbox.dir / "kallsyms"
    kallsyms.write_text("ffffffff81000000 T first\nffffffff81000100 T second\n")
    output = sandbox.run(ELF_ADDRESSES, "mapped", kallsyms, "kernel", "0xffffffff81000010")
    assert output.lines == ["first"]


def global_names(*nm_args):
    lines = run("nm", "--defined-only", "--extern-only", *nm_args).lines
    return {words[2].split("@")[0] for words in map(str.split, lines) if len(words) == 3}


def test_the_libraries_export_the_header_and_nothing_else():
    declared = set(re.findall(r"^SYMD_API [^(]*?(\w+)\(", HEADER.read_text(), re.MULTILINE))
    assert "symd_open" in declared
    assert global_names("--dynamic", BUILD / "lib/libsymd.so") == declared | {"SYMD_1", "SYMD_2"}
    assert global_names(BUILD / "lib/libsymd.a") == declared


def test_the_shared_library_has_a_soname_and_needs_no_elf_library():
    dynamic = run("readelf", "--dynamic", BUILD / "lib/libsymd.so").stdout
    assert "soname: [libsymd.so.1]" in dynamic
    assert not re.search(r"libelf|libdw|libevent", dynamic)


@pytest.mark.parametrize("compiler", ["gcc -xc -std=c99", "g++ -xc++ -std=c++11"])
def test_the_manuals_example_links_with_the_archive_alone(sandbox, daemon, program, compiler):
    source = re.search(r"```c\n(.*?)```", (ROOT / "docs/c-api.md").read_text(), re.DOTALL)[1]
    example = sandbox.dir / "example"
    flags = ["-Wall", "-Werror", *([f"-fsanitize={SANITIZE}"] if SANITIZE else [])]
    run(
        *(*compiler.split(), *flags, "-I", HEADER.parent, "-"),
        *("-xnone", BUILD / "lib/libsymd.a", "-o", example),
        stdin=source,
    )
    address = elf.symbol(program, "leaf").address
    output = sandbox.run(example, program, f"{address:x}")
    assert re.fullmatch(r"leaf at /.*/main\.c:2\n", output.stdout)
