"""`ckt check`: run the conformance kit on a plug-in. Exits 1 if it breaks a law."""

import argparse
import contextlib
import sys
import tempfile
import threading
from collections.abc import Iterator

import attrs

from ckt_adapters.cli.output import ProgressLine, add_json_option, emit, note
from ckt_adapters.cli.paths import Input, PlugIn
from ckt_adapters.files import load_model
from ckt_adapters.plugins import load_plug_in
from ckt_engine.errors import needs_extra
from ckt_engine.testing import OPTIONAL_CHECKS, Search, check

with needs_extra("testing"):
    from hypothesis.configuration import set_hypothesis_home_dir

_PATIENCE_SECONDS = 30
_STILL_RUNNING = "\nStill running. If a rule's cost grows fast with a step's width, try --widest 6."


def configure(parser: argparse.ArgumentParser) -> None:
    usual = Search()
    parser.add_argument(
        "plug_in",
        type=PlugIn,
        metavar="MODULE:NAME",
        help="a rule or selector; or a built-in or entry point",
    )
    parser.add_argument(
        "--claim",
        action="append",
        default=[],
        choices=OPTIONAL_CHECKS,
        help="hold a rule to this optional law too; may be repeated",
    )
    parser.add_argument("--seed", type=int, default=usual.seed, help="try other examples")
    parser.add_argument(
        "--effort", type=float, default=usual.effort, metavar="X", help="try X times as many"
    )
    parser.add_argument(
        "--widest",
        type=int,
        default=usual.widest,
        metavar="N",
        help="the most KCs on a step (default: %(default)s); lower it for a slow rule",
    )
    parser.add_argument(
        "--model", type=Input, metavar="FILE", help="try a selector on this curriculum"
    )
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    # A plug-in's own prints must not get into the result.
    with contextlib.redirect_stdout(sys.stderr), _attended(), ProgressLine() as progress:
        report = check(
            load_plug_in(args.plug_in),
            args.claim,
            progress=progress,
            seed=args.seed,
            effort=args.effort,
            widest=args.widest,
            model=None if args.model is None else load_model(args.model),
        )
    report = attrs.evolve(report, plug_in=args.plug_in)
    emit(args, report.to_dict(), report.__str__)
    return 0 if report.passed else 1


@contextlib.contextmanager
def _attended() -> Iterator[None]:
    """Keep Hypothesis's cache out of the current folder, and speak up if the checks drag on."""
    reminder = threading.Timer(_PATIENCE_SECONDS, note, [_STILL_RUNNING])
    with tempfile.TemporaryDirectory() as scratch:
        set_hypothesis_home_dir(scratch)
        reminder.start()
        try:
            yield
        finally:
            reminder.cancel()
            set_hypothesis_home_dir(None)
