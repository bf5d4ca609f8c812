"""`ckt model`: importing a model from a tutor's content, and checking one."""

import argparse
from collections.abc import Sequence

import attrs

from ckt_adapters import oatutor
from ckt_adapters.cli.output import add_json_option, emit
from ckt_adapters.files import load_model, save_model
from ckt_adapters.plugins import load_rule
from ckt_engine import Model
from ckt_engine.maintenance.coverage import coverage

_SHOWN = 20


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    importing = actions.add_parser("import", help="write a model file from OATutor content")
    importing.set_defaults(work=_import)
    importing.add_argument("folder", metavar="FOLDER", help="a checkout of OATutor-Content")
    importing.add_argument("--out", required=True, metavar="MODEL", help="the file to write")
    importing.add_argument("--bkt-params", metavar="FILE", help=f"in place of {oatutor.PARAMETERS}")
    add_json_option(importing)
    checking = actions.add_parser(
        "check", help="name what a model cannot teach; exits 1 if a KC has no problem"
    )
    checking.set_defaults(work=_check)
    checking.add_argument("model", metavar="MODEL", help="a model file")
    checking.add_argument("--rule", help="a name or MODULE:NAME (default: the model's)")
    add_json_option(checking)


def run(args: argparse.Namespace) -> int:
    return int(args.work(args))


def _import(args: argparse.Namespace) -> int:
    imported = oatutor.import_oatutor(args.folder, args.bkt_params)
    save_model(imported.model, args.out)
    sizes = _sizes(imported.model)
    lines = [_counts(sizes), *(f"{what}: {count:,}" for what, count in imported.notes.items())]
    emit(args, {**sizes, "notes": imported.notes}, lambda: "\n".join(lines))
    return 0


def _check(args: argparse.Namespace) -> int:
    model = load_model(args.model)
    found = coverage(model, None if args.rule is None else load_rule(args.rule))
    gaps = [f"{lesson}: {', '.join(kcs)}" for lesson, kcs in found.lesson_gaps.items()]
    sections = {
        "KCs that no problem practises": found.unpractised,
        "Lessons with KCs that none of their problems practises": gaps,
        "KCs with too few steps to be mastered without repeats": found.too_few_steps,
        "KCs mastered from the start": found.mastered_at_start,
    }
    sizes = _sizes(model)
    parts = [_counts(sizes), *(_section(title, names) for title, names in sections.items())]
    emit(args, sizes | attrs.asdict(found), lambda: "\n".join(parts))
    return int(bool(found.unpractised or gaps))


def _sizes(model: Model) -> dict[str, int]:
    return {
        "kcs": len(model.kcs),
        "problems": len(model.problems),
        "steps": sum(map(len, model.problems.values())),
        "lessons": len(model.lessons),
    }


def _counts(sizes: dict[str, int]) -> str:
    return (
        "KCs: {kcs:,}; problems: {problems:,}; steps: {steps:,}; lessons: {lessons:,}".format_map(
            sizes
        )
    )


def _section(title: str, names: Sequence[str]) -> str:
    more = [f"and {len(names) - _SHOWN:,} more; --json lists all"] if len(names) > _SHOWN else []
    return "\n  ".join([f"{title}: {len(names) or 'none'}", *names[:_SHOWN], *more])
