"""Counting a log shard by shard, in tables that add up to those of the whole log."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from ckt_engine.audit.judges import Account, Judges, accounts
from ckt_engine.audit.practice import Gaps, Servings, Traced, blame_caused, relapses, shared_errors
from ckt_engine.audit.ranking import Ranking
from ckt_engine.log import Coded, Log
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import Codes, Flags, distinct, pairs
from ckt_engine.replay import Replay
from ckt_engine.rules import Conjunctive

OTHER_THRESHOLDS = (0.90, 0.95, 0.98)
MOST_STUCK_PAIRS = 10_000
_MOST_UNMERGED = 16


@attrs.frozen(eq=False)
class Table:
    """Whole numbers only, time included, so that sums do not depend on how a log was divided."""

    keys: Sequence[Any] = ()
    columns: dict[str, Codes] = attrs.Factory(dict)

    @classmethod
    def of(cls, rows: Mapping[Any, Mapping[str, Any]]) -> Self:
        names = next(iter(rows.values()), ())
        return cls(
            [*rows], {name: np.array([row[name] for row in rows.values()]) for name in names}
        )

    @classmethod
    def merged(cls, tables: Sequence[Self]) -> Self:
        """The sum of the tables, sorted by key."""
        keys = Coded.of(key for table in tables for key in table.keys)
        order = sorted(range(len(keys.values)), key=keys.values.__getitem__)
        merged = cls([keys.values[at] for at in order])
        rows = np.argsort(np.array(order, int))[keys.codes]
        for column in tables[0].columns:
            merged.count(column, rows, np.concatenate([table.columns[column] for table in tables]))
        return merged

    def count(self, column: str, keys: Codes, amounts: Any = None) -> None:
        """Add a column: for each key, its number of rows or the sum of their amounts."""
        self.columns[column] = np.bincount(keys, amounts, len(self.keys)).astype(np.int64)

    def take(self, rows: Codes) -> Self:
        keys = [self.keys[row] for row in rows.tolist()]
        return type(self)(keys, {name: values[rows] for name, values in self.columns.items()})

    def rows(self) -> dict[Any, dict[str, int]]:
        values = zip(*(column.tolist() for column in self.columns.values()), strict=True)
        rows = (dict(zip(self.columns, row, strict=True)) for row in values)
        return dict(zip(self.keys, rows, strict=True))


class Tally(NamedTuple):
    """All that an audit counts. Times are in milliseconds.

    Attributes:
        kinds: The totals for each kind of serving: `problems` for all, `skippable`, and so on.
        members, stuck: By (group, student), and by (student, KC).
        textbook: By rule, without the safeguards.
    """

    kcs: Table
    unit_kcs: Table
    steps: Table
    stuck: Table
    kinds: Table
    thresholds: Table
    textbook: Table
    selectors: Table
    students: Table
    problems: Table
    units: Table
    main_kcs: Table
    groups: Table = Table()
    members: Table = Table()

    @classmethod
    def merged(cls, tallies: Iterable[Self]) -> Self:
        """Only a few are held at a time, since each can have a row for every step of a course."""
        held: list[Self] = []
        for one in tallies:
            held = [*held, one] if len(held) < _MOST_UNMERGED else [cls.merged(held), one]
        whole = cls._make(map(Table.merged, zip(*held, strict=True)))
        stuck = whole.stuck.columns
        worst_first = np.lexsort([stuck["correct"] / stuck["steps"], -stuck["steps_stuck"]])
        return whole._replace(stuck=whole.stuck.take(worst_first[:MOST_STUCK_PAIRS]))


@attrs.frozen(eq=False)
class Job:
    """What each shard is counted under. `kcs` has every KC that the ranking may read."""

    model: Model
    rules: Mapping[str, Account]
    judges: Judges
    kcs: list[str]
    ranking: Ranking
    by: str | None

    def tallies(self, log: Log) -> list[Tally]:
        return [self._tally(part, judge) for part, judge in self.judges.divide(log)]

    def _tally(self, log: Log, judge: Model | None) -> Tally:
        servings = Servings.of(log, self.model, self.kcs)
        counting, own = _Counting(servings, self.by), servings.traced(self.rules)
        for name, unnecessary in own.unnecessary().items():
            counting.count_rule(name, own.replays[name], unnecessary)
        counting.count_blame(own)
        thresholds = self._thresholds(own)
        selectors = Table.of(self.ranking.counts(servings, own.replays))
        counting.count_after_mastery(own.replays["conjunctive"])
        del own  # The replays take most of the memory.

        judged = servings.planned.replay(judge or self.model, Conjunctive())
        stuck = counting.count_gaps(judged)
        if judge is not None:
            skippable, caused = servings.skippable(judged), np.zeros(log.servings, bool)
            if len(counting.shared) and skippable.any():  # Otherwise the rules cannot part here.
                standard = servings.traced({"standard": accounts(judge)["standard"]}).unnecessary()
                fair = servings.unnecessary(judged.by_known())
                caused = blame_caused({**standard, "conjunctive": fair})
            counting.count_servings("skippable", skippable, answers="skippable_")
            counting.count_servings("skippable_blame_caused", skippable & caused)
        del judged

        tables = counting.kcs, counting.unit_kcs, counting.steps, stuck, Table.of(counting.kinds)
        return Tally(*tables, thresholds, self._textbook(servings), selectors, **counting.by_row)

    def _thresholds(self, own: Traced) -> Table:
        reachable = {value for value in OTHER_THRESHOLDS if value <= 1 - self.model.margin}
        rows = {}
        for value in reachable | {self.model.threshold}:
            unnecessary = own.unnecessary(value)
            rows[value] = {f"unnecessary_{name}": one.sum() for name, one in unnecessary.items()}
            rows[value]["blame_caused"] = blame_caused(unnecessary).sum()
        return Table.of(rows)

    def _textbook(self, servings: Servings) -> Table:
        unnecessary, rows = {}, {}
        for name, (model, rule) in self.rules.items():
            replay = servings.planned.replay(model.textbook(), rule)
            unnecessary[name] = servings.unnecessary(replay)
            rows[name] = {"unnecessary": unnecessary[name].sum(), "relapses": len(relapses(replay))}
        caused = blame_caused(unnecessary).sum()
        return Table.of({name: row | {"blame_caused": caused} for name, row in rows.items()})


class _Counting:
    """One shard's tables, while they gain their columns."""

    def __init__(self, servings: Servings, by: str | None) -> None:
        self.servings = servings
        self.log = log = servings.planned.log
        self.entries = entries = servings.planned.entries
        problems = log.problem.map(lambda problem: (problem.unit or "", problem.name))
        self.unit = log.problem.map(lambda problem: problem.unit or "")
        keys: dict[str, Coded[Any]] = {
            "students": log.student,
            "problems": problems,
            "units": self.unit,
            "main_kcs": Coded(servings.main_kc[log.serving], entries.kcs),
        }
        if by is not None:
            keys |= {"groups": log.tag(by), "members": log.tag(by).beside(log.student)}
        self.row_keys = {name: column.codes for name, column in keys.items()}
        self.by_row = {name: Table(column.values) for name, column in keys.items()}
        self.students, self.units = self.by_row["students"], self.by_row["units"]

        need_unit = Coded(self.unit.codes[servings.first_row][servings.serving], self.unit.values)
        needs = need_unit.beside(Coded(servings.kc, entries.kcs))
        self.kcs = Table(entries.kcs)
        self.unit_kcs, self.need_key = Table(needs.values), needs.codes
        self.shared = np.flatnonzero(log.widths > 1)
        steps = problems.take(self.shared).beside(log.step.take(self.shared))
        self.steps = Table([(*problem, step) for problem, step in steps.values])
        self.step_key = steps.codes
        self.kinds: dict[str, dict[str, int]] = {}

        # A visit is all that one student did in one unit.
        self.visitor, self.visited, visit = pairs(log.student.codes, self.unit.codes)
        self.last_row = np.zeros(len(self.visitor), np.int32)
        np.maximum.at(self.last_row, visit, np.arange(len(log), dtype=np.int32))
        self.exit_kc, self.exit_visit, _ = pairs(entries.kc, visit[entries.row])
        self.exit = entries.latest(self.exit_kc, self.last_row[self.exit_visit], inclusive=True)

        self.count_servings("problems", np.ones(log.servings, bool), answers="")
        self.units.count("students", self.visited)
        self.kcs.count("multi_kc_errors", entries.kc[shared_errors(log)[entries.row]])
        self.steps.count("steps", self.step_key)
        self.steps.count("errors", self.step_key, ~log.correct[self.shared])

    def count_servings(self, kind: str, chosen: Flags, answers: str | None = None) -> None:
        """The servings of one kind and their time. `answers` is a prefix to count theirs under."""
        log, entries, first_rows = self.log, self.entries, self.servings.first_row[chosen]
        seconds = self.servings.seconds[chosen]
        milliseconds, rows = np.round(np.nan_to_num(seconds) * 1e3), chosen[log.serving]
        self._count_rows(kind, first_rows)
        self._count_rows(f"{kind}_seconds".removeprefix("problems_"), first_rows, milliseconds)
        self._count_needs(kind, chosen[self.servings.serving])
        outcomes = {"steps": rows, "correct": rows & log.correct}
        for column, flags in outcomes.items() if answers is not None else ():
            self._count_rows(f"{answers}{column}", flags)
            self.kcs.count(f"{answers}{column}", entries.kc[flags[entries.row]])
        totals = outcomes | {
            "problems": chosen,
            "partly_right": outcomes["correct"] & (log.credit < 1),
            "timed": np.isfinite(seconds),
            "instant": seconds == 0,
        }
        self.kinds[kind] = {column: int(np.count_nonzero(one)) for column, one in totals.items()}
        self.kinds[kind]["milliseconds"] = int(milliseconds.sum())

    def count_rule(self, name: str, replay: Replay, unnecessary: Flags) -> None:
        """A rule's own account: needless servings, relapses, and units left with KCs unmastered."""
        self.count_servings(f"unnecessary_{name}", unnecessary)
        lost, column = relapses(replay), f"relapses_{name}"
        self._count_rows(column, self.entries.row[lost])
        self.kcs.count(column, self.entries.kc[lost])
        self.steps.count(column, self._steps(self.entries.row[lost]))

        left, column = ~replay.mastered_at(self.exit, self.exit_kc), f"left_unmastered_{name}"
        visits, _ = distinct(self.exit_visit[left])
        students = self.visitor[visits]
        self.students.count(column, students)
        self.units.count(column, self.visited[visits])
        self.kcs.count(column, pairs(self.exit_kc[left], self.visitor[self.exit_visit[left]])[0])
        next_student = np.r_[self.log.student.codes, -1][self.last_row[visits] + 1]
        self.students.count(f"moved_on_unmastered_{name}", students[next_student == students])

    def count_blame(self, own: Traced) -> None:
        """Charge each blame-caused serving to the KCs held back, and the errors that did it."""
        servings, entries, caused = self.servings, self.entries, blame_caused(own.unnecessary())
        self.count_servings("blame_caused", caused)
        blamed = servings.held_back(caused, own.replays["standard"])
        self._count_needs("wrongly_blamed", blamed)

        # The rules only part at a shared error, so each KC held back has one in its past.
        errors = shared_errors(self.log)[entries.row]
        last_error = np.empty(len(entries), np.int32)
        latest = np.maximum.accumulate(np.arange(len(entries)) * errors[entries.by_cell])
        last_error[entries.by_cell] = entries.by_cell[latest]
        culprits = self._steps(entries.row[last_error[servings.entry[blamed]]])
        self.steps.count("blame_caused", pairs(culprits, servings.serving[blamed])[0])

        known, starts = own.replays["conjunctive"].before, entries.starts[:-1]
        weakest = errors & (known == np.minimum.reduceat(known, starts)[entries.row])
        alone = np.add.reduceat(weakest, starts) == 1
        self.kcs.count("weakest_in_errors", entries.kc[weakest & alone[entries.row]])

    def count_after_mastery(self, replay: Replay) -> None:
        """The answers to steps that came with all their KCs mastered."""
        entries = self.entries
        after = entries.on_all(replay.mastered_at(entries.previous, entries.kc))
        for column, rows in {"steps": after, "errors": after & ~self.log.correct}.items():
            self.kcs.count(f"{column}_after_mastery", entries.kc[rows[entries.row]])

    def count_gaps(self, replay: Replay) -> Table:
        """Count the KCs left unmastered, and give the table of the stuck pairs."""
        gaps = Gaps.of(replay, self.unit.codes)
        stuck = gaps.steps_stuck > 0
        kinds = {"under_practised": ~stuck & gaps.moved_on, "unfinished": ~stuck & ~gaps.moved_on}
        for kind, chosen in {"stuck": stuck, **kinds}.items():
            self._count_rows(kind, gaps.row[chosen])
            self.kcs.count(kind, gaps.kc[chosen])
        self.kcs.count("steps_stuck", gaps.kc, gaps.steps_stuck)
        keys = self.log.student.take(gaps.row).beside(Coded(gaps.kc, self.entries.kcs))
        columns = {"steps": gaps.steps, "correct": gaps.correct, "steps_stuck": gaps.steps_stuck}
        return Table(keys.tolist(), columns).take(np.flatnonzero(stuck))

    def _steps(self, rows: Codes) -> Codes:
        return self.step_key[np.searchsorted(self.shared, rows)]

    def _count_rows(self, column: str, rows: Codes | Flags, amounts: object = None) -> None:
        for name, table in self.by_row.items():
            table.count(column, self.row_keys[name][rows], amounts)

    def _count_needs(self, column: str, chosen: Codes | Flags) -> None:
        self.kcs.count(column, self.servings.kc[chosen])
        self.unit_kcs.count(column, self.need_key[chosen])
