"""Names from a log as a page shows them: without students' ids, and of a bounded length."""

import re
from collections.abc import Iterator, Mapping

LONGEST = 160

# These could hide or reorder the text around them, or cannot be written as UTF-8.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")
# Accounts with such ids are nobody's, and the words are common in the names of files and problems.
_NOBODY = {"admin", "demo", "example", "guest", "sample", "student", "teacher", "test", "user"}
_WORD_START = re.compile(r"(?<![^\W_])")


class Names:
    """Given each student's label by id. With no labels, ids are shown."""

    def __init__(self, labels: Mapping[str, str]) -> None:
        self._labels = labels
        self._lengths = sorted({len(id_) for id_ in labels if _telling(id_)}, reverse=True)

    def student(self, student: str) -> str:
        return self._labels.get(student) or self.short(student)

    def short(self, name: str) -> str:
        """A long name loses its middle, since generated names tend to differ at one end."""
        text = self.whole(name)
        half = LONGEST // 2
        return text if len(text) <= LONGEST else f"{text[:half]}…{text[-half:]}"

    def whole(self, text: str) -> str:
        """A file or a problem can be named after a student, so ids go from any text."""
        return _CONTROLS.sub("\ufffd", "".join(self._pieces(text)))

    def _pieces(self, text: str) -> Iterator[str]:
        done = 0
        for start in (found.start() for found in _WORD_START.finditer(text)):
            if start >= done and (student := self._student_at(text, start)):
                yield f"{text[done:start]}[{self._labels[student]}]"
                done = start + len(student)
        yield text[done:]

    def _student_at(self, text: str, start: int) -> str | None:
        for length in self._lengths:
            word, after = text[start : start + length], text[start + length : start + length + 1]
            if word in self._labels and _telling(word) and not after.isalnum():
                return word
        return None


def _telling(student: str) -> bool:
    """Whether the id, met inside another name, is more than a coincidence as "12" or "s1" is."""
    return len(student) >= (7 if student.isdigit() else 3) and student.lower() not in _NOBODY
