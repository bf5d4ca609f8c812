"""Counting one part of a log: by student, KC, problem, step, unit and group."""

from collections import Counter
from typing import Any

import numpy as np

from ckt_engine.audit.gaps import Gaps
from ckt_engine.audit.servings import Servings, blame_caused, relapses, shared_errors
from ckt_engine.audit.table import Table
from ckt_engine.log import Coded
from ckt_engine.numeric.arrays import Codes, Flags, distinct, pairs
from ckt_engine.replay import Replay


class Counting:
    """Tables that gain columns. Time is counted in milliseconds, so that every sum is exact."""

    def __init__(self, servings: Servings, by: str | None) -> None:
        self.servings = servings
        self.log = log = servings.planned.log
        self.entries = entries = servings.planned.entries
        problems = log.problem.map(lambda problem: (problem.unit or "", problem.name))
        units = log.problem.map(lambda problem: problem.unit or "")
        self.keys: dict[str, Coded[Any]] = {
            "student": log.student,
            "problem": problems,
            "unit": units,
        }
        if by is not None:
            groups = log.tags.get(by) or Coded.constant("", len(log))
            self.keys |= {"group": groups, "group and student": groups.beside(log.student)}

        self.shared = np.flatnonzero(log.widths > 1)
        steps = problems.take(self.shared).beside(log.step.take(self.shared))
        self.step_key = steps.codes
        need_unit = Coded(units.codes[servings.first_row][servings.serving], units.values)
        needs = need_unit.beside(Coded(servings.kc, entries.kcs))
        self.need_key = needs.codes
        self.tables = {by: Table(keys.values) for by, keys in self.keys.items()} | {
            "kc": Table(entries.kcs),
            "kcs": Table(log.kcs.values),
            "unit and kc": Table(needs.values),
            "step": Table([(*problem, step) for problem, step in steps.values]),
        }
        self.totals: Counter[tuple[object, ...]] = Counter()
        seconds = np.full(log.servings, np.nan) if log.seconds is None else log.seconds
        self.timed, self.milliseconds = np.isfinite(seconds), np.round(np.nan_to_num(seconds) * 1e3)

        # A visit is all that one student did in one unit.
        self.visitor, self.visited, visit = pairs(log.student.codes, units.codes)
        self.last_row = np.zeros(len(self.visitor), np.int32)
        np.maximum.at(self.last_row, visit, np.arange(len(log), dtype=np.int32))
        self.exit_kc, self.exit_visit, _ = pairs(entries.kc, visit[entries.row])
        self.exit_entry = entries.latest(
            self.exit_kc, self.last_row[self.exit_visit], inclusive=True
        )

    def count_sizes(self) -> None:
        log, entries, kcs, steps = self.log, self.entries, self.tables["kc"], self.tables["step"]
        self._count_servings("problems", np.ones(log.servings, bool), time="seconds")
        self._count_answers("", np.ones(len(log), bool))
        self.tables["unit"].count("students", self.visited)
        kcs.count("multi_kc_errors", entries.kc[shared_errors(log)[entries.row]])
        self.totals["partly right",] = int((log.correct & (log.credit < 1)).sum())
        steps.count("steps", self.step_key)
        steps.count("errors", self.step_key, ~log.correct[self.shared])

    def count_skippable(self, skippable: Flags, caused: Flags) -> None:
        self._count_servings("skippable", skippable, "skippable_seconds")
        self._count_answers("skippable_", skippable[self.log.serving])
        both = skippable & caused
        self._count_rows("skippable_blame_caused", self.servings.first_row[both])
        self.totals["skippable_blame_caused", "steps"] = int(both[self.log.serving].sum())
        others = (skippable & ~caused)[self.log.serving]
        self.tables["kcs"].count("skippable_steps", self.log.kcs.codes[others])

    def count_gaps(self, replay: Replay) -> None:
        gaps = Gaps.of(replay, self.keys["unit"].codes)
        for kind, chosen in gaps.kinds.items():
            self._count_rows(kind, gaps.row[chosen])
            self.tables["kc"].count(kind, gaps.kc[chosen])
        self.totals["stuck", "steps"], stuck = gaps.rows_stuck, gaps.kinds["stuck"]
        students = self.log.student.take(gaps.row[stuck]).tolist()
        kcs = Coded(gaps.kc[stuck], self.entries.kcs).tolist()
        columns = {"steps": gaps.attempts, "correct": gaps.correct, "steps_stuck": gaps.steps_stuck}
        self.tables["stuck"] = Table(
            list(zip(students, kcs, strict=True)),
            {name: column[stuck] for name, column in columns.items()},
        )

    def count_after_mastery(self, replay: Replay) -> None:
        """The answers to steps that came with all their KCs mastered."""
        log, entries = self.log, self.entries
        after = entries.on_all(replay.mastered_at(entries.previous, entries.kc))
        for column, rows in {"steps": after, "errors": after & ~log.correct}.items():
            self.tables["kc"].count(f"{column}_after_mastery", entries.kc[rows[entries.row]])
            self.tables["kcs"].count(f"{column}_after_mastery", log.kcs.codes[rows])

    def count_rule(self, name: str, replay: Replay, unnecessary: Flags) -> None:
        self._count_servings(f"unnecessary_{name}", unnecessary, f"unnecessary_{name}_seconds")
        lost = relapses(replay)
        self._count_rows(f"relapses_{name}", self.entries.row[lost])
        self.tables["kc"].count(f"relapses_{name}", self.entries.kc[lost])
        self.tables["step"].count(f"relapses_{name}", self._steps(self.entries.row[lost]))

    def count_exits(self, name: str, replay: Replay) -> None:
        """Who left a unit without mastering a KC that they had practised there."""
        left = ~replay.mastered_at(self.exit_entry, self.exit_kc)
        visits, _ = distinct(self.exit_visit[left])
        column = f"left_unmastered_{name}"
        self.tables["student"].count(column, self.visitor[visits])
        self.tables["unit"].count(column, self.visited[visits])
        kcs, _, _ = pairs(self.exit_kc[left], self.visitor[self.exit_visit[left]])
        self.tables["kc"].count(column, kcs)
        next_student = np.r_[self.log.student.codes, -1][self.last_row[visits] + 1]
        moved_on = self.visitor[visits][next_student == self.visitor[visits]]
        self.totals["moved_on_unmastered", name] = len(distinct(moved_on)[0])

    def count_blame(self, caused: Flags, standard: Replay, conjunctive: Replay) -> None:
        """Charge each blame-caused serving to the KCs held back, and the errors that did it."""
        servings, entries = self.servings, self.entries
        self._count_servings("blame_caused", caused, "blame_caused_seconds")
        blamed = caused[servings.serving] & servings.unmet(standard)
        self._count_needs("wrongly_blamed", blamed)

        # The rules only part at a shared error, so each KC held back has one in its past.
        errors = shared_errors(self.log)[entries.row]
        at = np.arange(len(entries), dtype=np.int32)
        last_error = np.empty(len(entries), np.int32)
        latest = np.maximum.accumulate(at * errors[entries.by_cell])
        last_error[entries.by_cell] = entries.by_cell[latest]
        culprits = self._steps(entries.row[last_error[servings.entry[blamed]]])
        self.tables["step"].count("blame_caused", pairs(culprits, servings.serving[blamed])[0])

        known, starts = conjunctive.before, entries.starts[:-1]
        weakest = errors & (known == np.minimum.reduceat(known, starts)[entries.row])
        alone = np.add.reduceat(weakest, starts) == 1
        self.tables["kc"].count("weakest_in_errors", entries.kc[weakest & alone[entries.row]])

    def count_variant(self, variant: object, unnecessary: dict[str, Flags]) -> None:
        self.totals[variant, "blame_caused"] = int(blame_caused(unnecessary).sum())
        for name, flags in unnecessary.items():
            self.totals[variant, "unnecessary", name] = int(flags.sum())

    def _steps(self, rows: Codes) -> Codes:
        return self.step_key[np.searchsorted(self.shared, rows)]

    def _count_rows(self, column: str, rows: Codes | Flags, amounts: object = None) -> None:
        for by, keys in self.keys.items():
            self.tables[by].count(column, keys.codes[rows], amounts)

    def _count_answers(self, prefix: str, chosen: Flags) -> None:
        for column, rows in {"steps": chosen, "correct": chosen & self.log.correct}.items():
            self._count_rows(prefix + column, rows)
            self.tables["kc"].count(prefix + column, self.entries.kc[rows[self.entries.row]])

    def _count_servings(self, column: str, chosen: Flags, time: str) -> None:
        first_rows = self.servings.first_row[chosen]
        self._count_rows(column, first_rows)
        self._count_rows(time, first_rows, self.milliseconds[chosen])
        self._count_needs(column, chosen[self.servings.serving])
        outcomes = self.log.correct[chosen[self.log.serving]]
        self.totals[column, "steps"] = len(outcomes)
        self.totals[column, "correct"] = int(outcomes.sum())
        self.totals[column, "timed"] = int(self.timed[chosen].sum())

    def _count_needs(self, column: str, chosen: Flags) -> None:
        self.tables["kc"].count(column, self.servings.kc[chosen])
        self.tables["unit and kc"].count(column, self.need_key[chosen])
