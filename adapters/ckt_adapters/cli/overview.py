"""`ckt store overview`: where a class stands, for its teacher."""

import argparse
from typing import Any

from ckt_adapters.cli.output import add_html_option, emit, first_rows, note
from ckt_adapters.cli.store_options import add_action, opened_engine
from ckt_adapters.files import write_all
from ckt_engine.maintenance.overview import STATUSES, summarise_class

_COUNTS = (
    "Students: {students:,}; in trouble: {trouble:,}; stuck: {stuck:,}; due for review: {due:,}; "
    "finished: {finished:,}"
)


def add_overview(actions: Any) -> None:
    parser = add_action(actions, _overview, traces=True)
    parser.add_argument("students", nargs="*", metavar="STUDENT", help="default: all in the store")
    parser.add_argument("--lesson", metavar="NAME", help="only its KCs, by its thresholds")
    parser.add_argument("--time", metavar="TEXT", help="judge fading as of this ISO 8601 time")
    add_html_option(parser)


def _overview(args: argparse.Namespace) -> None:
    """show who needs help and on what, which KC to teach again, and where everyone stands"""
    with opened_engine(args) as engine:
        result = summarise_class(engine, args.students or None, lesson=args.lesson, time=args.time)
    if args.html:
        from ckt_adapters.report import overview_page  # It needs an extra.

        write_all({args.html: [overview_page(result)]})
        note(f"Wrote {args.html}. It shows students' ids.")
    emit(args, result, lambda: _text(result))


def _text(result: dict[str, Any]) -> str:
    students = [
        [*(row[name] for name in ("student", "need", "trouble", "mastered")), len(row["due"])]
        for row in result["by_student"]
    ]
    neediest = sorted(result["by_kc"], key=lambda kc: (-kc["trouble"], -kc["need"], -kc["due"]))
    kcs = [[kc[name] for name in ("kc", "trouble", *STATUSES)] for kc in neediest]
    parts = [
        _COUNTS.format_map(result),
        result["teach_again"] and f"Teach again: {result['teach_again']}",
        first_rows(["student", "errors", "in trouble with", "mastered", "due"], students),
        first_rows(["KC", "in trouble", *STATUSES], kcs),
    ]
    return "\n\n".join(filter(None, parts))
