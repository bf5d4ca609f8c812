"""Which serving an answer belongs to, and whether it is a retry."""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

RECENT_STEPS = 1024
"""A retry is known for one while its first attempt is among this many latest ones."""

_NUMBER_BYTES, _DIGEST_BYTES = 4, 6
ENTRY_BYTES = _NUMBER_BYTES + 2 * _DIGEST_BYTES


class Recent(NamedTuple):
    """What a student's state keeps of their servings.

    Attributes:
        servings: How many there have been.
        number, problem, view: Of the serving that the latest answer belonged to.
        settled: If that has no view: for each step answered, whether its last try got full marks.
        seen: An `entry` for each recent first attempt that had a view, oldest first. A state is
            written with every answer, so these are short digests in place of a thousand names.
    """

    servings: int = 0
    number: int = 0
    problem: str = ""
    view: str | None = None
    settled: Mapping[str, bool] = {}
    seen: bytes = b""

    def without_view(
        self, problem: str, step: str, full_marks: bool, may_retry: bool
    ) -> tuple["Recent", bool]:
        """After an answer with no view, and whether it was a retry.

        A step that is repeated after an error on it is a retry. Another problem, or a step
        repeated after full marks, opens a serving.
        """
        if problem == self.problem and self.view is None:
            retry = may_retry and self.settled.get(step) is False
            if retry or step not in self.settled:
                settled = {**self.settled, step: full_marks}
                if len(settled) > RECENT_STEPS:
                    del settled[next(iter(settled))]
                return Recent(self.servings, self.number, problem, None, settled, self.seen), retry
        number = self.servings + 1
        return Recent(number, number, problem, None, {step: full_marks}, self.seen), False

    def in_view(self, problem: str, view: str, step: str) -> tuple["Recent", bool]:
        """After an answer with a view, and whether its step had been answered in that view."""
        number = self.number_of(problem, view) or self.servings + 1
        attempt = entry(number, problem, view, step)
        retry = number <= self.servings and attempt in self.seen
        seen = self.seen if retry else (self.seen + attempt)[-RECENT_STEPS * ENTRY_BYTES :]
        return Recent(max(number, self.servings), number, problem, view, {}, seen), retry

    def number_of(self, problem: str, view: str) -> int | None:
        """The number of the serving with this view, if it is recent."""
        at = self.seen.rfind(_digest(problem, view))
        return None if at < 0 else int.from_bytes(self.seen[at - _NUMBER_BYTES : at])

    def has_answered(self, step: str) -> bool:
        """Whether the step has been answered in the latest serving."""
        if self.view is None:
            return step in self.settled
        return entry(self.number, self.problem, self.view, step) in self.seen

    def next_view(self, problem: str) -> str:
        """A view for the coming serving. After a retraction, the next number may have been used."""
        number = self.servings + 1
        while self.number_of(problem, view := f"serving-{number}"):
            number += 1
        return view


def entry(number: int, problem: str, view: str, step: str) -> bytes:
    return number.to_bytes(_NUMBER_BYTES) + _digest(problem, view) + _digest(step)


def _digest(*names: str) -> bytes:
    return hashlib.blake2b(ascii(names).encode(), digest_size=_DIGEST_BYTES).digest()
