"""A replay as CSV. The csv module alone would take ten times as long as the replay itself."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from ckt_adapters.files import FilePath, written_whole
from ckt_adapters.writers import csv_lines
from ckt_engine.numeric.arrays import CHUNK, Flags, Floats, chunks
from ckt_engine.replay import COLUMNS, Replay

DECIMALS = 12
_END = b"\r\n"
_FOUR_DIGITS = np.array([b"%04d" % number for number in range(10_000)])
_NUMBER = np.dtype(
    [("comma", "S1"), ("whole", "u1"), ("point", "S1"), ("digits", "S4", DECIMALS // 4)]
)
_FIGURES = np.dtype([("correct", "u1"), ("numbers", _NUMBER, 4), ("mastered", "S4")])


def write_replays(replays: Iterable[Replay], path: FilePath) -> int:
    """Write a row for each step and KC, and say how many there were."""
    rows = 0
    with written_whole(path) as file:
        for replay in replays:
            if not rows:
                file.buffer.writelines(map(str.encode, csv_lines([[*COLUMNS, *replay.kept]])))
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
    kcs, mastered = _cells(entries.kcs), replay.mastered
    kept = [(_cells(tag.values, last=True), tag.codes) for tag in replay.kept.values()]
    for span in chunks(len(entries), CHUNK):
        row = entries.row[span]
        chances = replay.predicted[row], replay.before[span], replay.after[span]
        numbers = np.column_stack([*chances, replay.calibrated[row]])
        pieces = [*(cells[codes[row]] for cells, codes in names), kcs[entries.kc[span]]]
        pieces.append(_figures(log.correct[row], numbers, mastered[span], b"" if kept else _END))
        if kept:
            pieces += [*(cells[codes[row]] for cells, codes in kept), np.full(len(row), _END)]
        yield b"".join(np.column_stack(pieces).ravel().tolist())


def _cells(names: Iterable[str], *, last: bool = False) -> NDArray[np.object_]:
    """Each name as a cell, with the comma after it; or before it, for the `last` columns."""
    lines = csv_lines(["", name] if last else [name, ""] for name in names)
    return np.array([line.encode().removesuffix(_END) for line in lines], object)


def _figures(correct: Flags, chances: Floats, mastered: Flags, end: bytes) -> NDArray[np.object_]:
    """The outcome, four chances and mastery, as the text of each line."""
    lines = np.empty(len(correct), _FIGURES)
    lines["correct"] = ord("0") + correct.view(np.uint8)
    lines["mastered"] = np.where(mastered, b",1" + end, b",0" + end)
    numbers, rest = lines["numbers"], np.rint(chances * 10.0**DECIMALS).astype(np.int64)
    for group in reversed(range(DECIMALS // 4)):
        rest, digits = np.divmod(rest, 10_000)
        numbers["digits"][..., group] = _FOUR_DIGITS[digits]
    numbers["comma"], numbers["whole"], numbers["point"] = b",", ord("0") + rest, b"."
    return lines.view(f"S{_FIGURES.itemsize}").astype(object)
