"""`audit`, which counts a log and turns the counts into an `Audit`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ckt_engine.audit.counting import Job, Table, Tally
from ckt_engine.audit.findings import Audit, Records, RuleFindings, Skippable
from ckt_engine.audit.judges import Basis, accounts
from ckt_engine.audit.problems import Survey
from ckt_engine.audit.ranking import Ranking
from ckt_engine.declarations import compared_rules, unfitted_rules
from ckt_engine.errors import counted, shown
from ckt_engine.evaluate import Groups, compare_groups
from ckt_engine.fit import UNFITTED
from ckt_engine.fit.diagnosis import FEWEST_STUDENTS
from ckt_engine.log import Log, ProblemName
from ckt_engine.log.shards import Census, Shards, sharded
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import run_starts
from ckt_engine.numeric.intervals import bootstrap, wilson
from ckt_engine.progress import Progress, silent
from ckt_engine.rules import BUILT_IN_RULES, Rule
from ckt_engine.selection import Selector
from ckt_engine.validation import PASS_MARK

MOST_INTERVALS = 20
FEWEST_TO_FAIL = 10
"""With fewer answers after mastery, Wilson's interval would fail a KC for a single slip."""
USUALLY = 2 / 3
_FINDINGS = ("skippable", "blame_caused", "unnecessary", "relapses")


def audit(
    log: Log | Shards[Log],
    model: Model | Basis | None = None,
    *,
    by: str | None = None,
    rules: Iterable[Rule] = (),
    selectors: Mapping[str, Selector] | None = None,
    repeats: bool = False,
    rank_all: bool = False,
    progress: Progress = silent,
) -> Audit:
    """Find the practice in a log that could have been skipped, and the students who needed more.

    Args:
        model: Without one, the parameters are first fitted to the log. A `Basis` also settles
            who judges what is skippable.
        by: One of the log's tags, by whose values to split the counts and compare learning.
        rules: More rules to report on, beside standard and conjunctive. Without a model, each
            that declares parameters gets a fit of its own.
        selectors: Those whose ranking of the served problems to report, by name. By default they
            are fewest-unmastered and maximize-unmastered.
        repeats: Whether problems that a student has had compete in that ranking.
        rank_all: Rank every serving, however long it takes, and not a sample of a large log.
    """
    rules = list(compared_rules(rules).values())
    if by is not None:
        sharded(log, model.model if isinstance(model, Basis) else model, by=by)  # Before any fit.
    basis = Basis.of(log, model, rules, progress)
    model = basis.model
    shards, census = sharded(log, model)
    survey = Survey.of(shards, model)
    needs = (kcs for steps in survey.problems.values() for kcs in steps.values())
    kcs = sorted(set().union(*needs, *model.prerequisites.values()))
    ranking = Ranking.of(survey, model, selectors, repeats=repeats, rank_all=rank_all)
    job = Job(model, accounts(model, rules, basis.by_rule), basis.judges, kcs, ranking, by)
    whole = Tally.merged(_tallies(shards, job, census.steps, progress))
    groups = None if by is None else compare_groups(shards, by)
    return _findings(whole, census, survey, job, basis, groups)


def _tallies(shards: Shards[Log], job: Job, steps: int, progress: Progress) -> Iterator[Tally]:
    done = 0
    progress("Auditing, steps", done, steps)
    for tallies in shards.each(job.tallies):
        yield from tallies
        done += sum(int(tally.students.columns["steps"].sum()) for tally in tallies)
        progress("Auditing, steps", done, steps)


