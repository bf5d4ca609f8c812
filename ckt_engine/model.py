"""The model: each KC's parameters, the KCs that each step needs, and what counts as mastery."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from types import MappingProxyType
from typing import Any, Self

import attrs

from ckt_engine.errors import InputError, ModelError, UnknownIdError, shown
from ckt_engine.live import validation
from ckt_engine.live.calibration import Calibration

MODEL_FORMAT = 1
PARAMETERS = ("prior", "learn", "guess", "slip")
TEXTBOOK_MARGIN = 1e-12


def problem_id(problem: str, unit: str | None) -> str:
    """Problem names repeat across units, so the unit is part of the id."""
    return f"{unit} / {problem}" if unit else problem


@contextmanager
def _describing(place: str = "") -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise ModelError(f"{place}: {error}" if place else str(error)) from None


@attrs.frozen(init=False)
class Params:
    """One KC's chances: known at the start, learnt at a step, guessed unknown, slipped known."""

    prior: float
    learn: float
    guess: float
    slip: float

    def __init__(self, prior: float, learn: float, guess: float, slip: float) -> None:
        with _describing():
            self.__attrs_init__(
                *map(validation.probability, (prior, learn, guess, slip), PARAMETERS)
            )
        if self.guess + self.slip >= 1:
            raise ModelError(
                f"guess + slip must be under 1, not {self.guess} + {self.slip}: "
                "otherwise a right answer is no evidence of knowing"
            )


@attrs.frozen
class Lesson:
    """Candidate problems, and the KCs to master there, each with its own threshold."""

    problems: tuple[str, ...]
    thresholds: Mapping[str, float]


@attrs.frozen(init=False)
class Model:
    """What the engine knows about a curriculum. Validated on construction, and immutable.

    Attributes:
        kcs: Each KC's parameters.
        problems: For each problem, the KCs that each of its steps needs.
        default: Parameters for KCs that are not listed. Without it an unknown KC is an error.
        threshold: The chance of knowing a KC at which it counts as mastered.
        margin: Every chance is kept this far from 0 and 1, so that evidence can still move it.
        promote_on_error: Whether the learning term alone may lift a KC to mastery on an error.
        rule: The name of the rule that the parameters were fitted under.
        lessons: Named candidate sets for selection.
        calibration: A fitted layer that sharpens predictions.
    """

    kcs: Mapping[str, Params]
    problems: Mapping[str, Mapping[str, tuple[str, ...]]]
    default: Params | None
    threshold: float
    margin: float
    promote_on_error: bool
    rule: str | None
    lessons: Mapping[str, Lesson]
    calibration: Calibration | None = attrs.field(repr=False)

    def __init__(
        self,
        kcs: Mapping[str, Params] = MappingProxyType({}),
        problems: Mapping[str, Mapping[str, Iterable[str]]] = MappingProxyType({}),
        *,
        default: Params | None = None,
        threshold: float = 0.95,
        margin: float = 1e-4,
        promote_on_error: bool = False,
        rule: str | None = None,
        lessons: Mapping[str, Lesson] = MappingProxyType({}),
        calibration: Calibration | None = None,
    ) -> None:
        with _describing():
            self.__attrs_init__(
                kcs=_each(kcs, "kcs", "KC", _params),
                problems=_each(problems, "problems", "problem", _steps),
                default=None if default is None else _params(default, "default"),
                threshold=validation.probability(threshold, "threshold"),
                margin=validation.probability(margin, "margin"),
                promote_on_error=promote_on_error,
                rule=None if rule is None else validation.identifier(rule, "rule"),
                lessons=_each(lessons, "lessons", "lesson", _lesson),
                calibration=_calibration(calibration),
            )
        self._check_settings()
        self._check_references()

    def params(self, kc: str) -> Params:
        params = self.kcs.get(kc, self.default)
        if params is None:
            raise UnknownIdError(
                f"unknown KC {shown(kc)}: list it in the model's kcs, or give the model a default"
            )
        return params

    def prior(self, kc: str) -> float:
        """The KC's value before any answer, within the margin."""
        return min(max(self.params(kc).prior, self.margin), 1 - self.margin)

    def listed_as(self, problem: str, unit: str | None = None) -> str | None:
        """The problem's key in `problems`: its id, else its bare name, else None."""
        if unit and (full := problem_id(problem, unit)) in self.problems:
            return full
        return problem if problem in self.problems else None

    def lesson(self, name: str) -> Lesson:
        if name not in self.lessons:
            raise UnknownIdError(f"unknown lesson {shown(name)}: it is not in the model's lessons")
        return self.lessons[name]

    def evolve(self, **changes: Any) -> Self:
        """A copy with some attributes replaced, validated again."""
        return attrs.evolve(self, **changes)

    def textbook(self) -> Self:
        """This model as a tutor without the two safeguards would trace it."""
        return self.evolve(margin=TEXTBOOK_MARGIN, promote_on_error=True)

    def to_dict(self) -> dict[str, Any]:
        """The content of a model file."""
        fields = {name: _plain(getattr(self, name)) for name in _FILE_ORDER}
        used = {name: value for name, value in fields.items() if value not in (None, {})}
        return {"format": MODEL_FORMAT, **used}

    @classmethod
    def from_dict(cls, data: object) -> Self:
        with _describing():
            version = validation.mapping(data, "a model").get("format", MODEL_FORMAT)
            if validation.number(version, "the model's format") != MODEL_FORMAT:
                raise InputError(
                    f"model format {shown(version)} is unknown to this version, which reads "
                    f"format {MODEL_FORMAT}; upgrade ckt-engine"
                )
            fields = dict(validation.record(data, "the model", ["format"], _FILE_ORDER))
        del fields["format"]
        return cls(**fields)

    def __reduce__(self) -> tuple[Any, ...]:
        # Read-only mappings cannot be copied or sent to another process as they are.
        return self.from_dict, (self.to_dict(),)

    def _check_settings(self) -> None:
        if not self.kcs and self.default is None:
            raise ModelError("the model has no parameters: give it kcs or a default")
        if not isinstance(self.promote_on_error, bool):
            raise ModelError(
                f"promote_on_error must be true or false, not {shown(self.promote_on_error)}"
            )
        if not TEXTBOOK_MARGIN <= self.margin < 0.5:
            raise ModelError(f"margin must be from {TEXTBOOK_MARGIN} to 0.5, not {self.margin}")
        self._check_threshold(self.threshold)

    def _check_threshold(self, threshold: float) -> None:
        if not self.margin < threshold <= 1 - self.margin:
            raise ModelError(
                f"threshold {threshold} cannot be crossed: values stay from {self.margin} "
                f"to {1 - self.margin}, because of the margin"
            )

    def _check_references(self) -> None:
        for problem, steps in self.problems.items():
            for step, kcs in steps.items():
                for kc in kcs:
                    if kc not in self.kcs:
                        with _describing(f"problem {shown(problem)}, step {shown(step)}"):
                            self.params(kc)
        for name, lesson in self.lessons.items():
            with _describing(f"lesson {shown(name)}"):
                for problem in lesson.problems:
                    if problem not in self.problems:
                        raise InputError(f"problem {shown(problem)} is not in the model")
                for kc, threshold in lesson.thresholds.items():
                    self.params(kc)
                    self._check_threshold(threshold)


