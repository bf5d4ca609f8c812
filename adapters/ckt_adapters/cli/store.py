"""`ckt store`: looking after stored answers. Each action is safe beside live workers."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import attrs

from ckt_adapters.cli.log_options import add_log_options, log_from
from ckt_adapters.cli.output import ProgressLine, add_json_option, emit, table
from ckt_adapters.cli.store_options import add_engine_options, add_store_option, engine_from
from ckt_adapters.stores import open_store
from ckt_adapters.writers import write_log
from ckt_engine import Engine, Event
from ckt_engine.errors import UnknownIdError, shown
from ckt_engine.live import validation
from ckt_engine.loading import load_log
from ckt_engine.maintenance import answers, copy_students, rebuild_all


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def action(
        work: Callable[[argparse.Namespace], None], *positionals: str, traces: bool = False
    ) -> argparse.ArgumentParser:
        command = actions.add_parser(work.__name__[1:], help=work.__doc__, description=work.__doc__)
        command.set_defaults(work=work)
        for name in positionals:
            command.add_argument(name, metavar=name.upper())
        add_store_option(command)
        if traces:
            add_engine_options(command)
        add_json_option(command)
        return command

    action(_status)
    action(_show, "student")
    load = action(_load, traces=True)
    add_log_options(load)
    load.add_argument(
        "--append",
        action="store_true",
        help="take rows with no time and no event id as new, for students who have answers",
    )
    action(_export).add_argument("--out", required=True, metavar="FILE", help="the log to write")
    action(_copy, "source", traces=True)
    action(_rebuild, traces=True).add_argument(
        "--force", action="store_true", help="also those whose cached state looks current"
    )
    action(_prune, traces=True)
    action(_retract, "student", "event_id", traces=True)
    regrade = action(_regrade, "student", "event_id", traces=True)
    regrade.add_argument("outcome", choices=["right", "wrong"])
    action(_erase, "student")


def run(args: argparse.Namespace) -> None:
    args.work(args)


def _status(args: argparse.Namespace) -> None:
    """count students, answers and cached states"""
    with open_store(args.store, create=False) as store:
        contents = store.contents()
    totals = f"students: {contents.students:,}\nanswers: {contents.events:,}"
    states = table(["model and rule", "cached states"], contents.states.items())
    emit(args, attrs.asdict(contents), lambda: f"{totals}\n\n{states}")


def _show(args: argparse.Namespace) -> None:
    """list one student's answers, in order"""
    with open_store(args.store, create=False) as store:
        _, records = store.history(validation.identifier(args.student, "student"))
    if not records:
        raise UnknownIdError(f"nothing is stored about student {shown(args.student)}")
    events = [record.event._asdict() | {"amendment": record.amendment} for record in records]
    columns = ["event_id", "problem", "step", "view", "correct", "amendment"]
    rows = ([event[name] for name in columns] for event in events)
    emit(args, {"events": events}, lambda: table(columns, rows))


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
    """write the answers that count as a plain log"""
    written = 0

    def counting(progress: ProgressLine) -> Iterator[tuple[str, Event]]:
        nonlocal written
        for answer in answers(store, progress):
            written += 1
            yield answer

    with open_store(args.store, create=False) as store, ProgressLine() as progress:
        write_log(counting(progress), args.out)
    emit(args, {"answers": written}, lambda: f"answers written to {args.out}: {written:,}")


def _copy(args: argparse.Namespace) -> None:
    """copy the store SOURCE exactly, as when moving from SQLite to PostgreSQL"""
    engine = engine_from(args)
    with (
        open_store(args.source, create=False) as source,
        open_store(args.store) as engine.store,
        ProgressLine() as progress,
    ):
        copied = copy_students(source, engine, progress)
    emit(args, {"copied": copied}, lambda: f"students copied: {copied:,}")


def _rebuild(args: argparse.Namespace) -> None:
    """cache every student's state under a model, ahead of its first use"""
    with _engine(args) as engine, ProgressLine() as progress:
        rebuilt = rebuild_all(engine, force=args.force, progress=progress)
    emit(args, {"rebuilt": rebuilt}, lambda: f"students rebuilt: {rebuilt:,}")


def _prune(args: argparse.Namespace) -> None:
    """drop the states cached under any other model or rule; no answer is lost"""
    with _engine(args) as engine:
        pruned = engine.store.prune([engine.tracer.fingerprint])
    emit(args, {"pruned": pruned}, lambda: f"cached states dropped: {pruned:,}")


def _retract(args: argparse.Namespace) -> None:
    """trace a student as if one answer had never come"""
    _amend(args, lambda engine: engine.retract(args.student, args.event_id))


def _regrade(args: argparse.Namespace) -> None:
    """change the outcome of one answer, in its own place in the order"""
    _amend(
        args, lambda engine: engine.regrade(args.student, args.event_id, args.outcome == "right")
    )


def _erase(args: argparse.Namespace) -> None:
    """remove all that is stored about a student"""
    with open_store(args.store, create=False) as store:
        erased = store.erase(validation.identifier(args.student, "student"))
    outcome = "erased student" if erased else "nothing was stored about student"
    emit(args, {"erased": erased}, lambda: f"{outcome} {shown(args.student)}")


def _amend(args: argparse.Namespace, amend: Callable[[Engine], None]) -> None:
    with _engine(args) as engine:
        before = engine.mastery(args.student)
        amend(engine)
        after = engine.mastery(args.student)
    kcs = sorted(kc for kc in before | after if before.get(kc) != after.get(kc))
    both = {
        kc: [values.get(kc, engine.model.prior(kc)) for values in (before, after)] for kc in kcs
    }
    changed = {kc: {"before": was, "after": now} for kc, (was, now) in both.items()}
    rows = [(kc, f"{was:.3f}", f"{now:.3f}") for kc, (was, now) in both.items()]
    text = table(["KC", "before", "after"], rows) if rows else "no KC changed"
    emit(args, {"changed": changed}, lambda: text)


@contextmanager
def _engine(args: argparse.Namespace) -> Iterator[Engine]:
    engine = engine_from(args)
    with open_store(args.store, create=False) as engine.store:
        yield engine
