"""The model: each KC's parameters, the KCs that each step needs, and what counts as mastery."""

import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from types import MappingProxyType
from typing import Any, Self

import attrs

from ckt_engine import validation
from ckt_engine.calibration import Calibration
from ckt_engine.errors import InputError, ModelError, UnknownIdError, listed, shown
from ckt_engine.safeguards import held

MODEL_FORMAT = 3
MAX_SPACING = 10
TEXTBOOK_MARGIN = 1e-12
"""The least margin: as good as none, yet no formula divides by zero."""
PARAMETERS = ("prior", "learn", "guess", "slip")
IN_UNIT = " / "

_NOTHING: Mapping[str, Any] = MappingProxyType({})


@contextmanager
def describing(place: str = "") -> Iterator[None]:
    """Turn bad input into a `ModelError` that says where in the model it is."""
    try:
        yield
    except InputError as error:
        raise ModelError(f"{place}: {error}" if place else str(error)) from None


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


def _each(
    values: object, what: str, kind: str, read: Callable[[Any, str], Any]
) -> Mapping[str, Any]:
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


def _kcs(kcs: Mapping[str, Params]) -> Mapping[str, Params]:
    return _each(kcs, "kcs", "KC", _params)


def _problems(
    problems: Mapping[str, Mapping[str, Iterable[str]]],
) -> Mapping[str, Mapping[str, tuple[str, ...]]]:
    return _each(problems, "problems", "problem", _steps)


def _lessons(lessons: Mapping[str, Lesson]) -> Mapping[str, Lesson]:
    return _each(lessons, "lessons", "lesson", _lesson)


def _renamed(links: Mapping[str, Iterable[str]]) -> Mapping[str, tuple[str, ...]]:
    return _each(links, "renamed", "the successors of", validation.kc_set)


def _prerequisites(links: Mapping[str, Iterable[str]]) -> Mapping[str, tuple[str, ...]]:
    return _each(links, "prerequisites", "the prerequisites of", validation.identifiers)


def _calibration(value: object, _: str) -> Calibration:
    return value if isinstance(value, Calibration) else Calibration.from_dict(value)


def _checked_on_entry(_: type, fields: list[Any]) -> list[Any]:
    """Each field is checked by its converter, or else by the function that it is to be `read` by.

    Either raises `ModelError`. All but the first two fields are keywords.
    """

    def converter(field: Any) -> Callable[[Any], Any]:
        if "read" not in field.metadata:
            return describing()(field.converter or (lambda value: value))
        read, optional = describing()(field.metadata["read"]), field.default is None
        return lambda value: None if optional and value is None else read(value, field.name)

    return [it.evolve(converter=converter(it), kw_only=at > 1) for at, it in enumerate(fields)]


_CHANCE, _NUMBER = {"read": validation.probability}, {"read": validation.number}
_NAME = {"read": validation.identifier}


@attrs.frozen(field_transformer=_checked_on_entry)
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
        spacing: After n successes that each followed a gap, `forget_speed` is divided by
            (1 + n) ** spacing.
        rule: The name of the rule that the parameters were fitted under.
        lessons: Named candidate sets for selection.
        calibration: A fitted layer that sharpens predictions and confirms mastery.
        course: A store keeps each course's students apart.
        renamed: For each former KC, the KCs that its evidence counts for.
        prerequisites: For each KC, those to master before it is taught.
    """

    kcs: Mapping[str, Params] = attrs.field(default=_NOTHING, converter=_kcs)
    problems: Mapping[str, Mapping[str, tuple[str, ...]]] = attrs.field(
        default=_NOTHING, converter=_problems
    )
    default: Params | None = attrs.field(default=None, metadata={"read": _params})
    threshold: float = attrs.field(default=0.95, metadata=_CHANCE)
    margin: float = attrs.field(default=1e-4, metadata=_CHANCE)
    promote_on_error: bool = False
    min_success: float = attrs.field(default=0.8, metadata=_CHANCE)
    forget_speed: float = attrs.field(default=1.0, metadata=_NUMBER)
    spacing: float = attrs.field(default=2.0, metadata=_NUMBER)
    rule: str | None = attrs.field(default=None, metadata=_NAME)
    lessons: Mapping[str, Lesson] = attrs.field(default=_NOTHING, converter=_lessons)
    calibration: Calibration | None = attrs.field(
        default=None, repr=False, metadata={"read": _calibration}
    )
    course: str | None = attrs.field(default=None, metadata=_NAME)
    renamed: Mapping[str, tuple[str, ...]] = attrs.field(default=_NOTHING, converter=_renamed)
    prerequisites: Mapping[str, tuple[str, ...]] = attrs.field(
        default=_NOTHING, converter=_prerequisites
    )

    def __attrs_post_init__(self) -> None:
        _check(self)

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
        steps = self.problems.get((self.listed_as(problem, unit) or "") if unit else problem)
        return steps.get(step, ()) if steps else ()

    def lesson(self, name: str) -> Lesson:
        if name not in self.lessons:
            raise UnknownIdError(f"unknown lesson {shown(name)}: it is not in the model's lessons")
        return self.lessons[name]

    def goals(self, lesson: str) -> Mapping[str, float]:
        """A lesson's KCs with their thresholds: those that it lists, else all that it practises."""
        found = self.lesson(lesson)
        return found.thresholds or dict.fromkeys(self.practised(found.problems), self.threshold)

    def practised(self, problems: Iterable[str]) -> list[str]:
        """The KCs that these problems need, each once."""
        steps = (kcs for problem in problems for kcs in self.problems[problem].values())
        return list({kc: None for kcs in steps for kc in kcs})

    def thresholds(self, kc: str) -> list[float]:
        """Each threshold that the KC may be judged by: the model's, and its lessons'."""
        own = (lesson.thresholds for lesson in self.lessons.values())
        return [self.threshold, *(thresholds[kc] for thresholds in own if kc in thresholds)]

    def lowest_threshold(self, kc: str) -> float:
        return min(self.thresholds(kc))

    def successors(self, kcs: Iterable[str]) -> tuple[str, ...]:
        """The KCs that evidence on these counts for today, sorted. A KC may succeed itself."""
        return successors(kcs, self.renamed)

    @cached_property
    def spellings(self) -> Mapping[str, str]:
        """The names here that a log would have in another form, Unicode's NFC, by that form."""
        parts = (part for problem in self.problems for part in problem.split(IN_UNIT, 1))
        steps = (step for steps in self.problems.values() for step in steps)
        names = {*self.kcs, *self.renamed, *self.practised(self.problems), *self.problems}
        names.update(parts, steps)
        composed = ((unicodedata.normalize("NFC", name), name) for name in sorted(names))
        return {usual: own for usual, own in composed if usual not in names}

    @property
    def forgets(self) -> bool:
        return any(params and params.forget for params in [*self.kcs.values(), self.default])

    @property
    def is_textbook(self) -> bool:
        """Whether K alone decides mastery, with no rests, no variety, and nothing that holds."""
        return self.promote_on_error and not self.min_success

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
        fields = {name: _plain(getattr(self, name)) for name in attrs.fields_dict(Model)}
        if self.forget_speed == 1:
            del fields["forget_speed"]
        used = [field for field in fields.items() if field[1] not in (None, {})]
        used.sort(key=lambda field: isinstance(field[1], dict))  # A person looks for the settings.
        return {"format": MODEL_FORMAT, **dict(used)}

    @classmethod
    def from_dict(cls, data: object) -> Self:
        with describing():
            version = validation.mapping(data, "a model").get("format", MODEL_FORMAT)
            if validation.number(version, "the model's format") not in (1, 2, MODEL_FORMAT):
                raise InputError(
                    f"model format {shown(version)} is unknown to this version, which reads "
                    f"up to format {MODEL_FORMAT}; upgrade ckt-engine"
                )
            fields = dict(
                validation.record(data, "the model", ["format"], attrs.fields_dict(Model))
            )
            if fields.pop("format") == 1:
                fields = _from_format_1(fields)
            if version != MODEL_FORMAT:
                fields = {"spacing": 0} | fields  # Forgetting did not slow in those formats.
        return cls(**fields)

    def __reduce__(self) -> tuple[Any, ...]:
        # Read-only mappings cannot be copied or sent to another process as they are.
        return self.from_dict, (self.to_dict(),)


