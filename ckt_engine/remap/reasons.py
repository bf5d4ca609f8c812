"""What the answers show about a change, in students' success rates."""

from collections.abc import Sequence

import numpy as np

from ckt_engine.numeric.arrays import Codes, Flags
from ckt_engine.replay import Replay

UNEXPLAINED = "The split is unexplained: look at the steps on each side, and name them."
PARTLY_EXPLAINED = "No factor explains some of the sides: look at their steps, and name them."


def for_edit(traced: Replay, rows: Codes, kc: str) -> str | None:
    """`traced` is under the given mapping, and `rows` has the step's answers."""
    code = np.full(len(rows), traced.entries.code[kc])
    known = traced.kc_at(code, rows).known
    low = known < np.median(known)
    low = low if low.any() else known == known.min()
    if low.all():
        return None
    return (
        "Students who knew this KC least were right here {}, and the others {}. "
        "The given mapping expects {} and {}."
    ).format(*_rates(traced, rows[low], rows[~low]))


def for_merge(traced: Replay, kcs: Sequence[str]) -> str | None:
    rows, last = _in_turn(traced, kcs)
    sets = traced.log.kcs
    has = np.array([sets.where(lambda needed, kc=kc: kc in needed) for kc in kcs])  # type: ignore[misc]
    crossing, right = ~(has[:, rows] & has[:, last]).any(axis=0), traced.log.correct[last]
    if not (crossing & right).any() or not (crossing & ~right).any():
        return None
    return (
        "After a right answer on one of these KCs, students were right on the other {}, and after "
        "an error {}. With the KCs apart, the tracer expects {} and {}."
    ).format(*_rates(traced, rows[crossing & right], rows[crossing & ~right]))


def for_split(
    traced: Replay, kc: str, side: Codes, successes: Sequence[float], *, divides: bool
) -> str:
    """`side` numbers each row's side."""
    reason = (
        f"Students were right {min(successes):.0%} of the time on the hardest side, "
        f"and {max(successes):.0%} on the easiest."
    )
    rows, last = _in_turn(traced, [kc])
    failed, same = ~traced.log.correct[last], side[rows] == side[last]
    if divides and (failed & same).any() and (failed & ~same).any():
        reason += (
            " After an error, they were right {} if the next step was on the same side, and {} "
            "if it was on another. With one KC, the tracer expects {} and {}."
        ).format(*_rates(traced, rows[failed & same], rows[failed & ~same]))
    return reason


def _in_turn(traced: Replay, kcs: Sequence[str]) -> tuple[Codes, Codes]:
    """The rows on any of these KCs, each with the same student's last such row before it."""
    rows = np.flatnonzero(traced.log.kcs.where(set(kcs).intersection))
    student = traced.log.student.codes[rows]
    follows: Flags = student[1:] == student[:-1]
    return rows[1:][follows], rows[:-1][follows]


def _rates(traced: Replay, one: Codes, other: Codes) -> list[str]:
    """The success in two sets of rows, and then what the tracer predicted for them."""
    columns = traced.log.correct, traced.predicted
    first, *rest = (f"{column[rows].mean():.0%}" for column in columns for rows in (one, other))
    return [f"{first} of the time", *rest]
