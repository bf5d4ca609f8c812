"""What an audit found, and its story in words: the same in a terminal, a notebook and a page.

docs/audit.md describes each field.
"""

from collections.abc import Iterator
from typing import Any, TypeAlias

import attrs

from ckt_engine.audit.judges import FEWEST_STEPS, TOO_LITTLE_DATA, Basis
from ckt_engine.audit.practice import MOVED_ON_AFTER
from ckt_engine.errors import counted
from ckt_engine.evaluate import Groups
from ckt_engine.fit.diagnosis import FEWEST_STUDENTS
from ckt_engine.notebook import notebook_html

BLAME_MATTERS = 0.1
"""Equal blame is part of the story where it caused this share of the problems to spare."""
NAMED = 3
GAPS = "stuck", "under_practised", "unfinished"
"""The ways to end without mastery, in the order by which tables and advice rank the KCs."""

Records: TypeAlias = list[dict[str, Any]]


@attrs.frozen
class RuleFindings:
    """What one rule makes of the log, by its own account.

    Attributes:
        unnecessary: Servings all of whose KCs were mastered just before their first step.
        steps, success: Their first attempts, and the share of those that were right.
        seconds, timed: The time spent on them, and how many of them have a time.
        relapses: Times that a KC lost mastery through an error on a step with several KCs.
        left_unmastered: Students whose last step in some unit left a KC practised there unmastered.
        moved_on_unmastered: Those of them who then worked in another unit.
        ranked_first: For each selector, the share of servings that it would have ranked first.
    """

    unnecessary: int
    steps: int
    success: float | None
    seconds: float | None
    timed: int
    relapses: int
    left_unmastered: int
    moved_on_unmastered: int
    ranked_first: dict[str, float | None]


@attrs.frozen
class Skippable:
    """Servings that a model fitted to other students could tell beforehand were not needed.

    `blame_caused` counts those that only equal blame made look necessary, by that same model.
    """

    problems: int
    steps: int
    blame_caused: int
    blame_caused_steps: int
    success: float | None
    seconds: float | None
    timed: int


@attrs.frozen
class Advice:
    """One thing to do.

    Attributes:
        action: `collect`, `blame`, `cut`, `repair`, `help` or `extend`.
        gain: The number of first attempts at stake.
        kcs: Where to start, with the most to gain first.
        policy: The one that was measured, as `ckt policies` names it; None for tracing alone.
        how: What was measured, and how a host runs it.
    """

    action: str
    title: str
    reason: str
    gain: int
    kcs: list[str]
    policy: str | None
    how: str


