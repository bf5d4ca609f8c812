"""Rows as a file has them, before the rules for order, servings and retries are applied."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from ckt_engine.log.columns import Coded
from ckt_engine.log.log import ProblemName
from ckt_engine.numeric.arrays import Codes, Flags, Floats, Texts

# Outcomes. Rows with a negative one are no answers, but they take time and can end a serving.
RIGHT, WRONG, UNGRADED, BY_TUTOR, NO_STEP = 1, 0, -1, -2, -3
NOT_ANSWERS = {UNGRADED: "no outcome", BY_TUTOR: "performed by the tutor", NO_STEP: "no step"}

# What a row says of its attempt. FIRST can still be a repeat within its view; TRACED cannot.
UNSTATED, FIRST, LATER, TRACED = 0, 1, 2, 3

NO_VIEW = -1
"""The serving is the run of rows on one problem, until a step is repeated after a success."""
WHOLE_RUN = -2
"""The serving is the run of rows on one problem, whatever is repeated in it."""
SITTING_VIEWS = -3
"""This number and those below it stand for views that end when the student leaves for a while."""

RETRY, DUPLICATE, MERGED, VOIDED = "retry", "duplicate", "merged into its answer", "voided"

_ABSENT = {
    "view": NO_VIEW,
    "attempt": UNSTATED,
    "order": np.nan,
    "time": np.nan,
    "tie_break": np.nan,
    "duration": np.nan,
    "event_id": "",
    "score": np.nan,
    "imperfect": False,
    "learn": True,
}


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Rows:
    """What every reader gives: columns in the file's order. `log_of_rows` makes a `Log` of them.

    Rows can be pickled, split by student and joined again. A student's part of the log depends
    only on that student's rows and their order.

    Attributes:
        problem, step: The name is empty where a row has none.
        view: A number from 0 for each view, else NO_VIEW, WHOLE_RUN or one of SITTING_VIEWS.
        order, time, duration: NaN where a row has none. Times and durations are in seconds.
        day_first_time: The other reading of `time`, where dates fit both month and day first.
        tie_break: Orders rows that have the same time.
        event_id: Empty where a row has none.
        score: From 0 to 1, or NaN where the outcome says it all.
        imperfect: True where a pass mark has made a right answer of less than the best score.
        learn: False for a placement answer.
        tags: Further columns, by name, with an empty string where a row has no value.
        voided: Event ids that were withdrawn. Their rows may be in another file, so every part
            of a split keeps them all.
        skipped: The rows that the reader has already left out, by reason.
    """

    student: Coded[str]
    problem: Coded[ProblemName]
    step: Coded[str]
    kcs: Coded[tuple[str, ...]]
    outcome: Codes
    source: Coded[str]
    line: Codes
    view: Codes | None = None
    attempt: Codes | None = None
    order: Floats | None = None
    time: Floats | None = None
    day_first_time: Floats | None = None
    tie_break: Floats | None = None
    duration: Floats | None = None
    event_id: Texts | None = None
    score: Floats | None = None
    imperfect: Flags | None = None
    learn: Flags | None = None
    tags: Mapping[str, Coded[str]] = attrs.Factory(dict)
    voided: frozenset[str] = frozenset()
    skipped: Mapping[str, int] = attrs.Factory(dict)

    def __len__(self) -> int:
        return len(self.outcome)

    def place(self, row: int) -> str:
        return f"{self.source[row]}, line {self.line[row]}"

    def full_marks(self, block: slice) -> Flags:
        right: Flags = self.outcome[block] == RIGHT
        return right if self.score is None else right & ~(self.score[block] < 1)

    def take(self, rows: Codes | Flags | slice, skipped: Mapping[str, int] | None = None) -> "Rows":
        """These rows, with the given counts of skipped rows."""
        taken: dict[str, Any] = {
            name: column.take(rows) if isinstance(column, Coded) else column[rows]
            for name, column in self._columns().items()
        }
        tags = {name: tag.take(rows) for name, tag in self.tags.items()}
        return Rows(**taken, tags=tags, voided=self.voided, skipped=skipped or {})

    def without(self, unwanted: Flags, reason: str) -> "Rows":
        """The other rows, with these counted as skipped."""
        if not unwanted.any():
            return self
        skipped = Counter(self.skipped) + Counter({reason: int(unwanted.sum())})
        return self.take(~unwanted, dict(skipped))

    @staticmethod
    def concatenate(parts: Sequence["Rows"]) -> "Rows":
        """The parts end to end. They need not have the same optional columns."""
        if not parts:
            none: Coded[Any] = Coded(np.zeros(0, np.int8), [])
            return Rows(**dict.fromkeys(_CODED, none), outcome=none.codes, line=none.codes)  # type: ignore[arg-type]
        if len(parts) == 1:
            return parts[0]
        joined: dict[str, Any] = {}
        for name in {name for part in parts for name in part._columns()}:
            columns = [part._filled(name) for part in parts]
            joined[name] = (np.concatenate if name not in _CODED else Coded.concatenate)(columns)
        tags = {
            name: Coded.concatenate([part._tag(name) for part in parts])
            for name in dict.fromkeys(name for part in parts for name in part.tags)
        }
        skipped: Counter[str] = sum((Counter(part.skipped) for part in parts), Counter())
        voided = frozenset[str]().union(*(part.voided for part in parts))
        return Rows(**joined, tags=tags, voided=voided, skipped=dict(skipped))

    def _columns(self) -> dict[str, Any]:
        fields = attrs.asdict(self, recurse=False)
        del fields["skipped"], fields["voided"], fields["tags"]
        return {name: column for name, column in fields.items() if column is not None}

    def _tag(self, name: str) -> Coded[str]:
        return self.tags[name] if name in self.tags else Coded.constant("", len(self))

    def _filled(self, name: str) -> Any:
        if (column := getattr(self, name)) is not None:
            return column
        if name == "day_first_time":
            return self._filled("time")
        absent = _ABSENT[name]
        return np.full(
            len(self), absent, {int: "i1", float: "f8", str: "T", bool: "?"}[type(absent)]
        )


_CODED = ("student", "problem", "step", "kcs", "source")
