"""The kinds of table that hold a log. Each says only how it differs from the plain log."""

import re
from collections.abc import Callable, Mapping, Sequence

import attrs

from ckt_adapters.readers import header, values
from ckt_adapters.readers.reading import ReadOptions
from ckt_adapters.readers.tables import Table
from ckt_adapters.readers.tables.headerless import SEQUENCES
from ckt_adapters.writers import LOG_COLUMNS, META, unguarded
from ckt_engine import Model
from ckt_engine.errors import LogError
from ckt_engine.log import Coded, ProblemName, Rows
from ckt_engine.log.rows import (
    BY_TUTOR,
    DUPLICATE,
    FIRST,
    NO_STEP,
    NO_VIEW,
    UNGRADED,
    WHOLE_RUN,
    WRONG,
)
from ckt_engine.numeric.arrays import first_alike

SYNONYMS = {
    "student": [
        "student student_id user user_id learner learner_id anon_student_id pupil pupil_id",
        "uid uuid sid stu_id username student_name learner_name actor subject_id participant "
        "participant_id",
    ],
    "correct": [
        "correct is_correct correctness outcome answered_correctly correct_first_attempt",
        "success score result discrete_score",
    ],
    "kcs": [
        "kcs kc kc_id kc_ids kc_name kc_names skill skills skill_id skill_ids skill_name "
        "skill_names knowledge_component knowledge_components",
        "concept concepts concept_id concept_ids",
    ],
    "problem": [
        "problem problem_id problem_name",
        "item item_id question question_id exercise exercise_id task task_id",
        "qid content_id",
    ],
    "step": ["step step_id step_name"],
    "view": ["view view_id problem_view"],
    "attempt": ["attempt attempt_number attempt_no attempt_num attempt_at_step"],
    "unit": ["unit unit_id unit_name problem_hierarchy"],
    "time": [
        "time timestamp datetime",
        "answered_at submitted_at event_time ts time_ms timestamp_ms unix_time",
        "created_at start_time",
    ],
    "date": ["date"],
    "order": ["order order_id", "sequence_number seq"],
    "event_id": ["event_id"],
    "learn": ["learn"],
    "maximum": ["max_score", "score_max", "max_points", "points_possible", "max_grade", "out_of"],
}


@attrs.frozen(kw_only=True)
class Format:
    """A kind of table.

    Attributes:
        signature: A header of this format has a name from each of these groups.
        synonyms: The columns of each role. Beyond those that a user can name there are `duration`,
            `other_time` (for rows that have no time), `sample` and `subtype`.
        exact: Whether the format says all there is to know: its other columns are not searched
            for meanings, and its rows are not searched for habits.
        typed: Whether people may have edited it, so that #N/A is a spreadsheet's error.
        text: The name in a cell, if not as the table has it.
        kcs: The KCs in some cells, given their separator and `text`.
        other_outcomes: What an unknown outcome counts as. By default it is an error.
        attempt: The meaning of a cell of the `attempt` column.
        blank_attempt, blank_view: What holds where the table has no such column, or no view.
        time_unit: Of times that are counted from the student's first.
        datashop: Whether `Level (...)` columns make up the unit, and rows without a step are no
            answers.
    """

    name: str
    signature: Sequence[str] = ()
    synonyms: header.Synonyms = SYNONYMS
    exact: bool = False
    typed: bool = True
    text: Callable[[str], str] | None = None
    kcs: Callable[[Sequence[str], str | None, Callable[[str], str]], tuple[str, ...]] = values.kcs
    other_outcomes: int | None = None
    attempt: Callable[[str], float] = values.attempt
    blank_attempt: int | None = None
    blank_view: int = NO_VIEW
    time_unit: str | None = None
    datashop: bool = False

    def using(self, **synonyms: list[str]) -> "Format":
        return attrs.evolve(self, synonyms={**self.synonyms, **synonyms})


def datashop_text(cell: str) -> str:
    return "" if (name := cell.strip()) == "." else name


def _assistments_text(cell: str) -> str:
    """A file that went through pandas has ids such as `1.0`."""
    name = unguarded(cell)
    return name[:-2] if re.fullmatch(r"\d+\.0", name) else name


