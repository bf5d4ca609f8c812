"""`ckt demo`: teach a simulated class as an ordinary tutor would, then audit it."""

import argparse
from pathlib import Path

from ckt_adapters.cli.audit import add_view_options, check_view_options, show_audit, show_history
from ckt_adapters.cli.output import check_outputs, note
from ckt_adapters.files import save_model
from ckt_adapters.writers import write_log
from ckt_engine import Standard
from ckt_engine.audit import audit
from ckt_engine.errors import InputError
from ckt_engine.log import log_of_events
from ckt_engine.selectors import FewestUnmastered
from ckt_engine.simulate import Classroom, demo_model


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--students", type=int, default=120, metavar="N", help="default: 120")
    parser.add_argument("--seed", type=int, default=0, help="default: 0")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="also write DIR/log.csv and DIR/model.json"
    )
    add_view_options(parser)


def run(args: argparse.Namespace) -> None:
    check_view_options(args)
    if args.html and not (args.out and args.html.parent.resolve() == args.out.resolve()):
        check_outputs([args.html], [args.out])  # The folder of --out need not exist yet.
    model = demo_model()
    classroom = Classroom(model, students=args.students, seed=args.seed)
    answers = list(classroom.answers(Standard(), FewestUnmastered()))
    if args.out is not None:
        try:
            args.out.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{args.out}: cannot make the folder: {error.strerror}") from None
        check_outputs([args.out / "log.csv", args.out / "model.json", args.html], [])
        write_log(answers, args.out / "log.csv")
        save_model(model, args.out / "model.json")
        note(f"Wrote {args.out / 'log.csv'} and {args.out / 'model.json'}.")
    note("A simulated class learnt fractions under standard tracing and fewest-unmastered.\n")
    parameters = {
        "source": "demo",
        "description": "the made-up ones that these simulated students were drawn from",
        "simulated": True,
    }
    log = log_of_events(answers)
    if args.student is not None:
        show_history(args, log, model, parameters)
        return
    commands = ["ckt simulate --html simulation.html"]
    show_audit(args, log, model, audit(log, model, repeats=True), parameters, commands=commands)
