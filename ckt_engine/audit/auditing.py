"""`audit`, which replays a log and says what to make of it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from ckt_engine.audit.advice import advice
from ckt_engine.audit.basis import Basis
from ckt_engine.audit.catalogue import Catalogue
from ckt_engine.audit.findings import Audit, RuleFindings, Skippable
from ckt_engine.audit.ranking import Ranking
from ckt_engine.audit.records import Recorder, share, share_intervals
from ckt_engine.audit.tally import Job, Tally
from ckt_engine.audit.wording import caution, finding
from ckt_engine.declarations import compared_rules, unfitted_rules
from ckt_engine.errors import InputError, counted, listed, shown
from ckt_engine.fit import UNFITTED
from ckt_engine.log import Log
from ckt_engine.log.shards import Census, Shards, sharded
from ckt_engine.model import Model
from ckt_engine.progress import Progress, silent
from ckt_engine.rules import BUILT_IN_RULES, Rule
from ckt_engine.selection import Selector
from ckt_engine.validation import PASS_MARK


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
        by: One of the log's tags, by whose values to split the counts.
        rules: More rules to report on, beside standard and conjunctive. Without a model, each
            that declares parameters gets a fit of its own.
        selectors: Those whose ranking of the served problems to report, by name. By default they
            are fewest-unmastered and maximize-unmastered.
        repeats: Whether problems that a student has had compete in that ranking.
        rank_all: Rank every serving, however long it takes, and not a sample of a large log.
    """
    rules = list(compared_rules(rules).values())
    if by is not None:
        _check_tag(log, by)
    basis = Basis.of(log, model, rules, progress)
    shards, census = sharded(log, basis.model)
    catalogue = Catalogue.of(shards, basis.model)
    ranking = Ranking.of(catalogue, basis.model, selectors, repeats=repeats, rank_all=rank_all)
    job = Job(basis.accounts(rules), basis.judges, catalogue.kcs, ranking, by)
    whole = Tally.merged(_tallies(shards, job, census.steps, progress))
    found = _findings(whole, census, catalogue, job, basis)
    return attrs.evolve(
        found, finding=finding(found), caution=caution(found), advice=advice(found, whole)
    )


def _check_tag(log: Log | Shards[Log], name: str) -> None:
    tags = set().union(*([_tags(log)] if isinstance(log, Log) else log.gather(_tags)))
    if name not in tags:
        raise InputError(
            f"the log has no tag {shown(name)} to split the audit by (its tags: "
            f"{listed(sorted(tags)) or 'none'}); read it with keep=[{shown(name)}]"
        )


def _tags(log: Log) -> set[str]:
    return set(log.tags)


def _tallies(shards: Shards[Log], job: Job, steps: int, progress: Progress) -> Iterator[Tally]:
    done = 0
    progress("Auditing, steps", done, steps)
    for tallies in shards.each(job.tallies):
        yield from tallies
        done += sum(tally.totals["problems", "steps"] for tally in tallies)
        progress("Auditing, steps", done, steps)


def _findings(whole: Tally, census: Census, catalogue: Catalogue, job: Job, basis: Basis) -> Audit:
    totals, students, confirmed = whole.totals, whole.tables["student"], not basis.unconfirmed
    # With confirmation turned off, failing after mastery is still judged by the usual bar.
    recorder = Recorder(whole, confirmed, basis.model.min_success or UNFITTED.min_success)
    shares = {"unnecessary": "unnecessary_conjunctive", "blame_caused": "blame_caused"}
    shares |= {name: name for name in ("skippable", "skippable_blame_caused") if confirmed}
    intervals = dict(zip(shares, share_intervals(students, [*shares.values()]), strict=True))
    blame = _spent(whole, "blame_caused")
    return Audit(
        students=census.students,
        steps=census.steps,
        problems=census.problems,
        multi_kc_steps=census.multi_kc_steps,
        skipped=census.skipped,
        threshold=job.model.threshold,
        min_success=recorder.min_success,
        **_spent(whole, "problems", "seconds"),
        skippable=_skippable(whole) if confirmed else None,
        unconfirmed=basis.unconfirmed,
        stuck=students.total("stuck"),
        under_practised=students.total("under_practised"),
        unfinished=students.total("unfinished"),
        blame_caused=students.total("blame_caused"),
        blame_caused_seconds=blame["seconds"],
        blame_caused_success=blame["success"],
        rules={name: _rule_findings(whole, name, job.ranking) for name in job.rules},
        share_intervals=intervals,
        ranked=totals["ranked",],
        textbook={
            "blame_caused": totals["textbook", "blame_caused"],
            "rules": {
                name: {what: totals["textbook", what, name] for what in ("unnecessary", "relapses")}
                for name in job.rules
            },
        },
        by=job.by,
        by_group=recorder.groups(),
        by_threshold=[
            {"threshold": value}
            | {f"unnecessary_{name}": totals[value, "unnecessary", name] for name in job.rules}
            | {"blame_caused": totals[value, "blame_caused"]}
            for value in job.thresholds
        ],
        by_unit=recorder.rows("unit", "unit"),
        by_student=recorder.rows("student", "student"),
        by_kc=recorder.kcs(),
        by_unit_and_kc=recorder.rows("unit and kc", "unit", "kc", all_rows=False),
        by_problem=recorder.rows("problem", "unit", "problem", all_rows=False),
        by_step=recorder.steps(catalogue),
        stuck_pairs=recorder.stuck(),
        notes=list(_notes(whole, basis, job)),
        basis=basis,
    )


def _notes(whole: Tally, basis: Basis, job: Job) -> Iterator[str]:
    if partly := whole.totals["partly right",]:
        yield (
            f"A score of {PASS_MARK} or more counts as right here, which takes in "
            f"{counted(partly, 'first attempt')} short of full marks."
        )
    for name, (model, rule) in job.rules.items():
        yield from unfitted_rules(model, {name: rule})
    if basis.model.rule not in (None, *BUILT_IN_RULES):
        yield (
            f"The model was fitted under {shown(basis.model.rule)}, which may not have estimated "
            "prior, learn, guess and slip. Standard and conjunctive tracing go by those, and so "
            "does all that is put down to equal blame."
        )


def _skippable(whole: Tally) -> Skippable:
    return Skippable(
        problems=whole.tables["student"].total("skippable"),
        steps=whole.totals["skippable", "steps"],
        blame_caused=whole.tables["student"].total("skippable_blame_caused"),
        **_spent(whole, "skippable"),
    )


def _rule_findings(whole: Tally, name: str, ranking: Ranking) -> RuleFindings:
    totals, students = whole.totals, whole.tables["student"]
    return RuleFindings(
        unnecessary=students.total(f"unnecessary_{name}"),
        relapses=students.total(f"relapses_{name}"),
        **_spent(whole, f"unnecessary_{name}"),
        left_unmastered=int(np.count_nonzero(students.columns[f"left_unmastered_{name}"])),
        moved_on_unmastered=totals["moved_on_unmastered", name],
        ranked_first={
            selector: share(totals["first", selector, name], totals["ranked",])
            for selector in ranking.selectors
        },
    )


def _spent(whole: Tally, column: str, time: str | None = None) -> dict[str, Any]:
    """The time on the servings that a column counts, how many have one, and the success there."""
    milliseconds = whole.tables["student"].total(time or f"{column}_seconds")
    return {
        "seconds": milliseconds / 1000 if whole.totals["problems", "timed"] else None,
        "timed": whole.totals[column, "timed"],
        "success": share(whole.totals[column, "correct"], whole.totals[column, "steps"]),
    }
