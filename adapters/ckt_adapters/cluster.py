"""Logs larger than one machine, on Dask. `audit`, `fit` and `evaluate` take the result as a log.

Workers read the files themselves and trade rows until each shard holds whole students. Every
shard can be made again from the files, so a worker that dies costs only time.
"""

import logging
import math
import operator
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import attrs
import numpy as np

from ckt_adapters.files import FilePath
from ckt_adapters.readers import ReadOptions
from ckt_adapters.readers.logs import assembled, once_each, rows_of
from ckt_adapters.readers.reading import Reading, Request
from ckt_adapters.readers.tables.opening import parts_of
from ckt_adapters.readers.tables.sources import STANDARD_INPUT, Span
from ckt_engine import Model
from ckt_engine.errors import ClusterError, InputError, needs_extra, shown
from ckt_engine.log import Log, Rows
from ckt_engine.log.shards import SHARD_STEPS, Shards
from ckt_engine.numeric.arrays import stable_order
from ckt_engine.progress import Progress, silent
from ckt_engine.selection import stable_hash

with needs_extra("cluster"):
    import cloudpickle
    import cryptography  # noqa: F401 - Dask makes a local cluster's keys with it.
    import dask.config
    from distributed import Client, KilledWorker, LocalCluster
    from distributed.comm.core import CommClosedError
    from distributed.utils import silence_logging_cmgr

T = TypeVar("T")
R = TypeVar("R")

MAX_LOCAL_WORKERS = 256

SPAN_BYTES = 2**27
"""A text file is read in parts of about this size, each by one worker."""
_PATIENCE = 1.0  # Seconds without a result, after which the scheduler is asked if it has workers.

