"""How long jobs report their progress without printing."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[str, int, int | None], None]
"""Called with the stage, the amount done, and the total if it is known."""


def silent(stage: str, done: int, total: int | None) -> None:
    """Report to nobody."""
