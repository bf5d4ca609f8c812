"""One student's work, problem by problem: whole, or a stretch of it that is ready to be drawn."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any, Self

import attrs
import numpy as np

from ckt_engine.audit.judges import Basis, accounts, rows_of
from ckt_engine.audit.practice import Servings, Traced, blame_caused
from ckt_engine.errors import UnknownIdError, counted, shown
from ckt_engine.log import Log
from ckt_engine.log.shards import Shards, sharded
from ckt_engine.model import Model
from ckt_engine.notebook import notebook_html
from ckt_engine.numeric.arrays import Codes, Flags
from ckt_engine.replay import Replay
from ckt_engine.rules import Conjunctive, Rule

PROBLEMS, KCS = 40, 7
"""The most that a timeline shows."""
_LEAD_IN = 5  # Problems kept before the worst stretch, for the errors that led to it.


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

    Attributes:
        judged: Each KC's movement under the model that judges what is skippable and who is stuck.
        skippable: None where nothing can be confirmed.
        stuck: Its KCs on which the student was stuck afterwards.
    """

    problem: str
    unit: str | None
    seconds: float | None
    unnecessary: dict[str, bool]
    blame_caused: bool
    skippable: bool | None
    answers: list[Answer] = attrs.Factory(list)
    kcs: dict[str, dict[str, Movement]] = attrs.Factory(dict)
    judged: dict[str, Movement] = attrs.Factory(dict)
    stuck: list[str] = attrs.Factory(list)


@attrs.frozen
class History:
    student: str
    threshold: float
    servings: list[Served]

    @property
    def summary(self) -> str:
        had = f"{self.student} had {counted(len(self.servings), 'problem')}"
        if self.servings[0].skippable is not None:
            return (
                f"{had}, of which {sum(bool(s.skippable) for s in self.servings):,} were skippable."
            )
        unnecessary = sum(served.unnecessary["conjunctive"] for served in self.servings)
        return f"{had}. By the model's own account {unnecessary:,} went to skills already mastered."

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
            | {"stuck": kc in served.stuck}
            for number, served in enumerate(self.servings, 1)
            for kc, changes in served.kcs.items()
        ]

    def to_dict(self) -> dict[str, Any]:
        return attrs.asdict(self)

    def _repr_html_(self) -> str:
        return notebook_html([self.summary], {"records()": self.records()})


@attrs.frozen
class Track:
    """One KC along a timeline.

    Attributes:
        known: For each rule, the KC's value just before each problem, and then after the last.
        mastered, stuck: Whether it was so at those same moments.
        right, wrong: For each problem, the first attempts at steps with this KC.
    """

    kc: str
    known: dict[str, list[float]]
    mastered: list[bool]
    stuck: list[bool]
    right: list[int]
    wrong: list[int]


@attrs.frozen
class Timeline:
    """Some problems of one student. Every value is from the one model that judges that student.

    Attributes:
        servings: Plain records: `number` (from 1, in the whole history), `problem`, `unit`, first
            attempts `right` and `wrong`, `unnecessary` (under conjunctive), `blame_caused`,
            `skippable`, and `spare`: skippable, or unnecessary where nothing can be confirmed.
        tracks: The KCs most concerned, the most wrongly blamed first.
        kcs_left_out: How many more KCs these problems need.
    """

    student: str
    servings: list[dict[str, Any]]
    tracks: list[Track]
    kcs_left_out: int

    def to_dict(self) -> dict[str, Any]:
        return attrs.asdict(self)


def history(
    log: Log | Shards[Log], model: Model | Basis | None, student: str, *, rules: Iterable[Rule] = ()
) -> History:
    """The student's servings in order, marked as the audit under that `model` counts them."""
    rules = list(rules)
    basis = Basis.of(log, model, rules)
    [work] = _Work.of_each(log, basis, [student])
    own = work.servings.traced(accounts(basis.model, rules, basis.by_rule))
    return History(student, basis.model.threshold, work.served(own))


def timelines(
    log: Log | Shards[Log],
    model: Model | Basis | None,
    students: Sequence[str],
    kcs: Sequence[str] = (),
) -> list[Timeline]:
    """For each student, the stretch with the most practice to spare.

    Args:
        model: An audit's `basis` saves fitting again.
        kcs: A KC for each of the first students, whose timeline then has their last problems on it.
    """
    works = _Work.of_each(log, Basis.of(log, model), students)
    return [work.timeline(kc) for work, kc in zip_longest(works, kcs[: len(works)])]


