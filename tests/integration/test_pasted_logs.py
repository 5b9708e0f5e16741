"""symctl filter, on the frames of other programs' logs. Addresses come from objdump and readelf,
and the answers from the source."""

import json
import re
import shutil
from pathlib import Path

import pytest

from support import elf
from support.inputs import build, compile_program
from support.process import run
from support.stacks import waiting

# The fault is the first instruction of its line, and the call the last of its.
TILL = """#include <stdio.h>
#include <unistd.h>
void ring_up(void) {
    __asm__("nop");
    __builtin_trap();
}
void check_out(void) {
    ring_up();
    __asm__("nop");
}
int main(void) { puts("ready"); fflush(stdout); return read(0, &(char){0}, 1) < 0; }
"""
AT_FAULT, AT_CALL = ("ring_up", "5"), ("check_out", "8")
LINKS = ["-fuse-ld=lld", "-no-pie"]
PREFIXES = ["", "Dec 31 07:00:01 box app[12]: ", "12-31 07:00:01.123  12  12 F DEBUG   : "]


def after(program, function, mnemonic):
    """The address of the instruction after the first of that kind."""
    listing = run("objdump", "-d", "--no-show-raw-insn", f"--disassemble={function}", program)
    return int(re.search(rf"\t{mnemonic}.*\n *(\w+):", listing.stdout)[1], 16)


def frames(text):
    return re.findall(r" (\w+) at \S*\.c:(\d+)", text)


class Till:
    def __init__(self, link):
        self.path = compile_program(
            {"till.c": TILL}, flags=f"-O0 -g -Wl,--build-id {link}", compiler="clang-22"
        )
        self.fault = after(self.path, "ring_up", "nop")
        self.call = after(self.path, "check_out", "call")
        self.segments = elf.load_segments(self.path)
        self.base = self.segments[0].address
        self.bias = 0 if self.base else 0x55A935C79000

    def dmesg(self, with_offset):
        code = next(s for s in reversed(self.segments) if s.address <= self.fault)
        start = code.address & ~0xFFF
        size = (code.address + code.file_size + 0xFFF & ~0xFFF) - start
        offset = f"{elf.file_offset(self.path, self.fault):x}," if with_offset else ""
        return (
            f"[ 1.5] program[29]: segfault at 0 ip {self.bias + self.fault:016x} sp 00007ffebcb348"
            f"60 error 4 in program[{offset}{self.bias + start:x}+{size:x}] likely on CPU 1"
        )

    def logs(self):
        """Each has the fault and then the call."""
        fault, call = self.fault - self.base, self.call - self.base
        tombstone = "  #{:02} pc {:016x}  /data/app/base.apk!libx.so (offset 0x10) (BuildId: {})"
        return [
            [
                tombstone.format(n, at, elf.build_id(self.path))
                for n, at in enumerate([self.fault, self.call - 1])
            ],
            [
                f"#0  {self.bias + self.fault:#018x} n/a (program + {fault:#x})",
                f"#11 {self.bias + self.call:#018x} check_out (program + {call:#x})",
            ],
            ["Native frames: (J=compiled)", f"C  [program+{fault:#x}]", f"V  [program+{call:#x}]"],
            [f" 0  program + {fault:#x}", "    Found by: given", f"10  program + {call:#x}"],
        ]


@pytest.fixture(scope="module")
def till():
    return Till(LINKS[0])


@pytest.mark.parametrize("link", LINKS)
def test_each_kind_gets_its_line_behind_any_prefix(symctl, link):
    till = Till(link)
    lines = [line for log in till.logs() for line in log] + [till.dmesg(True), till.dmesg(False)]
    log = "\ufeff" + "\r\n".join(prefix + line for prefix in PREFIXES for line in lines)
    output = symctl("filter", "--binary", till.path, stdin=log)
    assert frames(output.stdout) == ([AT_FAULT, AT_CALL] * 4 + [AT_FAULT] * 2) * len(PREFIXES)
    assert re.sub(r" \w+ at /[^\r]*", "", output.stdout) == log
    assert not output.stderr
    from_web = symctl("filter", "--binary", till.path, stdin=log.replace(" ", "\u00a0"))
    assert frames(from_web.stdout) == frames(output.stdout)


def test_json_stays_json(symctl, till):
    sanitizer = f'#0 0x1 ({till.path}+{till.fault:#x}) "é😀" \\'
    records = [{"log": f"{line}\n", "n": [1, None]} for log in till.logs() for line in log]
    records.append({"trace": "\n".join([sanitizer, *till.logs()[1]]), "other": "é"})
    log = "".join(json.dumps(record) + "\n" for record in records)
    got = [json.loads(line) for line in symctl("filter", "--binary", till.path, stdin=log).lines]
    assert frames("".join(record["log"] for record in got[:-1])) == [AT_FAULT, AT_CALL] * 4
    assert re.match(r'#0 0x1 in ring_up \S*till.c:5\S* "é😀" \\\n', got[-1]["trace"])
    assert frames(got[-1]["trace"]) == [AT_FAULT, AT_CALL]

    spread = symctl("filter", "--binary", till.path, stdin=json.dumps(till.logs()[1], indent=1))
    assert frames("\n".join(json.loads(spread.stdout))) == [AT_FAULT, AT_CALL]


