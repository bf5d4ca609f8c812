"""The likelihood of each nearby set of KCs for a step, with the traced values held fixed."""

import math
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import chain, product

import attrs
import numpy as np

from ckt_engine.mapping import Locks
from ckt_engine.numeric.arrays import Codes, Flags, Floats, pairs, run_starts, spans
from ckt_engine.progress import Progress
from ckt_engine.remap.background import Background
from ckt_engine.remap.step_log import Edits, StepLog
from ckt_engine.rules import KC
from ckt_engine.validation import MAX_KCS_PER_STEP

_STAND_IN = math.log(6)  # The cost of fitting a cause that is no KC: it has about six levels.
_SHORTLIST, _SWAPPED_IN = 6, 3  # The KCs tried as adds to a step, and in the place of a given KC.
_BLOCK = 2**20  # The most predictions that are held at once.
_SURE_KINSHIP, _MUTUAL = 4.0, 1.0  # As z-scores. The first is high, since there are many pairs.
_USUAL = 0.02
"""The share of steps taken to lack a KC, to have one too many, or to be hard for other reasons."""
_RATES = (0.01, 0.1)  # The bounds within which that share is learnt.
_LEANING = 50  # The usual rate counts for this many steps.
_PASSES = 4
_HOPE = 1.6  # A step that the search passes over gets no second hearing, so it errs toward change.
_SAFE_LEAD = 4.0


@attrs.frozen(eq=False)
class Options:
    """Sets of KCs for one step, the given one first.

    A set is listed again for each cause other than a KC that it was paired with.

    Attributes:
        evidence: Each set's log-likelihood.
        faults: For each set, the KCs that it finds missing and spurious, and its other causes.
        costs: The log-odds against each set beforehand, apart from the rates of those faults.
        rates: Of those three faults.
    """

    sets: Sequence[frozenset[str]]
    evidence: Floats
    faults: Floats
    costs: Floats
    rates: Floats = attrs.Factory(lambda: np.full(3, _USUAL))

    @cached_property
    def chances(self) -> Floats:
        odds = self._odds(1)
        chances: Floats = np.exp(odds - odds.max())
        return chances / math.fsum(chances)

    @property
    def promising(self) -> frozenset[str]:
        """The set that might be the likeliest once the held-out students are counted too."""
        return self.sets[int(self._odds(_HOPE).argmax())]

    @property
    def settled(self) -> bool:
        """Whether the given set leads too far for a refit to unseat it."""
        odds = self._odds(_HOPE)
        return bool((odds[self.faults[:, :2].any(axis=1)] < odds[0] - _SAFE_LEAD).all())

    def chance_wrong(self, kc: str, kcs: frozenset[str]) -> float:
        """The chance that a step with these KCs is wrong to have this one, or to lack it."""
        return min(1.0, float(self.chances @ [kc in option ^ kcs for option in self.sets]))

    def _odds(self, trust: float) -> Floats:
        return np.asarray(trust * self.evidence - self.costs + self.faults @ np.log(self.rates))


