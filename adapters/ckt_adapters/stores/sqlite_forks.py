"""Keeping SQLite safe across a fork.

A child inherits SQLite's note that the process holds the file's locks, but not the locks. Every
connection that it then opens takes none, so other processes delete the WAL that it writes to. Our
own connections are therefore closed for the moment of a fork. The host's cannot be, and a child
that has inherited one is refused.
"""

import os
import sqlite3
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TypeAlias

from ckt_engine.errors import StoreError

File: TypeAlias = tuple[int, int]
"""A device and an inode."""

FORK_PATIENCE = 15.0
"""Seconds that a fork waits for calls under way. After that, its child is refused."""


class Connections:
    """Connections to one file, each lent to one thread at a time, and a lock for writers."""

    def __init__(self, connect: Callable[[], sqlite3.Connection]) -> None:
        self._connect = connect
        self._idle: list[sqlite3.Connection] = []
        self.writing = threading.Lock()
        with _gate.changed:
            _gate.pools.add(self)

    @contextmanager
    def lent(self) -> Iterator[sqlite3.Connection]:
        with _gate.passed():
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = self._connect()
            try:
                yield connection
            finally:
                self._idle.append(connection)

    def close(self) -> None:
        with _gate.passed():
            self.close_idle()

    def close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()


class _Gate:
    """Lets a fork happen only while no connection of ours is open."""

    def __init__(self) -> None:
        self.pools: weakref.WeakSet[Connections] = weakref.WeakSet()
        self.inherited: set[File] = set()
        self._open()

    @contextmanager
    def passed(self) -> Iterator[None]:
        with self.changed:
            self.changed.wait_for(lambda: not self._forks)
            self._inside += 1
        try:
            yield
        finally:
            with self.changed:
                self._inside -= 1
                if self._forks:
                    self.changed.notify_all()

    def before_fork(self) -> None:
        self.changed.acquire()
        self._forks += 1
        self.changed.wait_for(lambda: not self._inside, FORK_PATIENCE)
        for pool in self.pools:
            pool.close_idle()

    def after_in_parent(self) -> None:
        self._forks -= 1
        self.changed.notify_all()
        self.changed.release()

    def after_in_child(self) -> None:
        self._open()
        self.inherited = set(_open_files().values())
        for pool in self.pools:
            pool.writing = threading.Lock()

    def _open(self) -> None:
        self.checked: set[File | None] = set()
        self.changed, self._inside, self._forks = threading.Condition(), 0, 0


def check_locked(path: Path, file: File | None, read: Callable[[], object]) -> None:
    """After `read`, on a connection in WAL mode, the process must hold a lock on the file."""
    if file in _gate.checked or not hasattr(os, "fork"):
        return
    read()
    locked = any(_shows_lock(each) for each, found in _open_files().items() if found == file)
    if not locked and (_locks_are_shown() or file in _gate.inherited):
        raise StoreError(
            f"{path}: this process holds no lock on the file, so answers could be lost. Most "
            "likely it inherited an open connection through a fork: close your own connections to "
            "the file before forking"
        )
    _gate.checked.add(file)


def identity(file: Path | int) -> File | None:
    try:
        status = os.stat(file)  # noqa: PTH116 (it may be a descriptor)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _open_files() -> dict[int, File]:
    with suppress(OSError):
        descriptors = [int(entry.name) for entry in Path("/dev/fd").iterdir()]
        return {each: file for each in descriptors if (file := identity(each))}
    return {}


def _shows_lock(descriptor: int) -> bool:
    try:
        return b"lock:" in Path(f"/proc/self/fdinfo/{descriptor}").read_bytes()
    except OSError:
        return False


@cache
def _locks_are_shown() -> bool:
    """Linux shows them. Elsewhere we can only go by what was open at the fork."""
    with suppress(OSError), tempfile.TemporaryFile() as file:
        os.lockf(file.fileno(), os.F_LOCK, 0)
        return file.fileno() in _open_files() and _shows_lock(file.fileno())
    return False


_gate = _Gate()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_gate.before_fork,
        after_in_parent=_gate.after_in_parent,
        after_in_child=_gate.after_in_child,
    )
