"""The stretch of a student's history with the most practice to spare, ready to be drawn."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from ckt_engine.audit.basis import Basis
from ckt_engine.audit.history import Traced, own_logs
from ckt_engine.audit.servings import Servings, blame_caused
from ckt_engine.log import Log
from ckt_engine.log.shards import Shards
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import Codes, Flags
from ckt_engine.replay import Replay

PROBLEMS = 40
KCS = 7
_LEAD_IN = 5  # Problems kept before the worst stretch, for the errors that led to it.


@attrs.frozen
class Track:
    """One KC along a timeline.

    Attributes:
        known: For each rule, the KC's value just before each problem, and then after the last.
        right, wrong: For each problem, the first attempts at steps with this KC.
    """

    kc: str
    known: dict[str, list[float]]
    right: list[int]
    wrong: list[int]


@attrs.frozen
class Timeline:
    """Consecutive problems of one student.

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


def timelines(
    log: Log | Shards[Log], model: Model | Basis | None, students: Sequence[str]
) -> list[Timeline]:
    """A timeline for each of these students. An audit's `basis` as `model` saves fitting again."""
    basis = Basis.of(log, model)
    return [_timeline(Traced.of(own, basis)) for own in own_logs(log, basis.model, students)]


def _timeline(traced: Traced) -> Timeline:
    servings, replays, skippable = traced.servings, traced.replays, traced.skippable
    log, entries = servings.planned.log, servings.planned.entries
    unnecessary, caused = traced.unnecessary["conjunctive"], blame_caused(traced.unnecessary)
    spare = unnecessary if skippable is None else skippable
    order = np.argsort(servings.first_row)
    start = _worst_stretch(spare[order], caused[order])
    shown = order[start : start + PROBLEMS]

    inside = np.isin(servings.serving, shown)
    blamed = caused[servings.serving] & servings.unmet(replays["standard"])
    concern = [
        np.bincount(servings.kc[inside & needs], minlength=len(entries.kcs))
        for needs in (inside, spare[servings.serving], blamed)
    ]
    kcs = np.lexsort(-np.array(concern))[: np.count_nonzero(concern[0])]
    answers = zip(*_answers(log, np.arange(len(log)), shown), strict=True)
    records = [
        {"number": start + nth, "problem": log.problem[row].name, "unit": log.problem[row].unit}
        | {"right": right, "wrong": wrong}
        | {"unnecessary": bool(unnecessary[at]), "blame_caused": bool(caused[at])}
        | {"skippable": None if skippable is None else bool(skippable[at])}
        | {"spare": bool(spare[at])}
        for nth, (at, row, (right, wrong)) in enumerate(
            zip(shown, servings.first_row[shown], answers, strict=True), 1
        )
    ]
    tracks = [_track(servings, replays, kc, shown) for kc in kcs[:KCS].tolist()]
    return Timeline(log.student[0], records, tracks, len(kcs) - len(tracks))


def _worst_stretch(spare: Flags, caused: Flags) -> int:
    """Where to start for the most blame-caused problems, and then the most others to spare."""
    if len(spare) <= PROBLEMS:
        return 0
    sums = np.convolve(caused * PROBLEMS + spare, np.ones(PROBLEMS - _LEAD_IN, int), "valid")
    return max(int(sums.argmax()) - _LEAD_IN, 0)


def _track(servings: Servings, replays: dict[str, Replay], kc: int, shown: Codes) -> Track:
    log, entries = servings.planned.log, servings.planned.entries
    code, last_row = np.array([kc]), np.flatnonzero(np.isin(log.serving, shown))[-1:]
    last = entries.latest(code, last_row, inclusive=True)
    known = {
        name: replay.kc_at(code, servings.first_row[shown]).known.tolist()
        + replay.known_at(last, code).tolist()
        for name, replay in replays.items()
    }
    return Track(entries.kcs[kc], known, *_answers(log, entries.row[entries.kc == kc], shown))


def _answers(log: Log, rows: Codes, shown: Codes) -> tuple[list[int], list[int]]:
    """How many of these rows were right, and wrong, in each serving shown."""
    counts = np.bincount(2 * log.serving[rows] + log.correct[rows], minlength=2 * log.servings)
    wrong, right = counts.reshape(-1, 2)[shown].T.tolist()
    return right, wrong
