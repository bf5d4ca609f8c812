"""The audit's definitions: practice that was unnecessary or skippable, and what was lacking."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import attrs
import numpy as np

from ckt_engine.audit.judges import Account
from ckt_engine.log import Log
from ckt_engine.log.coded import unfolded
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import Codes, Flags, Floats, pairs, run_starts
from ckt_engine.replay import Planned, Replay
from ckt_engine.replay.forecast import Step, forecast, listed_steps

MOVED_ON_AFTER = 50
"""A student who has made this many first attempts since their last on a KC has left it behind."""


@attrs.frozen(eq=False)
class Servings:
    """A log's servings, and what each one *needs*: the KCs of its steps, logged or in the model.

    Attributes:
        first_row, seconds: For each serving. A time that the log lacks is NaN.
        main_kc: For each serving, the KC that most of its steps need; the first by name, if tied.
        serving, kc: For each need.
        entry: For each need, the student's last entry on that KC before the serving, or -1.
    """

    planned: Planned
    first_row: Codes
    seconds: Floats
    main_kc: Codes
    serving: Codes
    kc: Codes
    entry: Codes

    @classmethod
    def of(cls, log: Log, model: Model, more_kcs: Sequence[str] = ()) -> Self:
        listed = [
            {kc for step in listed_steps(model, problem) for kc in step.kcs}
            for problem in log.problem.values
        ]
        kcs = sorted({*log.kc_names, *more_kcs}.union(*listed))
        planned = Planned.of(log, kcs)
        entries = planned.entries
        first_row = np.full(log.servings, len(log), np.int32)
        np.minimum.at(first_row, log.serving, np.arange(len(log), dtype=np.int32))

        extra_serving, extra = unfolded(listed, log.problem.codes[first_row])
        extra_kc = np.array([entries.code[kc] for kc in extra.values], np.int32)[extra.codes]
        kc, serving, need = pairs(
            np.concatenate([entries.kc, extra_kc]),
            np.concatenate([log.serving[entries.row], extra_serving]),
        )
        # One number ranks a serving's needs by their logged steps, and then by name.
        steps, best = np.bincount(need[: len(entries)], None, len(kc)), np.zeros(log.servings, int)
        np.maximum.at(best, serving, steps * len(kcs) - kc)
        entry = entries.latest(kc, first_row[serving])
        seconds = np.broadcast_to(np.nan if log.seconds is None else log.seconds, log.servings)
        return cls(planned, first_row, seconds, -best % len(kcs), serving, kc, entry)

    def traced(self, accounts: Mapping[str, Account]) -> "Traced":
        replays = {name: self.planned.replay(*one).by_known() for name, one in accounts.items()}
        return Traced(replays, {name: self.proven(replay) for name, replay in replays.items()})

    def held_back(self, chosen: Flags, replay: Replay) -> Codes:
        """The needs of the chosen servings whose KC was unmastered just before the serving."""
        needs = np.flatnonzero(chosen[self.serving])
        return needs[~replay.mastered_at(self.entry[needs], self.kc[needs])]

    def proven(self, replay: Replay) -> Floats:
        """For each serving, the highest threshold at which all its KCs were mastered before it."""
        least = np.ones(len(self.first_row))
        np.minimum.at(least, self.serving, replay.proven_at(self.entry, self.kc))
        return least

    def unnecessary(self, replay: Replay) -> Flags:
        """For each serving, whether all its KCs were mastered just before its first step."""
        return self.proven(replay) >= replay.model.threshold

    def skippable(self, judged: Replay) -> Flags:
        """For each serving, whether it was unnecessary and each step was likely to be right.

        Every step is forecast from before the serving began, when it could still be skipped.
        """
        log, model, skippable = judged.log, judged.model, self.unnecessary(judged)
        rows = np.flatnonzero(skippable[log.serving])
        ids = log.problem.map(lambda problem: problem.id)
        steps = ids.beside(log.step).take(rows).beside(log.kcs.take(rows))
        logged = steps.map(lambda pair: Step(*pair[0], kcs=pair[1]))
        listed = [listed_steps(model, problem) for problem in log.problem.values]
        chosen = np.flatnonzero(skippable)
        owner, more = unfolded(listed, log.problem.codes[self.first_row[chosen]])
        for serving, asked in (log.serving[rows], logged), (chosen[owner], more):
            chances = forecast(judged, asked, self.first_row[serving])
            skippable[serving[chances < model.min_success]] = False
        return skippable


class Traced(NamedTuple):
    """For each rule, its replay of a log by its own account, and `Servings.proven` under that."""

    replays: dict[str, Replay]
    proven: dict[str, Floats]

    def unnecessary(self, threshold: float | None = None) -> dict[str, Flags]:
        """For each rule and serving, at this threshold or else at the model's."""
        return {
            name: self.proven[name] >= (threshold or replay.model.threshold)
            for name, replay in self.replays.items()
        }


class Gaps(NamedTuple):
    """The pairs of a student and a KC that they practised, and had not mastered when the log ended.

    Attributes:
        row: The student's last row with the KC.
        steps, correct: The pair's first attempts, and how many were right.
        steps_stuck: Its attempts since it last became stuck, that one included; 0 if it is not.
        moved_on: Whether the student went on to another unit, or to much other work.
    """

    kc: Codes
    row: Codes
    steps: Codes
    correct: Codes
    steps_stuck: Codes
    moved_on: Flags

    @classmethod
    def of(cls, replay: Replay, unit: Codes) -> Self:
        """`unit` has a code for each row of the log."""
        entries, student = replay.entries, replay.log.student.codes
        order = entries.by_cell
        starts = np.flatnonzero(entries.previous[order] < 0)
        ends = np.r_[starts[1:], len(entries)]
        last = order[ends - 1]
        kc, row = entries.kc[last], entries.row[last]
        correct = np.add.reduceat(replay.log.correct[entries.row[order]], starts)
        last_free = np.maximum.reduceat(~replay.stuck[order] * np.arange(len(entries)), starts)
        first_rows = np.flatnonzero(run_starts(student))
        final = np.r_[first_rows, len(student)][np.searchsorted(first_rows, row, "right")] - 1
        moved_on = (unit[row] != unit[final]) | (final - row >= MOVED_ON_AFTER)
        columns = kc, row, ends - starts, correct, ends - 1 - last_free, moved_on
        unmastered = ~replay.mastered_at(last, kc)
        return cls._make(column[unmastered] for column in columns)


def blame_caused(unnecessary: Mapping[str, Flags]) -> Flags:
    """Servings that only equal blame made look necessary."""
    return unnecessary["conjunctive"] & ~unnecessary["standard"]


def shared_errors(log: Log) -> Flags:
    """For each row, whether it fell short of full marks on a step with several KCs."""
    short: Flags = ~log.correct if log.score is None else log.score < 1
    return short & (log.widths > 1)


def relapses(replay: Replay) -> Codes:
    """The entries at which a KC lost mastery through an error on a step with several KCs."""
    entries = replay.entries
    errors = np.flatnonzero(shared_errors(replay.log)[entries.row])
    kc, previous = entries.kc[errors], entries.previous[errors]
    return errors[replay.mastered_at(previous, kc) & ~replay.mastered_at(errors, kc)]
