"""`ckt store`: looking after stored answers. Each action is safe beside live workers."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import attrs

from ckt_adapters.cli.log_options import add_log_options, log_from
from ckt_adapters.cli.model_options import add_engine_options, add_store_option, engine_from
from ckt_adapters.cli.output import (
    ProgressLine,
    add_action,
    add_html_option,
    emit,
    first_rows,
    note,
    table,
)
from ckt_adapters.cli.paths import Input, Output
from ckt_adapters.files import write_all
from ckt_adapters.stores import open_store
from ckt_adapters.stores.exports import export
from ckt_engine import Engine, Event
from ckt_engine.errors import InputError, UnknownIdError, shown
from ckt_engine.events import EVENT_TYPES, AnyEvent, Assignment, Credit, Reset
from ckt_engine.loading import load_log
from ckt_engine.maintenance import copy_students, erase_student, rebuild_all, students_by_course
from ckt_engine.maintenance.overview import STATUSES, summarise_class
from ckt_engine.store import Record
from ckt_engine.store.course import Course

_FIELDS = [name for kind in EVENT_TYPES.values() for name in kind._fields]
_OUTCOMES = {"right": "1", "wrong": "0"}
_CLASS = (
    "Students: {students:,}; in trouble: {trouble:,}; stuck: {stuck:,}; due for review: {due:,}; "
    "finished: {finished:,}"
)


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def action(run: Any, *positionals: str, traces: bool = True) -> argparse.ArgumentParser:
        """One that `traces` takes a model."""
        command = add_action(actions, run)
        for name in positionals:
            command.add_argument(name, metavar=name.upper())
        add_store_option(command)
        if traces:
            add_engine_options(command)
        return command

    course = "'' for models without one (default: {})"
    action(_status, traces=False)
    add_log_options(load := action(_load))
    doubtful = "take as new the rows that cannot be told for sure from stored answers"
    load.add_argument("--append", action="store_true", help=doubtful)
    add = action(_export, traces=False).add_argument
    add("--out", type=Output, required=True, help="the log to write")
    add("--course", metavar="NAME", help=course.format("the only one"))
    add = action(_copy).add_argument
    add("source", type=Input, metavar="SOURCE")
    only = "copy only this course, into the model's; '' for models without one"
    add("--from-course", metavar="NAME", help=only)
    add = action(_rebuild).add_argument
    add("--force", action="store_true", help="also those whose cached state looks current")
    alone = "let this model alone decide what is mastered, for good; ckt diff says who would lose"
    add("--rejudge", action="store_true", help=alone)
    action(_prune)

    add = action(_show, "student", traces=False).add_argument
    add("--course", metavar="NAME", help=course.format("the only one"))
    action(_retract, "student", "event_id")
    add = action(_regrade, "student", "event_id").add_argument
    add("outcome", metavar="right|wrong|SCORE", help="a score is from 0 to 1")
    assign, reset = action(_assign, "student", "kc"), action(_reset, "student")
    add = assign.add_mutually_exclusive_group(required=True).add_argument
    add("--mastered", action="store_true", default=None)
    add("--not-mastered", action="store_false", dest="mastered", default=None)
    add("--known", type=float, metavar="K", help="the chance that it is known")
    reset.add_argument("kcs", nargs="*", metavar="KC", help="default: all")
    for override in assign, reset:
        override.add_argument("--event-id", metavar="ID", help="lets it be repeated or retracted")
        override.add_argument("--reason", metavar="TEXT", help="kept with the event")
    add = action(_erase, "student", traces=False).add_argument
    add("--course", metavar="NAME", help=course.format("every course"))

    overview = action(_overview)
    add = overview.add_argument
    add("students", nargs="*", metavar="STUDENT", help="default: all in the store")
    add("--lesson", metavar="NAME", help="only its KCs, by its thresholds")
    add("--time", metavar="TEXT", help="judge fading as of this ISO 8601 time")
    add_html_option(overview)


@contextmanager
def _opened_engine(args: argparse.Namespace) -> Iterator[Engine]:
    """The engine over a store that exists."""
    engine = engine_from(args)
    with open_store(args.store, create=False) as engine.store:
        yield engine


# The whole store.


def _status(args: argparse.Namespace) -> None:
    """count students, answers and cached states"""
    with open_store(args.store, create=False) as store:
        contents, courses = store.contents(), students_by_course(store)
    parts = [f"students: {contents.students:,}\nanswers: {contents.events:,}"]
    if any(courses):
        parts.append(table(["course", "students"], ((c or None, n) for c, n in courses.items())))
    parts.append(table(["model and rule", "cached states"], contents.states.items()))
    emit(args, attrs.asdict(contents) | {"courses": courses}, lambda: "\n\n".join(parts))


def _load(args: argparse.Namespace) -> None:
    """add the answers of a log; loading it again changes nothing"""
    engine = engine_from(args)
    with ProgressLine() as progress:
        log = log_from(args, engine.model, progress).mapped(engine.model)
        log.check_kcs(engine.model)
        with open_store(args.store) as engine.store:
            loaded = load_log(engine, log, append=args.append, progress=progress)
    lines = [
        f"students: {loaded.students:,}",
        f"answers added: {loaded.added:,}",
        f"answers already stored: {loaded.present:,}",
        *(f"rows skipped, {reason}: {rows:,}" for reason, rows in loaded.skipped.items()),
    ]
    emit(args, attrs.asdict(loaded), lambda: "\n".join(lines))


def _export(args: argparse.Namespace) -> None:
    """write the answers that count as a plain log, and beside it the model in use"""
    with open_store(args.store, create=False) as store, ProgressLine() as progress:
        done = export(store, args.out, course=args.course, progress=progress)
    if done.model:
        note(f"The model in use is in {done.model}, where ckt fit will find it.")
    else:
        note("No model was written beside the log. To refit, give ckt fit yours, with --model.")
    text = f"answers written to {args.out}: {done.answers:,}"
    emit(args, {"answers": done.answers}, lambda: text)


def _copy(args: argparse.Namespace) -> None:
    """copy the store SOURCE exactly, as when moving from SQLite to PostgreSQL"""
    engine = engine_from(args)
    with (
        open_store(args.source, create=False) as source,
        open_store(args.store) as engine.store,
        ProgressLine() as progress,
    ):
        copied = copy_students(source, engine, progress, from_course=args.from_course)
    emit(args, {"copied": copied}, lambda: f"students copied: {copied:,}")


def _rebuild(args: argparse.Namespace) -> None:
    """cache every student's state under a model, ahead of its first use"""
    with _opened_engine(args) as engine, ProgressLine() as progress:
        rebuilt = rebuild_all(engine, force=args.force, rejudge=args.rejudge, progress=progress)
    emit(args, {"rebuilt": rebuilt}, lambda: f"students rebuilt: {rebuilt:,}")


