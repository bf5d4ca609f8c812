"""The laws of update rules, in the order in which they are tried. A failure prints the docstring.

Causes come before their symptoms: a rule that is not deterministic breaks every comparison.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import attrs
import numpy as np
from hypothesis import strategies as st

from ckt_engine.checked_rule import ROUNDING
from ckt_engine.declarations import Declared, rule_identity
from ckt_engine.errors import shown
from ckt_engine.exact import Joint
from ckt_engine.model import Params
from ckt_engine.numeric.arrays import Floats
from ckt_engine.numeric.autodiff import Var, gradients, value_of
from ckt_engine.rules import KC, Rule, Standard
from ckt_engine.safeguards import DAY, held
from ckt_engine.testing import strategies
from ckt_engine.testing.laws import (
    TOLERANCE,
    BrokenLawError,
    Cases,
    Laws,
    NoResultError,
    calling,
    twin,
    when,
)
from ckt_engine.testing.strategies import MARGIN, declared_values, first_values
from ckt_engine.validation import MAX_KCS_PER_STEP, PASS_MARK

RULE_LAWS, OPTIONAL_LAWS = Laws(), Laws()

_REPEATS = 10
_LONG_RUN = 2000
_WINNING_RUN = 20
_PATIENCE = 500
_THRESHOLD = 0.95
_GAPS = (0.0, 1 / DAY, 0.04, 1.0, 30.0, 36_500.0)
_SCORES = (0.0, 0.01, 0.25, 0.49, 0.5, 0.75, 0.99, 1.0)


# Calling a rule without trusting it.


class Call(NamedTuple):
    """One way to call a rule, which gives a number for the step or one for each KC.

    Attributes:
        score: Partial credit, for a rule that reads scores.
        kept: For `remember`, the name of one number in the memory.
    """

    method: str
    correct: bool | None = None
    score: float | None = None
    kept: str | None = None

    def __str__(self) -> str:
        if self.correct is None:
            return f"{self.method}(kcs)"
        kcs = "kcs" if self.score is None else f"[kc.replace(score={self.score}) for kc in kcs]"
        return f"{self.method}({kcs}, correct={self.correct})"

    def place(self, at: int) -> str:
        """Python for the value that it gives for one KC."""
        if self.correct is None:
            return str(self)
        return f"{self}[{at}]" + (f"[{self.kept!r}]" if self.kept else "")


PREDICT, RIGHT, WRONG = Call("predict"), Call("update", True), Call("update", False)
_PARTLY = Call("update", True, 0.7), Call("update", False, 0.3)

Step: TypeAlias = Sequence[KC]
Results: TypeAlias = Mapping[Call, Sequence[float]]


def calls(rule: Rule) -> list[Call]:
    """Every way in which the engine calls this rule."""
    updates = [RIGHT, WRONG, *(_PARTLY if _reads_score(rule) else ())]
    return [PREDICT, *updates, *(call for each in updates for call in remembering(rule, each))]


def remembering(rule: Rule, update: Call) -> list[Call]:
    """The calls that go with an update: one for each number in the rule's memory."""
    return [update._replace(method="remember", kept=name) for name in getattr(rule, "memory", ())]


def arguments(rule: Rule, call: Call, step: Step) -> list[KC]:
    """A copy of the step, with the score if this call is shown one."""
    if call.correct is None or not _reads_score(rule):
        return [kc.replace() for kc in step]
    score = float(call.correct) if call.score is None else call.score
    shape = np.shape(value_of(step[0].known))
    return [kc.replace(score=np.full(shape, score) if shape else score) for kc in step]


def invoke(rule: Rule, call: Call, kcs: list[KC], advice: str = "") -> Sequence[Any]:
    """One call's values, just as the rule gave them; a prediction is a list of one."""
    with calling(call, advice):
        if call.correct is None:
            return [rule.predict(kcs)]
        width = len(kcs)
        values = getattr(rule, call.method)(kcs, call.correct)
        if not isinstance(values, Sequence | np.ndarray) or len(values) != width:
            raise NoResultError(f"{call} gave {shown(values)}, not a list of {width} values")
        if call.kept is None:
            return values  # type: ignore[return-value]
        names = {*getattr(rule, "memory", ())}
        if not all(isinstance(each, Mapping) and each.keys() == names for each in values):
            raise NoResultError(f"{call} gave {shown(values)}, not {sorted(names)} for each KC")
        return [each[call.kept] for each in values]


