"""What to do about an audit's findings, ranked by the first attempts at stake."""

from collections.abc import Iterator, Mapping
from typing import Any

from ckt_engine.audit.basis import FEWEST_STEPS, TOO_LITTLE_DATA
from ckt_engine.audit.findings import Advice, Audit, Records, ranked
from ckt_engine.audit.tally import Tally
from ckt_engine.audit.wording import percent
from ckt_engine.errors import counted
from ckt_engine.fit.diagnosis import FEWEST_STUDENTS
from ckt_engine.mastery import RECORD_LENGTH as STUCK_AFTER
from ckt_engine.numeric.intervals import wilson

NAMED = 3


def advice(audit: Audit, whole: Tally) -> list[Advice]:
    found = [*_less_practice(audit, whole), *_repair(audit, whole), *_more_practice(audit, whole)]
    found = sorted((one for one in found if one.gain), key=lambda one: -one.gain)
    if audit.unconfirmed != TOO_LITTLE_DATA:
        return found
    reason = (
        f"Cut nothing yet. It takes {FEWEST_STUDENTS} students and {FEWEST_STEPS} first attempts "
        "to judge each student by the others, or else a model that was fitted to another class."
    )
    return [Advice("collect", "Audit a larger log", reason, audit.steps, []), *found]


def _less_practice(audit: Audit, whole: Tally) -> Iterator[Advice]:
    """Only what is confirmed, and what students then got right, is worth cutting."""
    skippable = audit.skippable
    if skippable is None or (skippable.success or 0) < audit.min_success:
        return
    yield Advice(
        "blame",
        "Trace with the conjunctive rule",
        "Standard tracing takes mastery back for other skills' errors, and would insist on "
        f"{counted(skippable.blame_caused, 'skippable problem')}.",
        whole.totals["skippable_blame_caused", "steps"],
        _named(audit.wrongly_blamed),
    )
    names, sets = {row["kc"] for row in audit.over_practised}, whole.tables["kcs"]
    steps = int(sets.columns["skippable_steps"][list(map(names.issuperset, sets.keys))].sum())
    yield Advice(
        "cut",
        "Stop serving a skill once its mastery is confirmed",
        f"{'Equal blame aside, skippable' if skippable.blame_caused else 'Skippable'} problems "
        f"spent {counted(steps, 'first attempt')} on {counted(len(names), 'skill')} that students "
        "got right after mastery.",
        steps,
        _named(audit.over_practised),
    )


def _repair(audit: Audit, whole: Tally) -> Iterator[Advice]:
    failed = [row for row in audit.failed_after_mastery if _surely_under(row, audit.min_success)]
    names, sets = {row["kc"] for row in failed}, whole.tables["kcs"]
    concerned = [not names.isdisjoint(kcs) for kcs in sets.keys]
    steps, errors = (
        int(sets.columns[f"{column}_after_mastery"][concerned].sum())
        for column in ("steps", "errors")
    )
    if steps:
        yield Advice(
            "repair",
            "Check the skills that are failed after mastery, and do not cut them",
            f"On {counted(len(failed), 'skill')}, students got only {percent(1 - errors / steps)} "
            "right after the model took them as mastered. Such a skill often hides several.",
            errors,
            _named(failed),
        )


def _surely_under(kc: Mapping[str, Any], bar: float) -> bool:
    """A few errors after mastery keep a KC from being cut, but call for no repair."""
    steps, errors = kc["steps_after_mastery"], kc["errors_after_mastery"]
    return bool(steps and wilson(steps - errors, steps)[1] < bar)


def _more_practice(audit: Audit, whole: Tally) -> Iterator[Advice]:
    students = ranked(audit.by_student, "stuck")
    yield Advice(
        "help",
        "Give the stuck students other help than more practice",
        f"{counted(len(students), 'student')} had {STUCK_AFTER} or more first attempts at a skill "
        "without mastering it. Where many are stuck on one skill, check the skill too.",
        whole.totals["stuck", "steps"],
        _named(ranked(audit.by_kc, "stuck")),
    )
    students = ranked(audit.by_student, "under_practised")
    yield Advice(
        "extend",
        "Keep serving a skill until it is mastered",
        f"{counted(len(students), 'student')} moved on from a skill that they had not mastered.",
        audit.under_practised,  # Each would have taken at least one more first attempt.
        _named(ranked(audit.by_kc, "under_practised")),
    )


def _named(records: Records) -> list[str]:
    return [row["kc"] for row in records[:NAMED]]
