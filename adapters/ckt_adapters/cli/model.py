"""`ckt model`: importing a model from a tutor's content or from pyBKT, and checking one."""

import argparse
import os
from collections.abc import Mapping, Sequence

import attrs

from ckt_adapters import oatutor
from ckt_adapters.cli.model_options import add_rule_option, add_settings_options, with_settings
from ckt_adapters.cli.output import SHOWN, add_json_option, emit, not_shown
from ckt_adapters.cli.paths import Input, Output
from ckt_adapters.files import load_model, save_model
from ckt_adapters.plugins import load_rule
from ckt_adapters.pybkt import import_pybkt
from ckt_engine import Model
from ckt_engine.errors import InputError, listed
from ckt_engine.maintenance.coverage import coverage


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    importing = actions.add_parser(
        "import", help="write a model file from OATutor content, or from pyBKT's parameters"
    )
    importing.set_defaults(work=_import)
    importing.add_argument(
        "source",
        type=Input,
        metavar="SOURCE",
        help="a checkout of OATutor-Content, or a table saved from pyBKT's params()",
    )
    importing.add_argument(
        "--out", type=Output, required=True, metavar="MODEL", help="the file to write"
    )
    importing.add_argument(
        "--bkt-params", type=Input, metavar="FILE", help=f"in place of {oatutor.PARAMETERS}"
    )
    importing.add_argument("--encoding", metavar="NAME", help="of the table (default: UTF-8)")
    add_json_option(importing)
    checking = actions.add_parser(
        "check", help="name what a model cannot teach; exits 1 if a KC can never be served"
    )
    checking.set_defaults(work=_check)
    checking.add_argument("model", type=Input, metavar="MODEL", help="a model file")
    add_rule_option(checking)
    add_json_option(checking)
    setting = actions.add_parser("set", help="write a copy of a model with other mastery settings")
    setting.set_defaults(work=_set)
    setting.add_argument("model", type=Input, metavar="MODEL", help="a model file")
    setting.add_argument("--out", type=Output, required=True, metavar="FILE", help="to write")
    add_settings_options(setting)
    add_json_option(setting)


def run(args: argparse.Namespace) -> int:
    return int(args.work(args))


def _import(args: argparse.Namespace) -> int:
    if args.bkt_params is not None or os.path.isdir(args.source):  # noqa: PTH112 - it never raises.
        imported = oatutor.import_oatutor(args.source, args.bkt_params)
    else:
        imported = import_pybkt(args.source, encoding=args.encoding)
    save_model(imported.model, args.out)
    sizes = _sizes(imported.model)
    lines = [_counts(sizes), *(f"{what}: {count:,}" for what, count in imported.notes.items())]
    emit(args, {**sizes, "notes": imported.notes}, lambda: "\n".join(lines))
    return 0


def _set(args: argparse.Namespace) -> int:
    if args.threshold is None and args.min_success is None and not args.textbook:
        raise InputError("nothing to set: give --threshold, --min-success or --textbook")
    model = with_settings(load_model(args.model), args)
    save_model(model, args.out)
    result = {"out": args.out, "threshold": model.threshold, "min_success": model.min_success}
    line = "Wrote {out}, with threshold {threshold} and min_success {min_success}."
    emit(args, result, lambda: line.format_map(result))
    return 0


def _check(args: argparse.Namespace) -> int:
    model = load_model(args.model)
    found = coverage(model, None if args.rule is None else load_rule(args.rule))
    sections = {
        "KCs that no problem practises": found.unpractised,
        "Lessons with KCs that none of their problems practises": _each(found.lesson_gaps),
        "KCs that wait for prerequisites that can never be met": _each(found.blocked),
        "Lessons in which KCs wait for ever for prerequisites": _each(found.lesson_blocked),
        "KCs with too few steps to be mastered without repeats": found.too_few_steps,
        "KCs mastered from the start": found.mastered_at_start,
        "Groups of KCs that never occur apart, and may be one KC": [
            listed(kcs) for kcs in found.never_apart
        ],
    }
    sizes = _sizes(model)
    parts = [_counts(sizes), *(_section(title, names) for title, names in sections.items())]
    emit(args, sizes | attrs.asdict(found), lambda: "\n".join(parts))
    return 0 if found.teachable else 1


def _each(kcs: Mapping[str, list[str]]) -> list[str]:
    return [f"{name}: {listed(names)}" for name, names in kcs.items()]


def _sizes(model: Model) -> dict[str, int]:
    return {
        "kcs": len(model.kcs),
        "problems": len(model.problems),
        "steps": sum(map(len, model.problems.values())),
        "lessons": len(model.lessons),
    }


def _counts(sizes: dict[str, int]) -> str:
    line = "KCs: {kcs:,}; problems: {problems:,}; steps: {steps:,}; lessons: {lessons:,}"
    return line.format_map(sizes)


def _section(title: str, names: Sequence[str]) -> str:
    return "\n  ".join([f"{title}: {len(names) or 'none'}", *names[:SHOWN], *not_shown(names)])
