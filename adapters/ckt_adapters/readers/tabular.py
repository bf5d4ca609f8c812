"""From a table to rows. A format says only how it differs from the plain log."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import attrs
import numpy as np

from ckt_adapters.readers import header, times, values
from ckt_adapters.readers.columns import Column, Ids, Numbers, Repeated, Times, gather
from ckt_adapters.readers.reading import Reading, Request
from ckt_adapters.tables.table import Batch, Table, error_at
from ckt_engine.errors import LogError, listed, shown
from ckt_engine.log import Coded, ProblemName, Rows
from ckt_engine.log.columns import known
from ckt_engine.log.rows import NO_VIEW, WRONG
from ckt_engine.numeric.arrays import narrowed

GENERATED_KC_MODELS = "Single-KC Unique-step"

_EARLIEST_REAL_TIME = 1e8  # 1973, in Unix seconds.

MAX_KC_COLUMNS = 5_000
"""An export with 50 KC models has a few hundred."""


@attrs.frozen(kw_only=True)
class Format:
    """A kind of table.

    Attributes:
        synonyms: The columns of each role. Beyond the plain log's roles there are `duration`,
            `date` (beside a clock time) and `other_time` (for rows that have no time).
        text: The name in a cell, if not as the table has it.
        kcs: The KCs in some cells, given their separator and `text`.
        other_outcomes: What an unknown outcome counts as. By default it is an error.
        blank_view: How rows without a view fall into servings.
        levels: The columns that together make up the unit, each with its label.
        extras: Roles that only `refine` needs.
        refine: The last word on the rows, given the columns of the extras that are present.
    """

    name: str
    synonyms: header.Synonyms
    text: Callable[[str], str] | None = None
    kcs: Callable[[Sequence[str], str | None, Callable[[str], str]], tuple[str, ...]] = values.kcs
    other_outcomes: int | None = None
    blank_view: int = NO_VIEW
    levels: Mapping[int, str] = attrs.Factory(dict)
    extras: tuple[str, ...] = ()
    refine: Callable[[Rows, Mapping[str, Coded[str]]], Rows] = lambda rows, extras: rows


def read_table(table: Table, form: Format, request: Request) -> Reading:
    options = request.options
    at = header.find_roles(table, form.synonyms, options.columns)
    levels = {} if "unit" in at or "unit" in options.columns else form.levels
    models = {} if "kcs" in options.columns else header.kc_models(table.header)
    if len(levels) + sum(map(len, models.values())) > MAX_KC_COLUMNS:
        raise LogError(f"{table.source}: the limit is {MAX_KC_COLUMNS:,} KC and level columns")
    chosen, kc_columns = _kc_columns(table, at.pop("kcs", None), models, request)
    undecided = not kc_columns and request.needs_kcs
    if undecided and not models:
        way_out = "name it with --column kcs=NAME, or pass a model that maps the steps"
        raise header.missing(table, "the KCs ('kcs')", way_out)

    columns = _Columns(table, form, request, at, levels)
    kcs = columns.kcs(kc_columns) if kc_columns else None
    surveyed = {name: columns.kcs(models[name]) for name in models if undecided or request.survey}
    line = gather(table, [*columns.all, kcs, *surveyed.values()], request.progress)
    rows = columns.rows(line, Coded.constant((), len(line)) if kcs is None else kcs.coded())
    rows = form.refine(rows, {role: column.coded() for role, column in columns.extras.items()})
    _check_students(rows)
    if "time" in at and "time" not in options.columns:
        _check_times(table, form, at["time"], rows)

    used = {**{role: [i] for role, i in at.items()}, "kcs": kc_columns}
    used.setdefault("unit", list(levels))
    left = np.searchsorted(line, rows.line) if surveyed and len(rows) < len(line) else slice(None)
    reading = Reading(
        source=table.source,
        format=form.name,
        rows=rows,
        columns={role: [table.header[i] for i in each] for role, each in used.items() if each},
        layout=table.layout,
        kc_model=chosen,
        kc_models={name: column.coded().take(left) for name, column in surveyed.items()},
    )
    if undecided:
        raise _choose_a_kc_model(reading)
    return reading


class _Columns:
    """The gatherers for one table's roles."""

    def __init__(
        self,
        table: Table,
        form: Format,
        request: Request,
        at: Mapping[str, int],
        levels: Mapping[int, str],
    ) -> None:
        self._table, self._form, self._options = table, form, request.options
        self._text = text = form.text or table.text

        def name(cell: str) -> str:
            return text(values.readable(cell))

        def unit(cells: Sequence[str]) -> str:
            parts = zip(levels.values(), map(name, cells), strict=True)
            return ", ".join(f"{label} {part}" for label, part in parts if part)

        outcome = partial(
            values.outcome, pass_mark=request.options.pass_mark, otherwise=form.other_outcomes
        )
        parsers = dict.fromkeys(["student", "problem", "step", "unit"], name)
        meanings: dict[str, Callable[[str], object]] = {
            **parsers,
            "correct": outcome,
            "attempt": values.attempt,
        }
        self._repeated = {r: Repeated(table, at[r], meanings[r]) for r in meanings if r in at}
        if levels:
            self._repeated["unit"] = Repeated(table, list(levels), unit)
        self.extras = {r: Repeated(table, at[r], text) for r in form.extras if r in at}
        numeric = {"order": values.position, "duration": values.duration}
        self._numbers = {r: Numbers(table, at[r], numeric[r]) for r in numeric if r in at}
        if "view" in at:
            self._numbers["view"] = Numbers(
                table, at["view"], lambda cell: values.view(name(cell), form.blank_view), np.int64
            )
        self._ids = Ids(table, at["event_id"], name) if "event_id" in at else None
        timed = "time" in at or ("date" in at and "time" not in request.options.columns)
        self._time = Times(table, partial(_time_cells, at), self._options.dates) if timed else None
        self.all: list[Column | None] = [
            *self._repeated.values(),
            *self.extras.values(),
            *self._numbers.values(),
            self._ids,
            self._time,
        ]

    def kcs(self, at: list[int]) -> Repeated:
        parse, separator, text = self._form.kcs, self._options.kc_separator, self._text
        if len(at) == 1:
            return Repeated(self._table, at[0], lambda cell: parse([cell], separator, text))
        return Repeated(self._table, at, lambda cells: parse(cells, separator, text))

    def rows(self, line: np.ndarray, kcs: Coded[tuple[str, ...]]) -> Rows:
        repeated, count = self._repeated, len(line)

        def names(role: str) -> Coded[str]:
            return repeated[role].coded() if role in repeated else Coded.constant("", count)

        if "unit" in repeated:
            both = names("problem").beside(names("unit"))
            problem = both.map(lambda pair: ProblemName(pair[0], pair[1] or None))
        else:
            problem = names("problem").map(ProblemName)
        blank = self._form.blank_view
        no_views = None if blank == NO_VIEW else np.full(count, blank, np.int8)
        time, day_first_time = self._time.readings(line) if self._time else (None, None)
        numbers = {role: column.array() for role, column in self._numbers.items()}
        return Rows(
            student=names("student"),
            problem=problem,
            step=names("step"),
            kcs=kcs,
            outcome=repeated["correct"].numbers(),
            source=Coded.constant(self._table.source, count),
            line=line,
            view=narrowed(numbers.pop("view")) if "view" in numbers else no_views,
            attempt=repeated["attempt"].numbers() if "attempt" in repeated else None,
            order=numbers.get("order"),
            time=known(time),
            day_first_time=day_first_time,
            duration=known(numbers.get("duration")),
            event_id=self._ids.texts() if self._ids else None,
        )


