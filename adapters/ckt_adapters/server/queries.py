"""The query parameters that several routes take, and lists cut into pages."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, TypeVar

from fastapi import Query

from ckt_adapters.server.bodies import MAX_BATCH, Id, Name

Item = TypeVar("Item")

PAGE = 100

Lesson = Annotated[Name | None, Query(description="Only its KCs, judged by its thresholds.")]
Time = Annotated[Id | None, Query(description="ISO 8601 or Unix seconds. By default, the present.")]
Limit = Annotated[int, Query(ge=1, le=MAX_BATCH, description="The most items on a page.")]
Position = Annotated[int, Query(ge=0, description="The `next` of the page before.")]


def moment(time: str | None) -> str | float | None:
    """In a query, a number is text too."""
    with suppress(ValueError):
        return None if time is None else float(time)
    return time


def page(items: Sequence[Item], after: int, limit: int) -> tuple[Sequence[Item], str | None]:
    """The items on one page, and where the next begins if there is one."""
    end = after + limit
    return items[after:end], str(end) if end < len(items) else None
