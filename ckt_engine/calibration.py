"""A logistic layer that sharpens predictions and confirms mastery. It never changes K.

It adds to the tracer's log-odds an offset for the step, the mean offset of the step's KCs, and
running summaries of the student's answers: all of them, and those on each of these KCs.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Self, TypeAlias

import attrs

from ckt_engine import validation
from ckt_engine.errors import InputError, shown
from ckt_engine.rules import Number
from ckt_engine.safeguards import smaller

STUDENT_MEMORIES = (0.995, 0.9, 0.5)
KC_MEMORIES = (0.98, 0.6)
"""How much of a running sum is kept at each answer: the long run, the session, the last few."""
SUREST = 1e-6
"""The tracer's prediction is kept this far from 0 and 1, so that its log-odds are finite."""
WEIGHTS = 2 + (1 + 2 * len(STUDENT_MEMORIES)) + (1 + 2 * len(KC_MEMORIES))
"""An intercept, the tracer's log-odds, and the features of the student's and the KCs' tracks."""
WHOLE_STUDENT = ""
"""The key of the track of all answers. No KC has an empty name."""

_NEUTRAL_ANSWERS = 4  # Means start as if from this many unsurprising answers.
_LARGEST = 1e6
_ENDLESS = (_LARGEST, _LARGEST)

Track: TypeAlias = tuple[float, ...]
"""The number of answers; then, for each memory, the running sums of the two `signals`."""


Form: TypeAlias = dict[str, Track]
"""A student's tracks: one for each KC met, and one for all their answers."""


def signals(predicted: Number, credit: Number) -> tuple[Number, Number]:
    """What an answer adds to a track: the tracer's residual, and the credit itself, from 0 to 1."""
    return credit - predicted, credit - 0.5


def features(track: Sequence[Number], memories: Sequence[float], longest: float) -> list[Number]:
    """How much a track has seen, up to `longest` answers, and each signal's mean by memory."""
    seen = [(1 - memory ** track[0]) / (1 - memory) for memory in memories]
    means = [total / (seen[at // 2] + _NEUTRAL_ANSWERS) for at, total in enumerate(track[1:])]
    most = (1 - memories[0] ** longest) / (1 - memories[0])
    return [smaller(seen[0], most) ** 0.5, *means]


def advance(form: Form, kcs: Iterable[str], predicted: float, credit: float) -> Form:
    """The student's tracks after one answer."""
    added, changes = signals(predicted, credit), {}
    for key in WHOLE_STUDENT, *kcs:
        (count, *sums), memories = _track(form, key)
        sums = [total * memories[at // 2] + added[at % 2] for at, total in enumerate(sums)]
        changes[key] = (count + 1, *sums)
    return form | changes


def track_length(key: str) -> int:
    return 1 + 2 * len(_memories(key))


@attrs.frozen
class Calibration:
    """The fitted layer. What the fit never saw has an offset of 0.

    Attributes:
        rule: The rule, with its settings, whose predictions it corrects. It applies to no other.
        weights: In the order of `WEIGHTS`.
        kcs: An offset for each KC.
        steps: For each problem id, an offset for each step. Positive is easier.
        typical: The offset of the typical step, on which mastery is confirmed. None if the fit saw
            too few masters to judge them; the rule's own prediction then does.
        longest: The most answers that the fit saw in a student's track, and in a KC's. More
            practice than that adds nothing, since its effect is unknown.
    """

    rule: str
    weights: tuple[float, ...]
    kcs: Mapping[str, float]
    steps: Mapping[str, Mapping[str, float]]
    typical: float | None = 0.0
    longest: tuple[float, ...] = _ENDLESS

    @classmethod
    def from_dict(cls, data: object) -> Self:
        required = ["rule", "weights", "kcs", "steps"]
        fields = validation.record(data, "the calibration", required, ["typical", "longest"])
        typical = fields.get("typical", 0.0)
        steps = validation.mapping(fields["steps"], "the calibration's steps")
        return cls(
            validation.identifier(fields["rule"], "the calibration's rule"),
            _numbers(fields["weights"], WEIGHTS, "weights"),
            _offsets(fields["kcs"]),
            MappingProxyType({problem: _offsets(offsets) for problem, offsets in steps.items()}),
            None if typical is None else _weight(typical),
            tuple(map(abs, _numbers(fields.get("longest", _ENDLESS), 2, "numbers as `longest`"))),
        )

    def to_dict(self) -> dict[str, object]:
        steps = {problem: dict(offsets) for problem, offsets in self.steps.items()}
        fields = {"rule": self.rule, "weights": list(self.weights), "kcs": dict(self.kcs)}
        typical = {} if self.typical == 0 else {"typical": self.typical}
        longest = {} if self.longest == _ENDLESS else {"longest": list(self.longest)}
        return {**fields, "steps": steps, **typical, **longest}

    def offset(self, problem: str, step: str) -> float | None:
        """The step's own offset, if the fit saw the step."""
        return self.steps.get(problem, {}).get(step)

    def kc_offset(self, kcs: Sequence[str]) -> float:
        return sum(self.kcs.get(kc, 0.0) for kc in kcs) / len(kcs)

    def predict(
        self, predicted: float, form: Form, kcs: Sequence[str], offset: float | None = None
    ) -> float:
        """Correct the tracer's prediction for a step with this offset, or for an unseen one."""
        chance = min(max(predicted, SUREST), 1 - SUREST)
        overall = features(*_track(form, WHOLE_STUDENT), self.longest[0])
        by_kc = zip(*(features(*_track(form, kc), self.longest[1]) for kc in kcs), strict=True)
        inputs = [1.0, math.log(chance / (1 - chance)), *overall]
        inputs += [sum(values) / len(kcs) for values in by_kc]
        log_odds = sum(weight * value for weight, value in zip(self.weights, inputs, strict=True))
        log_odds += (offset or 0.0) + self.kc_offset(kcs)
        return (1 + math.tanh(log_odds / 2)) / 2


def _memories(key: str) -> Sequence[float]:
    return STUDENT_MEMORIES if key == WHOLE_STUDENT else KC_MEMORIES


def _track(form: Form, key: str) -> tuple[Track, Sequence[float]]:
    return form.get(key) or (0.0,) * track_length(key), _memories(key)


def _weight(value: object) -> float:
    weight = validation.number(value, "each of the calibration's numbers")
    if abs(weight) > _LARGEST:
        raise InputError(f"the calibration has a number too large to be fitted: {weight}")
    return weight


def _numbers(values: object, count: int, what: str) -> tuple[float, ...]:
    if not isinstance(values, list | tuple) or len(values) != count:
        raise InputError(f"the calibration needs {count} {what}, not {shown(values)}")
    return tuple(map(_weight, values))


def _offsets(values: object) -> Mapping[str, float]:
    named = validation.mapping(values, "the calibration's offsets").items()
    return MappingProxyType({name: _weight(value) for name, value in named})
