"""From whatever a user passes to a log: each file goes to its reader, and the rows are joined."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import chain, islice
from typing import Any

import attrs
import numpy as np

from ckt_adapters.readers.assembling import assembled
from ckt_adapters.readers.formats import format_of, likeness
from ckt_adapters.readers.kc_models import choose_model
from ckt_adapters.readers.options import ReadOptions, spelling_options
from ckt_adapters.readers.reading import KC_MODEL, Part, Reading, Request, kc_models_in
from ckt_adapters.readers.tables import Table
from ckt_adapters.readers.tables.opening import is_source, opened
from ckt_adapters.readers.tables.records import Records, record_tables
from ckt_adapters.readers.tabular import read_table
from ckt_adapters.readers.xapi import is_xapi, read_xapi
from ckt_engine import Model
from ckt_engine.errors import LogError, shown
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
    return read(source, Request(ReadOptions(**options), model, progress))[0]


def read_kc_models(
    source: Any, names: Iterable[str] | None = None, *, progress: Progress = silent, **options: Any
) -> dict[str, Log]:
    """The log under each of an export's KC models, or those named, from one pass over it.

    The logs have the same rows, and share all their columns but `kcs`. A log that has no named
    models gives one entry, under the title of its KC column, which is empty if it has none.
    """
    log, readings, _ = read(source, Request(ReadOptions(**options), None, progress, survey=True))
    others = {name: tag for name, tag in log.tags.items() if not name.startswith(KC_MODEL)}
    models, log = kc_models_in(log.tags), attrs.evolve(log, tags=others)
    if not models:
        return {readings[0].columns.get("kcs", [""])[0]: log}
    chosen = models if names is None else [choose_model(log.source[0], models, n) for n in names]
    return {
        name: attrs.evolve(log, kcs=Coded(models[name].codes.astype(np.int32), models[name].values))
        for name in chosen
        if name is not None
    }


def read(source: Any, request: Request) -> tuple[Log, list[Reading], str | None]:
    """The log, how each file was read, and a mark that may join its KCs."""
    readings: list[Reading] = []
    shards, mark = assembled(LocalShards([rows_of(source, request, readings)]), readings, request)
    return shards.gather(lambda log: log)[0], readings, mark


def rows_of(source: Any, request: Request, readings: list[Reading]) -> Rows:
    """All the rows of a source. How each file was read is added to `readings`."""
    found: list[Rows] = []
    earlier = 0

    def progress(stage: str, done: int, total: int | None) -> None:
        if earlier + done > QUIET_ROWS:
            request.progress(stage, earlier + done, total)

    with spelling_options():
        for rows, reading in _parts(source, attrs.evolve(request, progress=progress)):
            found.append(rows)
            readings.append(reading)
            earlier += reading.rows
    return Rows.concatenate(found)


def _parts(source: Any, request: Request) -> Iterator[Part]:
    """The rows of a path, an open text file, a frame or records, or of each in a list."""
    if is_source(source):
        is_header = partial(likeness, options=request.options)
        with opened(source, request.options.encoding, is_header) as found:
            if isinstance(found, Table):
                yield read_table(found, format_of(found, request.options), request)
            else:
                yield from _records(found, request)
    elif is_xapi(source):
        yield from _records(Records("the statements", iter([(1, source)])), request)
    elif isinstance(source, Iterable) and not isinstance(source, Mapping | bytes | io.IOBase):
        first = list(islice(items := iter(source), 1))
        if first and is_source(first[0]):
            for each in once_each([*first, *items]):
                yield from _parts(each, request)
        else:
            yield from _records(Records("the records", enumerate(chain(first, items), 1)), request)
    else:
        raise LogError(
            f"cannot read a log from {shown(source)}; pass a path, a list of paths, "
            "a pandas or Polars frame, an Arrow table or an iterable of records"
        )


def once_each(sources: list[Any]) -> list[Any]:
    seen = set()
    for path in (source for source in sources if isinstance(source, str | os.PathLike)):
        real = os.path.abspath(path)  # noqa: PTH100 - Path.resolve can raise.
        if real in seen:
            raise LogError(f"{path}: the file is named twice, so its answers would count twice")
        seen.add(real)
    return sources


def _records(records: Records, request: Request) -> Iterator[Part]:
    first = next(records.numbered, None)
    if first is None:
        raise LogError(f"{records.source}: the log is empty")
    records, (_, record) = records._replace(numbered=chain([first], records.numbered)), first
    keys = ("@context", "dataVersion") if isinstance(record, Mapping) else ()
    if any("caliper" in str(record.get(key)) for key in keys):
        raise LogError(
            f"{records.source}: these are Caliper events, which are not read; "
            "give xAPI statements, or a table with a row for each answer"
        )
    if is_xapi(record):
        yield read_xapi(records, request)
    else:
        for table in record_tables(records):
            yield read_table(table, format_of(table, request.options), request)
