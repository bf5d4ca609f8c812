"""Hypothesis strategies for parameters, steps, models and histories.

They favour the places where plug-ins go wrong: the margin, ties, and a guess or slip of 0. They
shrink toward short steps with round numbers.
"""

import random
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

import attrs
from hypothesis import strategies as st

from ckt_engine.checked_rule import CheckedRule
from ckt_engine.declarations import Declared
from ckt_engine.events import Event
from ckt_engine.mastery import RECORD_LENGTH
from ckt_engine.model import TEXTBOOK_MARGIN, Model, Params
from ckt_engine.rules import KC, Rule
from ckt_engine.safeguards import DAY
from ckt_engine.testing.laws import twin
from ckt_engine.validation import MAX_KCS_PER_STEP

T = TypeVar("T")

_USUAL = Model(default=Params(0.3, 0.2, 0.2, 0.1))
MARGIN = _USUAL.margin


def _between(low: int, high: int) -> st.SearchStrategy[float]:
    """Whole thousandths. Hypothesis's own floats crowd round 0, and shrink slowly."""
    return st.integers(low, high).map(lambda thousandths: thousandths / 1000)


_KNOWN = st.sampled_from([0.5, 0.3, 0.7, 0.1, 0.9, 0.95, 0.99]) | _between(10, 990)
_LEARN = st.sampled_from([0.1, 0.25, 0.5]) | _between(1, 999)
_NOISE = st.sampled_from([(0.2, 0.1), (0.1, 0.2), (0.1, 0.1), (0.3, 0.05), (0.4, 0.4)]) | st.tuples(
    _between(1, 499), _between(1, 499)
)
_EDGE_KNOWN = [MARGIN, 1 - MARGIN]
_EDGE_LEARN = [0.0, 1.0]
_EDGE_NOISE = [(0.2, 0.0), (0.0, 0.1), (0.0, 0.0), (0.9, 0.0), (0.0, 0.9), (0.6, 0.3), (0.5, 0.499)]

_GAPS = [0.0, 0.001, 0.5, 1.0, 7.0, 365.0]
_OUTCOMES = [(True, None), (False, None), (True, 0.7), (False, 0.3)]


def parameters(rule: Rule | None = None) -> st.SearchStrategy[Params]:
    """One KC's valid parameters, 0 and 1 included, with those that `rule` declares."""
    names = () if rule is None else Declared.of(rule).parameters

    def params(kc: KC, prior: float, forget: float) -> Params:
        own = {name: getattr(kc, name) for name in names}
        return Params(prior, kc.learn, kc.guess, kc.slip, forget, own=own)

    priors = _KNOWN | st.sampled_from([0.0, 1.0])
    return st.builds(params, kcs(rule=rule), priors, st.sampled_from([0.0, 0.0, 0.1, 1.0]))


def kcs(*, edges: bool = True, rule: Rule | None = None) -> st.SearchStrategy[KC]:
    """A KC as a rule sees it. With `edges`, also at the default margin and with parameters of 0.

    With `rule`, it has all that the rule declares, except for the score of an answer.
    """
    known, learn, noise = _KNOWN, _LEARN, _NOISE
    if edges:
        known |= st.sampled_from(_EDGE_KNOWN)
        learn |= st.sampled_from(_EDGE_LEARN)
        noise |= st.sampled_from(_EDGE_NOISE)
    if rule is None:
        return _kcs(known, learn, noise)
    declared = st.sampled_from(declared_values(rule))
    return st.builds(lambda kc, own: kc.replace(**own), _kcs(known, learn, noise), declared)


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
    return runs.map(lambda drawn: [kc.replace() for kc, n in drawn for _ in range(n)][:widest])


def scattered_steps(narrowest: int = 1, widest: int = 6) -> st.SearchStrategy[list[KC]]:
    """Steps of unrelated KCs, spread evenly over the ordinary values, for faults in odd places."""

    def scatter(width: int, seed: int) -> list[KC]:
        draw = random.Random(seed).randrange
        return [KC(*(draw(1, top) / 1000 for top in (1000, 1000, 500, 500))) for _ in range(width)]

    return st.builds(scatter, st.integers(min(narrowest, widest), widest), st.integers(0, 2**32))


@st.composite
def models(
    draw: st.DrawFn, most_kcs: int = 6, most_problems: int = 5, rule: Rule | None = None
) -> Model:
    """A small curriculum, whose problems have up to three steps. It may have a prerequisite."""
    listed = draw(st.lists(parameters(rule), min_size=1, max_size=most_kcs))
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
        prerequisites={"kc3": ["kc1"]} if "kc3" in named and draw(st.booleans()) else {},
    )


def histories(model: Model, longest: int = 20) -> st.SearchStrategy[list[Event]]:
    """One student's answers to the steps of a model that lists problems.

    Each is a serving of its own. Some have partial credit, some come in runs, and time passes.
    """
    answers = [
        Event(problem, step, correct, needed, score=score)
        for problem, its_steps in model.problems.items()
        for step, needed in its_steps.items()
        for correct, score in _OUTCOMES
    ]

    def timed(runs: list[tuple[Event, int]], gap: float) -> list[Event]:
        events = [answer for answer, length in runs for _ in range(length)][:longest]
        return [event._replace(view=str(n), time=n * gap) for n, event in enumerate(events, 1)]

    runs = st.tuples(st.sampled_from(answers), st.sampled_from([1, 1, 1, 4, RECORD_LENGTH]))
    return st.builds(timed, st.lists(runs, max_size=longest), st.sampled_from([60.0, DAY]))


def first_values(rule: Rule) -> dict[str, float]:
    """What an unfitted rule sees of its declarations at a student's first answer on a KC."""
    declared = Declared.of(rule)
    starts = {name: parameter.start for name, parameter in declared.parameters.items()}
    return {**starts, **declared.memory, **dict.fromkeys(declared.reads & {"elapsed"}, 0.0)}


def declared_values(rule: Rule, *, fitted: bool = True) -> list[dict[str, float]]:
    """Samples of all that a rule declares for one KC. The first is `first_values`.

    With `fitted`, its parameters lie anywhere within their bounds. A memory is whatever the rule
    itself makes of some answers, since no other could arise.
    """
    checked, draw = CheckedRule(twin(rule), _USUAL), random.Random(0)
    declared, samples = checked.declared, [first := first_values(rule)]
    for _ in range(100 if first else 0):
        kc = KC(0.3, 0.2, 0.2, 0.1, **first)
        for name, own in declared.parameters.items() if fitted else ():
            inside = own.low + (own.high - own.low) * draw.randrange(1, 64) / 64
            kc = kc.replace(**{name: draw.choice([*own, inside, inside])})
        with suppress(Exception, SystemExit):  # The laws will meet the same fault, and tell it.
            for _ in range(draw.randrange(12)):
                answer = draw.choice(_OUTCOMES)
                [known] = checked.update([kc.replace()], *answer)
                [kept] = checked.remember([kc.replace()], *answer) if declared.memory else [{}]
                kc = kc.replace(known=known, **kept, elapsed=draw.choice(_GAPS))
        samples.append({name: getattr(kc, name) for name in first})
    return samples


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
    return [kc.replace(**shared) for kc in step]
