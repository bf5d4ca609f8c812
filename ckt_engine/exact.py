"""Exact tracing over the joint state of a few KCs: a reference for the rules.

After an error on a step with two KCs, learning that one was known makes the other less likely.
A rule keeps one number per KC and forgets this. Here every combination has its own chance.
"""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import attrs
import numpy as np

from ckt_engine import validation
from ckt_engine.errors import InputError, UnknownIdError, shown
from ckt_engine.events import AnyEvent, Event
from ckt_engine.model import Model, Params
from ckt_engine.numeric.arrays import Floats
from ckt_engine.rules import Conjunctive, Rule
from ckt_engine.safeguards import DAY, faded, partly, slowed
from ckt_engine.tracer import Tracer

MAX_KCS = 16
"""Each KC doubles the time and the memory."""


@attrs.frozen(eq=False)
class Joint:
    """One student's chance of each combination of known and unknown KCs. Immutable.

    A step is right when each of its KCs is executed correctly; each may then be learnt.

    Attributes:
        kcs: Each KC's parameters.
        chances: An axis for each KC, in the same order: 0 is unknown and 1 known.
    """

    kcs: Mapping[str, Params]
    chances: Floats

    @classmethod
    def start(cls, kcs: Mapping[str, Params]) -> Self:
        """Before any answer the KCs are independent, each at its prior."""
        if not 1 <= len(kcs) <= MAX_KCS:
            raise InputError(
                f"exact tracing takes from 1 to {MAX_KCS} KCs, not {len(kcs)}: "
                "trace one lesson's KCs at a time"
            )
        priors = [np.array([1 - params.prior, params.prior]) for params in kcs.values()]
        return cls(dict(kcs), functools.reduce(np.multiply.outer, priors))

    def mastery(self) -> dict[str, float]:
        """The chance of knowing each KC."""
        return {kc: float(self.chances.take(1, axis).sum()) for axis, kc in enumerate(self.kcs)}

    def predict(self, kcs: Iterable[str]) -> float:
        """The chance of a right answer to a step that needs these KCs."""
        return float((self.chances * self._success(self._axes(kcs))).sum())

    def after(
        self,
        kcs: Iterable[str],
        correct: bool | None = None,
        *,
        score: float | None = None,
        learn: bool = True,
    ) -> Self:
        """The chances after an answer, learning included. The arguments are as in `observe`."""
        axes, (correct, score) = self._axes(kcs), validation.outcome(correct, score)
        success = self._success(axes)
        if score is None:
            chances = self._given(success if correct else 1 - success)
        else:
            chances = partly(score, self._given(success), self._given(1 - success))
        for axis, params in axes.items() if learn else ():
            _move(chances, axis, params.learn, to=1)
        return type(self)(self.kcs, chances)

    def after_gap(self, kc: str, days: float, forget_speed: float = 1.0) -> Self:
        """The chances once a KC has gone unpractised for so long, and may have been forgotten."""
        [(axis, params)] = self._axes([kc]).items()
        chances = self.chances.copy()
        _move(chances, axis, 1 - faded(1.0, max(days, 0), params.forget, forget_speed), to=0)
        return type(self)(self.kcs, chances)

    def _given(self, likelihood: Floats) -> Floats:
        chances = self.chances * likelihood
        if not chances.any():
            raise InputError("the parameters make this answer impossible: raise guess or slip")
        chances /= chances.sum()
        return chances

    def _axes(self, kcs: Iterable[str]) -> dict[int, Params]:
        names, needed = list(self.kcs), validation.kc_set(kcs)
        for kc in needed:
            if kc not in self.kcs:
                raise UnknownIdError(f"unknown KC {shown(kc)}: the joint has {shown(names)}")
        return {names.index(kc): self.kcs[kc] for kc in needed}

    def _success(self, axes: Mapping[int, Params]) -> Floats:
        success = np.ones([1] * len(self.kcs))
        for axis, params in axes.items():
            shape = [2 if other == axis else 1 for other in range(len(self.kcs))]
            success = success * np.reshape([params.guess, 1 - params.slip], shape)
        return success


@attrs.frozen
class Drift:
    """How far a rule strayed from exact tracing, in the KCs of each step just after it.

    Attributes:
        steps: The first attempts traced.
        mean, p99, worst: Of the absolute difference in the chance of knowing a KC.
        bias: The mean of the rule's value less the exact one.
        disputed: The share of values that the two put on opposite sides of the threshold.
        prediction: The mean absolute difference in the predicted chance of success.
    """

    steps: int
    mean: float
    p99: float
    worst: float
    bias: float
    disputed: float
    prediction: float


def drift(model: Model, answers: Iterable[tuple[str, AnyEvent]], rule: Rule | None = None) -> Drift:
    """Trace (student, event) pairs both exactly and by a rule, by default the conjunctive one.

    The rule runs without the safeguards, so that the difference is its own.
    """
    bare = model.textbook().evolve(calibration=None)
    tracer = Tracer(bare, Conjunctive() if rule is None else rule)
    histories: dict[str, list[Event]] = {}
    for student, event in answers:
        if not isinstance(event, Event):
            raise InputError(
                f"student {shown(student)} has an override, which exact tracing cannot weigh: "
                "pass the answers alone"
            )
        kcs = tracer.kcs(event.problem, event.step, event.kcs, event.unit)
        histories.setdefault(student, []).append(event._replace(kcs=kcs))
    if not histories:
        raise InputError("there are no answers to trace")

    steps = [step for history in histories.values() for step in _both_ways(tracer, history)]
    ours = np.concatenate([step.ours for step in steps])
    truth = np.concatenate([step.exact for step in steps])
    gaps = abs(ours - truth)
    return Drift(
        steps=len(steps),
        mean=float(gaps.mean()),
        p99=float(np.quantile(gaps, 0.99)),
        worst=float(gaps.max()),
        bias=float((ours - truth).mean()),
        disputed=float(((ours >= model.threshold) != (truth >= model.threshold)).mean()),
        prediction=float(np.mean([step.prediction_gap for step in steps])),
    )


class _Compared(NamedTuple):
    prediction_gap: float
    ours: list[float]
    exact: list[float]


def _both_ways(tracer: Tracer, history: Sequence[Event]) -> Iterator[_Compared]:
    model, state = tracer.model, tracer.start()
    met = sorted({kc for event in history for kc in event.kcs})
    joint = Joint.start({kc: attrs.evolve(model.params(kc), prior=model.prior(kc)) for kc in met})
    for event in history:
        before, (state, update) = state, tracer.apply(state, event)
        if update.retry:
            continue
        for kc in filter(before.beliefs.__contains__, event.kcs):
            if (then := before.beliefs[kc].time) is not None and event.time is not None:
                speed = slowed(model.forget_speed, before.beliefs[kc].spaced, model.spacing)
                joint = joint.after_gap(kc, (event.time - then) / DAY, speed)
        predicted = tracer.predict(
            before, event.problem, event.step, kcs=event.kcs, unit=event.unit, time=event.time
        )
        gap = abs(predicted - joint.predict(event.kcs))
        joint = joint.after(event.kcs, score=event.credit, learn=event.learn)
        exact = joint.mastery()
        yield _Compared(gap, list(update.after.values()), [exact[kc] for kc in update.after])


def _move(chances: Floats, axis: int, share: float, *, to: int) -> None:
    """Move a share of one KC's chances, in place, to unknown (0) or to known (1)."""
    by_state = chances.swapaxes(0, axis)
    by_state[to] += by_state[1 - to] * share
    by_state[1 - to] *= 1 - share
