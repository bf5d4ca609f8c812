"""Which of a log's problems a tutor would have skipped, had it stopped at mastery.

A tutor never sees the answers that it skips, so each choice changes what the next rests on. Running
the live tracer down the log would do, but slowly. Instead the skips are guessed, the rest of the
log is replayed, and the choices that follow are the next guess. Each round is right up to a later
point than the last, and a student whose choices agree with the guess is done.
"""

from typing import NamedTuple, Self

import attrs
import numpy as np

from ckt_engine.log import Coded, Log
from ckt_engine.log.coded import unfolded
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import Codes, Flags, pairs, place_in_run, run_starts
from ckt_engine.replay import Planned
from ckt_engine.replay.entries import Entries
from ckt_engine.replay.forecast import Step, forecast, listed_steps
from ckt_engine.rules import Rule

SAMPLE = 100_000
"""The steps on which stopping is tried by default. A larger log gives a sample of its students."""


class Policy(NamedTuple):
    """A problem is skipped once each of its KCs is mastered, or has so many right `in_a_row`.

    Settings that are None are the model's. To be `skippable`, a problem must also have no step on
    which the predicted success is under `min_success`.
    """

    threshold: float | None = None
    min_success: float | None = None
    in_a_row: int = 0
    skippable: bool = False


@attrs.frozen(eq=False)
class Practice:
    """A log's servings, and what each asks: its logged steps, and any that the model gives it.

    Attributes:
        first_row: For each serving.
        step, step_serving: For each step that is asked.
        kc, kc_serving: For each KC that a serving needs, as a place in `kcs`.
    """

    log: Log
    kcs: list[str]
    first_row: Codes
    step: Coded[Step]
    step_serving: Codes
    kc: Codes
    kc_serving: Codes

    @classmethod
    def of(cls, log: Log, model: Model) -> Self:
        first_row = np.unique(log.serving, return_index=True)[1]
        logged = log.items().beside(log.kcs).map(lambda it: Step(it[0][0].id, it[0][1], it[1]))
        listed = [listed_steps(model, problem) for problem in log.problem.values]
        owner, more = unfolded(listed, log.problem.codes[first_row])
        step, serving = Coded.concatenate([logged, more]), np.concatenate([log.serving, owner])
        owner, needed = unfolded([each.kcs for each in step.values], step.codes)
        kc, kc_serving, _ = pairs(needed.codes, serving[owner])
        return cls(log, list(needed.values), first_row, step, serving, kc, kc_serving)

    def skipped(self, policy: Policy, model: Model, rule: Rule) -> Flags:
        """For each row, whether the policy skips it. It chooses as the row's serving opens."""
        model = model.with_mastery(threshold=policy.threshold, min_success=policy.min_success)
        log, first_row, student = self.log, self.first_row, self.log.student.codes
        # A student's last row bears on no choice. Tracing it gives each serving a row to precede.
        last = np.roll(run_starts(student), -1)
        guess, settled = np.zeros(len(first_row), bool), np.zeros(len(log.student.values), int)
        while (unsure := first_row >= settled[student[first_row]]).any():
            traced = (settled[student] < len(log)) & (last | ~guess[log.serving])
            choice, next_guess = self._choices(policy, model, rule, traced, unsure)
            changed = first_row[unsure & (choice != guess)]
            settled[:] = len(log)  # For each student, the row before which the guess is right.
            np.minimum.at(settled, student[changed], changed + 1)
            guess[unsure] = next_guess[unsure]
        return guess[log.serving]

    def _choices(
        self, policy: Policy, model: Model, rule: Rule, traced: Flags, unsure: Flags
    ) -> tuple[Flags, Flags]:
        """Which `unsure` servings are skipped if only the `traced` rows are seen; and which would
        probably be, were those hidden too."""
        seen = Planned.of(self.log.take(traced), self.kcs)
        rows: Codes = (np.cumsum(traced) - traced)[self.first_row]
        entries = seen.entries
        kc, serving = (column[unsure[self.kc_serving]] for column in (self.kc, self.kc_serving))
        entry = entries.latest(kc, rows[serving])
        if policy.in_a_row:
            run = right = seen.log.correct[entries.row]
            for _ in range(policy.in_a_row - 1):
                run = right & entries.before(run, False)
            met = run[entry] & (entry >= 0)
        else:
            replay = seen.replay(model, rule)
            met = replay.mastered_at(entry, kc)
        choice, probable = unsure.copy(), unsure.copy()
        choice[serving[~met]] = False
        if policy.skippable:
            asked = np.flatnonzero(choice[self.step_serving])
            serving = self.step_serving[asked]
            times = None if self.log.time is None else self.log.time[self.first_row[serving]]
            chances = forecast(replay, self.step.take(asked), rows[serving], times)
            choice[serving[chances < model.min_success]] = False
            return choice, choice
        # An error that should have been hidden cannot have taken mastery away.
        spoilt = _ever(entries, choice[self.log.serving[traced]][entries.row])
        probable[serving[~met & ~(spoilt[entry] & (entry >= 0))]] = False
        return choice, probable


def _ever(entries: Entries, flags: Flags) -> Flags:
    """For each entry, whether it or an earlier one in its cell has the flag."""
    order, ever = entries.by_cell, np.empty(len(flags), bool)
    opens, own = entries.previous[order] < 0, flags[order]
    ever[order] = own[np.arange(len(own)) - place_in_run(opens | own)]
    return ever
