"""An export: a course's answers as a log, and beside it the model that a refit starts from."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs

from ckt_adapters.files import FilePath, load_model, save_model
from ckt_adapters.writers import write_log
from ckt_engine import Event, Model, Store
from ckt_engine.maintenance import answers, latest_model
from ckt_engine.progress import Progress, silent
from ckt_engine.store.course import Course


@attrs.frozen
class Exported:
    """How many answers were written; and the model's file, if the store remembers a model."""

    answers: int
    model: str | None


def export(
    store: Store, path: FilePath, *, course: str | None = None, progress: Progress = silent
) -> Exported:
    course, written = Course.chosen(store, course).name, 0

    def counting() -> Iterator[tuple[str, Event]]:
        nonlocal written
        for answer in answers(store, progress, course=course):
            written += 1
            yield answer

    write_log(counting(), path)
    model = latest_model(store, course)
    if model is None or not Path(path).is_file() or Path(path).is_relative_to("/dev"):
        return Exported(written, None)
    save_model(model, model_beside(path))
    return Exported(written, model_beside(path))


def model_beside(log: FilePath) -> str:
    return f"{log}.model.json"


def exported_model(logs: Sequence[str]) -> tuple[str, Model] | None:
    """The file and the model that came with the last of these logs to be an export, if any is."""
    for file in map(model_beside, reversed(logs)):
        if os.path.isfile(file):  # noqa: PTH113 (it never raises)
            return file, load_model(file)
    return None
