"""What a check is, and how it searches for a counter-example and shrinks it."""

import copy
import functools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import attrs
import hypothesis
import numpy as np
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis.errors import Flaky
from hypothesis.strategies import SearchStrategy

from ckt_engine.errors import InputError, shown
from ckt_engine.model import Model
from ckt_engine.validation import MAX_KCS_PER_STEP

T = TypeVar("T")
Strategy: TypeAlias = Callable[["Search"], SearchStrategy[Any]]

TOLERANCE = 1e-9
"""Two results that differ by no more than this differ only by rounding."""


class BrokenLawError(AssertionError):
    """A plug-in broke a law. From a check, the message has the law and the counter-example."""


class NoResultError(BrokenLawError):
    """The plug-in raised, or gave nonsense, so the law in hand could not even be tried."""


@attrs.frozen(kw_only=True)
class Search:
    """How counter-examples are looked for.

    Attributes:
        seed: The same seed tries the same examples.
        effort: Multiplies the number of examples.
        widest: The most KCs on a step. Lower it for a rule whose cost grows fast with the width.
        model: Try a selector on this curriculum, not on made-up ones.
    """

    seed: int = 0
    effort: float = 1
    widest: int = MAX_KCS_PER_STEP
    model: Model | None = attrs.field(default=None, eq=id)

    def __attrs_post_init__(self) -> None:
        if not 0 < self.effort <= 1000:
            raise InputError(f"effort must be above 0 and at most 1000, not {shown(self.effort)}")
        if not 2 <= self.widest <= MAX_KCS_PER_STEP:
            raise InputError(f"widest must be from 2 to {MAX_KCS_PER_STEP}, not {self.widest}")
        if self.model is not None and not self.model.problems:
            raise InputError("the model lists no problems to try a selector on")


class Cases(NamedTuple):
    """A kind of input.

    Attributes:
        strategy, examples: How to draw inputs, and how many to try.
        spell: Writes one down as Python.
        adapt: Given a plug-in, the function that turns what was drawn into an input for it.
    """

    strategy: Strategy
    examples: int
    spell: Callable[[Any], str]
    adapt: Callable[[Any], Callable[[Any], Any]] = lambda plug_in: lambda drawn: drawn


@attrs.frozen
class Result:
    """What one check found.

    Attributes:
        status: `passed`; `failed`; or `blocked`, when a crash that an earlier check found kept
            some examples from being tried.
        counter_example: The smallest failing input found, as Python.
        fault: What the plug-in did with it.
        crashed: Whether it raised or gave nonsense, rather than a wrong value.
    """

    name: str
    law: str
    status: Literal["passed", "failed", "blocked"]
    counter_example: str | None = None
    fault: str | None = None
    crashed: bool = False

    def __str__(self) -> str:
        if self.status != "failed":
            return f"{self.name} {self.status}"
        example = f"{self.counter_example}\n\n{self.fault}".replace("\n", "\n    ")
        return f"{self.name} failed. The law: {self.law}\n\n    {example}".replace("    \n", "\n")


@attrs.frozen(repr=False)
class Check:
    """A named law. Calling it on a plug-in raises `BrokenLawError` if that breaks the law."""

    name: str
    law: str
    test: Callable[[Any, Any], None]
    cases: tuple[Cases, ...]
    binds: Callable[[Any], bool]

    def __call__(self, plug_in: object, **search: Any) -> None:
        __tracebackhide__ = True
        result = self.run(plug_in, Search(**search))
        if result.status == "failed":
            raise BrokenLawError(str(result))

    def __repr__(self) -> str:
        return self.name

    def run(
        self, plug_in: object, search: Search, *, shrink: bool = True, crashes: bool = False
    ) -> Result:
        """Try the law. `crashes` says that a crash is known of, and should not be told again."""
        subject = twin(plug_in)  # What one check does to a plug-in must not reach the next.
        failures: list[tuple[Any, BrokenLawError]] = []
        blocked = False

        def attempt(adapt: Callable[[Any], Any], drawn: Any) -> None:
            nonlocal blocked
            case = adapt(drawn)
            try:
                self.test(subject, case)
            except BrokenLawError as error:
                if crashes and isinstance(error, NoResultError):
                    blocked = True
                    return
                failures.append((case, error))
                raise BrokenLawError from None

        for cases in self.cases if self.binds(plug_in) else ():
            # A NaN is judged where it comes out. A plug-in with hidden state is `Flaky`: it may
            # not fail twice alike, but it has still failed.
            with np.errstate(all="ignore"), suppress(BrokenLawError, Flaky):
                try_one = functools.partial(attempt, cases.adapt(plug_in))
                with suppress(BrokenLawError):
                    for drawn in sample(cases.strategy, cases.examples, search):
                        try_one(drawn)
                if failures and shrink:
                    _explore(cases.strategy, cases.examples, search, try_one)
            if failures:
                case, error = failures[-1]
                found = cases.spell(case), str(error), isinstance(error, NoResultError)
                return Result(self.name, self.law, "failed", *found)
        return Result(self.name, self.law, "blocked" if blocked else "passed")


class Laws(dict[str, Check]):
    """The checks for one kind of plug-in, by name."""

    def add(
        self, name: str, *cases: Cases, binds: Callable[[Any], bool] = lambda plug_in: True
    ) -> Callable[[Callable[[Any, Any], None]], Check]:
        """Make a check of a function of (plug-in, case). Its docstring is the law in words."""
        return lambda test: self.setdefault(
            name, Check(name, " ".join((test.__doc__ or name).split()), test, cases, binds)
        )


def twin(plug_in: T) -> T:
    """A copy with a memory of its own, or the plug-in itself if it cannot be copied."""
    try:
        copied = copy.deepcopy(plug_in)
        # A cache written as a class attribute is memory too.
        for name, value in vars(type(plug_in)).items():
            if isinstance(value, dict | list | set) and not name.startswith("__"):
                getattr(copied, "__dict__", {}).setdefault(name, copy.deepcopy(value))
    except Exception:
        return plug_in
    return copied


@contextmanager
def calling(call: object, advice: str = "") -> Iterator[None]:
    """Whatever a plug-in raises is a finding, not a crash of the kit."""
    try:
        yield
    except BrokenLawError:
        raise
    except (Exception, SystemExit) as error:
        raise NoResultError(f"{call} raised {type(error).__name__}: {error}{advice}") from None


@contextmanager
def when(occasion: str) -> Iterator[None]:
    """Say how a fault was reached, where the counter-example is only the starting point."""
    try:
        yield
    except BrokenLawError as error:
        raise type(error)(f"{occasion}, {error}") from None


@functools.lru_cache(maxsize=32)
def sample(strategy: Strategy, examples: int, search: Search) -> list[Any]:
    """Drawing an example costs far more than trying it, so all laws share one draw."""
    drawn: list[Any] = []
    _explore(strategy, examples, search, drawn.append)
    return drawn


def _explore(
    strategy: Strategy, examples: int, search: Search, attempt: Callable[[Any], None]
) -> None:
    settings = hypothesis.settings(
        max_examples=math.ceil(examples * search.effort),
        phases=[Phase.generate, Phase.shrink],
        database=None,
        deadline=None,
        derandomize=False,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    explore = hypothesis.given(strategy(search))(lambda case: attempt(case))
    hypothesis.seed(search.seed)(settings(explore))()
