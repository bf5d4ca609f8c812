"""Writing to a student whom other workers may be changing too."""

import logging
from collections.abc import Iterator

from ckt_engine.errors import StoreUnavailableError, shown

MAX_ATTEMPTS = 500
"""How often a write is tried while other processes keep changing the same student.

Each round has a winner, so among n busy processes a write takes about n tries, and some far more.
"""

logger = logging.getLogger("ckt_engine")


def lost_race(student: str, tries: int) -> int:
    """Count one more try that another writer overtook, and raise if it was the last."""
    logger.debug("Contention: try %d of a write lost to another writer", tries + 1)
    if tries + 1 == MAX_ATTEMPTS:
        raise StoreUnavailableError(
            f"student {shown(student)} was changed by others {MAX_ATTEMPTS} times in a row; "
            "nothing was stored, so try again"
        )
    return tries + 1


def attempts(student: str) -> Iterator[int]:
    """Loop over this, and leave the loop once a write succeeds. It raises if none does."""
    tries = 0
    while True:
        yield tries
        tries = lost_race(student, tries)
