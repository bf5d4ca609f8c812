"""Threads take turns on a student, so that only other processes can cost a write a second try."""

import os
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

import attrs

from ckt_engine.errors import StoreUnavailableError, shown
from ckt_engine.store.enrolment import logger

SHORT_QUEUE = 4
STALLED = 1.0
"""Behind a turn of this many seconds only a short queue waits, so the host keeps its threads."""


@attrs.define
class _Queue:
    lock: threading.Lock = attrs.Factory(threading.Lock)
    length: int = 0
    moved: float = attrs.Factory(time.monotonic)


class Turns:
    """A queue for each student who is being written to. Nobody waits longer than `timeout`."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self.start_afresh()
        _all.add(self)

    def start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._queues: dict[str, _Queue] = {}

    @contextmanager
    def take(self, student: str) -> Iterator[None]:
        with self._lock:
            queue = self._queues.setdefault(student, _Queue())
            ahead, queue.length = queue.length, queue.length + 1
        try:
            self._wait(student, queue, ahead)
            try:
                yield
            finally:
                queue.moved = time.monotonic()
                queue.lock.release()
        finally:
            with self._lock:
                queue.length -= 1
                if not queue.length:
                    self._queues.pop(student, None)

    def _wait(self, student: str, queue: _Queue, ahead: int) -> None:
        deadline = time.monotonic() + self._timeout
        while True:
            limit = deadline if ahead <= SHORT_QUEUE else min(deadline, queue.moved + STALLED)
            if queue.lock.acquire(timeout=max(limit - time.monotonic(), 0)):
                return
            if limit == deadline or time.monotonic() >= queue.moved + STALLED:
                logger.warning("Contention: a write gave up behind %d for its student", ahead)
                raise StoreUnavailableError(
                    f"student {shown(student)} is held up by another write; "
                    "nothing was stored, so try again"
                )


_all: weakref.WeakSet[Turns] = weakref.WeakSet()


def _after_fork() -> None:
    """The threads that held turns do not exist in the child."""
    for turns in _all:
        turns.start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
