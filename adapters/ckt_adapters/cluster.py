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
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import attrs
import numpy as np

from ckt_adapters.files import FilePath
from ckt_adapters.readers import ReadOptions, no_answers, read_rows
from ckt_adapters.readers.formats import once_each
from ckt_adapters.tables.sources import STANDARD_INPUT
from ckt_engine import Model
from ckt_engine.display.progress import Progress, silent
from ckt_engine.errors import ClusterError, InputError, needs_extra, shown
from ckt_engine.log import Log, Rows, log_of_rows
from ckt_engine.log.shards import SHARD_STEPS, Shards
from ckt_engine.numeric.arrays import stable_order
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

    `model` and `options` are as for `read_log`. One worker reads each file, whole. `progress`
    is told whenever work on this log, now or later, waits because the cluster has no worker.
    """
    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    if not paths or STANDARD_INPUT in paths:
        raise InputError("workers read the log themselves: name its files, not standard input")
    names = [str(Path(path).absolute()) for path in once_each(list(paths))]
    read = partial(read_rows, options=ReadOptions(**options), model=model)
    remote = partial(_Remote, client, progress)
    with _explained(client):
        files = remote([client.submit(_Held, name, pure=False) for name in names]).map(read)
        count = max(math.ceil(sum(files.gather(len)) / SHARD_STEPS), len(client.nthreads()), 1)
        divided = files.map(partial(_divide, count=count))
        pieces = [divided.map(operator.itemgetter(at)).parts for at in range(count)]
        shards: Shards[Log] = remote([client.submit(_assemble, *each) for each in pieces])
    del files, divided, pieces  # So that the workers can let go of the raw rows.
    if not sum(shards.gather(len)):
        skipped: Iterator[Counter[str]] = map(
            Counter, shards.gather(operator.attrgetter("skipped"))
        )
        raise no_answers(names, sum(skipped, Counter()))
    return shards


@attrs.frozen
class _Remote(Shards[T]):
    client: Any
    progress: Progress
    parts: list[Any]

    def map(self, function: Callable[[T], R]) -> "_Remote[R]":
        with _explained(self.client):
            return _Remote(self.client, self.progress, self._submit(_keep, function))

    def gather(self, function: Callable[[T], R]) -> list[R]:
        with _explained(self.client):
            results = self._submit(_apply, function)
            self._wait_for(results)
            return list(self.client.gather(results))

    def _wait_for(self, results: list[Any]) -> None:
        """Until all are done or one has failed. Dask itself waits for a worker in silence."""
        started = time.monotonic()
        for result in results:
            while not result.done() and all(each.status != "error" for each in results):
                with suppress(TimeoutError):
                    result.exception(timeout=_PATIENCE)
                if not result.done() and not self.client.nthreads():
                    waited = round(time.monotonic() - started)
                    self.progress("Waiting for workers to join the cluster, seconds", waited, None)

    def _submit(self, task: Callable[..., Any], function: Callable[..., Any]) -> list[Any]:
        # As a task of its own the function is sent once, and outlives any worker.
        sent = self.client.submit(_unpack, cloudpickle.dumps(function), pure=False)
        return [self.client.submit(task, sent, part, pure=False) for part in self.parts]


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


def _keep(function: _Held, part: _Held) -> _Held:
    return _Held(_apply(function, part))


def _divide(rows: Rows, count: int) -> list[Rows]:
    """The rows for each shard, in the file's order. The first part carries the skipped counts."""
    of_student = np.array([stable_hash(name) % count for name in rows.student.values], np.int32)
    shard = of_student[rows.student.codes]
    order = stable_order(shard)
    bounds = pairwise(np.searchsorted(shard[order], np.arange(count + 1)).tolist())
    return [
        rows.take(order[start:end], None if at else rows.skipped)
        for at, (start, end) in enumerate(bounds)
    ]


def _assemble(*pieces: _Held) -> _Held:
    return _Held(log_of_rows(Rows.concatenate([piece.value for piece in pieces])))
