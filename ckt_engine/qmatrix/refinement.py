"""What refinement hands back: proposals with their evidence, for a person to accept or not."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import attrs
import numpy as np

from ckt_engine.display.notebook import notebook_html
from ckt_engine.errors import InputError, UnknownIdError, listed
from ckt_engine.qmatrix.tables import Cell, QMatrix, as_cell

Action = Literal["add", "drop"]


@attrs.frozen
class Evidence:
    """Why a change is proposed. A figure that the method cannot give is None."""

    confidence: float | None = None
    """The chance, by the method's own model, that the change is right."""
    votes: Mapping[str, bool] = attrs.field(factory=dict, hash=False)
    """For each method that was asked, whether it makes this change too."""
    held_out_gain: float | None = None
    """The rise in log-likelihood on students left out of the fit, summed over them, in nats."""


@attrs.frozen
class Change:
    """A proposal to add a KC to an item, or to drop one from it."""

    item: str
    kc: str
    action: Action
    evidence: Evidence = Evidence()

    @property
    def cell(self) -> Cell:
        return self.item, self.kc

    def record(self) -> dict[str, Any]:
        """Return one flat record, in which `votes` names the methods that agree."""
        agreeing = [method for method, agrees in self.evidence.votes.items() if agrees]
        edit = {"item": self.item, "kc": self.kc, "action": self.action}
        return edit | attrs.asdict(self.evidence) | {"votes": agreeing}


@attrs.frozen
class Ambiguity:
    """An edit of the refined matrix that the answers do not speak against, yet is not proposed."""

    item: str
    kc: str
    action: Action
    structural: bool = False
    """No answers to these items could rule the edit out, without assumptions about the students."""


@attrs.frozen
class Refinement:
    """The changes that a method proposes to a Q-matrix."""

    method: str
    original: QMatrix
    changes: tuple[Change, ...]
    ambiguities: tuple[Ambiguity, ...] = ()
    notes: tuple[str, ...] = ()
    """Sentences on how far the result can be trusted."""

    @property
    def refined(self) -> QMatrix:
        """The matrix with every proposal applied."""
        return self.original.flipped(change.cell for change in self.changes)

    def apply(self, accepted: Iterable[Change | Cell]) -> QMatrix:
        """Return the original matrix with only these proposals, or (item, KC) pairs, applied."""
        cells = [each.cell if isinstance(each, Change) else as_cell(each) for each in accepted]
        proposed = {change.cell for change in self.changes}
        for item, kc in cells:
            if (item, kc) not in proposed:
                raise UnknownIdError(
                    f"no change was proposed for item {item!r} and KC {kc!r}: "
                    "accept only cells that are among the changes"
                )
        result = self.original.flipped(cells)
        emptied = self.original.cells.any(axis=1) & ~result.cells.any(axis=1)
        if emptied.any():
            items = [result.items[row] for row in np.flatnonzero(emptied)]
            raise InputError(
                f"that would leave {listed(items)} without a KC: "
                "accept the KC that is added there too, or keep the one that is dropped"
            )
        return result

    def records(self) -> list[dict[str, Any]]:
        """Return a flat record for each change, for a data frame."""
        return [change.record() for change in self.changes]

    def _repr_html_(self) -> str:
        return changes_html(self.method, self.records(), self.notes)

    def to_dict(self) -> dict[str, Any]:
        """Return plain records, ready for `json.dumps`."""
        return {
            "method": self.method,
            "changes": [attrs.asdict(change) for change in self.changes],
            "ambiguities": [attrs.asdict(ambiguity) for ambiguity in self.ambiguities],
            "notes": list(self.notes),
            "refined": self.refined.to_mapping(),
        }


def changes_html(method: str, records: list[dict[str, Any]], notes: Iterable[str]) -> str:
    """How proposed changes show in a notebook."""
    summary = f"Changes proposed by {method}: {len(records):,}."
    return notebook_html([summary, *notes], {"records()": records})
