"""What names show of mistakes: several KCs joined into one, or a name spelt in two ways."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from ckt_engine.errors import LogError, shown
from ckt_engine.validation import MAX_KCS_PER_STEP

_SELDOM_IN_NAMES = ";|~"
_OFTEN_IN_NAMES = ",_+/ "
_CERTAINTIES = "sure", "likely", "possible"
_BARE_LIST = re.compile(r"\[[^][{};:]*\]")


class Joined(NamedTuple):
    """A mark that seems to join KCs, a name that shows it, and how sure that is."""

    mark: str
    example: str
    certainty: Literal["sure", "likely", "possible"]
    brackets: str = ""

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
        names = sorted(
            {part for name in kcs for part in _parts(name.strip(self.brackets), self.mark)}
        )
        if len(names) > MAX_KCS_PER_STEP:
            raise LogError(f"{shown(kcs[0])}: a step may have at most {MAX_KCS_PER_STEP} KCs")
        return tuple(names)


def joined(sets: Collection[tuple[str, ...]]) -> Joined | None:
    """What seems to join KCs, where each step has but one."""
    if any(len(kcs) > 1 for kcs in sets):
        return None
    names = {name for kcs in sets for name in kcs}
    if all(map(_BARE_LIST.fullmatch, names)) and any("," in name for name in names):
        return Joined(",", min(names), "sure", "[]")  # As Java and Spark print a list.
    found = filter(None, (_joined_by(mark, names) for mark in _SELDOM_IN_NAMES + _OFTEN_IN_NAMES))
    return min(found, key=lambda each: _CERTAINTIES.index(each.certainty), default=None)


def _joined_by(mark: str, names: set[str]) -> Joined | None:
    split = {name: _parts(name, mark) for name in sorted(names) if mark in name}
    split = {name: parts for name, parts in split.items() if len(set(parts)) > 1}
    if not split:
        return None
    sets = Counter(map(frozenset, split.values()))
    made_up = [n for n, parts in split.items() if names >= {*parts} or sets[frozenset(parts)] > 1]
    composed, example = bool(made_up), (made_up or list(split))[0]
    numeric = all(part.isdigit() for parts in sets for part in parts)
    # A KC can stand anywhere, or alone. A heading, as in "Area, circle", only ever comes first.
    firsts = names | {parts[0] for parts in split.values()}
    movers = firsts.intersection(part for parts in split.values() for part in parts[1:])
    mixed = sum(not movers.isdisjoint(parts) for parts in split.values()) > max(1, len(split) / 2)
    prose = all(f"{mark} " in name for name in split)

    if mark in _SELDOM_IN_NAMES:
        # Cognitive Tutor's names hold semicolons, within brackets.
        bare = not any(re.search(r"[\[({].*" + re.escape(mark), name[:200]) for name in split)
        is_path = mark != ";" and len(split) == len(names)
        sure, possible = bare and (composed or numeric), bare or composed
        likely = bare and (mixed or not (prose or is_path))
    elif mark == ",":
        sure, likely = False, composed or numeric or mixed
        possible = any(re.search(r"\w,[^\W\d]", name) for name in split)
    else:
        sure, likely, possible = mark == " " and numeric, composed and numeric, composed
    if sure or likely:
        return Joined(mark, example, "sure" if sure else "likely")
    return Joined(mark, example, "possible") if possible else None


def _parts(name: str, mark: str) -> list[str]:
    return list(filter(None, map(str.strip, name.split(mark))))


def near_twins(names: Collection[str], kind: str) -> Iterator[str]:
    """A note for each name that differs from another only in case, spacing or a full stop."""
    plain = unicodedata.normalize("NFKC", "\0".join(name.replace("\0", "") for name in names))
    plain = re.sub(r"[\s\u00ad\u200b-\u200d\u2060\ufeff]+|\.(?=\0|\Z)", "", plain.casefold())
    first: dict[str, str] = {}
    for name, spelling in sorted(zip(names, plain.split("\0"), strict=False)):
        if first.setdefault(spelling, name) != name:
            both = f"{shown(first[spelling])} and {shown(name)}"
            yield f"{both} count as two {kind}; if they are one, spell them alike"
