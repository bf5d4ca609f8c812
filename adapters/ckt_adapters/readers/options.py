"""What a user can say about how to read a log."""

from collections.abc import Mapping
from typing import Any

import attrs

from ckt_engine.errors import InputError, shown
from ckt_engine.live import validation

ROLES = (
    *("student", "correct", "kcs", "problem", "step", "view"),
    *("attempt", "unit", "time", "order", "event_id"),
)
MONTH_FIRST, DAY_FIRST = DATE_ORDERS = ("month-first", "day-first")


@attrs.frozen(kw_only=True)
class ReadOptions:
    """The keywords of `read_log`, each also an option of the commands.

    Attributes:
        kc_model: Which of an export's KC models to use.
        columns: The column that has each role, where the header does not show it. An empty name
            leaves the role without a column.
        kc_separator: What joins a step's KCs in one cell, if not `~~`.
        pass_mark: The lowest score that counts as right.
        dates: "day-first" or "month-first", for dates such as 01/02/2024.
        encoding: Of text files, if not UTF-8.
        scaffolding: Whether to keep ASSISTments' scaffolding questions.
    """

    kc_model: str | None = None
    columns: Mapping[str, str] = attrs.Factory(dict)
    kc_separator: str | None = None
    pass_mark: float | None = None
    dates: str | None = None
    encoding: str | None = None
    scaffolding: bool = False

    def __attrs_post_init__(self) -> None:
        for role, name in validation.record(self.columns, "--column", [], ROLES).items():
            if not isinstance(name, str):
                raise InputError(f"--column {role} must be a column's name, not {shown(name)}")
        if self.kc_separator is not None:
            validation.identifier(self.kc_separator, "--kc-separator")
        if self.pass_mark is not None:
            validation.number(self.pass_mark, "--pass-mark")
        if self.dates not in (None, *DATE_ORDERS):
            raise InputError(f"--dates takes {' or '.join(DATE_ORDERS)}, not {shown(self.dates)}")

    def keywords(self) -> dict[str, Any]:
        return attrs.asdict(self, recurse=False)
