"""KCs to add and drop: search on most students, then keep what is probable and helps the rest."""

from collections.abc import Iterator, Mapping, Sequence

import attrs
import numpy as np

from ckt_engine.mapping import Ambiguity, Evidence, Locks, MapChange
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import Flags
from ckt_engine.remap import doubts, held_out
from ckt_engine.remap.explaining import for_edit
from ckt_engine.remap.held_out import Trial
from ckt_engine.remap.refitting import Refitter
from ckt_engine.remap.step_log import Edits, StepLog
from ckt_engine.remap.weighing import Options, Scorer, with_learnt_rates

MIN_CONFIDENCE = 0.75
_MOST_ROUNDS = 5


@attrs.frozen(eq=False)
class Edited:
    """What the search proposes. `model` has parameters near those for the edited mapping."""

    model: Model
    edits: Edits = attrs.Factory(dict)
    changes: Sequence[MapChange] = ()
    ambiguities: Sequence[Ambiguity] = ()
    notes: Sequence[str] = ()
    trial: Trial | None = None


@attrs.frozen(eq=False)
class Editor:
    """`weighed` marks the steps that may change."""

    whole: StepLog
    weighed: Flags
    locks: Locks
    refitter: Refitter

    def search(self, aside: Flags, start: Model, min_confidence: float) -> Edited:
        """The rows set `aside` take no part in the search or its fits."""
        data = self.whole
        if not self.weighed.any():
            return Edited(start)
        searched, vetting = data.take(~aside), data.take(aside)
        # The cap on what a shared error earns protects mastery, but blurs which KC was at fault.
        before = self._refit(searched, {}, start.evolve(promote_on_error=True))
        found, after = self._climb(searched, before)
        scorer, steps = self._scorer(data, found, after), np.flatnonzero(self.weighed).tolist()
        options = self._weigh(scorer, steps, "Weighing with all students, step")
        probable = _probable(data, found, options, min_confidence)
        gains, trial = self._vet(searched, vetting, probable, before, after)
        edits = {step: probable[step] for step in gains}

        notes = list(doubts.on_spread(scorer.background.spread))
        if withheld := len(found) - len(edits):
            notes.append(
                f"Steps where a change was found but is not proposed: {withheld:,}, of which "
                f"{len(found) - len(probable):,} were too doubtful and "
                f"{len(probable) - len(edits):,} did not help held-out students."
            )
        changes = list(self._changes(edits, options, gains, before))
        after = after.evolve(promote_on_error=start.promote_on_error)
        return Edited(after, edits, changes, doubts.ambiguities(data, edits, options), notes, trial)

    def _refit(self, data: StepLog, edits: Edits, start: Model) -> Model:
        return self.refitter.refit(data.under(edits), start)

    def _scorer(self, data: StepLog, edits: Edits, model: Model) -> Scorer:
        traced = self.refitter.replay(data.under(edits), model, self.whole.log.kc_names)
        return Scorer(data, edits, traced, self.weighed & (data.students > 0), self.locks)

    def _weigh(self, scorer: Scorer, steps: Sequence[int], stage: str) -> Mapping[int, Options]:
        options = {}
        for done, step in enumerate(steps, 1):
            options[step] = scorer.options(step)
            self.refitter.progress(stage, done, len(steps))
        return with_learnt_rates(options, int(self.weighed.sum()))

    def _climb(self, data: StepLog, model: Model) -> tuple[Edits, Model]:
        """Give each step its most promising KCs and refit, until no new mapping turns up."""
        tried: list[Edits] = [{}]
        steps = np.flatnonzero(self.weighed & (data.students > 0)).tolist()
        for number in range(1, _MOST_ROUNDS + 1):
            stage = f"Searching, round {number}, step"
            options = self._weigh(self._scorer(data, tried[-1], model), steps, stage)
            best = ((step, each.promising) for step, each in options.items())
            edits = {step: kcs for step, kcs in best if kcs != data.given[step]}
            if edits in tried:
                break
            tried.append(edits)
            model = self._refit(data, edits, model)
            if number > 1:  # In the first round, the gross faults still blur the lesser ones.
                steps = [step for step, each in options.items() if not each.settled]
        return tried[-1], model

    def _vet(
        self, searched: StepLog, vetting: StepLog, edits: Edits, before: Model, after: Model
    ) -> tuple[dict[int, float], Trial]:
        """The steps whose edits help held-out students, alone and together, with their gains."""
        refitter, stage = self.refitter, "Checking on held-out students, step"
        gains: dict[int, float] = {}
        if edits:
            after = self._refit(searched, edits, after)
            gains = held_out.gains_by_step(
                vetting,
                edits,
                after,
                refitter,
                lambda done: refitter.progress(stage, done, len(edits)),
            )
        if helpful := {step: kcs for step, kcs in edits.items() if gains[step] > 0}:
            after = self._refit(searched, helpful, after)
            trial = held_out.compare(vetting, helpful, before, after, refitter)
            if (total := float(trial.gains.sum())) > 0:
                return held_out.shared_out(total, {step: gains[step] for step in helpful}), trial
        return {}, held_out.compare(vetting, {}, before, before, refitter)

    def _changes(
        self, edits: Edits, options: Mapping[int, Options], gains: Mapping[int, float], given: Model
    ) -> Iterator[MapChange]:
        if not edits:
            return
        data, traced = self.whole, self.refitter.replay(self.whole.log, given)
        for step, kcs in edits.items():
            needed = data.given[step]
            for kc in sorted(kcs ^ needed):
                evidence = Evidence(
                    _confidence(options[step], kc, needed),
                    held_out_gain=gains[step],
                    reason=for_edit(traced, data.rows_of(step), kc),
                )
                yield MapChange(
                    data.steps[step].item, kc, "drop" if kc in needed else "add", evidence
                )


def _confidence(options: Options, kc: str, given: frozenset[str]) -> float:
    """The chance that the given mapping is wrong about this KC."""
    return abs((kc in given) - options.chance_needed(kc))


def _probable(data: StepLog, found: Edits, options: Mapping[int, Options], least: float) -> Edits:
    """The changes that are probable enough. Half of a swap cannot take a step's last KC."""
    edits = {}
    for step, kcs in found.items():
        given = data.given[step]
        sure = {kc for kc in kcs ^ given if _confidence(options[step], kc, given) >= least}
        if sure and given ^ sure:
            edits[step] = given ^ sure
    return edits
