"""The order in which a log's steps can be traced many at a time.

A step is ready as soon as the earlier steps of its own (student, KC) cells are done, and all
that are ready form a round. Histories that begin alike are traced once: a *node* of the plan
stands for every step with the same past. Once rounds get too small to repay numpy's overhead,
the rest form a *tail* that is traced in a plain loop.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise, starmap
from typing import Any, NamedTuple, Self

import attrs
import numpy as np
from numpy.typing import NDArray

from ckt_engine.log import Log
from ckt_engine.numeric.arrays import (
    CHUNK,
    Codes,
    Flags,
    Floats,
    chunks,
    offsets,
    run_starts,
    spans,
    stable_order,
)
from ckt_engine.replay.entries import Entries

SMALLEST_ROUND = 12
SMALLEST_BLOCK = 4096  # Nodes. Each of a block's positions has a cost in Python to repay.
_WIDE = 4  # So many of a step's KCs take about as long singly as a step does.
ERROR, RIGHT, PARTIAL = 0, 1, 2
"""A node's outcome. With partial credit it is `PARTIAL`, plus 1 if the score passes."""
_OUTCOMES = 4


class Answer(NamedTuple):
    """An outcome as a rule is given it: `score` is None unless the credit is partial."""

    correct: bool
    score: Any


class Block(NamedTuple):
    """Nodes of one width and outcome. `entries` has a row for each position in the step."""

    nodes: Codes
    entries: Codes


