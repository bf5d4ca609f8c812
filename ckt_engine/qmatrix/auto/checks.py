"""Second looks at a refined matrix: does it predict better, and what else would do as well?"""

import numpy as np

from ckt_engine.numeric.arrays import Flags, Floats
from ckt_engine.qmatrix.auto.pooled import PooledDina
from ckt_engine.qmatrix.auto.search import Landscape
from ckt_engine.qmatrix.profiles import Classes
from ckt_engine.qmatrix.protocol import Task

_FOLDS = 5
_CLOSE = 2.0
"""Nats. A likelihood ratio below e**2, about 7, is too weak to decide on."""
_WORTH_A_REFIT = 10.0
_MOST_REFITS = 40


def held_out_gains(task: Task, refined: Flags) -> Floats:
    """Return, per item, the cross-validated log-likelihood that undoing its changes would lose."""
    changed = np.flatnonzero((refined != task.cells).any(axis=1))
    gains = np.zeros(len(refined))
    if not changed.size:
        return gains
    folds = np.random.default_rng(task.seed).permutation(len(task.answers)) % _FOLDS
    for fold in range(_FOLDS):
        training, held_out = (
            PooledDina.of(task.answers[students], refined.shape[1])
            for students in (folds != fold, folds == fold)
        )
        start = training.fit(refined).estimate
        with_changes = held_out.expect(Classes.of(refined), start.weights).log_likelihood
        for done, item in enumerate(changed, start=fold * len(changed) + 1):
            undone = refined.copy()
            undone[item] = task.cells[item]
            weights = training.fit(undone, start).estimate.weights
            without = held_out.expect(Classes.of(undone), weights).log_likelihood
            gains[item] += with_changes - without
            task.progress("checking on held-out students", done, _FOLDS * len(changed))
    return gains


def undecided_cells(landscape: Landscape, refined: Flags) -> Flags:
    """Mark the cells whose flip the answers do not clearly speak against."""
    moves, here = landscape.moves(refined), landscape.fit(refined)
    flips = moves.rows != refined[moves.items]
    singles = np.flatnonzero(flips.sum(axis=1) == 1)
    gains = moves.quick_gains[singles]
    # The quick estimate holds the other items still, so it overstates what a flip would lose.
    doubtful = np.flatnonzero((gains < -_CLOSE / 2) & (gains > -_WORTH_A_REFIT))
    for single in doubtful[np.argsort(-gains[doubtful])][:_MOST_REFITS]:
        other = landscape.fit(moves.applied(refined, singles[single]), here.estimate)
        gains[single] = other.evidence - here.evidence
    close = singles[gains > -_CLOSE]
    undecided = np.zeros_like(refined)
    undecided[moves.items[close], flips[close].argmax(axis=1)] = True
    return undecided