@attrs.frozen(repr=False, kw_only=True)
class Audit:
    """Which practice in a log could have been skipped, and who needed more.

    The `by_` tables are plain records, with the most to gain first, and without problems or steps
    that have no finding.
    """

    notes: list[str]
    students: int
    steps: int
    problems: int
    multi_kc_steps: int
    skipped: dict[str, int]
    threshold: float
    min_success: float
    seconds: float | None
    timed: int
    instant: int
    success: float
    skippable: Skippable | None
    unconfirmed: str | None
    stuck: int
    under_practised: int
    unfinished: int
    blame_caused: int
    blame_caused_seconds: float | None
    blame_caused_success: float | None
    rules: dict[str, RuleFindings]
    share_intervals: dict[str, tuple[float, float] | None]
    ranked: int
    textbook: dict[str, Any]
    by: str | None
    groups: Groups | None
    by_group: Records
    by_threshold: Records
    by_unit: Records
    by_student: Records
    by_main_kc: Records
    by_kc: Records
    by_unit_and_kc: Records
    by_problem: Records
    by_step: Records
    stuck_pairs: Records
    basis: Basis = attrs.field(eq=False)

    @property
    def spare_problems(self) -> int:
        """The headline's count: the skippable problems, or else the unnecessary ones."""
        return self.skippable.problems if self.skippable else self.rules["conjunctive"].unnecessary

    @property
    def blame_matters(self) -> bool:
        caused = (self.skippable or self).blame_caused
        return caused > 0 and caused >= BLAME_MATTERS * self.spare_problems

    @property
    def failed_after_mastery(self) -> Records:
        """The KCs that students got wrong too often after mastery, the most errors first."""
        failed = [row for row in self.by_kc if row["failed_after_mastery"]]
        return ranked(failed, "errors_after_mastery")

    @property
    def over_practised(self) -> Records:
        """The main KCs of the problems to spare, but for those that are in doubt."""
        return [row for row in ranked(self.by_main_kc, self.basis.spare) if not row["doubt"]]

    @property
    def wrongly_blamed(self) -> Records:
        """The KCs that equal blame held back for others' errors, the most often first."""
        known = [r for r in self.by_kc if not (r["usually_at_fault"] or r["failed_after_mastery"])]
        return ranked(known, "wrongly_blamed")

    @property
    def labels(self) -> dict[str, str]:
        """The id behind each label that a page gives a student."""
        return {f"Student {n}": row["student"] for n, row in enumerate(self.by_student, 1)}

    @property
    def finding(self) -> str:
        """The headline, what it comes to in first attempts and time, and any part of blame's."""
        return " ".join(_finding(self))

    @property
    def gaps(self) -> str:
        """The other half of the finding: who had too little, or the wrong, practice."""
        if not (cases := self.stuck + self.under_practised + self.unfinished):
            return "Every student ended with each skill that they had practised mastered."
        return (
            f"In {counted(cases, 'case')}, a student ended without mastering a skill that they had "
            f"practised: {self.stuck:,} stuck, {self.under_practised:,} moved on too early, and "
            f"{self.unfinished:,} simply not finished."
        )

    @property
    def caution(self) -> str | None:
        """A warning where students often failed what tracing alone says that they had mastered."""
        own = self.rules["conjunctive"]
        for problems, success, verdict in (
            (own.unnecessary, own.success, "calls unnecessary"),
            (self.blame_caused, self.blame_caused_success, "puts down to equal blame"),
        ):
            if success is not None and success < self.min_success:
                return (
                    "Without confirmation, the model grants mastery too early: on the "
                    f"{counted(problems, 'problem')} that it {verdict}, students got only "
                    f"{percent(success)} right. Do not cut practice on its word alone."
                )
        return None

    @property
    def limits(self) -> list[str]:
        """What this log lacks, and what the audit therefore leaves out."""
        return list(_limits(self))

    @property
    def advice(self) -> list[Advice]:
        """With the most first attempts at stake first."""
        found = (one for one in (*_less_practice(self), *_more_care(self)) if one.gain)
        return sorted(found, key=lambda one: (one.action != "collect", -one.gain))

    def to_dict(self) -> dict[str, Any]:
        words = {"finding": self.finding, "gaps": self.gaps, "caution": self.caution}
        fields = attrs.asdict(self, recurse=False, filter=attrs.filters.exclude("basis"))
        return {**words, "limits": self.limits, **fields} | {
            "advice": list(map(attrs.asdict, self.advice)),
            "blame_matters": self.blame_matters,
            "groups": self.groups and self.groups.to_dict(),
            "skippable": self.skippable and attrs.asdict(self.skippable),
            "rules": {name: attrs.asdict(found) for name, found in self.rules.items()},
        }

    def __repr__(self) -> str:
        return f"<Audit: {self.finding}>"

    def _repr_html_(self) -> str:
        advice = (f"{one.title}. {one.reason} {one.how}" for one in self.advice)
        words = self.finding, self.gaps, self.caution, *self.limits, *self.notes, *advice
        tables = {"by_group": self.by_group, "by_kc": self.by_kc, "by_problem": self.by_problem}
        return notebook_html(filter(None, words), tables)


def ranked(records: Records, *columns: str) -> Records:
    """The records that have any of these counts, the largest first."""
    found = (row for row in records if any(row[column] for column in columns))
    return sorted(found, key=lambda row: [-row[column] for column in columns])


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def _finding(audit: Audit) -> Iterator[str]:
    found, spare = audit.skippable or audit.rules["conjunctive"], audit.spare_problems
    served = f"{counted(audit.problems, 'problem')} served"
    served = f"{spare:,} of {served} ({percent(spare / audit.problems)})"
    right = f"{percent(found.success)} of their first attempts on them right"
    if audit.skippable is None:
        lead = "With confirmation turned off,"
        if audit.unconfirmed == TOO_LITTLE_DATA:
            size = (
                f"{counted(audit.students, 'student')} and {counted(audit.steps, 'first attempt')}"
            )
            lead = f"With {size}, there is too little data to tell what could be skipped:"
        outcome = f", and students got {right}" if spare else ""
        yield lead
        yield f"by the model's own account, {served} went to skills already mastered{outcome}."
    elif found.success is None:
        yield f"None of the {counted(audit.problems, 'problem')} served was safe to skip."
    elif found.success < audit.min_success:
        yield f"{served} looked skippable, but students got only {right}, so do not cut them."
    else:
        yield f"{served} could have been skipped, and students got {right}."
    if spare:
        took = f"{found.steps:,} of all {audit.steps:,} first attempts"
        took += f" ({percent(found.steps / audit.steps)})"
        if found.seconds and audit.seconds:
            least = "at least " * (found.timed < spare or audit.instant > 0)
            logged = f"{percent(found.seconds / audit.seconds)} of the {duration(audit.seconds)}"
            took += f", and {least}{duration(found.seconds)} ({logged} logged)"
        yield f"They took {took}."
    if audit.blame_matters:
        caused = (audit.skippable or audit).blame_caused
        part = "all" if caused == spare else f"{caused:,}"
        yield f"Equal blame accounts for {part} of those problems."


