"""The public response tables and Q-matrices, from the reference data folder."""

import csv
from pathlib import Path

import numpy as np

from ckt_engine.numeric.arrays import Floats
from ckt_engine.qmatrix import QMatrix, Responses


def read_table(folder: Path, name: str) -> tuple[list[str], list[str], Floats]:
    """Return the row names, the column names and the numbers of a file."""
    with (folder / "qmatrix" / f"{name}.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    numbers = np.array([[float(entry or "nan") for entry in row[1:]] for row in rows])
    return [row[0] for row in rows], header[1:], numbers


def load(folder: Path, matrix: str) -> tuple[Responses, QMatrix]:
    """Return a matrix, such as `ecpe_q`, with the responses that it belongs to."""
    responses = f"{matrix.partition('_')[0]}_responses"
    return Responses(*read_table(folder, responses)), QMatrix(*read_table(folder, matrix))
