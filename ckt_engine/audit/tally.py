"""One shard's counts, and their sum over a log."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Self

import attrs
import numpy as np

from ckt_engine.audit.basis import Account, Judges
from ckt_engine.audit.counting import Counting
from ckt_engine.audit.ranking import Ranking
from ckt_engine.audit.servings import Servings, blame_caused, relapses
from ckt_engine.audit.table import Table
from ckt_engine.log import Log
from ckt_engine.model import Model
from ckt_engine.rules import Conjunctive

OTHER_THRESHOLDS = (0.90, 0.95, 0.98)
MOST_STUCK_PAIRS = 10_000
_MOST_UNMERGED = 16


@attrs.frozen(eq=False)
class Tally:
    """Tables by what they count over, and totals that belong to no table."""

    tables: dict[str, Table]
    totals: Counter[tuple[object, ...]]

    @classmethod
    def merged(cls, tallies: Iterable[Self]) -> Self:
        """Only a few are held at a time, since each can have a row for every step of a course."""
        held: list[Self] = []
        for one in tallies:
            held = [*held, one] if len(held) < _MOST_UNMERGED else [cls.merged(held), one]
        tables = {by: Table.merged([one.tables[by] for one in held]) for by in held[0].tables}
        stuck = tables["stuck"].columns
        worst_first = np.lexsort([stuck["correct"] / stuck["steps"], -stuck["steps_stuck"]])
        tables["stuck"] = tables["stuck"].take(worst_first[:MOST_STUCK_PAIRS])
        return cls(tables, sum((one.totals for one in held), Counter()))


@attrs.frozen(eq=False)
class Job:
    """What each shard is counted under."""

    rules: Mapping[str, Account]
    judges: Judges
    kcs: list[str]
    ranking: Ranking
    by: str | None

    @property
    def model(self) -> Model:
        return self.rules["conjunctive"].model

    @property
    def thresholds(self) -> list[float]:
        reachable = {value for value in OTHER_THRESHOLDS if value <= 1 - self.model.margin}
        return sorted(reachable | {self.model.threshold})

    def tallies(self, log: Log) -> list[Tally]:
        return [self._tally(part, judge) for part, judge in self.judges.divide(log)]

    def _tally(self, log: Log, judge: Model | None) -> Tally:
        servings = Servings.of(log, self.model, self.kcs)
        planned, counting = servings.planned, Counting(servings, self.by)
        replays = {
            name: planned.replay(*account).by_known() for name, account in self.rules.items()
        }
        proven = {name: servings.proven(replay) for name, replay in replays.items()}
        unnecessary = {name: least >= self.model.threshold for name, least in proven.items()}
        caused = blame_caused(unnecessary)

        counting.count_sizes()
        for name, replay in replays.items():
            counting.count_rule(name, replay, unnecessary[name])
            counting.count_exits(name, replay)
        counting.count_blame(caused, replays["standard"], replays["conjunctive"])
        counting.count_after_mastery(replays["conjunctive"])
        for threshold in self.thresholds:
            counting.count_variant(threshold, {name: p >= threshold for name, p in proven.items()})
        counting.totals.update(self.ranking.counts(servings, replays))

        judged = replays["conjunctive"] if judge is None else planned.replay(judge, Conjunctive())
        counting.count_gaps(judged)
        if judge is not None:
            counting.count_skippable(servings.skippable(judged), caused)
        del judged, replays

        for name, (model, rule) in self.rules.items():
            replay = planned.replay(model.textbook(), rule)
            unnecessary[name] = servings.unnecessary(replay)
            counting.totals["textbook", "relapses", name] = len(relapses(replay))
        counting.count_variant("textbook", unnecessary)
        return Tally(counting.tables, counting.totals)