def test_systemd_lists_build_ids_before_its_frames(symctl, till):
    symctl.lookup(till.path, [till.fault])
    log = [f"Module program with build-id {elf.build_id(till.path)}", *till.logs()[1]]
    log += ["Process 2 (program) of user 0 dumped core.", till.logs()[1][0]]
    assert frames(symctl("filter", stdin="\n".join(log)).stdout) == [AT_FAULT, AT_CALL]


def test_frames_without_an_answer_are_counted(symctl, till):
    left = [
        "#0  0x1000 n/a (missing.so + 0x10)",
        "#1  0x1000 n/a (program + 0x10)",
        f"#2  0x1000 main (program + {till.call:#x})",
        "    @     0x55678615d38b (unknown)",
    ]
    output = symctl("filter", "--binary", till.path, stdin="\n".join([*left, till.logs()[1][1]]))
    assert output.lines[:4] == left
    assert frames(output.stdout) == [AT_CALL]
    assert re.search(
        r"left 4 of 5 frames: 1 without a file.*1 without a symbol.*--maps.*1 of another build",
        output.stderr,
    )


def test_runtime_addresses_go_by_the_mappings(sandbox, symctl, till):
    with waiting(till.path) as child:
        maps = Path(f"/proc/{child.pid}/maps").read_text()
        bias = int(re.search(rf"^(\w+)-.*{till.path}", maps, re.M)[1], 16)
        fault, call = bias + till.fault, bias + till.call
        log = (
            f"PC: @     {fault:#x} (unknown)\n    @     {fault:#x}   64  (unknown)\n"
            f"    @     {call:#x} (unknown)\n 1# 0x{call:016X} in ./app\n"
            f"#0  {fault:#018x} in ?? ()\nC  [program+{till.fault:#x}]\n    @ 0x10 (unknown)\n"
        )
        live = symctl("filter", "--pid", child.pid, stdin=log)
    assert frames(live.stdout) == [AT_FAULT, AT_FAULT, AT_CALL, AT_CALL, AT_FAULT, AT_FAULT]
    assert "1 in no mapped file" in live.stderr

    saved = sandbox.dir / "maps"
    saved.write_text("\ufeff" + maps.replace("\n", "\r\n").rstrip())
    assert symctl("filter", "--maps", saved, stdin=log).stdout == live.stdout
    refused = symctl("filter", "--maps", till.path.parent / "till.c", stdin=log, status=1)
    assert refused.stdout == log
    assert "/proc/PID/maps" in refused.stderr


KERNEL = """void ring_up(void) {
    __asm__("nop");
    __builtin_trap();
}
void check_out(void) {
    ring_up();
    __asm__("nop");
}
void _text(void) {}
"""


@pytest.mark.parametrize("how", ["named", "sought"])
def test_an_oops_gets_lines_in_the_kernel_and_its_modules(sandbox, symctl, how):
    folder = build(
        "gcc -g -static -nostdlib -Wl,-e,_text k.c -o vmlinux; gcc -g -c m.c -o my-driver.ko",
        {"k.c": KERNEL, "m.c": "\n" * 10 + KERNEL},
    )
    image, module = folder / "vmlinux", folder / "my-driver.ko"
    options = ["--vmlinux", image, "--binary", module]
    if how == "sought":
        store = sandbox.dir / "store"
        for file, place in (image, "boot/vmlinux-1.2"), (module, "lib/modules/1.2/a/my-driver.ko"):
            (store / place).parent.mkdir(parents=True)
            shutil.copy(file, store / place)
        options = ["--debug-dir", store]

    def word(name, mnemonic, more=0):
        symbol = elf.symbol(image, name)
        return f"{name}+{after(image, name, mnemonic) - symbol.address:#x}/{symbol.size + more:#x}"

    fault, call = word("ring_up", "nop"), word("check_out", "call")
    oops = [
        "CPU: 0 PID: 1 Comm: a b Tainted: G           O      1.2 #1 SMP",
        f"RIP: 0010:{fault} [my_driver]",
        " <TASK>",
        f" ? {call}",
        f" {word('check_out', 'call', 0x100)}",
        " unheard_of+0x1/0x10 [other]",
        f" [<ffffffff81000000>] {call} [my_driver]",
        f"pc : {fault}",
        f" {fault}",
    ]
    output = symctl("filter", *options, stdin="".join(f"[  12.3] {line}\r\n" for line in oops))
    assert frames(output.stdout) == [
        ("ring_up", "13"),
        ("check_out", "6"),
        ("check_out", "16"),
        *[("ring_up", "3")] * 2,
    ]
    assert re.search("left 2 of 7 frames: 1 without a file.*1 of another build", output.stderr)
