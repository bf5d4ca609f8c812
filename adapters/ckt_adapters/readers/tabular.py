"""From a table to rows: the one pipeline that every format goes through."""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import attrs
import numpy as np

from ckt_adapters.readers import formats, header, judging, kc_models, outcomes, values
from ckt_adapters.readers.columns import Ids, Numbers, Order, Repeated, gather
from ckt_adapters.readers.formats import Format
from ckt_adapters.readers.kc_models import KC_MODEL, kc_models_in
from ckt_adapters.readers.reading import Part, Reading, Request
from ckt_adapters.readers.tables import Table, error_at
from ckt_adapters.readers.times import Times
from ckt_adapters.writers import LIST_START, META
from ckt_engine.errors import LogError, listed, shown
from ckt_engine.log import Coded, ProblemName, Rows, log_of_rows
from ckt_engine.log.coded import known
from ckt_engine.log.rows import NO_VIEW, WRONG
from ckt_engine.numeric.arrays import Codes

SCAFFOLDING = "scaffolding"

_NAMES = "student", "problem", "step", "unit", "sample", "subtype"


def read_table(whole: Table, form: Format, request: Request) -> Part:
    options = request.options
    table = header.without(whole, options.ignore)
    roles = header.find_roles(table, form.synonyms, options.columns)
    for role in ("original", "scaffold") if options.scaffolding else ():
        roles.pop(role, None)
    models, chosen, kcs = kc_models.kc_columns(table, roles, options)
    undecided = not (kcs or request.survey or request.is_mapped)
    if undecided and not models:
        way_out = "name it with --column kcs=NAME (or NAME,NAME), or pass a model that maps steps"
        raise header.missing(table, "the KCs ('kcs')", way_out)

    has_levels = form.datashop and "unit" not in roles and "unit" not in options.columns
    levels = formats.datashop_levels(table.header) if has_levels else {}
    tags = header.kept(table, options.keep)
    taken = {*kcs, *levels, *(at for places in models.values() for at in places)}
    taken.update(at for at, title in enumerate(table.header) if title.startswith(META))
    suspects = judging.Suspects(table, roles, taken, options, form.exact)

    columns = _Columns(table, form, request, roles)
    if kcs:
        columns.by_role["kcs"] = columns.kcs(kcs)
    if levels:
        columns.by_role["unit"] = Repeated(table, list(levels), partial(columns.unit, levels))
    tagged = {name: columns.tag(name, places) for name, places in tags.items()}
    if undecided or request.survey:
        tagged |= {KC_MODEL + name: columns.kcs(places) for name, places in models.items()}
    gatherers = [*columns.by_role.values(), *tagged.values(), suspects]
    rows = columns.rows(gather(table, gatherers, request.progress))
    count, rows = len(rows), attrs.evolve(rows, tags={n: tag.coded() for n, tag in tagged.items()})
    for name in (name for name in tags if tags[name][1:] and not any(rows.tags[name].values)):
        raise LogError(f"{table.source}: no column, and no type of condition, is {shown(name)}")
    rows = columns.own_work(suspects.judged(rows, columns.array("attempt")))
    if undecided:
        found = kc_models_in(log_of_rows(attrs.evolve(rows, day_first_time=None)).tags)
        raise kc_models.choice_needed(table.source, found)

    used = {"unit": list(levels), "tags": sorted({at for each in tags.values() for at in each})}
    used |= {role: [at] for role, at in roles.items()} | {"kcs": kcs}
    taken.update(*used.values())
    if dated := [table.header[at] for at in suspects.dated if at not in taken]:
        columns.remarks.append(f"the dates in {listed(dated)} are not used")
    if hidden := table.layout.get("hidden_rows"):
        columns.remarks.append(f"the sheet's hidden rows are read too ({hidden:,})")
    return rows, Reading(
        source=table.source,
        format=form.name,
        rows=count,
        columns={role: [table.header[at] for at in each] for role, each in used.items() if each},
        ignored=list(Counter(whole.header) - Counter(table.header[at] for at in taken)),
        layout=table.layout,
        kc_model=chosen,
        kc_models=list(models),
        exact=form.exact,
        ids_are_judged="event_id" in roles and "event_id" not in columns.by_role,
        kcs_are_apart=form.exact or columns.has_lists or options.kc_separator is not None,
        times=", ".join(filter(None, [columns.manner, *suspects.manner])),
        remarks=columns.remarks,
    )


