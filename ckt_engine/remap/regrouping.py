"""Splits and merges, each refitted and scored on every fold of students in turn."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from statistics import NormalDist
from typing import NamedTuple, Self

import attrs
import numpy as np

from ckt_engine.log import Coded, Log
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import Codes, Flags, Floats
from ckt_engine.remap.background import Background
from ckt_engine.remap.cuts import Cut, Cutter
from ckt_engine.remap.factors import questions
from ckt_engine.remap.held_out import FOLDS
from ckt_engine.remap.refitting import Refitter
from ckt_engine.remap.signs import Practice
from ckt_engine.remap.step_log import Regrouping, StepLog
from ckt_engine.remap.weighing import kindred
from ckt_engine.replay import Replay

MOST_SPLITS = 8
MOST_MERGES = 4
_MOST_ROUNDS = 7
_LEAST_GAIN = 2.0  # Nats: a likelihood ratio under about 7 decides nothing.


@attrs.frozen(eq=False)
class Part:
    """A KC, or what cuts have left of it.

    Attributes:
        name: Stands for it during the search.
        steps: The numbers of its steps.
        path: For each cut that led here, the cut and whether this is the side that it cut off.
    """

    kc: str
    name: str
    steps: Codes
    path: tuple[tuple[Cut, bool], ...] = ()

    def halves(self, cut: Cut) -> list["Part"]:
        return [
            Part(
                self.kc,
                f"{self.name}\0{off:d}",
                self.steps[cut.side == off],
                (*self.path, (cut, off)),
            )
            for off in (True, False)
        ]

    def halving(self, cut: Cut, side: Flags) -> Regrouping:
        names = tuple(half.name for half in self.halves(cut))
        return Regrouping((self.name,), names, self.steps[side])


class Found(NamedTuple):
    """A split into `parts`, or else a merge, and what it gains each student when held out."""

    kcs: tuple[str, ...]
    parts: list[Part]
    gains: Floats

    @property
    def confidence(self) -> float:
        """The chance that it helps students at large, given how its gain varies among these."""
        error = self.gains.std(ddof=1) / len(self.gains) ** 0.5
        return NormalDist().cdf(self.gains.mean() / (error + 1e-12))

    @property
    def names(self) -> list[str]:
        """What stands for the new KCs during the search."""
        return [part.name for part in self.parts] or ["\0".join(self.kcs)]


@attrs.frozen(eq=False)
class Standing:
    """The log under the changes made so far, refitted and traced.

    Attributes:
        expected: For each row, with the step's difficulty and the student's form allowed for.
    """

    data: StepLog
    traced: Replay
    expected: Floats

    @classmethod
    def of(cls, data: StepLog, model: Model, refitter: Refitter) -> Self:
        traced = refitter.replay(data.log, model)
        background = Background.of(data.log, data.number, traced.predicted, data.students > 0)
        return cls(data, traced, background.expected)

    def parts(self, kcs: Collection[str]) -> list[Part]:
        """These KCs, whole."""
        steps: dict[str, list[int]] = {kc: [] for kc in sorted(kcs)}
        for step in np.flatnonzero(~self.data.mixed).tolist():
            for kc in self.data.given[step] & steps.keys():
                steps[kc].append(step)
        return [Part(kc, kc, np.array(steps[kc], int)) for kc in steps]

    def practices(self, parts: Sequence[Part], fold: Codes) -> Iterator[tuple[Part, Practice]]:
        data, traced = self.data, self.traced
        entries, moved, credit = traced.entries, traced.after - traced.before, data.log.credit
        placed = ~(data.mixed | data.novel)
        own = np.split(entries.by_cell, np.cumsum(np.bincount(entries.kc))[:-1])
        by_kc = dict(zip(entries.kcs, own, strict=True))
        for part in (part for part in parts if part.name in by_kc):
            entry = by_kc[part.name]
            entry = entry[placed[data.number[entries.row[entry]]]]
            if len(rows := entries.row[entry]):
                practice = Practice(
                    steps=len(part.steps),
                    step=np.searchsorted(part.steps, data.number[rows]),
                    student=data.log.student.codes[rows],
                    fold=fold[rows],
                    credit=credit[rows].astype(float),
                    correct=data.log.correct[rows],
                    moved=moved[entry],
                    predicted=traced.predicted[rows],
                    expected=self.expected[rows],
                )
                yield part, practice


@attrs.define(eq=False)
class Regrouper:
    """The search. It takes up each change that passes, so that later ones are judged on top of it.

    Attributes:
        fold: Each row's.
        baseline: The held-out log-likelihood when the first split or merge was tried.
        crowded: Whether more KCs showed signs of a split than may be proposed.
    """

    now: Standing
    fold: Codes
    factors: Mapping[str, Coded[str]]
    refitter: Refitter
    found: list[Found] = attrs.Factory(list)
    baseline: float | None = None
    crowded: bool = False

    def refitted(self, data: StepLog, start: Model) -> Standing:
        return Standing.of(data, self.refitter.refit(data.log, start), self.refitter)

    def merge(self, kcs: Collection[str], apart: Collection[str]) -> None:
        """Try pairs of these KCs, except any two of `apart`."""
        taken, merges = set[str](), list[Regrouping]()
        for pair in kindred(self.now.traced, self.now.data.number, self.now.expected, kcs):
            if taken.isdisjoint(pair) and not set(pair) <= set(apart) and len(merges) < MOST_MERGES:
                taken.update(pair)
                merges.append(Regrouping(pair, ("\0".join(pair),)))
        merges = self._promising(merges)
        passed = self._passed([merges] * FOLDS)
        self.found += [Found(merges[at].kcs, [], gains) for at, gains in passed.items()]
        self._take_up([merges[at] for at in passed])

    def _promising(self, merges: list[Regrouping]) -> list[Regrouping]:
        """A wrong cell makes two KCs look akin too. One fit weeds those out before the folds do."""
        if not merges:
            return []
        log, model, refitter = self.now.data.log, self.now.traced.model, self.refitter
        merged = self.now.data.regrouped(merges).log
        new = refitter.log_likelihoods(merged, refitter.refit(merged, _inherited(model, merges)))
        gains = _shared(new - refitter.log_likelihoods(log, model), log, merges)
        return [merge for merge, gain in zip(merges, gains, strict=True) if gain.sum() > 0]

    def cuts(self, standing: Standing, parts: Sequence[Part]) -> Iterator[tuple[Part, Cut]]:
        for done, (part, practice) in enumerate(standing.practices(parts, self.fold), 1):
            self.refitter.progress("Looking for splits, KC", done, len(parts))
            asked = list(questions(self.factors, part.steps))
            if cut := Cutter(practice).best(asked, first=not part.path):
                yield part, cut

    def split(self, kcs: Collection[str]) -> None:
        """Cut these KCs in two, and then their parts, for as long as that helps."""
        parts = self.now.parts(set(kcs).difference(*(each.kcs for each in self.found)))
        for _ in range(_MOST_ROUNDS):
            cuts = self._affordable(list(self.cuts(self.now, parts)))
            if not cuts:
                break
            # A hidden skill makes gaps in the KCs that share its steps, so those wait a round.
            tried = [(part, cut) for part, cut in cuts if cut.divides] or cuts
            parts = [part for part, _ in cuts if all(part is not other for other, _ in tried)]
            by_fold = [[p.halving(cut, cut.by_fold[at]) for p, cut in tried] for at in range(FOLDS)]
            halvings = []
            for at, gains in self._passed(by_fold).items():
                part, cut = tried[at]
                parts += self._record(part, cut, gains)
                halvings.append(part.halving(cut, cut.side))
            self._take_up(halvings)

    def _affordable(self, cuts: Sequence[tuple[Part, Cut]]) -> list[tuple[Part, Cut]]:
        """Every further cut, and the likeliest first cuts that there is room for."""
        room = MOST_SPLITS - sum(bool(each.parts) for each in self.found)
        first = [(part, cut) for part, cut in cuts if not part.path]
        first.sort(key=lambda pair: -pair[1].signs.gain())
        self.crowded |= len(first) > room
        return [*first[:room], *((part, cut) for part, cut in cuts if part.path)]

    def _record(self, part: Part, cut: Cut, gains: Floats) -> list[Part]:
        if not part.path:
            self.found.append(Found((part.kc,), [part], np.zeros_like(gains)))
        split = next(each for each in self.found if part in each.parts)
        at, halves = split.parts.index(part), part.halves(cut)
        split.parts[at : at + 1] = halves
        split.gains[:] += gains
        return halves

    def _take_up(self, regroupings: Sequence[Regrouping]) -> None:
        if regroupings:
            start = _inherited(self.now.traced.model, regroupings)
            self.now = self.refitted(self.now.data.regrouped(regroupings), start)

    def _passed(self, by_fold: Sequence[Sequence[Regrouping]]) -> dict[int, Floats]:
        """Those that help, by their places, with their gains under fits to the other folds."""
        if not by_fold[0]:
            return {}
        data, refitter = self.now.data, self.refitter
        old, new = np.empty((2, len(data.log)))
        for at, regroupings in enumerate(by_fold):
            refitter.progress("Checking splits and merges, fold", at + 1, FOLDS)
            aside, changed = self.fold == at, data.regrouped(regroupings).log
            before = refitter.refit(data.log.take(~aside), self.now.traced.model)
            after = refitter.refit(changed.take(~aside), _inherited(before, regroupings))
            old[aside] = refitter.log_likelihoods(data.log.take(aside), before)
            new[aside] = refitter.log_likelihoods(changed.take(aside), after)
        if self.baseline is None:
            self.baseline = float(old.sum())
        gains = _shared(new - old, data.log, by_fold[0])
        return {at: each for at, each in enumerate(gains) if each.sum() >= _LEAST_GAIN}


def _shared(gain: Floats, log: Log, regroupings: Sequence[Regrouping]) -> list[Floats]:
    """Each regrouping's gain, by student. Those that meet on a step share the gain on it."""
    met = np.array([log.kcs.where(set(each.kcs).intersection) for each in regroupings])
    share = gain / np.maximum(met.sum(axis=0), 1)
    return [np.bincount(log.student.codes, share * rows).astype(float) for rows in met]


def _inherited(model: Model, regroupings: Sequence[Regrouping]) -> Model:
    heirs = {new: model.params(each.kcs[0]) for each in regroupings for new in each.into}
    return model.evolve(kcs={**model.kcs, **heirs})
