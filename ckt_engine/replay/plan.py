"""The order in which a log's steps can be traced many at a time.

A step is ready as soon as the earlier steps of its own (student, KC) cells are done, and all
that are ready form a round. Histories that begin alike are traced once: a *node* of the plan
stands for every step with the same past. Once rounds get too small to repay numpy's overhead,
the rest form a *tail* that is traced in a plain loop.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import attrs
import numpy as np

from ckt_engine.numeric.arrays import CHUNK, Codes, Flags, offsets, run_starts, spans, stable_order
from ckt_engine.replay.entries import Entries

SMALLEST_ROUND = 12


class Block(NamedTuple):
    """Nodes of one width and outcome. `entries` has a row for each position in the step."""

    nodes: Codes
    entries: Codes
    correct: bool


@attrs.frozen(eq=False)
class Plan:
    """Nodes in the order to trace them: by round, then outcome, then width.

    Values live in *slots*: first each KC's prior, then the value after each of the plan's entries.

    Attributes:
        node: For each row of the log.
        correct: For each node.
        starts: For each node, its first entry; and last, the number of entries.
        kc, source: For each entry, its KC and the slot that holds its value before.
        rounds: The first node of each round; and last, the first node of the tail.
    """

    kc_count: int
    node: Codes
    correct: Flags
    starts: Codes
    kc: Codes
    source: Codes
    rounds: Codes

    @classmethod
    def of(cls, entries: Entries, correct: Flags) -> Self:
        kc_count, widths = len(entries.kcs), np.diff(entries.starts)
        rounds = list(_rounds(entries, widths))
        twin = _twins(entries, widths, correct, rounds)
        round_of = np.full(len(correct), len(rounds), np.int32)
        for number, ready in enumerate(rounds):
            round_of[ready] = number

        rows: Codes = np.flatnonzero(twin == np.arange(len(twin)))
        in_round = round_of[rows] < len(rounds)  # The tail keeps the log's order.
        shapes = int(widths.max(initial=0)) + 1
        shape = (correct[rows] * shapes + widths[rows]) * in_round
        rows = rows[stable_order(round_of[rows].astype(np.int64) * 2 * shapes + shape)]
        node = np.empty(len(correct), np.int32)
        node[rows] = np.arange(len(rows))
        node = node[twin]

        starts = offsets(widths[rows])
        traced = spans(entries.starts[rows], widths[rows])
        kc, previous = entries.kc[traced], entries.previous[traced]
        previous_row = entries.row[previous]
        after_previous = starts[node[previous_row]] + (previous - entries.starts[previous_row])
        source = np.where(previous < 0, kc, kc_count + after_previous)
        bounds = np.searchsorted(round_of[rows], np.arange(len(rounds) + 1))
        # numpy would widen narrower indices on each use, and a fit uses these many times.
        indices = kc.astype(np.intp), source.astype(np.intp)
        return cls(kc_count, node, correct[rows], starts, *indices, bounds)

    @cached_property
    def widths(self) -> Codes:
        return np.diff(self.starts)

    @property
    def tail(self) -> int:
        return int(self.rounds[-1])

    @cached_property
    def batches(self) -> list[tuple[int, int]]:
        """Runs of nodes, before the tail, with one round and outcome."""
        return self._runs(run_starts(self.correct[: self.tail].view(np.int8)))

    @cached_property
    def even_batches(self) -> list[tuple[int, int]]:
        """Runs of nodes, before the tail, with one round, outcome and width."""
        return self._runs(run_starts(self._shapes[: self.tail]))

    @cached_property
    def blocks(self) -> list[Block]:
        """All nodes, grouped by width and outcome alone, for work that does not need an order."""
        shape = self._shapes
        order = stable_order(shape).astype(np.intp)
        blocks = []
        for first, last in pairwise([*np.flatnonzero(run_starts(shape[order])), len(order)]):
            width, correct = divmod(int(shape[order[first]]), 2)
            size = max(CHUNK // width, 1024)
            for at in range(first, last, size):
                nodes = order[at : min(at + size, last)]
                entries = self.starts[nodes] + np.arange(width)[:, None]
                blocks.append(Block(nodes, entries, bool(correct)))
        return blocks

    def entries_of_log(self) -> Codes:
        """For each of the log's entries, the plan's entry that stands for it."""
        if len(self.kc) == len(self.correct):
            return self.node
        return spans(self.starts[self.node], self.widths[self.node])

    @property
    def _shapes(self) -> Codes:
        shapes: Codes = self.widths * 2 + self.correct
        return shapes

    def _runs(self, opens: Flags) -> list[tuple[int, int]]:
        opens[self.rounds[self.rounds < self.tail]] = True
        opens[::CHUNK] = True
        return list(pairwise([*np.flatnonzero(opens).tolist(), self.tail]))


def _rounds(entries: Entries, widths: Codes) -> Iterator[Codes]:
    """The rows of each round, until a round is too small."""
    chained = np.flatnonzero(entries.previous >= 0)
    next_row = np.full(len(entries), -1, np.intp)
    next_row[entries.previous[chained]] = entries.row[chained]
    waiting = np.bincount(entries.row[chained], minlength=len(widths))
    single = len(entries) == len(widths)
    ready: Codes = np.flatnonzero(waiting == 0)
    while len(ready) >= SMALLEST_ROUND:
        yield ready
        done = ready if single else spans(entries.starts[ready], widths[ready])
        ready = next_row[done]
        ready = ready[ready >= 0]
        if not single:
            np.subtract.at(waiting, ready, 1)
            ready = ready[waiting[ready] == 0]
            ready.sort()
            ready = ready[run_starts(ready)]


def _twins(entries: Entries, widths: Codes, correct: Flags, rounds: list[Codes]) -> Codes:
    """For each row, the one that is traced for all single-KC rows with its past and outcome."""
    kc_count = len(entries.kcs)
    twin = np.arange(len(correct), dtype=np.int32)
    past = np.arange(kc_count, kc_count + len(entries), dtype=np.int32)
    claimed_by = np.empty(2 * (kc_count + len(entries)), np.int32)
    for ready in rounds:
        rows = ready[widths[ready] == 1]
        entry = entries.starts[rows]
        previous = entries.previous[entry]
        key = 2 * np.where(previous < 0, entries.kc[entry], past[previous]) + correct[rows]
        claimed_by[key] = rows
        twins = claimed_by[key]
        if (twins == rows).all():
            break  # Histories that have parted never meet again.
        twin[rows] = twins
        past[entry] = kc_count + entries.starts[twins]
    return twin
