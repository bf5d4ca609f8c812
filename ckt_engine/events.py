"""Events from a caller's arguments, checked where they enter; and telling a redelivery."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, TypeAlias

from ckt_engine import validation
from ckt_engine.errors import EventConflictError, InputError, UnknownIdError, listed, shown
from ckt_engine.model import Model
from ckt_engine.state import Event

Time: TypeAlias = datetime | float | str
"""A datetime, Unix seconds or ISO 8601 text. No zone means UTC."""


def seconds(time: Time | None) -> float | None:
    return None if time is None else validation.timestamp(time)


def step_kcs(
    model: Model, problem: str, step: str, unit: str | None, given: Iterable[str] | None
) -> tuple[str, ...]:
    """A step's KCs: the model's, else those given, under today's names; else none."""
    if unit is not None:
        validation.identifier(unit, "unit")
    named = isinstance(problem, str) and isinstance(step, str)
    if named and (kcs := model.mapped(problem, step, unit)):
        return kcs  # The model's own ids have been checked already.
    validation.identifier(problem, "problem")
    validation.identifier(step, "step")
    return () if given is None else model.successors(validation.kc_set(given))


def unknown_step(model: Model, problem: str, step: str, unit: str | None) -> UnknownIdError:
    if (key := model.listed_as(problem, unit)) is None:
        return UnknownIdError(
            f"unknown problem {shown(problem)}: add it to the model, or pass the step's kcs"
        )
    return UnknownIdError(
        f"unknown step {shown(step)} of problem {shown(problem)}, which has "
        f"{listed(model.problems[key])}: add it to the model, or pass its kcs"
    )


def answer(
    model: Model,
    problem: str,
    step: str,
    correct: bool | None,
    score: float | None,
    kcs: Iterable[str] | None,
    view: str | int | None,
    unit: str | None,
    time: Time | None,
    learn: bool,
    event_id: str | None = None,
    meta: Mapping[str, Any] | None = None,
) -> Event:
    """An unknown step gets no KCs and is no error yet, since this may be a redelivery."""
    correct, score = validation.outcome(correct, score)
    may_retry = True
    return Event(
        problem,
        step,
        correct,
        step_kcs(model, problem, step, unit, kcs),
        None if view is None else validation.view_name(view),
        unit,
        seconds(time),
        None if event_id is None else validation.identifier(event_id, "event_id"),
        score,
        validation.flag(learn, "learn"),
        None if meta is None else validation.tags(meta),
        may_retry,
    )


def assignment(model: Model, kc: str, mastered: bool | None, known: float | None) -> Event:
    """Mastery puts K at the threshold, as if just earned; taking it away puts K at the prior."""
    kcs = model.successors([validation.identifier(kc, "kc")])
    if (mastered is None) == (known is None):
        raise InputError("an assignment takes either mastered or known, and not both")
    if mastered is None:
        known = validation.probability(known, "known")
    elif mastered := validation.flag(mastered, "mastered"):
        known = max(threshold for name in kcs for threshold in model.thresholds(name))
    return Event("", "", bool(mastered), kcs, kind="assign", known=known, mastered=mastered)


def reset(model: Model, kcs: Iterable[str] | None) -> Event:
    """With no KCs, it stands for all."""
    names = () if kcs is None else model.successors(validation.identifiers(kcs, "kcs"))
    if kcs is not None and not names:
        raise InputError("name at least one KC to reset, or give None (null) to reset them all")
    return Event("", "", False, names, kind="reset")


def signed(override: Event, event_id: str | None, reason: str | None, time: Time | None) -> Event:
    return override._replace(
        event_id=None if event_id is None else validation.identifier(event_id, "event_id"),
        reason=None if reason is None else validation.text(reason, "reason"),
        time=seconds(time),
    )


def check_redelivery(model: Model, student: str, first: Event, again: Event) -> None:
    """The time may differ, and so may all that the model of the day put into the event."""
    again = again._replace(time=first.time, may_retry=first.may_retry, settled=first.settled)
    if again.mastered is not None:
        again = again._replace(known=first.known)
    from_caller = again.kcs and not model.mapped(again.problem, again.step, again.unit)
    if again.kcs == model.successors(first.kcs) or (again.kind == "answer" and not from_caller):
        again = again._replace(kcs=first.kcs)
    check_same(student, first, again)


def check_same(student: str, first: Event, again: Event) -> None:
    """Raise, naming the difference, if one event id stands for two events."""
    for field in "kind", *Event._fields:
        if (was := getattr(first, field)) != (now := getattr(again, field)):
            raise EventConflictError(
                f"event {shown(first.event_id)} of student {shown(student)} was stored with "
                f"{field}={shown(was)}, not {shown(now)}; give each answer its own event_id"
            )
