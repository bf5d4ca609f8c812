"""`ckt curves`: each KC's learning curve, with a verdict."""

import argparse
from typing import Any

from ckt_adapters.cli import output
from ckt_adapters.cli.evaluate import groups_text
from ckt_adapters.cli.log_options import add_cluster_options, add_log_options, opened_log
from ckt_adapters.cli.paths import Input
from ckt_adapters.files import load_model, write_all
from ckt_engine.audit.curves import OPPORTUNITIES, Curves, curves

_NOTES = """Gain is the rise in success over the curve, had no student left, with a 95% interval.
A KC is judged on the steps that need it alone, unless only the shared ones can tell.
A flat or falling KC whose steps differ much may hide several: `ckt refine` looks for splits.
"""


def configure(parser: argparse.ArgumentParser) -> None:
    add_log_options(parser)
    add = parser.add_argument
    add("--model", type=Input, help="use its mapping, and show its predictions")
    add("--by", metavar="NAME", help="compare learning between the values of this column")
    add("--opportunities", type=int, default=OPPORTUNITIES, help="how far each curve goes")
    add_cluster_options(parser)
    output.add_html_option(parser)
    output.add_json_option(parser)


def run(args: argparse.Namespace) -> None:
    model = None if args.model is None else load_model(args.model)
    with output.ProgressLine() as progress, opened_log(args, model, progress) as log:
        found = curves(log, model, opportunities=args.opportunities, by=args.by)
    if args.html:
        from ckt_adapters.report import curves_page

        write_all({args.html: [curves_page(found.to_dict())]})
    output.emit(args, found.to_dict(), lambda: _text(found))


def _text(found: Curves) -> str:
    header = ["verdict", "steps used", "students", "right", "gain", "its steps"]
    parts = [found.summary, output.table(["KC", *header], map(_row, found.by_kc))]
    if found.by_group:
        rows = ([curve["group"], *_row(curve)] for curve in found.by_group)
        parts.append(output.table(["group", "KC", *header], rows))
    if found.groups:
        parts.append(groups_text(found.groups))
    return "\n\n".join([*parts, _NOTES + output.skipped_rows(found.skipped)])


def _row(curve: dict[str, Any]) -> list[object]:
    gain, hardest, easiest = curve["gain"], curve["by_step"][0], curve["by_step"][-1]
    if gain is not None:
        gain = "{:+z.0%} ({:+z.0%} to {:+z.0%})".format(gain, *curve["gain_interval"])
    steps = f"{hardest['success']:.0%} to {easiest['success']:.0%}"
    named = [curve[key] for key in ("kc", "verdict", "basis", "students")]
    return [*named, f"{curve['success']:.0%}", gain, steps]
