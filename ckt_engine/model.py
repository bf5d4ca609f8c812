"""The model: each KC's parameters, the KCs that each step needs, and what counts as mastery."""

from collections.abc import Collection, Iterable, Mapping
from types import MappingProxyType
from typing import Any, Self

import attrs

from ckt_engine import validation
from ckt_engine.calibration import Calibration
from ckt_engine.errors import InputError, ModelError, UnknownIdError, shown
from ckt_engine.live.consistency import TEXTBOOK_MARGIN, check_model, describing
from ckt_engine.safeguards import held

MODEL_FORMAT = 2
PARAMETERS = ("prior", "learn", "guess", "slip")
IN_UNIT = " / "

_NOTHING: Mapping[str, Any] = MappingProxyType({})


def successors(kcs: Iterable[str], renamed: Mapping[str, Collection[str]]) -> tuple[str, ...]:
    waiting, reached = set(kcs), set[str]()
    while waiting:
        reached |= waiting
        waiting = {new for kc in waiting for new in renamed.get(kc, ())} - reached
    return tuple(sorted(kc for kc in reached if kc in renamed.get(kc, [kc])))


def problem_id(problem: str, unit: str | None) -> str:
    """Problem names repeat across units, so the unit is part of the id."""
    return f"{unit}{IN_UNIT}{problem}" if unit else problem


@attrs.frozen(init=False, repr=False)
class Params:
    """One KC's chances: known at the start, learnt at a step, guessed unknown, slipped known.

    `forget` is how steeply it fades with time. Any other keyword is a parameter that a rule
    declares, and becomes an attribute.
    """

    prior: float
    learn: float
    guess: float
    slip: float
    forget: float
    own: Mapping[str, float] = attrs.field(hash=False)

    def __init__(
        self,
        prior: float,
        learn: float,
        guess: float,
        slip: float,
        forget: float = 0.0,
        *,
        own: Mapping[str, float] = _NOTHING,
        **more: float,
    ) -> None:
        with describing():
            declared = {**validation.mapping(own, "own"), **more}
            self.__attrs_init__(
                prior=validation.probability(prior, "prior"),
                learn=validation.probability(learn, "learn"),
                guess=validation.probability(guess, "guess"),
                slip=validation.probability(slip, "slip"),
                forget=validation.number(forget, "forget"),
                own={name: validation.number(declared[name], shown(name)) for name in declared},
            )
        if self.guess + self.slip >= 1:
            raise ModelError(
                f"guess + slip must be under 1, not {self.guess} + {self.slip}: "
                "otherwise a right answer is no evidence of knowing"
            )
        if self.forget < 0:
            raise ModelError(f"forget must be 0 or more, not {self.forget}")

    def to_dict(self) -> dict[str, float]:
        usual = {name: getattr(self, name) for name in PARAMETERS}
        return {**usual, **({"forget": self.forget} if self.forget else {}), **self.own}

    def __getattr__(self, name: str) -> Any:
        if name != "own" and name in self.own:
            return self.own[name]
        raise AttributeError(f"these Params have no {name!r}")

    def __repr__(self) -> str:
        return f"Params({', '.join(f'{name}={value}' for name, value in self.to_dict().items())})"


@attrs.frozen
class Lesson:
    """Candidate problems; the KCs to master there, each with its own threshold; and whether a
    problem may be served again."""

    problems: tuple[str, ...]
    thresholds: Mapping[str, float]
    repeats: bool = False


