"""The search for splits and merges. Each is refitted and scored on every fold in turn."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import compress, count
from statistics import NormalDist
from typing import NamedTuple

import attrs
import numpy as np

from ckt_engine.log import Coded
from ckt_engine.mapping import Evidence, MapChange, Side, SplitKind
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import Codes, Flags, Floats
from ckt_engine.remap.background import Background
from ckt_engine.remap.cuts import FOLDS, Answers, Cut, Cutter
from ckt_engine.remap.explaining import reason_to_merge, reason_to_split
from ckt_engine.remap.factors import questions
from ckt_engine.remap.refitting import Refitter, log_likelihoods
from ckt_engine.remap.step_log import StepLog
from ckt_engine.remap.weighing import kindred

_MOST_SPLITS, _MOST_MERGES = 8, 4
_MOST_CUTS = 7  # On the way from a KC to one side of its split.
_LEAST_GAIN = 2.0  # Nats: a likelihood ratio under about 7 decides nothing.
_LONGEST_CONDITION = 48  # In a KC's name. A side with a longer one gets a number.


class Part(NamedTuple):
    """Some of a KC's steps, as a series of cuts leaves them.

    Attributes:
        of: The numbers of all the KC's steps.
        path: Each cut, and whether this part is on the side that it cuts off.
    """

    of: Codes
    path: tuple[tuple[Cut, bool], ...] = ()

    @property
    def first_cut(self) -> Cut:
        return self.path[0][0]

    @property
    def steps(self) -> Flags:
        """Which of the KC's steps it has, laid out like a cut's `sides`."""
        return np.asarray(np.all([cut.sides == off for cut, off in self.path], axis=0))

    @property
    def condition(self) -> str | None:
        """What its steps have in common, if factors made every cut on the way to it."""
        said: list[tuple[str, str]] = []
        for cut, off in self.path:
            if (question := cut.question) is None:
                return None
            answer = question.if_yes if off else question.if_no
            if answer.startswith(f"{question.factor} = "):  # That says all about this factor.
                said = [(factor, text) for factor, text in said if factor != question.factor]
            said.append((question.factor, answer))
        return ", ".join(text for _, text in said)


@attrs.define(eq=False)
class Regrouper:
    """Takes up each change that passes, so that later ones are judged on top of it.

    Attributes:
        data, background: The log under the changes made so far, and its refitted trace.
        fold: Each row's.
        taken: The names that KCs have or had, in lower case.
        found: The changes that passed, each with what it gains each student when held out.
        crowded: Whether more KCs showed signs of a split than may be proposed.
    """

    data: StepLog
    background: Background
    fold: Codes
    factors: Mapping[str, Coded[str]]
    refitter: Refitter
    min_confidence: float
    taken: set[str]
    found: dict[MapChange, Floats] = attrs.Factory(dict)
    crowded: bool = False

    @property
    def model(self) -> Model:
        return self.background.traced.model

    def take_up(self, data: StepLog, start: Model) -> None:
        traced = self.refitter.replay(data.log, self.refitter.refit(data.log, start))
        self.data, self.background = data, Background.of(traced, data.number, data.students > 0)

    def merge(self, kcs: Collection[str], apart: set[str]) -> None:
        """Try pairs of these KCs, except any two of `apart`."""
        merges, traced = list[MapChange](), self.background.traced
        for pair in kindred(self.background, kcs):
            unused = all(set(pair).isdisjoint(each.kcs) for each in merges)
            if unused and not apart.issuperset(pair) and len(merges) < _MOST_MERGES:
                merge = MapChange.merge(pair, self._free(" + ".join(pair)))
                merges.append(merge.supported(reason=reason_to_merge(traced, pair)))
        if merges:  # A wrong cell makes two KCs look akin too. One fit weeds most of those out.
            everyone = self.fold >= 0
            gains = self._gains(merges, everyone, everyone).sum(axis=1)
            self._vet([[merge] * (FOLDS + 1) for merge in compress(merges, gains > 0)])

    def split(self, kcs: Collection[str], kind: SplitKind) -> None:
        """Try the likeliest splits of this kind that there is room for."""
        found = self.parts(set(kcs).difference(*(each.kcs for each in self.found)), kind)
        best = sorted(found, key=lambda kc: -found[kc][0].first_cut.signs.gain(kind))
        room = _MOST_SPLITS - sum(each.action == "split" for each in self.found)
        self.crowded |= len(found) > room
        self._vet([self._splits(kc, found[kc], kind) for kc in best[:room]])

    def parts(self, kcs: Collection[str], kind: SplitKind) -> dict[str, list[Part]]:
        """The parts of those of these KCs that can be cut."""
        data, log, predicted = self.data, self.data.log, self.background.traced.predicted
        who = data.number, log.problem.codes, log.student.codes, self.fold
        expected = self.background.expected.clip(1e-4, 1 - 1e-4)
        found: dict[str, list[Part]] = {}
        every = Answers(*who, predicted, log.credit - predicted, expected, log.correct - expected)
        for done, (kc, steps) in enumerate(data.steps_needing(kcs).items(), 1):
            self.refitter.progress("Looking for splits, KC", done, len(kcs))
            answers = every.take(data.rows_of(*steps[~data.loose[steps]]))
            answers = attrs.evolve(answers, step=np.searchsorted(steps, answers.step))
            cutter = Cutter(answers, len(steps), list(questions(self.factors, steps)), kind)
            found[kc] = list(_parts(cutter, Part(steps)))
        return {kc: parts for kc, parts in found.items() if len(parts) > 1}

    def _splits(self, kc: str, parts: Sequence[Part], kind: SplitKind) -> list[MapChange]:
        """The split as it was chosen without each fold and, last, by all students."""
        data, steps, cut = self.data, parts[0].of, parts[0].first_cut
        items = np.array([data.steps[step].item for step in steps.tolist()], object)
        sides, side = [], np.full(len(data.log), -1)
        for at, part in enumerate(parts):
            when, rows = part.condition, data.rows_of(*steps[part.steps[-1]])
            label = when if when and len(when) <= _LONGEST_CONDITION else f"part {at + 1}"
            name, success = self._free(f"{kc} ({label})"), float(data.log.correct[rows].mean())
            sides.append([Side(name, tuple(items[own]), when, success) for own in part.steps])
            side[rows] = at
        evidence = Evidence(kind=kind, transfer_gain=cut.held_out.gain("transfer"))
        factor = cut.question.factor if cut.question else None
        *by_fold, split = (
            MapChange("", kc, "split", evidence, each, (), factor)
            for each in zip(*sides, strict=True)
        )
        reason = reason_to_split(self.background.traced, split, side)
        return [*by_fold, split.supported(reason=reason)]

    def _vet(self, candidates: Sequence[Sequence[MapChange]]) -> None:
        """Take up those that surely help. Each is given for each fold and, last, as proposed."""
        if not candidates:
            return
        *by_fold, changes = zip(*candidates, strict=True)
        gains = np.zeros((len(changes), len(self.data.log.student.values)))
        for at, each in enumerate(by_fold):
            self.refitter.progress("Checking splits and merges, fold", at + 1, FOLDS)
            gains += self._gains(each, self.fold != at, self.fold == at)
        passed = {}
        for change, gain in zip(changes, gains, strict=True):
            error = gain.std(ddof=1) / len(gain) ** 0.5
            confidence = NormalDist().cdf(gain.mean() / (error + 1e-12))
            if (total := float(gain.sum())) >= _LEAST_GAIN and confidence >= self.min_confidence:
                passed[change.supported(confidence=confidence, held_out_gain=total)] = gain
        if passed:
            self.found |= passed
            self.take_up(self.data.changed(passed), _inherited(self.model, passed))

    def _gains(self, changes: Sequence[MapChange], fitted: Flags, scored: Flags) -> Floats:
        """[change, student]: the rise in log-likelihood on some rows, under fits to others."""
        refitter, log, changed = self.refitter, self.data.log, self.data.changed(changes).log
        before = refitter.refit(log.take(fitted), self.model)
        after = refitter.refit(changed.take(fitted), _inherited(before, changes))
        gain = np.zeros(len(log))
        gain[scored] = log_likelihoods(refitter.replay(changed.take(scored), after))
        gain[scored] -= log_likelihoods(refitter.replay(log.take(scored), before))
        # Changes that meet on a step share the gain on it.
        met = np.array([log.kcs.where(set(each.kcs).intersection) for each in changes])
        gain /= np.maximum(met.sum(axis=0), 1)
        return np.array([np.bincount(log.student.codes, gain * rows) for rows in met])

    def _free(self, wanted: str) -> str:
        wanted = re.sub(r"[\s~]+", " ", wanted)  # A factor's value may hold what tables split at.
        names = (f"{wanted}-{n}" if n > 1 else wanted for n in count(1))
        name = next(name for name in names if name.casefold() not in self.taken)
        self.taken.add(name.casefold())
        return name


def _parts(cutter: Cutter, part: Part) -> Iterator[Part]:
    """Cut a part in two, and then each half, for as long as other students bear that out."""
    if len(part.path) < _MOST_CUTS and (cut := cutter.best()):
        for off in True, False:
            half = cutter.answers.take(cut.sides[-1][cutter.answers.step] == off)
            further = attrs.evolve(cutter, answers=half, first=False)
            yield from _parts(further, Part(part.of, (*part.path, (cut, off))))
    else:
        yield part


def _inherited(model: Model, changes: Collection[MapChange]) -> Model:
    heirs = {new: model.params(each.kc) for each in changes for new in each.into}
    return model.evolve(kcs={**model.kcs, **heirs})
