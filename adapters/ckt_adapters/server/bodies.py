"""What the service takes. These classes, and the replies, are also its OpenAPI schema."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from ckt_engine.validation import MAX_KCS_PER_STEP

MAX_ID = 256
"""Characters in the id of a student, an event or a view."""

MAX_NAME = 1024
"""Characters in the name of a problem, step, unit, KC or lesson."""

MAX_BATCH = 1000
"""Answers in a batch, students in an overview, and items on a page."""

Id = Annotated[str, Field(min_length=1, max_length=MAX_ID)]
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME)]
Time = Annotated[
    Id | float | None, Field(description="ISO 8601 or Unix seconds. By default, the present.")
]
EventId = Annotated[Id | None, Field(description="The same id again returns the first result.")]
Tag = str | bool | int | float | None


class _Body(BaseModel):
    # A misspelt event_id must not pass for none, nor "false" for an outcome.
    model_config = ConfigDict(strict=True, extra="forbid")


class Step(_Body):
    problem: Name
    step: Name
    unit: Name | None = None
    kcs: list[Name] | None = Field(
        None, max_length=MAX_KCS_PER_STEP, description="For a step that the model does not map."
    )
    time: Time = None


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


class Selection(_Body):
    candidates: list[Name] | None = Field(None, fail_fast=True)
    lesson: Name | None = None
    selector: Name | None = Field(None, description="A built-in one, or one that was allowed.")
    repeats: bool | None = None
    resume: bool = Field(False, description="First return to a problem left half done.")
    review: bool = Field(False, description="First serve the most overdue KC.")
    time: Time = None


class Retraction(_Body):
    event_id: Id


class Regrade(_Outcome, Retraction):
    pass


class _Override(_Body):
    event_id: EventId = None
    reason: str | None = None
    time: Time = None


class Assignment(_Override):
    kc: Name
    mastered: bool | None = None
    known: float | None = Field(None, description="From 0 to 1, in place of `mastered`.")


class Reset(_Override):
    kcs: list[Name] | None = Field(fail_fast=True, description="Null resets all.")


class Roster(_Body):
    students: list[Id] = Field(max_length=MAX_BATCH)
    lesson: Name | None = None
    time: Time = None