def _time_cells(at: Mapping[str, int], batch: Batch) -> list[str]:
    cells = batch.column(at["time"] if "time" in at else at["date"])
    if "time" in at and "date" in at:
        dated = zip(batch.column(at["date"]), cells, strict=True)
        cells = [f"{d.strip()} {c}" if times.CLOCK_ALONE.fullmatch(c[:80]) else c for d, c in dated]
    if "other_time" in at and not values.MISSING.isdisjoint(cells):
        either = zip(cells, batch.column(at["other_time"]), strict=True)
        cells = [other if cell in values.MISSING else cell for cell, other in either]
    return cells


def _kc_columns(
    table: Table, own: int | None, models: Mapping[str, list[int]], request: Request
) -> tuple[str | None, list[int]]:
    """The KC model to use, if the table has models, and the columns that hold the KCs."""
    wanted = request.options.kc_model
    if wanted is not None and models:
        wanted = next(iter(header.kc_models([wanted])), wanted)
        alike = [name for name in models if name.casefold() == wanted.casefold()]
        if wanted not in models and len(alike) != 1:
            raise LogError(
                f"{table.source}: there is no KC model {shown(wanted)}; "
                f"--kc-model takes one of {listed(list(models), 100)}"
            )
        candidates = [wanted] if wanted in models else alike
    elif own is not None:
        return None, [own]
    else:
        candidates = [name for name in models if not header.has([name], GENERATED_KC_MODELS)]
        candidates = candidates or list(models)
    return (candidates[0], models[candidates[0]]) if len(candidates) == 1 else (None, [])


def _choose_a_kc_model(reading: Reading) -> LogError:
    compared = sorted(reading.compare_kc_models().items(), key=lambda m: -m[1].multi_kc_share)
    lines = [
        f"  {model.multi_kc_share:6.1%}  {shown(name)} (KCs: {model.kcs:,}; steps: {model.steps:,})"
        for name, model in compared
    ]
    return LogError(
        f"{reading.source}: there are {len(lines)} KC models; choose one with --kc-model NAME. "
        "Each with its share of steps that have several KCs:\n" + "\n".join(lines)
    )


def _check_times(table: Table, form: Format, at: int, rows: Rows) -> None:
    """Small numbers may count the answers off, but beside a date they are likelier durations."""
    if rows.time is None or (rows.time > _EARLIEST_REAL_TIME).any():
        return
    names = " ".join([*form.synonyms["time"], *form.synonyms.get("date", [])])
    others = [
        name for name in table.header if name != table.header[at] and header.has([name], names)
    ]
    if others:
        raise LogError(
            f"{table.source}: the column {shown(table.header[at])} holds small numbers, which may "
            f"be durations, and there is also {listed(others, 40)}; "
            "say which orders the answers with --column time=NAME"
        )


def _check_students(rows: Rows) -> None:
    if "" in rows.student.values:
        nameless = rows.student.where(lambda name: not name) & (rows.outcome >= WRONG)
        if nameless.any():
            row = int(nameless.argmax())
            cause = "the answer has no student; fill it in, or remove the row"
            raise error_at(rows.source[row], rows.line[row], cause)