def numbers(rule: Rule, call: Call, step: Step) -> list[float]:
    """One call's values, which must be probabilities, or for a memory finite."""
    values = invoke(rule, call, arguments(rule, call, step))
    for at, value in enumerate(values):
        number = value[()] if isinstance(value, np.ndarray) else value
        real = type(number) is float or isinstance(number, Real)
        if call.kept and not (real and math.isfinite(number) and type(number) is not bool):
            raise NoResultError(f"{call.place(at)} is {shown(value)}, which is not a finite number")
        if not call.kept and not (real and -ROUNDING <= float(number) <= 1 + ROUNDING):
            raise NoResultError(f"{call.place(at)} is {shown(value)}, which is not a probability")
    return list(map(float, values))


def results(rule: Rule, step: Step) -> Results:
    return {call: numbers(rule, call, step) for call in calls(rule)}


def expect_same(found: Results, other: Results, but: str, tolerance: float = TOLERANCE) -> None:
    """Break the law at the first value that differs. `but` says where the other came from."""
    for call, values in other.items():
        for at, (ours, theirs) in enumerate(zip(found[call], values, strict=True)):
            if not abs(ours - theirs) <= tolerance * max(1, abs(ours)):
                digits = 6 if abs(ours - theirs) > 1e-5 else 17
                raise BrokenLawError(
                    f"{call.place(at)} is {ours:.{digits}g}, but {but} {theirs:.{digits}g}"
                )


def _reads_score(rule: Rule) -> bool:
    return "score" in getattr(rule, "reads", ())


# The steps that rules are tried on.


def spelled(step: Step) -> str:
    runs = [(kc, len(list(run))) for kc, run in itertools.groupby(step)]
    lines = [f"    {kc}," if count == 1 else f"    *[{kc}] * {count}," for kc, count in runs]
    return "\n".join(["kcs = [", *lines, "]"])


def completed(values: Sequence[dict[str, float]]) -> Callable[[Step], list[KC]]:
    """Adds declared values to a step. Equal KCs get the same ones, so that ties stay ties."""
    return lambda step: [
        kc.replace(**values[hash(tuple(vars(kc).values())) % len(values)]) for kc in step
    ]


def cases(
    examples: int, strategy: Callable[..., st.SearchStrategy[Any]], first: Any, widest: int
) -> Cases:
    """Steps from `strategy(first, widest)`, with any values for what the rule declares."""
    return Cases(
        lambda search: strategy(first, min(search.widest, widest)),
        examples,
        spelled,
        lambda rule: completed(declared_values(rule)),
    )


def unfitted(*kinds: Cases, samples: int | None = None) -> list[Cases]:
    """The same steps, with the rule's own parameters at their start. One sample means no history.

    Bounds cannot keep one parameter under another, so laws of direction hold only there.
    """

    def adapt(rule: Rule) -> Callable[[Step], list[KC]]:
        return completed(declared_values(rule, fitted=False)[:samples])

    return [kind._replace(adapt=adapt) for kind in kinds]


SCATTERED = cases(500, strategies.scattered_steps, 1, 6)
SCATTERED_WIDE = cases(30, strategies.scattered_steps, 7, 40)
ORDINARY = cases(150, strategies.steps, strategies.kcs(edges=False), 6)
EDGES = cases(300, strategies.steps, strategies.kcs(), 6)
EXTREMES = cases(400, strategies.steps, strategies.extreme_kcs(), 6)
WIDE = cases(30, strategies.wide_steps, strategies.kcs(), 40)
VERY_WIDE = cases(12, strategies.wide_steps, strategies.kcs(edges=False), MAX_KCS_PER_STEP)
WIDE_EXTREMES = cases(40, strategies.wide_steps, strategies.extreme_kcs(), MAX_KCS_PER_STEP)
NARROW = (ORDINARY, EDGES, SCATTERED)
# At the textbook margin, sound formulas lose too many digits for their results to be compared.
COMPARABLE = (*NARROW, WIDE, SCATTERED_WIDE)
_TYPICAL = [[KC(0.3, 0.2, 0.2, 0.1)], [KC(0.1, 0.05, 0.3, 0.2)], [KC(0.6, 0.3, 0.1, 0.05)]]
[_NEW_KC] = unfitted(Cases(lambda _: st.sampled_from(_TYPICAL), 30, spelled), samples=1)


