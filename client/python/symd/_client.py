"""Clients, modules and address spaces."""

import os
from array import array
from collections.abc import Iterable, Sequence
from ctypes import POINTER, byref, c_char_p, c_size_t, c_void_p, cast, sizeof
from pathlib import Path
from typing import Any, Self

from symd import _copy
from symd import _native as c
from symd._answers import Answers
from symd._records import Answer, RuleAnswer, Sample, Snapshot, Stack
from symd._session import Resource, Session

StrPath = str | os.PathLike[str]


def _flags(*pairs: tuple[bool, int]) -> int:
    return sum(flag for is_set, flag in pairs if is_set)


def _name_flags(demangle: bool, short_names: bool, lines: bool) -> int:
    return _flags((demangle, c.DEMANGLE), (short_names, c.SHORT_NAMES), (not lines, c.NO_LINES))


def _path_list(paths: Iterable[StrPath]) -> Any:
    if isinstance(paths, str):
        raise TypeError(f"expected a list of paths, not {paths!r}")
    strings = [*map(c.c_string, paths), None]
    return (c_char_p * len(strings))(*strings)


def _unwind(session: Session, samples: Any, count: int, flags: int, limit: int) -> list[Stack]:
    """The caller holds the lock."""
    options = c.UnwindOptions(sizeof(c.UnwindOptions), c.fitting(limit, 32), True, flags)
    stacks = c_void_p()
    args = samples, count, byref(options), session.result, byref(stacks)
    c.call(session.lib.symd_unwind_stacks, session.pointer, *args)
    return _copy.stacks(stacks, count)


class _Handle:
    def __init__(self, resource: Resource) -> None:
        self._session = resource.session
        self._resource: Resource | None = resource

    def _open(self) -> Resource:
        if self._resource is None:
            raise ValueError(f"the {type(self).__name__.lower()} is closed")
        return self._resource

    def close(self) -> None:
        """Later calls raise ValueError. Earlier results stay valid."""
        self._resource = None
        self._session.collect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Module(_Handle):
    """An executable, a shared library or a debug file. It takes addresses as its own tables give
    them; or offsets into the file, with `file_offsets`. With `return_addresses`, each answer is for
    the call just before the address."""

    @property
    def build_id(self) -> bytes:
        size = c_size_t()
        with self._session.locked():
            start = self._session.lib.symd_module_build_id(self._open().pointer, byref(size))
            return bytes(start[: size.value])

    def symbolize(
        self,
        addresses: Iterable[int],
        *,
        file_offsets: bool = False,
        return_addresses: bool = False,
        data: bool = False,
        demangle: bool = True,
        short_names: bool = False,
        lines: bool = True,
    ) -> Sequence[Answer]:
        """An answer for each address, in order. A few thousand at a time are fastest."""
        session, numbers, answers = self._session, array("Q", addresses), c_void_p()
        kind = _flags(
            (file_offsets, c.FILE_OFFSET), (return_addresses, c.RETURN_ADDRESS), (data, c.DATA)
        )
        flags = _name_flags(demangle, short_names, lines)
        with session.locked():
            batch = _copy.c_addresses(self._open().pointer, numbers, kind)
            args = batch, len(numbers), flags, session.result, byref(answers)
            c.call(session.lib.symd_symbolize, session.pointer, *args)
            return Answers(answers, len(numbers))

    def rules(
        self,
        addresses: Iterable[int],
        *,
        file_offsets: bool = False,
        return_addresses: bool = False,
    ) -> list[RuleAnswer]:
        """The unwind rule at each address."""
        session, numbers, answers = self._session, array("Q", addresses), c_void_p()
        kind = _flags((file_offsets, c.FILE_OFFSET), (return_addresses, c.RETURN_ADDRESS))
        with session.locked():
            batch = _copy.c_addresses(self._open().pointer, numbers, kind)
            args = batch, len(numbers), session.result, byref(answers)
            c.call(session.lib.symd_unwind_rules, session.pointer, *args)
            return _copy.rule_answers(answers, len(numbers))

    def list_rules(self) -> list[RuleAnswer]:
        """Every range that has an unwind rule, in ascending order."""
        session, answers, count = self._session, c_void_p(), c_size_t()
        with session.locked():
            args = session.result, byref(answers), byref(count)
            c.call(session.lib.symd_list_rules, self._open().pointer, *args)
            return _copy.rule_answers(answers, count.value)


class Space(_Handle):
    """What a process has mapped where. It takes runtime addresses."""

    def map(
        self,
        start: int,
        end: int,
        file_offset: int,
        module: Module | None,
        path: StrPath | None = None,
    ) -> None:
        """Adds code, as mmap() does. The space keeps the module, even if that is closed."""
        numbers = (c.fitting(number, 64) for number in (start, end, file_offset))
        mapping = c.Mapping(*numbers, path=c.c_string(path))
        if module and not (isinstance(module, Module) and module._session is self._session):
            raise ValueError(f"{module!r} is not a module of this client")
        with self._session.locked():
            space = self._open()
            if module:
                space.needs.add(needed := module._open())
                mapping.module = needed.pointer
            c.call(self._session.lib.symd_space_map, space.pointer, byref(mapping))

    def unmap(self, start: int, end: int) -> None:
        bounds = c.fitting(start, 64), c.fitting(end, 64)
        with self._session.locked():
            c.call(self._session.lib.symd_space_unmap, self._open().pointer, *bounds)

    def symbolize(
        self,
        addresses: Iterable[int],
        *,
        return_addresses: bool = False,
        demangle: bool = True,
        short_names: bool = False,
        lines: bool = True,
    ) -> Sequence[Answer]:
        """An address in no module's code has the status "unknown-module"."""
        session, numbers, answers = self._session, array("Q", addresses), c_void_p()
        batch = _copy.c_addresses(0, numbers, _flags((return_addresses, c.RETURN_ADDRESS)))
        flags = _name_flags(demangle, short_names, lines)
        with session.locked():
            args = batch, len(numbers), flags, session.result, byref(answers)
            c.call(session.lib.symd_space_symbolize, self._open().pointer, *args)
            return Answers(answers, len(numbers))

    def unwind(
        self,
        samples: Iterable[Sample],
        *,
        frame_limit: int = 0,
        demangle: bool = True,
        short_names: bool = False,
        lines: bool = True,
    ) -> list[Stack]:
        """A symbolized stack for each sample. A `frame_limit` of 0 stands for 1,024."""
        copies = [_copy.c_sample(sample) for sample in samples]
        batch = (c.Sample * len(copies))(*copies)
        flags = _name_flags(demangle, short_names, lines)
        with self._session.locked():
            space = self._open().pointer
            for sample in batch:
                sample.space = space
            return _unwind(self._session, batch, len(batch), flags, frame_limit)


