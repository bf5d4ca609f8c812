"""Rows as a file has them, before the rules for order, servings and retries are applied."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from ckt_engine.log.coded import Coded
from ckt_engine.log.log import Columns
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

_BLANKS = {
    "view": np.int8(NO_VIEW),
    "attempt": np.int8(UNSTATED),
    "event_id": np.array("", "T"),
    "imperfect": False,
}


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Rows(Columns):
    """What every reader gives: columns in the file's order. `log_of_rows` makes a `Log` of them.

    Rows can be pickled, split by student and joined again. A student's part of the log depends
    only on that student's rows and their order.

    Attributes:
        problem, step: The name is empty where a row has none.
        view: A number from 0 for each view, else NO_VIEW, WHOLE_RUN or one of SITTING_VIEWS.
        order, duration: NaN where a row has none. Durations are in seconds.
        day_first_time: The other reading of `time`, where dates fit both month and day first.
        tie_break: Orders rows that have the same time.
        event_id: Empty where a row has none.
        score: From 0 to 1, or NaN where the outcome says it all.
        imperfect: True where a pass mark has made a right answer of less than the best score.
        voided: Event ids that were withdrawn. Their rows may be in another file, so every part
            of a split keeps them all.
    """

    outcome: Codes
    attempt: Codes | None = None
    order: Floats | None = None
    day_first_time: Floats | None = None
    tie_break: Floats | None = None
    duration: Floats | None = None
    event_id: Texts | None = None
    imperfect: Flags | None = None
    voided: frozenset[str] = frozenset()

    def full_marks(self, block: slice) -> Flags:
        right: Flags = self.outcome[block] == RIGHT
        return right if self.score is None else right & ~(self.score[block] < 1)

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
            coded = dict.fromkeys(["student", "problem", "step", "kcs", "source"], none)
            return Rows(**coded, outcome=none.codes, line=none.codes)  # type: ignore[arg-type]
        if len(parts) == 1:
            return parts[0]
        skipped: Counter[str] = sum((Counter(part.skipped) for part in parts), Counter())
        voided = frozenset[str]().union(*(part.voided for part in parts))
        return Rows._joined(parts, voided=voided, skipped=dict(skipped))

    def _blank(self, name: str) -> Any:
        if name == "day_first_time" and self.time is not None:
            return self.time
        return np.full(len(self), _BLANKS[name]) if name in _BLANKS else super()._blank(name)
