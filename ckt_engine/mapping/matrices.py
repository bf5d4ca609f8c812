"""The two tables of a test, a Q-matrix and the responses: validated here, and trusted after."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import attrs
import numpy as np

from ckt_engine.errors import InputError, listed
from ckt_engine.mapping.step_map import Step, StepMap
from ckt_engine.numeric.arrays import Floats

MAX_CELLS = 25_000_000
"""In a table of students by items, or of items by KCs."""

_BY_VALUE = attrs.cmp_using(eq=lambda a, b: np.array_equal(a, b, equal_nan=True))


class QMatrix(StepMap):
    """A mapping given as a table: `cells` has a row per item and a column per KC.

    An item may have no KC, since that is one of the faults that refinement repairs.
    """

    def __init__(self, items: Iterable[str], kcs: Iterable[str], cells: Any) -> None:
        items, kcs = _names(items, "item"), _names(kcs, "KC")
        table = _zeros_and_ones(cells, ("item", items), ("KC", kcs), allow_missing=False)
        rows = (tuple(sorted(kcs[at] for at in np.flatnonzero(row))) for row in table)
        super().__init__(dict(zip(map(Step.of, items), rows, strict=True)), kcs)

    @classmethod
    def from_mapping(cls, mapping: Mapping[str, Iterable[str]]) -> Self:
        """Build from {item: its KCs}. The columns are the KCs in sorted order."""
        for item, needed in mapping.items():
            if isinstance(needed, str):
                raise InputError(f"item {item!r}: give a list of KCs, such as [{needed!r}]")
        rows = [set(needed) for needed in mapping.values()]
        kcs = sorted(set().union(*rows), key=str)
        return cls(mapping, kcs, [[kc in row for kc in kcs] for row in rows])


@attrs.frozen(init=False)
class Responses:
    """A row per student and a column per item: 1 is right, 0 wrong, and None or NaN missing."""

    students: tuple[str, ...]
    items: tuple[str, ...]
    answers: Floats = attrs.field(eq=_BY_VALUE, hash=False)

    def __init__(self, students: Iterable[str], items: Iterable[str], answers: Any) -> None:
        students, items = _names(students, "student"), _names(items, "item")
        table = _zeros_and_ones(answers, ("student", students), ("item", items), allow_missing=True)
        if np.isnan(table).all():
            raise InputError("every answer is missing: give 1 for right and 0 for wrong")
        table.flags.writeable = False
        self.__attrs_init__(students, items, table)

    def aligned_with(self, q: StepMap) -> Floats:
        """Return the answers with their columns in the order of the Q-matrix's items."""
        columns = {item: column for column, item in enumerate(self.items)}
        mapped = set(q.items)
        strays = {
            "the responses": [item for item in self.items if item not in mapped],
            "the Q-matrix": [item for item in q.items if item not in columns],
        }
        found = [f"only in {where}: {listed(items)}" for where, items in strays.items() if items]
        if found:
            raise InputError(
                f"the items do not match ({'; '.join(found)}). "
                "Give both tables the same items, spelt alike; their order is free"
            )
        return self.answers[:, [columns[item] for item in q.items]]


def _names(given: Iterable[str], kind: str) -> tuple[str, ...]:
    names = tuple(given)
    if not names or isinstance(given, str):
        raise InputError(f"give a list of at least one {kind}")
    for name in names:
        if not isinstance(name, str) or not name:
            raise InputError(f"{name!r} cannot name a {kind}: give a string that is not empty")
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(f"each {kind} needs a name of its own; repeated: {listed(repeated)}")
    return tuple(map(str, names))


def _zeros_and_ones(
    given: Any,
    rows: tuple[str, Sequence[str]],
    columns: tuple[str, Sequence[str]],
    *,
    allow_missing: bool,
) -> Floats:
    (row_kind, row_names), (column_kind, column_names) = rows, columns
    # Objects keep a ragged or textual table as it was given, so that the message can quote it.
    numeric = isinstance(given, np.ndarray) and given.dtype.kind in "biuf"
    table = np.array(given, dtype=None if numeric else object)
    if table.shape != (len(row_names), len(column_names)):
        raise InputError(
            f"expected {len(row_names)} rows (one per {row_kind}) of {len(column_names)} entries "
            f"(one per {column_kind}), but the table has shape {table.shape}"
        )
    valid = (table == 0) | (table == 1)
    if allow_missing:
        valid |= (table != table) | (table == np.array(None))
    if not valid.all():
        row, column = np.argwhere(~valid)[0]
        allowed = "0, 1 or missing" if allow_missing else "0 or 1"
        raise InputError(
            f"{row_kind} {row_names[row]!r}, {column_kind} {column_names[column]!r}: "
            f"the entry is {table.item(row, column)!r}, but must be {allowed}"
        )
    return table.astype(np.float64)