def _limits(audit: Audit) -> Iterator[str]:
    untimed = audit.problems - audit.timed + audit.instant
    if not audit.timed:
        yield "The log has no times, so the time spent is unknown."
    elif untimed:
        yield (
            f"The log has no time, or a time of 0, for {counted(untimed, 'problem')} served, "
            "so every time here is a lower bound."
        )
    if len(audit.by_unit) == 1:
        yield (
            f"The log has {'one unit' if audit.by_unit[0]['unit'] else 'no units'}, so nothing is "
            f"split by unit, and only {MOVED_ON_AFTER} first attempts on other skills count as "
            "moving on."
        )
    if not audit.multi_kc_steps:
        yield "No step needs two skills, so standard and conjunctive tracing cannot differ here."


def _less_practice(audit: Audit) -> Iterator[Advice]:
    """Only what is confirmed, and was then got right, is cut. The gains add up to the headline."""
    if audit.unconfirmed == TOO_LITTLE_DATA:
        reason = (
            f"Cut nothing yet. It takes {FEWEST_STUDENTS} students and {FEWEST_STEPS} first "
            "attempts to judge each student by the others."
        )
        how = "No policy was measured. A model that was fitted to another class could also judge."
        yield Advice("collect", "Audit a larger log", reason, audit.steps, [], None, how)
    found = audit.skippable
    if found is None or (found.success or 0) < audit.min_success:
        return
    how = (
        "The policy measured is `skippable`, which is stricter than stopping at mastery: each step "
        f"must also have a chance of {audit.min_success:.0%}. A host passes over each problem for "
        "which `engine.skippable(student, problem)` is true."
    )
    if not audit.basis.model.problems:
        how += " That takes a model that lists its problems: fit the tutor's own, with `--model`."
    if doubted := sum(row["skippable"] for row in audit.by_main_kc if row["doubt"]):
        how += f" Leave for last the {counted(doubted, 'problem')} whose main skill is in doubt."
    problems, steps, which = found.problems, found.steps, "the"
    if audit.blame_matters:
        caused, gain = found.blame_caused, found.blame_caused_steps
        reason = (
            "Standard tracing takes mastery back for other skills' errors, and so would insist on "
            f"{counted(caused, 'skippable problem')}, with {counted(gain, 'first attempt')}."
        )
        title, kcs = "Trace with the conjunctive rule, and skip by it", _named(audit.wrongly_blamed)
        yield Advice("blame", title, reason, gain, kcs, "skippable", how)
        problems, steps, which = problems - caused, steps - gain, "the other"
    reason = (
        f"That would have saved {which} {counted(problems, 'skippable problem')}, "
        f"with {counted(steps, 'first attempt')}."
    )
    title, kcs = "Skip the problems that are skippable", _named(audit.over_practised)
    yield Advice("cut", title, reason, steps, kcs, "skippable", how)


def _more_care(audit: Audit) -> Iterator[Advice]:
    failed = audit.failed_after_mastery
    yield Advice(
        "repair",
        "Check the skills that are failed after mastery",
        f"On {counted(len(failed), 'skill')}, students got under {audit.min_success:.0%} right "
        "after mastery, by more than chance explains. Such a skill often hides several.",
        sum(row["errors_after_mastery"] for row in failed),
        _named(failed),
        None,
        f"This was measured by tracing alone, at {audit.threshold}, with no confirmation. "
        "A host should not stop practice on these skills by that alone.",
    )
    policy = "default" if audit.basis.model.min_success else None
    mastery = "Mastery was measured by " + ("the policy `default`" if policy else "tracing alone")
    students = counted(len(ranked(audit.by_student, "stuck")), "student")
    yield Advice(
        "help",
        "Give the stuck students other help than more practice",
        f"{students} ended stuck, in {counted(audit.stuck, 'case')}. Where many are stuck on one "
        "skill, check the skill too.",
        sum(row["steps_stuck"] for row in audit.by_kc),
        _named(ranked(ranked(audit.by_kc, *GAPS), "stuck")),
        policy,
        f"{mastery}. In a host, `engine.select` rests a stuck skill, and gives the status `stuck` "
        "when only a teacher can help.",
    )
    students = counted(len(ranked(audit.by_student, "under_practised")), "student")
    yield Advice(
        "extend",
        "Keep serving a skill until it is mastered",
        f"{students} moved on too early, in {counted(audit.under_practised, 'case')}.",
        audit.under_practised,  # Each would have taken at least one more first attempt.
        _named(ranked(audit.by_kc, "under_practised")),
        policy,
        f"{mastery}. A host runs it by serving what `engine.select` chooses, until its status is "
        "`mastered`.",
    )


def _named(records: Records) -> list[str]:
    return [row["kc"] for row in records[:NAMED]]
