"""How a log is read, before anything is computed from it."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import attrs
import numpy as np

from ckt_adapters.readers.kc_models import KCCounts, kc_models_in
from ckt_adapters.readers.logs import read
from ckt_adapters.readers.reading import Reading, ReadOptions, Request
from ckt_engine import Model
from ckt_engine.log import Log
from ckt_engine.progress import Progress, silent


@attrs.frozen(kw_only=True)
class Inspection:
    """What a log holds, and what became of its rows.

    Attributes:
        reading: How it was read, in a line, and a further line for each doubt.
        rows: Those read, which are the steps and the rows skipped.
        problems: The servings.
        first_time, last_time: In ISO 8601.
        files: For each, its format, layout, columns by role, ignored columns and KC models.
    """

    format: str
    reading: str
    rows: int
    students: int
    steps: int
    problems: int
    distinct_problems: int
    kcs: int
    correct: int
    multi_kc_steps: int
    first_time: str | None
    last_time: str | None
    skipped: Mapping[str, int]
    likely_kc_separator: str | None
    files: Sequence[Mapping[str, Any]]

    def to_dict(self) -> dict[str, Any]:
        return attrs.asdict(self)


def inspect(
    source: Any, *, model: Model | None = None, progress: Progress = silent, **options: Any
) -> Inspection:
    """Read a log as `read_log` would, but excuse a lack of KCs, and count every KC model's."""
    request = Request(ReadOptions(**options), model, progress, survey=True)
    log, readings, separator = read(source, request)
    # Records can change their keys midway. The last reading of a file has them all.
    files = [_file(reading, log) for reading in {each.source: each for each in readings}.values()]
    if log.kc_names or (model and model.problems):
        log = log.mapped(model)
    return Inspection(
        format=", ".join(dict.fromkeys(reading.format for reading in readings)),
        reading=log.reading,
        rows=sum(reading.rows for reading in readings),
        students=len(log.student.values),
        steps=len(log),
        problems=log.servings,
        distinct_problems=len(log.problem.values),
        kcs=len(log.kc_names),
        correct=int(log.correct.sum()),
        multi_kc_steps=int((log.widths > 1).sum()),
        first_time=_moment(log, np.fmin),
        last_time=_moment(log, np.fmax),
        skipped=log.skipped,
        likely_kc_separator=separator,
        files=files,
    )


def _file(reading: Reading, log: Log) -> dict[str, Any]:
    models: dict[str, KCCounts] = {}
    if reading.kc_models:
        own, kcs = log.source.where(reading.source.__eq__), kc_models_in(log.tags)
        models = {name: KCCounts.of(kcs[name].take(own)) for name in reading.kc_models}
    return {
        "source": reading.source,
        "format": reading.format,
        **reading.layout,
        "columns": reading.columns,
        "ignored": list(dict.fromkeys(filter(None, reading.ignored))),
        "kc_model": reading.kc_model,
        "kc_models": {
            name: {**model._asdict(), "multi_kc_share": model.multi_kc_share}
            for name, model in models.items()
        },
    }


def _moment(log: Log, extreme: np.ufunc) -> str | None:
    if log.time is None:
        return None
    try:
        seconds = extreme.reduce(log.time, initial=np.nan)
        moment = datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds)
    except (OverflowError, ValueError):  # No step has a time, or it is past the calendar's end.
        return None
    return moment.isoformat(timespec="seconds")
