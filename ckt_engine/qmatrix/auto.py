"""The default refiner: change a cell only when it is probably wrong.

The posterior of a matrix combines what the answers say (`pooled`), how much they are to be believed
when DINA does not fit them (`misfit`), and how plausible the matrix was beforehand
(`plausibility`). A `Walk` climbs it, and held-out students then check the result.
"""

from collections.abc import Iterator
from typing import ClassVar, NamedTuple

import attrs
import numpy as np

from ckt_engine import validation
from ckt_engine.numeric.arrays import Codes, Flags, Floats
from ckt_engine.qmatrix.dina import Classes, require_enumerable
from ckt_engine.qmatrix.plausibility import RowPrior, log_chance_of_faults
from ckt_engine.qmatrix.pooled import Expectation, PooledDina, PooledFit, misfit, quick_likelihoods
from ckt_engine.qmatrix.refiner import Proposal, Task

_REFITS = 12
"""How many of a matrix's neighbours are fitted in full."""
_PLAIN_GAIN = 10
"""Moves that promise this many nats are also tried all at once, which shortens a long walk."""
_RIVALLED_ROWS = 8
"""For how many changed rows, weakest first, rival explanations are sought."""
_FOLDS = 5
_CLOSE = 2.0
"""Nats. A likelihood ratio below e**2, about 7, is too weak to decide on."""
_WORTH_A_REFIT, _MOST_REFITS = 10.0, 40
"""Flips that seem to lose fewer nats than this are fitted in full, up to so many of them."""


@attrs.frozen
class Auto:
    """Proposes the changes whose chance of being right is at least `min_confidence`.

    An item without a KC is given its likeliest one, however low the confidence.
    """

    name: ClassVar[str] = "auto"
    min_confidence: float = 0.7

    def __attrs_post_init__(self) -> None:
        validation.probability(self.min_confidence, "min_confidence")

    def propose(self, task: Task) -> Proposal:
        require_enumerable(self.name, task.answers, task.cells)
        items, kcs = task.cells.shape
        landscape = Landscape(task, PooledDina.of(task.answers, kcs), RowPrior.of(items, kcs))
        # As in a quasi-likelihood, so many students count as one. Wrong cells cause misfit too, so
        # it is measured on the matrix that fits best. That flatters the model, so the excess over 1
        # is doubled; and up to 1.5 it is put down to chance.
        best = Walk(landscape, temperature=1).climb()
        walk = Walk(landscape, max(1, 2 * (misfit(landscape.expect(best), best) - 1)))
        found = walk.climb()
        confidence = walk.confidence(found)
        cells = np.where(confidence >= self.min_confidence, found, task.cells)
        # Half of a swap must not leave an item without a KC.
        cells = np.where(cells.any(axis=1, keepdims=True), cells, found)
        gains = np.broadcast_to(_held_out_gains(task, cells)[:, None], cells.shape)
        notes = []
        if walk.temperature >= 2:
            notes.append(
                "These answers depend on more than the listed KCs, so their evidence was "
                f"discounted {walk.temperature:.1f} times."
            )
        if withheld := (found != cells).sum():
            notes.append(f"Changes that were found but are too doubtful to propose: {withheld}.")
        return Proposal(cells, confidence, gains, _undecided_cells(landscape, cells), tuple(notes))


class Moves(NamedTuple):
    """The ways to flip one or two cells of one row, as parallel arrays."""

    items: Codes
    rows: Flags
    quick_gains: Floats
    """A cheap estimate of each move's rise in log-likelihood."""
    log_priors: Floats

    def applied(self, cells: Flags, chosen: Codes | int) -> Flags:
        moved = cells.copy()
        moved[self.items[chosen]] = self.rows[chosen]
        return moved


@attrs.define(eq=False)
class Landscape:
    """The fits and moves of the matrices met so far. They hold at any temperature."""

    task: Task
    model: PooledDina
    row_prior: RowPrior
    _fits: dict[bytes, PooledFit] = attrs.field(factory=dict, init=False)
    _moves: dict[bytes, Moves] = attrs.field(factory=dict, init=False)

    def fit(self, cells: Flags, start: PooledFit | None = None) -> PooledFit:
        key = cells.tobytes()
        if key not in self._fits:
            self._fits[key] = self.model.fit(cells, start)
            self.task.progress("weighing mappings", len(self._fits), None)
        return self._fits[key]

    def expect(self, cells: Flags) -> Expectation:
        return self.model.expect(Classes.of(cells), self.fit(cells).weights)

    def start(self) -> Flags:
        """Return the given matrix, with a first KC for each item that has none."""
        cells, single = self.task.cells.copy(), np.eye(self.task.cells.shape[1], dtype=bool)
        now = self.expect(self.task.cells)
        for item in np.flatnonzero(self.task.repairable(cells)).tolist():
            rows = single[self.task.allows(item, single)]
            cells[item] = rows[quick_likelihoods(now, item, rows).argmax()]
        return cells

    def log_prior(self, cells: Flags) -> float:
        return float(self._log_priors(cells, 0, cells[:1])[0])

    def moves(self, cells: Flags) -> Moves:
        key = cells.tobytes()
        if key not in self._moves:
            now = self.expect(cells)
            parts = [self._row_moves(cells, now, item) for item in range(len(cells))]
            self._moves[key] = Moves(*map(np.concatenate, zip(*parts, strict=True)))
        return self._moves[key]

    def _row_moves(self, cells: Flags, now: Expectation, item: int) -> Moves:
        single = np.eye(cells.shape[1], dtype=bool)
        first, second = np.triu_indices(len(single))
        rows = cells[item] ^ (single[first] | single[second])
        # A KC keeps its last item: whether it exists at all is not ours to decide.
        last_use = cells[item] & (cells.sum(axis=0) == 1)
        rows = rows[self.task.allows(item, rows) & rows[:, last_use].all(axis=1)]
        likelihoods = quick_likelihoods(now, item, np.vstack([cells[item], rows]))
        gains = likelihoods[1:] - likelihoods[0]
        return Moves(np.full(len(rows), item), rows, gains, self._log_priors(cells, item, rows))

    def _log_priors(self, cells: Flags, item: int, rows: Flags) -> Floats:
        given, free = self.task.cells, int((~self.task.locked).sum())
        elsewhere = np.delete(cells != given, item, axis=0).sum()
        faults = elsewhere + (rows != given[item]).sum(axis=1)
        chances = np.array([log_chance_of_faults(count, free) for count in faults])
        return np.asarray(self.row_prior.log_chances(cells, item, rows) + chances)


