"""Reading a whole log in this process."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import attrs
import numpy as np

from ckt_adapters.readers.assembling import assembled
from ckt_adapters.readers.kc_models import choose_model
from ckt_adapters.readers.options import ReadOptions
from ckt_adapters.readers.reading import Reading, Request, kc_models_in, other_tags
from ckt_adapters.readers.sources import parts
from ckt_engine import Model
from ckt_engine.log import Coded, Log, Rows
from ckt_engine.log.assemble import QUIET_ROWS
from ckt_engine.log.shards import LocalShards
from ckt_engine.progress import Progress, silent


def read_log(
    source: Any, *, model: Model | None = None, progress: Progress = silent, **options: Any
) -> Log:
    """The first attempts in a log, those without a KC included: `Log.mapped` settles them.

    Args:
        source: A path (`-` is standard input), several paths, a pandas or Polars frame, an Arrow
            table, or an iterable of records. It is left unchanged.
        model: If it maps steps to KCs, the log needs no KC column and no choice of KC model.
        options: Those of `ReadOptions`.
    """
    return read(source, Request(ReadOptions(**options), model, progress)).log


def read_kc_models(
    source: Any, names: Iterable[str] | None = None, *, progress: Progress = silent, **options: Any
) -> dict[str, Log]:
    """The log under each of an export's KC models, or those named, from one pass over it.

    The logs have the same rows, and share all their columns but `kcs`. A log that has no named
    models gives one entry, under the title of its KC column, which is empty if it has none.
    """
    log, readings, _ = read(source, Request(ReadOptions(**options), None, progress, survey=True))
    models, log = kc_models_in(log.tags), attrs.evolve(log, tags=other_tags(log.tags))
    if not models:
        return {readings[0].columns.get("kcs", [""])[0]: log}
    chosen = models if names is None else [choose_model(log.source[0], models, n) for n in names]
    return {
        name: attrs.evolve(log, kcs=Coded(models[name].codes.astype(np.int32), models[name].values))
        for name in chosen
        if name is not None
    }


class Read(NamedTuple):
    log: Log
    readings: list[Reading]
    likely_kc_separator: str | None


def read(source: Any, request: Request) -> Read:
    readings: list[Reading] = []
    shards, separator = assembled(
        LocalShards([rows_of(source, request, readings)]), readings, request
    )
    return Read(shards.gather(lambda log: log)[0], readings, separator)


def rows_of(source: Any, request: Request, readings: list[Reading]) -> Rows:
    """All the rows of a source. How each file was read is added to `readings`."""
    found: list[Rows] = []
    earlier = 0

    def progress(stage: str, done: int, total: int | None) -> None:
        if earlier + done > QUIET_ROWS:
            request.progress(stage, earlier + done, total)

    for rows, reading in parts(source, attrs.evolve(request, progress=progress)):
        found.append(rows)
        readings.append(reading)
        earlier += reading.rows
    return Rows.concatenate(found)
