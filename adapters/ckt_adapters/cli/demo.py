"""`ckt demo`: teach a simulated class as an ordinary tutor would, then audit it."""

import argparse
from functools import partial
from pathlib import Path

from ckt_adapters.cli.audit import add_view_options, check_view_options, show_audit, show_history
from ckt_adapters.cli.audit_commands import Rerun
from ckt_adapters.cli.output import note, page_path
from ckt_adapters.cli.paths import Output, OutputFolder, check_paths, exists
from ckt_adapters.cli.spelling import command, free_name, path
from ckt_adapters.files import save_model, write_new
from ckt_adapters.writers import write_log
from ckt_engine import Event, Model, Standard
from ckt_engine.audit import Basis, audit
from ckt_engine.errors import MissingExtraError
from ckt_engine.log import log_of_events
from ckt_engine.selectors import FewestUnmastered
from ckt_engine.simulate import Classroom, demo_model


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--students", type=int, default=120, help="how many")
    add("--seed", type=int, default=0, help="draw other ones")
    add("--out", type=OutputFolder, metavar="DIR", help="for log.csv, model.json and audit.html")
    add_view_options(parser)


def run(args: argparse.Namespace) -> None:
    check_view_options(args)
    model = demo_model()
    classroom = Classroom(model.textbook(), students=args.students, seed=args.seed)
    answers = list(classroom.answers(Standard(), FewestUnmastered()))
    if args.out is not None:
        _write(args, Path(args.out), model, answers)
    note("A simulated class learnt fractions under standard tracing and fewest-unmastered.\n")
    parameters = {
        "source": "demo",
        "description": "the made-up ones that these simulated students were drawn from",
        "simulated": True,
    }
    log = log_of_events(answers)
    basis = Basis.given(log, model)
    if args.student is not None:
        show_history(args, log, basis, parameters)
    else:
        show_audit(args, log, audit(log, basis, repeats=True), parameters, _rerun(args))


def _write(
    args: argparse.Namespace, folder: Path, model: Model, answers: list[tuple[str, Event]]
) -> None:
    """Write the log and the model, and settle where the page goes."""
    files = {"log.csv": partial(write_log, answers), "model.json": partial(save_model, model)}
    check_paths(args, *(Output(folder / name) for name in files))
    is_rerun = exists(folder / "log.csv")
    write_new(folder, files)
    note(f"Wrote {folder / 'log.csv'} and {folder / 'model.json'}.")
    if args.html is None and args.student is None:
        page = str(folder / "audit.html")
        try:
            args.html = page_path(page if is_rerun else free_name(page))
        except MissingExtraError as error:
            note(f"No page was written, as {error}.")


def _rerun(args: argparse.Namespace) -> Rerun:
    folder = Path(args.out or free_name("demo"))
    writing = command("demo", "--students", args.students, "--seed", args.seed, "--out", folder)
    return Rerun(
        log=[path(folder / "log.csv")],
        parameters=["--model", path(folder / "model.json")],
        first=None if args.out else writing,
    )
