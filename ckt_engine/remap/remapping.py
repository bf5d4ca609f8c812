"""The whole search: merge KCs, add and drop them step by step, split them, and say what is left."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

import attrs
import numpy as np

from ckt_engine import validation
from ckt_engine.declarations import rule_for
from ckt_engine.errors import listed
from ckt_engine.evaluate.folds import Folds
from ckt_engine.log import Log
from ckt_engine.mapping import TRACER, HeldOut, Lock, Locks, Refinement, StepMap
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import Flags, Floats
from ckt_engine.numeric.intervals import bootstrap
from ckt_engine.progress import Progress
from ckt_engine.remap.background import Background
from ckt_engine.remap.cuts import FOLDS
from ckt_engine.remap.editing import Edited, Editor
from ckt_engine.remap.explaining import curves_of, with_practice
from ckt_engine.remap.factors import Factors, factors_of
from ckt_engine.remap.refitting import Refitter, log_likelihoods
from ckt_engine.remap.regrouping import Regrouper
from ckt_engine.remap.step_log import StepLog, in_question
from ckt_engine.rules import Rule

_MIN_CONFIDENCE = 0.75
_MIN_STUDENTS = 20  # A step that fewer have answered is not weighed.
_MOST_GROUPS = 10


def remap(
    log: Log,
    model: Model | None,
    q: StepMap | None,
    rule: Rule | None,
    factors: Factors | None,
    locked: Iterable[Lock],
    min_confidence: float | None,
    seed: int,
    progress: Progress,
) -> Refinement:
    """The method "tracer" of `refine`, which describes the arguments."""
    least = _MIN_CONFIDENCE if min_confidence is None else min_confidence
    validation.probability(least, "the least confidence")
    data, original, model = in_question(log, model, q)
    data, locks = data.covering(original), Locks.of(locked, original)
    log, refitter = data.log, Refitter(rule_for(model, rule), progress)
    features, varying = factors_of(data, factors or {}, original)
    weighed = (data.students >= _MIN_STUDENTS) & ~data.mixed
    notes = tuple(_on_inputs(data, weighed, features, varying))
    result = Refinement(TRACER, original, (), notes=notes, weighed=int(weighed.sum()))
    result = attrs.evolve(
        result, students=len(log.student.values), steps=len(log), skipped=log.skipped
    )
    if result.students < _MIN_STUDENTS:
        return result

    fold = Folds.of(log, FOLDS, seed=seed).numbers(log) % FOLDS
    data, given = data.with_novel(fold, model), refitter.first_fit(log, model)
    background = Background.of(refitter.replay(log, given), data.number, data.students > 0)
    taken = {kc.casefold() for kc in (*original.kcs, *model.kcs, *model.renamed)}
    search = Regrouper(data, background, fold, features, refitter, least, taken)
    free = set(original.kcs) - locks.kcs(original)
    # A merge of two KCs among the prerequisites could close a cycle.
    search.merge(free, apart=set(model.prerequisites).union(*model.prerequisites.values()))
    open_ended = free & data.open_ended()
    free -= open_ended
    edited = _edit(search, free, weighed, locks)
    # A hidden skill makes gaps in the KCs that share its steps, so it is taken up before any lead.
    search.split(free, "transfer")
    search.split(free, "difficulty")

    # The leads come last, and stay in their order: that of their gaps.
    found = [*edited.changes, *search.found]
    found.sort(key=lambda each: 0 if each.is_lead else -(each.evidence.held_out_gain or 0))
    gone = {kc for each in search.found if not each.is_lead for kc in each.kcs}
    result = attrs.evolve(
        result,
        changes=tuple(with_practice(each, data, given, search.model, refitter) for each in found),
        ambiguities=tuple(edit for edit in edited.ambiguities if edit.kc not in gone),
        held_out=_held_out(search, edited, log_likelihoods(background.traced)),
    )
    notes += (*edited.notes, *_on_result(result, sorted(open_ended), crowded=search.crowded))
    return attrs.evolve(result, notes=notes, curves=curves_of(result, log, model))


def _edit(search: Regrouper, free: set[str], weighed: Flags, locks: Locks) -> Edited:
    """Find the adds and drops, and have the search take them up.

    Wrong cells can pass for a hidden skill, and a hidden skill for wrong cells. So cells go first.
    But if a KC that they touch still divides after that, they were patching over it: that KC is
    split, and the cells are searched again.
    """

    def edit() -> Edited:
        # So that each proposal can be accepted alone, none involves a KC that another makes.
        held = Locks(locks.held | {(None, kc) for each in search.found for kc in each.into})
        editor = Editor(search.data, weighed, search.fold == 0, held, search.refitter)
        return editor.search(search.model, search.min_confidence)

    edited, found, patched = edit(), len(search.found), attrs.evolve(search)
    if edited.changes:
        patched.take_up(search.data.changed(edited.changes), edited.model)
        touched = free.intersection(change.kc for change in edited.changes)
        search.split(patched.parts(touched, "transfer"), "transfer")
        if len(search.found) > found:
            edited = edit()
            patched.take_up(search.data.changed(edited.changes), edited.model)
        search.data, search.background = patched.data, patched.background
    return edited


def _held_out(search: Regrouper, edited: Edited, given: Floats) -> HeldOut:
    """Edits were tried on the first fold, and splits and merges on all. Leads do not count."""
    student, aside = search.data.log.student.codes, search.fold == 0
    regroupings = [gains for change, gains in search.found.items() if not change.is_lead]
    rows = aside | bool(regroupings)
    by_edits = np.bincount(student[aside], edited.gains, student.max() + 1)
    gains = np.sum([by_edits, *regroupings], axis=0)[np.unique(student[rows])]
    [interval] = bootstrap(lambda drawn: np.array([drawn @ gains]), len(gains))
    totals = int(rows.sum()), float(given[rows].sum()), float(gains.sum())
    return HeldOut(len(gains), *totals, interval, cross_validated=bool(regroupings))


def _on_inputs(
    data: StepLog, weighed: Flags, factors: Collection[str], varying: Collection[str]
) -> Iterator[str]:
    if (rare := ~weighed & ~data.mixed).any():
        yield (
            f"No KC was added to or dropped from steps that fewer than {_MIN_STUDENTS} students "
            f"answered: {rare.sum():,} of {len(rare):,} steps, with "
            f"{rare[data.number].sum():,} of {len(data.log):,} answers."
        )
    if data.mixed.any():
        yield (
            f"Not weighed, since their KCs differ between rows or the mapping lacks them: "
            f"{data.mixed.sum():,} steps. They keep their KCs, and take every side of a split."
        )
    if factors:
        yield f"Factors tried: {listed(factors, 30)}."
    if varying:
        yield f"Not factors, since they vary within a step: {listed(varying, 30)}."


def _on_result(result: Refinement, open_ended: Collection[str], *, crowded: bool) -> Iterator[str]:
    refined, alike = result.refined, defaultdict(list)
    for kc, steps in sorted(refined.needing.items()):
        alike[tuple(steps)].append(kc)
    for group in [group for group in alike.values() if len(group) > 1][:_MOST_GROUPS]:
        yield f"These KCs only occur together, so no answer tells them apart: {listed(group)}."
    if lost := sorted(result.original.needing.keys() - {*refined.needing, *refined.renamed}):
        yield f"With every change made, no step needs {listed(lost)}."
    if open_ended:
        yield (
            "Not split, since new steps keep turning up for them, and a step that the model does "
            f"not list would need every side: {listed(open_ended, 5)}."
        )
    if crowded:
        yield "More KCs may need a split than one search proposes: refine the result for others."