def neighbours(rule: Rule, step: Step) -> list[list[KC]]:
    """Other valid steps of the same width, each sharing much with this one."""
    first = first_values(rule)
    return [
        [kc.replace(known=1 - kc.known) for kc in step],
        [kc.replace(known=kc.known * 0.999 + 0.0005) for kc in step],
        [kc.replace(learn=1 - kc.learn) for kc in step],
        [kc.replace(guess=kc.slip, slip=kc.guess) for kc in step],
        *([[kc.replace(**first) for kc in step]] if first else []),
    ]


# The laws.


@RULE_LAWS.add("deterministic", *COMPARABLE)
def deterministic(rule: Rule, step: Step) -> None:
    """The same call gives the same result, however often it is made."""
    with suppress(NoResultError):  # The checks of range tell that better.
        first = results(rule, step)
        for _ in range(_REPEATS):
            expect_same(first, results(rule, step), "when called again it is", 0)


@RULE_LAWS.add("in-range", ORDINARY, SCATTERED)
def in_range(rule: Rule, step: Step) -> None:
    """`predict` gives a probability, and `update` a list with a probability for each KC."""
    results(rule, step)


@RULE_LAWS.add("extremes", EDGES, EXTREMES)
def extremes(rule: Rule, step: Step) -> None:
    """The results are still probabilities at the margin, and when a parameter is 0 or 1."""
    results(rule, step)


@RULE_LAWS.add("wide-steps", WIDE, SCATTERED_WIDE, VERY_WIDE, WIDE_EXTREMES)
def wide_steps(rule: Rule, step: Step) -> None:
    """The results are still probabilities on wide steps, where products can round to 0."""
    results(rule, step)


@RULE_LAWS.add("inputs-untouched", *COMPARABLE)
def inputs_untouched(rule: Rule, step: Step) -> None:
    """A rule changes neither its KCs nor the list that holds them."""
    for call in calls(rule):
        given = arguments(rule, call, step)
        invoke(rule, call, given)
        if given != arguments(rule, call, step):
            raise BrokenLawError(f"{call} left its input as\n{spelled(given)}")


@RULE_LAWS.add("stateless", ORDINARY)
def stateless(rule: Rule, step: Step) -> None:
    """Neither a result nor the rule's settings depend on earlier calls: one rule serves every
    student, in any order.
    """
    fresh, used = twin(rule), twin(rule)
    identity = rule_identity(used)
    for call in calls(rule):
        expected = {call: numbers(twin(fresh), call, step)}
        for other in neighbours(rule, step):
            results(used, other)
        expect_same(expected, {call: numbers(used, call, step)}, "after other steps it is", 0)
    if (later := rule_identity(used)) != identity:
        raise BrokenLawError(f"{shown(identity)} became {shown(later)}: declare its `settings`")

    first = invoke(fresh, WRONG, arguments(rule, WRONG, step))
    kept = list(first)
    results(fresh, neighbours(rule, step)[0])
    if list(first) != kept:
        raise BrokenLawError(f"the list that {WRONG} returned was overwritten by a later call")


@RULE_LAWS.add("kc-order", *COMPARABLE, VERY_WIDE)
def kc_order(rule: Rule, step: Step) -> None:
    """A step's KCs are a set: in any order, and when they tie, each KC gets the same value."""
    found, positions = results(rule, step), list(range(len(step)))
    for order, how in [
        (positions[::-1], "reversed"),
        (positions[1:] + positions[:1], "rotated by one"),
        (positions[1::2] + positions[::2], "shuffled"),
    ]:
        moved = results(rule, [step[at] for at in order])
        places = sorted(positions, key=order.__getitem__)
        back = {call: [moved[call][at] for at in places] for call in moved if call != PREDICT}
        expect_same(found, {**moved, **back}, f"with the KCs {how} the same value is")


@RULE_LAWS.add("right-beats-wrong", *unfitted(*COMPARABLE, VERY_WIDE))
def right_beats_wrong(rule: Rule, step: Step) -> None:
    """A right answer never leaves a KC lower than a wrong answer would."""
    expect_rising(rule, step, [WRONG, RIGHT])


@RULE_LAWS.add("reaches-mastery", _NEW_KC)
def reaches_mastery(rule: Rule, step: Step) -> None:
    """A run of right answers can take a KC to the usual threshold: with the rule's own parameters
    at their start, or with one of them at a bound.
    """
    [kc] = step
    bounds = Declared.of(rule).parameters.items()
    ends = [kc.replace(**{name: end}) for name, own in bounds for end in (own.high, own.low)]
    highest = 0.0
    for start in kc, *ends:
        for later in _run(rule, start, RIGHT, _PATIENCE):
            highest = max(highest, later.known)
            if highest >= _THRESHOLD:
                return
    raise BrokenLawError(
        f"{_PATIENCE} right answers take it no higher than {highest:.6g}, "
        f"and the usual threshold is {_THRESHOLD}"
    )


