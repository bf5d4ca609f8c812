"""What can happen to a student. Events are the truth, and a state only sums them up.

They are named tuples because one is built for every answer, and a frozen attrs class takes twice
as long to build. Each has `kcs`, a `time` in Unix seconds, an `event_id`, and `apart`: the KCs that
had been split off from its own by then, and so get no share of it.
"""

from collections import ChainMap
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypeAlias

from ckt_engine import validation
from ckt_engine.errors import EventConflictError, InputError, UnknownIdError, listed, shown
from ckt_engine.model import Model, successors

Time: TypeAlias = datetime | float | str
"""A datetime, Unix seconds or ISO 8601 text. No zone means UTC."""

Kind: TypeAlias = Literal["answer", "assign", "reset", "credit"]

Renamed: TypeAlias = Mapping[str, Collection[str]]
"""For each former KC, those that took its place. A KC that lives on is among its own."""


class Event(NamedTuple):
    """One answer as it arrived, with the KCs that it was traced under.

    Attributes:
        score: Partial credit, strictly between 0 and 1. `correct` then says whether it passes.
        learn: False for a placement answer, which shows what is known and teaches nothing.
        meta: The host's own tags.
        may_retry: False if, having no view, the answer counts even after an error on its step.
        settled: Whether `kcs` outranks those that the step had when it left the model.
    """

    problem: str
    step: str
    correct: bool
    kcs: tuple[str, ...]
    view: str | None = None
    unit: str | None = None
    time: float | None = None
    event_id: str | None = None
    score: float | None = None
    learn: bool = True
    meta: Mapping[str, Any] | None = None
    may_retry: bool | None = None
    apart: tuple[str, ...] = ()
    settled: bool = False

    @property
    def kind(self) -> Kind:
        return "answer"

    @property
    def credit(self) -> float:
        return float(self.correct) if self.score is None else self.score


class Assignment(NamedTuple):
    """A teacher's word: that a KC is `mastered` or is not, or else that K is `known`.

    Beside `mastered=True`, `known` is the least that K becomes.
    """

    kcs: tuple[str, ...]
    mastered: bool | None = None
    known: float | None = None
    time: float | None = None
    event_id: str | None = None
    reason: str | None = None
    apart: tuple[str, ...] = ()

    @property
    def kind(self) -> Kind:
        return "assign"


class Reset(NamedTuple):
    """These KCs start afresh. With no KCs, all do."""

    kcs: tuple[str, ...] = ()
    time: float | None = None
    event_id: str | None = None
    reason: str | None = None
    apart: tuple[str, ...] = ()

    @property
    def kind(self) -> Kind:
        return "reset"


class Credit(NamedTuple):
    """A placement test found that these KCs are known. Later errors can take them away."""

    kcs: tuple[str, ...]
    time: float | None = None
    event_id: str | None = None
    apart: tuple[str, ...] = ()

    @property
    def kind(self) -> Kind:
        return "credit"


AnyEvent: TypeAlias = Event | Assignment | Reset | Credit
"""All but answers stay out of fits and audits."""

EVENT_TYPES: Mapping[Kind, type[AnyEvent]] = {
    "answer": Event,
    "assign": Assignment,
    "reset": Reset,
    "credit": Credit,
}


def seconds(time: Time | None) -> float | None:
    return None if time is None else validation.timestamp(time)


def today(kcs: Iterable[str], renamed: Renamed) -> tuple[str, ...]:
    """Today's names for KCs that are named now. One that has lived through a split is itself."""
    names = set(kcs)
    former = [kc for kc in names if kc not in renamed.get(kc, [kc])]
    return tuple(sorted(names.difference(former).union(successors(former, renamed))))


def split_off(kcs: Iterable[str], renamed: Renamed) -> tuple[str, ...]:
    """The `apart` of a new event on these KCs."""
    if not renamed:
        return ()
    return tuple(sorted({new for kc in kcs for new in renamed.get(kc, ()) if new != kc}))


