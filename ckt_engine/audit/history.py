"""One student's work, problem by problem: whole, or a stretch of it that is ready to be drawn."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

import attrs
import numpy as np

from ckt_engine.audit.judges import Account, Basis, accounts
from ckt_engine.audit.practice import Servings, blame_caused
from ckt_engine.errors import UnknownIdError, counted, shown
from ckt_engine.log import Log
from ckt_engine.log.shards import Shards, of_students, sharded
from ckt_engine.model import Model
from ckt_engine.notebook import notebook_html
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
        judged: Each KC's movement under the model that judges what is skippable, if there is one.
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

    @property
    def spare(self) -> bool:
        """Whether it was skippable or, where nothing can be confirmed, unnecessary."""
        return self.unnecessary["conjunctive"] if self.skippable is None else self.skippable

    def outcomes(self, kc: str | None = None) -> dict[str, int]:
        """Its first attempts that were `right` and `wrong`: all, or those that needed this KC."""
        found = [one.correct for one in self.answers if kc is None or kc in one.kcs]
        return {"right": sum(found), "wrong": len(found) - sum(found)}


@attrs.frozen
class History:
    student: str
    threshold: float
    servings: list[Served]

    @property
    def summary(self) -> str:
        had = f"{self.student} had {counted(len(self.servings), 'problem')}"
        spare = sum(served.spare for served in self.servings)
        if self.servings[0].skippable is None:
            return f"{had}. By the model's own account {spare:,} went to skills already mastered."
        return f"{had}, of which {spare:,} could have been skipped."

    def records(self) -> list[dict[str, Any]]:
        """A plain record for each serving and KC, with the KC's values under each rule."""
        return [
            {"number": number, "unit": served.unit, "problem": served.problem, "kc": kc}
            | served.outcomes(kc)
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
        known: For each rule, the KC's value before each problem, and then after the last. Where a
            problem does not need the KC, that is its value when it was last needed.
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
            `skippable` and `spare`.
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
    [(own, judge)] = _own_logs(log, basis, [student])
    served = _served(own, basis.model, judge, accounts(basis.model, rules, basis.by_rule))
    return History(student, basis.model.threshold, served)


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
    basis, found = Basis.of(log, model), []
    for (own, judge), kc in zip_longest(_own_logs(log, basis, students), kcs[: len(students)]):
        served = _served(own, basis.model, judge, accounts(judge or basis.model))
        found.append(_timeline(own.student[0], served, kc))
    return found


def _own_logs(
    log: Log | Shards[Log], basis: Basis, students: Sequence[str]
) -> Iterator[tuple[Log, Model | None]]:
    """Each student's rows as a log of their own, with their judge, from one pass over the log."""
    shards = sharded(log, basis.model)[0]
    own = Log.concatenate(shards.gather(partial(of_students, students=frozenset(students))))
    for student in students:
        if student not in own.student.values:
            raise UnknownIdError(
                f"the log has no first attempt with a KC by student {shown(student)}; "
                "ids are case-sensitive"
            )
        yield from basis.judges.divide(of_students(own, frozenset([student])))


def _served(
    log: Log, model: Model, judge: Model | None, rules: Mapping[str, Account]
) -> list[Served]:
    servings = Servings.of(log, model)
    own, judged = servings.traced(rules), servings.planned.replay(judge or model, Conjunctive())
    entries, unnecessary = judged.entries, own.unnecessary()
    caused, skippable = blame_caused(unnecessary), servings.skippable(judged) if judge else None
    served = [
        Served(
            *log.problem[row],
            seconds=None if np.isnan(seconds) else float(seconds),
            unnecessary={name: bool(flags[at]) for name, flags in unnecessary.items()},
            blame_caused=bool(caused[at]),
            skippable=None if skippable is None else bool(skippable[at]),
        )
        for at, (row, seconds) in enumerate(zip(servings.first_row, servings.seconds, strict=True))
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
    by_judge = movements(judged) if judge else by_rule["conjunctive"]
    for need, at in enumerate(servings.serving):
        name = entries.kcs[kc[need]]
        served[at].kcs[name] = {rule: found[need] for rule, found in by_rule.items()}
        served[at].judged[name] = by_judge[need]
        if last[need] >= 0 and judged.stuck[last[need]]:
            served[at].stuck.append(name)
    return [served[at] for at in np.argsort(servings.first_row)]


def _timeline(student: str, served: list[Served], kc: str | None) -> Timeline:
    if kc is None:
        weights = [one.spare * (1 + PROBLEMS * one.blame_caused) for one in served]
        sums = np.convolve(weights, np.ones(PROBLEMS - _LEAD_IN, int), "valid")
        start = max(int(sums.argmax()) - _LEAD_IN, 0) if len(served) > PROBLEMS else 0
        places = list(range(len(served))[start : start + PROBLEMS])
    elif not (places := [at for at, one in enumerate(served) if kc in one.kcs][-PROBLEMS:]):
        raise UnknownIdError(f"student {shown(student)} has no step on {shown(kc)}")

    records, needed, spare, blamed = [], Counter[str](), Counter[str](), Counter[str]()
    for at, one in ((at, served[at]) for at in places):
        records.append(
            {"number": at + 1, "problem": one.problem, "unit": one.unit, **one.outcomes()}
            | {"unnecessary": one.unnecessary["conjunctive"], "blame_caused": one.blame_caused}
            | {"skippable": one.skippable, "spare": one.spare}
        )
        for name, by_rule in one.kcs.items():
            needed[name] += 1
            spare[name] += one.spare
            blamed[name] += one.blame_caused and not by_rule["standard"].mastered_before
    worst = sorted(needed, key=lambda name: (-blamed[name], -spare[name], -needed[name], name))
    tracks = [_track(name, served, places) for name in (worst[:KCS] if kc is None else [kc])]
    return Timeline(student, records, tracks, len(needed) - len(tracks))


def _track(kc: str, served: list[Served], places: list[int]) -> Track:
    needing = [at for at, one in enumerate(served) if kc in one.kcs]
    right, wrong = ([served[at].outcomes(kc)[key] for at in places] for key in ("right", "wrong"))
    track = Track(kc, {rule: [] for rule in served[0].unnecessary}, [], [], right, wrong)
    for place in *places, places[-1] + 1:
        earlier = [served[at] for at in needing if at < place]
        # The values are those that a problem began with, or else those that the last one left.
        begins = not earlier or (place in places and place in needing)
        source = served[needing[len(earlier)]] if begins else earlier[-1]
        for rule, change in source.kcs[kc].items():
            track.known[rule].append(change.before if begins else change.after)
        judged = source.judged[kc]
        track.mastered.append(judged.mastered_before if begins else judged.mastered_after)
        track.stuck.append(bool(earlier) and kc in earlier[-1].stuck)
    return track
