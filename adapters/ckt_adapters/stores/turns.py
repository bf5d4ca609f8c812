"""Threads take turns on a student, so that only other processes can cost a write a second try."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import attrs

from ckt_engine.errors import StoreUnavailableError, shown
from ckt_engine.store.protocol import logger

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
        self._by_process: dict[int, tuple[threading.Lock, dict[str, _Queue]]] = {}

    @contextmanager
    def take(self, student: str) -> Iterator[None]:
        # The threads that held turns at a fork do not exist in the child.
        lock, queues = self._by_process.setdefault(os.getpid(), (threading.Lock(), {}))
        with lock:
            queue = queues.setdefault(student, _Queue())
            ahead, queue.length = queue.length, queue.length + 1
        try:
            self._wait(student, queue, ahead)
            try:
                yield
            finally:
                queue.moved = time.monotonic()
                queue.lock.release()
        finally:
            with lock:
                queue.length -= 1
                if not queue.length:
                    queues.pop(student, None)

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