@attrs.frozen(init=False)
class Model:
    """What the engine knows about a curriculum. Validated on construction, and immutable.

    Attributes:
        kcs: Each KC's parameters.
        problems: For each problem, the KCs that each of its steps needs.
        default: Parameters for KCs that are not listed. Without it an unknown KC is an error.
        threshold: The chance of knowing a KC at which it counts as mastered.
        margin: Every chance is kept this far from 0 and 1, so that evidence can still move it.
        promote_on_error: Whether errors may lift a KC to mastery, and earn more when shared.
        min_success: The expected success that confirms mastery, and under which a KC is due.
        forget_speed: In `days`, K fades by a factor of (1 + forget_speed * days) ** -forget.
        rule: The name of the rule that the parameters were fitted under.
        lessons: Named candidate sets for selection.
        calibration: A fitted layer that sharpens predictions and confirms mastery.
        course: A store keeps each course's students apart.
        renamed: For each former KC, the KCs that its evidence counts for.
        prerequisites: For each KC, those to master before it is taught.
    """

    kcs: Mapping[str, Params]
    problems: Mapping[str, Mapping[str, tuple[str, ...]]]
    default: Params | None
    threshold: float
    margin: float
    promote_on_error: bool
    min_success: float
    forget_speed: float
    rule: str | None
    lessons: Mapping[str, Lesson]
    calibration: Calibration | None = attrs.field(repr=False)
    course: str | None
    renamed: Mapping[str, tuple[str, ...]]
    prerequisites: Mapping[str, tuple[str, ...]]

    def __init__(
        self,
        kcs: Mapping[str, Params] = _NOTHING,
        problems: Mapping[str, Mapping[str, Iterable[str]]] = _NOTHING,
        *,
        default: Params | None = None,
        threshold: float = 0.95,
        margin: float = 1e-4,
        promote_on_error: bool = False,
        min_success: float = 0.8,
        forget_speed: float = 1.0,
        rule: str | None = None,
        lessons: Mapping[str, Lesson] = _NOTHING,
        calibration: Calibration | None = None,
        course: str | None = None,
        renamed: Mapping[str, Iterable[str]] = _NOTHING,
        prerequisites: Mapping[str, Iterable[str]] = _NOTHING,
    ) -> None:
        with describing():
            self.__attrs_init__(
                kcs=_each(kcs, "kcs", "KC", _params),
                problems=_each(problems, "problems", "problem", _steps),
                default=None if default is None else _params(default, "default"),
                threshold=validation.probability(threshold, "threshold"),
                margin=validation.probability(margin, "margin"),
                promote_on_error=promote_on_error,
                min_success=validation.probability(min_success, "min_success"),
                forget_speed=validation.number(forget_speed, "forget_speed"),
                rule=None if rule is None else validation.identifier(rule, "rule"),
                lessons=_each(lessons, "lessons", "lesson", _lesson),
                calibration=_calibration(calibration),
                course=None if course is None else validation.identifier(course, "course"),
                renamed=_each(renamed, "renamed", "the successors of", validation.kc_set),
                prerequisites=_each(
                    prerequisites, "prerequisites", "the prerequisites of", validation.identifiers
                ),
            )
            check_model(self)

    def params(self, kc: str) -> Params:
        params = self.kcs.get(kc, self.default)
        if params is None:
            raise UnknownIdError(
                f"unknown KC {shown(kc)}: list it in the model's kcs, or give the model a default"
            )
        return params

    def prior(self, kc: str) -> float:
        """The KC's value before any answer, within the margin."""
        return float(held(self.params(kc).prior, self.margin))

    def listed_as(self, problem: str, unit: str | None = None) -> str | None:
        """The problem's key in `problems`: its id, else its bare name, else None."""
        if unit and (full := problem_id(problem, unit)) in self.problems:
            return full
        return problem if problem in self.problems else None

    def mapped(self, problem: str, step: str, unit: str | None = None) -> tuple[str, ...]:
        """The KCs that the model gives a step; none, if it does not map the step."""
        listed = self.listed_as(problem, unit)
        return () if listed is None else self.problems[listed].get(step, ())

    def lesson(self, name: str) -> Lesson:
        if name not in self.lessons:
            raise UnknownIdError(f"unknown lesson {shown(name)}: it is not in the model's lessons")
        return self.lessons[name]

    def goals(self, lesson: str) -> Mapping[str, float]:
        """A lesson's KCs with their thresholds: those that it lists, else all that it practises."""
        found = self.lesson(lesson)
        steps = (kcs for problem in found.problems for kcs in self.problems[problem].values())
        return found.thresholds or {kc: self.threshold for kcs in steps for kc in kcs}

    def thresholds(self, kc: str) -> list[float]:
        """Each threshold that the KC may be judged by: the model's, and its lessons'."""
        own = (lesson.thresholds for lesson in self.lessons.values())
        return [self.threshold, *(thresholds[kc] for thresholds in own if kc in thresholds)]

    def lowest_threshold(self, kc: str) -> float:
        return min(self.thresholds(kc))

    def successors(self, kcs: Iterable[str]) -> tuple[str, ...]:
        """The KCs that evidence on these counts for today, sorted. A KC may succeed itself."""
        return successors(kcs, self.renamed)

    @property
    def forgets(self) -> bool:
        return any(params and params.forget for params in [*self.kcs.values(), self.default])

    def evolve(self, **changes: Any) -> Self:
        """A copy with some attributes replaced, validated again."""
        return attrs.evolve(self, **changes)

    def with_mastery(
        self, *, threshold: float | None = None, min_success: float | None = None
    ) -> Self:
        """A copy with these settings. The threshold also replaces those that lessons set."""
        changes: dict[str, Any] = {} if min_success is None else {"min_success": min_success}
        if threshold is not None:
            changes["threshold"] = threshold
            changes["lessons"] = {
                name: attrs.evolve(lesson, thresholds=dict.fromkeys(lesson.thresholds, threshold))
                for name, lesson in self.lessons.items()
            }
        return self.evolve(**changes) if changes else self

    def textbook(self) -> Self:
        """This model as a tutor without the safeguards would trace it."""
        return self.evolve(margin=TEXTBOOK_MARGIN, promote_on_error=True, min_success=0)

    def to_dict(self) -> dict[str, Any]:
        """The content of a model file."""
        fields = {name: _plain(getattr(self, name)) for name in _FILE_ORDER}
        if self.forget_speed == 1:
            del fields["forget_speed"]
        used = {name: value for name, value in fields.items() if value not in (None, {})}
        return {"format": MODEL_FORMAT, **used}

    @classmethod
    def from_dict(cls, data: object) -> Self:
        with describing():
            version = validation.mapping(data, "a model").get("format", MODEL_FORMAT)
            if validation.number(version, "the model's format") not in (1, MODEL_FORMAT):
                raise InputError(
                    f"model format {shown(version)} is unknown to this version, which reads "
                    f"up to format {MODEL_FORMAT}; upgrade ckt-engine"
                )
            fields = dict(validation.record(data, "the model", ["format"], _FILE_ORDER))
            if fields.pop("format") == 1:
                fields = _from_format_1(fields)
        return cls(**fields)

    def __reduce__(self) -> tuple[Any, ...]:
        # Read-only mappings cannot be copied or sent to another process as they are.
        return self.from_dict, (self.to_dict(),)