@RULE_LAWS.add("memory", _NEW_KC, binds=lambda rule: bool(Declared.of(rule).memory))
def memory(rule: Rule, step: Step) -> None:
    """`remember` gives each KC a finite number for each declared name, and for no other. That
    still holds after thousands of answers, and the results are still probabilities.
    """
    for update in RIGHT, WRONG:
        with when(f"in a run of answers with correct={update.correct}"):
            *_, last = _run(rule, step[0], update, _LONG_RUN)
            results(rule, [last])


@RULE_LAWS.add("time", _NEW_KC, binds=lambda rule: "elapsed" in Declared.of(rule).reads)
def time(rule: Rule, step: Step) -> None:
    """Any gap, from none to a century, gives probabilities. For a student who has only ever been
    right, waiting longer never raises the prediction.
    """
    *_, practised = _run(rule, step[0], RIGHT, _WINNING_RUN)
    predictions = {}
    for gap in _GAPS:
        with when(f"after {_WINNING_RUN} right answers and {gap:.6g} days"):
            predictions[gap] = results(rule, [practised.replace(elapsed=gap)])[PREDICT][0]
    for sooner, later in itertools.pairwise(_GAPS):
        if predictions[later] > predictions[sooner] + TOLERANCE:
            raise BrokenLawError(
                f"after {_WINNING_RUN} right answers, {PREDICT} is {predictions[sooner]:.9g} at "
                f"elapsed={sooner:.6g}, but {predictions[later]:.9g} at elapsed={later:.6g}"
            )


@RULE_LAWS.add("partial-credit", *unfitted(*NARROW), binds=_reads_score)
def partial_credit(rule: Rule, step: Step) -> None:
    """Any score gives probabilities, and a higher one never leaves a KC lower."""
    expect_rising(rule, step, [Call("update", score >= PASS_MARK, score) for score in _SCORES])


def expect_rising(rule: Rule, step: Step, updates: list[Call]) -> None:
    """Break the law if one of these updates leaves a KC lower than the one before it does."""
    found = {update: numbers(rule, update, step) for update in updates}
    for worse, better in itertools.pairwise(updates):
        for at, (low, high) in enumerate(zip(found[worse], found[better], strict=True)):
            if high < low - TOLERANCE:
                raise BrokenLawError(
                    f"{better.place(at)} is {high:.9g}, but {worse.place(at)} is {low:.9g}"
                )


def _run(rule: Rule, kc: KC, update: Call, length: int) -> Iterator[KC]:
    """The KC after each of a run of like answers to a step that needs it alone, with no gaps."""
    for _ in range(length):
        kept = {str(call.kept): numbers(rule, call, [kc])[0] for call in remembering(rule, update)}
        kc = kc.replace(known=held(numbers(rule, update, [kc])[0], MARGIN), **kept)
        yield kc


# One rule serves live use, replay and fitting only if all kinds of number agree.

_ADVICE = (
    "Branch with ckt_engine.where, not with if, min,\nmax or sorted; "
    "and use numpy's exp and log, not math's."
)
_NUDGE = 1e-5
_INSIDE = 1e-4

Table: TypeAlias = Mapping[str, Floats]
"""For each attribute of a KC, its values by KC and step."""


@RULE_LAWS.add("arrays", *COMPARABLE)
def arrays(rule: Rule, step: Step) -> None:
    """Replay passes arrays, with an element for each of many steps. Each gets what it would get
    alone, as floats, and the arrays are left as they were.
    """
    expected, table = results(rule, step), _table([step, *neighbours(rule, step), step])
    for call in expected:
        found = _on_arrays(rule, call, table)
        expect_same(expected, {call: found[:, 0].tolist()}, "first in an array it is")
        expect_same(expected, {call: found[:, -1].tolist()}, "last in an array it is")


def _bounds(rule: Rule) -> dict[str, tuple[float, float]]:
    own = {name: (each.low, each.high) for name, each in Declared.of(rule).parameters.items()}
    return dict.fromkeys(attrs.fields_dict(KC), (0.0, 1.0)) | own


