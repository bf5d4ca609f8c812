"""`ckt audit`: which practice in a log could have been skipped, and who needed more."""

import argparse
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import zip_longest
from pathlib import Path
from textwrap import TextWrapper
from typing import Any

from ckt_adapters.cli import log_options, model_options
from ckt_adapters.cli.audit_commands import Rerun
from ckt_adapters.cli.evaluate import groups_text
from ckt_adapters.cli.output import (
    ProgressLine,
    add_html_option,
    add_json_option,
    emit,
    note,
    skipped_rows,
    table,
)
from ckt_adapters.cli.paths import Output, PlugIn
from ckt_adapters.files import FilePath, write_all
from ckt_adapters.plugins import load_rule
from ckt_adapters.selectors import selectors_by_name
from ckt_engine import Rule, model_to_json
from ckt_engine.audit import Audit, Basis, History, audit, history, with_problems
from ckt_engine.audit.findings import Records, duration, percent, ranked
from ckt_engine.audit.history import Movement
from ckt_engine.errors import InputError, UnknownIdError, counted, listed
from ckt_engine.fit import UNFITTED
from ckt_engine.log import Log
from ckt_engine.log.shards import Shards
from ckt_engine.model import problem_id

_MOST_MARKS, _MOST_GROUPS = 20, 50
_WHOLE = TextWrapper(100, break_long_words=False, break_on_hyphens=False)
_INDENTED = TextWrapper(100, "   ", "   ", break_long_words=False, break_on_hyphens=False)
_LEGEND = """Answers: + right, x wrong. Values are before the problem, then after; * is mastered.
Time can lower a value between problems, but it takes no mastery away.
Skippable goes by the judge, a model that never saw this student. Without a judge, a problem is
unnecessary if conjunctive had all its skills mastered. Blame: conjunctive had, but standard not."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With neither --model nor --params, parameters are first fitted to the log."
    log_options.add_log_options(parser)
    model_options.add_model_options(parser)
    model_options.add_rule_option(parser, several=True)
    add = parser.add_argument
    add("--held-out", action="store_true", help="the model never saw these students, so may judge")
    add("--by", metavar="NAME", help="split the counts, and compare learning, by this column")
    add("--save-model", type=Output, help="write the model, for `ckt simulate`")
    add_view_options(parser)
    log_options.add_cluster_options(parser)
    add = parser.add_argument_group("the selectors' ranking, in --details and --json").add_argument
    add("--selector", type=PlugIn, action="repeat", help="report on it, in place of the usual two")
    add("--repeats", action="store_true", help="let problems that a student has had compete too")
    add("--rank-all", action="store_true", help="rank every serving of a large log, not a sample")


def add_view_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--student", metavar="ID", help="show one history; a page's label, 'Student 3', will do")
    add("--top", type=int, default=5, help="rows in each table")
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
    with ExitStack() as cluster:
        with ProgressLine() as progress:
            log = cluster.enter_context(log_options.opened_log(args, model, progress))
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
    emit(args, result, lambda: f"{_history_text(found)}\nParameters: {parameters['description']}.")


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
    emit(args, result, lambda: _audit_text(found, parameters["description"], commands, **view))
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


# The audit, and one student's history, for the terminal.


def _audit_text(
    found: Audit,
    parameters: str,
    commands: Mapping[str, list[str]],
    *,
    top: int,
    details: bool,
    labels: bool,
) -> str:
    """The story, with `top` rows of each table. With `labels`, students have the page's too."""
    column, own_account = found.basis.spare, details or found.blame_matters or found.unconfirmed
    spare = {"served": "problems", "unnecessary": column}
    if found.skippable:
        spare = {"served": "problems", "skippable": column, "right on them": "skippable_success"}
    on_page = {"on the page": "label"} if labels else {}
    label = {student: label for label, student in found.labels.items()}

    def students(title: str, records: Records, columns: dict[str, str]) -> str:
        rows = [row | {"label": label[row["student"]]} for row in records[:top]]
        first = f" (the first {top})" if len(records) > top else ""
        return _table({title + first: "student", **on_page, **columns}, rows)

    main = found.by_main_kc if found.spare_problems else []
    doubted = [row for row in main if row["doubt"] and row[column]]
    after = {"errors after mastery": "errors_after_mastery", "right": "success_after_mastery"}
    gaps = {"stuck": "stuck", "moved on": "under_practised", "not finished": "unfinished"}
    stuck = {"on": "kc", "attempts": "steps", "while stuck": "steps_stuck", "right": "success"}
    groups = {f"By {found.by}": "group", "students": "students", "right": "success", **spare}
    groups |= {"share": "share", "95% interval": "share_interval", "stuck": "stuck"}
    read = (
        f"Read {counted(found.steps, 'first attempt')} by {counted(found.students, 'student')}. "
        f"{skipped_rows(found.skipped)}\nParameters: {parameters}. Mastery is at {found.threshold}."
    )
    parts = [
        _WHOLE.fill(found.finding),
        _table({"Those problems, by their main skill": "kc", **spare}, main, top),
        _table({"Main skill in doubt": "kc", **spare, "why": "doubt"}, doubted, top),
        students("Student with practice to spare", ranked(found.by_student, column), spare),
        _table({"Skill failed after mastery": "kc", **after}, found.failed_after_mastery, top),
        _WHOLE.fill(found.gaps),
        _table({"Those cases, by skill": "kc", **gaps}, ranked(found.by_kc, *gaps.values()), top),
        students("Stuck student", found.stuck_pairs, stuck),
        _table(groups, found.by_group, _MOST_GROUPS),
        groups_text(found.groups) if found.groups else "",
        *(_own_account(found, details) if own_account else []),
        *(_details(found, spare, top) if details else []),
        "\n".join(map(_WHOLE.fill, [*read.split("\n"), *found.limits, *found.notes])),
        "\n".join(_advice(found, commands)),
    ]
    return "\n\n".join(filter(None, parts))