def _findings(
    whole: Tally, census: Census, survey: Survey, job: Job, basis: Basis, groups: Groups | None
) -> Audit:
    kinds, students, textbook = whole.kinds.rows(), whole.students.columns, whole.textbook.rows()
    timed, rankings = kinds["problems"]["timed"] > 0, whole.selectors.rows()
    # With confirmation turned off, failing after mastery is still judged by the usual bar.
    min_success = basis.model.min_success or UNFITTED.min_success

    def spent(kind: str) -> dict[str, Any]:
        found = kinds[kind]
        seconds = found["milliseconds"] / 1000 if timed else None
        success = _share(found["correct"], found["steps"])
        return {"seconds": seconds, "timed": found["timed"], "success": success}

    def records(table: Table, *key: str, only_findings: bool = False) -> Records:
        return _records(_most_to_gain(table, basis.spare, only_findings), key, timed)

    def own_account(name: str) -> RuleFindings:
        return RuleFindings(
            unnecessary=kinds[f"unnecessary_{name}"]["problems"],
            steps=kinds[f"unnecessary_{name}"]["steps"],
            relapses=int(students[f"relapses_{name}"].sum()),
            **spent(f"unnecessary_{name}"),
            left_unmastered=int(np.count_nonzero(students[f"left_unmastered_{name}"])),
            moved_on_unmastered=int(np.count_nonzero(students[f"moved_on_unmastered_{name}"])),
            ranked_first={
                one: _share(rankings[one][name], rankings[one]["ranked"])
                for one in job.ranking.selectors
            },
        )

    skippable, shares = None, {"unnecessary": "unnecessary_conjunctive"}
    shares |= {kind: kind for kind in kinds if kind.startswith(("blame", "skippable"))}
    if "skippable" in kinds:
        found, caused = kinds["skippable"], kinds["skippable_blame_caused"]
        sizes = found["problems"], found["steps"], caused["problems"], caused["steps"]
        skippable = Skippable(*sizes, **spent("skippable"))
    by_step = records(whole.steps, "unit", "problem", "step", only_findings=True)
    for row in by_step:
        row["kcs"] = sorted(survey.problems[ProblemName(row["problem"], row["unit"])][row["step"]])
    by_kc = records(whole.kcs, "kc")
    by_main_kc = [row for row in records(whole.main_kcs, "kc") if row["problems"]]
    _judge_kcs(by_kc, by_main_kc, min_success)
    return Audit(
        notes=list(_notes(kinds["problems"]["partly_right"], basis, job)),
        students=census.students,
        steps=census.steps,
        problems=census.problems,
        multi_kc_steps=census.multi_kc_steps,
        skipped=census.skipped,
        threshold=job.model.threshold,
        min_success=min_success,
        **spent("problems"),
        instant=kinds["problems"]["instant"],
        skippable=skippable,
        unconfirmed=basis.unconfirmed,
        stuck=int(students["stuck"].sum()),
        under_practised=int(students["under_practised"].sum()),
        unfinished=int(students["unfinished"].sum()),
        blame_caused=kinds["blame_caused"]["problems"],
        blame_caused_seconds=spent("blame_caused")["seconds"],
        blame_caused_success=spent("blame_caused")["success"],
        rules={name: own_account(name) for name in job.rules},
        share_intervals=dict(zip(shares, _intervals(whole.students, shares.values()), strict=True)),
        ranked=max((row["ranked"] for row in rankings.values()), default=0),
        textbook={
            "blame_caused": textbook["standard"]["blame_caused"],
            "rules": {
                name: {what: textbook[name][what] for what in ("unnecessary", "relapses")}
                for name in job.rules
            },
        },
        by=job.by,
        groups=groups,
        by_group=_groups(whole, basis.spare, timed) if job.by is not None else [],
        by_threshold=_records(whole.thresholds, ["threshold"], timed),
        by_unit=records(whole.units, "unit"),
        by_student=records(whole.students, "student"),
        by_main_kc=by_main_kc,
        by_kc=sorted(by_kc, key=lambda row: row["failed_after_mastery"]),
        by_unit_and_kc=records(whole.unit_kcs, "unit", "kc", only_findings=True),
        by_problem=records(whole.problems, "unit", "problem", only_findings=True),
        by_step=by_step,
        stuck_pairs=_records(whole.stuck, ["student", "kc"], timed),
        basis=basis,
    )