_SETTINGS = {
    "distributed.admin.large-graph-warning-threshold": "1GB",  # A model can be large.
    # Dask's own value hands each temporary array back to the system, which doubles a fit's time.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


@contextmanager
def connected(scheduler: str | None = None, *, workers: int | None = None) -> Iterator[Any]:
    """A Dask client: of the scheduler at an address, or of that many new local processes."""
    with ExitStack() as cleanup:
        cleanup.enter_context(dask.config.set(_SETTINGS))
        # Dask logs tracebacks for failures that reach the caller as a ClusterError.
        cleanup.enter_context(silence_logging_cmgr(logging.CRITICAL))
        try:
            place = scheduler if workers is None else cleanup.enter_context(_local(workers))
            if not place:
                raise InputError("give a scheduler's address, or a number of local workers")
            client = cleanup.enter_context(Client(place, set_as_default=False))
        except InputError:
            raise
        except (OSError, ValueError, RuntimeError) as error:
            where = shown(scheduler) if workers is None else "a local cluster"
            raise ClusterError(f"cannot connect to {where}: {error}") from None
        yield client


def send_module(name: str) -> None:
    """Send this imported module's code along with the work, for workers that do not have it."""
    cloudpickle.register_pickle_by_value(sys.modules[name])


def read_shards(
    client: Any,
    paths: Sequence[FilePath],
    model: Model | None = None,
    *,
    progress: Progress = silent,
    **options: Any,
) -> Shards[Log]:
    """The log in these files, held by the workers. Each must see the files under the same paths.

    `model` and `options` are as for `read_log`. A large text file is split among the workers.
    `progress` is told whenever work on this log, now or later, waits for lack of a worker.
    """
    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    if not paths or STANDARD_INPUT in paths:
        raise InputError("workers read the log themselves: name its files, not standard input")
    names = [str(Path(path).absolute()) for path in once_each(list(paths))]
    request = Request(ReadOptions(**options), model)
    readings: list[Reading] = []
    with _explained(client):
        return assembled(
            _by_student(client, progress, names, request, readings), readings, request
        )[0]


def _by_student(
    client: Any, progress: Progress, names: list[str], request: Request, readings: list[Reading]
) -> Shards[Rows]:
    """The files' rows, in shards of whole students. How they were read is added to `readings`."""

    def held(values: Iterable[T]) -> _Remote[T]:
        return _Remote(client, progress, [client.submit(_Held, v, pure=False) for v in values])

    read = partial(_read, request=request)
    split = partial(parts_of, size=SPAN_BYTES, encoding=request.options.encoding)
    files = [held(spans).map(read) for spans in held(names).gather(split)]
    for at, name in enumerate(names):
        found = files[at].gather(operator.attrgetter("readings"))
        if not all(part[-1].agrees_with(found[0][-1]) for part in found):
            # Only the whole of a column can show what it means, such as which number is the day.
            files[at] = held([name]).map(read)
            found = files[at].gather(operator.attrgetter("readings"))
        readings += chain.from_iterable(found)

    count = math.ceil(sum(reading.rows for reading in readings) / SHARD_STEPS)
    count = max(count, len(client.nthreads()), 1)
    every: _Remote[_Read] = _Remote(client, progress, [p for file in files for p in file.parts])
    divided = every.map(partial(_divide, count=count))
    pieces = [divided.map(operator.itemgetter(at)).parts for at in range(count)]
    return _Remote(client, progress, [client.submit(_joined, *each) for each in pieces])


class _Read(NamedTuple):
    rows: Rows
    readings: list[Reading]


def _read(source: str | Span, request: Request) -> _Read:
    readings: list[Reading] = []
    return _Read(rows_of(source, request, readings), readings)


@attrs.frozen
class _Remote(Shards[T]):
    client: Any
    progress: Progress
    parts: list[Any]

    def map(self, function: Callable[[T], R]) -> "_Remote[R]":
        with _explained(self.client):
            kept = self._submit(lambda part: _Held(function(part)))
        return _Remote(self.client, self.progress, kept)

    def each(self, function: Callable[[T], R]) -> Iterator[R]:
        with _explained(self.client):
            results, started = self._submit(function), time.monotonic()
            while results:
                self._wait_for(results, started)
                failed = (each for each in results if each.status == "error")
                yield next(failed, results[0]).result()
                del results[0]  # So that the worker can let go of it.

    def _wait_for(self, results: list[Any], started: float) -> None:
        """Until the first is done or one has failed. Dask itself waits for a worker in silence."""
        while not results[0].done() and all(each.status != "error" for each in results):
            with suppress(TimeoutError):
                results[0].exception(timeout=_PATIENCE)
            if not results[0].done() and not self.client.nthreads():
                waited = round(time.monotonic() - started)
                self.progress("Waiting for workers to join the cluster, seconds", waited, None)

    def _submit(self, function: Callable[[T], object]) -> list[Any]:
        # As a task of its own the function is sent once, and outlives any worker.
        sent = self.client.submit(_unpack, cloudpickle.dumps(function), pure=False)
        return [self.client.submit(_apply, sent, part, pure=False) for part in self.parts]


@contextmanager
def _explained(client: Any) -> Iterator[None]:
    """Say what Dask's failures mean. An error of the work itself passes through."""
    try:
        yield
    except KilledWorker:
        raise ClusterError(
            "workers keep dying on the same part of the log, most likely for lack of memory: "
            "give each more, or divide the log into smaller files"
        ) from None
    except Exception as error:
        # A lost scheduler shows as one of many errors, by what the client was doing just then.
        stream = client.scheduler_comm
        if isinstance(error, CancelledError | CommClosedError) or stream is None or stream.closed():
            raise ClusterError(
                "lost the scheduler, and with it the work so far: check that it is running and "
                "can be reached, then start again"
            ) from None
        raise


class _Held:
    """A value that tells Dask its true size, so that work moves to it, and it stays put."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __sizeof__(self) -> int:
        arrays: list[pickle.PickleBuffer] = []
        rest = pickle.dumps(self.value, protocol=5, buffer_callback=arrays.append)
        return len(rest) + sum(memoryview(array).nbytes for array in arrays)


def _local(workers: int) -> Any:
    if not 1 <= workers <= MAX_LOCAL_WORKERS:
        raise InputError(f"--workers takes 1 to {MAX_LOCAL_WORKERS}, not {workers}")
    # Whoever can reach a Dask cluster can run code on it, so it takes throwaway TLS keys.
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        security=True,
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=0,
        silence_logs=logging.CRITICAL,
    )


def _unpack(function: bytes) -> _Held:
    return _Held(cloudpickle.loads(function))


def _apply(function: _Held, part: _Held) -> Any:
    return function.value(part.value)


def _divide(read: _Read, count: int) -> list[Rows]:
    """The rows for each shard, in the file's order. The first part carries the skipped counts."""
    rows = read.rows
    of_student = np.array([stable_hash(name) % count for name in rows.student.values], np.int32)
    shard = of_student[rows.student.codes]
    order = stable_order(shard)
    bounds = pairwise(np.searchsorted(shard[order], np.arange(count + 1)).tolist())
    return [
        rows.take(order[start:end], None if at else rows.skipped)
        for at, (start, end) in enumerate(bounds)
    ]


def _joined(*pieces: _Held) -> _Held:
    return _Held(Rows.concatenate([piece.value for piece in pieces]))
