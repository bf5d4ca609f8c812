"""`ckt diff`: what another model or rule would drop, and who would gain or lose mastery."""

import argparse
from typing import Any

from ckt_adapters.cli.model_options import add_store_option
from ckt_adapters.cli.output import ProgressLine, add_json_option, emit, first_rows
from ckt_adapters.cli.paths import Input, PlugIn
from ckt_adapters.files import load_model
from ckt_adapters.plugins import load_rule
from ckt_adapters.stores import open_store
from ckt_engine import Engine
from ckt_engine.errors import counted, listed
from ckt_engine.maintenance import diff


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("old", type=Input, metavar="OLD", help="the model file in use")
    add("new", type=Input, metavar="NEW", help="the one to compare it with; it may be the same")
    add_store_option(parser)
    add("--old-rule", type=PlugIn, help="the rule in use (default: OLD's)")
    add("--new-rule", type=PlugIn, help="the rule to try (default: NEW's)")
    add("--lesson", metavar="NAME", help="only this lesson's KCs, at its thresholds")
    add_json_option(parser)


def run(args: argparse.Namespace) -> None:
    old, new = (
        Engine(load_model(path), None if rule is None else load_rule(rule))
        for path, rule in ((args.old, args.old_rule), (args.new, args.new_rule))
    )
    with open_store(args.store, create=False) as old.store, ProgressLine() as progress:
        result = diff(old, new, lesson=args.lesson, progress=progress).to_dict()
    emit(args, result, lambda: _text(result))


def _text(result: dict[str, Any]) -> str:
    head = "Of {students:,} students, {gaining:,} would gain mastery and {losing:,} would lose it."
    parts = [f"Warning: {warning}." for warning in result["warnings"]]
    parts += [_dropped(result["dropped"]), head.format_map(result) + _consequences(result)]
    kcs = [(kc, n["gained"], n["lost"]) for kc, n in result["kcs"].items()]
    students = [(name, c["gained"], c["lost"]) for name, c in result["changes"].items()]
    rejudged = list(result["rejudged"]["by_student"].items())
    parts.append(first_rows(["KC", "gained", "lost"], kcs))
    parts.append(first_rows(["student", "gains", "loses"], students))
    parts.append(first_rows(["student", "loses with --rejudge"], rejudged))
    return "\n\n".join(filter(None, parts))


def _consequences(result: dict[str, Any]) -> str:
    due, rejudged = (
        f"{counted(result[key]['kcs'], 'KC')} of {counted(result[key]['students'], 'student')}"
        for key in ("due", "rejudged")
    )
    return (
        f"\n{due} would fall due for review."
        f"\nWith ckt store rebuild --rejudge, mastery would go from {rejudged}."
    )


def _dropped(dropped: dict[str, Any]) -> str:
    kinds = {
        "problems": dropped["problems"],
        "problems that lose steps": dropped["steps"],
        "lessons": dropped["lessons"],
        "KCs with evidence": dropped["kcs"],
    }
    lines = [
        f"  {kind} ({len(names):,}): {listed(names)}" for kind, names in kinds.items() if names
    ]
    return "\n".join(["The new model drops:", *lines]) if lines else "The new model drops nothing."
