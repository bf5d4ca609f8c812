"""Whether the parts of a model agree with each other."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING

from ckt_engine.errors import InputError, ModelError, listed, shown

if TYPE_CHECKING:
    from ckt_engine.model import Model

TEXTBOOK_MARGIN = 1e-12
"""The least margin: as good as none, yet no formula divides by zero."""


@contextmanager
def describing(place: str = "") -> Iterator[None]:
    """Turn bad input into a `ModelError` that says where in the model it is."""
    try:
        yield
    except InputError as error:
        raise ModelError(f"{place}: {error}" if place else str(error)) from None


def check_model(model: "Model") -> None:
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


def _check_settings(model: "Model") -> None:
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
    if model.min_success == 1:
        raise ModelError("min_success must be under 1, or nothing could be mastered")
    _check_threshold(model, model.threshold)


def _check_problems(model: "Model") -> None:
    for problem, steps in model.problems.items():
        for step, kcs in steps.items():
            if any(kc not in model.kcs for kc in kcs):
                with describing(f"problem {shown(problem)}, step {shown(step)}"):
                    _check_known(model, kcs)


def _check_lessons(model: "Model") -> None:
    for name, lesson in model.lessons.items():
        with describing(f"lesson {shown(name)}"):
            for problem in lesson.problems:
                if problem not in model.problems:
                    raise InputError(f"problem {shown(problem)} is not in the model")
            _check_known(model, lesson.thresholds)
            for threshold in lesson.thresholds.values():
                _check_threshold(model, threshold)


def _check_known(model: "Model", kcs: Iterable[str]) -> None:
    for kc in kcs:
        model.params(kc)


def _check_threshold(model: "Model", threshold: float) -> None:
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