_FILE_ORDER = (
    *("rule", "threshold", "margin", "promote_on_error"),
    *("default", "kcs", "problems", "lessons", "calibration"),
)


def _each(values: object, what: str, kind: str, read: Any) -> Mapping[str, Any]:
    named = validation.mapping(values, what).items()
    return MappingProxyType({name: read(value, f"{kind} {shown(name)}") for name, value in named})


def _params(value: object, place: str) -> Params:
    if isinstance(value, Params):
        return value
    fields = validation.record(value, place, PARAMETERS)
    with _describing(place):
        return Params(**fields)


def _steps(value: object, place: str) -> Mapping[str, tuple[str, ...]]:
    if not validation.mapping(value, place):
        raise InputError(f"{place} has no steps")
    return _each(value, place, f"the KCs of {place}, step", validation.kc_set)


def _lesson(value: object, place: str) -> Lesson:
    if isinstance(value, Lesson):
        value = attrs.asdict(value, recurse=False)
    fields = validation.record(value, place, ["problems", "thresholds"])
    with _describing(place):
        return Lesson(
            validation.identifiers(fields["problems"], "the problems"),
            _each(fields["thresholds"], "thresholds", "the threshold of", validation.probability),
        )


def _calibration(value: object) -> Calibration | None:
    if value is None or isinstance(value, Calibration):
        return value
    return Calibration.from_dict(value)


def _plain(value: Any) -> Any:
    if isinstance(value, str | float):
        return value
    if isinstance(value, tuple):
        return list(value)
    if attrs.has(type(value)):
        value = attrs.asdict(value, recurse=False)
    if isinstance(value, Mapping):
        return {key: _plain(inner) for key, inner in value.items()}
    return value