@attrs.define(eq=False)
class Walk:
    """A climb on the posterior, in which the answers' evidence is divided by the temperature."""

    landscape: Landscape
    temperature: float
    _met: dict[bytes, tuple[Flags, float]] = attrs.field(factory=dict, init=False)

    def climb(self) -> Flags:
        """From the given matrix, take the best move until none is better."""
        cells = self.landscape.start()
        while (best := self._best_near(cells)) is not cells:
            cells = best
        return cells

    def confidence(self, found: Flags) -> Floats:
        """Return each cell's chance of being wrong, among all the matrices that were met."""
        given = self.landscape.task.cells
        changed = np.flatnonzero((found != given).any(axis=1))
        undone = [np.where(np.arange(len(given))[:, None] == row, given, found) for row in changed]
        start = self.landscape.fit(found)
        undone.sort(key=lambda cells: -self._score(cells, start))
        for cells in undone[:_RIVALLED_ROWS]:
            self._best_near(cells)
        peak = max(score for _, score in self._met.values())
        wrong, total = np.zeros(given.shape), 0.0
        for cells, score in self._met.values():
            weight = np.exp(score - peak)
            wrong += weight * (cells != given)
            total += weight
        return wrong / total

    def _best_near(self, cells: Flags) -> Flags:
        start = self.landscape.fit(cells)
        return max([cells, *self._promising(cells)], key=lambda each: self._score(each, start))

    def _promising(self, cells: Flags) -> Iterator[Flags]:
        moves = self.landscape.moves(cells)
        promise = moves.quick_gains / self.temperature + moves.log_priors
        promise -= self.landscape.log_prior(cells)
        order = np.argsort(-promise, kind="stable")
        for move in order[:_REFITS].tolist():
            yield moves.applied(cells, move)
        plain = order[promise[order] > _PLAIN_GAIN]
        best_per_item = plain[np.unique(moves.items[plain], return_index=True)[1]]
        together = moves.applied(cells, best_per_item)
        if (together.any(axis=0) >= cells.any(axis=0)).all():
            yield together

    def _score(self, cells: Flags, start: PooledFit) -> float:
        key = cells.tobytes()
        if key not in self._met:
            evidence = self.landscape.fit(cells, start).evidence / self.temperature
            self._met[key] = cells, evidence + self.landscape.log_prior(cells)
        return self._met[key][1]


def _held_out_gains(task: Task, refined: Flags) -> Floats:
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
        start = training.fit(refined)
        with_changes = held_out.expect(Classes.of(refined), start.weights).log_likelihood
        for done, item in enumerate(changed, start=fold * len(changed) + 1):
            undone = refined.copy()
            undone[item] = task.cells[item]
            weights = training.fit(undone, start).weights
            without = held_out.expect(Classes.of(undone), weights).log_likelihood
            gains[item] += with_changes - without
            task.progress("checking on held-out students", done, _FOLDS * len(changed))
    return gains


def _undecided_cells(landscape: Landscape, refined: Flags) -> Flags:
    """Mark the cells whose flip the answers do not clearly speak against."""
    moves, here = landscape.moves(refined), landscape.fit(refined)
    flips = moves.rows != refined[moves.items]
    singles = np.flatnonzero(flips.sum(axis=1) == 1)
    gains = moves.quick_gains[singles]
    # The quick estimate holds the other items still, so it overstates what a flip would lose.
    doubtful = np.flatnonzero((gains < -_CLOSE / 2) & (gains > -_WORTH_A_REFIT))
    for single in doubtful[np.argsort(-gains[doubtful])][:_MOST_REFITS]:
        other = landscape.fit(moves.applied(refined, singles[single]), here)
        gains[single] = other.evidence - here.evidence
    close = singles[gains > -_CLOSE]
    undecided = np.zeros_like(refined)
    undecided[moves.items[close], flips[close].argmax(axis=1)] = True
    return undecided
