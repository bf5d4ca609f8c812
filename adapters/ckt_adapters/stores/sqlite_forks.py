"""Keeping SQLite safe across a fork.

A child inherits SQLite's note that the process holds the file's locks, but not the locks. While an
inherited connection is open, new ones take none, so other processes delete the WAL that the child
writes to. Our own connections are therefore closed before a fork; or, since some servers run no
fork hooks, as soon as the process id is seen to differ. The host's cannot be closed, so each
process makes sure of the locks itself.
"""

import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from ckt_engine.errors import StoreError, StoreUnavailableError

File: TypeAlias = tuple[int, int]
"""A device and an inode."""

FORK_PATIENCE = 15.0
"""Seconds that a fork waits for calls under way. After that, its child is refused."""

# The bytes that a connection in WAL mode holds read locks on, as (count, first). They are part of
# SQLite's file format.
_IN_DATABASE, _IN_WAL_INDEX = (510, 0x40000002), (1, 128)
_MOST_DESCRIPTORS = 1 << 18


class Connections:
    """Connections to one file, each lent to one thread at a time, and a lock for writers."""

    def __init__(self, path: Path, connect: Callable[[str], sqlite3.Connection]) -> None:
        self._path, self._connect = path, connect
        self._idle: list[sqlite3.Connection] = []
        self.writing = threading.Lock()
        with _process().changed:
            _pools.add(self)

    @contextmanager
    def lent(self, mode: str = "rw") -> Iterator[sqlite3.Connection]:
        with _process().inside():
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = self._connect(mode)
            try:
                yield connection
            finally:
                self._idle.append(connection)

    def secure(self, file: File | None) -> None:
        """Take the locks that SQLite believes this process has, which does no harm if it has."""
        if file in _process().secured or not hasattr(os, "fork"):
            return
        with self.lent() as connection:
            connection.execute("PRAGMA schema_version")
            index = Path(f"{self._path.resolve()}-shm")
            if _lock(file, *_IN_DATABASE) and _lock(identity(index), *_IN_WAL_INDEX):
                _process().secured.add(file)
                return
        self.discard()
        raise StoreError(
            f"{self._path}: this process inherited a connection through a fork, and its WAL has "
            "gone, so answers would be lost: close your own connections to the file before forking"
        )

    def close(self) -> None:
        with _process().inside():
            self.close_idle()

    def close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def discard(self) -> None:
        """Close connections that may be out of date. A process's last one would delete the WAL,
        though that may be a newer one than it knows, so let the last be one that cannot write."""
        if self._idle and self._path.exists():
            with closing(self._connect("ro")) as last:
                with suppress(sqlite3.Error):
                    last.execute("PRAGMA schema_version")
                self.close_idle()


class _Process:
    """Lets a fork happen only while no connection of ours is open."""

    def __init__(self) -> None:
        self.changed, self.calls, self.forks = threading.Condition(), 0, 0
        self.secured: set[File | None] = set()
        self.ready = False

    @contextmanager
    def inside(self) -> Iterator[None]:
        with self.changed:
            while self.forks:
                self.changed.wait()
            self.calls += 1
        try:
            yield
        finally:
            with self.changed:
                self.calls -= 1
                if self.forks:
                    self.changed.notify_all()


def _process() -> _Process:
    """This process. The first call in a child lets go of all that it has inherited."""
    process = _processes.get(pid := os.getpid()) or _processes.setdefault(pid, _Process())
    if not process.ready:
        with process.changed:
            if any(each.calls for each in _processes.values() if each is not process):
                raise StoreError(
                    "this process was forked in the middle of a call to a SQLite store, so it "
                    "cannot use one safely: fork before starting threads, or run the fork hooks"
                )
            for pool in () if process.ready else _pools:
                pool.writing = threading.Lock()
                pool.discard()
            for ancestor in _processes.keys() - {pid}:  # Its id may be given to a later child.
                del _processes[ancestor]
            process.ready = True
    return process


def _before_fork() -> None:
    process = _process()
    process.changed.acquire()
    process.forks += 1
    process.changed.wait_for(lambda: not process.calls, FORK_PATIENCE)
    for pool in _pools:
        pool.close_idle()


def _after_fork() -> None:
    process = _process()
    process.forks -= 1
    process.changed.notify_all()
    process.changed.release()


def identity(file: Path | int) -> File | None:
    try:
        status = os.stat(file)  # noqa: PTH116 (it may be a descriptor)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _lock(file: File | None, count: int, first: int) -> bool:
    """False if the file is not open. Closing a descriptor of our own would drop every lock."""
    import fcntl  # Only where there are forks.

    for descriptor in range(_MOST_DESCRIPTORS if file else 0):
        if identity(descriptor) == file:
            try:
                fcntl.lockf(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB, count, first)
            except OSError as error:
                raise StoreUnavailableError(f"the database cannot be locked: {error}") from None
            return True
    return False


_pools: weakref.WeakSet[Connections] = weakref.WeakSet()
_processes: dict[int, _Process] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork)
