"""`remap`: search on most students, then keep what is probable and helps the others too."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import attrs
import numpy as np

from ckt_engine.display.progress import Progress, silent
from ckt_engine.errors import InputError, shown
from ckt_engine.fit import UNFITTED, fit
from ckt_engine.live import validation
from ckt_engine.log import Log
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import Flags
from ckt_engine.qmatrix import Change, Evidence
from ckt_engine.remap import doubts, held_out
from ckt_engine.remap.locks import Lock, Locks
from ckt_engine.remap.result import HeldOut, Remapping
from ckt_engine.remap.steps import Edits, StepLog
from ckt_engine.remap.weighing import Scales
from ckt_engine.remap.weights import Weights, with_learnt_rates
from ckt_engine.rules import Conjunctive

METHOD = "tracer"
MIN_CONFIDENCE = 0.75
_MOST_ROUNDS = 5


def remap(
    log: Log,
    model: Model | None = None,
    *,
    locked: Iterable[Lock] | Locks = (),
    min_confidence: float = MIN_CONFIDENCE,
    seed: int = 0,
    progress: Progress = silent,
) -> Remapping:
    """Propose KCs to add to steps or drop from them. Equal arguments give equal results.

    Args:
        model: Its mapping wins over the log's, and its parameters are where the fits start.
        locked: (item, KC) pairs to leave as they are; None stands for every item or every KC.
        min_confidence: The least chance of being right at which a change is proposed.
        seed: Chooses the students that are held out.
    """
    validation.probability(min_confidence, "the least confidence")
    if not isinstance(seed, int) or seed < 0:
        raise InputError(f"the seed must be a whole number from 0, not {shown(seed)}")
    model = model or UNFITTED
    data = StepLog.of(log, model)
    original = data.mapping(model)
    weighed = (data.students >= doubts.MIN_STUDENTS) & ~data.mixed
    locks = locked if isinstance(locked, Locks) else Locks.of(locked, original)
    search = _Search(data, weighed, locks, progress)
    students, skipped = len(data.log.student.values), data.log.skipped
    unchanged = Remapping(
        METHOD, original, (), students=students, steps=len(data.log), skipped=skipped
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
    progress: Progress

    def refit(self, data: StepLog, edits: Edits, start: Model) -> Model:
        log = data.under(edits)
        return fit(log, Conjunctive(), start=start, calibration=False, progress=self.progress).model

    def scales(self, data: StepLog, edits: Edits, model: Model) -> Scales:
        weighed = self.weighed & (data.students > 0)
        return Scales(data, edits, model, self.whole.log.kc_names, weighed, self.locks)

    def weigh(self, scales: Scales, steps: Sequence[int], stage: str) -> Mapping[int, Weights]:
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


def _confidence(weights: Weights, kc: str, given: frozenset[str]) -> float:
    """The chance that the given mapping is wrong about this KC."""
    return abs((kc in given) - weights.chance_needed(kc))


def _probable(data: StepLog, found: Edits, weights: Mapping[int, Weights], least: float) -> Edits:
    """The changes that are probable enough. Half of a swap cannot take a step's last KC."""
    edits = {}
    for step, kcs in found.items():
        given = data.given[step]
        sure = {kc for kc in kcs ^ given if _confidence(weights[step], kc, given) >= least}
        if sure and given ^ sure:
            edits[step] = given ^ sure
    return edits


def _changes(
    data: StepLog, edits: Edits, weights: Mapping[int, Weights], gains: Mapping[int, float]
) -> Iterator[Change]:
    for step in sorted(edits, key=lambda step: -gains[step]):
        given = data.given[step]
        for kc in sorted(edits[step] ^ given):
            evidence = Evidence(_confidence(weights[step], kc, given), held_out_gain=gains[step])
            yield Change(data.steps[step].item, kc, "drop" if kc in given else "add", evidence)
