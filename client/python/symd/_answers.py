"""The answers of a batch. They come by the thousand, so they are copied from libsymd and read a
column at a time, in loops that run in C."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from ctypes import POINTER, c_char, c_char_p, c_void_p, cast, sizeof, string_at
from functools import cache, cached_property
from itertools import islice, repeat
from typing import Any, overload

from symd import _native as c
from symd._records import Answer, Frame


@cache
def status_name(number: int) -> str:
    return str(c.library().symd_status_name(number), "ascii")


def _columns(layout: Any, data: bytes) -> Iterator[memoryview]:
    """For each field, its values in an array of structs. Pointers come as numbers."""
    for name, kind in layout._fields_:
        size = sizeof(kind)
        words = memoryview(data).cast("I" if size == 4 else "Q")
        yield words[getattr(layout, name).offset // size :: sizeof(layout) // size]


def _read_strings(*columns: memoryview) -> dict[int, str | None]:
    """By their pointers. A batch repeats its strings, so each is read once."""
    pointers = array("L", set[int]().union(*columns) - {0})
    strings: Any = cast(pointers.buffer_info()[0], POINTER(c_char_p))
    texts = map(bytes.decode, strings[: len(pointers)], repeat("utf-8"), repeat("surrogateescape"))
    known: dict[int, str | None] = dict(zip(pointers, texts, strict=True))
    known[0] = None
    return known


def _rows(record: Any, *columns: Iterable[Any]) -> Iterator[Any]:
    """As the record's own constructor would give, which is Python and takes twice as long."""
    return map(tuple.__new__, repeat(record), zip(*columns, strict=True))


class Answers(Sequence[Answer]):
    """A loop makes each answer as it comes to it, which spares memory and the garbage collector.
    An index makes them all, once."""

    def __init__(self, start: Any, count: int) -> None:
        self._answers = list(_columns(c.Answer, string_at(start, count * sizeof(c.Answer))))
        places, counts, _, names, _, _, reasons = self._answers

        memory: Any = cast(c_void_p(0), POINTER(c_char))
        size = sizeof(c.Frame)
        frames = [memory[at : at + n * size] for at, n in zip(places, counts, strict=True)]
        self._frames = list(_columns(c.Frame, b"".join(frames)))
        self._strings = _read_strings(names, reasons, *self._frames[:2])

    def __iter__(self) -> Iterator[Answer]:
        text = self._strings.__getitem__
        functions, files, *numbers = self._frames
        frames = _rows(Frame, map(text, functions), map(text, files), *numbers)
        _, counts, statuses, names, starts, sizes, reasons = self._answers
        runs: Any = map(islice, repeat(frames), counts)
        rest = map(status_name, statuses), map(text, names), starts, sizes, map(text, reasons)
        return _rows(Answer, map(tuple, runs), *rest)

    @cached_property
    def _all(self) -> list[Answer]:
        return list(self)

    def __len__(self) -> int:
        return len(self._answers[0])

    @overload
    def __getitem__(self, index: int) -> Answer: ...
    @overload
    def __getitem__(self, index: slice) -> list[Answer]: ...
    def __getitem__(self, index: int | slice) -> Answer | list[Answer]:
        return self._all[index]

    def __eq__(self, other: object) -> bool:
        return self._all == other

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self._all,)

    def __repr__(self) -> str:
        return repr(self._all)
