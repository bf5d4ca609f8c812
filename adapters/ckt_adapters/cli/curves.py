"""`ckt curves`: each KC's learning curve, with a verdict."""

import argparse
from typing import Any

from ckt_adapters.cli.log_options import add_cluster_options, add_log_options, opened_log
from ckt_adapters.cli.output import (
    ProgressLine,
    add_html_option,
    add_json_option,
    emit,
    skipped_rows,
    table,
)
from ckt_adapters.cli.paths import Input
from ckt_adapters.files import load_model, write_all
from ckt_engine.audit import Curves, curves
from ckt_engine.audit.curves import OPPORTUNITIES

_GAIN = "{:+z.0%} ({:+z.0%} to {:+z.0%})"


def configure(parser: argparse.ArgumentParser) -> None:
    add_log_options(parser)
    parser.add_argument(
        "--model", type=Input, metavar="FILE", help="use its mapping, and show its predictions"
    )
    parser.add_argument(
        "--opportunities",
        type=int,
        default=OPPORTUNITIES,
        metavar="N",
        help=f"how far each curve goes (default: {OPPORTUNITIES})",
    )
    add_cluster_options(parser)
    add_html_option(parser)
    add_json_option(parser)
    parser.set_defaults(rule=None)


def run(args: argparse.Namespace) -> None:
    model = None if args.model is None else load_model(args.model)
    with ProgressLine() as progress, opened_log(args, model, progress) as log:
        found = curves(log, model, opportunities=args.opportunities)
    if args.html:
        from ckt_adapters.report import curves_page

        write_all({args.html: [curves_page(found.to_dict())]})
    emit(args, found.to_dict(), lambda: _text(found))


def _text(found: Curves) -> str:
    header = ["KC", "verdict", "steps used", "students", "right", "gain", "its steps"]
    notes = (
        "Gain is the rise in success over the curve, had no student left, with a 95% interval.\n"
        "A KC is judged on the steps that need it alone, unless only the shared ones can tell.\n"
        "A flat KC whose steps differ much probably hides several: `ckt refine` looks for splits.\n"
    )
    rows = table(header, map(_row, found.by_kc))
    return "\n\n".join([found.summary, rows, notes + skipped_rows(found.skipped)])


def _row(curve: dict[str, Any]) -> list[object]:
    gain, hardest, easiest = curve["gain"], curve["by_step"][0], curve["by_step"][-1]
    return [
        curve["kc"],
        curve["verdict"],
        curve["basis"],
        curve["students"],
        f"{curve['success']:.0%}",
        None if gain is None else _GAIN.format(gain, *curve["gain_interval"]),
        f"{hardest['success']:.0%} to {easiest['success']:.0%}",
    ]
