"""What the search found, as changes that a person can read: with names and reasons."""

import re
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import attrs
import numpy as np

from ckt_engine.audit import curves
from ckt_engine.log import Log
from ckt_engine.model import Model
from ckt_engine.refinement import Change, Evidence, Refinement, Side
from ckt_engine.refinement.result import Curves
from ckt_engine.refinement.succession import heirs
from ckt_engine.remap import reasons
from ckt_engine.remap.regrouping import Found, Part
from ckt_engine.remap.steps import StepLog, with_mapping
from ckt_engine.replay import Replay

_MOST_CURVES = 20
_LONGEST_CONDITION = 48  # In a KC's name. A side with a longer one gets a number.


@attrs.frozen(eq=False)
class Proposer:
    """`traced` is `data` before any split or merge. `taken` has the names that KCs have or had."""

    data: StepLog
    traced: Replay
    taken: set[str]

    def change(self, found: Found) -> Change:
        evidence = Evidence(found.confidence, held_out_gain=float(found.gains.sum()))
        if found.parts:
            return self._split(found.parts, evidence)
        reason = reasons.for_merge(self.traced, found.kcs)
        merge = Change.merge(found.kcs, self._free(" + ".join(found.kcs)))
        return attrs.evolve(merge, evidence=attrs.evolve(evidence, reason=reason))

    def _split(self, parts: Sequence[Part], evidence: Evidence) -> Change:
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
        reason = reasons.for_split(self.traced, kc, side, successes, divides=divides)
        factor = cuts[0].question.factor if cuts[0].question else None
        if not all(each.when for each in sides):
            reason += f" {reasons.PARTLY_EXPLAINED if factor else reasons.UNEXPLAINED}"
        evidence = attrs.evolve(evidence, reason=reason)
        return Change("", kc, "split", evidence, tuple(sides), factor=factor)

    def _free(self, wanted: str) -> str:
        wanted = re.sub(r"[\s~]+", " ", wanted)  # A factor's value may hold what tables split at.
        names = (f"{wanted}-{n}" if n > 1 else wanted for n in count(1))
        name = next(name for name in names if name.casefold() not in self.taken)
        self.taken.add(name.casefold())
        return name


def curves_of(result: Refinement, log: Log, model: Model) -> dict[Change, Curves]:
    """The learning curves of the best changes' KCs: as given, and with all changes made."""
    if not (changes := result.changes[:_MOST_CURVES]):
        return {}
    refined = result.refined
    was = {change: change.kcs for change in changes}
    becomes = {change: heirs(change.kcs, refined.renamed) for change in changes}
    before, after = _curves(log, was), _curves(log.mapped(with_mapping(model, refined)), becomes)
    return {change: {"before": before[change], "after": after[change]} for change in changes}


def _curves(log: Log, kcs: Mapping[Change, Sequence[str]]) -> dict[Change, list[dict[str, Any]]]:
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
