"""Features of steps, by which a split can be explained."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from ckt_engine.errors import InputError, UnknownIdError, listed, shown
from ckt_engine.log import Coded
from ckt_engine.mapping import StepMap
from ckt_engine.numeric.arrays import Codes, Flags, Floats, pairs
from ckt_engine.remap.step_log import StepLog

Factors: TypeAlias = Mapping[str, Mapping[str, str]]
"""{factor: {item: value}}. An item may lack a value."""

MAX_FACTORS = 500
_MOST_VALUES = 30  # Of one factor within one KC: the commonest, or evenly spread numbers.
_CUSTOM_FIELD = re.compile(r"CF ?\((?:Factor )?(.+)\)", re.IGNORECASE)


class Question(NamedTuple):
    """What is asked of a factor. `yes` has the answer for each of a KC's steps."""

    factor: str
    if_yes: str
    if_no: str
    yes: Flags


def factors_of(
    data: StepLog, given: Factors, mapping: StepMap
) -> tuple[dict[str, Coded[str]], list[str]]:
    """Each factor's value for each step, and the log's tags that vary within a step."""
    if len(given) > MAX_FACTORS:
        raise InputError(f"the limit is {MAX_FACTORS} factors, not {len(given):,}")
    columns, varying = {}, []
    for tag, column in data.log.tags.items():
        name = found[1] if (found := _CUSTOM_FIELD.fullmatch(tag)) else tag
        filled = column.where(bool)
        step, value, _ = pairs(data.number[filled], column.codes[filled])
        if len(set(step.tolist())) < len(step):
            varying.append(name)
        else:
            by_step = dict(zip(step.tolist(), Coded(value, column.values).tolist(), strict=True))
            columns[name] = Coded.of(by_step.get(at, "") for at in range(len(data.steps)))
    for name, values in given.items():
        if strays := [item for item in values if item not in mapping.steps]:
            raise UnknownIdError(
                f"the factor {shown(name)} names {listed(strays)}, which the mapping does not "
                f"have: its items are such as {listed(mapping.items, 3)}"
            )
        # A data frame has None or NaN for a missing value, and numbers for numbers.
        cells = (values.get(step.item) for step in data.steps)
        columns[name] = Coded.of("" if x is None or x != x else str(x) for x in cells)
    return columns, varying


def questions(factors: Mapping[str, Coded[str]], steps: Codes) -> Iterator[Question]:
    """The ways in which one factor divides these steps: by one value, or at one number."""
    for name, whole in factors.items():
        column = Coded(codes := whole.codes[steps], whole.values)
        counts = np.bincount(codes)
        used = [at for at in np.argsort(-counts, kind="stable").tolist() if counts[at]]
        values = [column.values[at] for at in used]
        if len(used) == 2 and all(values):
            if_no, if_yes = (f"{name} = {value}" for value in values)
            yield Question(name, if_yes, if_no, codes == used[1])
        elif (numbers := _numbers(column, used)) is not None:
            bounds = np.unique(numbers[np.isfinite(numbers)])[:-1]
            for bound in bounds[:: len(bounds) // _MOST_VALUES + 1].tolist():
                yield Question(name, f"{name} > {bound:g}", f"{name} <= {bound:g}", numbers > bound)
        elif len(used) > 1:
            for at, value in zip(used[:_MOST_VALUES], values, strict=False):
                if value:
                    yield Question(name, f"{name} = {value}", f"{name} != {value}", codes == at)


def _numbers(column: Coded[str], used: Sequence[int]) -> Floats | None:
    """Each step's value as a number, or NaN if it has none, where all values are numbers."""
    numbers = np.full(len(column.values), np.nan)
    try:
        numbers[used] = [float(column.values[at] or "nan") for at in used]
    except ValueError:
        return None
    return numbers[column.codes] if np.isfinite(numbers).sum() > 1 else None
