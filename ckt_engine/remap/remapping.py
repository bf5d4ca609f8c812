"""`remap`: merge KCs, add and drop them step by step, and split them."""

from collections.abc import Collection, Iterable

import attrs
import numpy as np

from ckt_engine import validation
from ckt_engine.declarations import rule_for
from ckt_engine.log import Log
from ckt_engine.mapping import TRACER, Lock, Locks, Refinement, StepMap
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import Codes, Flags
from ckt_engine.progress import Progress, silent
from ckt_engine.remap import doubts
from ckt_engine.remap.editing import MIN_CONFIDENCE, Edited, Editor
from ckt_engine.remap.explaining import Proposer, curves_of
from ckt_engine.remap.factors import Factors, factors_of
from ckt_engine.remap.held_out import Trial, folds_of
from ckt_engine.remap.refitting import Refitter
from ckt_engine.remap.regrouping import Regrouper, Standing
from ckt_engine.remap.step_log import in_question
from ckt_engine.rules import Rule

_MOST_NOVEL = 0.1


def remap(
    log: Log,
    model: Model | None = None,
    q: StepMap | None = None,
    rule: Rule | None = None,
    factors: Factors | None = None,
    locked: Iterable[Lock] = (),
    min_confidence: float | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Refinement:
    """The method "tracer" of `refine`, which describes the arguments."""
    least = MIN_CONFIDENCE if min_confidence is None else min_confidence
    validation.probability(least, "the least confidence")
    data, original, model = in_question(log, model, q)
    data, locks = data.covering(original), Locks.of(locked, original)
    refitter, folds = Refitter(rule_for(model, rule), progress), folds_of(data.log, seed)
    features, varying = factors_of(data, factors or {}, original)
    weighed = (data.students >= doubts.MIN_STUDENTS) & ~data.mixed
    result = Refinement(
        TRACER,
        original,
        (),
        notes=tuple(doubts.on_inputs(data, weighed, features, varying)),
        students=len(folds),
        steps=len(data.log),
        skipped=data.log.skipped,
        weighed=int(weighed.sum()),
    )
    if len(folds) < doubts.MIN_STUDENTS:
        return result

    fold = folds[data.log.student.codes]
    data = data.with_novel(fold, model)
    given = Standing.of(data, refitter.first_fit(data.log, model), refitter)
    regrouper = Regrouper(given, fold, features, refitter)
    free = set(original.kcs) - locks.kcs(original)
    # A merge of two KCs among the prerequisites could close a cycle.
    regrouper.merge(free, apart=set(model.prerequisites).union(*model.prerequisites.values()))
    open_ended = free & data.open_ended(_MOST_NOVEL)
    free -= open_ended
    edited = _edited_beside_splits(regrouper, free, weighed, locks, least)
    unedited = regrouper.baseline
    if edited.edits:
        regrouper.now = regrouper.refitted(regrouper.now.data.edited(edited.edits), edited.model)
    regrouper.split(free)
    regrouper.found = [each for each in regrouper.found if each.confidence >= least]

    taken = {kc.casefold() for kc in (*original.kcs, *model.kcs, *model.renamed)}
    changes = [*edited.changes, *map(Proposer(data, given.traced, taken).change, regrouper.found)]
    changes.sort(key=lambda change: -(change.evidence.held_out_gain or 0))
    gone = {kc for each in regrouper.found for kc in each.kcs}
    trial = _together(edited.trial, regrouper, unedited, folds)
    result = attrs.evolve(
        result,
        changes=tuple(changes),
        ambiguities=tuple(edit for edit in edited.ambiguities if edit.kc not in gone),
        held_out=trial and trial.summed_up(),
    )
    notes = [*result.notes, *edited.notes, *doubts.on_result(original, result.refined)]
    notes += doubts.on_splits(sorted(open_ended), crowded=regrouper.crowded)
    return attrs.evolve(result, notes=tuple(notes), curves=curves_of(result, data.log, model))


def _edited_beside_splits(
    regrouper: Regrouper, free: Collection[str], weighed: Flags, locks: Locks, least: float
) -> Edited:
    """Wrong cells can pass for a hidden skill, and a hidden skill for wrong cells.

    So cells go first. But if a KC that they touch still divides after that, they were patching over
    it: that KC is split, and the cells are searched again.
    """

    def search() -> Edited:
        data, fitted = regrouper.now.data, regrouper.now.traced.model
        # So that each proposal can be accepted alone, none involves a KC that another makes.
        made = {(None, kc) for each in regrouper.found for kc in each.names}
        editor = Editor(data, weighed, Locks(locks.held | made), regrouper.refitter)
        return editor.search(regrouper.fold == 0, fitted, least)

    edited = search()
    if touched := {change.kc for change in edited.changes}.intersection(free):
        patched = regrouper.refitted(regrouper.now.data.edited(edited.edits), edited.model)
        cuts = regrouper.cuts(patched, patched.parts(touched))
        found = len(regrouper.found)
        regrouper.split([part.kc for part, cut in cuts if cut.divides])
        if len(regrouper.found) > found:
            return search()
    return edited


def _together(
    edits: Trial | None, regrouper: Regrouper, unedited: float | None, folds: Codes
) -> Trial | None:
    """Edits were tried on the first fold, and splits and merges on every fold."""
    if regrouper.baseline is None or not regrouper.found:
        return edits
    by_edits = np.zeros(len(folds))
    if edits:
        by_edits[folds == 0] = edits.gains
    baseline = regrouper.baseline - by_edits.sum() if unedited is None else unedited
    gains = by_edits + np.sum([each.gains for each in regrouper.found], axis=0)
    return Trial(len(regrouper.fold), float(baseline), gains)
