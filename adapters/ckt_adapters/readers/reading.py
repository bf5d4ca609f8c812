"""What a user can say about how to read a log, and what a reader says of how it went."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import attrs

from ckt_engine import Model, validation
from ckt_engine.errors import InputError, LogError, shown
from ckt_engine.log import Rows
from ckt_engine.progress import Progress, silent

ROLES = (
    *("student", "correct", "kcs", "problem", "step", "view", "attempt"),
    *("unit", "time", "date", "order", "ties", "event_id", "learn"),
    *("maximum", "scaffold", "original"),
)
MONTH_FIRST, DAY_FIRST = DATE_ORDERS = ("month-first", "day-first")
TIME_UNITS = {
    "s": 1.0,
    "ms": 1e3,
    "us": 1e6,
    "ns": 1e9,
    "min": 1 / 60,
    "h": 1 / 3600,
    "d": 1 / 86400,
}
"""How many of each there are in a second."""


def _texts(given: Any) -> tuple[str, ...]:
    return tuple(map(str, given if isinstance(given, list | tuple | set | frozenset) else [given]))


def _or_empty(given: Mapping[str, str] | None) -> Mapping[str, str]:
    return {} if given is None else given


@attrs.frozen(kw_only=True)
class ReadOptions:
    """The keywords of `read_log`. All but `keep` are also options of the commands.

    Attributes:
        kc_model: Which of an export's KC models to use.
        columns: The column that has each role, where the header does not show it. An empty name
            leaves the role without a column.
        ignore: Columns to leave out, as if the file did not have them.
        kc_separator: What joins a step's KCs in one cell, if not `~~`.
        pass_mark: The lowest score that counts as right. Without it, scores are partial credit.
        right, wrong: The codes of right and wrong answers, where they are not the usual ones.
        dates: "day-first" or "month-first", for dates such as 01/02/2024.
        time_unit: Of times that are bare numbers, such as "ms".
        encoding: Of text files, if not UTF-8.
        scaffolding: Whether to keep scaffolding questions.
        duplicates, row_per_kc, resubmissions, newest_first: Whether the log is so. None leaves it
            to be judged from the rows.
        as_is: Judge nothing from the rows, and go by the header and these options alone.
        keep: Further columns to hold in `Log.tags`. A `*` in a name stands for any text.
    """

    kc_model: str | None = None
    columns: Mapping[str, str] = attrs.field(factory=dict, converter=_or_empty)
    ignore: tuple[str, ...] = attrs.field(default=(), converter=_texts)
    kc_separator: str | None = None
    pass_mark: float | None = None
    right: tuple[str, ...] = attrs.field(default=(), converter=_texts)
    wrong: tuple[str, ...] = attrs.field(default=(), converter=_texts)
    dates: str | None = None
    time_unit: str | None = None
    encoding: str | None = None
    scaffolding: bool = False
    duplicates: bool | None = None
    row_per_kc: bool | None = None
    resubmissions: bool | None = None
    newest_first: bool | None = None
    as_is: bool = False
    keep: tuple[str, ...] = attrs.field(default=(), converter=_texts)

    def __attrs_post_init__(self) -> None:
        for role, name in validation.record(self.columns, "--column", [], ROLES).items():
            if not isinstance(name, str):
                raise InputError(f"--column {role} must be a column's name, not {shown(name)}")
        if self.kc_separator is not None:
            validation.identifier(self.kc_separator, "--kc-separator")
        if self.pass_mark is not None:
            validation.number(self.pass_mark, "--pass-mark")
        for name in ("duplicates", "row_per_kc", "resubmissions", "newest_first", "as_is"):
            if getattr(self, name) not in (None, True, False):
                raise InputError(f"{name} takes True or False, not {shown(getattr(self, name))}")
        if both := set(self.right) & set(self.wrong):
            raise InputError(f"{shown(min(both))} cannot be both --right and --wrong")
        if self.dates not in (None, *DATE_ORDERS):
            raise InputError(f"--dates takes {' or '.join(DATE_ORDERS)}, not {shown(self.dates)}")
        if self.time_unit not in (None, *TIME_UNITS):
            units = ", ".join(TIME_UNITS)
            raise InputError(f"--time-unit takes one of {units}, not {shown(self.time_unit)}")

    def keywords(self) -> dict[str, Any]:
        return attrs.asdict(self, recurse=False)


@contextmanager
def spelling_options() -> Iterator[None]:
    """Add the flags to an error of the engine that points to one of these options."""
    try:
        yield
    except LogError as error:
        name, _, roles = (error.option or "").partition("=")
        flags = {
            "dates": [" or ".join(f"--dates {order}" for order in reversed(DATE_ORDERS))],
            "columns": [f"--column {role}=" for role in roles.split(",")],
        }
        if name not in flags:
            raise
        raise LogError(f"{error} with {' '.join(flags[name])}") from None


@attrs.frozen
class Request:
    """What is asked of a reader.

    Attributes:
        survey: Asks for every KC model, and excuses a log that has no KCs.
        must_map: Whether it is an error if the model lists problems, and none of the log's.
    """

    options: ReadOptions
    model: Model | None = None
    progress: Progress = silent
    survey: bool = False
    must_map: bool = True

    @property
    def is_mapped(self) -> bool:
        return bool(self.model and self.model.problems)


@attrs.frozen(kw_only=True)
class Reading:
    """How one file's rows were found.

    Attributes:
        rows: Their number, with those that the reader skipped.
        columns: The names of the columns used, by role.
        kc_model, kc_models: The one that the rows have their KCs from, and the names of them all.
        exact: Whether the format leaves nothing to be judged from the rows.
        ids_are_judged: Whether only the rows showed which column holds the answers' ids.
        kcs_are_apart: Whether it is certain that no KC's name is several joined together.
        times: How the times were taken, where there was a choice.
        remarks: What else was decided, or passed over, as clauses for people.
        last_page: Whether the file ends an LRS's reply; None if it is no page of one.
    """

    source: str
    format: str
    rows: int
    columns: Mapping[str, list[str]]
    ignored: Sequence[str] = ()
    layout: Mapping[str, str | int] = attrs.Factory(dict)
    kc_model: str | None = None
    kc_models: Sequence[str] = ()
    exact: bool = False
    ids_are_judged: bool = False
    kcs_are_apart: bool = True
    times: str = ""
    remarks: Sequence[str] = ()
    last_page: bool | None = None

    def agrees_with(self, other: "Reading") -> bool:
        """Whether two parts of one file were taken in the same way."""
        return (self.columns, self.times) == (other.columns, other.times)


Part: TypeAlias = tuple[Rows, Reading]