class Client:
    """A connection to the daemon, which is started if need be. The options are those of
    `struct symd_options`. Closing it closes its modules and spaces."""

    def __init__(
        self,
        *,
        socket_path: StrPath | None = None,
        cache_dir: StrPath | None = None,
        daemon_path: StrPath | None = None,
        debug_dirs: Iterable[StrPath] = (),
        binaries: Iterable[StrPath] = (),
        sysroot: StrPath | None = None,
        server_url: str | None = None,
        server_token: str | None = None,
        timeout_ms: int = 0,
        start: bool = True,
        mapped: bool = True,
        side_files: bool = True,
        local_fallback: bool = False,
    ) -> None:
        options = c.Options(
            size=sizeof(c.Options),
            flags=_flags(
                (not start, c.NO_START),
                (not mapped, c.NO_MAP),
                (not side_files, c.NO_SIDE_FILES),
                (local_fallback, c.LOCAL_FALLBACK),
            ),
            timeout_ms=c.fitting(timeout_ms, 32),
            socket_path=c.c_string(socket_path),
            cache_dir=c.c_string(cache_dir),
            daemon_path=c.c_string(daemon_path),
            debug_dirs=_path_list(debug_dirs),
            sysroot=c.c_string(sysroot),
            server_url=c.c_string(server_url),
            server_token=c.c_string(server_token),
            binaries=_path_list(binaries),
        )
        self._session = Session(options)
        self._lib = self._session.lib
        #: What the user has asked for that the daemon will not do. Show it to them.
        self.warning = _copy.text(self._lib.symd_warning(self._session.pointer))

    def open(self, path: StrPath) -> Module:
        """An ELF file or a Breakpad symbol file."""
        return self._module(self._lib.symd_module_open, c.c_string(os.fspath(path)), 0)

    def open_fd(self, fd: int, path: StrPath | None = None) -> Module:
        """The module keeps a duplicate of `fd`. `path` says where its side files are."""
        return self._module(self._lib.symd_module_open_fd, c.fitting(fd, 31), c.c_string(path), 0)

    def open_build_id(self, build_id: bytes | str) -> Module:
        """By bytes or hex. If the daemon cannot find it, its answers are "unknown-module"."""
        data = bytes.fromhex(build_id) if isinstance(build_id, str) else bytes(memoryview(build_id))
        return self._module(self._lib.symd_module_open_build_id, data, len(data))

    def new_space(self, machine: int = 0) -> Space:
        """An empty space for that ELF e_machine; 0 is this program's own."""
        return self._space(self._lib.symd_space_new, machine)

    def open_process(self, pid: int) -> Space:
        """What a running process has mapped now. It is not stopped."""
        return self._space(self._lib.symd_space_of_process, pid)

    def read_core(
        self,
        path: StrPath,
        *,
        executable: StrPath | None = None,
        frame_limit: int = 0,
        demangle: bool = True,
        short_names: bool = False,
        lines: bool = True,
    ) -> Snapshot:
        """Every thread's stack, from an uncompressed core file or minidump."""
        options = c.CoreOptions(sizeof(c.CoreOptions), c.c_string(executable))
        with Path(path).open("rb") as core:
            taken = self._snapshot(self._lib.symd_snapshot_of_core, core.fileno(), byref(options))
        return self._report(taken, _name_flags(demangle, short_names, lines), frame_limit)

    def read_process(
        self,
        pid: int,
        *,
        frame_limit: int = 0,
        demangle: bool = True,
        short_names: bool = False,
        lines: bool = True,
    ) -> Snapshot:
        """Every thread's stack, from another process, which is stopped while they are copied."""
        taken = self._snapshot(self._lib.symd_snapshot_of_process, c.fitting(pid, 32))
        return self._report(taken, _name_flags(demangle, short_names, lines), frame_limit)

    def close(self) -> None:
        """Later calls raise ValueError. Earlier results stay valid."""
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _module(self, new: Any, *args: Any) -> Module:
        return Module(self._session.create(new, self._lib.symd_module_close, *args))

    def _space(self, new: Any, number: int) -> Space:
        return Space(self._session.create(new, self._lib.symd_space_free, c.fitting(number, 32)))

    def _snapshot(self, new: Any, *args: Any) -> _Handle:
        return _Handle(self._session.create(new, self._lib.symd_snapshot_free, *args))

    def _report(self, snapshot: _Handle, flags: int, frame_limit: int) -> Snapshot:
        with snapshot, self._session.locked():
            taken = cast(snapshot._open().pointer, POINTER(c.Snapshot))[0]
            stacks = _unwind(self._session, taken.samples, taken.thread_count, flags, frame_limit)
            return _copy.snapshot(taken, stacks)
