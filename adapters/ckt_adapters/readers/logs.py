"""From whatever a user passes to a log.

Each file goes to its reader. The rows are then joined, and what only the whole log can show is
settled on shards of whole students: one shard on one machine, and many on a cluster.
"""

import io
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import attrs
import numpy as np

from ckt_adapters.readers import header, judging, values
from ckt_adapters.readers.formats import format_of, likeness
from ckt_adapters.readers.kc_models import KC_MODEL, choose_model, kc_models_in
from ckt_adapters.readers.reading import Part, Reading, ReadOptions, Request, spelling_options
from ckt_adapters.readers.tables import Table
from ckt_adapters.readers.tables.opening import is_source, opened
from ckt_adapters.readers.tables.records import Records, record_tables
from ckt_adapters.readers.tabular import read_table
from ckt_adapters.readers.xapi import is_xapi, read_xapi
from ckt_engine import Model
from ckt_engine.errors import LogError, listed, shown
from ckt_engine.log import Coded, Log, Rows
from ckt_engine.log.assemble import QUIET_ROWS, answers, first_attempts
from ckt_engine.log.log import NO_KC, by_reason, tally
from ckt_engine.log.shards import LocalShards, Shards
from ckt_engine.progress import Progress, silent
from ckt_engine.validation import MAX_KCS_PER_STEP

_MOST_NOTES = 5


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


def assembled(
    rows: Shards[Rows], readings: Sequence[Reading], request: Request
) -> tuple[Shards[Log], str | None]:
    """The log, and a mark that may join its KCs and was not acted on.

    Each stage lets go of the rows before it, so the caller must not hold on to them.
    """
    options, files = request.options, list(dict.fromkeys(reading.source for reading in readings))
    source = files[0] if len(files) == 1 else listed(files, 40)
    header.check_ignored(source, [t for each in readings for t in each.ignored], options.ignore)
    ends = {reading.last_page: reading.source for reading in readings}
    if False in ends and True not in ends:
        raise LogError(
            f"{ends[False]}: the last page of statements has a 'more' link, so answers are "
            "missing; fetch the remaining pages and name them too, or empty the link"
        )
    clauses = list(dict.fromkeys(remark for reading in readings for remark in reading.remarks))
    mark = maybe = None
    if not options.as_is and not all(reading.kcs_are_apart for reading in readings):
        sets = set().union(*rows.gather(lambda part: set(part.kcs.values)))
        mark, maybe = judging.kc_separator(source, sets)
    if mark:
        rows = rows.map(partial(_split, mark=mark))
        clauses.append(f"KCs split as by --kc-separator {mark!r}")
    notes = [f"some KCs may be several joined; if so, pass --kc-separator {maybe!r}"] * bool(maybe)

    with spelling_options():  # On a cluster, the work is waited for only at the last line.
        rows = rows.map(answers)
        rows, resubmissions = judging.with_habits(rows, source, options, readings, notes)
        progress = request.progress if isinstance(rows, LocalShards) else silent
        logs = rows.map(partial(first_attempts, progress=progress))
        del rows
        contents = logs.gather(partial(_Contents.of, model=request.model))
    # A log of nothing but KCs and outcomes has no steps to map, and takes only the parameters.
    has_steps = any({"problem", "step"} & reading.columns.keys() for reading in readings)
    skipped = _checked(source, contents, request.model if request.must_map and has_steps else None)
    notes += _near_twins({kc for part in contents for kc in part.kcs}, "KCs")
    notes += _near_twins([name for part in contents for name in part.students], "students")
    if any(part.scored for part in contents):
        clauses.append("scores are partial credit")
    lines = [_line(readings, resubmissions, clauses, skipped)]
    lines += [f"Note: {note}." for note in notes[:_MOST_NOTES]]
    if len(notes) > _MOST_NOTES:
        lines.append(f"There are {len(notes) - _MOST_NOTES:,} more such notes.")
    return logs.map(partial(attrs.evolve, reading="\n".join(lines))), maybe


