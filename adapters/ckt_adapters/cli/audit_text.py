"""An audit, and one student's history, for the terminal."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import zip_longest
from textwrap import fill
from typing import Any

from ckt_adapters.cli.output import skipped_rows, table
from ckt_engine.audit import Audit, History, RuleFindings
from ckt_engine.audit.history import Change, Served
from ckt_engine.audit.ranking import SELECTORS
from ckt_engine.audit.wording import counted, duration, percent
from ckt_engine.model import problem_id

WIDTH = 100
_MOST_MARKS = 20


def audit_text(audit: Audit, parameters: str, top: int) -> str:
    """The finding, the parameters behind it, the two rules side by side, and the worst `top`."""
    read = (
        f"Read {counted(audit.steps, 'first attempt')} by {counted(audit.students, 'student')}, "
        f"{audit.multi_kc_steps:,} of them on steps with several KCs. {skipped_rows(audit.skipped)}"
    )
    about = [f"Parameters: {parameters}. Mastery is at {audit.threshold}.", read]
    parts = [
        *(fill(sentence, WIDTH) for sentence in (audit.finding, audit.caution) if sentence),
        "\n".join(fill(line, WIDTH, break_long_words=False) for line in about),
        "\n".join([_rules(audit), *_footnotes(audit)]),
        *_breakdowns(audit, top),
    ]
    return "\n\n".join(parts)


def history_text(history: History) -> str:
    rules = list(history.servings[0].unnecessary)
    rows = [
        row
        for number, served in enumerate(history.servings, 1)
        for row in _serving_rows(number, served, rules)
    ]
    return "\n\n".join(
        [
            history.summary,
            table(["#", "problem", "answers", "KC", *rules, ""], rows, longest=32),
            "Answers: + right, x wrong. Values run from before the problem to after it; "
            f"* is mastered (at {history.threshold}).\n"
            "Needless: all its KCs were mastered under conjunctive. Blame: but not under standard.",
        ]
    )


def _rules(audit: Audit) -> str:
    lines: dict[str, Callable[[RuleFindings], object]] = {
        "Unnecessary problems": lambda found: found.unnecessary,
        "  time spent on them": lambda found: duration(found.seconds),
        f"  right first attempts on them (overall {percent(audit.success)})": (
            lambda found: percent(found.success)
        ),
        "Relapses: mastery lost to a shared error": lambda found: found.relapses,
        "Students who left a unit with KCs unmastered": lambda found: found.left_unmastered,
        "  and went on to another unit": lambda found: found.moved_on_unmastered,
    }
    if audit.seconds is None:
        del lines["  time spent on them"]
    if len(audit.by_unit) == 1:
        del lines["  and went on to another unit"]
    rows = [[label, *map(value, audit.rules.values())] for label, value in lines.items()]
    for selector in SELECTORS:
        shares = [percent(found.ranked_first[selector]) for found in audit.rules.values()]
        rows.append([f"Served problem ranked first by {selector}", *shares])
    return table(["", *audit.rules], rows, longest=60)


def _footnotes(audit: Audit) -> Iterator[str]:
    def both(what: str) -> str:
        return " / ".join(f"{found[what]:,}" for found in audit.textbook["rules"].values())

    if audit.ranked < audit.problems:
        yield f"The rankings are from a sample of {audit.ranked:,} problems; --rank-all takes all."
    yield (
        f"Without the safeguards (--textbook): unnecessary {both('unnecessary')}, "
        f"relapses {both('relapses')}, blame-caused {audit.textbook['blame_caused']:,}."
    )


def _breakdowns(audit: Audit, top: int) -> Iterator[str]:
    columns = {"served": "problems", "unnecessary": "unnecessary_conjunctive"}
    blame = {**columns, "blame-caused": "blame_caused"} if audit.multi_kc_steps else columns
    by_kc = {**columns, "wrongly blamed": "wrongly_blamed"} if audit.multi_kc_steps else columns
    yield from _worst("KC", audit.by_kc, lambda row: row["kc"], by_kc, top)
    yield from _worst(
        "Problem", audit.by_problem, lambda row: problem_id(row["problem"], row["unit"]), blame, top
    )
    yield from _worst("Student", audit.by_student, lambda row: row["student"], blame, top)


def _worst(
    title: str,
    records: Sequence[Mapping[str, Any]],
    name: Callable[[Mapping[str, Any]], str],
    columns: Mapping[str, str],
    top: int,
) -> Iterator[str]:
    affected = [row for row in records if row["unnecessary_conjunctive"]]
    if affected and top > 0:
        if len(affected) > top:
            title += f" (the worst {top} of {len(affected):,} affected)"
        rows = [[name(row), *(row[key] for key in columns.values())] for row in affected[:top]]
        yield table([title, *columns], rows, longest=60)


def _serving_rows(number: int, served: Served, rules: list[str]) -> Iterator[list[object]]:
    marks = "".join("+" if answer.correct else "x" for answer in served.answers)
    lines = [marks[at : at + _MOST_MARKS] for at in range(0, len(marks), _MOST_MARKS)]
    verdict = "NEEDLESS" if served.unnecessary["conjunctive"] else ""
    head = [str(number), served.problem, verdict + (" (blame)" if served.blame_caused else "")]
    for answers, kc in zip_longest(lines, served.kcs, fillvalue=""):
        values = [_change(served.kcs[kc][rule]) if kc else "" for rule in rules]
        yield [head[0], head[1], answers, kc, *values, head[2]]
        head = ["", "", ""]


def _change(change: Change) -> str:
    before, after = (
        "*" if mastered else " " for mastered in (change.mastered_before, change.mastered_after)
    )
    return f"{change.before:.3f}{before}> {change.after:.3f}{after}"
