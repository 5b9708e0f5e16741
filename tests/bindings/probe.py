"""Prints what the Python binding answers. test_bindings.py has the commands and the format."""

import copy
import errno
import gc
import struct
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import symd


def numbers(words: Iterable[str]) -> list[int]:
    return [int(word) for word in words]


def print_frames(answer: symd.Answer) -> None:
    for frame in answer.frames:
        print("frame", frame.function or "", frame.file or "", frame.line, frame.column)


def print_answers(answers: Sequence[symd.Answer]) -> None:
    for answer in answers:
        print_frames(answer)
        print("answer", answer.status, answer.symbol_name or "", answer.symbol_start)


def print_stack(stack: symd.Stack) -> None:
    for frame in stack.frames:
        print_frames(frame.answer)
        print("pc", frame.pc, frame.found_by, frame.path or "")
    print("stop", stack.stop)


def print_snapshot(snapshot: symd.Snapshot) -> None:
    print("process", snapshot.pid, snapshot.signal, snapshot.fault_addr or 0)
    for module in snapshot.modules:
        print("module", module.path, module.build_id.hex(), module.start)
    for thread in snapshot.threads:
        print("thread", thread.tid, int(thread.crashed))
        print_stack(thread.stack)


def lookup(client: symd.Client, path: str, *addresses: str) -> None:
    with Path(path).open("rb") as file:
        modules = [client.open(path), client.open_fd(file.fileno())]
    modules.append(client.open_build_id(modules[0].build_id))
    batches = [module.symbolize(numbers(addresses)) for module in modules]
    assert modules[0].symbolize([]) == []
    client.close()
    for answers in batches:
        print_answers(answers)


def rules(client: symd.Client, path: str) -> None:
    module = client.open(path)
    listed = module.list_rules()
    for answer in listed + module.rules(answer.start for answer in listed):
        rule = answer.rule
        assert rule
        cfa = f"{symd.register_name(rule.machine, rule.cfa.column)}{rule.cfa.operand:+}"
        cfa = "expression" if rule.cfa.expression else cfa
        print("rule", answer.start, answer.end, cfa, len(rule.registers))


def process(client: symd.Client, pid: str, *addresses: str) -> None:
    with client.open_process(int(pid)) as space:
        assert space.symbolize([]) == []
        print_answers(space.symbolize(numbers(addresses), return_addresses=True))


def mapped(client: symd.Client, path: str, *words: str) -> None:
    start, end, offset, address = numbers(words)
    space = client.new_space()
    with client.open(path) as module:
        space.map(start, end, offset, module, path)
    print_answers(space.symbolize([address]))
    space.unmap(start, end)
    print_answers(space.symbolize([address]))


def unwind(client: symd.Client, pid: str, path: str, stack_addr: str, *words: str) -> None:
    mask, *values = numbers(words)
    registers = symd.Registers.from_perf(mask, struct.pack(f"{len(values)}Q", *values))
    sample = symd.Sample(registers, int(stack_addr), Path(path).read_bytes())
    for stack in client.open_process(int(pid)).unwind([sample, sample]):
        print_stack(stack)


def core(client: symd.Client, path: str) -> None:
    print_snapshot(client.read_core(path))


def stack(client: symd.Client, pid: str) -> None:
    print_snapshot(client.read_process(int(pid)))


def raises(kind: type[Exception], work: Callable[[], object]) -> Exception:
    try:
        work()
    except kind as error:
        return error
    raise AssertionError(f"no {kind}")


def misuse(client: symd.Client, path: str, address: str) -> None:
    batch = [int(address)] * 100
    module, space = client.open(path), client.new_space()
    expected = module.symbolize(batch)
    missing = raises(symd.Error, lambda: client.open(f"{path}.missing"))
    assert missing.args[0] == errno.ENOENT
    raises(ValueError, lambda: client.open(f"{path}\0"))
    raises(OverflowError, lambda: module.symbolize([-1]))
    raises(OverflowError, lambda: client.open_process(2**32 + 1))
    raises(TypeError, lambda: copy.deepcopy(module))
    raises(ValueError, lambda: space.map(0, 1, 0, symd.Client().open(path)))
    module.close()
    module.close()
    raises(ValueError, lambda: module.symbolize(batch))
    raises(ValueError, lambda: space.map(0, 1, 0, module))

    orphan = symd.Client(mapped=False).open(path)
    gc.collect()
    assert orphan.symbolize(batch) == expected

    def work(number: int) -> None:
        with suppress(ValueError):
            assert client.open(path).symbolize(batch) == expected
        if number == 40:
            client.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(60)))
    raises(ValueError, lambda: space.symbolize(batch))
    space.close()
    print_answers(expected[:1])


if __name__ == "__main__":
    with symd.Client() as opened:
        globals()[sys.argv[1]](opened, *sys.argv[2:])
