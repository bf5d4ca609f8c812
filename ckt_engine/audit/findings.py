"""What an audit found. docs/audit.md describes each field."""

from typing import Any, TypeAlias

import attrs

from ckt_engine.audit.basis import Basis
from ckt_engine.notebook import notebook_html

Records: TypeAlias = list[dict[str, Any]]


@attrs.frozen
class RuleFindings:
    """What one rule makes of the log, by its own account.

    Attributes:
        unnecessary: Servings all of whose KCs were mastered just before their first step.
        relapses: Times that a KC lost mastery through an error on a step with several KCs.
        seconds: Time spent on the unnecessary servings, if the log has times.
        timed: How many of them have a time.
        success: The share of right first attempts on them, if there were any.
        left_unmastered: Students whose last step in some unit left a KC practised there unmastered.
        moved_on_unmastered: Those of them who then worked in another unit.
        ranked_first: For each selector, the share of servings that it would have ranked first.
    """

    unnecessary: int
    relapses: int
    seconds: float | None
    timed: int
    success: float | None
    left_unmastered: int
    moved_on_unmastered: int
    ranked_first: dict[str, float | None]


@attrs.frozen
class Skippable:
    """Servings that a model fitted to other students could tell beforehand were not needed.

    Attributes:
        seconds, timed: The time spent on them, and how many of them have a time.
        steps, success: Their first attempts, and the share of those that were right.
        blame_caused: Those of them that only equal blame made look necessary.
    """

    problems: int
    seconds: float | None
    timed: int
    steps: int
    success: float | None
    blame_caused: int


@attrs.frozen
class Advice:
    """One thing to do.

    Attributes:
        action: `collect`, `blame`, `cut`, `repair`, `help` or `extend`.
        gain: The number of first attempts at stake.
        kcs: Where to start, with the most to gain first.
    """

    action: str
    title: str
    reason: str
    gain: int
    kcs: list[str]


@attrs.frozen(repr=False, kw_only=True)
class Audit:
    """Which practice in a log could have been skipped, and who needed more.

    The `by_` tables are plain records, with the most to gain first, and without problems or steps
    that have no finding.
    """

    finding: str = ""
    caution: str | None = None
    notes: list[str]
    advice: list[Advice] = attrs.Factory(list)
    students: int
    steps: int
    problems: int
    multi_kc_steps: int
    skipped: dict[str, int]
    threshold: float
    min_success: float
    seconds: float | None
    timed: int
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
    by_group: Records
    by_threshold: Records
    by_unit: Records
    by_student: Records
    by_kc: Records
    by_unit_and_kc: Records
    by_problem: Records
    by_step: Records
    stuck_pairs: Records
    basis: Basis = attrs.field(eq=False)

    @property
    def spare(self) -> str:
        """The column that counts the problems to spare: confirmed ones, where there can be any."""
        return spare_column(confirmed=self.skippable is not None)

    @property
    def over_practised(self) -> Records:
        """The KCs to cut. None is failed after mastery, or on its skippable problems."""
        return [
            row
            for row in self.by_kc
            if row[self.spare] and not row["failed_after_mastery"]
            if row.get("skippable_success") is None or row["skippable_success"] >= self.min_success
        ]

    @property
    def wrongly_blamed(self) -> Records:
        """The KCs that equal blame held back for others' errors, the most often first."""
        known = (row for row in self.over_practised if not row["usually_at_fault"])
        return ranked([*known], "wrongly_blamed")

    @property
    def failed_after_mastery(self) -> Records:
        """The KCs that students got wrong too often after mastery, the most errors first."""
        failed = [row for row in self.by_kc if row["failed_after_mastery"]]
        return ranked(failed, "errors_after_mastery")

    def __repr__(self) -> str:
        return f"<Audit: {self.finding}>"

    def to_dict(self) -> dict[str, Any]:
        fields = attrs.asdict(self, recurse=False)
        del fields["basis"]
        return fields | {
            "advice": list(map(attrs.asdict, self.advice)),
            "skippable": self.skippable and attrs.asdict(self.skippable),
            "rules": {name: attrs.asdict(found) for name, found in self.rules.items()},
        }

    def _repr_html_(self) -> str:
        tables = "by_group", "by_threshold", "by_kc", "by_step", "by_problem"
        advice = (f"{one.title}. {one.reason}" for one in self.advice)
        return notebook_html(
            filter(None, [self.finding, self.caution, *self.notes, *advice]),
            {name: getattr(self, name) for name in tables},
        )


def spare_column(*, confirmed: bool) -> str:
    return "skippable" if confirmed else "unnecessary_conjunctive"


def ranked(records: Records, *columns: str) -> Records:
    """The records that have any of these counts, the largest first."""
    found = (row for row in records if any(row[column] for column in columns))
    return sorted(found, key=lambda row: [-row[column] for column in columns])
