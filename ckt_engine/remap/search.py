"""`remap`: search on most students, then keep what is probable and helps the others too."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import attrs
import numpy as np

from ckt_engine.display.progress import Progress, silent
from ckt_engine.errors import InputError, shown
from ckt_engine.fit import fit
from ckt_engine.live import validation
from ckt_engine.live.fingerprint import rule_for
from ckt_engine.log import Log
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import Flags
from ckt_engine.refinement import (
    TRACER,
    Change,
    Evidence,
    HeldOut,
    Lock,
    Locks,
    Refinement,
    StepMap,
)
from ckt_engine.remap import doubts, held_out
from ckt_engine.remap.options import Options, with_learnt_rates
from ckt_engine.remap.scoring import Scorer
from ckt_engine.remap.steps import Edits, StepLog, in_question
from ckt_engine.rules import Rule

MIN_CONFIDENCE = 0.75
_MOST_ROUNDS = 5


def remap(
    log: Log,
    model: Model | None = None,
    *,
    q: StepMap | None = None,
    rule: Rule | None = None,
    factors: Mapping[str, Mapping[str, str]] | None = None,
    locked: Iterable[Lock] = (),
    min_confidence: float | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Refinement:
    """The method "tracer" of `refine`, which describes the arguments."""
    min_confidence = MIN_CONFIDENCE if min_confidence is None else min_confidence
    validation.probability(min_confidence, "the least confidence")
    if not isinstance(seed, int) or seed < 0:
        raise InputError(f"the seed must be a whole number from 0, not {shown(seed)}")
    data, original, model = in_question(log, model, q)
    # Steps that the model lists and `q` does not are traced, but are not in question.
    asked = np.array([step in original.needs for step in data.steps])
    weighed = (data.students >= doubts.MIN_STUDENTS) & ~data.mixed & asked
    search = _Search(data, weighed, Locks.of(locked, original), rule_for(model, rule), progress)
    students, skipped = len(data.log.student.values), data.log.skipped
    unchanged = Refinement(
        TRACER, original, (), students=students, steps=len(data.log), skipped=skipped
    )
    if not weighed.any():
        return attrs.evolve(unchanged, notes=tuple(doubts.notes(data, {}, weighed, 0)))

    aside = held_out.held_out_rows(data.log, seed)
    searched, vetting = data.take(~aside), data.take(aside)
    before = search.refit(searched, {}, model.evolve(problems={}, lessons={}))
    found, after = search.climb(searched, before)
    scales, steps = search.scales(data, found, after), np.flatnonzero(weighed).tolist()
    weights = search.weigh(scales, steps, "Weighing with all students, step")
    probable = _probable(data, found, weights, min_confidence)
    edits, gains, overall = search.vet(searched, vetting, probable, before, after)

    notes = list(doubts.notes(data, edits, weighed, scales.background.spread))
    if withheld := len(found) - len(edits):
        notes.append(
            f"Steps where a change was found but is not proposed: {withheld:,}, of which "
            f"{len(found) - len(probable):,} were too doubtful and {len(probable) - len(edits):,} "
            "did not help held-out students."
        )
    return attrs.evolve(
        unchanged,
        changes=tuple(_changes(data, edits, weights, gains)),
        ambiguities=tuple(doubts.ambiguities(data, edits, weights)),
        notes=tuple(notes),
        held_out=overall,
    )


@attrs.frozen(eq=False)
class _Search:
    whole: StepLog
    weighed: Flags
    locks: Locks
    rule: Rule
    progress: Progress

    def refit(self, data: StepLog, edits: Edits, start: Model) -> Model:
        log = data.under(edits)
        return fit(log, self.rule, start=start, calibration=False, progress=self.progress).model

    def scales(self, data: StepLog, edits: Edits, model: Model) -> Scorer:
        weighed = self.weighed & (data.students > 0)
        return Scorer(data, edits, model, self.whole.log.kc_names, weighed, self.locks)

    def weigh(self, scales: Scorer, steps: Sequence[int], stage: str) -> Mapping[int, Options]:
        weights = {}
        for done, step in enumerate(steps, 1):
            weights[step] = scales.weigh(step)
            self.progress(stage, done, len(steps))
        return with_learnt_rates(weights, int(self.weighed.sum()))

    def climb(self, data: StepLog, model: Model) -> tuple[Edits, Model]:
        """Give each step its most promising KCs and refit, until no new mapping turns up."""
        tried: list[Edits] = [{}]
        steps = np.flatnonzero(self.weighed & (data.students > 0)).tolist()
        for number in range(1, _MOST_ROUNDS + 1):
            stage = f"Searching, round {number}, step"
            weights = self.weigh(self.scales(data, tried[-1], model), steps, stage)
            best = ((step, each.promising) for step, each in weights.items())
            edits = {step: kcs for step, kcs in best if kcs != data.given[step]}
            if edits in tried:
                break
            tried.append(edits)
            model = self.refit(data, edits, model)
            if number > 1:  # In the first round, the gross faults still blur the lesser ones.
                steps = [step for step, each in weights.items() if not each.settled]
        return tried[-1], model

    def vet(
        self, searched: StepLog, vetting: StepLog, edits: Edits, before: Model, after: Model
    ) -> tuple[Edits, dict[int, float], HeldOut]:
        """The edits that help held-out students, one by one and together, with their gains."""
        gains: dict[int, float] = {}
        if edits:
            after, total = self.refit(searched, edits, after), len(edits)
            stage = "Checking on held-out students, step"
            gains = held_out.gains_by_step(
                vetting, edits, after, lambda done: self.progress(stage, done, total)
            )
        if helpful := {step: kcs for step, kcs in edits.items() if gains[step] > 0}:
            overall = held_out.compare(
                vetting, helpful, before, self.refit(searched, helpful, after)
            )
            if overall.gain > 0:
                return helpful, gains, overall
        return {}, gains, held_out.compare(vetting, {}, before, before)


def _confidence(weights: Options, kc: str, given: frozenset[str]) -> float:
    """The chance that the given mapping is wrong about this KC."""
    return abs((kc in given) - weights.chance_needed(kc))


def _probable(data: StepLog, found: Edits, weights: Mapping[int, Options], least: float) -> Edits:
    """The changes that are probable enough. Half of a swap cannot take a step's last KC."""
    edits = {}
    for step, kcs in found.items():
        given = data.given[step]
        sure = {kc for kc in kcs ^ given if _confidence(weights[step], kc, given) >= least}
        if sure and given ^ sure:
            edits[step] = given ^ sure
    return edits


def _changes(
    data: StepLog, edits: Edits, weights: Mapping[int, Options], gains: Mapping[int, float]
) -> Iterator[Change]:
    for step in sorted(edits, key=lambda step: -gains[step]):
        given = data.given[step]
        for kc in sorted(edits[step] ^ given):
            evidence = Evidence(_confidence(weights[step], kc, given), held_out_gain=gains[step])
            yield Change(data.steps[step].item, kc, "drop" if kc in given else "add", evidence)