def _fittable(rule: Rule) -> Callable[[Step], list[KC]]:
    """Fitting keeps parameters off their bounds, where a sound formula may have no slope."""
    complete, bounds = completed(declared_values(rule)), _bounds(rule)

    def inside(kc: KC) -> KC:
        for name, (low, high) in bounds.items():
            room = _INSIDE * (high - low)
            kc = kc.replace(**{name: min(max(getattr(kc, name), low + room), high - room)})
        return kc

    return lambda step: list(map(inside, complete(step)))


@RULE_LAWS.add(
    "gradients",
    cases(80, strategies.steps, None, 6)._replace(adapt=_fittable),
    cases(10, strategies.wide_steps, None, 16)._replace(adapt=_fittable),
)
def gradients_agree(rule: Rule, step: Step) -> None:
    """Fitting passes differentiable numbers. They give the same values as floats, and finite
    gradients that match the change in those values.
    """
    expected, point = results(rule, step), _table([step])
    reach = _reach(rule, point)
    # At a tie or a round number a rule may rightly have a kink, so slopes are compared beside it.
    jitter = np.random.default_rng(0).uniform
    beside = {**point, **{n: point[n] + r * jitter(-50, 50, r.shape) for n, r in reach.items()}}
    for call in expected:
        values, slopes = _on_vars(rule, call, point, reach)
        expect_same(expected, {call: values}, "on differentiable numbers it is")
        for place, slope in slopes.items():
            if not np.isfinite(slope):
                raise BrokenLawError(f"the gradient of {call} in {place} is {slope}")
        _compare_slopes(rule, call, beside, reach)


def _reach(rule: Rule, point: Table) -> Table:
    """How far to nudge each attribute that a fit moves: a memory too, if a parameter moves it."""
    reach = {
        name: _NUDGE * (point[name] - low) * (high - point[name]) / (high - low or 1)
        for name, (low, high) in _bounds(rule).items()
    }
    for call in calls(rule):
        if call.kept and type(_differentiable(rule, call, _step(point, reach))[0]) is Var:
            reach[call.kept] = _NUDGE * abs(point[call.kept])
    return reach


def _compare_slopes(rule: Rule, call: Call, point: Table, reach: Table) -> None:
    nudges = np.ravel(list(reach.values()))
    count = len(nudges)
    # The steps are the point itself, then each attribute of each KC nudged up, then each down.
    moves = np.hstack([np.zeros((count, 1)), np.diag(nudges), -np.diag(nudges)])
    by_name = dict(zip(reach, np.split(moves, len(reach)), strict=True))
    moved = {name: point[name] + by_name.get(name, 0 * moves[0]) for name in point}
    values = _on_arrays(rule, call, moved)
    total = _weights(len(values)) @ values
    up, down = total[1 : count + 1] - total[0], total[0] - total[count + 1 :]
    slopes = _on_vars(rule, call, point, reach)[1]
    change, claimed = (up + down) / 2, np.array(list(slopes.values())) * nudges
    allowed = 1e-3 * abs(change) + 1e-5 * _NUDGE * max(1, abs(total[0]))
    smooth = abs(up - down) <= allowed
    for at in np.flatnonzero(smooth & ~(abs(claimed - change) <= allowed))[:1].tolist():
        raise BrokenLawError(
            f"the gradient of {call} in {list(slopes)[at]} is {claimed[at] / nudges[at]:.6g}, "
            f"but its values change at a rate of {change[at] / nudges[at]:.6g}"
        )


def _table(steps: Sequence[Step]) -> Table:
    rows = np.array([[list(vars(kc).values()) for kc in step] for step in steps])
    return dict(zip(vars(steps[0][0]), rows.T, strict=True))


def _step(table: Table, differentiable: Table | None = None) -> list[KC]:
    """One step whose KCs hold copies of the table's rows."""
    columns = {
        name: list(map(Var, rows.copy())) if name in (differentiable or ()) else list(rows.copy())
        for name, rows in table.items()
    }
    by_kc = zip(*columns.values(), strict=True)
    return [KC(**dict(zip(columns, values, strict=True))) for values in by_kc]


def _on_arrays(rule: Rule, call: Call, table: Table) -> Floats:
    step = _step(table)
    values = invoke(rule, call, arguments(rule, call, step), f"\nIt was given arrays. {_ADVICE}")
    for name, rows in table.items():
        changed = np.array([getattr(kc, name) for kc in step]) != rows
        if changed.any():
            raise NoResultError(
                f"{call} overwrote the array kcs[{changed.any(axis=1).argmax()}].{name}: "
                "write x = x * y, not x *= y, on an input"
            )
    return _stacked(call, values, table["known"].shape[1])