_FILE_ORDER = (
    *("course", "rule", "threshold", "min_success", "margin", "promote_on_error", "forget_speed"),
    *("default", "kcs", "renamed", "prerequisites", "problems", "lessons", "calibration"),
)


def _from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had no parameters of a rule's own, and its textbook models stay textbook."""
    if fields.get("rule") is None:
        for kc, params in validation.mapping(fields.get("kcs", {}), "kcs").items():
            validation.record(params, f"KC {shown(kc)}", PARAMETERS, ["forget"])
    return {"min_success": 0} | fields if fields.get("promote_on_error") is True else fields


def _each(values: object, what: str, kind: str, read: Any) -> Mapping[str, Any]:
    named = validation.mapping(values, what).items()
    return MappingProxyType({name: read(value, f"{kind} {shown(name)}") for name, value in named})


def _params(value: object, place: str) -> Params:
    if isinstance(value, Params):
        return value
    own = dict(validation.record(value, place, PARAMETERS, validation.mapping(value, place)))
    usual = {name: own.pop(name) for name in (*PARAMETERS, "forget") if name in own}
    with describing(place):
        return Params(**usual, own=own)


def _steps(value: object, place: str) -> Mapping[str, tuple[str, ...]]:
    if not validation.mapping(value, place):
        raise InputError(f"{place} has no steps")
    return _each(value, place, f"the KCs of {place}, step", validation.kc_set)


def _lesson(value: object, place: str) -> Lesson:
    if isinstance(value, Lesson):
        value = attrs.asdict(value, recurse=False)
    fields = validation.record(value, place, ["problems", "thresholds"], ["repeats"])
    with describing(place):
        return Lesson(
            validation.identifiers(fields["problems"], "the problems"),
            _each(fields["thresholds"], "thresholds", "the threshold of", validation.probability),
            validation.flag(fields.get("repeats", False), "repeats"),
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
    if isinstance(value, Params | Calibration):
        return value.to_dict()
    if attrs.has(type(value)):
        value = attrs.asdict(value, recurse=False)
    if isinstance(value, Mapping):
        return {key: _plain(inner) for key, inner in value.items()}
    return value