def heirs(kcs: Collection[str], apart: Collection[str], renamed: Renamed) -> tuple[str, ...]:
    """The KCs that a stored event counts for. Only the splits made since share it out."""
    if not apart:
        return successors(kcs, renamed)
    known = {*apart, *today(apart, renamed)}
    since: dict[str, Collection[str]] = {
        kc: [new for new in renamed[kc] if new == kc or new not in known] or renamed[kc]
        for kc in kcs
        if kc in renamed
    }
    return successors(kcs, ChainMap(since, renamed))  # type: ignore[arg-type]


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
    return () if given is None else today(validation.kc_set(given), model.renamed)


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
    correct: bool | None = None,
    score: float | None = None,
    kcs: Iterable[str] | None = None,
    view: str | int | None = None,
    unit: str | None = None,
    time: Time | None = None,
    learn: bool = True,
    event_id: str | None = None,
    meta: Mapping[str, Any] | None = None,
) -> Event:
    """An answer from a caller's arguments, checked.

    An unknown step gets no KCs and is no error yet, since this may be a redelivery.
    """
    correct, score = validation.outcome(correct, score)
    names, may_retry = step_kcs(model, problem, step, unit, kcs), True
    return Event(
        problem,
        step,
        correct,
        names,
        None if view is None else validation.view_name(view),
        unit,
        None if time is None else validation.timestamp(time),
        None if event_id is None else validation.identifier(event_id, "event_id"),
        score,
        learn is True or validation.flag(learn, "learn"),
        None if meta is None else validation.tags(meta),
        may_retry,
        split_off(names, model.renamed),
    )


def assignment(model: Model, kc: str, mastered: bool | None, known: float | None) -> Assignment:
    kcs = today([validation.identifier(kc, "kc")], model.renamed)
    if (mastered is None) == (known is None):
        raise InputError("an assignment takes either mastered or known, and not both")
    if mastered is None:
        known = validation.probability(known, "known")
    elif mastered := validation.flag(mastered, "mastered"):
        known = max(threshold for name in kcs for threshold in model.thresholds(name))
    return Assignment(kcs, mastered, known, apart=split_off(kcs, model.renamed))


def reset(model: Model, kcs: Iterable[str] | None) -> Reset:
    names = () if kcs is None else today(validation.identifiers(kcs, "kcs"), model.renamed)
    if kcs is not None and not names:
        raise InputError("name at least one KC to reset, or give None (null) to reset them all")
    return Reset(names, apart=split_off(names, model.renamed))


def signed(
    override: Assignment | Reset, event_id: str | None, reason: str | None, time: Time | None
) -> Assignment | Reset:
    return override._replace(
        event_id=None if event_id is None else validation.identifier(event_id, "event_id"),
        reason=None if reason is None else validation.text(reason, "reason"),
        time=seconds(time),
    )


def check_redelivery(model: Model, student: str, first: AnyEvent, again: AnyEvent) -> None:
    """The time may differ, and so may all that the model of the day put into the event."""
    again = again._replace(time=first.time, apart=first.apart)
    if again.kcs in (today(first.kcs, model.renamed), model.successors(first.kcs)):
        again = again._replace(kcs=first.kcs)
    if isinstance(first, Event) and isinstance(again, Event):
        from_caller = again.kcs and not model.mapped(again.problem, again.step, again.unit)
        again = again._replace(
            may_retry=first.may_retry,
            settled=first.settled,
            kcs=again.kcs if from_caller else first.kcs,
        )
    elif isinstance(first, Assignment) and isinstance(again, Assignment) and again.mastered:
        again = again._replace(known=first.known)
    check_same(student, first, again)


def check_same(student: str, first: AnyEvent, again: AnyEvent) -> None:
    """Raise, naming the difference, if one event id stands for two events."""
    for field in "kind", *first._fields:
        if (was := getattr(first, field)) != (now := getattr(again, field)):
            raise EventConflictError(
                f"event {shown(first.event_id)} of student {shown(student)} was stored with "
                f"{field}={shown(was)}, not {shown(now)}; give each try its own event_id"
            )