class _Columns:
    """The gatherers for one table's roles, and the rows that they make."""

    def __init__(self, table: Table, form: Format, request: Request, roles: dict[str, int]) -> None:
        self._table, self._form, self._request, self._roles = table, form, request, roles
        self._text, options = form.text or table.text, request.options
        self.has_lists, self.manner, self.remarks = False, "", list[str]()
        recurring: dict[str, Callable[[str], object]] = {
            **dict.fromkeys(_NAMES, self._name),
            **dict.fromkeys(["learn", "original"], values.unless_false),
            "correct": partial(outcomes.mark, options=options, otherwise=form.other_outcomes),
            "attempt": form.attempt,
            "scaffold": values.scaffold,
            "maximum": values.maximum,
        }
        if form.datashop:  # Steps such as -x+3 become #NAME? in a spreadsheet, and are still steps.
            recurring["step"] = lambda cell: self._text(values.readable(cell))
        varying: dict[str, Callable[[int], Any]] = {
            "order": partial(Order, table),
            "ties": partial(Numbers, table, parse=values.position),
            "duration": partial(Numbers, table, parse=values.duration),
            "view": partial(Numbers, table, parse=self._view, kind=np.int8),
            "event_id": partial(Ids, table),
            "time": partial(Times, table, roles=roles, options=options),
        }
        if "date" in roles and "time" not in roles and "time" not in options.columns:
            roles["time"] = roles.pop("date")
        self.by_role: dict[str, Any] = {
            role: Repeated(table, [at], recurring[role]) if role in recurring else varying[role](at)
            for role, at in roles.items()
            if role in recurring or role in varying
        }

    def _name(self, cell: str) -> str:
        return self._text(values.name(cell) if self._form.typed else values.readable(cell))

    def _view(self, cell: str) -> int:
        return values.view(self._name(cell), self._form.blank_view)

    def unit(self, labels: dict[int, str], *cells: str) -> str:
        parts = zip(labels.values(), map(self._name, cells), strict=True)
        return ", ".join(f"{label} {part}" for label, part in parts if part)

    def tag(self, name: str, places: list[int]) -> Repeated:
        """One column, or DataShop's conditions: the names that stand beside this type."""

        def parse(*cells: str) -> str:
            texts = [self._text(values.readable(cell)) for cell in cells]
            pairs = zip(texts[::2], texts[1::2] or [name], strict=False)
            return ", ".join(text for text, kind in pairs if kind.lower() == name.lower())

        return Repeated(self._table, places, parse)

    def kcs(self, places: list[int]) -> Repeated:
        # R puts dots for a title's brackets, and NA for an empty cell.
        by_r = re.search(r"^\w+\..+\.(\.\d+)?$", self._table.header[places[0]])

        def parse(*cells: str) -> tuple[str, ...]:
            self.has_lists |= bool(re.match(LIST_START, cells[0].lstrip()))
            present = [cell for cell in cells if not (by_r and cell == "NA")]
            if not self._form.datashop:  # Spare columns are often filled with NA or the like.
                present[1:] = [c for c in present[1:] if c.strip().lower() not in values.MISSING]
            return self._form.kcs(present, self._request.options.kc_separator, self._name)

        return Repeated(self._table, places, parse)

    def array(self, role: str) -> Any:
        return self.by_role[role].array() if role in self.by_role else None

    def coded(self, role: str, rows: int, blank: Any = "") -> Coded[Any]:
        return self.by_role[role].coded() if role in self.by_role else Coded.constant(blank, rows)

    def rows(self, line: Codes) -> Rows:
        by_role, form, source = self.by_role, self._form, self._table.source
        coded = partial(self.coded, rows=len(line))

        def throughout(value: int | None) -> Codes | None:
            return None if value in (None, NO_VIEW) else np.full(len(line), value, np.int8)

        student, time, day_first = coded("student"), None, None
        outcome, score, imperfect = self._graded(student, line)
        if "time" in by_role:
            in_ms = re.search(r"(?i)[\W_]ms\W*$|milli", self._table.header[self._roles["time"]])
            time, day_first = by_role["time"].readings(line, "ms" if in_ms else form.time_unit)
            self.manner = by_role["time"].manner
        problem, ids = coded("problem").beside(coded("unit")), self.array("event_id")
        return Rows(
            student=student,
            problem=problem.map(lambda pair: ProblemName(pair[0], pair[1] or None)),
            step=coded("step"),
            kcs=coded("kcs", blank=()),
            outcome=outcome,
            score=score,
            imperfect=imperfect,
            source=Coded.constant(source, len(line)),
            line=line,
            view=self.array("view") if "view" in by_role else throughout(form.blank_view),
            attempt=throughout(form.blank_attempt),
            learn=self.array("learn"),
            tie_break=by_role["order"].rests() if "order" in by_role else self.array("ties"),
            order=self.array("order"),
            time=known(time),
            day_first_time=day_first,
            duration=known(self.array("duration")),
            event_id=ids if ids is not None and (ids != "").any() else None,
        )

    def _graded(self, student: Coded[str], line: Codes) -> outcomes.Graded:
        table, options, marks = self._table, self._request.options, self.by_role["correct"].coded()
        scores, judges = marks.map(lambda mark: mark.number or 0), not options.as_is
        if len(line) and judges:
            judging.check_not_total(table.source, line[-1], student, scores)
        stated = "maximum" in options.columns
        if "maximum" in self.by_role and (options.pass_mark or 0) < 1 and (stated or judges):
            most = self.by_role["maximum"].coded()
            if stated or judging.are_points(table, self._roles["maximum"], scores.beside(most)):
                marks = marks.beside(most).map(lambda pair: outcomes.share(*pair))
                self.remarks.append("scores are shares of their maximum")
        graded = outcomes.graded(marks, options, table.source, line)
        if (graded.outcome[scores.where(lambda x: x == outcomes.NO_RESPONSE)] < WRONG).any():
            self.remarks.append(f"{outcomes.NO_RESPONSE} is no response")
        return graded

    def own_work(self, rows: Rows) -> Rows:
        """The rows that are a student's own work on a main question."""
        scaffolding = np.zeros(len(rows), bool)
        if (original := self.array("original")) is not None:
            scaffolding |= original == 0
        if (marks := self.array("scaffold")) is not None:
            scaffolding |= marks >= marks.max(initial=1)  # Words that say so outrank other words.
        rows = rows.without(scaffolding, SCAFFOLDING)
        if self._form.datashop:
            rows = formats.spelt_as_in(self._request.model, rows)
            kinds = (self.coded(role, len(scaffolding)) for role in ("sample", "subtype"))
            rows = formats.datashop_answers(rows, *(kind.take(~scaffolding) for kind in kinds))
        if (nameless := rows.student.where("".__eq__) & (rows.outcome >= WRONG)).any():
            cause = "the answer has no student; fill it in, or remove the row if it is a total"
            raise error_at(self._table.source, rows.line[nameless.argmax()], cause)
        return rows