def _from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had no parameters of a rule's own, and its textbook models stay textbook."""
    if fields.get("rule") is None:
        for kc, params in validation.mapping(fields.get("kcs", {}), "kcs").items():
            validation.record(params, f"KC {shown(kc)}", PARAMETERS, ["forget"])
    return {"min_success": 0} | fields if fields.get("promote_on_error") is True else fields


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


def _check(model: Model) -> None:
    """Whether the parts of a model agree with each other."""
    _check_settings(model)
    _check_problems(model)
    _check_lessons(model)
    with describing("prerequisites"):
        for kc, needed in model.prerequisites.items():
            _check_known(model, [kc, *needed])
        _check_no_cycle(model.prerequisites)
    with describing("renamed"):
        _check_no_cycle({old: set(new) - {old} for old, new in model.renamed.items()})
        _check_known(model, model.successors(model.renamed))


def _check_settings(model: Model) -> None:
    if not model.kcs and model.default is None:
        raise ModelError("the model has no parameters: give it kcs or a default")
    if not isinstance(model.promote_on_error, bool):
        raise ModelError(
            f"promote_on_error must be true or false, not {shown(model.promote_on_error)}"
        )
    if not TEXTBOOK_MARGIN <= model.margin < 0.5:
        raise ModelError(f"margin must be from {TEXTBOOK_MARGIN} to 0.5, not {model.margin}")
    if model.forget_speed <= 0:
        raise ModelError(f"forget_speed must be above 0, not {model.forget_speed}")
    if not 0 <= model.spacing <= MAX_SPACING:
        raise ModelError(f"spacing must be from 0 to {MAX_SPACING}, not {model.spacing}")
    if model.min_success == 1:
        raise ModelError("min_success must be under 1, or nothing could be mastered")
    _check_threshold(model, model.threshold)


def _check_problems(model: Model) -> None:
    for problem, steps in model.problems.items():
        for step, kcs in steps.items():
            if any(kc not in model.kcs for kc in kcs):
                with describing(f"problem {shown(problem)}, step {shown(step)}"):
                    _check_known(model, kcs)


def _check_lessons(model: Model) -> None:
    for name, lesson in model.lessons.items():
        with describing(f"lesson {shown(name)}"):
            for problem in lesson.problems:
                if problem not in model.problems:
                    raise InputError(f"problem {shown(problem)} is not in the model")
            _check_known(model, lesson.thresholds)
            for threshold in lesson.thresholds.values():
                _check_threshold(model, threshold)


def _check_known(model: Model, kcs: Iterable[str]) -> None:
    for kc in kcs:
        model.params(kc)


def _check_threshold(model: Model, threshold: float) -> None:
    if not model.margin < threshold <= 1 - model.margin:
        raise ModelError(
            f"threshold {threshold} cannot be crossed: values stay from {model.margin} "
            f"to {1 - model.margin}, because of the margin"
        )


def _check_no_cycle(links: Mapping[str, Iterable[str]]) -> None:
    try:
        TopologicalSorter(links).prepare()
    except CycleError as error:
        raise InputError(
            f"there is a cycle, through {listed(error.args[1][:0:-1])}: remove one of its links"
        ) from None
