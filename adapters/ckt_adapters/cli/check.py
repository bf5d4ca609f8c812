"""`ckt check`: run the conformance kit on a plug-in. Exits 1 if it breaks a law."""

import argparse
import contextlib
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
    add, usual = parser.add_argument, Search()
    named = "a rule or selector; or a built-in or entry point"
    add("plug_in", type=PlugIn, metavar="MODULE:NAME", help=named)
    add("--claim", action="repeat", choices=OPTIONAL_CHECKS, help="hold a rule to this law too")
    add("--seed", type=int, default=usual.seed, help="try other examples")
    add("--effort", type=float, default=usual.effort, metavar="X", help="try X times as many")
    add("--widest", type=int, default=usual.widest, help="the most KCs on a step, for a slow rule")
    add("--model", type=Input, help="try a selector on this curriculum")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    model = None if args.model is None else load_model(args.model)
    search = {"seed": args.seed, "effort": args.effort, "widest": args.widest, "model": model}
    with _attended(), ProgressLine() as progress:
        report = check(load_plug_in(args.plug_in), args.claim, progress=progress, **search)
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