@attrs.frozen(eq=False)
class Plan:
    """Nodes in the order to trace them: by round, then outcome, then width.

    Values live in *slots*: first each KC's prior, then the value after each of the plan's entries.

    Attributes:
        node: For each row of the log.
        outcome, credit: For each node.
        starts: For each node, its first entry; and last, the number of entries.
        kc, source: For each entry, its KC and the slot that holds its value before.
        elapsed: For each entry, the days since the last in its cell; None unless they are read.
        spaced: Likewise, the successes after a gap that came before it.
        teaches: For each entry, False for a placement answer; None if there is no such answer.
        rounds: The first node of each round; and last, the first node of the tail.
    """

    kc_count: int
    node: Codes
    outcome: Codes
    credit: Floats | Flags
    starts: Codes
    kc: Codes
    source: Codes
    elapsed: Floats | None
    spaced: Codes | None
    teaches: Flags | None
    rounds: Codes

    @classmethod
    def of(
        cls, log: Log, entries: Entries, elapsed: Floats | None = None, spaced: Codes | None = None
    ) -> Self:
        """The last two have a value for each of `entries`, if the model or the rule reads time."""
        kc_count, widths = len(entries.kcs), np.diff(entries.starts)
        outcome = log.correct.view(np.int8)
        if log.score is not None:
            outcome = outcome + PARTIAL * (log.score % 1 > 0)
        # Rows are alike only if they agree in all that the rule is shown.
        plain = (widths == 1) & (outcome < PARTIAL)
        if log.learn is not None:
            plain &= log.learn
        if elapsed is not None:
            plain &= elapsed[entries.starts[:-1]] == 0
        rounds = list(_rounds(entries, widths))
        twin = _twins(entries, plain, log.correct, rounds)
        round_of = np.full(len(log), len(rounds), np.int32)
        for number, ready in enumerate(rounds):
            round_of[ready] = number

        rows: Codes = np.flatnonzero(twin == np.arange(len(twin)))
        in_round = round_of[rows] < len(rounds)  # The tail keeps the log's order.
        shapes = int(widths.max(initial=0)) + 1
        shape = (outcome[rows].astype(np.int32) * shapes + widths[rows]) * in_round
        rows = rows[stable_order(round_of[rows].astype(np.int64) * _OUTCOMES * shapes + shape)]
        node = np.empty(len(log), np.int32)
        node[rows] = np.arange(len(rows))
        node = node[twin]

        starts = offsets(widths[rows])
        traced = spans(entries.starts[rows], widths[rows])
        kc, previous = entries.kc[traced], entries.previous[traced]
        previous_row = entries.row[previous]
        after_previous = starts[node[previous_row]] + (previous - entries.starts[previous_row])
        return cls(
            kc_count=kc_count,
            node=node,
            outcome=outcome[rows],
            credit=log.credit[rows],
            starts=starts,
            # numpy would widen narrower indices on each use, and a fit uses these many times.
            kc=kc.astype(np.intp),
            source=np.where(previous < 0, kc, kc_count + after_previous).astype(np.intp),
            elapsed=None if elapsed is None else elapsed[traced],
            spaced=None if spaced is None else spaced[traced],
            teaches=None if log.learn is None else log.learn[rows].repeat(widths[rows]),
            rounds=np.searchsorted(round_of[rows], np.arange(len(rounds) + 1)),
        )

    @cached_property
    def widths(self) -> Codes:
        return np.diff(self.starts)

    @cached_property
    def weights(self) -> Floats:
        """How many of the log's rows each node stands for."""
        return np.bincount(self.node, minlength=len(self.outcome)).astype(float)

    @property
    def tail(self) -> int:
        return int(self.rounds[-1])

    @property
    def even_tail(self) -> int:
        """Where the tail starts for a rule that takes each position of a step as its own array."""
        small = self.rounds[:-1][np.diff(self.rounds) < SMALLEST_ROUND]
        return int(small.min(initial=self.tail))

    @cached_property
    def batches(self) -> list[slice]:
        """Runs of nodes, before the tail, with one round and outcome."""
        return self._runs(self.outcome[: self.tail])

    @cached_property
    def even_batches(self) -> list[slice]:
        """Runs of nodes, before `even_tail`, with one round, outcome and width."""
        return self._runs(self._shapes[: self.even_tail])

    @cached_property
    def blocks(self) -> list[Block]:
        """All nodes, grouped by width and outcome alone, for work that does not need an order."""
        shape = self._shapes
        order = stable_order(shape).astype(np.intp)
        blocks = []
        for alike in np.split(order, np.flatnonzero(run_starts(shape[order])))[1:]:
            width = self.widths[alike[0]]
            for part in chunks(len(alike), max(CHUNK // width, SMALLEST_BLOCK)):
                nodes = alike[part]
                blocks.append(Block(nodes, self.starts[nodes] + np.arange(width)[:, None]))
        return blocks

    def span(self, nodes: slice) -> slice:
        """The entries of a run of nodes."""
        return slice(self.starts[nodes.start], self.starts[nodes.stop])

    def answer(self, nodes: Codes | slice) -> Answer:
        """The answer of some nodes that have one outcome."""
        outcome = int(self.outcome[nodes][0])
        return Answer(outcome % 2 == RIGHT, self.credit[nodes] if outcome >= PARTIAL else None)

    def answers(self, nodes: Codes) -> NDArray[np.object_]:
        """An `Answer` for each of any nodes."""
        kinds, kind = np.unique(self.credit[nodes], return_inverse=True)
        correct = np.zeros(len(kinds), bool)
        correct[kind] = self.outcome[nodes] % 2
        scores = [score if score % 1 else None for score in kinds.tolist()]
        return np.fromiter(map(Answer, correct.tolist(), scores), object, len(kinds))[kind]

    def entries_of_log(self) -> Codes:
        """For each of the log's entries, the plan's entry that stands for it."""
        if len(self.kc) == len(self.outcome):
            return self.node
        return spans(self.starts[self.node], self.widths[self.node])

    @property
    def _shapes(self) -> Codes:
        shapes: Codes = self.widths * _OUTCOMES + self.outcome
        return shapes

    def _runs(self, kinds: Codes) -> list[slice]:
        opens = run_starts(kinds)
        opens[self.rounds[self.rounds < len(kinds)]] = True
        opens[::CHUNK] = True
        return list(starmap(slice, pairwise([*np.flatnonzero(opens).tolist(), len(kinds)])))


def _rounds(entries: Entries, widths: Codes) -> Iterator[Codes]:
    """The rows of each round, until a round is too small."""
    chained = np.flatnonzero(entries.previous >= 0)
    next_row = np.full(len(entries), -1, np.intp)
    next_row[entries.previous[chained]] = entries.row[chained]
    waiting = np.bincount(entries.row[chained], minlength=len(widths))
    single = len(entries) == len(widths)
    ready: Codes = np.flatnonzero(waiting == 0)
    while True:
        done = ready if single else spans(entries.starts[ready], widths[ready])
        if max(len(ready), len(done) / _WIDE) < SMALLEST_ROUND:
            return
        yield ready
        ready = next_row[done]
        ready = ready[ready >= 0]
        if not single:
            np.subtract.at(waiting, ready, 1)
            ready = ready[waiting[ready] == 0]
            ready.sort()
            ready = ready[run_starts(ready)]


def _twins(entries: Entries, plain: Flags, correct: Flags, rounds: list[Codes]) -> Codes:
    """For each row, the one that is traced for all `plain` rows with its past and outcome."""
    kc_count = len(entries.kcs)
    twin = np.arange(len(correct), dtype=np.int32)
    past = np.arange(kc_count, kc_count + len(entries), dtype=np.int32)
    claimed_by = np.empty(2 * (kc_count + len(entries)), np.int32)
    for ready in rounds:
        rows = ready[plain[ready]]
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
