"""`ckt audit`: how much of a log's practice went to skills already mastered."""

import argparse
from typing import Any

import attrs

from ckt_adapters.cli.audit_text import audit_text, history_text
from ckt_adapters.cli.log_options import add_log_options, log_from
from ckt_adapters.cli.model_options import add_model_options, model_from, with_settings
from ckt_adapters.cli.output import ProgressLine, add_json_option, emit
from ckt_adapters.plugins import load_rule
from ckt_engine import Conjunctive, Model
from ckt_engine.audit import audit, history
from ckt_engine.errors import MissingExtraError
from ckt_engine.log import Log
from ckt_engine.progress import Progress


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With neither --model nor --params, parameters are first fitted to the log."
    add_log_options(parser)
    add_model_options(parser)
    add_view_options(parser)
    parser.add_argument(
        "--rule", action="append", default=[], help="one more rule to report on; may be repeated"
    )
    parser.add_argument(
        "--repeats",
        action="store_true",
        help="in the selectors' ranking, let problems that a student has had compete too",
    )
    parser.add_argument(
        "--rank-all", action="store_true", help="rank every serving of a large log, not a sample"
    )


def add_view_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--student", metavar="ID", help="show one history, problem by problem")
    parser.add_argument(
        "--top", type=int, default=5, metavar="N", help="rows in each breakdown (default: 5)"
    )
    add_json_option(parser)


def run(args: argparse.Namespace) -> None:
    model, rules = model_from(args), [load_rule(name) for name in args.rule]
    with ProgressLine() as progress:
        log = log_from(args, model, progress)
        if model is None:
            model, parameters = _fitted(log, args, progress)
        else:
            parameters = _given(model, args)
    if args.textbook:
        parameters["description"] += ", without the safeguards"
    show(args, log, model, parameters, rules=rules, repeats=args.repeats, rank_all=args.rank_all)


def show(
    args: argparse.Namespace, log: Log, model: Model, parameters: dict[str, Any], **options: Any
) -> None:
    """Audit the log and print what the view options ask for. `options` go to `audit`."""
    if args.student is not None:
        found = history(log, model, args.student, rules=options.get("rules", ()))
        emit(
            args,
            {**found.to_dict(), "parameters": parameters},
            lambda: f"{history_text(found)}\nParameters: {parameters['description']}.",
        )
        return
    result = audit(log, model, **options)
    emit(
        args,
        {**result.to_dict(), "parameters": parameters},
        lambda: audit_text(result, parameters["description"], args.top),
    )


def _given(model: Model, args: argparse.Namespace) -> dict[str, Any]:
    if model.default is None or args.model is not None:
        return {"source": "model", "description": f"from {args.model}"}
    values = ", ".join(f"{name} {value}" for name, value in attrs.asdict(model.default).items())
    return {"source": "params", "description": f"{values} for every KC"}


def _fitted(log: Log, args: argparse.Namespace, progress: Progress) -> tuple[Model, dict[str, Any]]:
    try:
        from ckt_engine.fit import UNFITTED, fit
    except MissingExtraError as error:
        raise MissingExtraError(
            f"{error}; or give --params or --model, which need no fit"
        ) from None

    # The fit keeps the safeguards even under --textbook: it can stall without the margin.
    start = UNFITTED if args.threshold is None else UNFITTED.evolve(threshold=args.threshold)
    fitted = fit(log, Conjunctive(), start=start, calibration=False, progress=progress)
    description = "fitted to this log under the conjunctive rule, and used for both rules"
    if not fitted.converged:
        description += "; the fit did NOT converge"
    if flagged := len({warning["kc"] for warning in fitted.warnings}):
        description += f"; the fit warns about {flagged} of {len(fitted.by_kc)} KCs (see `ckt fit`)"
    parameters = {"source": "fitted", "description": description, "fit": fitted.to_dict()}
    return with_settings(fitted.model, args), parameters