def _prune(args: argparse.Namespace) -> None:
    """drop the course's states cached under any other model or rule; no answer is lost"""
    with _opened_engine(args) as engine:
        pruned = engine.ledger.prune()
    emit(args, {"pruned": pruned}, lambda: f"cached states dropped: {pruned:,}")


def _overview(args: argparse.Namespace) -> None:
    """show who needs help and on what, which KC to teach again, and where everyone stands"""
    with _opened_engine(args) as engine:
        result = summarise_class(engine, args.students or None, lesson=args.lesson, time=args.time)
    if args.html:
        from ckt_adapters.report import overview_page  # It needs an extra.

        write_all({args.html: [overview_page(result)]})
        note(f"Wrote {args.html}. It shows students' ids.")
    emit(args, result, lambda: _class_text(result))


def _class_text(result: dict[str, Any]) -> str:
    students = [
        [*(row[name] for name in ("student", "need", "trouble", "mastered")), len(row["due"])]
        for row in result["by_student"]
    ]
    neediest = sorted(result["by_kc"], key=lambda kc: (-kc["trouble"], -kc["need"], -kc["due"]))
    kcs = [[kc[name] for name in ("kc", "trouble", *STATUSES)] for kc in neediest]
    parts = [
        _CLASS.format_map(result),
        result["teach_again"] and f"Teach again: {result['teach_again']}",
        first_rows(["student", "errors", "in trouble with", "mastered", "due"], students),
        first_rows(["KC", "in trouble", *STATUSES], kcs),
    ]
    return "\n\n".join(filter(None, parts))


# One student.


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
    emit(args, {"events": events}, lambda: table(header, map(_row, records, events)))


def _row(record: Record, fields: dict[str, Any]) -> list[object]:
    time, place = fields["time"], (fields[name] for name in ("problem", "step", "view"))
    when = None if time is None else f"{datetime.fromtimestamp(time, UTC):%F %T}"
    tags = (f"{name}={value}" for name, value in (fields["meta"] or {}).items())
    placement = "placement" if fields["learn"] is False else None
    notes = "; ".join(filter(None, [placement, fields["reason"], *tags])) or None
    return [fields["event_id"], when, *place, _what(record.event), record.amendment, notes]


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
    with _opened_engine(args) as engine:
        before = engine.tracer.mastery(engine.state(args.student))
        change(engine)
        after = engine.tracer.mastery(engine.state(args.student))
    prior = engine.model.prior
    changed = {
        kc: {"before": before.get(kc, prior(kc)), "after": after.get(kc, prior(kc))}
        for kc in sorted(before | after)
        if before.get(kc) != after.get(kc)
    }
    rows = [(kc, *map("{:.3f}".format, known.values())) for kc, known in changed.items()]
    text = table(["KC", "before", "after"], rows) if rows else "no KC changed"
    emit(args, {"changed": changed}, lambda: text)
