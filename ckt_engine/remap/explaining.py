"""What the search found, as changes that a person can read: with names and"""

import re
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import attrs
import numpy as np

from ckt_engine.audit import curves
from ckt_engine.log import Log
from ckt_engine.mapping import Evidence, MapChange, Refinement, Side
from ckt_engine.mapping.result import Curves
from ckt_engine.mapping.step_map import heirs
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import Codes, Flags
from ckt_engine.remap.regrouping import Found, Part
from ckt_engine.remap.step_log import StepLog, with_mapping
from ckt_engine.replay import Replay

_MOST_CURVES = 20
_LONGEST_CONDITION = 48  # In a KC's name. A side with a longer one gets a number.


@attrs.frozen(eq=False)
class Proposer:
    """`traced` is `data` before any split or merge. `taken` has the names that KCs have or had."""

    data: StepLog
    traced: Replay
    taken: set[str]

    def change(self, found: Found) -> MapChange:
        evidence = Evidence(found.confidence, held_out_gain=float(found.gains.sum()))
        if found.parts:
            return self._split(found.parts, evidence)
        reason = for_merge(self.traced, found.kcs)
        merge = MapChange.merge(found.kcs, self._free(" + ".join(found.kcs)))
        return attrs.evolve(merge, evidence=attrs.evolve(evidence, reason=reason))

    def _split(self, parts: Sequence[Part], evidence: Evidence) -> MapChange:
        kc, place = parts[0].kc, np.full(len(self.data.steps), -1)
        for at, part in enumerate(parts):
            place[part.steps] = at
        side, sides = place[self.data.number], []
        successes = [float(self.data.log.correct[side == at].mean()) for at in range(len(parts))]
        for number, (part, success) in enumerate(zip(parts, successes, strict=True), 1):
            when = _condition(part)
            name = self._free(
                f"{kc} ({when})"
                if when and len(when) <= _LONGEST_CONDITION
                else f"{kc} (part {number})"
            )
            items = tuple(self.data.steps[step].item for step in part.steps.tolist())
            sides.append(Side(name, items, when, success))
        cuts = [cut for part in parts for cut, _ in part.path]
        divides = any(cut.divides for cut in cuts)
        reason = for_split(self.traced, kc, side, successes, divides=divides)
        factor = cuts[0].question.factor if cuts[0].question else None
        if not all(each.when for each in sides):
            reason += f" {PARTLY_EXPLAINED if factor else UNEXPLAINED}"
        evidence = attrs.evolve(evidence, reason=reason)
        return MapChange("", kc, "split", evidence, tuple(sides), factor=factor)

    def _free(self, wanted: str) -> str:
        wanted = re.sub(r"[\s~]+", " ", wanted)  # A factor's value may hold what tables split at.
        names = (f"{wanted}-{n}" if n > 1 else wanted for n in count(1))
        name = next(name for name in names if name.casefold() not in self.taken)
        self.taken.add(name.casefold())
        return name


def curves_of(result: Refinement, log: Log, model: Model) -> dict[MapChange, Curves]:
    """The learning curves of the best changes' KCs: as given, and with all changes made."""
    if not (changes := result.changes[:_MOST_CURVES]):
        return {}
    refined = result.refined
    was = {change: change.kcs for change in changes}
    becomes = {change: heirs(change.kcs, refined.renamed) for change in changes}
    before, after = _curves(log, was), _curves(log.mapped(with_mapping(model, refined)), becomes)
    return {change: {"before": before[change], "after": after[change]} for change in changes}


def _curves(
    log: Log, kcs: Mapping[MapChange, Sequence[str]]
) -> dict[MapChange, list[dict[str, Any]]]:
    rows = log.kcs.where(set().union(*kcs.values()).intersection)
    found = {curve["kc"]: curve for curve in curves(log.take(rows)).by_kc} if rows.any() else {}
    return {change: [found[kc] for kc in names if kc in found] for change, names in kcs.items()}


def _condition(part: Part) -> str | None:
    """What the part's steps have in common, if factors made every cut on the way to it."""
    said: list[tuple[str, str]] = []
    for cut, off in part.path:
        if (question := cut.question) is None:
            return None
        answer = question.if_yes if off else question.if_no
        if answer.startswith(f"{question.factor} = "):  # That says all about this factor.
            said = [(factor, text) for factor, text in said if factor != question.factor]
        said.append((question.factor, answer))
    return ", ".join(text for _, text in said)


UNEXPLAINED = "The split is unexplained: look at the steps on each side, and name them."
PARTLY_EXPLAINED = "No factor explains some of the sides: look at their steps, and name them."


def for_edit(traced: Replay, rows: Codes, kc: str) -> str | None:
    """`traced` is under the given mapping, and `rows` has the step's answers."""
    code = np.full(len(rows), traced.entries.code[kc])
    known = traced.kc_at(code, rows).known
    low = known < np.median(known)
    low = low if low.any() else known == known.min()
    if low.all():
        return None
    return (
        "Students who knew this KC least were right here {}, and the others {}. "
        "The given mapping expects {} and {}."
    ).format(*_rates(traced, rows[low], rows[~low]))


def for_merge(traced: Replay, kcs: Sequence[str]) -> str | None:
    rows, last = _in_turn(traced, kcs)
    sets = traced.log.kcs
    has = np.array([sets.where(lambda needed, kc=kc: kc in needed) for kc in kcs])  # type: ignore[misc]
    crossing, right = ~(has[:, rows] & has[:, last]).any(axis=0), traced.log.correct[last]
    if not (crossing & right).any() or not (crossing & ~right).any():
        return None
    return (
        "After a right answer on one of these KCs, students were right on the other {}, and after "
        "an error {}. With the KCs apart, the tracer expects {} and {}."
    ).format(*_rates(traced, rows[crossing & right], rows[crossing & ~right]))


def for_split(
    traced: Replay, kc: str, side: Codes, successes: Sequence[float], *, divides: bool
) -> str:
    """`side` numbers each row's side."""
    reason = (
        f"Students were right {min(successes):.0%} of the time on the hardest side, "
        f"and {max(successes):.0%} on the easiest."
    )
    rows, last = _in_turn(traced, [kc])
    failed, same = ~traced.log.correct[last], side[rows] == side[last]
    if divides and (failed & same).any() and (failed & ~same).any():
        reason += (
            " After an error, they were right {} if the next step was on the same side, and {} "
            "if it was on another. With one KC, the tracer expects {} and {}."
        ).format(*_rates(traced, rows[failed & same], rows[failed & ~same]))
    return reason


def _in_turn(traced: Replay, kcs: Sequence[str]) -> tuple[Codes, Codes]:
    """The rows on any of these KCs, each with the same student's last such row before it."""
    rows = np.flatnonzero(traced.log.kcs.where(set(kcs).intersection))
    student = traced.log.student.codes[rows]
    follows: Flags = student[1:] == student[:-1]
    return rows[1:][follows], rows[:-1][follows]


def _rates(traced: Replay, one: Codes, other: Codes) -> list[str]:
    """The success in two sets of rows, and then what the tracer predicted for them."""
    columns = traced.log.correct, traced.predicted
    first, *rest = (f"{column[rows].mean():.0%}" for column in columns for rows in (one, other))
    return [f"{first} of the time", *rest]
