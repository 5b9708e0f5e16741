"""Owns what libsymd has allocated, so that no order of calls, closes and collections is unsafe.

A pointer is read, used and freed only under its session's lock. A finalizer can run in any thread,
in the midst of any call, so it only queues its pointer for the next holder of the lock.
"""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import byref, c_void_p
from threading import Lock
from typing import Any, NoReturn

from symd import _native as c


class Session:
    """A `struct symd`, and the one result that its calls reuse."""

    def __init__(self, options: Any) -> None:
        self.pointer = c_void_p()
        self.dropped: deque[int] = deque()
        self._lock = Lock()
        self._owned: dict[int, Callable[[int], None]] = {}
        self.lib = c.library()
        c.call(self.lib.symd_open, byref(options), byref(self.pointer))
        self.result = self.lib.symd_result_new()
        if not self.result:
            raise MemoryError
        self._owned[self.result] = self.lib.symd_result_free

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self._lock:
            if not self.pointer:
                raise ValueError("the client is closed")
            self._free_dropped()
            yield

    def create(self, new: Any, free: Callable[[int], None], *args: Any) -> "Resource":
        pointer = c_void_p()
        with self.locked():
            c.call(new, self.pointer, *args, byref(pointer))
            assert pointer.value
            self._owned[pointer.value] = free
            return Resource(self, pointer.value)

    def collect(self) -> None:
        with self._lock:
            self._free_dropped()

    def _free_dropped(self) -> None:
        while self.pointer and self.dropped:
            pointer = self.dropped.popleft()
            self._owned.pop(pointer)(pointer)

    def close(self) -> None:
        with self._lock:
            client, self.pointer = self.pointer, c_void_p()
            while self._owned:
                pointer, free = self._owned.popitem()
                free(pointer)
            if client:
                self.lib.symd_close(client)

    __del__ = close

    def __reduce__(self) -> NoReturn:
        raise TypeError("symd's clients, modules and spaces cannot be copied or pickled")


class Resource:
    """Something of a session, which is freed once nothing refers to it."""

    def __init__(self, session: Session, pointer: int) -> None:
        self.session = session
        self.pointer = pointer
        self.needs: set[Resource] = set()

    def __del__(self) -> None:
        self.session.dropped.append(self.pointer)

    def __reduce__(self) -> NoReturn:
        self.session.__reduce__()
