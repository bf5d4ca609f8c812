"""What a column of outcomes means: words, codes or scores."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from ckt_adapters.readers import values
from ckt_adapters.readers.reading import ReadOptions
from ckt_adapters.readers.tables import error_at
from ckt_engine.errors import InputError, shown
from ckt_engine.log import Coded
from ckt_engine.log.rows import RIGHT, UNGRADED, WRONG
from ckt_engine.numeric.arrays import Codes, Flags, Floats
from ckt_engine.validation import PASS_MARK

NO_RESPONSE = -1
"""pyBKT's code, which Riiid has for a lecture."""

_CODE_LIKE = {-1, 0, 1, 2}


class Mark(NamedTuple):
    """A cell's outcome, or else its number, whose meaning depends on the whole column."""

    outcome: int = UNGRADED
    number: float | None = None


def mark(cell: str, options: ReadOptions, otherwise: int | None = None) -> Mark:
    """A word that is not known gives `otherwise`, or else an error."""
    word, number = values.readable(cell).strip().lower(), values.number(cell)
    for codes, outcome in ((options.right, RIGHT), (options.wrong, WRONG)):
        if any(word == code.lower() or values.number(code) == number is not None for code in codes):
            return Mark(outcome)
    if (named := values.outcome_word(word)) is not None:
        return Mark(named)
    if options.right and options.wrong:
        return Mark(UNGRADED)
    if number in (0, 1) and _is_recoded(options):
        raise InputError(f"say what the outcome {number:g} means too, with --right or --wrong")
    if number is not None:
        return Mark(number=number)
    if otherwise is None:
        raise InputError(
            f"cannot read the outcome {shown(cell)}; write 1 or 0, true or false, or correct, "
            "incorrect or hint, or name its meaning with --right CODE or --wrong CODE"
        )
    return Mark(otherwise)


def share(mark: Mark, most: float) -> Mark:
    """Points as a share of their maximum. Any beyond it are a bonus."""
    has_points = mark.number is not None and mark.number > 0 < most
    return Mark(number=min((mark.number or 0) / most, 1)) if has_points else mark


class Graded(NamedTuple):
    """Columns of `Rows`."""

    outcome: Codes
    score: Floats | None
    imperfect: Flags | None


def graded(marks: Coded[Mark], options: ReadOptions, source: str, lines: Codes) -> Graded:
    pass_mark = options.pass_mark
    numbers = {each.number for each in marks.values if each.number is not None}
    scores = np.array([np.nan if each.number is None else each.number for each in marks.values])
    if (
        NO_RESPONSE in numbers
        and not options.as_is
        and _means_no_response(marks, numbers, pass_mark)
    ):
        scores[scores == NO_RESPONSE] = np.nan
    if pass_mark is None and (stray := (scores < 0) | (scores > 1)).any():
        row = int(stray[marks.codes].argmax())
        raise error_at(source, lines[row], not_a_score(scores[marks.codes[row]], numbers))
    passes = scores >= (PASS_MARK if pass_mark is None else pass_mark)
    outcome = np.where(np.isnan(scores), [each.outcome for each in marks.values], passes)
    partial = pass_mark is None and ((scores > 0) & (scores < 1)).any()
    imperfect = passes & (scores < max(numbers, default=0))
    return Graded(
        outcome.astype(np.int8)[marks.codes],
        scores[marks.codes] if partial else None,
        imperfect[marks.codes] if pass_mark is not None and imperfect.any() else None,
    )


def right_or_wrong(cell: str, options: ReadOptions) -> int:
    """One cell of a table that cannot hold partial credit."""
    outcome, number = mark(cell, options)
    are_shares = 0 < (options.pass_mark or PASS_MARK) < 1
    if number is None or (number == NO_RESPONSE and are_shares and not options.as_is):
        return outcome
    if options.pass_mark is not None:
        return int(number >= options.pass_mark or math.isclose(number, options.pass_mark))
    if number not in (0, 1):
        raise InputError(not_a_score(number, [number]))
    return int(number)


def not_a_score(number: float, column: Collection[float]) -> str:
    """Small whole numbers, or one beside 0 and 1, are likelier codes, which a pass mark ruins."""
    if _CODE_LIKE.issuperset(column) or (set(column) == {0, 1, number} and number % 1 == 0):
        return (
            f"the outcome {number:g} looks like a code; say which codes are right and which are "
            "wrong with --right CODE --wrong CODE, and any others count as no answer"
        )
    return (
        f"the score {number:g} is neither 0 nor 1; if more is better, give the lowest score that "
        "counts as right with --pass-mark, and if it is a code, use --right CODE --wrong CODE"
    )


def _is_recoded(options: ReadOptions) -> bool:
    """Whether the codes that are named leave 0 and 1 without their usual meanings."""
    right = set(map(values.number, options.right)) - {None}
    return bool(right and 1 not in right) or 1 in map(values.number, options.wrong)


def _means_no_response(marks: Coded[Mark], numbers: set[float], pass_mark: float | None) -> bool:
    """It does among scores from 0 to 1, unless the column seems to use it in place of 0."""
    others = numbers - {NO_RESPONSE}
    if not all(0 <= number <= 1 for number in others):
        return False
    if others - {1} or Mark(WRONG) in marks.values:
        return True
    return pass_mark is None and marks.where(lambda each: each.number == NO_RESPONSE).sum() < 3
