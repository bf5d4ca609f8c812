"""The likelihood of each nearby set of KCs for a step, with the traced values held fixed."""

import math
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from ckt_engine.numeric.arrays import Codes, Flags, Floats, run_starts
from ckt_engine.refinement import Locks
from ckt_engine.remap.background import Background
from ckt_engine.remap.options import Options, faults_of
from ckt_engine.remap.shortlist import shortlists
from ckt_engine.remap.steps import Edits, StepLog
from ckt_engine.replay import Replay
from ckt_engine.rules import KC
from ckt_engine.validation import MAX_KCS_PER_STEP

_STAND_IN = math.log(6)  # Its level is fitted: about six levels can be told apart.
_SWAPPED_IN = 3
_BLOCK = 2**20


class Scorer:
    """A log traced under one mapping and model, ready to weigh changes to any step."""

    def __init__(
        self, data: StepLog, edits: Edits, traced: Replay, weighed: Flags, locks: Locks
    ) -> None:
        self._data, self._edits, self._traced, self._locks = data, edits, traced, locks
        self.background = Background.of(traced.log, data.number, traced.predicted, weighed)
        expected = self.background.expected
        self._shortlists = shortlists(traced, data.number, weighed, expected, self._locked)

    def options(self, step: int) -> Options:
        given, rows = self._data.given[step], self._data.rows_of(step)
        now, correct = self._edits.get(step, given), self._data.log.correct[rows]
        options = [
            option
            for option in dict.fromkeys([given, *_nearby(now, given, self._shortlists[step])])
            if 0 < len(option) <= MAX_KCS_PER_STEP
            and not any(self._locked(step, kc) for kc in option ^ given)
        ]
        shown = self._shown(sorted(set().union(*options)), rows)

        def predicted(sets: Sequence[frozenset[str]]) -> Floats:
            chances = np.ones((len(sets), len(rows)))
            for at, kcs in enumerate(sets):
                if kcs:
                    chances[at] = self._traced.predict([shown[kc] for kc in sorted(kcs)])
            return chances

        # The step may just be hard, or reward able students: alone, or besides its own KCs.
        kept = list(dict.fromkeys([given, (now & given) or given]))
        bases = [*kept, frozenset[str]()] if len(given) == 1 else kept
        stand_ins = self._stand_ins(predicted(bases), rows, correct)
        size = max(1, _BLOCK // len(rows))
        blocks = (predicted(options[at : at + size]) for at in range(0, len(options), size))
        evidence = np.concatenate(
            [
                *(self.background.evidence(block, rows, correct) for block in blocks),
                self.background.evidence(stand_ins, rows, correct),
            ]
        )
        evidence /= self.background.discount * self._repetition(rows, correct)

        rivals = [base or given for base in bases for _ in range(len(stand_ins) // len(bases))]
        sets, choice = [*options, *rivals], math.log(len(self._traced.entries.kcs))
        costs = np.array([len(kcs - given) * choice for kcs in sets])
        costs[len(options) :] += _STAND_IN
        faults = [faults_of(kcs, given, at >= len(options)) for at, kcs in enumerate(sets)]
        return Options(sets, evidence, np.array(faults), costs)

    def _locked(self, step: int, kc: str) -> bool:
        return bool(self._locks.held) and self._locks.holds(self._data.steps[step].item, kc)

    def _shown(self, kcs: Sequence[str], rows: Codes) -> dict[str, KC]:
        """What the rule would be shown of each KC just before each row."""
        codes = np.array([self._traced.entries.code[kc] for kc in kcs])[:, None]
        together = vars(self._traced.kc_at(codes, rows))
        return {
            kc: KC(**{name: values[at] for name, values in together.items()})
            for at, kc in enumerate(kcs)
        }

    def _stand_ins(self, predicted: Floats, rows: Codes, correct: Flags) -> Floats:
        """Each prediction times a factor that is no KC, scaled to the step's success rate."""
        factors = np.array([np.ones(len(rows)), *(rate[rows] for rate in self.background.rates)])
        scale = correct.sum() / np.maximum(predicted @ factors.T, 1e-9)
        scaled = np.minimum(scale[:, :, None] * factors, 1)
        return np.asarray(predicted[:, None] * scaled).reshape(-1, len(rows))

    def _repetition(self, rows: Codes, correct: Flags) -> float:
        """How many answers count as one, where a student's answers to the step go together."""
        surprise = correct - self.background.expected[rows]
        starts = np.flatnonzero(run_starts(self._data.log.student.codes[rows]))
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
