"""Hypothesis strategies for parameters, steps, models and histories.

They favour the places where plug-ins go wrong: the margin, ties, and a guess or slip of 0. They
shrink toward short steps with round numbers.
"""

import random
from collections.abc import Sequence
from typing import TypeVar

import attrs
from hypothesis import strategies as st

from ckt_engine.live.consistency import TEXTBOOK_MARGIN
from ckt_engine.live.validation import MAX_KCS_PER_STEP
from ckt_engine.model import Model, Params
from ckt_engine.rules import KC
from ckt_engine.state import Event

T = TypeVar("T")

_MARGIN = 1e-4


def _between(low: int, high: int) -> st.SearchStrategy[float]:
    """Whole thousandths. Hypothesis's own floats crowd round 0, and shrink slowly."""
    return st.integers(low, high).map(lambda thousandths: thousandths / 1000)


_KNOWN = st.sampled_from([0.5, 0.3, 0.7, 0.1, 0.9, 0.95, 0.99]) | _between(10, 990)
_LEARN = st.sampled_from([0.1, 0.25, 0.5]) | _between(1, 999)
_NOISE = st.sampled_from([(0.2, 0.1), (0.1, 0.2), (0.1, 0.1), (0.3, 0.05), (0.4, 0.4)]) | st.tuples(
    _between(1, 499), _between(1, 499)
)
_EDGE_KNOWN = [_MARGIN, 1 - _MARGIN]
_EDGE_LEARN = [0.0, 1.0]
_EDGE_NOISE = [(0.2, 0.0), (0.0, 0.1), (0.0, 0.0), (0.9, 0.0), (0.0, 0.9), (0.6, 0.3), (0.5, 0.499)]

_ANY_KNOWN = _KNOWN | st.sampled_from(_EDGE_KNOWN)
_ANY_LEARN = _LEARN | st.sampled_from(_EDGE_LEARN)
_ANY_NOISE = _NOISE | st.sampled_from(_EDGE_NOISE)


def parameters() -> st.SearchStrategy[Params]:
    """One KC's valid parameters, 0 and 1 included."""
    priors = _KNOWN | st.sampled_from([0.0, 1.0])
    return st.tuples(priors, _ANY_LEARN, _ANY_NOISE).map(lambda p: Params(p[0], p[1], *p[2]))


def kcs(*, edges: bool = True) -> st.SearchStrategy[KC]:
    """A KC as a rule sees it. With `edges`, also at the default margin and with parameters of 0."""
    return _kcs(_ANY_KNOWN, _ANY_LEARN, _ANY_NOISE) if edges else _kcs(_KNOWN, _LEARN, _NOISE)


def extreme_kcs() -> st.SearchStrategy[KC]:
    """A KC at the limits of what a valid model can hand to a rule, the textbook margin included."""
    return _kcs(
        st.sampled_from([0.5, *_EDGE_KNOWN, TEXTBOOK_MARGIN, 1 - TEXTBOOK_MARGIN]),
        st.sampled_from([0.1, *_EDGE_LEARN]),
        st.sampled_from([(0.2, 0.1), *_EDGE_NOISE]),
    )


def steps(
    each: st.SearchStrategy[KC] | None = None, widest: int = 6
) -> st.SearchStrategy[list[KC]]:
    """A step's KCs. Often they tie in `known`, share their parameters, or are all alike."""
    drawn = _some(kcs() if each is None else each, widest)
    shared = [(), (), (), ("known",), ("learn", "guess", "slip"), attrs.fields_dict(KC)]
    return st.builds(_sharing, drawn, st.sampled_from([tuple(names) for names in shared]))


def wide_steps(
    each: st.SearchStrategy[KC] | None = None, widest: int = MAX_KCS_PER_STEP
) -> st.SearchStrategy[list[KC]]:
    """Steps of up to `widest` KCs, by default the most that a model allows: runs of equal KCs."""
    lengths = st.integers(1, min(widest, 12)) | st.integers(1, widest) | st.just(widest)
    runs = _some(st.tuples(kcs() if each is None else each, lengths), 3)
    return runs.map(lambda drawn: [attrs.evolve(kc) for kc, n in drawn for _ in range(n)][:widest])


def scattered_steps(narrowest: int = 1, widest: int = 6) -> st.SearchStrategy[list[KC]]:
    """Steps of unrelated KCs, spread evenly over the ordinary values, for faults in odd places."""

    def scatter(width: int, seed: int) -> list[KC]:
        draw = random.Random(seed).randrange
        return [KC(*(draw(1, top) / 1000 for top in (1000, 1000, 500, 500))) for _ in range(width)]

    return st.builds(scatter, st.integers(min(narrowest, widest), widest), st.integers(0, 2**32))


@st.composite
def models(draw: st.DrawFn, most_kcs: int = 6, most_problems: int = 5) -> Model:
    """A small curriculum, whose problems have up to three steps."""
    listed = draw(st.lists(parameters(), min_size=1, max_size=most_kcs))
    named = {f"kc{number}": params for number, params in enumerate(listed, 1)}
    step = st.lists(st.sampled_from(list(named)), min_size=1, max_size=most_kcs)
    problem = st.lists(step, min_size=1, max_size=3)
    problems = draw(st.lists(problem, min_size=1, max_size=most_problems))
    return Model(
        named,
        {
            f"problem{number}": {f"step{at}": needed for at, needed in enumerate(its_steps, 1)}
            for number, its_steps in enumerate(problems, 1)
        },
    )


def histories(model: Model, longest: int = 20) -> st.SearchStrategy[list[Event]]:
    """One student's answers to the steps of a model that lists problems."""
    answers = [
        Event(problem, step, correct, needed)
        for problem, its_steps in model.problems.items()
        for step, needed in its_steps.items()
        for correct in (True, False)
    ]
    return st.lists(st.sampled_from(answers), max_size=longest)


def _some(each: st.SearchStrategy[T], most: int) -> st.SearchStrategy[list[T]]:
    """A list that is not empty. Hypothesis seldom manages to delete an element that took many
    draws, so each has a switch, which shrinks to off.
    """
    switched = st.lists(st.tuples(st.integers(0, 15), each), min_size=1, max_size=most)
    return switched.map(lambda drawn: [value for on, value in drawn if on] or [drawn[-1][1]])


def _kcs(
    known: st.SearchStrategy[float],
    learn: st.SearchStrategy[float],
    noise: st.SearchStrategy[tuple[float, float]],
) -> st.SearchStrategy[KC]:
    return st.tuples(known, learn, noise).map(lambda drawn: KC(drawn[0], drawn[1], *drawn[2]))


def _sharing(step: Sequence[KC], names: Sequence[str]) -> list[KC]:
    shared = {name: getattr(step[0], name) for name in names}
    return [attrs.evolve(kc, **shared) for kc in step]
