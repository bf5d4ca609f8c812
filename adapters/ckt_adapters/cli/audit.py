"""`ckt audit`: which practice in a log could have been skipped, and who needed more."""

import argparse
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ckt_adapters.cli import log_options, model_options
from ckt_adapters.cli.audit_commands import Rerun
from ckt_adapters.cli.audit_text import audit_text, history_text
from ckt_adapters.cli.output import ProgressLine, add_html_option, add_json_option, emit, note
from ckt_adapters.cli.paths import Output, PlugIn
from ckt_adapters.files import FilePath, write_all
from ckt_adapters.plugins import load_rule
from ckt_adapters.selectors import selectors_by_name
from ckt_engine import Rule, model_to_json
from ckt_engine.audit import Audit, Basis, audit, history, with_problems
from ckt_engine.errors import InputError, UnknownIdError, counted, listed
from ckt_engine.fit import UNFITTED
from ckt_engine.log import Log
from ckt_engine.log.shards import Shards


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With neither --model nor --params, parameters are first fitted to the log."
    log_options.add_log_options(parser)
    model_options.add_model_options(parser)
    model_options.add_rule_option(parser, several=True)
    add = parser.add_argument
    add("--held-out", action="store_true", help="the model never saw these students, so may judge")
    add("--by", metavar="NAME", help="split the counts, and compare learning, by this column")
    add("--save-model", type=Output, metavar="FILE", help="write the model, for `ckt simulate`")
    add_view_options(parser)
    log_options.add_cluster_options(parser)
    add = parser.add_argument_group("the selectors' ranking, in --details and --json").add_argument
    others = "a selector to report on, in place of the usual two; may be repeated"
    add("--selector", type=PlugIn, action="append", default=[], metavar="NAME", help=others)
    add("--repeats", action="store_true", help="let problems that a student has had compete too")
    add("--rank-all", action="store_true", help="rank every serving of a large log, not a sample")


def add_view_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--student", metavar="ID", help="show one history; a page's label, 'Student 3', will do")
    add("--top", type=int, default=5, metavar="N", help="rows in each table (default: 5)")
    add("--details", action="store_true", help="add each rule's own counts, and more tables")
    add_html_option(parser)
    add("--show-ids", action="store_true", help="in the page, show students' ids, not labels")
    add_json_option(parser)


def check_view_options(args: argparse.Namespace) -> None:
    if args.student is not None and (args.html or vars(args).get("save_model")):
        raise InputError("--student shows one history and writes no file: run it on its own")


def run(args: argparse.Namespace) -> None:
    check_view_options(args)
    if args.held_out and args.model is None:
        raise InputError("--held-out says how a model file was fitted: give one with --model")
    args.details |= bool(args.rule or args.selector) or args.repeats or args.rank_all
    model, rules = model_options.model_from(args), [load_rule(name) for name in args.rule]
    selectors = (selectors_by_name(args.selector) or None) if args.details or args.json else {}
    keep = [] if args.by is None else [args.by]
    with ExitStack() as cluster:
        with ProgressLine() as progress:
            log = cluster.enter_context(log_options.opened_log(args, model, progress, keep=keep))
            if model is None:
                start = model_options.with_settings(UNFITTED, args)
                basis = Basis.fitted(log, start, rules=rules, progress=progress)
            else:
                basis = Basis.given(log, model, held_out=args.held_out, progress=progress)
        parameters = _parameters(basis, args)
        if args.student is not None:
            show_history(args, log, basis, parameters, rules)
            return
        ranking = {"selectors": selectors, "repeats": args.repeats, "rank_all": args.rank_all}
        with progress:
            found = audit(log, basis, by=args.by, rules=rules, progress=progress, **ranking)
        files: dict[FilePath, list[str]] = {}
        if args.save_model:
            files[args.save_model] = [model_to_json(with_problems(log, basis.model, found))]
        logs = ["standard input" if path == "-" else Path(path).name for path in args.logs]
        origin = {"logs": logs, "model_file": args.model and Path(args.model).name}
        show_audit(args, log, found, parameters, Rerun.of(args), files, **origin)


def show_history(
    args: argparse.Namespace,
    log: Log | Shards[Log],
    basis: Basis,
    parameters: dict[str, Any],
    rules: Iterable[Rule] = (),
) -> None:
    try:
        found = history(log, basis, args.student, rules=rules)
    except UnknownIdError:
        student = audit(log, basis, selectors={}).labels.get(args.student, args.student)
        found = history(log, basis, student, rules=rules)
    result = {**found.to_dict(), "parameters": parameters}
    emit(args, result, lambda: f"{history_text(found)}\nParameters: {parameters['description']}.")


def show_audit(
    args: argparse.Namespace,
    log: Log | Shards[Log],
    found: Audit,
    parameters: dict[str, Any],
    rerun: Rerun,
    files: dict[FilePath, list[str]] | None = None,
    **origin: Any,
) -> None:
    """Print the audit; write `files` and any page, all or none. `origin` is as in `Origin`."""
    files, commands = dict(files or {}), rerun.commands(found)
    result = {**found.to_dict(), "parameters": parameters}
    for advice in result["advice"]:
        advice["commands"] = commands[advice["action"]]
    if args.html:
        from ckt_adapters.report import Origin, audit_data, audit_page

        on_page = rerun.commands(found, pages=True, show_ids=args.show_ids)
        source = Origin(parameters=parameters, commands=on_page, **origin)
        result["report"] = audit_data(log, found.basis.model, found, source)["report"]
        files[args.html] = [audit_page(result, show_ids=args.show_ids, details=args.details)]
    write_all(files)
    view = {
        "top": max(args.top, 0),
        "details": args.details,
        "labels": args.html and not args.show_ids,
    }
    emit(args, result, lambda: audit_text(found, parameters["description"], commands, **view))
    if files:
        note("".join(f"\nWrote {path}" for path in files))


def _parameters(basis: Basis, args: argparse.Namespace) -> dict[str, Any]:
    """Where the parameters came from."""
    fit, default = basis.fit, basis.model.default
    how = ", without the safeguards" if args.textbook else ""
    if fit is not None:
        said = [f"fitted to this log under the conjunctive rule{how}"]
        if basis.by_rule:
            said.append(f"fitted afresh for {listed(basis.by_rule, spell=str)}")
        if not fit.converged:
            said.append("the fit did NOT converge")
        if flagged := len({warning["kc"] for warning in fit.warnings}):
            kcs = counted(len(fit.by_kc), "skill")
            said.append(f"the fit warns about {flagged:,} of {kcs} (see `ckt fit`)")
        return {"source": "fitted", "description": "; ".join(said), "fit": fit.to_dict()}
    if default is None or args.model is not None:
        return {"source": "model", "description": f"from {args.model}{how}"}
    values = ", ".join(f"{name} {value}" for name, value in default.to_dict().items())
    return {"source": "params", "description": f"{values} for every KC{how}"}
