"""What the service takes and gives. These classes are also its OpenAPI schema."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from ckt_engine.live.validation import MAX_KCS_PER_STEP

MAX_ID = 256
"""Characters in the id of a student, an event or a view."""

MAX_NAME = 1024
"""Characters in the name of a problem, step, unit, KC or lesson."""

MAX_BATCH = 1000

Id = Annotated[str, Field(min_length=1, max_length=MAX_ID)]
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME)]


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


class Observation(Step):
    correct: bool
    event_id: Id | None = Field(None, description="The same id again returns the first result.")
    view: Id | Annotated[int, Field(ge=-(2**63), lt=2**64)] | None = Field(
        None, description="Names the serving. Later attempts at a step in it are retries."
    )
    time: Id | float | None = Field(
        None, description="ISO 8601 or Unix seconds. By default, the time of arrival."
    )


class StudentObservation(Observation):
    student: Id
    event_id: Id


class Batch(_Body):
    observations: list[StudentObservation] = Field(max_length=MAX_BATCH)


class Selection(_Body):
    candidates: list[Name] | None = Field(None, fail_fast=True)
    lesson: Name | None = None
    repeats: bool | None = None


class Retraction(_Body):
    event_id: Id


class Regrade(Retraction):
    correct: bool


class Update(BaseModel):
    before: dict[str, float]
    after: dict[str, float]
    at_fault: dict[str, float] = Field(description="After an error, each KC's chance of fault.")
    serving: int
    retry: bool


class Updates(BaseModel):
    updates: list[Update]


class Mastery(BaseModel):
    mastery: dict[str, float]
    mastered: list[str]


class Decision(BaseModel):
    problem: str | None
    status: Literal["selected", "mastered", "exhausted", "blocked", "declined"]
    reason: str
    kcs: list[str]


class Prediction(BaseModel):
    predicted: float = Field(description="The chance of a right first attempt.")


class Erasure(BaseModel):
    erased: bool = Field(description="Whether anything was stored.")


class Health(BaseModel):
    status: Literal["ok"]
    fingerprint: str = Field(description="Of the model and rule being served.")


class Failure(BaseModel):
    detail: str
