"""Whether changes help the tracer, replayed in full, on students that the search never saw."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ckt_engine.log import Log
from ckt_engine.mapping import HeldOut
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import Codes, Floats
from ckt_engine.numeric.intervals import bootstrap
from ckt_engine.remap.refitting import Refitter
from ckt_engine.remap.step_log import Edits, StepLog

FOLDS = 4


class Trial(NamedTuple):
    """The log-likelihood of held-out answers before some changes, and each student's gain."""

    steps: int
    log_likelihood: float
    gains: Floats

    def summed_up(self) -> HeldOut:
        gains = self.gains
        [interval] = bootstrap(lambda drawn: np.array([drawn @ gains]), len(gains))
        return HeldOut(len(gains), self.steps, self.log_likelihood, float(gains.sum()), interval)


def folds_of(log: Log, seed: int) -> Codes:
    """Each student's fold, drawn without regard to their order in the log."""
    names = log.student.values
    by_name = np.array(sorted(range(len(names)), key=names.__getitem__))
    folds = np.empty(len(names), np.intp)
    folds[np.random.default_rng(seed).permutation(by_name)] = (
        np.arange(len(names)) * FOLDS // len(names)
    )
    return folds


def gains_by_step(
    data: StepLog, edits: Edits, model: Model, refitter: Refitter, done: Callable[[int], None]
) -> dict[int, float]:
    """For each edited step, the log-likelihood that undoing its changes alone would lose."""
    student = data.log.student.codes
    with_all, gains = refitter.log_likelihoods(data.under(edits), model), dict.fromkeys(edits, 0.0)
    for count, step in enumerate(edits, 1):
        touched = np.isin(student, student[data.rows_of(step)])
        if touched.any():
            others = {other: kcs for other, kcs in edits.items() if other != step}
            without = refitter.log_likelihoods(data.take(touched).under(others), model)
            gains[step] = float(with_all[touched].sum() - without.sum())
        done(count)
    return gains


def compare(data: StepLog, edits: Edits, before: Model, after: Model, refitter: Refitter) -> Trial:
    """The given mapping against the edited one, each under the parameters fitted for it."""
    old = refitter.log_likelihoods(data.log, before)
    new = refitter.log_likelihoods(data.under(edits), after)
    gains = np.bincount(data.log.student.codes, new - old).astype(float)
    return Trial(len(old), float(old.sum()), gains)


def shared_out(total: float, claims: Mapping[int, float]) -> dict[int, float]:
    """Undoing one change with no refit overstates its worth, so these only set the proportions."""
    claimed = sum(claims.values())
    return {step: total * claim / claimed for step, claim in claims.items()}
