"""What the service takes, and then what it gives. These classes are also its OpenAPI schema."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from ckt_engine.events import Kind
from ckt_engine.selection import Status
from ckt_engine.sequencing import LessonStatus
from ckt_engine.validation import MAX_KCS_PER_STEP

MAX_ID = 256  # Characters in the id of a student, an event or a view.
MAX_NAME = 1024  # Characters in the name of a problem, step, unit, KC or lesson.
MAX_BATCH = 1000  # Answers in a batch, students in an overview, and items on a page.

Id = Annotated[str, Field(min_length=1, max_length=MAX_ID)]
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME)]
Moment = Annotated[float | Id, Field(union_mode="left_to_right")]  # In a query, a number is text.
EventId = Annotated[Id | None, Field(description="The same id again returns the first result.")]
Names = Annotated[list[str], AfterValidator(sorted)]
Tag = str | bool | int | float | None


class _Body(BaseModel):
    # A misspelt event_id must not pass for none, nor "false" for an outcome.
    model_config = ConfigDict(strict=True, extra="forbid")


class Timed(_Body):
    time: Moment | None = Field(None, description="ISO 8601 or Unix seconds. By default, now.")


class Step(Timed):
    problem: Name
    step: Name
    unit: Name | None = None
    kcs: list[Name] | None = Field(
        None, max_length=MAX_KCS_PER_STEP, description="For a step that the model does not map."
    )


class _Outcome(_Body):
    correct: bool | None = None
    score: float | None = Field(None, description="From 0 to 1, in place of `correct`.")


class Observation(_Outcome, Step):
    event_id: EventId = None
    view: Id | Annotated[int, Field(ge=-(2**63), lt=2**64)] | None = Field(
        None, description="Names the serving, as a decision does. A step counts once in each."
    )
    learn: bool = Field(True, description="False for a placement test, which is no practice.")
    meta: dict[str, Tag] | None = Field(None, description="Your own tags, kept for exports.")


class StudentObservation(Observation):
    student: Id
    event_id: Id


class Batch(_Body):
    observations: list[StudentObservation] = Field(max_length=MAX_BATCH)


class Selection(Timed):
    candidates: list[Name] | None = Field(None, fail_fast=True)
    lesson: Name | None = None
    lessons: list[Name] | None = Field(None, fail_fast=True, description="To take in order.")
    selector: Name | None = Field(None, description="A built-in one, or one that was allowed.")
    repeats: bool | None = None
    resume: bool = Field(False, description="First return to a problem left half done.")
    review: bool = Field(False, description="First serve the most overdue KC.")
    persist: bool = Field(False, description="Serve a stuck KC even while it should rest.")
    placement: bool = Field(False, description="Ask a placement test, until it is `placed`.")
    limit: int = Field(25, description="The most problems in that test.")


class Retraction(_Body):
    event_id: Id


class Regrade(_Outcome, Retraction):
    pass


class _Override(Timed):
    event_id: EventId = None
    reason: str | None = None


class Assignment(_Override):
    kc: Name
    mastered: bool | None = None
    known: float | None = Field(None, description="From 0 to 1, in place of `mastered`.")


class Reset(_Override):
    kcs: list[Name] | None = Field(fail_fast=True, description="Null resets all.")


class Roster(Timed):
    students: list[Id] = Field(max_length=MAX_BATCH)
    lesson: Name | None = None


class _Reply(BaseModel):
    # Most are filled from the engine's records of the same name.
    model_config = ConfigDict(from_attributes=True)


class Update(_Reply):
    before: dict[str, float]
    after: dict[str, float]
    at_fault: dict[str, float] = Field(description="After an error, each KC's chance of fault.")
    serving: int
    retry: bool
    status: Literal["counted", "retry", "redelivered", "erased"]


class Updates(_Reply):
    updates: list[Update]


class Mastery(_Reply):
    mastery: dict[str, float]
    mastered: Names


class Decision(_Reply):
    problem: str | None
    status: Status
    reason: str
    kcs: Names
    view: str | None = Field(description="Send it with each answer to the problem.")
    steps: list[str] = Field(description="Those still to be answered.")
    stuck: Names = Field(description="The KCs in hand on which the student may need a teacher.")
    lesson: str | None


class Prediction(_Reply):
    predicted: float = Field(description="The chance of a right first attempt.")


class Skippable(_Reply):
    skippable: bool


class LessonStatuses(_Reply):
    lessons: dict[str, LessonStatus]


class Standing(_Reply):
    known: float
    threshold: float
    mastered: bool
    attempts: int
    stuck: bool
    due: bool
    expected: float = Field(description="The chance of a right answer to a typical new problem.")
    progress: float = Field(description="From 0 to 1, for a bar. It is 1 exactly when mastered.")
    due_at: float | None = Field(description="In Unix seconds.")


class Progress(_Reply):
    progress: dict[str, Standing]


class Overview(_Reply):
    overview: dict[str, dict[str, Standing]] = Field(description="By student, then by KC.")


class Change(_Reply):
    kc: str
    time: float | None
    before: float
    after: float
    kind: Kind
    problem: str | None
    step: str | None
    correct: bool | None
    score: float | None
    event_id: str | None
    reason: str | None


class Answer(_Reply):
    """An answer as it arrived."""

    problem: str
    step: str
    unit: str | None
    kcs: list[str]
    correct: bool
    score: float
    event_id: str | None
    view: str | None
    time: float | None
    learn: bool
    meta: dict[str, Tag] | None
    amendment: str | None = Field(description="Whether it was retracted or regraded since.")


class Lesson(_Reply):
    lesson: str
    thresholds: dict[str, float]
    problems: list[str]
    repeats: bool


class _Page(_Reply):
    next: str | None = Field(description="Send it as `after` for the next page. Null at the end.")


class History(_Page):
    history: list[Change]


class Answers(_Page):
    answers: list[Answer]


class Students(_Page):
    students: list[str]


class Lessons(_Page):
    lessons: list[Lesson]


class Erasure(_Reply):
    erased: bool = Field(description="Whether anything was stored.")


class Health(_Reply):
    status: Literal["ok"]
    fingerprint: str = Field(description="Of the model and rule being served.")


class Failure(_Reply):
    detail: str
