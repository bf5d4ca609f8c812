"""`ckt audit`: how much of a log's practice went to skills already mastered."""

import argparse
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import attrs

from ckt_adapters.cli.audit_commands import simulation_commands
from ckt_adapters.cli.audit_text import audit_text, history_text
from ckt_adapters.cli.cluster_options import add_cluster_options, opened_log
from ckt_adapters.cli.html_option import add_html_option
from ckt_adapters.cli.log_options import add_log_options
from ckt_adapters.cli.model_options import add_model_options, model_from, with_settings
from ckt_adapters.cli.output import ProgressLine, add_json_option, emit, note
from ckt_adapters.files import FilePath, write_all
from ckt_adapters.plugins import load_rule
from ckt_engine import Conjunctive, Model, Rule, model_to_json
from ckt_engine.audit import Audit, audit, history, with_problems
from ckt_engine.display.progress import Progress
from ckt_engine.errors import InputError, MissingExtraError
from ckt_engine.log import Log
from ckt_engine.log.shards import Shards


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With neither --model nor --params, parameters are first fitted to the log."
    add_log_options(parser)
    add_model_options(parser)
    add_view_options(parser)
    add_cluster_options(parser)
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
    parser.add_argument(
        "--save-model",
        metavar="FILE",
        help="also write the model used, with the log's problems, for `ckt simulate`",
    )


def add_view_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--student", metavar="ID", help="show one history, problem by problem")
    parser.add_argument(
        "--top", type=int, default=5, metavar="N", help="rows in each breakdown (default: 5)"
    )
    add_html_option(parser)
    parser.add_argument(
        "--show-ids", action="store_true", help="in the page, show students' ids, not labels"
    )
    add_json_option(parser)


def check_view_options(args: argparse.Namespace) -> None:
    if args.student is not None and (args.html or vars(args).get("save_model")):
        raise InputError("--student shows one history and writes no file: run it on its own")


def run(args: argparse.Namespace) -> None:
    check_view_options(args)
    model, rules = model_from(args), [load_rule(name) for name in args.rule]
    with ExitStack() as cluster:
        with ProgressLine() as progress:
            log = cluster.enter_context(opened_log(args, model, progress))
            if model is None:
                model, parameters = _fitted(log, args, progress)
            else:
                parameters = _given(model, args)
        _report(args, log, model, parameters, rules)


def _report(
    args: argparse.Namespace,
    log: Log | Shards[Log],
    model: Model,
    parameters: dict[str, Any],
    rules: list[Rule],
) -> None:
    if args.textbook:
        parameters["description"] += ", without the safeguards"
    if args.student is not None:
        show_history(args, log, model, parameters, rules)
        return
    found = audit(log, model, rules=rules, repeats=args.repeats, rank_all=args.rank_all)
    files: dict[FilePath, list[str]] = {}
    if args.save_model:
        files[args.save_model] = [model_to_json(with_problems(log, model, found))]
    show_audit(
        args,
        log,
        model,
        found,
        parameters,
        files,
        logs=["standard input" if path == "-" else Path(path).name for path in args.logs],
        model_file=args.model and Path(args.model).name,
        commands=simulation_commands(args, model),
    )


def show_history(
    args: argparse.Namespace,
    log: Log | Shards[Log],
    model: Model,
    parameters: dict[str, Any],
    rules: Iterable[Rule] = (),
) -> None:
    found = history(log, model, args.student, rules=rules)
    emit(
        args,
        {**found.to_dict(), "parameters": parameters},
        lambda: f"{history_text(found)}\nParameters: {parameters['description']}.",
    )


def show_audit(
    args: argparse.Namespace,
    log: Log | Shards[Log],
    model: Model,
    found: Audit,
    parameters: dict[str, Any],
    files: dict[FilePath, list[str]] | None = None,
    **origin: Any,
) -> None:
    """Print the audit, and write `files` and any page, all or none. `origin` is as in `Origin`."""
    files = dict(files or {})
    result = {**found.to_dict(), "parameters": parameters}
    if args.html:
        from ckt_adapters.report import Origin, audit_data, audit_page

        result = audit_data(log, model, found, Origin(parameters=parameters, **origin))
        files[args.html] = [audit_page(result, show_ids=args.show_ids)]
    write_all(files)
    emit(args, result, lambda: audit_text(found, parameters["description"], args.top))
    if files:
        note("".join(f"\nWrote {path}" for path in files))


def _given(model: Model, args: argparse.Namespace) -> dict[str, Any]:
    if model.default is None or args.model is not None:
        return {"source": "model", "description": f"from {args.model}"}
    values = ", ".join(f"{name} {value}" for name, value in attrs.asdict(model.default).items())
    return {"source": "params", "description": f"{values} for every KC"}


def _fitted(
    log: Log | Shards[Log], args: argparse.Namespace, progress: Progress
) -> tuple[Model, dict[str, Any]]:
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
