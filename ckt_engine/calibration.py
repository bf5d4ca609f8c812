"""A logistic layer that sharpens predictions and confirms mastery. It never changes K.

It adds to the tracer's log-odds an offset for the step, the mean offset of the step's KCs, running
summaries of the student's answers (all of them, and those on each of these KCs), and what the
student remembers of this very step. `INPUTS` names them all. `ckt_engine.replay.calibrated`
computes the same for a whole log.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from operator import mul
from types import MappingProxyType
from typing import NamedTuple, Self, TypeAlias

import attrs

from ckt_engine import validation
from ckt_engine.errors import InputError, listed, shown
from ckt_engine.rules import Number
from ckt_engine.safeguards import smaller


class Familiarity(NamedTuple):
    """The inputs that come from the student's earlier first attempt at this very step."""

    met_before: Number
    right_last_time: Number

    @classmethod
    def of(cls, last_outcome: bool | None) -> Self:
        return cls(last_outcome is not None, last_outcome is True)


STUDENT_MEMORIES = (0.995, 0.9, 0.5)
KC_MEMORIES = (0.98, 0.6)
"""How much of a running sum is kept at each answer: the long run, the session, the last few."""


def _track_inputs(track: str, *memories: str) -> tuple[str, ...]:
    means = (f"{track}_{signal}_{each}" for each in memories for signal in ("residual", "credit"))
    return f"{track}_practice", *means


STUDENT_INPUTS = _track_inputs("student", "long", "medium", "short")
KC_INPUTS = _track_inputs("kc", "long", "short")
TRACER_INPUTS = ("intercept", "tracer")
INPUTS = (*TRACER_INPUTS, *STUDENT_INPUTS, *KC_INPUTS, *Familiarity._fields)
"""The names of the weights. A model that lacks one has 0 for it, so the list can grow."""
_UNNAMED_INPUTS = INPUTS[:14]  # Formats 1 and 2 list these weights in order.

SUREST = 1e-6
"""The tracer's prediction is kept this far from 0 and 1, so that its log-odds are finite."""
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
        weights: By the names in `INPUTS`.
        kcs: An offset for each KC.
        steps: For each problem id, an offset for each step. Positive is easier.
        typical: The offset of the typical step, on which mastery is confirmed. None if the fit saw
            too few masters to judge them; the student's record then confirms.
        longest: The most answers that the fit saw in a student's track, and in a KC's. More
            practice than that adds nothing, since its effect is unknown.
    """

    rule: str
    weights: Mapping[str, float]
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
            _weights(fields["weights"]),
            _offsets(fields["kcs"]),
            MappingProxyType({problem: _offsets(offsets) for problem, offsets in steps.items()}),
            None if typical is None else _weight(typical),
            tuple(map(abs, _numbers(fields.get("longest", _ENDLESS), 2, "numbers as `longest`"))),
        )

    def to_dict(self) -> dict[str, object]:
        steps = {problem: dict(offsets) for problem, offsets in self.steps.items()}
        fields = {"rule": self.rule, "weights": dict(self.weights), "kcs": dict(self.kcs)}
        typical = {} if self.typical == 0 else {"typical": self.typical}
        longest = {} if self.longest == _ENDLESS else {"longest": list(self.longest)}
        return {**fields, "steps": steps, **typical, **longest}

    def offset(self, problem: str, step: str) -> float | None:
        """The step's own offset, if the fit saw the step."""
        return self.steps.get(problem, {}).get(step)

    def kc_offset(self, kcs: Sequence[str]) -> float:
        return sum(self.kcs.get(kc, 0.0) for kc in kcs) / len(kcs)

    @cached_property
    def lasting(self) -> "Calibration":
        """The layer that confirms mastery: this one, without its shortest memories. A tutor stops
        just when the last few answers look best, and that luck does not carry on."""
        passing = {name: 0.0 for name in self.weights if name.endswith("_short")}
        return attrs.evolve(self, weights={**self.weights, **passing})

    def weights_of(self, inputs: Iterable[str]) -> list[float]:
        return [self.weights.get(name, 0.0) for name in inputs]

    def student_effect(self, form: Form) -> float:
        """What the track of all the student's answers adds to the log-odds."""
        inputs = features(*_track(form, WHOLE_STUDENT), self.longest[0])
        return float(sum(map(mul, self._vectors[STUDENT_INPUTS], inputs)))

    def kc_effect(self, form: Form, kc: str) -> float:
        """What a KC's track and offset add. A step takes the mean over its KCs."""
        inputs = features(*_track(form, kc), self.longest[1]) if kc in form else ()
        return float(sum(map(mul, self._vectors[KC_INPUTS], inputs), self.kcs.get(kc, 0.0)))

    def step_effect(self, familiarity: Familiarity) -> Number:
        return sum(map(mul, self._vectors[Familiarity._fields], familiarity))

    def chance(self, predicted: float, added: float) -> float:
        """The layer's prediction, from the tracer's and the sum of the effects and offsets."""
        chance, (intercept, slope) = (
            min(max(predicted, SUREST), 1 - SUREST),
            self._vectors[TRACER_INPUTS],
        )
        return _logistic(intercept + slope * _log_odds(chance) + added)

    def needed(self, chance: float, added: float) -> float:
        """The inverse of `chance`: what the tracer must predict for the layer to say this."""
        intercept, slope = self._vectors[TRACER_INPUTS]
        return _logistic((_log_odds(chance) - intercept - added) / max(slope, SUREST))

    @cached_property
    def _vectors(self) -> dict[tuple[str, ...], list[float]]:
        groups = TRACER_INPUTS, STUDENT_INPUTS, KC_INPUTS, Familiarity._fields
        return {inputs: self.weights_of(inputs) for inputs in groups}


def _log_odds(chance: float) -> float:
    return math.log(chance / (1 - chance))


def _logistic(log_odds: float) -> float:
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


def _weights(values: object) -> Mapping[str, float]:
    if isinstance(values, list | tuple):
        numbers = _numbers(values, len(_UNNAMED_INPUTS), "weights")
        values = dict(zip(_UNNAMED_INPUTS, numbers, strict=True))
    weights = _offsets(values)
    if strays := sorted(weights.keys() - INPUTS):
        raise InputError(
            f"the calibration has weights for {listed(strays)}, which this version does not know: "
            "mend the spelling, or upgrade ckt-engine"
        )
    return weights


def _offsets(values: object) -> Mapping[str, float]:
    named = validation.mapping(values, "the calibration's numbers").items()
    return MappingProxyType({name: _weight(value) for name, value in named})
