"""An audit's finding in plain words, the same in a terminal, a notebook and a page."""

from ckt_engine.audit.basis import TOO_LITTLE_DATA
from ckt_engine.audit.findings import Audit, Skippable
from ckt_engine.errors import counted

COVERED = 0.8
"""Times stand for some problems if they cover this share. A sitting's last problem has none."""


def finding(audit: Audit) -> str:
    if (found := audit.skippable) is not None:
        return f"{_skippable(audit, found)}. {_blame(audit, found.blame_caused, found.problems)}"
    lead = "With confirmation turned off,"
    if audit.unconfirmed == TOO_LITTLE_DATA:
        size = f"{counted(audit.students, 'student')} and {counted(audit.steps, 'first attempt')}"
        lead = f"With {size}, there is too little data to tell what could be skipped:"
    blame = _blame(audit, audit.blame_caused, audit.rules["conjunctive"].unnecessary)
    return f"{lead} {_own_account(audit)}. {blame}"


def caution(audit: Audit) -> str | None:
    """A warning where students often failed what the model says that they had mastered."""
    fair = audit.rules["conjunctive"]
    successes = {
        f"the {counted(fair.unnecessary, 'problem')} that it calls unnecessary": fair.success,
        f"the {counted(audit.blame_caused, 'problem')} that it puts down to equal blame": (
            audit.blame_caused_success
        ),
    }
    remedy = "Do not cut practice on its word alone."
    if audit.skippable is not None:
        remedy = "That is why the finding counts only the problems whose mastery was confirmed."
    for problems, success in successes.items():
        if success is not None and success < audit.min_success:
            return (
                f"Without confirmation, the model grants mastery too early: on {problems}, "
                f"students got only {percent(success)} right. {remedy}"
            )
    return None


def gaps(audit: Audit) -> str:
    """The other half: who had too little, or the wrong, practice."""
    if not (audit.stuck or audit.under_practised or audit.unfinished):
        return "Every student ended with each skill that they had practised mastered."
    return (
        f"Where a student ended without mastering a skill, they were stuck in "
        f"{counted(audit.stuck, 'case')}, had moved on too early in {audit.under_practised:,}, "
        f"and had simply not finished in {audit.unfinished:,}."
    )


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def _skippable(audit: Audit, found: Skippable) -> str:
    if found.success is None:
        none = f"None of the {counted(audit.problems, 'problem')} served was safe to skip"
        unnecessary = audit.rules["conjunctive"].unnecessary
        return f"{none}, although {_own_account(audit)}" if unnecessary else none
    served = _served(audit, found.problems, found.seconds, found.timed)
    if found.success < audit.min_success:
        return (
            f"{served} looked skippable beforehand, but students got only "
            f"{percent(found.success)} of their first attempts on them right, so do not cut them"
        )
    return f"{served} could have been skipped, and {_outcome(found.success)}"


def _own_account(audit: Audit) -> str:
    fair = audit.rules["conjunctive"]
    if fair.success is None:
        return (
            "by the model's own account no problem went to skills already mastered, and students "
            f"got {percent(audit.success)} of their first attempts right"
        )
    served = _served(audit, fair.unnecessary, fair.seconds, fair.timed)
    return (
        f"by the model's own account, {served} went to skills already mastered, "
        f"and {_outcome(fair.success)}"
    )


def _served(audit: Audit, problems: int, seconds: float | None, timed: int) -> str:
    amount = percent(problems / audit.problems)
    if timed >= COVERED * problems:
        amount += f", {'at least ' * (timed < problems)}{duration(seconds)}"
    elif timed:
        amount += f"; {duration(seconds)} on the {timed:,} of them with a time"
    return f"{problems:,} of {counted(audit.problems, 'problem')} served ({amount})"


def _outcome(success: float) -> str:
    return f"students got {percent(success)} of their first attempts on them right"


def _blame(audit: Audit, caused: int, problems: int) -> str:
    if not audit.multi_kc_steps:
        return "No step needs two KCs, so the two rules cannot differ on this log."
    if not problems:
        return "So there is nothing to put down to equal blame."
    part = "none" if not caused else "all" if caused == problems else f"{caused:,}"
    return f"Equal blame accounts for {part} of them."
