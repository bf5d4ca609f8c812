"""What a format's reader is asked for, and what it gives."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import attrs

from ckt_adapters.readers.options import ReadOptions
from ckt_engine import Model
from ckt_engine.log import Coded, Rows
from ckt_engine.progress import Progress, silent

_KC_MODEL = "\0"  # Begins the name of a tag that holds a KC model.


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
    def needs_kcs(self) -> bool:
        return not self.survey and not (self.model and self.model.problems)


@attrs.frozen(kw_only=True)
class Reading:
    """How one file's rows were found.

    Attributes:
        rows: Their number, with those that the reader skipped.
        columns: The names of the columns used, by role.
        kc_model: The one that the rows have their KCs from.
        kc_models: The names of them all.
        exact: Whether the format leaves nothing to be judged from the rows.
        kcs_are_apart: Whether it is certain that no KC's name is several joined together.
        to_the_second: Whether the times are fine enough to tell two answers apart.
        times, outcomes: How those columns were taken, where there was a choice.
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
    kcs_are_apart: bool = True
    to_the_second: bool = False
    times: str = ""
    outcomes: str = ""
    last_page: bool | None = None

    def agrees_with(self, other: "Reading") -> bool:
        """Whether two parts of one file were taken in the same way."""
        return (self.columns, self.times) == (other.columns, other.times)


class Part(NamedTuple):
    """Some rows, and how they were read."""

    rows: Rows
    reading: Reading


def kc_model_tags(models: Mapping[str, Coded[tuple[str, ...]]]) -> dict[str, Coded[str]]:
    """KC models as tags, which follow their rows into the log."""
    return {_KC_MODEL + name: kcs.map(json.dumps) for name, kcs in models.items()}


def kc_models_in(tags: Mapping[str, Coded[str]]) -> dict[str, Coded[tuple[str, ...]]]:
    return {
        name.removeprefix(_KC_MODEL): tag.map(lambda text: tuple(json.loads(text or "[]")))
        for name, tag in tags.items()
        if name.startswith(_KC_MODEL)
    }


def other_tags(tags: Mapping[str, Coded[str]]) -> dict[str, Coded[str]]:
    return {name: tag for name, tag in tags.items() if not name.startswith(_KC_MODEL)}