@attrs.frozen(eq=False)
class _Work:
    """One student's servings, and their replay by their judge, or else by the audit's model."""

    servings: Servings
    judged: Replay
    skippable: Flags | None

    @classmethod
    def of_each(cls, log: Log | Shards[Log], basis: Basis, students: Sequence[str]) -> list[Self]:
        parts = sharded(log, basis.model)[0].gather(partial(rows_of, frozenset(students)))
        works = []
        for student in students:
            part = next((part for part in parts if student in part.student.values), None)
            if part is None:
                raise UnknownIdError(
                    f"the log has no first attempt with a KC by student {shown(student)}; "
                    "ids are case-sensitive"
                )
            [(own, judge)] = basis.judges.divide(rows_of(frozenset([student]), part))
            servings = Servings.of(own, basis.model)
            judged = servings.planned.replay(judge or basis.model, Conjunctive())
            works.append(cls(servings, judged, servings.skippable(judged) if judge else None))
        return works

    def served(self, own: Traced) -> list[Served]:
        servings, log, entries = self.servings, self.judged.log, self.judged.entries
        unnecessary = own.unnecessary()
        caused = blame_caused(unnecessary)
        seconds = np.full(log.servings, np.nan) if log.seconds is None else log.seconds
        served = [
            Served(
                *log.problem[row],
                seconds=None if np.isnan(seconds[at]) else float(seconds[at]),
                unnecessary={name: bool(flags[at]) for name, flags in unnecessary.items()},
                blame_caused=bool(caused[at]),
                skippable=None if self.skippable is None else bool(self.skippable[at]),
            )
            for at, row in enumerate(servings.first_row)
        ]
        last_row = np.zeros(log.servings, np.int32)
        for row, at in enumerate(log.serving):
            served[at].answers.append(Answer(log.step[row], bool(log.correct[row]), log.kcs[row]))
            last_row[at] = row

        kc, first_rows = servings.kc, servings.first_row[servings.serving]
        last = entries.latest(kc, last_row[servings.serving], inclusive=True)

        def movements(replay: Replay) -> list[Movement]:
            known = replay.kc_at(kc, first_rows).known, replay.known_at(last, kc)
            mastered = replay.mastered_at(servings.entry, kc), replay.mastered_at(last, kc)
            return list(map(Movement, *(column.tolist() for column in (*known, *mastered))))

        by_rule = {name: movements(replay) for name, replay in own.replays.items()}
        judged, is_stuck = movements(self.judged), self.judged.stuck[last] & (last >= 0)
        for need, at in enumerate(servings.serving):
            name = entries.kcs[kc[need]]
            served[at].kcs[name] = {rule: found[need] for rule, found in by_rule.items()}
            served[at].judged[name] = judged[need]
            served[at].stuck.extend([name] if is_stuck[need] else [])
        return [served[at] for at in np.argsort(servings.first_row)]

    def timeline(self, kc: str | None) -> Timeline:
        servings, log, entries = self.servings, self.judged.log, self.judged.entries
        own = servings.traced(accounts(self.judged.model))
        unnecessary, caused = own.unnecessary()["conjunctive"], blame_caused(own.unnecessary())
        spare = unnecessary if self.skippable is None else self.skippable
        order = np.argsort(servings.first_row)
        if kc is None:
            places = _worst_stretch(spare[order], (spare & caused)[order])
        elif kc in log.kc_names:
            needing = servings.serving[servings.kc == entries.code[kc]]
            places = np.flatnonzero(np.isin(order, needing))[-PROBLEMS:]
        else:
            raise UnknownIdError(f"student {shown(log.student[0])} has no step on {shown(kc)}")
        chosen = order[places]

        inside = np.isin(np.arange(log.servings), chosen)
        blamed = servings.held_back(inside & caused, own.replays["standard"])
        concern = [
            np.bincount(servings.kc[needs], minlength=len(entries.kcs))
            for needs in (inside[servings.serving], (inside & spare)[servings.serving], blamed)
        ]
        kcs = np.lexsort(-np.array(concern))[: np.count_nonzero(concern[0])].tolist()
        drawn = kcs[:KCS] if kc is None else [entries.code[kc]]
        right, wrong = _answers(log, np.arange(len(log)), chosen)
        records = [
            {"number": int(place) + 1, "problem": log.problem[row].name}
            | {"unit": log.problem[row].unit, "right": right[nth], "wrong": wrong[nth]}
            | {"unnecessary": bool(unnecessary[at]), "blame_caused": bool(caused[at])}
            | {"skippable": None if self.skippable is None else bool(spare[at])}
            | {"spare": bool(spare[at])}
            for nth, (place, at, row) in enumerate(
                zip(places, chosen, servings.first_row[chosen], strict=True)
            )
        ]
        tracks = [self._track(own, code, chosen) for code in drawn]
        return Timeline(log.student[0], records, tracks, len(kcs) - len(tracks))

    def _track(self, own: Traced, kc: int, chosen: Codes) -> Track:
        log, entries, code = self.judged.log, self.judged.entries, np.array([kc])
        rows = self.servings.first_row[chosen]
        last = entries.latest(
            code, np.flatnonzero(np.isin(log.serving, chosen))[-1:], inclusive=True
        )
        moments = np.r_[entries.latest(code, rows), last]
        known = {
            name: [*replay.kc_at(code, rows).known.tolist(), *replay.known_at(last, code).tolist()]
            for name, replay in own.replays.items()
        }
        shading = own.replays["conjunctive"] if self.skippable is None else self.judged
        mastered = shading.mastered_at(moments, code.repeat(len(moments))).tolist()
        is_stuck = (self.judged.stuck[moments] & (moments >= 0)).tolist()
        answers = _answers(log, entries.row[entries.kc == kc], chosen)
        return Track(entries.kcs[kc], known, mastered, is_stuck, *answers)


def _worst_stretch(spare: Flags, caused: Flags) -> Codes:
    """The run with the most blame-caused problems, and then the most others to spare."""
    if len(spare) <= PROBLEMS:
        return np.arange(len(spare))
    sums = np.convolve(caused * PROBLEMS + spare, np.ones(PROBLEMS - _LEAD_IN, int), "valid")
    return max(int(sums.argmax()) - _LEAD_IN, 0) + np.arange(PROBLEMS)


def _answers(log: Log, rows: Codes, chosen: Codes) -> tuple[list[int], list[int]]:
    """How many of these rows were right, and wrong, in each chosen serving."""
    counts = np.bincount(2 * log.serving[rows] + log.correct[rows], minlength=2 * log.servings)
    wrong, right = counts.reshape(-1, 2)[chosen].T.tolist()
    return right, wrong
