"""What `cmake --install` and the Debian package give, used from outside the checkout."""

import os
import re
import shutil
from pathlib import Path

import pytest

from support.paths import BUILD, ROOT
from support.process import need, run
from support.samples import LINE, sample

USER = r"""
#include <stdio.h>
#include <stdlib.h>
#include <symd.h>

int main(int argc, char **argv)
{
	struct symd *symd;
	struct symd_error err;
	struct symd_address address = {.address = strtoull(argv[argc - 1], NULL, 0)};
	const struct symd_answer *answer;
	if (symd_open(NULL, &symd, &err) || symd_module_open(symd, argv[1], 0, &address.module, &err) ||
		symd_symbolize(symd, &address, 1, 0, symd_result_new(), &answer, &err))
		return fputs(err.message, stderr), 1;
	printf("%s:%u\n", answer->frames[0].function, answer->frames[0].line);
}
"""

PROJECT = """
cmake_minimum_required(VERSION 3.16)
project(user C)
find_package(symd 0.1 REQUIRED)
add_executable(shared user.c)
target_link_libraries(shared symd::symd)
add_executable(static user.c)
target_link_libraries(static symd::static)
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("install") / "a prefix"
    run("cmake", "--install", BUILD, "--prefix", prefix)
    return prefix


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    need("dpkg-shlibdeps", "file")
    folder = tmp_path_factory.mktemp("package")
    run("cpack", "-B", folder, cwd=BUILD)
    (path,) = folder.glob("symd_*.deb")
    run("dpkg-deb", "--extract", path, folder / "root")
    return path


@pytest.fixture(params=["installed", "package"])
def prefix(request):
    path = request.getfixturevalue(request.param)
    return path if path.is_dir() else path.parent / "root/usr"


def check_user(sandbox, program, **env):
    """The program has to find the daemon and start it."""
    output = sandbox.run(program, sample().path, sample().address, cwd=sandbox.dir, env=env)
    assert output.stdout == f"first:{LINE}\n"
    sandbox.symctl("stop")


def test_symctl_starts_its_own_daemon_which_finds_its_helper(sandbox, prefix):
    module = sample()
    output = sandbox.run(prefix / "bin/symctl", "lookup", module.path, hex(module.address), cwd="/")
    assert re.search(rf"first at .*first\.c:{LINE}", output.stdout)
    pid = sandbox.symctl.json("status")["pid"]
    assert Path(f"/proc/{pid}/exe").readlink() == prefix / "bin/symd"


def test_a_program_builds_through_pkg_config(sandbox, prefix):
    (sandbox.dir / "user.c").write_text(USER)
    (description,) = prefix.rglob("symd.pc")
    script = 'eval "gcc -Wall -Werror user.c $(pkg-config --cflags --libs symd) -o user"'
    run(
        "sh",
        "-c",
        script,
        cwd=sandbox.dir,
        env=os.environ | {"PKG_CONFIG_PATH": description.parent},
    )
    check_user(sandbox, sandbox.dir / "user", LD_LIBRARY_PATH=str(description.parents[1]))


def test_a_program_builds_through_find_package(sandbox, prefix):
    (sandbox.dir / "user.c").write_text(USER)
    (sandbox.dir / "CMakeLists.txt").write_text(PROJECT)
    run("cmake", "-GNinja", "-Bout", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=sandbox.dir)
    run("cmake", "--build", "out", cwd=sandbox.dir)
    check_user(sandbox, sandbox.dir / "out/shared")
    check_user(sandbox, sandbox.dir / "out/static", PATH=f":out:{prefix}/bin")


def test_the_library_is_versioned_and_exports_only_its_api(installed):
    (library,) = installed.rglob("libsymd.so.1")
    assert "soname: [libsymd.so.1]" in run("readelf", "--dynamic", library).stdout
    listing = run("nm", "--dynamic", "--defined-only", library).stdout
    exported = set(re.findall(r" [^A] (\w+)", listing))
    header = (installed / "include/symd.h").read_text()
    assert exported == set(re.findall(r"^SYMD_API [^(]*?(\w+)\(", header, re.MULTILINE))


def test_only_the_indexer_links_an_elf_library(installed):
    for program in [*installed.glob("bin/*"), *installed.rglob("libsymd.so.1")]:
        assert not re.search(r"lib(elf|dw)\b", run("readelf", "--dynamic", program).stdout)


def test_the_protocol_and_the_manual_pages_are_installed(installed):
    proto = (installed / "share/symd/symd.proto").read_bytes()
    assert proto == (ROOT / "proto/symd.proto").read_bytes()
    need("mandoc")
    pages = list(installed.glob("share/man/man?/*"))
    assert installed / "share/man/man8/symd.8" in pages
    run("mandoc", "-Tlint", "-Werror", *pages)


def test_the_package_depends_on_the_libraries_that_it_loads(package):
    depends = run("dpkg-deb", "--field", package, "Depends").stdout
    named = {entry.split()[0] for entry in depends.split(",")}
    needed = set()
    for path in (package.parent / "root").rglob("*"):
        if path.is_file() and path.read_bytes()[:4] == b"\x7fELF":
            needed |= set(re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", path).stdout))
    owners = run("dpkg-query", "--search", *(f"*-linux-gnu/{name}" for name in needed)).lines
    assert named == {line.split(":")[0] for line in owners if "-cross" not in line}

    unit = (package.parent / "root/usr/lib/systemd/system/symd.service").read_text()
    assert 'ExecStart="/usr/bin/symd"' in unit


def test_lintian_finds_no_error_in_the_package(package):
    need("lintian")
    run("lintian", "--fail-on=error", package, timeout_s=500)


def test_the_installed_manual_has_no_dead_links(prefix):
    pages = list(prefix.glob("share/doc/symd/*.md"))
    assert len(pages) == len(list(ROOT.glob("docs/*.md")))
    for page in pages:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert anchor in anchors, (page.name, path, anchor)


def test_missing_libraries_are_named_with_their_packages(tmp_path):
    hidden = os.environ | {"PKG_CONFIG_LIBDIR": str(tmp_path)}
    failed = run("cmake", "-GNinja", "-S", ROOT, "-B", tmp_path, env=hidden, status=1)
    assert "libdw (libdw-dev)" in failed.stderr
    assert "nettle (nettle-dev)" in failed.stderr


@pytest.mark.parametrize("command", ["run", "build", "test", "lint", "bench", "fuzz", "fleet"])
def test_help_installs_and_builds_nothing(tmp_path, command):
    shutil.copy(ROOT / "dev", tmp_path)
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    trace = run("bash", "-x", tmp_path / "dev", command, "--help")
    assert trace.stdout.startswith("usage: ./dev")
    assert not re.search("need_|cmake --", trace.stderr)


@pytest.mark.parametrize("manager", ["system", "user"])
def test_systemd_finds_no_fault_with_the_units(sandbox, installed, manager):
    need("systemd-analyze")
    units = shutil.copytree(installed / "lib/systemd" / manager, sandbox.dir / "units")
    verify = ["systemd-analyze", f"--{manager}", "verify", "--man=no", "--recursive-errors=no"]
    env = {"XDG_RUNTIME_DIR": str(sandbox.dir)}
    output = sandbox.run(*verify, *units.glob("symd*.s*"), env=env)
    assert "symd" not in output.stdout + output.stderr


def system_calls(names):
    """Expands systemd's groups, such as @basic-io."""
    calls = {name for name in names if not name.startswith("@")}
    for group in set(names) - calls:
        listing = run("systemd-analyze", "syscall-filter", group).stdout
        calls |= system_calls(re.findall(r"^ +([@\w-]+)$", listing, re.MULTILINE))
    return calls


