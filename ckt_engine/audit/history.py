"""One student's history, problem by problem, under each rule."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Self

import attrs
import numpy as np

from ckt_engine.audit.basis import Basis
from ckt_engine.audit.servings import Servings, blame_caused
from ckt_engine.errors import UnknownIdError, counted, shown
from ckt_engine.log import Log
from ckt_engine.log.shards import Shards, sharded
from ckt_engine.model import Model
from ckt_engine.notebook import notebook_html
from ckt_engine.numeric.arrays import Flags
from ckt_engine.replay import Replay
from ckt_engine.rules import Conjunctive, Rule


@attrs.frozen
class Answer:
    step: str
    correct: bool
    kcs: tuple[str, ...]


@attrs.frozen
class Movement:
    """One KC under one rule, from just before a serving's first step to just after its last."""

    before: float
    after: float
    mastered_before: bool
    mastered_after: bool


@attrs.frozen
class Served:
    """One serving. `kcs` maps each of its KCs, then each rule, to its movement.

    `skippable` is None where nothing can be confirmed.
    """

    problem: str
    unit: str | None
    seconds: float | None
    answers: list[Answer] = attrs.Factory(list)
    kcs: dict[str, dict[str, Movement]] = attrs.Factory(dict)
    unnecessary: dict[str, bool] = attrs.Factory(dict)
    blame_caused: bool = False
    skippable: bool | None = None


@attrs.frozen
class History:
    student: str
    threshold: float
    servings: list[Served]

    @property
    def summary(self) -> str:
        unnecessary = sum(served.unnecessary["conjunctive"] for served in self.servings)
        caused = sum(served.blame_caused for served in self.servings)
        had = f"{self.student} had {counted(len(self.servings), 'problem')}"
        if self.servings[0].skippable is not None:
            had += (
                f", of which {sum(bool(one.skippable) for one in self.servings):,} were skippable"
            )
        return (
            f"{had}. By the model's own account {unnecessary:,} went to skills already mastered, "
            f"{caused:,} of them through equal blame."
        )

    def records(self) -> list[dict[str, Any]]:
        """A plain record for each serving and KC, with the KC's values under each rule."""
        return [
            {"number": number, "unit": served.unit, "problem": served.problem, "kc": kc}
            | {
                outcome: sum(one.correct == correct for one in served.answers if kc in one.kcs)
                for outcome, correct in (("right", True), ("wrong", False))
            }
            | {f"before_{rule}": change.before for rule, change in changes.items()}
            | {f"after_{rule}": change.after for rule, change in changes.items()}
            | {f"unnecessary_{rule}": flag for rule, flag in served.unnecessary.items()}
            | {"blame_caused": served.blame_caused, "skippable": served.skippable}
            for number, served in enumerate(self.servings, 1)
            for kc, changes in served.kcs.items()
        ]

    def to_dict(self) -> dict[str, Any]:
        return attrs.asdict(self)

    def _repr_html_(self) -> str:
        return notebook_html([self.summary], {"records()": self.records()})


@attrs.frozen(eq=False)
class Traced:
    """One student's servings under each rule, and which were unnecessary or skippable."""

    servings: Servings
    replays: dict[str, Replay]
    unnecessary: dict[str, Flags]
    skippable: Flags | None

    @classmethod
    def of(cls, own: Log, basis: Basis, rules: Iterable[Rule] = ()) -> Self:
        [(log, judge)] = basis.judges.divide(own)
        servings = Servings.of(log, basis.model)
        planned = servings.planned
        replays = {
            name: planned.replay(*account).by_known()
            for name, account in basis.accounts(rules).items()
        }
        unnecessary = {name: servings.unnecessary(replay) for name, replay in replays.items()}
        skippable = servings.skippable(planned.replay(judge, Conjunctive())) if judge else None
        return cls(servings, replays, unnecessary, skippable)


def history(
    log: Log | Shards[Log], model: Model | Basis | None, student: str, *, rules: Iterable[Rule] = ()
) -> History:
    """The student's servings in order, marked as the audit under that `model` counts them."""
    rules = list(rules)
    basis = Basis.of(log, model, rules)
    traced = Traced.of(own_logs(log, basis.model, [student])[0], basis, rules)
    served, order = _served(traced), np.argsort(traced.servings.first_row)
    return History(student, basis.model.threshold, [served[at] for at in order])


def own_logs(log: Log | Shards[Log], model: Model, students: Sequence[str]) -> list[Log]:
    """Each student's rows as a log of their own, from one pass over the shards."""
    gathered = sharded(log, model)[0].gather(partial(_own_rows, students=frozenset(students)))
    found = {student: own for part in gathered for student, own in part.items()}
    for student in students:
        if student not in found:
            raise UnknownIdError(
                f"the log has no first attempt with a KC by student {shown(student)}; "
                "ids are case-sensitive"
            )
    return [found[student] for student in students]


def _own_rows(log: Log, students: frozenset[str]) -> dict[str, Log]:
    codes = enumerate(log.student.values)
    return {name: log.take(log.student.codes == code) for code, name in codes if name in students}


def _served(traced: Traced) -> list[Served]:
    servings, unnecessary = traced.servings, traced.unnecessary
    log, entries = servings.planned.log, servings.planned.entries
    caused = blame_caused(unnecessary)
    seconds = np.full(log.servings, np.nan) if log.seconds is None else log.seconds
    served = [
        Served(
            *log.problem[row],
            seconds=None if np.isnan(seconds[at]) else float(seconds[at]),
            unnecessary={name: bool(flags[at]) for name, flags in unnecessary.items()},
            blame_caused=bool(caused[at]),
            skippable=None if traced.skippable is None else bool(traced.skippable[at]),
        )
        for at, row in enumerate(servings.first_row)
    ]
    last_row = np.zeros(log.servings, np.int32)
    for row, at in enumerate(log.serving):
        served[at].answers.append(Answer(log.step[row], bool(log.correct[row]), log.kcs[row]))
        last_row[at] = row

    kc, first_rows = servings.kc, servings.first_row[servings.serving]
    ends = servings.entry, entries.latest(kc, last_row[servings.serving], inclusive=True)
    for name, replay in traced.replays.items():
        known = replay.kc_at(kc, first_rows).known.tolist(), replay.known_at(ends[1], kc).tolist()
        mastered = [replay.mastered_at(entry, kc).tolist() for entry in ends]
        for at, code, change in zip(
            servings.serving, kc, map(Movement, *known, *mastered), strict=True
        ):
            served[at].kcs.setdefault(entries.kcs[code], {})[name] = change
    return served
