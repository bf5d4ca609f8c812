"""What refinement hands back."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, TypeAlias

import attrs

from ckt_engine.errors import InputError, UnknownIdError, counted, listed, shown
from ckt_engine.mapping.changes import Ambiguity, Cell, MapChange, as_cell
from ckt_engine.mapping.locks import Lock, Locks
from ckt_engine.mapping.matrices import QMatrix
from ckt_engine.mapping.step_map import Step, StepMap, heirs
from ckt_engine.model import Model
from ckt_engine.notebook import notebook_html

CurvePair: TypeAlias = Mapping[str, list[dict[str, Any]]]
"""The learning curves of the KCs that a change concerns, `before` and `after`."""

TRACER = "tracer"
"""The method for logs, which follows students as they learn."""
APPLIED = "apply"
"""The method of a result whose changes a person chose."""


@attrs.frozen
class HeldOut:
    """How much better the tracer predicts students who were kept from a change's search and fits.

    Attributes:
        log_likelihood: Of their answers, under the given mapping.
        gain: What the proposals together add to it, leads aside, in nats, with a 95% `interval`
            over students. These students also vetted the proposals, so new ones will gain less.
        cross_validated: Whether every student was held out in turn, and not one fold of them.
    """

    students: int
    steps: int
    log_likelihood: float
    gain: float
    interval: tuple[float, float] | None
    cross_validated: bool = False


@attrs.frozen(repr=False)
class Refinement:
    """Changes proposed to a mapping, with their evidence. From a log, the best come first.

    Attributes:
        ambiguities: Edits of the refined mapping that the answers cannot rule out.
        notes: Sentences on how far the result can be trusted.
        students, steps, skipped: The students and first attempts used, and the rows that were not.
        weighed: How many items had answers enough to be judged, where some may not have.
        curves: For the best changes from a log.
    """

    method: str
    original: StepMap
    changes: tuple[MapChange, ...]
    ambiguities: tuple[Ambiguity, ...] = ()
    notes: tuple[str, ...] = ()
    held_out: HeldOut | None = None
    students: int = 0
    steps: int = 0
    skipped: Mapping[str, int] = attrs.Factory(dict)
    weighed: int | None = None
    curves: Mapping[MapChange, CurvePair] = attrs.Factory(dict)

    def __repr__(self) -> str:
        return f"<Refinement: {self.summary}>"

    @property
    def recommended(self) -> list[MapChange]:
        """The changes that are made unasked: all but the leads, unless a person chose those."""
        return [each for each in self.changes if self.method == APPLIED or not each.is_lead]

    @cached_property
    def refined(self) -> StepMap:
        """The mapping with the recommended changes made."""
        return self.original.changed(self.recommended, may_empty=True)

    def chosen(self, accepted: Iterable[MapChange | Cell | str]) -> list[MapChange]:
        """The proposals that these labels, cells, items or KCs name. Changes pass as they are."""
        named: dict[Cell | str, list[MapChange]] = {}
        for change in self.changes:
            names: list[Cell | str] = [change.label, change.cell, change.subject, *change.partners]
            for name in names:
                named.setdefault(name, []).append(change)
        changes = []
        for each in accepted:
            if isinstance(each, MapChange):
                changes.append(each)
            elif (name := each if isinstance(each, str) else as_cell(each)) in named:
                changes += named[name]
            else:
                subjects = listed(dict.fromkeys(change.subject for change in self.changes))
                raise UnknownIdError(
                    f"no change was proposed for {shown(name)}: it is not among {subjects or 'any'}"
                )
        return list(dict.fromkeys(changes))

    def apply(self, accepted: Iterable[MapChange | Cell | str]) -> StepMap:
        """The original mapping with only these changes, or the proposals that they name, made."""
        return self.original.changed(self.chosen(accepted))

    def made_in(self, earlier: StepMap | Model) -> list[MapChange]:
        """The proposals that have been made in a mapping, which must differ by nothing else."""
        mapping = StepMap.of_model(earlier) if isinstance(earlier, Model) else earlier
        needs, new = mapping.to_mapping(), set(mapping.kcs) - set(self.original.kcs)
        made = [
            each
            for each in self.changes
            if each.regroups and (each.kc in earlier.renamed or not new.isdisjoint(each.into))
        ]
        renamed = self.original.changed(made).renamed
        for edit in (each for each in self.changes if each.item in needs):
            lacks = set(needs[edit.item]).isdisjoint(heirs([edit.kc], renamed))
            made += [edit] if lacks == (edit.action == "drop") else []
        expected = self.original.changed(made, may_empty=True).to_mapping()
        if others := [item for item, kcs in needs.items() if expected.get(item, kcs) != kcs]:
            raise InputError(f"it has other changes than these proposals, to {listed(others, 3)}")
        return made

    @property
    def summary(self) -> str:
        items, kcs = len(self.original.needs), counted(len(self.original.kcs), "KC")
        basis = f"{counted(self.steps, 'answer')} by {counted(self.students, 'student')}"
        if self.weighed == 0 and not self.changes:
            return f"Too few students answered any one step to judge the mapping, in {basis}."
        verb = "Applied" if self.method == APPLIED else f"The method {self.method} proposes"
        if made := len(self.recommended):
            what = f"{counted(made, 'change')} to {len(self.diff):,} of"
        elif self.weighed is not None and self.weighed < items:
            what = f"no change to the {self.weighed:,} that it could judge of"
        else:
            what = "no change to"
        ending = f", from {basis}" if self.steps else ""
        if leads := len(self.changes) - made:
            ending += (
                f". It has {counted(leads, 'lead')} to look at, where steps may only be harder"
            )
        return f"{verb} {what} {counted(items, 'item')} with {kcs}{ending}."

    @cached_property
    def diff(self) -> list[dict[str, Any]]:
        """For each changed item, its KCs before and after."""
        old, new = self.original.needs, self.refined.needs
        edited = [self.original.steps[change.item] for change in self.changes if change.item]
        return [
            {"item": step.item, "before": list(old[step]), "after": list(new[step])}
            for step in dict.fromkeys([*edited, *old])
            if old[step] != new[step]
        ]

    def records(self) -> list[dict[str, Any]]:
        """A flat record for each change, for a data frame."""
        return [change.record() for change in self.changes]

    def _repr_html_(self) -> str:
        return notebook_html([self.summary, *self.notes], {"records()": self.records()})

    def to_dict(self) -> dict[str, Any]:
        """Plain records, ready for `json.dumps`."""
        whole = {"refined": self.refined.to_mapping()} if isinstance(self.original, QMatrix) else {}
        return {
            "summary": self.summary,
            "method": self.method,
            "students": self.students,
            "steps": self.steps,
            "skipped": dict(self.skipped),
            "items": len(self.original.needs),
            "weighed": self.weighed,
            "kcs": len(self.original.kcs),
            "changes": list(map(self._change, self.changes)),
            "held_out": None if self.held_out is None else attrs.asdict(self.held_out),
            "ambiguities": [self._place(edit) | attrs.asdict(edit) for edit in self.ambiguities],
            "notes": list(self.notes),
            "diff": self.diff,
            **whole,
        }

    def _change(self, change: MapChange) -> dict[str, Any]:
        record = {**self._place(change), "kc": change.kc, "action": change.action}
        if change.regroups:
            record |= {
                "partners": list(change.partners),
                "into": list(change.into),
                "factor": change.factor,
                "sides": [attrs.asdict(side) for side in change.sides],
            }
        return record | {
            "label": change.label,
            "requires": [each.label for each in self._required(change)],
            "evidence": attrs.asdict(change.evidence),
            "curves": self.curves.get(change),
        }

    def _required(self, change: MapChange) -> list[MapChange]:
        """An item's only KC cannot be dropped without an add, which takes its place."""
        if change.action != "drop" or self.original.needs[self.original.step(change.item)][1:]:
            return []
        return [each for each in self.changes if each.item == change.item and each != change][:1]

    def _place(self, edit: MapChange | Ambiguity) -> dict[str, Any]:
        if not edit.item:
            return dict.fromkeys(["item", *Step._fields])
        return {"item": edit.item, **self.original.steps[edit.item]._asdict()}


def applied(
    mapping: StepMap,
    changes: Iterable[MapChange],
    *,
    locked: Iterable[Lock] = (),
    declined: int = 0,
) -> Refinement:
    """The result of making changes that a person chose or wrote, with no search."""
    changes, locks = tuple(changes), Locks.of(locked, mapping)
    mapping.changed(changes)
    for change in changes:
        if locks.forbids(change, mapping):
            raise InputError(
                f"the change to {shown(change.subject)} is both accepted and locked: "
                "decline it, or lift the lock"
            )
    notes = [f"Proposals not accepted: {declined:,}."] if declined else []
    if new := sorted({change.kc for change in changes} - set(mapping.kcs)):
        notes.append(f"KCs that the mapping did not have before: {listed(new)}.")
    return Refinement(APPLIED, mapping, changes, notes=tuple(notes))
