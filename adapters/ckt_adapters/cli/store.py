"""`ckt store`: looking after stored answers. Each action is safe beside live workers."""

import argparse
from functools import partial

import attrs

from ckt_adapters.cli import store_student
from ckt_adapters.cli.log_options import add_log_options, log_from
from ckt_adapters.cli.output import ProgressLine, emit, note, table
from ckt_adapters.cli.overview import add_overview
from ckt_adapters.cli.paths import Input, Output
from ckt_adapters.cli.store_options import add_action, add_course_option, engine_from, opened_engine
from ckt_adapters.stores import open_store
from ckt_adapters.stores.exports import export
from ckt_engine.loading import load_log
from ckt_engine.maintenance import copy_students, rebuild_all, students_by_course


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    action = partial(add_action, actions)
    action(_status)
    load = action(_load, traces=True)
    add_log_options(load)
    load.add_argument(
        "--append",
        action="store_true",
        help="take as new the rows that cannot be told for sure from stored answers",
    )
    exporting = action(_export)
    exporting.add_argument(
        "--out", type=Output, required=True, metavar="FILE", help="the log to write"
    )
    add_course_option(exporting, "the only one")
    copy = action(_copy, traces=True)
    copy.add_argument("source", type=Input, metavar="SOURCE")
    copy.add_argument(
        "--from-course",
        metavar="NAME",
        help="copy only this course, into the model's; '' for models without one",
    )
    rebuild = action(_rebuild, traces=True)
    rebuild.add_argument(
        "--force", action="store_true", help="also those whose cached state looks current"
    )
    rebuild.add_argument(
        "--rejudge",
        action="store_true",
        help="let this model alone decide what is mastered, for good; ckt diff says who would lose",
    )
    action(_prune, traces=True)
    store_student.add_actions(actions)
    add_overview(actions)


def run(args: argparse.Namespace) -> None:
    args.work(args)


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
    emit(
        args, {"answers": done.answers}, lambda: f"answers written to {args.out}: {done.answers:,}"
    )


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
    with opened_engine(args) as engine, ProgressLine() as progress:
        rebuilt = rebuild_all(engine, force=args.force, rejudge=args.rejudge, progress=progress)
    emit(args, {"rebuilt": rebuilt}, lambda: f"students rebuilt: {rebuilt:,}")


def _prune(args: argparse.Namespace) -> None:
    """drop the course's states cached under any other model or rule; no answer is lost"""
    with opened_engine(args) as engine:
        pruned = engine.ledger.prune()
    emit(args, {"pruned": pruned}, lambda: f"cached states dropped: {pruned:,}")
