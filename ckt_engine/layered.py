"""An immutable mapping that is cheap to copy with a few changes."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

V = TypeVar("V")

_TOP_SIZE = 32
_blank = object.__new__


class Layered(Mapping[str, V]):
    """Recent changes in a small dict, over a large dict that successive versions share.

    An answer touches a few KCs, and copying all that a student has met would cost more than the
    arithmetic. The layers are merged only once the top one has grown.
    """

    __slots__ = ("_base", "_top")

    def __init__(self, base: dict[str, V], top: dict[str, V]) -> None:
        self._base = base
        self._top = top

    def find(self, key: str, default: V) -> V:
        top = self._top
        return top[key] if key in top else self._base.get(key, default)

    def with_changes(self, changes: dict[str, V]) -> "Layered[V]":
        changed: Layered[V] = _blank(Layered)  # Calling the class would double this method's cost.
        if len(self._top) < _TOP_SIZE:
            changed._base, changed._top = self._base, self._top | changes
        else:
            changed._base, changed._top = self.to_dict(), changes
        return changed

    def to_dict(self) -> dict[str, V]:
        return self._base | self._top

    def __getitem__(self, key: str) -> V:
        return self._top[key] if key in self._top else self._base[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.to_dict())

    def __len__(self) -> int:
        return len(self.to_dict())

    def __repr__(self) -> str:
        return repr(self.to_dict())