def _assistments_skills(
    cells: Sequence[str], separator: str | None, text: Callable[[str], str]
) -> tuple[str, ...]:
    present = [cell.strip() for cell in cells if cell.strip() not in ("NA", "NULL", "noskill")]
    collapsed = all(re.fullmatch(r"\d+(_\d+)++", cell) for cell in present)
    return values.kcs(present, "_" if collapsed else separator, text)


PLAIN = Format(name="plain log")

_DATASHOP = Format(
    name="DataShop",
    synonyms={
        "student": ["anon_student_id", "actual_student_id student_id student"],
        "kcs": ["kcs kc"],
        "unit": ["problem_hierarchy"],
        "problem": ["problem_name"],
        "view": ["problem_view"],
        "step": ["step_name"],
        "sample": ["sample sample_name"],
    },
    exact=True,
    text=datashop_text,
    datashop=True,
)
_DATASHOP_KEYS = "anon_student_id actual_student_id", "problem_name"
_STEPS = attrs.evolve(_DATASHOP, blank_attempt=FIRST).using(
    correct=["first_attempt", "correct_first_attempt"],
    # Rows come in order of the first correct attempt, and it is the first attempt that counts.
    time=["first_transaction_time", "step_start_time", "step_end_time"],
    other_time=["step_start_time", "step_end_time"],
    duration=["step_duration_sec"],
)
_ASSISTMENTS = Format(name="ASSISTments", text=_assistments_text, kcs=_assistments_skills).using(
    student=["user_id", "student_id", "itest_id"],
    correct=["correct"],
    kcs=["skill_id", *SYNONYMS["kcs"]],
    original=["original"],
)
_BY_ORDER_ID = _ASSISTMENTS.using(order=["order_id"], event_id=["event_id", "order_id"])

FORMATS = (
    attrs.evolve(
        _STEPS, name="DataShop student-step export", signature=[*_DATASHOP_KEYS, "first_attempt"]
    ),
    attrs.evolve(_STEPS, name="KDD Cup", signature=[*_DATASHOP_KEYS, "correct_first_attempt"]),
    attrs.evolve(
        _DATASHOP,
        name="DataShop transaction export",
        signature=[*_DATASHOP_KEYS, "outcome"],
        other_outcomes=UNGRADED,  # Tutors may log any word. DataShop takes it as unknown.
        attempt=values.attempt_if_any,
        blank_view=WHOLE_RUN,
    ).using(
        correct=["outcome"],
        time=["time"],
        duration=["duration_sec"],
        attempt=["attempt_at_step"],
        subtype=["student_response_subtype"],
    ),
    attrs.evolve(
        _BY_ORDER_ID, signature=["order_id", "user_id", "correct", "original"], exact=True
    ),
    # pyBKT has taken these names for its own, so other logs use them too.
    attrs.evolve(_BY_ORDER_ID, signature=["order_id", "user_id", "correct", "skill_id skill_name"]),
    attrs.evolve(
        _ASSISTMENTS,
        name="ASSISTments 2012",
        signature=["problem_log_id", "user_id", "correct", "original"],
        exact=True,
    ).using(time=["start_time", "end_time"], event_id=["problem_log_id"]),
    attrs.evolve(
        _ASSISTMENTS,
        name="ASSISTments 2015",
        signature=["user_id", "log_id", "sequence_id", "correct"],
    ).using(kcs=["skill_id", *SYNONYMS["kcs"], "sequence_id"], order=["log_id"]),
    attrs.evolve(
        _ASSISTMENTS,
        name="ASSISTments 2017",  # A row for each action, hints included.
        signature=["student_id itest_id", "correct", "original", "scaffold", "attempt_count"],
        exact=True,
        attempt=values.attempt_if_any,
    ).using(time=["start_time", "end_time"], attempt=["attempt_count"]),
    Format(name="Riiid", signature=["user_id", "timestamp", "answered_correctly"], time_unit="ms"),
)