def test_the_system_unit_allows_each_call_that_the_daemon_makes(sandbox, installed):
    need("systemd-analyze", "strace")
    unit = (installed / "lib/systemd/system/symd.service").read_text()
    allowed = set()
    for denies, names in re.findall(r"^SystemCallFilter=(~?)(.*)", unit, re.MULTILINE):
        calls = system_calls(names.split())
        allowed = allowed - calls if denies else allowed | calls

    trace = sandbox.dir / "trace"
    daemon = sandbox.start_daemon(wrapper=["strace", "-f", "-o", trace])
    sample().check(sandbox.symctl.lookup(sample().path, [sample().address])[0])
    for command in (["cache", "verify"], ["cache", "evict", "--all"], ["stop"]):
        sandbox.symctl(*command)
    daemon.process.wait(30)
    made = set(re.findall(r"^\d+ +(\w+)\(", trace.read_text(), re.MULTILINE))
    assert "seccomp" in made
    assert not made - allowed


def test_the_system_unit_is_well_confined(installed):
    need("systemd-analyze")
    unit = installed / "lib/systemd/system/symd.service"
    report = run("systemd-analyze", "security", "--offline=true", unit).stdout
    assert float(re.search(r"exposure level for symd.service: ([\d.]+)", report)[1]) <= 1.5
