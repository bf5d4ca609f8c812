"""Counting one shard of a log: by student, KC, problem, step and unit."""

from collections import Counter
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from ckt_engine.audit.ranking import Catalogue, rank
from ckt_engine.audit.servings import Servings, blame_caused, relapses, shared_errors
from ckt_engine.audit.table import Table
from ckt_engine.log import Coded, Log
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import Codes, Flags, distinct, pairs
from ckt_engine.replay import Replay
from ckt_engine.rules import Rule

OTHER_THRESHOLDS = (0.90, 0.95, 0.98)


@attrs.frozen(eq=False)
class Tally:
    """Tables by what they count over, and totals that belong to no table."""

    tables: dict[str, Table]
    totals: Counter[tuple[object, ...]]

    @classmethod
    def merged(cls, parts: Sequence["Tally"]) -> "Tally":
        tables = {by: Table.merged([part.tables[by] for part in parts]) for by in parts[0].tables}
        return cls(tables, sum((part.totals for part in parts), Counter()))


def thresholds(model: Model) -> list[float]:
    reachable = {value for value in OTHER_THRESHOLDS if value <= 1 - model.margin}
    return sorted(reachable | {model.threshold})


def tally(log: Log, model: Model, rules: Mapping[str, Rule], catalogue: Catalogue) -> Tally | None:
    if not len(log):
        return None
    counter = _Counter(Servings.of(log, model, catalogue.kcs))
    planned, servings = counter.servings.planned, counter.servings
    replays = {name: planned.replay(model, rule) for name, rule in rules.items()}
    unnecessary = {name: servings.unnecessary(replay) for name, replay in replays.items()}

    counter.count_sizes()
    for name, replay in replays.items():
        counter.count_rule(name, replay, unnecessary[name])
        counter.count_exits(name, replay)
    counter.count_blame(blame_caused(unnecessary), replays["standard"])
    for threshold in thresholds(model):
        counter.count_variant(threshold, replays, threshold)
    counter.totals.update(rank(servings, replays, catalogue))
    textbook = model.textbook()
    replays = {name: planned.replay(textbook, rule) for name, rule in rules.items()}
    counter.count_variant("textbook", replays)
    for name, replay in replays.items():
        counter.totals["textbook", "relapses", name] = len(relapses(planned, replay))
    return Tally(counter.tables, counter.totals)


