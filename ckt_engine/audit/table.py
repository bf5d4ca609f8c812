"""Counts by name that can be added up across shards."""

from collections.abc import Hashable, Sequence
from typing import Any, Self

import attrs
import numpy as np

from ckt_engine.log import Coded
from ckt_engine.numeric.arrays import Codes


@attrs.frozen(eq=False)
class Table:
    """Whole numbers only, time included, so that sums do not depend on how a log was divided."""

    keys: Sequence[Any]
    columns: dict[str, Codes] = attrs.Factory(dict)

    def count(self, column: str, keys: Codes, amounts: Any = None) -> None:
        """Add a column: for each key, its number of rows or the sum of their amounts."""
        self.columns[column] = np.bincount(keys, amounts, len(self.keys)).astype(np.int64)

    def total(self, column: str) -> int:
        return int(self.columns[column].sum())

    def take(self, rows: Codes) -> Self:
        keys = [self.keys[row] for row in rows.tolist()]
        return type(self)(keys, {name: values[rows] for name, values in self.columns.items()})

    @classmethod
    def merged(cls, tables: Sequence[Self]) -> Self:
        """The sum of the tables, sorted by key."""
        keys: Coded[Hashable] = Coded.of(key for table in tables for key in table.keys)
        order = sorted(range(len(keys.values)), key=keys.values.__getitem__)  # type: ignore[arg-type]
        merged = cls([keys.values[at] for at in order])
        rows = np.argsort(np.array(order, int))[keys.codes]
        for column in tables[0].columns:
            merged.count(column, rows, np.concatenate([table.columns[column] for table in tables]))
        return merged
