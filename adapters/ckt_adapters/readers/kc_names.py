"""What names show of mistakes: several KCs joined into one, or a name spelt in two ways."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from ckt_engine.errors import LogError, shown
from ckt_engine.live.validation import MAX_KCS_PER_STEP

_NEVER_IN_NAMES = ";|~"


class Joined(NamedTuple):
    """A mark that seems to join KCs, a name that shows it, and how sure that is."""

    mark: str
    example: str
    certainty: Literal["sure", "likely", "possible"]

    @property
    def advice(self) -> str:
        return (
            f"{shown(self.example)} looks like several KCs joined together; if so, pass "
            f"--kc-separator {self.mark!r}"
        )

    def check(self, source: str) -> None:
        if self.certainty == "likely":
            raise LogError(f"{source}: {self.advice}, and if it is one KC, --kc-separator '~~'")

    def split(self, kcs: tuple[str, ...]) -> tuple[str, ...]:
        names = sorted({part for name in kcs for part in _parts(name, self.mark)})
        if len(names) > MAX_KCS_PER_STEP:
            raise LogError(f"{shown(kcs[0])}: a step may have at most {MAX_KCS_PER_STEP} KCs")
        return tuple(names)


def joined(sets: Collection[tuple[str, ...]]) -> Joined | None:
    """What seems to join KCs, where each step has but one."""
    if any(len(kcs) > 1 for kcs in sets):
        return None
    names = {name for kcs in sets for name in kcs}
    found = (_joined_by(mark, names) for mark in _NEVER_IN_NAMES + ",_+/ ")
    return next(filter(None, found), None)


def _joined_by(mark: str, names: set[str]) -> Joined | None:
    split = {name: _parts(name, mark) for name in sorted(names) if mark in name}
    split = {name: parts for name, parts in split.items() if len(parts) > 1}
    if not split:
        return None
    sets = Counter(split.values())
    composed = [name for name, parts in split.items() if parts <= names or sets[parts] > 1]
    numeric = all(part.isdigit() for parts in sets for part in parts)
    example = (composed or list(split))[0]
    if mark == " " and numeric:
        return Joined(mark, example, "sure")
    if mark in _NEVER_IN_NAMES:
        # Cognitive Tutor's names hold semicolons, within brackets.
        bracketed = any(re.search(r"[\[({].*" + re.escape(mark), name[:200]) for name in split)
        if (composed or numeric) and not bracketed:
            return Joined(mark, example, "sure")
        uses = Counter(part for name in names for part in _parts(name, mark))
        if not bracketed and max(uses.values()) > 1:
            return Joined(mark, example, "likely")
    if (composed or numeric) if mark == "," else (composed and numeric):
        return Joined(mark, example, "likely")
    return Joined(mark, example, "possible") if composed else None


def _parts(name: str, mark: str) -> frozenset[str]:
    return frozenset(filter(None, map(str.strip, name.split(mark))))


def near_twins(names: Collection[str], kind: str) -> Iterator[str]:
    """A note for each name that differs from another only in case, spacing or a full stop."""
    plain = unicodedata.normalize("NFKC", "\0".join(name.replace("\0", "") for name in names))
    plain = re.sub(r"[\s\u00ad\u200b-\u200d\u2060\ufeff]+|\.(?=\0|\Z)", "", plain.casefold())
    first: dict[str, str] = {}
    for name, spelling in sorted(zip(names, plain.split("\0"), strict=False)):
        if first.setdefault(spelling, name) != name:
            both = f"{shown(first[spelling])} and {shown(name)}"
            yield f"{both} count as two {kind}; if they are one, spell them alike"
