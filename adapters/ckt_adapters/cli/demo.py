"""`ckt demo`: teach a simulated class as an ordinary tutor would, then audit it."""

import argparse
from functools import partial
from pathlib import Path

from ckt_adapters.cli.audit import add_view_options, check_view_options, show_audit, show_history
from ckt_adapters.cli.audit_commands import Rerun
from ckt_adapters.cli.output import note
from ckt_adapters.cli.paths import Output, OutputFolder, check_paths
from ckt_adapters.cli.spelling import command, free_name, path
from ckt_adapters.files import save_model, write_new
from ckt_adapters.writers import write_log
from ckt_engine import Standard
from ckt_engine.audit import Basis, audit
from ckt_engine.log import log_of_events
from ckt_engine.selectors import FewestUnmastered
from ckt_engine.simulate import Classroom, demo_model


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--students", type=int, default=120, metavar="N", help="default: 120")
    parser.add_argument("--seed", type=int, default=0, help="default: 0")
    parser.add_argument(
        "--out", type=OutputFolder, metavar="DIR", help="also write DIR/log.csv and DIR/model.json"
    )
    add_view_options(parser)


def run(args: argparse.Namespace) -> None:
    check_view_options(args)
    model = demo_model()
    classroom = Classroom(model, students=args.students, seed=args.seed)
    answers = list(classroom.answers(Standard(), FewestUnmastered()))
    if args.out is not None:
        files = {"log.csv": partial(write_log, answers), "model.json": partial(save_model, model)}
        folder = Path(args.out)
        check_paths(args, *(Output(folder / name) for name in files))
        write_new(folder, files)
        note(f"Wrote {folder / 'log.csv'} and {folder / 'model.json'}.")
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


def _rerun(args: argparse.Namespace) -> Rerun:
    folder = Path(args.out or free_name("demo"))
    writing = command("demo", "--students", args.students, "--seed", args.seed, "--out", folder)
    return Rerun(
        log=[path(folder / "log.csv")],
        parameters=["--model", path(folder / "model.json")],
        first=None if args.out else writing,
    )
