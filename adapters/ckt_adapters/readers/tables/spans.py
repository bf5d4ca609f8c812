"""A large text file in parts of whole rows, which can be read apart."""

import io
import os
from pathlib import Path
from typing import IO, Any, NamedTuple

_BLOCK = 2**22


class Span(NamedTuple):
    """The bytes of a file from `start` to `end`, and the number of lines before them."""

    path: str
    start: int
    end: int
    lines_before: int

    def within(self, file: IO[bytes]) -> IO[bytes]:
        file.seek(self.start)
        return io.BufferedReader(_Limited(file, self.end - self.start))


def spans(path: str, size: int) -> list[Span]:
    """Parts of about this many bytes. None begins within a quoted cell."""
    found, start, before, lines, quotes = [], 0, 0, 0, 0
    with Path(path).open("rb") as file:
        total = os.fstat(file.fileno()).st_size
        while block := file.read(min(size, _BLOCK)) + file.readline(_BLOCK):
            lines += block.count(b"\n")
            if b"\r" in block:
                lines += block.count(b"\r") - block.count(b"\r\n")
            quotes += block.count(b'"')
            end = file.tell()
            if size <= end - start and end < total and block.endswith(b"\n") and quotes % 2 == 0:
                found.append(Span(path, start, end, before))
                start, before = end, lines
    return [*found, Span(path, start, total, before)]


class _Limited(io.RawIOBase):
    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file, self._left = file, size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(min(len(buffer), self._left))
        buffer[: len(data)] = data
        self._left -= len(data)
        return len(data)
