"""`ckt model`: importing a model, checking what it can teach, and setting its mastery."""

import argparse
from collections.abc import Sequence

import attrs

from ckt_adapters import oatutor, pybkt, spreadsheets
from ckt_adapters.cli import model_options
from ckt_adapters.cli.output import SHOWN, add_action, emit, not_shown
from ckt_adapters.cli.paths import Input, Output, isdir
from ckt_adapters.cli.spelling import options
from ckt_adapters.files import Imported, load_model, save_model
from ckt_adapters.readers.tables import open_table
from ckt_engine import Model
from ckt_engine.errors import InputError, listed
from ckt_engine.maintenance.coverage import coverage


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    importing, checking, setting = (add_action(actions, run) for run in (_import, _check, _set))
    for command in checking, setting:
        command.add_argument("model", type=Input, metavar="MODEL", help="a model file")
    for command in importing, setting:
        command.add_argument("--out", type=Output, required=True, help="to write")
    model_options.add_rule_option(checking)
    model_options.add_settings_options(setting)

    sources = "a table of steps and KCs, a checkout of OATutor-Content, or pyBKT's saved params()"
    importing.add_argument("source", type=Input, metavar="SOURCE", help=sources)
    importing.add_argument("--encoding", metavar="NAME", help="of the tables (default: UTF-8)")
    add = importing.add_argument_group("with a table of steps").add_argument
    add("--prerequisites", type=Input, help="pairs of KCs, or a matrix")
    add("--course", metavar="NAME", help="under which a store keeps its students apart")
    add("--params", metavar="PRIOR,LEARN,GUESS,SLIP", help="for every KC (default: rough ones)")
    add("--kc-separator", metavar="TEXT", help="what joins KCs in one cell (default: ; or ~~)")
    add = importing.add_argument_group("with OATutor content").add_argument
    add("--bkt-params", type=Input, help=f"in place of {oatutor.PARAMETERS}")


def _import(args: argparse.Namespace) -> None:
    """write a model from spreadsheets, OATutor or pyBKT"""
    imported = _imported(args)
    save_model(imported.model, args.out)
    sizes = _sizes(imported.model)
    lines = [_counts(sizes), *(f"{what}: {count:,}" for what, count in imported.notes.items())]
    emit(args, {**sizes, "notes": imported.notes}, lambda: "\n".join(lines))


def _imported(args: argparse.Namespace) -> Imported:
    def is_header(cells: Sequence[str]) -> bool:
        return pybkt.is_header(cells) or spreadsheets.is_header(cells)

    if args.bkt_params is not None or isdir(args.source):
        _refuse_course_options(args)
        return oatutor.import_oatutor(args.source, args.bkt_params)
    with open_table(args.source, encoding=args.encoding, is_header=is_header) as table:
        if pybkt.is_header(table.header):
            _refuse_course_options(args)
            return pybkt.import_pybkt(table)
        if not is_header(table.header):
            raise InputError(
                f"{table.source}: the columns are {listed(table.header)}; give a course 'problem' "
                "and 'kcs', or save pyBKT's table with model.params().to_csv(FILE)"
            )
        return spreadsheets.import_course(
            table,
            args.prerequisites,
            params=model_options.params_from(args) or spreadsheets.ROUGH,
            course=args.course,
            kc_separator=args.kc_separator,
            encoding=args.encoding,
        )


def _refuse_course_options(args: argparse.Namespace) -> None:
    for option in options(args, "prerequisites", "course", "params", "kc_separator"):
        raise InputError(f"{option} goes only with a table of steps and KCs; leave it out")


def _set(args: argparse.Namespace) -> None:
    """write a copy of a model with other mastery settings"""
    if args.threshold is None and args.min_success is None and not args.textbook:
        raise InputError("nothing to set: give --threshold, --min-success or --textbook")
    model = model_options.with_settings(load_model(args.model), args)
    save_model(model, args.out)
    result = {"out": args.out, "threshold": model.threshold, "min_success": model.min_success}
    line = "Wrote {out}, with threshold {threshold} and min_success {min_success}."
    emit(args, result, lambda: line.format_map(result))


def _check(args: argparse.Namespace) -> int:
    """name what a model cannot teach, and then exit 1"""
    model = load_model(args.model)
    found = coverage(model, model_options.rule_from(args, model))
    blocked = [f"{kc}: {listed(needed)}" for kc, needed in found.blocked.items()]
    together = [listed(kcs) for kcs in found.never_apart]
    sections = {
        "What stops a student who answers everything right": list(map(str, found.unfinishable)),
        "KCs that no problem practises": found.unpractised,
        "KCs that wait for prerequisites that can never be met": blocked,
        "KCs with too few steps to be mastered without repeats": found.too_few_steps,
        "KCs mastered from the start": found.mastered_at_start,
        "Groups of KCs that never occur apart, and may be one KC": together,
    }
    sizes = _sizes(model)
    parts = [_counts(sizes), *(_section(title, names) for title, names in sections.items())]
    emit(args, sizes | attrs.asdict(found), lambda: "\n".join(parts))
    return 0 if found.teachable else 1


def _sizes(model: Model) -> dict[str, int]:
    return {
        "kcs": len(model.kcs),
        "problems": len(model.problems),
        "steps": sum(map(len, model.problems.values())),
        "lessons": len(model.lessons),
        "prerequisites": sum(map(len, model.prerequisites.values())),
    }


def _counts(sizes: dict[str, int]) -> str:
    return "; ".join(f"{what.replace('kcs', 'KCs')}: {count:,}" for what, count in sizes.items())


def _section(title: str, names: Sequence[str]) -> str:
    return "\n  ".join([f"{title}: {len(names) or 'none'}", *names[:SHOWN], *not_shown(names)])
