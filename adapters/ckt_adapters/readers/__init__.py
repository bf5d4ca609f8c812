"""Reading logs as people have them. See docs/logs.md for the formats and the rules."""

from collections.abc import Mapping
from typing import Any

from ckt_adapters.readers.formats import readings
from ckt_adapters.readers.options import ReadOptions
from ckt_adapters.readers.reading import Reading, Request
from ckt_engine import Model
from ckt_engine.display.progress import Progress, silent
from ckt_engine.errors import LogError, listed
from ckt_engine.log import Log, Rows, log_of_rows
from ckt_engine.log.log import by_reason

__all__ = ["ReadOptions", "read_log", "read_rows"]


def read_log(
    source: Any,
    *,
    kc_model: str | None = None,
    model: Model | None = None,
    columns: Mapping[str, str] | None = None,
    kc_separator: str | None = None,
    pass_mark: float | None = None,
    dates: str | None = None,
    encoding: str | None = None,
    scaffolding: bool = False,
    progress: Progress = silent,
) -> Log:
    """The first attempts in a log, those without a KC included: `Log.mapped` settles them.

    Args:
        source: A path (`-` is standard input), several paths, a pandas or Polars frame, an Arrow
            table, or an iterable of records. It is left unchanged.
        model: If it maps steps to KCs, the log needs no KC column and no choice of KC model.

    `ReadOptions` describes the other keywords.
    """
    options = ReadOptions(
        kc_model=kc_model,
        columns=columns or {},
        kc_separator=kc_separator,
        pass_mark=pass_mark,
        dates=dates,
        encoding=encoding,
        scaffolding=scaffolding,
    )
    return log_of_readings(list(readings(source, Request(options, model, progress))))


def log_of_readings(found: list[Reading]) -> Log:
    """The log of some files. The list is emptied, so that their rows are not held twice."""
    names = list(dict.fromkeys(reading.source for reading in found))
    rows = Rows.concatenate([reading.rows for reading in found])
    found.clear()
    log = log_of_rows(rows)
    if not len(log):
        raise no_answers(names, log.skipped)
    return log


def read_rows(
    source: Any, options: ReadOptions, model: Model | None = None, progress: Progress = silent
) -> Rows:
    """The first half of `read_log`, for rows that are to be split by student before the second."""
    return Rows.concatenate([r.rows for r in readings(source, Request(options, model, progress))])


def no_answers(sources: list[str], skipped: Mapping[str, int]) -> LogError:
    name = sources[0] if len(sources) == 1 else listed(sources, 40)
    if not skipped:
        return LogError(f"{name}: the log is empty: there is no row below the header")
    return LogError(f"{name}: the log holds no graded answer{by_reason(skipped)}")