def _history_text(found: History) -> str:
    shared = any(len(one.kcs) > 1 for served in found.servings for one in served.answers)
    rules = [rule for rule in found.servings[0].unnecessary if shared or rule != "standard"]
    judge, rows = ["judge"] * (found.servings[0].skippable is not None), []
    for number, served in enumerate(found.servings, 1):
        marks = "".join("+" if answer.correct else "x" for answer in served.answers)
        lines = [marks[at : at + _MOST_MARKS] for at in range(0, len(marks), _MOST_MARKS)]
        verdict = "SKIPPABLE" if served.skippable else "unnecessary" if served.spare else ""
        if served.spare and served.blame_caused:
            verdict += " (blame)"
        head = [str(number), served.problem, verdict]
        for answers, kc in zip_longest(lines, served.kcs, fillvalue=""):
            changes = served.kcs[kc] | {"judge": served.judged[kc]} if kc else {}
            values = [_change(changes[name]) if kc else "" for name in rules + judge]
            mark = f"{head[2]} STUCK".strip() if kc in served.stuck else head[2]
            rows.append([*head[:2], answers, kc, *values, mark])
            head = ["", "", ""]
    header = ["#", "problem", "answers", "skill", *rules, *judge, ""]
    return "\n\n".join([found.summary, table(header, rows, longest=32), _LEGEND])


def _own_account(found: Audit, details: bool) -> Iterator[str]:
    rules = dict(found.rules)
    if not found.multi_kc_steps:
        del rules["standard"]
    columns = []
    for name, own in rules.items():
        column: dict[str, object] = {
            "Unnecessary problems": own.unnecessary,
            "  time spent on them": duration(own.seconds),
            "  right first attempts on them": percent(own.success),
            "Relapses: mastery lost to a shared error": own.relapses,
        }
        if details:
            column["Students who left a unit with skills unmastered"] = own.left_unmastered
            column["  and went on to another unit"] = own.moved_on_unmastered
            for what, count in found.textbook["rules"][name].items():
                column[f"Without the safeguards (--textbook): {what}"] = count
            for selector, share in own.ranked_first.items():
                column[f"Of {found.ranked:,} served, ranked first by {selector}"] = percent(share)
        columns.append(column)
    rows = [[line, *(column[line] for column in columns)] for line in columns[0]]
    yield table(["By each rule's own account, with nothing confirmed", *rules], rows, longest=70)
    yield _WHOLE.fill(found.caution or "")


def _details(found: Audit, spare: dict[str, str], top: int) -> Iterator[str]:
    blamed = {"wrongly blamed": "wrongly_blamed", "relapses": "relapses_standard"}
    yield _table({"Skill held back by equal blame": "kc", **blamed}, found.wrongly_blamed, top)
    problems = ranked(found.by_problem, found.basis.spare)
    named = [row | {"id": problem_id(row["problem"], row["unit"])} for row in problems]
    yield _table({"Problem": "id", **spare}, named, top)


def _table(columns: Mapping[str, str], records: Records, top: int | None = None) -> str:
    """Each column's title and key. The records past `top` share a row, so that counts add up."""
    rows = [[_figure(row[key]) for key in columns.values()] for row in records[:top]]
    if rows and (rest := records[len(rows) :]):
        _, *keys = columns.values()
        sums = [sum(row[key] for row in rest) if type(rest[0][key]) is int else "" for key in keys]
        rows.append([f"({counted(len(rest), 'other')})", *sums])
    return table([*columns], rows, longest=42) if rows else ""


def _figure(value: object) -> object:
    if isinstance(value, tuple):
        return " to ".join(map(percent, value))
    return percent(value) if isinstance(value, float) else value


def _advice(found: Audit, commands: Mapping[str, list[str]]) -> Iterator[str]:
    yield "For what another threshold would have saved, and at what risk, see `ckt policies`."
    yield from (f"   $ {command}" for command in commands["policies"])
    yield "\nWhat to do first" + ("" if found.advice else ": this log calls for no change.")
    for number, advice in enumerate(found.advice, 1):
        start = f" Most affected: {listed(advice.kcs)}." if advice.kcs else ""
        yield f"{number}. {advice.title}."
        yield from map(_INDENTED.fill, [advice.reason + start, advice.how])
        yield from (f"   $ {command}" for command in commands[advice.action])


def _change(change: Movement) -> str:
    before, after = " *"[change.mastered_before], " *"[change.mastered_after]
    return f"{change.before:.3f}{before}> {change.after:.3f}{after}"
