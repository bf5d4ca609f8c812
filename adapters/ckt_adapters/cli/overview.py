"""`ckt store overview`: where a class stands, for its teacher."""

import argparse
import time
from datetime import UTC, datetime
from typing import Any

from ckt_adapters.cli.output import add_html_option, emit, first_rows, note
from ckt_adapters.cli.store_options import add_action, opened_engine
from ckt_adapters.files import write_all
from ckt_engine import validation
from ckt_engine.maintenance.overview import STATUSES, summary


def add_overview(actions: Any) -> None:
    parser = add_action(actions, _overview, traces=True)
    parser.add_argument("students", nargs="*", metavar="STUDENT", help="default: all in the store")
    parser.add_argument("--lesson", metavar="NAME", help="only its KCs, by its thresholds")
    parser.add_argument("--time", metavar="TEXT", help="judge fading as of this ISO 8601 time")
    add_html_option(parser)


def _overview(args: argparse.Namespace) -> None:
    """show where each student stands on each KC, and who is stuck or due"""
    now = validation.timestamp(time.time() if args.time is None else args.time)
    with opened_engine(args) as engine:
        found = engine.overview(args.students or None, lesson=args.lesson, time=now)
    result = {
        "course": engine.model.course,
        "lesson": args.lesson,
        "time": datetime.fromtimestamp(now, UTC).isoformat(timespec="seconds"),
        **summary(found),
    }
    if args.html:
        from ckt_adapters.report import overview_page  # It needs an extra.

        write_all({args.html: [overview_page(result)]})
        note(f"Wrote {args.html}. It shows students' ids.")
    emit(args, result, lambda: _text(result))


def _text(result: dict[str, Any]) -> str:
    head = (
        "Students: {students:,}; stuck: {stuck:,}; due for review: {due:,}; finished: {finished:,}"
    )
    students = [
        [row[name] for name in ("student", "mastered", "stuck", "due")]
        for row in result["by_student"]
    ]
    neediest = sorted(result["by_kc"], key=lambda kc: (-kc["stuck"], -kc["due"], kc["new"]))
    kcs = [[kc[name] for name in ("kc", *STATUSES)] for kc in neediest]
    parts = [
        head.format_map(result),
        first_rows(["student", "mastered", "stuck on", "due"], students),
        first_rows(["KC", *STATUSES], kcs),
    ]
    return "\n\n".join(filter(None, parts))
