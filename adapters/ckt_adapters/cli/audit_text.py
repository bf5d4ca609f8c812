"""An audit, and one student's history, for the terminal."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import zip_longest
from operator import itemgetter
from textwrap import fill
from typing import Any, TypeAlias

from ckt_adapters.cli.output import skipped_rows, table
from ckt_engine.audit import Audit, History, RuleFindings
from ckt_engine.audit.findings import ranked
from ckt_engine.audit.history import Movement, Served
from ckt_engine.audit.wording import COVERED, duration, gaps, percent
from ckt_engine.errors import counted, listed
from ckt_engine.model import problem_id

WIDTH = 100
_MOST_MARKS = 20
_MOST_GROUPS = 50
_WHOLE_WORDS: dict[str, Any] = {"break_long_words": False, "break_on_hyphens": False}

_Row: TypeAlias = Mapping[str, Any]


def audit_text(
    audit: Audit, parameters: str, commands: Mapping[str, list[str]], top: int, details: bool
) -> str:
    """The finding, what it rests on, the `top` rows of each breakdown, and what to do first."""
    about = [f"Parameters: {parameters}. Mastery is at {audit.threshold}.", _read(audit)]
    parts = [
        *(_filled(words) for words in (audit.finding, audit.caution, gaps(audit)) if words),
        "\n".join(map(_filled, [*about, *audit.notes])),
        "\n".join([_rules(audit, details), *(_footnotes(audit) if details else [])]),
        *_groups(audit),
        *(_breakdowns(audit, top, details) if top > 0 else []),
        "\n".join(_advice(audit, commands)),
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
            "Time can lower a value between problems, but it takes no mastery away.\n"
            "Unnecessary: all its KCs were mastered under conjunctive. Blame: but not under "
            "standard.\nSkippable: a fit to other students confirms it, and expects success.",
        ]
    )


def _filled(words: str, first: str = "", rest: str = "") -> str:
    return fill(words, WIDTH, initial_indent=first, subsequent_indent=rest, **_WHOLE_WORDS)


def _read(audit: Audit) -> str:
    read = (
        f"Read {counted(audit.steps, 'first attempt')} by {counted(audit.students, 'student')}, "
        f"{audit.multi_kc_steps:,} of them on steps with several KCs. {skipped_rows(audit.skipped)}"
    )
    if 0 < audit.timed < audit.problems:
        read += f" Times cover {audit.timed:,} of the {audit.problems:,} problems."
    return read


def _rules(audit: Audit, details: bool) -> str:
    lines: dict[str, Callable[[RuleFindings], object]] = {
        "Unnecessary problems": lambda found: found.unnecessary,
        "  time spent on them": lambda found: duration(found.seconds),
        f"  right first attempts on them (overall {percent(audit.success)})": (
            lambda found: percent(found.success)
        ),
        "Relapses: mastery lost to a shared error": lambda found: found.relapses,
    }
    if audit.timed < COVERED * audit.problems:
        del lines["  time spent on them"]
    if details:
        lines["Students who left a unit with KCs unmastered"] = lambda found: found.left_unmastered
        lines["  and went on to another unit"] = lambda found: found.moved_on_unmastered
    rows = [[label, *map(value, audit.rules.values())] for label, value in lines.items()]
    for selector in audit.rules["standard"].ranked_first if details else ():
        shares = [percent(found.ranked_first[selector]) for found in audit.rules.values()]
        rows.append([f"Served problem ranked first by {selector}", *shares])
    return table(["By each rule's own account", *audit.rules], rows, longest=70)


def _footnotes(audit: Audit) -> Iterator[str]:
    def both(what: str) -> str:
        return " / ".join(f"{found[what]:,}" for found in audit.textbook["rules"].values())

    if audit.ranked < audit.problems:
        yield f"The rankings are from a sample of {audit.ranked:,} problems; --rank-all takes all."
    yield (
        f"Without the safeguards (--textbook): unnecessary {both('unnecessary')}, "
        f"relapses {both('relapses')}, blame-caused {audit.textbook['blame_caused']:,}."
    )


def _spare(audit: Audit) -> dict[str, str]:
    if audit.skippable is None:
        return {"served": "problems", "unnecessary": audit.spare}
    return {"served": "problems", "skippable": audit.spare, "right on them": "skippable_success"}


def _groups(audit: Audit) -> Iterator[str]:
    if audit.by is not None:
        columns = {"students": "students", "right": "success", **_spare(audit)}
        columns |= {"share": "share", "95% interval": "share_interval", "stuck": "stuck"}
        yield from _table(audit.by, audit.by_group, itemgetter("group"), columns, _MOST_GROUPS)


def _breakdowns(audit: Audit, top: int, details: bool) -> Iterator[str]:
    kc, spare = itemgetter("kc"), _spare(audit)
    after = {"right after mastery": "success_after_mastery"}
    yield from _table("KC with practice to spare", audit.over_practised, kc, spare | after, top)
    failed = {"errors after mastery": "errors_after_mastery", **after, "right overall": "success"}
    yield from _table("KC failed after mastery", audit.failed_after_mastery, kc, failed, top)
    if details:
        blamed = {"wrongly blamed": "wrongly_blamed", "relapses": "relapses_standard"}
        yield from _table("KC held back by equal blame", audit.wrongly_blamed, kc, blamed, top)
        problems = ranked(audit.by_problem, audit.spare)
        yield from _table(
            "Problem", problems, lambda row: problem_id(row["problem"], row["unit"]), spare, top
        )
    students = ranked(audit.by_student, audit.spare)
    yield from _table("Student with practice to spare", students, itemgetter("student"), spare, top)
    stuck = {
        "on the KC": "kc",
        "attempts": "steps",
        "while stuck": "steps_stuck",
        "right": "success",
    }
    yield from _table("Stuck student", audit.stuck_pairs, itemgetter("student"), stuck, top)


def _table(
    title: str,
    records: Sequence[_Row],
    name: Callable[[_Row], str],
    columns: Mapping[str, str],
    top: int,
) -> Iterator[str]:
    if len(records) > top:
        title += f" (the first {top})"
    rows = [[name(row), *(_figure(row[key]) for key in columns.values())] for row in records[:top]]
    if rows:
        yield table([title, *columns], rows, longest=42)


def _figure(value: object) -> object:
    if isinstance(value, tuple):
        return " to ".join(map(percent, value))
    return percent(value) if isinstance(value, float) else value


def _advice(audit: Audit, commands: Mapping[str, list[str]]) -> Iterator[str]:
    yield "What to do first" if audit.advice else "What to do first: this log calls for no change."
    for number, advice in enumerate(audit.advice, 1):
        start = f" Most affected: {listed(advice.kcs)}." if advice.kcs else ""
        yield _filled(f"{advice.title}. {advice.reason}{start}", f"{number}. ", "   ")
        yield from (f"   $ {command}" for command in commands[advice.action])


def _serving_rows(number: int, served: Served, rules: list[str]) -> Iterator[list[object]]:
    marks = "".join("+" if answer.correct else "x" for answer in served.answers)
    lines = [marks[at : at + _MOST_MARKS] for at in range(0, len(marks), _MOST_MARKS)]
    unnecessary = "unnecessary" if served.unnecessary["conjunctive"] else ""
    verdict = "SKIPPABLE" if served.skippable else unnecessary
    head = [str(number), served.problem, verdict + (" (blame)" if served.blame_caused else "")]
    for answers, kc in zip_longest(lines, served.kcs, fillvalue=""):
        values = [_change(served.kcs[kc][rule]) if kc else "" for rule in rules]
        yield [head[0], head[1], answers, kc, *values, head[2]]
        head = ["", "", ""]


def _change(change: Movement) -> str:
    before, after = (
        "*" if mastered else " " for mastered in (change.mastered_before, change.mastered_after)
    )
    return f"{change.before:.3f}{before}> {change.after:.3f}{after}"
