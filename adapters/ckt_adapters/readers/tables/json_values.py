"""The objects in a JSON file, one at a time: JSON Lines, an array, or objects end to end."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

from ckt_adapters.readers.tables.records import Records
from ckt_adapters.readers.tables.table import error_at
from ckt_engine.errors import InputError
from ckt_engine.strict_json import parse_json_at

MAX_OBJECT = 2**27
"""Characters in one object, such as a page of statements. Arrays and JSON Lines have no limit."""

MAX_VALUES = 5_000_000
"""In one object, counted by its commas and brackets. Parsed, each takes up to 200 bytes."""

LOOKS_LIKE_JSON = re.compile(r'\ufeff?\s*(\{\s*["}]|\[\s*[{\]])')

_BLOCK = 2**16
_NEXT = re.compile(r"[^\s\ufeff]")


def json_records(name: str, text: IO[str], start: str) -> Records:
    """Each object, with the line that it starts on. `start` has been read from the text already."""
    scanner = _Scanner(name, text, start)
    return Records(name, _objects(name, scanner), lambda: scanner.characters)


def _objects(name: str, scanner: "_Scanner") -> Iterator[tuple[int, dict[str, Any]]]:
    while mark := scanner.peek():
        if mark != "[":
            yield scanner.line, scanner.object()
            continue
        scanner.advance()
        mark = scanner.peek()
        while mark != "]":
            yield scanner.line, scanner.object()
            if (mark := scanner.peek()) == ",":
                scanner.advance()
                scanner.peek()
            elif mark != "]":
                raise error_at(name, scanner.line, "not valid JSON: expected ',' or ']'")
        scanner.advance()


class _Scanner:
    def __init__(self, name: str, text: IO[str], start: str) -> None:
        self._name, self._text, self._buffer, self._at = name, text, start, 0
        self.line, self.characters = 1, 0

    def peek(self) -> str:
        """Move to the next character that is not a space, and give it; empty at the end."""
        while not (found := _NEXT.search(self._buffer, self._at)):
            self.advance(len(self._buffer) - self._at)
            if not self._fill():
                return ""
        self.advance(found.start() - self._at)
        return found[0]

    def advance(self, count: int = 1) -> None:
        self.line += self._buffer.count("\n", self._at, self._at + count)
        self._at += count

    def object(self) -> dict[str, Any]:
        if not self._buffer.startswith("{", self._at):
            raise error_at(self._name, self.line, "expected a JSON object, which begins with '{'")
        while True:
            try:
                value, end = parse_json_at(self._buffer, self._at)
            except json.JSONDecodeError as error:
                at_the_end = len(self._buffer) - error.pos < 16 or "Unterminated" in error.msg
                line = self.line + self._buffer.count("\n", self._at, error.pos)
                if not (at_the_end and self._fill()):
                    raise error_at(self._name, line, f"not valid JSON: {error.msg}") from None
            except InputError as error:
                raise error_at(self._name, self.line, error) from None
            else:
                self.advance(end - self._at)
                return value  # type: ignore[no-any-return]

    def _fill(self) -> bool:
        held = len(self._buffer) - self._at
        if held >= MAX_OBJECT:
            cause = f"one JSON object may have at most {MAX_OBJECT:,} characters; use JSON Lines"
            raise error_at(self._name, self.line, cause)
        block = self._text.read(min(max(_BLOCK, held), MAX_OBJECT - held))
        self._buffer, self._at = self._buffer[self._at :] + block, 0
        self.characters += len(block)
        if len(self._buffer) > MAX_VALUES and sum(map(self._buffer.count, ",[{")) > MAX_VALUES:
            cause = f"one JSON object may have at most {MAX_VALUES:,} values; use JSON Lines"
            raise error_at(self._name, self.line, cause)
        return bool(block)
