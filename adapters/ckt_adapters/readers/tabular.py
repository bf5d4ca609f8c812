"""From a table to rows: the one pipeline that every format goes through."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import attrs
import numpy as np

from ckt_adapters.readers import datashop, header, kc_models, outcomes, sequence, unused, values
from ckt_adapters.readers.columns import Column, Ids, Numbers, Repeated, Times, gather
from ckt_adapters.readers.formats import Format
from ckt_adapters.readers.reading import Part, Reading, Request, kc_model_tags, kc_models_in
from ckt_adapters.readers.tables import Table
from ckt_adapters.writers import LIST_START
from ckt_engine.errors import LogError
from ckt_engine.log import Coded, ProblemName, Rows, log_of_rows
from ckt_engine.log.columns import known
from ckt_engine.log.rows import NO_VIEW, WRONG
from ckt_engine.numeric.arrays import Codes

SCAFFOLDING = "scaffolding"

_NAMES = "student", "problem", "step", "unit", "sample", "subtype"


def read_table(table: Table, form: Format, request: Request) -> Part:
    options = request.options
    at = header.find_roles(table, form.synonyms, options.columns)
    if options.scaffolding:
        at = {role: place for role, place in at.items() if role not in ("original", "scaffold")}
    models = (
        {} if "kcs" in options.columns else kc_models.columns_by_model(table.source, table.header)
    )
    chosen = None
    if models and (options.kc_model is not None or "kcs" not in at):
        chosen = kc_models.choose_model(table.source, models, options.kc_model)
    own, family = kc_models.own_columns(
        table, at.pop("kcs", None), request, form.exact or bool(models)
    )
    kc_columns = models[chosen] if chosen else own
    undecided = not kc_columns and request.needs_kcs
    if undecided and not models:
        way_out = (
            "name it with --column kcs=NAME (or NAME,NAME), or pass a model that maps the steps"
        )
        raise header.missing(table, "the KCs ('kcs')", way_out)

    has_levels = form.datashop and "unit" not in at and "unit" not in options.columns
    levels = datashop.levels(table.header) if has_levels else {}
    tags = header.kept(table, options.keep)
    taken = {*kc_columns, *levels, *(place for places in models.values() for place in places)}
    suspects = [] if form.exact else unused.survey(table, at, taken, options)
    columns = _Columns(table, form, request, at)
    columns.named("unit", levels)
    kcs = columns.kcs(kc_columns) if kc_columns else None
    together = columns.kcs(family) if family else None
    surveyed = {name: columns.kcs(models[name]) for name in models if undecided or request.survey}
    tagged = {name: Repeated(table, place, columns.name) for name, place in tags.items()}
    line = gather(
        table,
        [*columns.all, kcs, together, *surveyed.values(), *tagged.values(), *suspects],
        request.progress,
    )

    rows = columns.rows(line, Coded.constant((), len(line)) if kcs is None else kcs.coded())
    if together and any(every != own for every, own in together.coded().beside(rows.kcs).values):
        raise kc_models.join_or_choose(table, family)
    every_model = kc_model_tags({name: column.coded() for name, column in surveyed.items()})
    rows = attrs.evolve(
        rows, tags={name: tag.coded() for name, tag in tagged.items()} | every_model
    )
    rows = rows if form.exact else columns.in_sequence(rows, at)
    rows = columns.without_others(unused.judged(table, rows, at, suspects))
    _check_students(rows)
    if undecided:
        found = kc_models_in(log_of_rows(attrs.evolve(rows, day_first_time=None)).tags)
        raise kc_models.choice_needed(table.source, found)

    used = {**{role: [place] for role, place in at.items()}, "kcs": kc_columns}
    used = {"unit": list(levels), "tags": list(tags.values())} | used
    taken.update(*used.values())
    return Part(
        rows,
        Reading(
            source=table.source,
            format=form.name,
            rows=len(line),
            columns={role: [table.header[i] for i in each] for role, each in used.items() if each},
            ignored=[title for place, title in enumerate(table.header) if place not in taken],
            layout=table.layout,
            kc_model=chosen,
            kc_models=list(models),
            exact=form.exact,
            kcs_are_apart=form.exact or columns.has_lists or options.kc_separator is not None,
            to_the_second=columns.time is not None and columns.time.to_the_second,
            times=columns.times,
            outcomes=columns.outcomes,
        ),
    )


class _Columns:
    """The gatherers for one table's roles."""

    def __init__(self, table: Table, form: Format, request: Request, at: Mapping[str, int]) -> None:
        self._table, self._form, self._request = table, form, request
        self._text, options = form.text or table.text, request.options
        self.has_lists, self.outcomes, self.times = False, "", ""
        meanings: dict[str, Callable[[str], object]] = {
            **dict.fromkeys(_NAMES, self.name),
            "correct": partial(outcomes.mark, options=options, otherwise=form.other_outcomes),
            "attempt": form.attempt,
            "learn": values.unless_false,
            "original": values.unless_false,
            "scaffold": values.is_scaffold,
            "maximum": values.maximum,
        }
        self._repeated = {r: Repeated(table, at[r], meanings[r]) for r in meanings if r in at}
        numeric = {"order": values.position, "duration": values.duration}
        self._numbers = {r: Numbers(table, at[r], numeric[r]) for r in numeric if r in at}
        if "view" in at:
            self._numbers["view"] = Numbers(
                table,
                at["view"],
                lambda cell: values.view(self.name(cell), form.blank_view),
                np.int8,
            )
        self._ids = Ids(table, at["event_id"], self.name) if "event_id" in at else None
        clock = at.get("time", None if "time" in options.columns else at.get("date"))
        self.time = None if clock is None else Times(table, clock, at, options)
        in_ms = clock is not None and re.search(r"(?i)[\W_]ms\W*$|milli", table.header[clock])
        self._time_unit = "ms" if in_ms else form.time_unit

    @property
    def all(self) -> list[Column | None]:
        return [*self._repeated.values(), *self._numbers.values(), self._ids, self.time]

    def name(self, cell: str) -> str:
        return self._text(values.readable(cell))

    def named(self, role: str, labels: Mapping[int, str]) -> None:
        """Let several columns make up a name, each part after its column's label."""

        def joined(cells: Sequence[str]) -> str:
            parts = zip(labels.values(), map(self.name, cells), strict=True)
            return ", ".join(f"{label} {part}" for label, part in parts if part)

        if labels:
            self._repeated[role] = Repeated(self._table, list(labels), joined)

    def kcs(self, at: list[int]) -> Repeated:
        by_r = header.is_dotted(self._table.header[at[0]])  # R writes an empty cell as NA.

        def parse(cells: Sequence[str]) -> tuple[str, ...]:
            self.has_lists |= bool(re.match(LIST_START, cells[0].lstrip()))
            present = [cell for cell in cells if not (by_r and cell == "NA")]
            if not self._form.datashop:  # Spare columns are often filled with NA or the like.
                present[1:] = [c for c in present[1:] if c.strip().lower() not in values.MISSING]
            return self._form.kcs(present, self._request.options.kc_separator, self._text)

        if len(at) == 1:
            return Repeated(self._table, at[0], lambda cell: parse([cell]))
        return Repeated(self._table, at, parse)

    def rows(self, line: Codes, kcs: Coded[tuple[str, ...]]) -> Rows:
        repeated, count, form = self._repeated, len(line), self._form

        def names(role: str) -> Coded[str]:
            return repeated[role].coded() if role in repeated else Coded.constant("", count)

        def throughout(value: int | None) -> Codes | None:
            return None if value in (None, NO_VIEW) else np.full(count, value, np.int8)

        marks, pass_mark = repeated["correct"].coded(), self._request.options.pass_mark
        has_points = "maximum" in repeated and (pass_mark or 0) < 1
        if has_points and (shares := outcomes.shares(marks, repeated["maximum"].coded())):
            marks, self.outcomes = shares, "scores are shares of their maximum"
        outcome, score, imperfect = outcomes.graded(
            marks, pass_mark, lambda row: f"{self._table.source}, line {line[row]}"
        )
        if (outcome[marks.where(lambda mark: mark.number == outcomes.NO_RESPONSE)] < WRONG).any():
            self.outcomes = f"{outcomes.NO_RESPONSE} is no response"
        problem = names("problem").beside(names("unit"))
        time, other = self.time.readings(line, self._time_unit) if self.time else (None, None)
        self.times = self.time.manner if self.time else ""
        numbers = {role: column.array() for role, column in self._numbers.items()}
        return Rows(
            student=names("student"),
            problem=problem.map(lambda pair: ProblemName(pair[0], pair[1] or None)),
            step=names("step"),
            kcs=kcs,
            outcome=outcome,
            score=score,
            imperfect=imperfect,
            source=Coded.constant(self._table.source, count),
            line=line,
            view=numbers["view"] if "view" in numbers else throughout(form.blank_view),
            attempt=(
                repeated["attempt"].numbers()
                if "attempt" in repeated
                else throughout(form.blank_attempt)
            ),
            learn=repeated["learn"].numbers(bool) if "learn" in repeated else None,
            order=numbers.get("order"),
            time=known(time),
            day_first_time=other,
            duration=known(numbers.get("duration")),
            event_id=self._ids.texts() if self._ids else None,
        )

    def in_sequence(self, rows: Rows, at: dict[str, int]) -> Rows:
        """The rows, with what breaks ties in time. `at` is told if that is the order's column."""
        options = self._request.options
        if "time" in at and not ("time" in options.columns or options.time_unit):
            sequence.check_not_durations(rows, self._table.header[at["time"]])
        if sequence.counts_afresh(rows):
            at["ties"] = at.pop("order")
            return attrs.evolve(rows, order=None, tie_break=rows.order)
        if sequence.is_newest_first(rows):
            self.times = ", ".join(filter(None, [self.times, "the newest first"]))
            return attrs.evolve(rows, tie_break=-rows.line.astype(np.float64))
        return rows

    def without_others(self, rows: Rows) -> Rows:
        """The rows that are a student's own work on a main question."""
        repeated, scaffolding = self._repeated, np.zeros(len(rows), bool)
        if "original" in repeated:
            scaffolding |= ~repeated["original"].numbers(bool)
        if "scaffold" in repeated:
            scaffolding |= repeated["scaffold"].numbers(bool)
        rows = rows.without(scaffolding, SCAFFOLDING)
        if not self._form.datashop:
            return rows
        extras = {
            role: repeated[role].coded().take(~scaffolding)
            for role in ("sample", "subtype")
            if role in repeated
        }
        return datashop.own_work(datashop.spelt_as_in(self._request.model, rows), **extras)


def _check_students(rows: Rows) -> None:
    if "" in rows.student.values:
        nameless = rows.student.where(lambda name: not name) & (rows.outcome >= WRONG)
        if nameless.any():
            place = rows.place(int(nameless.argmax()))
            raise LogError(f"{place}: the answer has no student; fill it in, or remove the row")