class _Contents(NamedTuple):
    """What one shard holds. `example` is one of its steps."""

    skipped: Counter[str]
    students: Sequence[str]
    kcs: list[str]
    scored: bool
    example: str | None
    is_mapped: bool

    @classmethod
    def of(cls, log: Log, model: Model | None) -> "_Contents":
        skipped = Counter(log.skipped)
        if () in log.kcs.values and (log.kc_names or (model and model.problems)):
            skipped[NO_KC] = int(log.kcs_under(model).where(lambda kcs: not kcs).sum())
        steps = set(log.step.values)
        is_mapped = model is not None and any(
            not steps.isdisjoint(model.problems[name])
            for problem in log.problem.values
            if (name := model.listed_as(*problem)) is not None
        )
        example = f"step {shown(log.step[0])} of {shown(log.problem[0].id)}" if len(log) else None
        scored = log.score is not None
        return cls(skipped, log.student.values, log.kc_names, scored, example, is_mapped)


def _checked(source: str, contents: Sequence[_Contents], model: Model | None) -> Counter[str]:
    """The count of the rows skipped. A log that leaves nothing to trace is refused."""
    skipped: Counter[str] = sum((part.skipped for part in contents), Counter())
    if not (example := next((part.example for part in contents if part.example), None)):
        if not skipped:
            raise LogError(f"{source}: the log is empty: there is no row below the header")
        raise LogError(f"{source}: the log holds no graded answer{by_reason(skipped)}")
    if model and model.problems and not any(part.is_mapped for part in contents):
        name, steps = next(iter(model.problems.items()))
        raise LogError(
            f"{source}: the model maps none of the log's steps. The log has {example}, and the "
            f"model step {shown(next(iter(steps), ''))} of {shown(name)}; spell them alike, or "
            "use a model without problems to go by the log's own KCs"
        )
    return skipped


def _line(
    readings: Sequence[Reading], resubmissions: bool, clauses: list[str], skipped: Counter[str]
) -> str:
    def each(describe: Callable[[Reading], str]) -> str:
        return listed(list(filter(None, dict.fromkeys(map(describe, readings)))), 3, str)

    retries = "a repeat of a problem after an error" if resubmissions else each(_retries)
    said = [f"ordered by {each(_order)}", f"retries marked by {retries}", *clauses]
    said.append(f"skipped {tally(skipped) or 'nothing'}")
    return f"Read as {each(lambda reading: reading.format)}: {'; '.join(said)}."


def _order(reading: Reading) -> str:
    columns = reading.columns
    if "order" in columns:
        return listed(columns["order"])
    clock = [title for role in ("date", "time") for title in columns.get(role, [])]
    if not clock:
        return "its rows"
    manner = f" ({reading.times})" if reading.times else ""
    ties = f", then {listed(columns['ties'])}" if "ties" in columns else ""
    return listed(clock) + manner + ties


def _retries(reading: Reading) -> str:
    columns = reading.columns
    marks = [listed(columns["attempt"])] if "attempt" in columns else []
    if "step" in columns and "problem" in columns:
        where = f"within {listed(columns['view'])}" if "view" in columns else "after an error"
        marks.append(f"a repeat of a step {where}")
    return " and by ".join(marks) or "nothing"


def _split(rows: Rows, mark: str) -> Rows:
    kcs = rows.kcs.map(partial(values.split, mark=mark))
    if (too_many := kcs.where(lambda names: len(names) > MAX_KCS_PER_STEP)).any():
        place = rows.place(int(too_many.argmax()))
        raise LogError(f"{place}: a step may have at most {MAX_KCS_PER_STEP} KCs")
    return attrs.evolve(rows, kcs=kcs)


def _near_twins(names: Collection[str], kind: str) -> Iterator[str]:
    """A note for each name that differs from another only in case, spacing or a full stop."""
    plain = unicodedata.normalize("NFKC", "\0".join(name.replace("\0", "") for name in names))
    plain = re.sub(r"[\s\u00ad\u200b-\u200d\u2060\ufeff]+|\.(?=\0|\Z)", "", plain.casefold())
    first: dict[str, str] = {}
    for name, spelling in sorted(zip(names, plain.split("\0"), strict=False)):
        if first.setdefault(spelling, name) != name:
            both = f"{shown(first[spelling])} and {shown(name)}"
            yield f"{both} count as two {kind}; if they are one, spell them alike"
