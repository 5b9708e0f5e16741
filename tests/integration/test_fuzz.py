"""The fuzz targets on their seeds and on all that they have found; and lack of memory in lib/."""

import pytest

from support.inputs import build
from support.paths import BUILD
from support.seeds import FUZZ, TARGETS, write_seeds


@pytest.mark.parametrize("target", TARGETS)
def test_a_target_survives_its_seeds_and_findings(sandbox, daemon, target):
    inputs = write_seeds(target, sandbox.dir / "seeds")
    output = sandbox.run(BUILD / "fuzz" / target, *inputs)
    assert output.stderr.count("Running: ") == len(inputs)


LINK = "-O2 -g -shared -fPIC -nostdlib -Wl,--build-id module.c"
OTHER = "-Douter=second -Dwith_frame_pointer=third -Dcounter=fourth"


@pytest.mark.parametrize(
    ("threads", "script", "side_files"),
    [
        (1, f"g++ {LINK} -o module", []),
        (2, f"gcc -O2 -g -fPIC {OTHER} -c module.c; gcc -gz module.o {LINK} -o module", []),
        (1, "gcc -O2 -g -c module.c -o module", []),
        (1, f"gcc -gsplit-dwarf {LINK} -o module; mv *.dwo dwo", ["dwo"]),
        (
            1,
            f"gcc {LINK} -o debug; cp debug twin; strip debug -o module; dwz -m dwz debug twin",
            ["debug", "dwz"],
        ),
    ],
    ids=["C++", "compressed, on two threads", "relocatable", "split", "debug and dwz files"],
)
def test_each_allocation_may_fail(sandbox, threads, script, side_files):
    folder = build(script, "fuzz", tools=["gcc", "g++", "dwz"])
    output = sandbox.run(
        BUILD / "tests/starve", threads, "module", *side_files, cwd=folder, status=None
    )
    assert output.status == 0, output.stdout + output.stderr
    assert int(output.lines[-1].split()[0]) > 50


def test_an_xz_file_cut_inside_its_header_is_called_cut_short(symctl):
    path = FUZZ / "found/elf/xz-header-cut-short"
    assert "damaged or cut short" in symctl("info", path, status=1).stderr
