"""What the service gives. Most of these are filled from the engine's records of the same name."""

from typing import Annotated, Literal

from pydantic import AfterValidator, AliasChoices, BaseModel, ConfigDict, Field

from ckt_adapters.server.bodies import Tag
from ckt_engine.events import Kind
from ckt_engine.selection import Status

Names = Annotated[list[str], AfterValidator(sorted)]


class _Reply(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class Update(_Reply):
    before: dict[str, float]
    after: dict[str, float]
    at_fault: dict[str, float] = Field(description="After an error, each KC's chance of fault.")
    serving: int
    retry: bool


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


class Prediction(_Reply):
    predicted: float = Field(description="The chance of a right first attempt.")


class Standing(_Reply):
    known: float
    threshold: float
    mastered: bool
    attempts: int
    stuck: bool
    due: bool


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
    score: float = Field(validation_alias=AliasChoices("credit", "score"))
    event_id: str | None
    view: str | None
    time: float | None
    learn: bool
    meta: dict[str, Tag] | None
    amendment: str | None = Field(None, description="Whether it was retracted or regraded since.")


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
