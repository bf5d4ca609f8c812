"""The lines of a text, read a block at a time so that no line can be endless."""

import io
from collections.abc import Iterator
from typing import IO

import attrs

from ckt_adapters.readers.tables.table import BATCH_ROWS, error_at
from ckt_adapters.writers import MAX_FIELD

MAX_ROW = 8 * MAX_FIELD
"""Characters in one row."""


@attrs.define(eq=False)
class Lines:
    """The lines not yet used.

    Attributes:
        start: What has been read from the text already.
        done: The number of lines before those that are `waiting`.
    """

    name: str
    _text: IO[str]
    start: str = ""
    done: int = 0
    waiting: list[str] = attrs.Factory(list)
    _size: int = 2**13

    def block(self, size: int) -> str:
        """The next whole lines, of about this size. The caller must `hold` or `skip` them."""
        block, self.start = self.start + self._text.read(size), ""
        tail = self._text.readline(MAX_ROW)
        if len(tail) == MAX_ROW:
            self.hold(block + tail)
            line = self.done + len(self.waiting)
            raise error_at(self.name, line, f"a row may have at most {MAX_ROW:,} characters")
        return block + tail

    def hold(self, block: str) -> bool:
        """Add a block to the waiting lines, and say whether it had any."""
        lines = io.StringIO(block, newline="").readlines()
        self.waiting += lines
        if lines:
            self._size = min(len(block) * BATCH_ROWS // len(lines), 2**20)
        return bool(lines)

    def more(self) -> bool:
        return self.hold(self.block(self._size))

    def onward(self, at: int) -> Iterator[str]:
        while at < len(self.waiting) or self.more():
            yield self.waiting[at]
            at += 1

    def skip(self, count: int) -> None:
        del self.waiting[:count]
        self.done += count

    def filled(self) -> Iterator[tuple[int, str]]:
        """Use up the lines, giving the number and text of each that is not blank."""
        while self.waiting or self.more():
            some = list(enumerate(self.waiting, self.done + 1))
            self.skip(len(some))
            yield from ((number, line) for number, line in some if line.strip(' \t\r\n,;"'))
