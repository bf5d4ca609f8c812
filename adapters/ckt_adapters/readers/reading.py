"""What a format's reader is asked for, and what it gives."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import attrs

from ckt_adapters.readers.options import ReadOptions
from ckt_engine import Model
from ckt_engine.log import Coded, Rows
from ckt_engine.progress import Progress, silent

KC_MODEL = "\0"
"""Begins the name of a tag that holds a KC model's KCs, so that they follow their rows."""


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


def kc_models_in(tags: Mapping[str, Coded[Any]]) -> dict[str, Coded[tuple[str, ...]]]:
    """Rows from a file without some model have the empty text there, which becomes no KCs."""
    return {name[1:]: tag.map(tuple) for name, tag in tags.items() if name.startswith(KC_MODEL)}
