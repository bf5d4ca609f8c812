"""An edit of a mapping, with the evidence for it, for a person to accept or not."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self, TypeAlias

import attrs

from ckt_engine import validation
from ckt_engine.errors import InputError, shown

Action: TypeAlias = Literal["add", "drop", "split", "merge"]
SplitKind: TypeAlias = Literal["transfer", "difficulty"]
Cell: TypeAlias = tuple[str, str]
"""An item and a KC."""


@attrs.frozen
class Evidence:
    """Why a change is proposed. What the method cannot give is None.

    Attributes:
        confidence: The chance, by the method's own model, that the change is right. For a split
            or a merge, that it predicts students at large better.
        votes: For each method that was asked, whether it makes this change too.
        held_out_gain: The rise in log-likelihood on students left out of the fit, in nats. The
            changes to one item share one figure.
        reason: What the answers show, in students' success rates.
        kind: Of a split. It is "transfer" if practice on one side tells less about the other side
            than about its own, once every step has its own difficulty; otherwise "difficulty".
        transfer_gain: What a split's first cut gains beyond those difficulties, in nats.
        practice_before, practice_after: The answers that a student gives on the steps concerned
            until mastering them, on average: as the mapping is, and with this change alone.
    """

    confidence: float | None = None
    votes: Mapping[str, bool] = attrs.field(factory=dict, hash=False)
    held_out_gain: float | None = None
    reason: str | None = None
    kind: SplitKind | None = None
    transfer_gain: float | None = None
    practice_before: float | None = None
    practice_after: float | None = None


@attrs.frozen
class Side:
    """A KC that a split or a merge makes.

    Attributes:
        items: The steps that a split gives it. A split's last side takes any that none lists.
        when: What those steps have in common, if factors say.
        success: The share of the answers to them that were right.
    """

    kc: str
    items: tuple[str, ...] = ()
    when: str | None = None
    success: float | None = None


@attrs.frozen
class MapChange:
    """Add a KC to an item or drop one from it; or split a KC, or merge others with it.

    Attributes:
        item: Empty for a split or a merge, which concern every step that needs the KC.
        sides: The KCs that a split or a merge makes.
        partners: The other KCs of a merge. With none, it only gives the KC a new name.
        factor: The feature of steps that explains a split, or its first cut, if any does.
    """

    item: str
    kc: str
    action: Action
    evidence: Evidence = Evidence()
    sides: tuple[Side, ...] = ()
    partners: tuple[str, ...] = ()
    factor: str | None = None

    @classmethod
    def split(cls, kc: str, into: Mapping[str, Iterable[str]]) -> Self:
        """`into` gives each new KC its items. The last also takes those that none lists."""
        for name, items in into.items():
            if isinstance(items, str):
                raise InputError(f"KC {shown(name)}: give a list of items, such as [{items!r}]")
        return cls("", kc, "split", sides=tuple(Side(name, tuple(into[name])) for name in into))

    @classmethod
    def merge(cls, kcs: Iterable[str], into: str) -> Self:
        kc, *partners = validation.identifiers(kcs, "the KCs to merge")
        return cls("", kc, "merge", sides=(Side(into),), partners=tuple(partners))

    @property
    def cell(self) -> Cell:
        return self.item, self.kc

    @property
    def regroups(self) -> bool:
        """Whether it is a split or a merge."""
        return self.action in ("split", "merge")

    @property
    def is_lead(self) -> bool:
        """Whether it is only for a person to look at: a split whose steps may just be harder."""
        return self.evidence.kind == "difficulty"

    @property
    def subject(self) -> str:
        """Its item, or the KC that it splits or merges."""
        return self.item or self.kc

    @property
    def label(self) -> str:
        """Words that name this change and no other, such as "add carry to 27+5"."""
        if self.regroups:
            verb = "rename" if self.action == "merge" and not self.partners else self.action
            return f"{verb} {' and '.join(self.kcs)}"
        return f"{self.action} {self.kc} {'to' if self.action == 'add' else 'from'} {self.item}"

    @property
    def kcs(self) -> tuple[str, ...]:
        return self.kc, *self.partners

    @property
    def into(self) -> tuple[str, ...]:
        return tuple(side.kc for side in self.sides)

    def named(self, *into: str) -> Self:
        """This split or merge, with other names for what it makes. Sides named alike are joined."""
        if len(into) != len(self.sides):
            raise InputError(
                f"this {self.action} of {shown(self.kc)} takes {len(self.sides)} names"
            )
        sides = (attrs.evolve(side, kc=kc) for side, kc in zip(self.sides, into, strict=True))
        return attrs.evolve(self, sides=tuple(sides))

    def supported(self, **evidence: Any) -> Self:
        return attrs.evolve(self, evidence=attrs.evolve(self.evidence, **evidence))

    def record(self) -> dict[str, Any]:
        """One flat record, in which `votes` names the methods that agree."""
        agreeing = [method for method, agrees in self.evidence.votes.items() if agrees]
        edit = {"item": self.item or None, "kc": self.kc, "action": self.action}
        made = {"partners": list(self.partners), "into": list(self.into), "factor": self.factor}
        return edit | made | attrs.asdict(self.evidence) | {"votes": agreeing}


@attrs.frozen
class Ambiguity:
    """An edit of the refined mapping that the answers do not speak against, yet is not proposed.

    Attributes:
        structural: No answers to these items could rule it out, without assumptions about students.
    """

    item: str
    kc: str
    action: Action
    structural: bool = False


def as_cell(cell: object) -> Cell:
    """Check that a caller's value is an (item, KC) pair."""
    match cell:
        case (str(item), str(kc)):
            return item, kc
    raise InputError(f"{shown(cell)} is not a cell: give an (item, KC) pair of strings")
