"""A replay as CSV. The csv module alone would take ten times as long as the replay itself."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from ckt_adapters.files import FilePath, written_whole
from ckt_adapters.writers import csv_lines
from ckt_engine.numeric.arrays import CHUNK, Flags, Floats, chunks
from ckt_engine.replay import COLUMNS, Replay

DECIMALS = 12
_FOUR_DIGITS = np.array([b"%04d" % number for number in range(10_000)])
_NUMBER = np.dtype(
    [("comma", "S1"), ("whole", "u1"), ("point", "S1"), ("digits", "S4", DECIMALS // 4)]
)
_LINE_END = np.dtype([("correct", "u1"), ("numbers", _NUMBER, 3), ("newline", "S2")])


def write_replays(replays: Iterable[Replay], path: FilePath) -> int:
    """Write a row for each step and KC, and say how many there were."""
    rows = 0
    with written_whole(path) as file:
        file.buffer.write(",".join(COLUMNS).encode() + b"\r\n")
        for replay in replays:
            file.buffer.writelines(_lines(replay))
            rows += len(replay.entries)
    return rows


def _lines(replay: Replay) -> Iterator[bytes]:
    """Many lines at a time. Each distinct name is quoted once, and numbers in bulk."""
    log, entries = replay.log, replay.entries
    names = [
        (_cells(log.student.values), log.student.codes),
        (_cells(problem.id for problem in log.problem.values), log.problem.codes),
        (_cells(log.step.values), log.step.codes),
    ]
    kcs = _cells(entries.kcs)
    for span in chunks(len(entries), CHUNK):
        row = entries.row[span]
        numbers = np.column_stack([replay.predicted[row], replay.before[span], replay.after[span]])
        pieces = [*(cells[codes[row]] for cells, codes in names), kcs[entries.kc[span]]]
        pieces.append(_line_ends(log.correct[row], numbers))
        yield b"".join(np.column_stack(pieces).ravel().tolist())


def _cells(names: Iterable[str]) -> NDArray[np.object_]:
    """Each name as a cell, with the comma that follows it."""
    lines = csv_lines([name, ""] for name in names)
    return np.array([line.removesuffix("\r\n").encode() for line in lines], object)


def _line_ends(correct: Flags, chances: Floats) -> NDArray[np.object_]:
    """The outcome and three chances, as the text that ends each line."""
    lines = np.empty(len(correct), _LINE_END)
    lines["correct"], lines["newline"] = ord("0") + correct.view(np.uint8), b"\r\n"
    numbers, rest = lines["numbers"], np.rint(chances * 10.0**DECIMALS).astype(np.int64)
    for group in reversed(range(DECIMALS // 4)):
        rest, digits = np.divmod(rest, 10_000)
        numbers["digits"][..., group] = _FOUR_DIGITS[digits]
    numbers["comma"], numbers["whole"], numbers["point"] = b",", ord("0") + rest, b"."
    return lines.view(f"S{_LINE_END.itemsize}").astype(object)
