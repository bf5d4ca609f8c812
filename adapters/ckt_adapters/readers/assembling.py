"""From the rows of all the files to a log, with what only the whole can settle, and how it went.

The rows come as shards of whole students: one shard on one machine, and many on a cluster.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import attrs

from ckt_adapters.readers import header, judging, values
from ckt_adapters.readers.options import spelling_options
from ckt_adapters.readers.reading import Reading, Request
from ckt_engine import Model
from ckt_engine.errors import LogError, listed, shown
from ckt_engine.log import Log, Rows
from ckt_engine.log.assemble import answers, first_attempts
from ckt_engine.log.log import NO_KC, by_reason, tally
from ckt_engine.log.shards import LocalShards, Shards
from ckt_engine.progress import silent
from ckt_engine.validation import MAX_KCS_PER_STEP

_MOST_NOTES = 5


def assembled(
    rows: Shards[Rows], readings: Sequence[Reading], request: Request
) -> tuple[Shards[Log], str | None]:
    """The log, and a mark that may join its KCs and was not acted on.

    Each stage lets go of the rows before it, so the caller must not hold on to them.
    """
    options, files = request.options, list(dict.fromkeys(reading.source for reading in readings))
    source = files[0] if len(files) == 1 else listed(files, 40)
    header.check_ignored(source, [t for each in readings for t in each.ignored], options.ignore)
    ends = {reading.last_page: reading.source for reading in readings}
    if False in ends and True not in ends:
        raise LogError(
            f"{ends[False]}: the last page of statements has a 'more' link, so answers are "
            "missing; fetch the remaining pages and name them too, or empty the link"
        )
    clauses = list(dict.fromkeys(remark for reading in readings for remark in reading.remarks))
    mark = maybe = None
    if not options.as_is and not all(reading.kcs_are_apart for reading in readings):
        sets = set().union(*rows.gather(lambda part: set(part.kcs.values)))
        mark, maybe = judging.kc_separator(source, sets)
    if mark:
        rows = rows.map(partial(_split, mark=mark))
        clauses.append(f"KCs split as by --kc-separator {mark!r}")
    notes = [f"some KCs may be several joined; if so, pass --kc-separator {maybe!r}"] * bool(maybe)

    with spelling_options():  # On a cluster, the work is waited for only at the last line.
        rows = rows.map(answers)
        rows, resubmissions = judging.with_habits(rows, source, options, readings, notes)
        progress = request.progress if isinstance(rows, LocalShards) else silent
        logs = rows.map(partial(first_attempts, progress=progress))
        del rows
        contents = logs.gather(partial(_Contents.of, model=request.model))
    # A log of nothing but KCs and outcomes has no steps to map, and takes only the parameters.
    has_steps = any({"problem", "step"} & reading.columns.keys() for reading in readings)
    skipped = _checked(source, contents, request.model if request.must_map and has_steps else None)
    notes += _near_twins({kc for part in contents for kc in part.kcs}, "KCs")
    notes += _near_twins([name for part in contents for name in part.students], "students")
    if any(part.scored for part in contents):
        clauses.append("scores are partial credit")
    lines = [_line(readings, resubmissions, clauses, skipped)]
    lines += [f"Note: {note}." for note in notes[:_MOST_NOTES]]
    if len(notes) > _MOST_NOTES:
        lines.append(f"There are {len(notes) - _MOST_NOTES:,} more such notes.")
    return logs.map(partial(attrs.evolve, reading="\n".join(lines))), maybe


class _Contents(NamedTuple):
    """What one shard holds. `example` is one of its steps."""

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
        scored = log.score is not None
        return cls(skipped, log.student.values, log.kc_names, scored, example, is_mapped)


def _checked(source: str, contents: Sequence[_Contents], model: Model | None) -> Counter[str]:
    """The rows skipped, unless there is nothing to trace."""
    skipped: Counter[str] = sum((part.skipped for part in contents), Counter())
    if not (example := next((part.example for part in contents if part.example), None)):
        if not skipped:
            raise LogError(f"{source}: the log is empty: there is no row below the header")
        raise LogError(f"{source}: the log holds no graded answer{by_reason(skipped)}")
    if model and model.problems and not any(part.is_mapped for part in contents):
        name, steps = next(iter(model.problems.items()))
        raise LogError(
            f"{source}: the model maps none of the log's steps. The log has {example}, and the "
            f"model step {shown(next(iter(steps), ''))} of {shown(name)}; spell them alike, or "
            "use a model without problems to go by the log's own KCs"
        )
    return skipped


def _line(
    readings: Sequence[Reading], resubmissions: bool, clauses: list[str], skipped: Counter[str]
) -> str:
    def each(describe: Callable[[Reading], str]) -> str:
        return listed(list(filter(None, dict.fromkeys(map(describe, readings)))), 3, str)

    retries = "a repeat of a problem after an error" if resubmissions else each(_retries)
    said = [f"ordered by {each(_order)}", f"retries marked by {retries}", *clauses]
    said.append(f"skipped {tally(skipped) or 'nothing'}")
    return f"Read as {each(lambda reading: reading.format)}: {'; '.join(said)}."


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


def _split(rows: Rows, mark: str) -> Rows:
    kcs = rows.kcs.map(partial(values.split, mark=mark))
    if (too_many := kcs.where(lambda names: len(names) > MAX_KCS_PER_STEP)).any():
        place = rows.place(int(too_many.argmax()))
        raise LogError(f"{place}: a step may have at most {MAX_KCS_PER_STEP} KCs")
    return attrs.evolve(rows, kcs=kcs)


def _near_twins(names: Collection[str], kind: str) -> Iterator[str]:
    """A note for each name that differs from another only in case, spacing or a full stop."""
    plain = unicodedata.normalize("NFKC", "\0".join(name.replace("\0", "") for name in names))
    plain = re.sub(r"[\s\u00ad\u200b-\u200d\u2060\ufeff]+|\.(?=\0|\Z)", "", plain.casefold())
    first: dict[str, str] = {}
    for name, spelling in sorted(zip(names, plain.split("\0"), strict=False)):
        if first.setdefault(spelling, name) != name:
            both = f"{shown(first[spelling])} and {shown(name)}"
            yield f"{both} count as two {kind}; if they are one, spell them alike"
