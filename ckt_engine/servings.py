"""Which serving an answer belongs to, whether it is a retry, and whether its step is familiar."""

import hashlib
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from ckt_engine.events import AnyEvent, Event, Reset
from ckt_engine.model import problem_id

RECENT_STEPS = 1024
"""A first attempt is remembered while it is among this many latest ones."""

NUMBER_BYTES, DIGEST_BYTES = 4, 6
ENTRY_BYTES = NUMBER_BYTES + 2 * DIGEST_BYTES + 1
_NO_VIEW = bytes(DIGEST_BYTES)

OCCASION = re.compile(r"serving-\d+-[0-9a-f]{12}(?=-[0-9a-f]{8})")
"""How a view from `select` begins. This much of it says nothing of the problem."""


class Recent(NamedTuple):
    """What a student's state keeps of their servings.

    Attributes:
        servings: How many there have been.
        number, problem, view: Of the serving that the latest answer belonged to.
        settled: If that has no view: for each step answered, whether its last try got full marks.
        seen: An entry for each recent first attempt, oldest first: the serving's number, digests
            of the view and of the step, and the outcome. A state is written with every answer, so
            these stand in for a thousand names.
    """

    servings: int = 0
    number: int = 0
    problem: str = ""
    view: str | None = None
    settled: Mapping[str, bool] = {}
    seen: bytes = b""

    def after(self, event: AnyEvent) -> tuple["Recent", bool]:
        """After any event, and whether it was a retry. A reset ends the serving."""
        if isinstance(event, Event):
            return self.after_answer(event)
        return Recent(self.servings, seen=self.seen) if isinstance(event, Reset) else self, False

    def after_answer(self, answer: Event, remember: bool = False) -> tuple["Recent", bool]:
        """`remember` keeps an entry even where there is no view to know a retry by."""
        problem = problem_id(answer.problem, answer.unit) if answer.unit else answer.problem
        step, view = answer.step, answer.view
        if view is None:
            number, settled, retry = self._without_view(problem, answer)
        else:
            number, settled = self._number_of(problem, view) or self.servings + 1, {}
            retry = number <= self.servings and self._has_entry(number, problem, view, step)
        seen = self.seen
        if not retry and (remember or view is not None):
            seen += serving_key(number, problem, view) + step_key(problem, step)
            seen = (seen + (b"\1" if answer.correct else b"\0"))[-RECENT_STEPS * ENTRY_BYTES :]
        servings = number if number > self.servings else self.servings
        return Recent(servings, number, problem, view, settled, seen), retry

    def has_answered(self, step: str) -> bool:
        """Whether the step has been answered in the latest serving."""
        if self.view is None:
            return step in self.settled
        return self._has_entry(self.number, self.problem, self.view, step)

    def last_outcome(self, problem: str, step: str) -> bool | None:
        """How the latest first attempt at this very step went, if there was a recent one."""
        at = self.seen.rfind(step_key(problem, step))
        return None if at < 0 else bool(self.seen[at + DIGEST_BYTES])

    def next_view(self, problem: str, occasion: str) -> str:
        """A view for the coming serving, unlike any for another problem or occasion."""
        number, mark = self.servings + 1, f"{digest(occasion).hex()}-{digest(problem).hex()[:8]}"
        while self._number_of(problem, view := f"serving-{number}-{mark}"):
            number += 1
        return view

    def _without_view(self, problem: str, answer: Event) -> tuple[int, dict[str, bool], bool]:
        """A step that is repeated after an error on it is a retry. Another problem, or a step
        that is repeated after full marks, opens a serving."""
        step, full_marks = answer.step, answer.correct and answer.score is None
        if problem == self.problem and self.view is None:
            retry = answer.may_retry is not False and self.settled.get(step) is False
            if retry or step not in self.settled:
                settled = {**self.settled, step: full_marks}
                if len(settled) > RECENT_STEPS:
                    del settled[next(iter(settled))]
                return self.number, settled, retry
        return self.servings + 1, {step: full_marks}, False

    def _number_of(self, problem: str, view: str) -> int | None:
        at = self.seen.rfind(digest(problem, view))
        return None if at < 0 else int.from_bytes(self.seen[at - NUMBER_BYTES : at])

    def _has_entry(self, number: int, problem: str, view: str, step: str) -> bool:
        # The entries that came from a state of format 1 or 2 know a step without its problem.
        serving = serving_key(number, problem, view)
        return serving + step_key(problem, step) in self.seen or serving + digest(step) in self.seen


def serving_key(number: int, problem: str, view: str | None) -> bytes:
    return number.to_bytes(NUMBER_BYTES) + (_NO_VIEW if view is None else digest(problem, view))


def step_key(problem: str, step: str) -> bytes:
    """It must differ from the digest of a view with the same name as the step."""
    return digest(problem, step, "step")


@lru_cache(maxsize=1024)  # Each answer asks for its view's several times.
def digest(*names: str) -> bytes:
    return hashlib.blake2b(ascii(names).encode(), digest_size=DIGEST_BYTES).digest()
