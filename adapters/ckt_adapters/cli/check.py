"""`ckt check`: run the conformance kit on a plug-in. Exits 1 if it breaks a law."""

import argparse
import contextlib
import sys
import tempfile

import attrs

from ckt_adapters.cli.output import ProgressLine, add_json_option, emit
from ckt_adapters.files import load_model
from ckt_adapters.plugins import load_plug_in
from ckt_engine.errors import needs_extra
from ckt_engine.testing import OPTIONAL_CHECKS, Search, check

with needs_extra("testing"):
    from hypothesis.configuration import set_hypothesis_home_dir


def configure(parser: argparse.ArgumentParser) -> None:
    usual = Search()
    parser.add_argument(
        "plug_in", metavar="MODULE:NAME", help="a rule or selector; or a built-in or entry point"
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
    parser.add_argument("--model", metavar="FILE", help="try a selector on this curriculum")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    # A plug-in's own prints must not get into the result.
    with contextlib.redirect_stdout(sys.stderr):
        plug_in = load_plug_in(args.plug_in)
        model = None if args.model is None else load_model(args.model)
        with tempfile.TemporaryDirectory() as scratch, ProgressLine() as progress:
            set_hypothesis_home_dir(scratch)  # Else it leaves a cache in the current folder.
            try:
                report = check(
                    plug_in,
                    args.claim,
                    progress=progress,
                    seed=args.seed,
                    effort=args.effort,
                    widest=args.widest,
                    model=model,
                )
            finally:
                set_hypothesis_home_dir(None)
    report = attrs.evolve(report, plug_in=args.plug_in)
    emit(args, report.to_dict(), report.__str__)
    return 0 if report.passed else 1