@attrs.frozen(eq=False)
class Weigher:
    """A log traced under some edits, ready to weigh other sets of KCs for any step."""

    data: StepLog
    edits: Edits
    background: Background
    locks: Locks
    progress: Progress

    def weigh(self, steps: Codes, stage: str) -> dict[int, Options]:
        """These steps' options. The other steps count as sound.

        The rates of faults are found by EM: where many steps have one, one more is less surprising.
        """
        options, shortlists = {}, self._shortlists()
        for done, step in enumerate(steps.tolist(), 1):
            options[step] = self._options(step, shortlists[step])
            self.progress(stage, done, len(steps))
        for _ in range(_PASSES):
            found = sum((each.chances @ each.faults for each in options.values()), np.zeros(3))
            rates = np.clip((found + _LEANING * _USUAL) / (len(shortlists) + _LEANING), *_RATES)
            options = {step: attrs.evolve(each, rates=rates) for step, each in options.items()}
        return options

    def _shortlists(self) -> dict[int, list[str]]:
        """For each weighed step, the few KCs that it might lack, best first."""
        names, steps = self.background.traced.entries.kcs, np.flatnonzero(self.background.weighed)
        scores, best = np.zeros((len(steps), _SHORTLIST)), np.full((len(steps), _SHORTLIST), -1)
        for kc, (score, variance) in enumerate(_following(self.background)):
            z = score / np.sqrt(variance + 2e-3)
            better = np.flatnonzero(z > scores.min(axis=1))
            better = better[[not self._locked(step, names[kc]) for step in steps[better].tolist()]]
            worst = scores[better].argmin(axis=1)
            scores[better, worst], best[better, worst] = z[better], kc
        ranked = np.take_along_axis(best, np.argsort(-scores, axis=1, kind="stable"), axis=1)
        kcs = ([names[kc] for kc in each if kc >= 0] for each in ranked.tolist())
        return dict(zip(steps.tolist(), kcs, strict=True))

    def _options(self, step: int, shortlist: Sequence[str]) -> Options:
        given, rows = self.data.given[step], self.data.rows_of(step)
        now, correct = self.edits.get(step, given), self.data.log.correct[rows]
        options = [
            option
            for option in dict.fromkeys([given, *_nearby(now, given, shortlist)])
            if 0 < len(option) <= MAX_KCS_PER_STEP
            and not any(self._locked(step, kc) for kc in option ^ given)
        ]
        shown = self._shown(sorted(set().union(*options)), rows)

        def predicted(sets: Sequence[frozenset[str]]) -> Floats:
            chances = np.ones((len(sets), len(rows)))
            for at, kcs in enumerate(sets):
                if kcs:
                    chances[at] = self.background.traced.predict([shown[kc] for kc in sorted(kcs)])
            return chances

        # The step may just be hard, or reward able students: alone, or besides its own KCs.
        kept = list(dict.fromkeys([given, (now & given) or given]))
        bases = [*kept, frozenset[str]()] if len(given) == 1 else kept
        stand_ins = self._stand_ins(predicted(bases), rows, correct)
        size = max(1, _BLOCK // len(rows))
        blocks = (predicted(options[at : at + size]) for at in range(0, len(options), size))
        tried = chain(blocks, [stand_ins])
        evidence = np.concatenate([self.background.evidence(block, rows) for block in tried])
        evidence /= self.background.discount * self._repetition(rows, correct)

        rivals = [base or given for base in bases for _ in range(len(stand_ins) // len(bases))]
        sets, choice = [*options, *rivals], math.log(len(self.background.traced.entries.kcs))
        costs = np.array([len(kcs - given) * choice for kcs in sets])
        costs[len(options) :] += _STAND_IN
        faults = [_faults(kcs, given, at >= len(options)) for at, kcs in enumerate(sets)]
        return Options(sets, evidence, np.array(faults), costs)

    def _locked(self, step: int, kc: str) -> bool:
        return bool(self.locks.held) and self.locks.holds(self.data.steps[step].item, kc)

    def _shown(self, kcs: Sequence[str], rows: Codes) -> dict[str, KC]:
        """What the rule would be shown of each KC just before each row."""
        codes = np.array([self.background.traced.entries.code[kc] for kc in kcs])[:, None]
        together = vars(self.background.traced.kc_at(codes, rows)).items()
        return {kc: KC(**{name: each[at] for name, each in together}) for at, kc in enumerate(kcs)}

    def _stand_ins(self, predicted: Floats, rows: Codes, correct: Flags) -> Floats:
        """Each prediction times a factor that is no KC, scaled to the step's success rate."""
        factors = np.array([np.ones(len(rows)), *(rate[rows] for rate in self.background.rates)])
        scale = correct.sum() / np.maximum(predicted @ factors.T, 1e-9)
        scaled = np.minimum(scale[:, :, None] * factors, 1)
        return np.asarray(predicted[:, None] * scaled).reshape(-1, len(rows))

    def _repetition(self, rows: Codes, correct: Flags) -> float:
        """How many answers count as one, where a student's answers to the step go together."""
        surprise = correct - self.background.expected[rows]
        starts = np.flatnonzero(run_starts(self.data.log.student.codes[rows]))
        by_student = np.add.reduceat(surprise, starts)
        return max(1.0, float(by_student @ by_student / max(surprise @ surprise, 1e-9)))


def _nearby(
    now: frozenset[str], given: frozenset[str], shortlist: Sequence[str]
) -> Iterator[frozenset[str]]:
    yield now
    yield from (now ^ {kc} for kc in [*sorted(now | given), *shortlist])
    for out, new in product(sorted(now), shortlist):
        if out not in given or new in shortlist[:_SWAPPED_IN]:
            yield now ^ {out, new}


def _faults(option: frozenset[str], given: frozenset[str], other_cause: bool) -> list[float]:
    """One KC in the place of another is one fault, half missing and half spurious."""
    missing, spurious = len(option - given), len(given - option)
    swapped = min(missing, spurious)
    return [missing - swapped / 2, spurious - swapped / 2, other_cause]


def kindred(background: Background, among: Collection[str]) -> list[tuple[str, str]]:
    """Pairs of KCs that might be one: each tells of the answers on the other. Closest first."""
    entries = background.traced.entries
    place = (np.cumsum(background.weighed) - 1)[background.step]
    needing, needed, _ = pairs(place[entries.row], entries.kc)
    tells: dict[tuple[str, str], float] = {}
    for kc, following in zip(entries.kcs, _following(background), strict=True):
        score, variance = (np.bincount(needed, x[needing], len(entries.kcs)) for x in following)
        z = score / np.sqrt(variance + 0.1)
        tells |= {(kc, entries.kcs[at]): z[at] for at in np.flatnonzero(z >= _MUTUAL).tolist()}
    mutual = {
        (one, other): (z + tells[other, one]) / 2**0.5
        for (one, other), z in tells.items()
        if one < other and (other, one) in tells and one in among and other in among
    }
    sure = [pair for pair in mutual if mutual[pair] >= _SURE_KINSHIP]
    return sorted(sure, key=lambda pair: -mutual[pair])


def _following(background: Background) -> Iterator[tuple[Floats, Floats]]:
    """For each KC in turn, a test of whether each weighed step's surprises follow the KC's value.

    Gives the scores and their variances, which are zero for steps that need the KC. A KC stands at
    its prior until the student meets it, so only the rows after that are visited.
    """
    traced, step, weighed = background.traced, background.step, background.weighed
    log, entries, expected = traced.log, traced.entries, background.expected
    steps, in_play = int(weighed.sum()), weighed[step]
    place, seen = np.cumsum(weighed) - 1, np.cumsum(in_play, dtype=np.intp)
    item = place[step[in_play]]
    surprise, variance = (log.correct - expected)[in_play], (expected * (1 - expected))[in_play]
    information = np.bincount(item, variance, steps) + 1e-9
    mean_surprise = np.bincount(item, surprise, steps) / information
    last_row = np.cumsum(np.bincount(log.student.codes))[log.student.codes] - 1

    ends = np.cumsum(np.bincount(entries.kc, None, len(entries.kcs)))
    for kc, own in zip(entries.kcs, np.split(entries.by_cell, ends[:-1]), strict=True):
        rows = entries.row[own]
        until = np.minimum(np.concatenate([rows[1:], [len(log)]]), last_row[rows])
        lengths = seen[until] - seen[rows]
        at = spans(seen[rows], lengths)
        moved, where = (traced.after[own] - traced.model.prior(kc)).repeat(lengths), item[at]
        weighted = variance[at] * moved
        total, square, agreement = (
            np.bincount(where, terms, steps)
            for terms in (weighted, weighted * moved, surprise[at] * moved)
        )
        lacking = np.ones(steps, bool)
        lacking[place[step[rows[in_play[rows]]]]] = False
        spread = np.maximum(square - total**2 / information, 0)
        yield (agreement - mean_surprise * total) * lacking, spread * lacking
