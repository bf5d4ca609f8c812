"""Update rules: how one answer changes the chance that a student knows each KC of a step.

A rule is written once, in plain arithmetic. The same code runs on floats when live, on arrays in
replay, and on differentiable numbers in fitting. Only branching on a value needs help: `where`.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, TypeAlias, runtime_checkable

import attrs

Number: TypeAlias = Any
"""A float, an array of floats, or a differentiable array: whatever has arithmetic."""


class Parameter(NamedTuple):
    """A number of a rule's own that is fitted for each KC: where it starts, and its bounds."""

    start: float
    low: float
    high: float


@attrs.define(init=False, repr=False, eq=False, slots=False)
class KC:
    """One KC of a step, as a rule sees it. `known` is always strictly between 0 and 1.

    Whatever else the rule declares is an attribute too.
    """

    known: Number
    learn: Number
    guess: Number
    slip: Number

    def __init__(
        self, known: Number, learn: Number, guess: Number, slip: Number, **declared: Number
    ) -> None:
        self.known, self.learn, self.guess, self.slip = known, learn, guess, slip
        if declared:
            vars(self).update(declared)

    def replace(self, **changes: Number) -> "KC":
        return KC(**vars(self) | changes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, KC) and vars(self) == vars(other)

    def __repr__(self) -> str:
        return f"KC({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"

    if TYPE_CHECKING:

        def __getattr__(self, declared: str) -> Number: ...


@runtime_checkable
class Rule(Protocol):
    """Any class with these two methods is a rule. The tracer adds the safeguards.

    It may also declare:
        parameters: A `Parameter` for each number of its own.
        memory: The first value of each number that it keeps for a student and KC. Then
            `remember(kcs, correct)` gives the new ones: a mapping for each KC.
        reads: "elapsed", the days since the last answer on the KC, and "score", from 0 to 1.
            `predict` is never shown the score.
        settings: What tells it from other rules of its class; by default, what it was made from.
        arrays: False, if it runs on floats alone. It is then replayed slowly, and not fitted.
        claims: The names of the optional laws that `ckt check` should hold it to.
    """

    def predict(self, kcs: Sequence[KC]) -> Number:
        """The chance of a right answer to a step that needs these KCs."""

    def update(self, kcs: Sequence[KC], correct: bool) -> Sequence[Number]:
        """The new chance of knowing each KC, in the same order, learning included."""


def where(condition: Any, if_true: Number, if_false: Number) -> Number:
    """`if_true if condition else if_false`, for floats, arrays and differentiable numbers alike."""
    if condition is True:
        return if_true
    if condition is False:
        return if_false
    return condition.__array_namespace__().where(condition, if_true, if_false)


def success(kc: KC) -> Number:
    """The chance of executing this KC correctly."""
    return kc.known * (1 - kc.slip) + (1 - kc.known) * kc.guess


def learned(kc: KC, known: Number) -> Number:
    """The chance of knowing the KC after the opportunity to learn it."""
    return known + (1 - known) * kc.learn


def after_correct(kc: KC) -> Number:
    """A right answer means that this KC was executed correctly, whatever else the step needs."""
    return learned(kc, kc.known * (1 - kc.slip) / success(kc))


def after_error(kc: KC, others: Number = 1.0) -> Number:
    """Bayes' rule for an error, given the chance that the step's other KCs all went right."""
    # Summing the two ways to fail keeps the digits that 1 - success * others loses near mastery.
    if_known = kc.known * (1 - (1 - kc.slip) * others)
    return learned(kc, if_known / (if_known + (1 - kc.known) * (1 - kc.guess * others)))


def at_fault(kcs: Sequence[KC]) -> list[Number]:
    """After an error, the chance that each KC was executed wrongly. Several can have been."""
    failures = [kc.known * kc.slip + (1 - kc.known) * (1 - kc.guess) for kc in kcs]
    error = 0.0
    for failure in failures:  # Near mastery, 1 less the product of the successes can round to 0.
        error = error + (1 - error) * failure
    return [failure / error for failure in failures]


