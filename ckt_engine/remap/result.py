"""What refinement from a log hands back."""

from collections.abc import Iterable, Mapping
from typing import Any

import attrs

from ckt_engine.errors import UnknownIdError, shown
from ckt_engine.qmatrix import Ambiguity, Cell, Change
from ckt_engine.qmatrix.refinement import changes_html
from ckt_engine.qmatrix.tables import as_cell
from ckt_engine.remap.mapping import StepMap


@attrs.frozen
class HeldOut:
    """How the tracer predicts the students that were kept from the search and from its fits.

    Attributes:
        log_likelihood: Under the given mapping, refitted.
        gain: What all the proposals together add to it, in nats, with a 95% `interval` over
            students. These students also vetted the proposals, so new ones will gain less.
    """

    students: int
    steps: int
    log_likelihood: float
    gain: float
    interval: tuple[float, float] | None


@attrs.frozen(repr=False)
class Remapping:
    """Changes proposed to a mapping, with their evidence.

    Attributes:
        ambiguities: Edits of the refined mapping that the answers cannot rule out.
        notes: Sentences on how far the result can be trusted.
        students, steps, skipped: The students and first attempts used, and the rows that were not.
    """

    method: str
    original: StepMap
    changes: tuple[Change, ...]
    ambiguities: tuple[Ambiguity, ...] = ()
    notes: tuple[str, ...] = ()
    held_out: HeldOut | None = None
    students: int = 0
    steps: int = 0
    skipped: Mapping[str, int] = attrs.Factory(dict)

    def __repr__(self) -> str:
        return f"<Remapping by {self.method}: changes {len(self.changes):,}>"

    @property
    def refined(self) -> StepMap:
        """The mapping with every proposal applied."""
        return self.original.changed(self.changes)

    def apply(self, accepted: Iterable[Change | Cell]) -> StepMap:
        """The original mapping with only these proposals, or (item, KC) pairs, applied."""
        proposed = {change.cell: change for change in self.changes}
        cells = [each.cell if isinstance(each, Change) else as_cell(each) for each in accepted]
        if strays := [cell for cell in cells if cell not in proposed]:
            raise UnknownIdError(f"{shown(strays[0])} is not among the proposed changes")
        return self.original.changed(map(proposed.__getitem__, cells))

    def records(self) -> list[dict[str, Any]]:
        """A flat record for each change, for a data frame."""
        return [change.record() for change in self.changes]

    def _repr_html_(self) -> str:
        return changes_html(self.method, self.records(), self.notes)

    def to_dict(self) -> dict[str, Any]:
        """Plain records, ready for `json.dumps`."""
        return {
            "method": self.method,
            "students": self.students,
            "steps": self.steps,
            "skipped": dict(self.skipped),
            "items": len(self.original.needs),
            "kcs": len(self.original.kcs),
            "changes": list(map(self._record, self.changes)),
            "held_out": None if self.held_out is None else attrs.asdict(self.held_out),
            "ambiguities": list(map(self._record, self.ambiguities)),
            "notes": list(self.notes),
        }

    def _record(self, edit: Change | Ambiguity) -> dict[str, Any]:
        return {"item": edit.item, **self.original.steps[edit.item]._asdict(), **attrs.asdict(edit)}
