"""A log with its distinct steps numbered, so that their KCs can be exchanged."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, partial
from itertools import compress
from typing import Self, TypeAlias

import attrs
import numpy as np

from ckt_engine.errors import InputError, UnknownIdError, listed, shown
from ckt_engine.fit import UNFITTED
from ckt_engine.log import Coded, Log
from ckt_engine.log.shards import sharded
from ckt_engine.mapping import MAX_CELLS, MapChange, Responses, Step, StepMap
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import Codes, Flags, offsets, pairs, spans, stable_order
from ckt_engine.replay.entries import Entries

Edits: TypeAlias = Mapping[int, frozenset[str]]
"""The KCs of each step, by its number, that no longer has the given ones."""

_MOST_NOVEL = 0.1


@attrs.frozen(eq=False)
class StepLog:
    """First attempts that have a KC.

    Attributes:
        number: For each row, its place in `steps`.
        given: For each step, every KC that a row of it has.
        mixed: For each step, whether its rows differ in their KCs. No one mapping describes such
            a step, so it keeps the log's.
        loose: For each step, whether it would take every side of a split: it is mixed, or stands
            for those that new students will meet, and that no mapping lists.
    """

    log: Log
    number: Codes
    steps: Sequence[Step]
    given: Sequence[frozenset[str]]
    mixed: Flags
    loose: Flags

    @classmethod
    def of(cls, log: Log, model: Model) -> Self:
        [mapped] = sharded(log, model, split=False)[0].gather(lambda whole: whole)
        steps = steps_of(mapped, model)
        number, sets, _ = pairs(steps.codes, mapped.kcs.codes)
        given = [frozenset[str]()] * len(steps.values)
        for at, kcs in zip(number.tolist(), sets.tolist(), strict=True):
            given[at] = given[at].union(mapped.kcs.values[kcs])
        mixed = np.bincount(number) > 1
        if len(mapped) < len(log):  # To have no KC on some rows is to differ too.
            every = steps_of(log, model)
            rows = dict(zip(every.values, np.bincount(every.codes).tolist(), strict=True))
            mixed |= np.bincount(steps.codes) < [rows[step] for step in steps.values]
        return cls(mapped, steps.codes, steps.values, given, mixed, mixed)

    @cached_property
    def students(self) -> Codes:
        """For each step, how many students answered it."""
        return np.bincount(pairs(self.number, self.log.student.codes)[0], None, len(self.steps))

    @cached_property
    def numbers(self) -> Mapping[str, int]:
        """Each step's number, by its item name."""
        return {step.item: at for at, step in enumerate(self.steps)}

    def steps_needing(self, kcs: Collection[str]) -> dict[str, Codes]:
        """For each of these KCs, the numbers of its steps that are not mixed."""
        steps: dict[str, list[int]] = {kc: [] for kc in sorted(kcs)}
        for step in np.flatnonzero(~self.mixed).tolist():
            for kc in self.given[step] & steps.keys():
                steps[kc].append(step)
        return {kc: np.array(numbers, int) for kc, numbers in steps.items()}

    def rows_of(self, *steps: int) -> Codes:
        order, starts = self._by_step
        at = np.array(steps, int)
        return np.sort(order[spans(starts[at], starts[at + 1] - starts[at])])

    def take(self, rows: Flags) -> Self:
        """These rows. The steps keep their numbers."""
        return attrs.evolve(self, log=self.log.take(rows), number=self.number[rows])

    def under(self, edits: Edits) -> Log:
        """The log with these steps' KCs replaced."""
        kcs = self.log.kcs
        sets = {value: code for code, value in enumerate(kcs.values)}
        replaced = np.full(len(self.steps), -1)
        for step, needed in edits.items():
            replaced[step] = sets.setdefault(tuple(sorted(needed)), len(sets))
        codes = np.where(replaced[self.number] < 0, kcs.codes, replaced[self.number])
        return attrs.evolve(self.log, kcs=Coded(codes, list(sets)).take(slice(None)))

    def changed(self, changes: Collection[MapChange]) -> Self:
        """With KCs added and dropped, and then split and merged as a model's `renamed` would."""
        edits: dict[int, frozenset[str]] = {}
        for edit in (each for each in changes if not each.regroups):
            step = self.numbers[edit.item]
            edits[step] = edits.get(step, self.given[step]) ^ {edit.kc}
        log, edited = self.under(edits), {**dict(enumerate(self.given)), **edits}
        given = Coded.of(tuple(sorted(kcs)) for kcs in edited.values())
        for change in (each for each in changes if each.regroups):
            place = np.full(len(self.steps), len(change.sides) - 1)
            for at, side in enumerate(change.sides):
                place[[self.numbers[item] for item in side.items]] = at
            place[self.loose] = len(change.sides)
            gains, replaced = [*zip(change.into), change.into], partial(_replaced, change.kcs)
            kcs = log.kcs.beside(Coded(place[self.number], gains)).map(replaced)
            log, given = attrs.evolve(log, kcs=kcs), given.beside(Coded(place, gains)).map(replaced)
        return attrs.evolve(self, log=log, given=given.map(frozenset).tolist())

    def with_novel(self, fold: Codes, model: Model) -> Self:
        """Count as loose the steps that only one fold met, and that the model does not list."""
        folds = np.bincount(pairs(self.number, fold)[0], None, len(self.steps))
        unlisted = np.array([step not in model.problems.get(name, ()) for name, step in self.steps])
        return attrs.evolve(self, loose=self.mixed | (folds == 1) & unlisted)

    def open_ended(self) -> set[str]:
        """The KCs with more than a tenth of their answers on loose steps."""
        entries = Entries.of(self.log, self.log.kc_names)
        loose = self.loose[self.number[entries.row]]
        shares = np.bincount(entries.kc, loose) / np.bincount(entries.kc)
        return set(compress(entries.kcs, shares > _MOST_NOVEL))

    def covering(self, mapping: StepMap) -> Self:
        """With the mapping's steps that nobody answered. Steps that it lacks count as mixed."""
        logged = set(self.steps)
        more = [step for step in mapping.needs if step not in logged]
        outside = np.array([step not in mapping.needs for step in self.steps])
        given = [*self.given, *(frozenset(mapping.needs[step]) for step in more)]
        mixed = np.concatenate([self.mixed | outside, np.zeros(len(more), bool)])
        return type(self)(self.log, self.number, [*self.steps, *more], given, mixed, mixed)

    def mapping(self, model: Model) -> StepMap:
        """The model's steps, then the log's. Those that a model should not gain are `unlisted`."""
        known = StepMap.of_model(model).needs
        logged = dict(zip(self.steps, map(tuple, map(sorted, self.given)), strict=True))
        varying = compress(self.steps, self.mixed | self._optional())
        unlisted = frozenset(logged.keys() - known.keys() if known else varying)
        mixed = frozenset(compress(self.steps, self.mixed))
        return StepMap({**known, **logged}, unlisted=unlisted, mixed=mixed)

    def _optional(self) -> Flags:
        """For each step, whether some serving of its problem lacks one of the problem's KCs.

        Listing such a problem would change an audit, since a serving needs every KC listed.
        """
        log, entries = self.log, Entries.of(self.log, self.log.kc_names)
        problem = Coded.of(step.problem for step in self.steps).codes
        of_serving, of_problem = (
            np.bincount(pairs(whole[entries.row], entries.kc)[0])[whole]
            for whole in (log.serving, problem[self.number])
        )
        return np.isin(problem, problem[self.number][of_serving < of_problem])

    @cached_property
    def _by_step(self) -> tuple[Codes, Codes]:
        return stable_order(self.number), offsets(np.bincount(self.number, None, len(self.steps)))