@attrs.frozen
class Standard:
    """Corbett and Anderson (1995): every KC of a failed step takes the whole blame."""

    claims: ClassVar = ("standard-on-one-kc",)

    def predict(self, kcs: Sequence[KC]) -> Number:
        return sum(map(success, kcs)) / len(kcs)

    def update(self, kcs: Sequence[KC], correct: bool) -> list[Number]:
        return list(map(after_correct if correct else after_error, kcs))


@attrs.frozen
class Conjunctive:
    """Koedinger, Pavlik, Stamper, Nixon and Ritter (2011): blame goes where it is likely due."""

    claims: ClassVar = ("standard-on-one-kc", "exact-bayes", "blames-less-known")

    def predict(self, kcs: Sequence[KC]) -> Number:
        return math.prod(map(success, kcs))

    def update(self, kcs: Sequence[KC], correct: bool) -> list[Number]:
        if correct:
            return [after_correct(kcs[0])] if len(kcs) == 1 else list(map(after_correct, kcs))
        if len(kcs) == 1:
            return [after_error(kcs[0])]
        chances = list(map(success, kcs))
        whole = math.prod(chances)
        return list(map(after_error, kcs, [whole / chance for chance in chances]))


@attrs.frozen
class BlameHardest:
    """An error counts only against the least-known KC, or all that tie for it."""

    claims: ClassVar = ("standard-on-one-kc", "blames-less-known")

    def predict(self, kcs: Sequence[KC]) -> Number:
        return Conjunctive().predict(kcs)

    def update(self, kcs: Sequence[KC], correct: bool) -> list[Number]:
        if correct:
            return Standard().update(kcs, correct)
        least = kcs[0].known
        for kc in kcs[1:]:
            least = where(kc.known < least, kc.known, least)
        return [where(kc.known <= least, after_error(kc), learned(kc, kc.known)) for kc in kcs]


@attrs.frozen
class NoisyAnd:
    """Guess and slip belong to the whole step, as in DINA; here they are the means over its KCs."""

    claims: ClassVar = ("standard-on-one-kc", "blames-less-known")

    def predict(self, kcs: Sequence[KC]) -> Number:
        return success(self._as_one(kcs))

    def update(self, kcs: Sequence[KC], correct: bool) -> list[Number]:
        step = self._as_one(kcs)

        def likelihood(all_known: Number) -> Number:
            right = success(KC(all_known, 0.0, step.guess, step.slip))
            return right if correct else 1 - right

        def posterior(known: Number) -> Number:
            if_known = known * likelihood(step.known / known) + _TINY
            return if_known / (if_known + (1 - known) * likelihood(0.0))

        return [learned(kc, posterior(kc.known)) for kc in kcs]

    @staticmethod
    def _as_one(kcs: Sequence[KC]) -> KC:
        return KC(
            known=math.prod(kc.known for kc in kcs),
            learn=0.0,
            guess=sum(kc.guess for kc in kcs) / len(kcs),
            slip=sum(kc.slip for kc in kcs) / len(kcs),
        )


@attrs.frozen
class Forgets:
    """Conjunctive, but at each opportunity a known KC may `lapse`, before it may be learnt again.

    This is pyBKT's model, whose `forgets` is lapse * (1 - learn).
    """

    parameters: ClassVar = {"lapse": Parameter(0.01, 0.0, 0.5)}

    def predict(self, kcs: Sequence[KC]) -> Number:
        return Conjunctive().predict(kcs)

    def update(self, kcs: Sequence[KC], correct: bool) -> list[Number]:
        knew = Conjunctive().update([kc.replace(learn=0.0) for kc in kcs], correct)
        return list(map(self._carried_on, kcs, knew))

    @staticmethod
    def _carried_on(kc: KC, known: Number) -> Number:
        after = kc.learn + (1 - kc.learn) * known * (1 - kc.lapse)
        # An import can bring a lapse over 1, and a placement answer has no learning to offset it.
        return where(after < 0, 0.0, after)


_TINY = 1e-300  # Without guessing, the chance of a right answer to a wide step can underflow to 0.

BUILT_IN_RULES: Mapping[str, Callable[[], Rule]] = MappingProxyType(
    {
        "standard": Standard,
        "conjunctive": Conjunctive,
        "blame-hardest": BlameHardest,
        "noisy-and": NoisyAnd,
        "forgets": Forgets,
    }
)
