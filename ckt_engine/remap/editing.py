"""KCs to add and drop: search on most students, then keep what is probable and helps the rest."""

from collections.abc import Iterator, Mapping, Sequence

import attrs
import numpy as np

from ckt_engine.mapping import Ambiguity, Evidence, Locks, MapChange
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import Flags, Floats
from ckt_engine.remap.background import Background
from ckt_engine.remap.explaining import reason_to_edit
from ckt_engine.remap.refitting import Refitter, log_likelihoods
from ckt_engine.remap.step_log import Edits, StepLog
from ckt_engine.remap.weighing import Options, Weigher

_MOST_ROUNDS = 5
_CLOSE = 2.0  # Nats: a likelihood ratio under about 7 decides nothing.
_PLAUSIBLE = 0.1
_NOTABLE_SPREAD = 0.3


@attrs.frozen(eq=False)
class Edited:
    """What the search proposes.

    Attributes:
        model: Has parameters near those for the edited mapping.
        gains: What the changes together gain on each row that was set aside, in log-likelihood.
    """

    model: Model
    gains: Floats
    changes: Sequence[MapChange]
    ambiguities: Sequence[Ambiguity]
    notes: Sequence[str]


@attrs.frozen(eq=False)
class Editor:
    """`weighed` marks the steps that may change. Rows set `aside` take no part in the search."""

    data: StepLog
    weighed: Flags
    aside: Flags
    locks: Locks
    refitter: Refitter

    def search(self, start: Model, min_confidence: float) -> Edited:
        data, searched = self.data, self.data.take(~self.aside)
        if not self.weighed.any():
            return Edited(start, np.zeros(self.aside.sum()), (), (), ())
        # The cap on what a shared error earns protects mastery, but blurs which KC was at fault.
        before = self.refitter.refit(searched.log, start.evolve(promote_on_error=True))
        found, after = self._climb(searched, before)
        weigher = self._weigher(data, found, after)
        options = weigher.weigh(np.flatnonzero(self.weighed), "Weighing with all students, step")
        probable = _probable(found, options, min_confidence)
        by_step, by_row = self._vet(searched, probable, before, after)
        edits = {step: probable[step] for step in by_step}

        notes = []
        if (spread := weigher.background.spread) >= _NOTABLE_SPREAD:
            notes.append(
                f"Steps differ in difficulty beyond what their KCs explain (by {spread} in "
                "log-odds), so the evidence for adding or dropping a KC was discounted."
            )
        if withheld := len(found) - len(edits):
            notes.append(
                f"Steps where a change was found but is not proposed: {withheld:,}, of which "
                f"{len(found) - len(probable):,} were too doubtful and "
                f"{len(probable) - len(edits):,} did not help held-out students."
            )
        changes = list(self._changes(edits, options, by_step, before)) if edits else []
        after = after.evolve(promote_on_error=start.promote_on_error)
        return Edited(after, by_row, changes, self._ambiguities(edits, options), notes)

    def _weigher(self, data: StepLog, edits: Edits, model: Model) -> Weigher:
        traced = self.refitter.replay(data.under(edits), model, self.data.log.kc_names)
        background = Background.of(traced, data.number, self.weighed & (data.students > 0))
        return Weigher(data, edits, background, self.locks, self.refitter.progress)

    def _climb(self, data: StepLog, model: Model) -> tuple[Edits, Model]:
        """Give each step its most promising KCs and refit, until no new mapping turns up."""
        tried: list[Edits] = [{}]
        steps = np.flatnonzero(self.weighed & (data.students > 0))
        for number in range(1, _MOST_ROUNDS + 1):
            weigher = self._weigher(data, tried[-1], model)
            options = weigher.weigh(steps, f"Searching, round {number}, step")
            best = ((step, each.promising) for step, each in options.items())
            edits = {step: kcs for step, kcs in best if kcs != data.given[step]}
            if edits in tried:
                break
            tried.append(edits)
            model = self.refitter.refit(data.under(edits), model)
            if number > 1:  # In the first round, the gross faults still blur the lesser ones.
                steps = np.array([step for step, each in options.items() if not each.settled])
        return tried[-1], model

    def _vet(
        self, searched: StepLog, edits: Edits, before: Model, after: Model
    ) -> tuple[dict[int, float], Floats]:
        """The gains, by step and by row, of edits that help held-out students, alone and as one."""
        refitter, vetting = self.refitter, self.data.take(self.aside)
        if edits:
            after = refitter.refit(searched.under(edits), after)
            alone = {step: gain for step, gain in self._alone(vetting, edits, after) if gain > 0}
            helpful = {step: edits[step] for step in alone}
            after = refitter.refit(searched.under(helpful), after)
            gains = log_likelihoods(refitter.replay(vetting.under(helpful), after))
            gains -= log_likelihoods(refitter.replay(vetting.log, before))
            if helpful and gains.sum() > 0:
                # Undoing one edit with no refit overstates its worth, so those only set the shares.
                scale = float(gains.sum()) / sum(alone.values())
                return {step: scale * gain for step, gain in alone.items()}, gains
        return {}, np.zeros(len(vetting.log))

    def _alone(self, data: StepLog, edits: Edits, model: Model) -> Iterator[tuple[int, float]]:
        """Each edited step, with what undoing it alone would lose, whatever its difficulty."""
        background = self._weigher(data, edits, model).background
        student, with_all = data.log.student.codes, log_likelihoods(background.traced)
        for done, step in enumerate(edits, 1):
            self.refitter.progress("Checking on held-out students, step", done, len(edits))
            if len(rows := data.rows_of(step)):
                touched = np.isin(student, student[rows])
                others = {other: kcs for other, kcs in edits.items() if other != step}
                without = self.refitter.replay(data.take(touched).under(others), model)
                here = data.number[touched] == step
                both = np.array([background.traced.predicted[rows], without.predicted[here]])
                made, undone = background.evidence(both, rows)
                elsewhere = (with_all[touched] - log_likelihoods(without))[~here].sum()
                yield step, float(made - undone + elsewhere)

    def _changes(
        self, edits: Edits, options: Mapping[int, Options], gains: Mapping[int, float], given: Model
    ) -> Iterator[MapChange]:
        data, traced = self.data, self.refitter.replay(self.data.log, given)
        for step, kcs in edits.items():
            item, needed = data.steps[step].item, data.given[step]
            for kc in sorted(kcs ^ needed):
                reason = reason_to_edit(traced, data.rows_of(step), kc)
                evidence = Evidence(options[step].chance_wrong(kc, needed), {}, gains[step], reason)
                yield MapChange(item, kc, "drop" if kc in needed else "add", evidence)

    def _ambiguities(self, edits: Edits, weighed: Mapping[int, Options]) -> list[Ambiguity]:
        """Edits that may be right, and KCs that a step does as well without, likeliest first."""
        found = {}
        for step, options in weighed.items():
            item, now = self.data.steps[step].item, edits.get(step, self.data.given[step])
            # A set's first listing is the one without a stand-in.
            evidence = dict(zip(options.sets[::-1], options.evidence[::-1], strict=True))
            for kc in sorted(set().union(*options.sets)):
                chance = options.chance_wrong(kc, now)
                spare = evidence.get(now - {kc}, -np.inf) > evidence.get(now, np.inf) - _CLOSE
                if chance >= _PLAUSIBLE or (kc in now and spare):
                    found[Ambiguity(item, kc, "drop" if kc in now else "add")] = chance
        return sorted(found, key=lambda edit: -found[edit])


def _probable(found: Edits, options: Mapping[int, Options], least: float) -> Edits:
    """The changes that are probable enough. Half of a swap cannot take a step's last KC."""
    edits = {}
    for step, kcs in found.items():
        given = options[step].sets[0]
        sure = {kc for kc in kcs ^ given if options[step].chance_wrong(kc, given) >= least}
        if sure and given ^ sure:
            edits[step] = given ^ sure
    return edits