def _replaced(old: Collection[str], pair: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    """Given a step's KCs, and what it gains if it has one of the `old` ones."""
    kcs, gained = pair
    kept = [kc for kc in kcs if kc not in old]
    return kcs if len(kept) == len(kcs) else tuple(sorted([*kept, *gained]))


def steps_of(log: Log, model: Model) -> Coded[Step]:
    """Each row's step, as the model spells it. Problems listed under one bare name are one."""
    log = log.spelled(model)
    problem = log.problem.map(lambda name: model.listed_as(*name) or name.id)
    return problem.beside(log.step).map(Step._make)


def mapping_of(log: Log, model: Model | None = None, q: StepMap | None = None) -> StepMap:
    """`q`, its steps named as in the log; or else the model's mapping, and then the log's own."""
    return in_question(log, model, q)[1]


def in_question(log: Log, model: Model | None, q: StepMap | None) -> tuple[StepLog, StepMap, Model]:
    """The answers to judge by, the mapping to judge, and the model that traces them under it."""
    model = model or UNFITTED
    if q is None:
        data = StepLog.of(log, model)
        return data, data.mapping(model), model
    # A model may list a problem under its bare name, and so may a Q-matrix.
    logged = {step.item: step for step in steps_of(log, with_mapping(model, q)).values}
    if logged.keys().isdisjoint(q.items):
        raise InputError(
            f"none of the mapping's items, such as {listed(q.items, 1)}, is a step of the log, "
            f"such as {listed(logged, 1)}: spell them alike"
        )
    q = StepMap({logged.get(step.item, step): kcs for step, kcs in q.needs.items()}, q.kcs)
    model = with_mapping(model, q)
    # The log's own KCs are of another KC model, and must not mix in.
    return StepLog.of(without_kcs(log), model), q, model


def without_kcs(log: Log) -> Log:
    return attrs.evolve(log, kcs=Coded.constant((), len(log)))


def with_mapping(model: Model, mapping: StepMap) -> Model:
    """The model with the mapping. KCs that it has no parameters for get typical ones."""
    inherited = set().union(*(new for kc, new in mapping.renamed.items() if kc in model.kcs))
    lacking = model.default is None and not inherited.union(model.kcs) >= set(mapping.kcs)
    return mapping.into(model.evolve(default=UNFITTED.default) if lacking else model)


def first_attempts(
    log: Log, model: Model | None = None, unit: str | None = None
) -> tuple[Responses, StepMap]:
    """Each student's earliest answer to each step of a unit, and those steps' Q-matrix.

    A log with one unit, or none, needs no `unit`. Steps whose KCs differ between rows are left out.
    """
    responses, mapping, _ = as_test(log, model, None, unit)
    return responses, mapping.only(responses.items)


def as_test(
    log: Log, model: Model | None, q: StepMap | None, unit: str | None
) -> tuple[Responses, StepMap, dict[str, int]]:
    """Those answers, the whole mapping in question, and the rows not used, by reason."""
    whole, mapping, _ = in_question(log, model, q)
    units = sorted({problem.unit for problem in whole.log.problem.values if problem.unit})
    if unit is None and len(units) > 1:
        raise InputError(
            f"the log has {len(units):,} units: choose one of {listed(units, 40)}", option="unit"
        )
    if unit is not None and unit not in units:
        raise UnknownIdError(f"no unit {shown(unit)}: the log has {listed(units, 40) or 'none'}")
    inside = whole.log.problem.where(lambda problem: unit in (None, problem.unit))
    asked = np.array([step in mapping.needs for step in whole.steps]) & ~whole.mixed
    part = whole.take(inside & asked[whole.number])
    if not len(part.log):
        raise InputError("every step's KCs differ between its rows: map the steps in a model")
    steps, column = np.unique(part.number, return_inverse=True)
    students, kcs = part.log.student, len(part.log.kc_names)
    if len(steps) * max(len(students.values), kcs) > MAX_CELLS:
        raise InputError(
            f"{len(students.values):,} students, {len(steps):,} steps and {kcs:,} KCs make a table "
            f"of over {MAX_CELLS:,} cells: choose a smaller unit, or use the method 'tracer'"
        )
    cells, first = np.unique(students.codes * len(steps) + column, return_index=True)
    answers = np.full((len(students.values), len(steps)), np.nan)
    answers.flat[cells] = part.log.correct[first]
    items = [whole.steps[at].item for at in steps]
    later = {"not an earliest answer in the unit": len(whole.log) - len(cells)}
    return Responses(students.values, items, answers), mapping, {**whole.log.skipped, **later}
