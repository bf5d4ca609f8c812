"""The actions of `ckt store` that concern one student."""

import argparse
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any

from ckt_adapters.cli.output import emit, table
from ckt_adapters.cli.store_options import add_action, add_course_option, opened_engine
from ckt_adapters.stores import open_store
from ckt_engine import Engine, Event
from ckt_engine.errors import InputError, UnknownIdError, shown
from ckt_engine.events import EVENT_TYPES, AnyEvent, Assignment, Credit, Reset
from ckt_engine.maintenance import erase_student
from ckt_engine.store.course import Course

_FIELDS = [name for kind in EVENT_TYPES.values() for name in kind._fields]

_OUTCOMES = {"right": "1", "wrong": "0"}


def add_actions(actions: Any) -> None:
    action = partial(add_action, actions)
    add_course_option(action(_show, "student"), "the only one")
    action(_retract, "student", "event_id", traces=True)
    action(_regrade, "student", "event_id", traces=True).add_argument(
        "outcome", metavar="right|wrong|SCORE", help="a score is from 0 to 1"
    )
    assign = action(_assign, "student", "kc", traces=True)
    verdict = assign.add_mutually_exclusive_group(required=True)
    verdict.add_argument("--mastered", action="store_true", default=None)
    verdict.add_argument("--not-mastered", action="store_false", dest="mastered", default=None)
    verdict.add_argument("--known", type=float, metavar="K", help="the chance that it is known")
    reset = action(_reset, "student", traces=True)
    reset.add_argument("kcs", nargs="*", metavar="KC", help="default: all")
    for override in assign, reset:
        override.add_argument("--event-id", metavar="ID", help="lets it be repeated or retracted")
        override.add_argument("--reason", metavar="TEXT", help="kept with the event")
    add_course_option(action(_erase, "student"), "every course")


def _show(args: argparse.Namespace) -> None:
    """list one student's answers and overrides, in order"""
    with open_store(args.store, create=False) as store:
        _, records = Course.chosen(store, args.course).history(args.student)
    if not records:
        raise UnknownIdError(f"nothing is stored about student {shown(args.student)}")
    events = [
        dict.fromkeys(_FIELDS) | event._asdict() | {"kind": event.kind, "amendment": amendment}
        for event, _, amendment, _ in records
    ]
    header = ["event_id", "time (UTC)", "problem", "step", "view", "outcome", "amendment", "notes"]
    rows = [
        [
            fields["event_id"],
            _when(record.event),
            *(fields[name] for name in ("problem", "step", "view")),
            _what(record.event),
            record.amendment,
            _notes(fields),
        ]
        for record, fields in zip(records, events, strict=True)
    ]
    emit(args, {"events": events}, lambda: table(header, rows))


def _retract(args: argparse.Namespace) -> None:
    """trace a student as if one answer or override had never come"""
    _change(args, lambda engine: engine.retract(args.student, args.event_id))


def _regrade(args: argparse.Namespace) -> None:
    """change the outcome of one answer, in its own place in the order"""
    try:
        score = float(_OUTCOMES.get(args.outcome, args.outcome))
    except ValueError:
        raise InputError(
            f"the outcome is right, wrong or a score from 0 to 1, not {shown(args.outcome)}"
        ) from None
    _change(args, lambda engine: engine.regrade(args.student, args.event_id, score=score))


def _assign(args: argparse.Namespace) -> None:
    """set a KC on a teacher's word; it stays out of exports and fits"""
    given = {name: getattr(args, name) for name in ("mastered", "known", "event_id", "reason")}
    _change(args, lambda engine: engine.assign(args.student, args.kc, **given))


def _reset(args: argparse.Namespace) -> None:
    """start some KCs afresh, or all; the earlier answers stay on record"""
    given = {"event_id": args.event_id, "reason": args.reason}
    _change(args, lambda engine: engine.reset(args.student, args.kcs or None, **given))


def _erase(args: argparse.Namespace) -> None:
    """remove all that is stored about a student"""
    with open_store(args.store, create=False) as store:
        erased = erase_student(store, args.student, args.course)
    outcome = "erased student" if erased else "nothing was stored about student"
    emit(args, {"erased": erased}, lambda: f"{outcome} {shown(args.student)}")


def _change(args: argparse.Namespace, change: Callable[[Engine], object]) -> None:
    with opened_engine(args) as engine:
        before = engine.tracer.mastery(engine.state(args.student))
        change(engine)
        after = engine.tracer.mastery(engine.state(args.student))
    kcs = sorted(kc for kc in before | after if before.get(kc) != after.get(kc))
    both = {
        kc: [values.get(kc, engine.model.prior(kc)) for values in (before, after)] for kc in kcs
    }
    changed = {kc: {"before": was, "after": now} for kc, (was, now) in both.items()}
    rows = [(kc, f"{was:.3f}", f"{now:.3f}") for kc, (was, now) in both.items()]
    text = table(["KC", "before", "after"], rows) if rows else "no KC changed"
    emit(args, {"changed": changed}, lambda: text)


def _when(event: AnyEvent) -> str | None:
    return None if event.time is None else f"{datetime.fromtimestamp(event.time, UTC):%F %T}"


def _what(event: AnyEvent) -> str:
    kcs = ", ".join(event.kcs) or "all"
    match event:
        case Event(score=score):
            return f"score {score:g}" if score else "right" if event.correct else "wrong"
        case Assignment():
            words = {True: "mastered", False: "not mastered", None: f"known {event.known}"}
            return f"assign {kcs}: {words[event.mastered]}"
        case Reset() | Credit():
            return f"{event.kind} {kcs}"


def _notes(fields: dict[str, Any]) -> str | None:
    tags = (f"{name}={value}" for name, value in (fields["meta"] or {}).items())
    placement = "placement" if fields["learn"] is False else None
    return "; ".join(filter(None, [placement, fields["reason"], *tags])) or None
