"""Whether changes help the tracer, replayed in full, on students that the search never saw."""

from collections.abc import Callable

import numpy as np

from ckt_engine.evaluate.scores import log_losses
from ckt_engine.log import Log
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import Flags, Floats
from ckt_engine.numeric.bootstrap import bootstrap
from ckt_engine.refinement import HeldOut
from ckt_engine.remap.steps import Edits, StepLog
from ckt_engine.replay import Planned
from ckt_engine.rules import Conjunctive

SHARE = 0.25


def held_out_rows(log: Log, seed: int) -> Flags:
    """The rows of a quarter of the students, drawn without regard to their order in the log."""
    names = log.student.values
    by_name = np.array(sorted(range(len(names)), key=names.__getitem__))
    drawn = np.random.default_rng(seed).permutation(by_name)[: round(len(names) * SHARE)]
    return np.isin(log.student.codes, drawn)


def gains_by_step(
    data: StepLog, edits: Edits, model: Model, done: Callable[[int], None]
) -> dict[int, float]:
    """For each edited step, the log-likelihood that undoing its changes alone would lose."""
    student = data.log.student.codes
    with_all, gains = log_likelihoods(data.under(edits), model), dict.fromkeys(edits, 0.0)
    for count, step in enumerate(edits, 1):
        touched = np.isin(student, student[data.rows_of(step)])
        if touched.any():
            others = {other: kcs for other, kcs in edits.items() if other != step}
            without = log_likelihoods(data.take(touched).under(others), model)
            gains[step] = float(with_all[touched].sum() - without.sum())
        done(count)
    return gains


def compare(data: StepLog, edits: Edits, before: Model, after: Model) -> HeldOut:
    """The given mapping against the edited one, each under the parameters fitted for it."""
    old, new = log_likelihoods(data.log, before), log_likelihoods(data.under(edits), after)
    gains = np.bincount(data.log.student.codes, new - old)
    [interval] = bootstrap(lambda drawn: np.array([drawn @ gains]), len(gains))
    return HeldOut(len(gains), len(old), float(old.sum()), float(gains.sum()), interval)


def log_likelihoods(log: Log, model: Model) -> Floats:
    return -log_losses(Planned.of(log).replay(model, Conjunctive()).predicted, log.correct)
