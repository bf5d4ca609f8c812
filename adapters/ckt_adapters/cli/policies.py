"""`ckt policies`: what each mastery policy would have skipped in a log, and at what risk."""

import argparse
from collections.abc import Iterator

from ckt_adapters.cli.evaluate import add_sample_options, groups_text
from ckt_adapters.cli.log_options import add_cluster_options, add_log_options, opened_log
from ckt_adapters.cli.model_options import (
    add_model_options,
    add_rule_option,
    model_from,
    rule_from,
    with_settings,
)
from ckt_adapters.cli.output import (
    ProgressLine,
    add_html_option,
    add_json_option,
    emit,
    skipped_rows,
    table,
)
from ckt_adapters.cli.spelling import command, free_name, options, path, reading
from ckt_adapters.files import write_all
from ckt_engine.fit import UNFITTED
from ckt_engine.policies import Policies, policies

_COLUMNS = {"share": "skipped", "success": "right", "next_success": "next right", "never": "never"}
_KEY = (
    "Skipped is the share of all first attempts, and right is the success on those.\n"
    "Next right counts only the first for each student and KC.\n"
    "Never is how often it skipped nothing, where a student tried a KC ten times or more."
)


def configure(parser: argparse.ArgumentParser) -> None:
    add_log_options(parser)
    add_model_options(parser)
    add_rule_option(parser)
    add = parser.add_argument
    add("--refit", action="store_true", help="the model saw these students: take only its mapping")
    add("--success", type=float, default=0.8, metavar="S", help="to choose by")
    add_sample_options(parser)
    add_cluster_options(parser)
    add_html_option(parser)
    add_json_option(parser)


def run(args: argparse.Namespace) -> None:
    model = model_from(args)
    with ProgressLine() as progress, opened_log(args, model, progress) as log:
        found = policies(
            log,
            model or with_settings(UNFITTED, args),
            rule_from(args, model),
            refit=args.refit or model is None,
            success=args.success,
            by=args.by,
            sample=args.sample,
            progress=progress,
        )
    commands = list(_commands(args, found))
    result = found.to_dict() | {"commands": commands}
    if args.html:
        from ckt_adapters.report import policies_page

        write_all({args.html: [policies_page(result)]})
    emit(args, result, lambda: "\n\n".join(_text(found, commands)))


def _commands(args: argparse.Namespace, found: Policies) -> Iterator[str]:
    """Those that write the chosen settings into a model file, fitting one if there is none."""
    model = args.model or free_name("fitted.json")
    if args.model is None:
        given = options(args, "params", "rule", "textbook")
        yield command("fit", *reading(args), *given, "--out", model)
    settings = (
        "--threshold",
        found.chosen["threshold"],
        "--min-success",
        found.chosen["min_success"],
    )
    yield command(
        "model",
        "set",
        path(model),
        *options(args, "textbook"),
        *settings,
        "--out",
        free_name("chosen.json"),
    )


def _text(found: Policies, commands: list[str]) -> Iterator[str]:
    yield found.summary
    rows = [
        [row["name"], *(None if row[key] is None else f"{row[key]:.1%}" for key in _COLUMNS)]
        for row in found.policies
    ]
    title = f"{found.students:,} students, {found.steps:,} first attempts"
    yield table([title, *_COLUMNS.values()], rows)
    yield "\n".join([_KEY, *found.notes, skipped_rows(found.skipped)])
    if found.groups:
        yield groups_text(found.groups)
    yield "\n  ".join(["To write the chosen settings into a model:", *commands])
