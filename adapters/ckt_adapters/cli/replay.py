"""`ckt replay`: each KC's value before and after every step, as CSV."""

import argparse

from ckt_adapters.cli.log_options import add_log_options, log_from
from ckt_adapters.cli.model_options import add_model_options, add_rule_option, model_from, rule_from
from ckt_adapters.cli.output import add_json_option, emit, skipped_rows
from ckt_adapters.cli.paths import Output
from ckt_adapters.replay_csv import write_replays
from ckt_engine.declarations import rule_name
from ckt_engine.replay import replays


def configure(parser: argparse.ArgumentParser) -> None:
    add_log_options(parser)
    add_model_options(parser, required=True)
    add_rule_option(parser)
    parser.add_argument(
        "--out", type=Output, required=True, metavar="FILE", help="the CSV file to write"
    )
    parser.add_argument(
        "--keep", action="repeat", metavar="NAME", help="a column of the log to copy"
    )
    add_json_option(parser)


def run(args: argparse.Namespace) -> None:
    model = model_from(args)
    assert model is not None
    rule = rule_from(args, model)
    traced, census = replays(log_from(args, model, keep=args.keep), model, rule)
    rows = write_replays(traced, args.out)
    result = {"rule": rule_name(rule), "students": census.students, "steps": census.steps}
    emit(
        args,
        {**result, "rows": rows, "skipped": census.skipped, "out": args.out},
        lambda: (
            f"Wrote {args.out}: {rows:,} rows for {census.steps:,} steps, traced under the "
            f"{rule_name(rule)} rule.\n{skipped_rows(census.skipped)}"
        ),
    )
