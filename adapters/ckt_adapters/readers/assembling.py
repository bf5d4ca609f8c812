"""From the rows of all the files to a log, with what only the whole can settle, and how it went.

The rows come as shards of whole students: one shard on one machine, and many on a cluster.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import attrs

from ckt_adapters.readers import habits, kc_names
from ckt_adapters.readers.options import spelling_options
from ckt_adapters.readers.reading import Reading, Request
from ckt_engine import Model
from ckt_engine.errors import LogError, listed, shown
from ckt_engine.log import Log, Rows
from ckt_engine.log.assemble import answers, first_attempts
from ckt_engine.log.log import NO_KC, by_reason, tally
from ckt_engine.log.shards import LocalShards, Shards
from ckt_engine.progress import silent

_MOST_NOTES = 5


class Assembled(NamedTuple):
    """A log, and the mark that seems to join its KCs and has not been acted on."""

    shards: Shards[Log]
    likely_kc_separator: str | None


def assembled(rows: Shards[Rows], readings: Sequence[Reading], request: Request) -> Assembled:
    """Each stage lets go of the rows before it, so the caller must not hold on to them."""
    _check_pages(readings)
    source = _named(reading.source for reading in readings)
    clauses, notes = [], []
    apart = all(reading.kcs_are_apart for reading in readings)
    joined = None if apart else kc_names.joined(set().union(*rows.gather(_kc_sets)))
    if joined and joined.certainty == "sure":
        rows = rows.map(partial(_split, joined=joined))
        clauses.append(f"KCs split as by --kc-separator {joined.mark!r}")
        joined = None
    elif joined:
        joined.check(source)
        notes.append(joined.advice)

    with spelling_options():
        rows = rows.map(answers)
        resubmissions = False
        if not any(reading.exact for reading in readings):
            fine = all(reading.to_the_second for reading in readings)
            alike = _sum(rows, partial(habits.count_alike, to_the_second=fine))
            if habits.are_one_answer(alike):
                rows = rows.map(partial(habits.merged_alike, to_the_second=fine))
            elif alike["pairs"] and not alike["disagree"] and not fine:
                notes.append(habits.MAY_BE_ONE_ANSWER)
            if any(rows.gather(habits.may_resubmit)):
                resubmissions = habits.are_resubmissions(_sum(rows, habits.count_repeats))
        if resubmissions:
            rows = rows.map(habits.with_retries)
        progress = request.progress if isinstance(rows, LocalShards) else silent
        logs = rows.map(partial(first_attempts, progress=progress))
    del rows

    with spelling_options():  # On a cluster, this is where the work is waited for.
        contents = logs.gather(partial(_Contents.of, model=request.model))
    # A log of nothing but KCs and outcomes has no steps to map, and takes only the parameters.
    has_steps = any({"problem", "step"} & reading.columns.keys() for reading in readings)
    skipped = _checked(source, contents, request.model if request.must_map and has_steps else None)
    notes += kc_names.near_twins({kc for part in contents for kc in part.kcs}, "KCs")
    notes += kc_names.near_twins([name for part in contents for name in part.students], "students")
    if any(part.scored for part in contents):
        clauses.append("scores are partial credit")
    lines = [_line(readings, resubmissions, clauses, skipped)]
    lines += [f"Note: {note}." for note in notes[:_MOST_NOTES]]
    if len(notes) > _MOST_NOTES:
        lines.append(f"There are {len(notes) - _MOST_NOTES:,} more such notes.")
    logs = logs.map(partial(attrs.evolve, reading="\n".join(lines)))
    return Assembled(logs, joined.mark if joined else None)


class _Contents(NamedTuple):
    """What one shard holds. `example` is one of its steps."""

    steps: int
    skipped: Counter[str]
    students: Sequence[str]
    kcs: list[str]
    scored: bool
    example: str | None
    is_mapped: bool

    @classmethod
    def of(cls, log: Log, model: Model | None) -> "_Contents":
        skipped = Counter(log.skipped)
        if () in log.kcs.values and (log.kc_names or (model and model.problems)):
            skipped[NO_KC] = int(log.kcs_under(model).where(lambda kcs: not kcs).sum())
        steps = set(log.step.values)
        is_mapped = model is not None and any(
            not steps.isdisjoint(model.problems[name])
            for problem in log.problem.values
            if (name := model.listed_as(*problem)) is not None
        )
        example = f"step {shown(log.step[0])} of {shown(log.problem[0].id)}" if len(log) else None
        return cls(
            len(log),
            skipped,
            log.student.values,
            log.kc_names,
            log.score is not None,
            example,
            is_mapped,
        )


def _checked(source: str, contents: Sequence[_Contents], model: Model | None) -> Counter[str]:
    """The rows skipped, unless there is nothing to trace."""
    skipped: Counter[str] = sum((part.skipped for part in contents), Counter())
    if not any(part.steps for part in contents):
        if not skipped:
            raise LogError(f"{source}: the log is empty: there is no row below the header")
        raise LogError(f"{source}: the log holds no graded answer{by_reason(skipped)}")
    if model and model.problems and not any(part.is_mapped for part in contents):
        example = next(part.example for part in contents if part.example)
        name, steps = next(iter(model.problems.items()))
        raise LogError(
            f"{source}: the model maps none of the log's steps. The log has {example}, and the "
            f"model step {shown(next(iter(steps), ''))} of {shown(name)}; spell them alike, or "
            "use a model without problems to go by the log's own KCs"
        )
    return skipped


def _check_pages(readings: Sequence[Reading]) -> None:
    ends = {reading.last_page: reading.source for reading in readings}
    if False in ends and True not in ends:
        raise LogError(
            f"{ends[False]}: the last page of statements has a 'more' link, so answers are "
            "missing; fetch the remaining pages and name them too, or empty the link"
        )


def _line(
    readings: Sequence[Reading], resubmissions: bool, clauses: list[str], skipped: Counter[str]
) -> str:
    def each(describe: Callable[[Reading], str]) -> str:
        return listed(list(filter(None, dict.fromkeys(map(describe, readings)))), 3, str)

    retries = "a repeat of a problem after an error" if resubmissions else each(_retries)
    said = [
        f"ordered by {each(_order)}",
        f"retries marked by {retries}",
        each(lambda reading: reading.outcomes),
        *clauses,
        f"skipped {tally(skipped) or 'nothing'}",
    ]
    return f"Read as {each(lambda reading: reading.format)}: {'; '.join(filter(None, said))}."


def _order(reading: Reading) -> str:
    columns = reading.columns
    if "order" in columns:
        return listed(columns["order"])
    clock = [title for role in ("date", "time") for title in columns.get(role, [])]
    if not clock:
        return "its rows"
    manner = f" ({reading.times})" if reading.times else ""
    ties = f", then {listed(columns['ties'])}" if "ties" in columns else ""
    return listed(clock) + manner + ties


def _retries(reading: Reading) -> str:
    columns = reading.columns
    marks = [listed(columns["attempt"])] if "attempt" in columns else []
    if "step" in columns and "problem" in columns:
        where = f"within {listed(columns['view'])}" if "view" in columns else "after an error"
        marks.append(f"a repeat of a step {where}")
    return " and by ".join(marks) or "nothing"


def _named(sources: Iterable[str]) -> str:
    names = list(dict.fromkeys(sources))
    return names[0] if len(names) == 1 else listed(names, 40)


def _sum(rows: Shards[Rows], count: Callable[[Rows], Counter[str]]) -> Counter[str]:
    return sum(rows.each(count), Counter())


def _kc_sets(rows: Rows) -> set[tuple[str, ...]]:
    return set(rows.kcs.values)


def _split(rows: Rows, joined: kc_names.Joined) -> Rows:
    return attrs.evolve(rows, kcs=rows.kcs.map(joined.split))