_NOT_LOGS: Mapping[tuple[str, ...], str] = {
    ("step_id", "max_problem_view"): "DataShop's export of a KC model, which holds no answers; "
    "export by student-step or by transaction",
    ("uid", "responses", "concepts questions"): "pyKT's sequences, which are not read; "
    "give the log that they were made from",
    ("solving_id", "user_answer"): "EdNet's KT1, which does not say what was right; "
    "add the student, and the outcome and tags from its questions.csv",
    ("n_correct", "n_incorrect"): "a quiz export from Canvas, with a column for each question; "
    "`ckt refine FILE --q Q-MATRIX` reads it",
    ("surname last_name", "time_taken duration"): "a quiz export from Moodle, with a column for "
    "each question; `ckt refine FILE --q Q-MATRIX` reads it",
    ("event_context", "event_name"): "Moodle's activity log, which holds no outcomes; "
    "export xAPI statements or a quiz's grades",
    ("event_source", "event_type"): "a tracking log of Open edX, which is not read; "
    "have its event routing turn it into xAPI statements",
}


def format_of(table: Table, options: ReadOptions) -> Format:
    if table.layout.get("arrangement") == SEQUENCES:
        return Format(name=SEQUENCES, exact=True)
    if _is_our_export(table.header):
        return attrs.evolve(PLAIN, exact=True, typed=False)
    found = next((form for form in FORMATS if header.has(table.header, *form.signature)), PLAIN)
    if found is PLAIN and likeness(table.header, options) < 1:
        for signature, kind in _NOT_LOGS.items():
            if header.has(table.header, *signature):
                raise LogError(f"{table.source}: this is {kind}")
    # Names are missing more often than ids, and the collapsed release keeps only one of them.
    if "original" in found.synonyms and header.key(options.kc_model or "") == "skillname":
        return found.using(kcs=["skill_name", "skill"])
    return found


def likeness(cells: Sequence[str], options: ReadOptions) -> float:
    """1 for a log's header, and a half if it lacks the outcome, so that the error can name that."""
    student, outcome = (
        header.key(options.columns.get(role) or "") or " ".join(SYNONYMS[role])
        for role in ("student", "correct")
    )
    if len(cells) < 2:
        return 0
    if header.has(cells, student, outcome) or any(header.has(cells, *f.signature) for f in FORMATS):
        return 1
    return header.has(cells, student) / 2


def _is_our_export(titles: Sequence[str]) -> bool:
    own = [title for title in titles if not title.startswith(META)]
    in_our_order = own == [title for title in LOG_COLUMNS if title in own]
    return in_our_order and {"view", "step", "order"} <= set(own)


def datashop_levels(titles: Sequence[str]) -> dict[int, str]:
    """The columns that make up the unit, each with its label as the other exports spell it.

    This export gives every label a capital. OLI's, which start with `sequence`, have none.
    """
    labels = {
        at: (found[1] or found[2]).title()
        if title.isupper() or title.islower()
        else found[1] or found[2]
        for at, title in enumerate(titles)
        if (found := re.fullmatch(rf"(?i)level{header.BRACKETED}", title.strip()))
    }
    from_oli = "Sequence" in labels.values()
    return {at: label.lower() if from_oli else label for at, label in labels.items()}


def spelt_as_in(model: Model | None, rows: Rows) -> Rows:
    """The rows with each unit in the model's capitals, since DataShop's exports differ in those."""
    if model is None or not model.problems:
        return rows
    listed = {problem.lower(): problem for problem in model.problems}

    def respelt(problem: ProblemName) -> ProblemName:
        if problem.unit is None or problem.id in model.problems:
            return problem
        theirs = listed.get(problem.id.lower(), problem.id)
        other = problem._replace(unit=theirs[: len(problem.unit)])
        return other if other.id == theirs else problem

    return attrs.evolve(rows, problem=rows.problem.map(respelt))


def datashop_answers(rows: Rows, sample: Coded[str], subtype: Coded[str]) -> Rows:
    """The rows, with those that are no student's answer to a step marked, and each only once."""
    outcome = rows.outcome.copy()
    if any(rows.step.values):
        outcome[rows.step.where(lambda step: not step) & (outcome >= WRONG)] = NO_STEP
    outcome[subtype.where(lambda kind: kind.lower() == "tutor-performed")] = BY_TUTOR
    rows = attrs.evolve(rows, outcome=outcome)
    if len(sample.values) < 2:
        return rows
    # Samples overlap. Rows that are alike within one sample are separate actions, and stay.
    optional = (column for column in (rows.view, rows.time) if column is not None)
    first = first_alike(rows.student.codes, rows.problem.codes, rows.step.codes, *optional)
    return rows.without(sample.codes != sample.codes[first], DUPLICATE)