def _notes(partly_right: int, basis: Basis, job: Job) -> Iterator[str]:
    if partly_right:
        yield (
            f"A score of {PASS_MARK} or more counts as right here, which takes in "
            f"{counted(partly_right, 'first attempt')} short of full marks."
        )
    for name, (model, rule) in job.rules.items():
        yield from unfitted_rules(model, {name: rule})
    if basis.model.rule not in (None, *BUILT_IN_RULES):
        yield (
            f"The model was fitted under {shown(basis.model.rule)}, which may not have estimated "
            "prior, learn, guess and slip. Standard and conjunctive tracing go by those, and so "
            "does all that is put down to equal blame."
        )


def _judge_kcs(by_kc: Records, by_main_kc: Records, min_success: float) -> None:
    """Add the verdicts. A few errors may be chance, so they can raise a doubt but fail no KC."""
    for row in by_kc:
        steps = row["steps_after_mastery"]
        right = steps - row["errors_after_mastery"]
        row["success_after_mastery"] = _share(right, steps)
        row["failed_after_mastery"] = (
            steps >= FEWEST_TO_FAIL and wilson(right, steps)[1] < min_success
        )
        row["usually_at_fault"] = row["weakest_in_errors"] > USUALLY * row["multi_kc_errors"]
    failed = {row["kc"]: "failed after mastery" for row in by_kc if row["failed_after_mastery"]}
    for row in by_main_kc:
        low = (success := row.get("skippable_success")) is not None and success < min_success
        row["doubt"] = failed.get(row["kc"], "too often wrong on these" if low else None)


def _groups(whole: Tally, spare: str, timed: bool) -> Records:
    """In order of name. The largest have an interval for their share of problems to spare."""
    starts = np.flatnonzero(run_starts(np.array([key[0] for key in whole.members.keys], object)))
    sizes = np.diff(starts, append=len(whole.members.keys))
    records = _records(whole.groups, ["group"], timed)
    for row, size in zip(records, sizes.tolist(), strict=True):
        share = _share(row[spare], row["problems"])
        row |= {"students": size, "share": share, "share_interval": None}
    for at in np.argsort(-sizes, kind="stable")[:MOST_INTERVALS]:
        if sizes[at] >= FEWEST_STUDENTS:
            members = whole.members.take(starts[at] + np.arange(sizes[at]))
            [records[at]["share_interval"]] = _intervals(members, [spare])
    return records


def _most_to_gain(table: Table, spare: str, only_findings: bool) -> Table:
    order = "relapses_standard", "blame_caused", "skippable_steps", spare  # The last decides first.
    rows = np.lexsort([-table.columns[name] for name in order if name in table.columns])
    if only_findings:
        found = (column for name, column in table.columns.items() if name.startswith(_FINDINGS))
        rows = rows[np.asarray(sum(found))[rows] > 0]
    return table.take(rows)


def _records(table: Table, key: Sequence[str], timed: bool) -> Records:
    """Plain records, with right answers as shares, and times in seconds if the log has any."""
    keys = table.keys if len(key) > 1 else [(one,) for one in table.keys]
    columns = {name: [parts[at] or None for parts in keys] for at, name in enumerate(key)}
    for name, column in table.columns.items():
        if name in ("correct", "skippable_correct"):
            steps = table.columns[name.replace("correct", "steps")].tolist()
            columns[name.replace("correct", "success")] = list(map(_share, column.tolist(), steps))
        elif not name.endswith("seconds"):
            columns[name] = column.tolist()
        elif timed:
            columns[name] = (column / 1000).tolist()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _intervals(students: Table, columns: Iterable[str]) -> list[tuple[float, float] | None]:
    """For each column's share of all servings, from resampling the students."""
    counts = np.array([students.columns[column] for column in columns], float)
    problems = students.columns["problems"].astype(float)
    return bootstrap(lambda drawn: counts @ drawn / (problems @ drawn), len(problems))
