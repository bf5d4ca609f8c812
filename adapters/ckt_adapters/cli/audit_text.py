"""An audit, and one student's history, for the terminal."""

from collections.abc import Iterator, Mapping
from itertools import zip_longest
from textwrap import TextWrapper

from ckt_adapters.cli.evaluate import groups_text
from ckt_adapters.cli.output import skipped_rows, table
from ckt_engine.audit import Audit, History
from ckt_engine.audit.findings import Records, duration, percent, ranked
from ckt_engine.audit.history import Movement
from ckt_engine.errors import counted, listed
from ckt_engine.model import problem_id

_MOST_MARKS, _MOST_GROUPS = 20, 50
_WHOLE = TextWrapper(100, break_long_words=False, break_on_hyphens=False)
_INDENTED = TextWrapper(100, "   ", "   ", break_long_words=False, break_on_hyphens=False)
_LEGEND = """Answers: + right, x wrong. Values are before the problem, then after; * is mastered.
Time can lower a value between problems, but it takes no mastery away.
Skippable goes by the judge, a model that never saw this student. Without a judge, a problem is
unnecessary if conjunctive had all its skills mastered. Blame: conjunctive had, but standard not."""


def audit_text(
    audit: Audit,
    parameters: str,
    commands: Mapping[str, list[str]],
    *,
    top: int,
    details: bool,
    labels: bool,
) -> str:
    """The story, with `top` rows of each table. With `labels`, students have the page's too."""
    column, own_account = audit.basis.spare, details or audit.blame_matters or audit.unconfirmed
    spare = {"served": "problems", "unnecessary": column}
    if audit.skippable:
        spare = {"served": "problems", "skippable": column, "right on them": "skippable_success"}
    on_page = {"on the page": "label"} if labels else {}
    label = {student: label for label, student in audit.labels.items()}

    def students(title: str, records: Records, columns: dict[str, str]) -> str:
        rows = [row | {"label": label[row["student"]]} for row in records[:top]]
        first = f" (the first {top})" if len(records) > top else ""
        return _table({title + first: "student", **on_page, **columns}, rows)

    main = audit.by_main_kc if audit.spare_problems else []
    doubt = {"in doubt": "doubt"} if any(row["doubt"] for row in main[:top]) else {}
    after = {"errors after mastery": "errors_after_mastery", "right": "success_after_mastery"}
    gaps = {"stuck": "stuck", "moved on": "under_practised", "not finished": "unfinished"}
    stuck = {"on": "kc", "attempts": "steps", "while stuck": "steps_stuck", "right": "success"}
    groups = {f"By {audit.by}": "group", "students": "students", "right": "success", **spare}
    groups |= {"share": "share", "95% interval": "share_interval", "stuck": "stuck"}
    read = (
        f"Read {counted(audit.steps, 'first attempt')} by {counted(audit.students, 'student')}. "
        f"{skipped_rows(audit.skipped)}\nParameters: {parameters}. Mastery is at {audit.threshold}."
    )
    parts = [
        _WHOLE.fill(audit.finding),
        _table({"Those problems, by their main skill": "kc", **spare, **doubt}, main, top),
        students("Student with practice to spare", ranked(audit.by_student, column), spare),
        _table({"Skill failed after mastery": "kc", **after}, audit.failed_after_mastery, top),
        _WHOLE.fill(audit.gaps),
        _table({"Those cases, by skill": "kc", **gaps}, ranked(audit.by_kc, *gaps.values()), top),
        students("Stuck student", audit.stuck_pairs, stuck),
        _table(groups, audit.by_group, _MOST_GROUPS),
        groups_text(audit.groups) if audit.groups else "",
        *(_own_account(audit, details) if own_account else []),
        *(_details(audit, spare, top) if details else []),
        "\n".join(map(_WHOLE.fill, [*read.split("\n"), *audit.limits, *audit.notes])),
        "\n".join(_advice(audit, commands)),
    ]
    return "\n\n".join(filter(None, parts))


def history_text(history: History) -> str:
    shared = any(len(one.kcs) > 1 for served in history.servings for one in served.answers)
    rules = [rule for rule in history.servings[0].unnecessary if shared or rule != "standard"]
    judge, rows = ["judge"] * (history.servings[0].skippable is not None), []
    for number, served in enumerate(history.servings, 1):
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
    return "\n\n".join([history.summary, table(header, rows, longest=32), _LEGEND])


def _own_account(audit: Audit, details: bool) -> Iterator[str]:
    rules = dict(audit.rules)
    if not audit.multi_kc_steps:
        del rules["standard"]
    columns = []
    for name, found in rules.items():
        column: dict[str, object] = {
            "Unnecessary problems": found.unnecessary,
            "  time spent on them": duration(found.seconds),
            "  right first attempts on them": percent(found.success),
            "Relapses: mastery lost to a shared error": found.relapses,
        }
        if details:
            column["Students who left a unit with skills unmastered"] = found.left_unmastered
            column["  and went on to another unit"] = found.moved_on_unmastered
            for what, count in audit.textbook["rules"][name].items():
                column[f"Without the safeguards (--textbook): {what}"] = count
            for selector, share in found.ranked_first.items():
                column[f"Of {audit.ranked:,} served, ranked first by {selector}"] = percent(share)
        columns.append(column)
    rows = [[line, *(column[line] for column in columns)] for line in columns[0]]
    yield table(["By each rule's own account, with nothing confirmed", *rules], rows, longest=70)
    yield _WHOLE.fill(audit.caution or "")


def _details(audit: Audit, spare: dict[str, str], top: int) -> Iterator[str]:
    blamed = {"wrongly blamed": "wrongly_blamed", "relapses": "relapses_standard"}
    yield _table({"Skill held back by equal blame": "kc", **blamed}, audit.wrongly_blamed, top)
    problems = ranked(audit.by_problem, audit.basis.spare)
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


def _advice(audit: Audit, commands: Mapping[str, list[str]]) -> Iterator[str]:
    yield "For what another threshold would have saved, and at what risk, see `ckt policies`."
    yield from (f"   $ {command}" for command in commands["policies"])
    yield "\nWhat to do first" + ("" if audit.advice else ": this log calls for no change.")
    for number, advice in enumerate(audit.advice, 1):
        start = f" Most affected: {listed(advice.kcs)}." if advice.kcs else ""
        yield f"{number}. {advice.title}."
        yield from map(_INDENTED.fill, [advice.reason + start, advice.how])
        yield from (f"   $ {command}" for command in commands[advice.action])


def _change(change: Movement) -> str:
    before, after = " *"[change.mastered_before], " *"[change.mastered_after]
    return f"{change.before:.3f}{before}> {change.after:.3f}{after}"