class _Counter:
    def __init__(self, servings: Servings) -> None:
        self.servings = servings
        self.log = log = servings.planned.log
        self.entries = entries = servings.planned.entries
        units = Coded.of(problem.unit or "" for problem in log.problem.values)
        problems = [(problem.unit or "", problem.name) for problem in log.problem.values]
        self.keys = {
            "student": log.student.codes,
            "problem": log.problem.codes,
            "unit": units.codes[log.problem.codes],
        }
        self.shared = np.flatnonzero(log.widths > 1)
        problem, step, self.step_key = pairs(
            log.problem.codes[self.shared], log.step.codes[self.shared]
        )
        steps = zip(problem.tolist(), Coded(step, log.step.values).tolist(), strict=True)
        need_unit = self.keys["unit"][servings.first_row][servings.serving]
        unit, kc, self.need_key = pairs(need_unit, servings.kc)
        names = Coded(unit, units.values).tolist(), Coded(kc, entries.kcs).tolist()
        self.tables = {
            "student": Table(log.student.values),
            "problem": Table(problems),
            "unit": Table(units.values),
            "kc": Table(entries.kcs),
            "unit and kc": Table(list(zip(*names, strict=True))),
            "step": Table([(*problems[problem], step) for problem, step in steps]),
        }
        self.totals: Counter[tuple[object, ...]] = Counter()
        seconds = np.full(log.servings, np.nan) if log.seconds is None else log.seconds
        self.totals["timed",] = int(np.isfinite(seconds).sum())
        self.milliseconds = np.round(np.nan_to_num(seconds) * 1000)

        # A visit is all that one student did in one unit.
        self.visitor, self.visited, visit = pairs(log.student.codes, self.keys["unit"])
        self.last_row = np.zeros(len(self.visitor), np.int32)
        np.maximum.at(self.last_row, visit, np.arange(len(log), dtype=np.int32))
        self.exit_kc, self.exit_visit, _ = pairs(entries.kc, visit[entries.row])
        self.exit_entry = entries.latest(
            self.exit_kc, self.last_row[self.exit_visit], inclusive=True
        )

    def count_sizes(self) -> None:
        self._count_rows("steps", slice(None))
        self._count_servings("problems", np.ones(self.log.servings, bool), time="seconds")
        self.tables["unit"].count("students", self.visited)
        self.tables["kc"].count("steps", self.entries.kc)
        self.tables["kc"].count(
            "multi_kc_errors", self.entries.kc, shared_errors(self.servings.planned)
        )
        self.tables["step"].count("steps", self.step_key)
        self.tables["step"].count("errors", self.step_key, ~self.log.correct[self.shared])
        self.totals["correct",] = int(self.log.correct.sum())

    def count_rule(self, name: str, replay: Replay, unnecessary: Flags) -> None:
        self._count_servings(f"unnecessary_{name}", unnecessary, f"unnecessary_{name}_seconds")
        outcomes = self.log.correct[unnecessary[self.log.serving]]
        self.totals["unnecessary_steps", name] = len(outcomes)
        self.totals["unnecessary_correct", name] = int(outcomes.sum())
        lost = relapses(self.servings.planned, replay)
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
        next_student = np.concatenate([self.log.student.codes, [-1]])[self.last_row[visits] + 1]
        moved_on = self.visitor[visits][next_student == self.visitor[visits]]
        self.totals["moved_on_unmastered", name] = len(distinct(moved_on)[0])

    def count_blame(self, caused: Flags, standard: Replay) -> None:
        """Charge each blame-caused serving to the KCs held back, and the errors that did it."""
        servings, entries = self.servings, self.entries
        self._count_servings("blame_caused", caused, "blame_caused_seconds")
        blamed = caused[servings.serving] & servings.unmet(standard)
        self._count_needs("wrongly_blamed", blamed)
        outcomes = self.log.correct[caused[self.log.serving]]
        self.totals["blame_caused_steps",] = len(outcomes)
        self.totals["blame_caused_correct",] = int(outcomes.sum())

        # The rules only part at a shared error, so each KC held back has one in its past.
        at = np.arange(len(entries), dtype=np.int32)
        in_cell_order = shared_errors(servings.planned)[entries.by_cell]
        last_error = np.empty(len(entries), np.int32)
        last_error[entries.by_cell] = entries.by_cell[np.maximum.accumulate(at * in_cell_order)]
        culprits = self._steps(entries.row[last_error[servings.entry[blamed]]])
        self.tables["step"].count("blame_caused", pairs(culprits, servings.serving[blamed])[0])

    def count_variant(
        self, variant: object, replays: Mapping[str, Replay], threshold: float | None = None
    ) -> None:
        found = {name: self.servings.unnecessary(r, threshold) for name, r in replays.items()}
        self.totals[variant, "blame_caused"] = int(blame_caused(found).sum())
        for name, unnecessary in found.items():
            self.totals[variant, "unnecessary", name] = int(unnecessary.sum())

    def _steps(self, rows: Codes) -> Codes:
        return self.step_key[np.searchsorted(self.shared, rows)]

    def _count_rows(self, column: str, rows: Codes | slice, amounts: object = None) -> None:
        for by, keys in self.keys.items():
            self.tables[by].count(column, keys[rows], amounts)

    def _count_servings(self, column: str, chosen: Flags, time: str) -> None:
        servings = self.servings
        self._count_rows(column, servings.first_row[chosen])
        self._count_rows(time, servings.first_row[chosen], self.milliseconds[chosen])
        self._count_needs(column, chosen[servings.serving])

    def _count_needs(self, column: str, chosen: Flags) -> None:
        self.tables["kc"].count(column, self.servings.kc[chosen])
        self.tables["unit and kc"].count(column, self.need_key[chosen])
