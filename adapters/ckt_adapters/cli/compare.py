"""`ckt compare`: rank KC models by cross-validation."""

import argparse
from typing import Any

import attrs

from ckt_adapters.cli.log_options import add_log_options, options_from, say_how_read
from ckt_adapters.cli.model_options import add_rule_option, rule_from
from ckt_adapters.cli.output import ProgressLine, add_json_option, emit, skipped_rows, table
from ckt_adapters.cli.paths import Input
from ckt_adapters.qmatrix.inputs import read_candidates
from ckt_engine.compare import Comparison, compare

_DIFFERENCE = "{:+z.4f} ({:+z.4f} to {:+z.4f})"


def configure(parser: argparse.ArgumentParser) -> None:
    add_log_options(parser, kc_model=False)
    add = parser.add_argument
    which = "which of an export's KC models to compare (default: all)"
    add("--kc-model", action="repeat", nargs="+", metavar="NAME", help=which)
    others = "also compare these: model files, Q-matrices or DataShop KC-model exports"
    add("--model", type=Input, action="repeat", nargs="+", help=others)
    add("--folds", type=int, default=5, help="of students, and of items")
    add_rule_option(parser)
    add_json_option(parser)


def run(args: argparse.Namespace) -> None:
    rule, options = rule_from(args, None), attrs.evolve(options_from(args), kc_model=None)
    with ProgressLine() as progress:
        kc_models, log = read_candidates(args.logs, args.kc_model, args.model, options, progress)
        say_how_read(log.reading)
        found = compare(kc_models, log, folds=args.folds, rule=rule, progress=progress)
    emit(args, found.to_dict(), lambda: _text(found))


def _text(found: Comparison) -> str:
    header = ["KC model", "KCs", "RMSE", "less the first", "item RMSE", "less the first"]
    header += ["adjusted, less the first", "BIC"]
    twins = any(model["same_as"] for model in found.models)
    notes = [
        f"The tracer's errors on {found.steps:,} answers, in {found.folds} folds of "
        f"{found.students:,} students, and of {found.items:,} items. Lower is better.",
        "The rank goes by both. Ranges are 95% intervals, with students or items resampled.",
        "Adjusted is the RMSE on students once every step has its own difficulty.",
        *["A model after = is the one above, with other names for its KCs."] * twins,
        *found.notes,
        skipped_rows(found.skipped),
    ]
    rows = (_row(model, first=not at) for at, model in enumerate(found.models))
    return "\n\n".join([found.verdict, table(header, rows, longest=36), "\n".join(notes)])


def _row(model: dict[str, Any], *, first: bool) -> list[object]:
    def scores(key: str) -> list[str | None]:
        if model[key] is None:
            return [None, None]
        difference = _DIFFERENCE.format(model[f"{key}_difference"], *model[f"{key}_interval"])
        return [f"{model[key]:.4f}", None if first else difference]

    if model["same_as"]:
        return [f"= {model['name']}", model["kcs"], *[""] * 6]
    figures = *scores("rmse"), *scores("item_rmse"), scores("adjusted_rmse")[1]
    return [model["name"], model["kcs"], *figures, round(model["bic"])]