def _on_vars(
    rule: Rule, call: Call, point: Table, reach: Table
) -> tuple[list[float], dict[str, float]]:
    """The values, and the gradient of their weighted sum in each attribute that a fit moves."""
    step = _step(point, reach)
    inputs = {f"kcs[{at}].{n}": getattr(kc, n) for n in reach for at, kc in enumerate(step)}
    values = _differentiable(rule, call, step)
    plain = _stacked(call, list(map(value_of, values)), 1)
    with calling(f"differentiating {call}"):
        seeded = zip(values, _weights(len(values))[:, None], strict=True)
        slopes = gradients(seeded, list(inputs.values()))
    return plain[:, 0].tolist(), dict(zip(inputs, np.ravel(slopes), strict=True))


def _differentiable(rule: Rule, call: Call, step: Step) -> Sequence[Any]:
    advice = f"\nIt was given differentiable numbers. {_ADVICE}"
    return invoke(rule, call, arguments(rule, call, step), advice)


def _stacked(call: Call, values: Sequence[Any], steps: int) -> Floats:
    try:
        return np.array([np.broadcast_to(value, steps) for value in values], float)
    except (TypeError, ValueError):
        raise NoResultError(
            f"{call} gave {shown(values)} for arrays of {steps} steps, not a number for each"
        ) from None


def _weights(count: int) -> Floats:
    """Unequal, so that errors in two values do not cancel; 1 for a lone value."""
    return np.arange(1, count + 1, dtype=np.float64) ** -0.5


@OPTIONAL_LAWS.add("standard-on-one-kc", *unfitted(*NARROW, samples=1))
def standard_on_one_kc(rule: Rule, step: Step) -> None:
    """On a step with one KC, the rule is standard knowledge tracing."""
    if len(step) == 1:
        expect_same(results(rule, step), results(Standard(), step), "the standard rule gives")


@OPTIONAL_LAWS.add("exact-bayes", *unfitted(*NARROW, samples=1))
def exact_bayes(rule: Rule, step: Step) -> None:
    """On one step the rule is exact, for a student who must execute every KC correctly."""
    named = {str(at): Params(kc.known, kc.learn, kc.guess, kc.slip) for at, kc in enumerate(step)}
    joint, names = Joint.start(named), list(named)
    exact = {
        PREDICT: [joint.predict(names)],
        RIGHT: list(joint.after(names, True).mastery().values()),
        WRONG: list(joint.after(names, False).mastery().values()),
    }
    expect_same(results(rule, step), exact, "summing over all knowledge states gives")


def _alike_steps(each: st.SearchStrategy[KC], widest: int) -> st.SearchStrategy[list[KC]]:
    """Equal parameters, and no learning to hide the blame."""
    drawn = strategies.steps(each, widest)
    return drawn.map(lambda step: [KC(kc.known, 0.0, step[0].guess, step[0].slip) for kc in step])


_ALIKE = cases(100, _alike_steps, strategies.kcs(edges=False), 4)


@OPTIONAL_LAWS.add("blames-less-known", *unfitted(_ALIKE, samples=1))
def blames_less_known(rule: Rule, step: Step) -> None:
    """Among KCs with equal parameters, an error costs a less known one no smaller a share of its
    odds than a better known one, and the least known a larger share than the best known.
    """
    after = numbers(rule, WRONG, step)
    kept = [_odds(new) / _odds(kc.known) for kc, new in zip(step, after, strict=True)]
    order = sorted(range(len(step)), key=lambda at: step[at].known)
    needed = dict.fromkeys(itertools.combinations(order, 2), -TOLERANCE)
    # Where the others are sure to fail anyway, the difference is too small to be seen.
    if step[order[-1]].known - step[order[0]].known >= 0.1 and step[order[0]].known >= 0.1:
        needed[order[0], order[-1]] = TOLERANCE
    for (less, more), gap in needed.items():
        if step[less].known < step[more].known and not kept[more] - kept[less] > gap:
            raise BrokenLawError(
                f"{WRONG} multiplies the odds of kcs[{less}] by {kept[less]:.6g}, "
                f"and those of the better known kcs[{more}] by {kept[more]:.6g}"
            )


def _odds(chance: float) -> float:
    return chance / max(1 - chance, TOLERANCE)
