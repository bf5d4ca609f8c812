"""DataShop's student-step and transaction exports, and the KDD Cup's files."""

import re
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from ckt_adapters.readers.header import REPEAT, has
from ckt_adapters.readers.tabular import Format
from ckt_engine.log import Coded, Rows
from ckt_engine.log.rows import BY_TUTOR, DUPLICATE, FIRST, NO_STEP, UNGRADED, WHOLE_RUN, WRONG
from ckt_engine.numeric.arrays import first_alike

_LEVEL = re.compile(rf"level[ _]?\((.+)\){REPEAT}", re.IGNORECASE)

_SHARED = {
    "student": ["anon_student_id", "actual_student_id student_id student"],
    "kcs": ["kcs kc"],
    "unit": ["problem_hierarchy"],
    "problem": ["problem_name"],
    "view": ["problem_view"],
    "step": ["step_name"],
    "sample": ["sample sample_name"],
}
_STEPS = {
    **_SHARED,
    "correct": ["first_attempt", "correct_first_attempt"],
    # Rows come in order of the first correct attempt, and it is the first attempt that counts.
    "time": ["first_transaction_time", "step_start_time", "step_end_time"],
    "other_time": ["step_start_time", "step_end_time"],
    "duration": ["step_duration_sec"],
}
_TRANSACTIONS = {
    **_SHARED,
    "correct": ["outcome"],
    "time": ["time"],
    "duration": ["duration_sec"],
    "subtype": ["student_response_subtype"],
}


def datashop_format(header: Sequence[str]) -> Format | None:
    if not has(header, "anon_student_id actual_student_id", "problem_name"):
        return None
    levels = {
        at: found[1].title() if title.isupper() or title.islower() else found[1]
        for at, title in enumerate(header)
        if (found := _LEVEL.fullmatch(title.strip()))
    }
    if has(header, "first_attempt correct_first_attempt"):
        return Format(
            name="DataShop student-step export" if has(header, "first_attempt") else "KDD Cup",
            synonyms=_STEPS,
            text=_text,
            levels=levels,
            extras=("sample",),
            refine=_first_attempts,
        )
    if has(header, "outcome"):
        return Format(
            name="DataShop transaction export",
            synonyms=_TRANSACTIONS,
            text=_text,
            other_outcomes=UNGRADED,  # Tutors may log any word. DataShop takes it as unknown.
            blank_view=WHOLE_RUN,
            levels=levels,
            extras=("sample", "subtype"),
            refine=_students_own_work,
        )
    return None


def _text(cell: str) -> str:
    name = cell.strip()
    return "" if name == "." else name


def _first_attempts(rows: Rows, extras: Mapping[str, Coded[str]]) -> Rows:
    stated = attrs.evolve(rows, attempt=np.full(len(rows), FIRST, np.int8))
    return _students_own_work(stated, extras)


def _students_own_work(rows: Rows, extras: Mapping[str, Coded[str]]) -> Rows:
    outcome = rows.outcome.copy()
    if any(rows.step.values):
        outcome[rows.step.where(lambda step: not step) & (outcome >= WRONG)] = NO_STEP
    if "subtype" in extras:
        outcome[extras["subtype"].where(lambda kind: kind.lower() == "tutor-performed")] = BY_TUTOR
    rows = attrs.evolve(rows, outcome=outcome)
    if "sample" not in extras or len(extras["sample"].values) < 2:
        return rows
    # Samples overlap. Rows that are alike within one sample are separate actions, and stay.
    optional = (column for column in (rows.view, rows.time) if column is not None)
    first = first_alike(rows.student.codes, rows.problem.codes, rows.step.codes, *optional)
    sample = extras["sample"].codes
    return rows.without(np.not_equal(sample, sample[first]), DUPLICATE)
