"""A walk among the matrices near the given one, scoring each by its posterior."""

from collections.abc import Iterator

import attrs
import numpy as np

from ckt_engine.numeric.arrays import Codes, Flags, Floats
from ckt_engine.qmatrix.auto.plausibility import RowPrior, log_chance_of_faults
from ckt_engine.qmatrix.auto.pooled import Estimate, Expectation, Fit, PooledDina
from ckt_engine.qmatrix.auto.screen import quick_likelihoods
from ckt_engine.qmatrix.profiles import Classes
from ckt_engine.qmatrix.protocol import Task

_REFITS = 12
"""How many of a matrix's neighbours are fitted in full."""
_PLAIN_GAIN = 10
"""Moves that promise this many nats are also tried all at once, which shortens a long walk."""
_RIVALLED_ROWS = 8
"""For how many changed rows, weakest first, rival explanations are sought."""


@attrs.frozen(eq=False)
class Moves:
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
    _fits: dict[bytes, Fit] = attrs.field(factory=dict, init=False)
    _moves: dict[bytes, Moves] = attrs.field(factory=dict, init=False)

    def fit(self, cells: Flags, start: Estimate | None = None) -> Fit:
        key = cells.tobytes()
        if key not in self._fits:
            self._fits[key] = self.model.fit(cells, start)
            self.task.progress("weighing mappings", len(self._fits), None)
        return self._fits[key]

    def expect(self, cells: Flags) -> Expectation:
        return self.model.expect(Classes.of(cells), self.fit(cells).estimate.weights)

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

    def _row_moves(
        self, cells: Flags, now: Expectation, item: int
    ) -> tuple[Codes, Flags, Floats, Floats]:
        single = np.eye(cells.shape[1], dtype=bool)
        first, second = np.triu_indices(len(single))
        rows = cells[item] ^ (single[first] | single[second])
        # A KC keeps its last item: whether it exists at all is not ours to decide.
        last_use = cells[item] & (cells.sum(axis=0) == 1)
        rows = rows[self.task.allows(item, rows) & rows[:, last_use].all(axis=1)]
        likelihoods = quick_likelihoods(now, item, np.vstack([cells[item], rows]))
        gains = likelihoods[1:] - likelihoods[0]
        return np.full(len(rows), item), rows, gains, self._log_priors(cells, item, rows)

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
        start = self.landscape.fit(found).estimate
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
        start = self.landscape.fit(cells).estimate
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

    def _score(self, cells: Flags, start: Estimate) -> float:
        key = cells.tobytes()
        if key not in self._met:
            evidence = self.landscape.fit(cells, start).evidence / self.temperature
            self._met[key] = cells, evidence + self.landscape.log_prior(cells)
        return self._met[key][1]
