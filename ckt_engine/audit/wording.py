"""An audit's finding in plain words, the same in a terminal, a notebook and a page."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ckt_engine.audit.auditing import Audit


def finding(audit: "Audit") -> str:
    fair = audit.rules["conjunctive"]
    first = (
        f"{fair.unnecessary:,} of {counted(audit.problems, 'problem')} served "
        f"({_share_and_time(fair.unnecessary / audit.problems, fair.seconds)}) "
        "went to skills that the student had already mastered."
    )
    if not audit.multi_kc_steps:
        return f"{first} No step needs two KCs, so the two rules cannot differ on this log."
    if not audit.blame_caused:
        return f"{first} Equal blame caused none{' of them' if fair.unnecessary else ''}."
    caused = _share_and_time(
        audit.blame_caused / audit.problems, audit.blame_caused_seconds, " of all"
    )
    if audit.blame_caused == fair.unnecessary:
        return f"{first} Equal blame accounts for all of them."
    return f"{first} Equal blame accounts for {audit.blame_caused:,} of them ({caused})."


def caution(audit: "Audit") -> str | None:
    """A warning where students often failed what the model says that they had mastered."""
    successes = {
        "the needless problems": audit.rules["conjunctive"].success,
        "the problems due to equal blame": audit.blame_caused_success,
    }
    for problems, success in successes.items():
        if success is not None and success < 0.8:
            return (
                f"On {problems}, more than one first attempt in five was wrong. The model may be "
                "granting mastery too early: check it before you cut this practice."
            )
    return None


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def _share_and_time(share: float, seconds: float | None, of: str = "") -> str:
    return percent(share) + of + (f", {duration(seconds)}" if seconds else "")
