"""What a person needs to judge a change: what the answers show, and its effect on students."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ckt_engine.audit import curves
from ckt_engine.log import Log
from ckt_engine.mapping import CurvePair, MapChange, Refinement, heirs
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import Codes, Flags, clipped_along, run_starts
from ckt_engine.remap.refitting import Refitter
from ckt_engine.remap.step_log import StepLog, with_mapping
from ckt_engine.replay import Replay
from ckt_engine.rules import KC, after_correct, after_error, success

_MOST_CURVES = 20
_MOST_STUDENTS = 200  # For the estimate of practice.
_MOST_FURTHER_ANSWERS = 50


def reason_to_edit(traced: Replay, rows: Codes, kc: str) -> str | None:
    """`traced` is under the given mapping, and `rows` has the step's answers."""
    known = traced.kc_at(np.full(len(rows), traced.entries.code[kc]), rows).known
    low = known < np.median(known)
    low = low if low.any() else known == known.min()
    sentence = (
        "Students who knew this KC least were right here {}, and the others {}. "
        "The given mapping expects {} and {}."
    )
    return _with_rates(sentence, traced, rows[low], rows[~low])


def reason_to_merge(traced: Replay, kcs: Sequence[str]) -> str | None:
    rows, last = _in_turn(traced, kcs)
    has = np.array([traced.log.kcs.where({kc}.intersection) for kc in kcs])
    crossing, right = ~(has[:, rows] & has[:, last]).any(axis=0), traced.log.correct[last]
    sentence = (
        "After a right answer on one of these KCs, students were right on the other {}, and after "
        "an error {}. With the KCs apart, the tracer expects {} and {}."
    )
    return _with_rates(sentence, traced, rows[crossing & right], rows[crossing & ~right])


def reason_to_split(traced: Replay, split: MapChange, side: Codes) -> str:
    """`side` numbers each row's side."""
    successes = [each.success or 0 for each in split.sides]
    sentences: list[str | None] = [
        f"Students were right {min(successes):.0%} of the time on the hardest side, "
        f"and {max(successes):.0%} on the easiest."
    ]
    if split.is_lead:
        sentences.append("The answers show that some steps are harder, but no hidden skill.")
    else:
        rows, last = _in_turn(traced, split.kcs)
        failed, same = ~traced.log.correct[last], side[rows] == side[last]
        sentence = (
            "After an error, they were right {} if the next step was on the same side, and {} "
            "if it was on another. With one KC, the tracer expects {} and {}."
        )
        sentences.append("Practice fails to transfer between the sides, whatever their difficulty.")
        sentences.append(_with_rates(sentence, traced, rows[failed & same], rows[failed & ~same]))
    if not all(each.when for each in split.sides):
        sentences.append(
            "No factor explains some of the sides: look at their steps, and name them."
            if split.factor
            else "The split is unexplained: look at the steps on each side, and name them."
        )
    return " ".join(filter(None, sentences))


def _in_turn(traced: Replay, kcs: Sequence[str]) -> tuple[Codes, Codes]:
    """The rows on any of these KCs, each with the same student's last such row before it."""
    rows = np.flatnonzero(traced.log.kcs.where(set(kcs).intersection))
    follows = ~run_starts(traced.log.student.codes[rows])[1:]
    return rows[1:][follows], rows[:-1][follows]


def _with_rates(sentence: str, traced: Replay, one: Codes, other: Codes) -> str | None:
    """Fill in the success in two sets of rows, and then what the tracer predicted for them."""
    if not len(one) or not len(other):
        return None
    columns = traced.log.correct, traced.predicted
    first, *rest = (f"{column[rows].mean():.0%}" for column in columns for rows in (one, other))
    return sentence.format(f"{first} of the time", *rest)


def with_practice(
    change: MapChange, data: StepLog, given: Model, refitted: Model, refitter: Refitter
) -> MapChange:
    """The change, with the practice that its students need before and after it alone is made.

    The KCs that it makes take their parameters from the `refitted` model.
    """
    student, concerned = data.log.student.codes, data.log.kcs.where(set(change.kcs).intersection)
    met = concerned if change.regroups else data.number == data.numbers[change.item]
    sample = np.isin(student, np.unique(student[met])[:_MOST_STUDENTS])
    few, rows = data.take(sample), (concerned | met)[sample]
    made = given.evolve(kcs={**given.kcs, **{kc: refitted.params(kc) for kc in change.into}})
    names = [*data.log.kc_names, *change.into]
    changed, kcs = few.changed([change]).log, change.into or change.kcs
    before = _practice(refitter.replay(few.log, given, names), rows, change.kcs)
    after = _practice(refitter.replay(changed, made, names), rows, kcs)
    return change.supported(practice_before=before, practice_after=after)


def _practice(traced: Replay, rows: Flags, kcs: Sequence[str]) -> float:
    """A student's mean number of answers, among these rows, until the step's KCs are mastered.

    A tutor stops at mastery, so it counts from the first time. A log often ends before it: such
    students go on with each of `kcs` in a simulation.
    """
    entries, random = traced.entries, np.random.default_rng(0)
    mastered = traced.mastered_at(entries.previous, entries.kc).astype(float)
    by_then = clipped_along(entries.previous, mastered, np.ones(len(entries))) > 0
    answers = (rows & ~entries.on_all(by_then)).sum()
    last_rows = np.cumsum(np.bincount(traced.log.student.codes)) - 1
    for name in kcs:
        code, params = np.full(len(last_rows), entries.code[name]), traced.model.params(name)
        last = entries.latest(code, last_rows, inclusive=True)
        kc = KC(traced.known_at(last, code), params.learn, params.guess, params.slip)
        waiting = ~(traced.mastered_at(last, code) | by_then[last] & (last >= 0))
        for _ in range(_MOST_FURTHER_ANSWERS):
            answers += waiting.sum()
            right = random.random(len(last)) < success(kc)
            kc = kc.replace(known=np.where(right, after_correct(kc), after_error(kc)))
            waiting &= kc.known < traced.model.threshold
    return float(answers / len(last_rows))


def curves_of(result: Refinement, log: Log, model: Model) -> dict[MapChange, CurvePair]:
    """The learning curves of the best changes' KCs: as given, and with all changes made."""
    changes = result.changes[:_MOST_CURVES]
    refined = result.original.changed(result.changes, may_empty=True)
    before = _curves(log, {change: change.kcs for change in changes})
    becomes = {change: heirs(change.kcs, refined.renamed) for change in changes}
    after = _curves(log.mapped(with_mapping(model, refined)), becomes) if changes else {}
    return {change: {"before": before[change], "after": after[change]} for change in changes}


def _curves(log: Log, kcs: Mapping[MapChange, Sequence[str]]) -> dict[MapChange, list[Any]]:
    rows = log.kcs.where(set().union(*kcs.values()).intersection)
    found = {curve["kc"]: curve for curve in curves(log.take(rows)).by_kc} if rows.any() else {}
    return {change: [found[kc] for kc in names if kc in found] for change, names in kcs.items()}
