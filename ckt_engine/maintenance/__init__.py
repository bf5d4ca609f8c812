"""Work on a whole store: export, copy, rebuild and compare. Each is safe beside live workers."""

from ckt_engine.maintenance.comparing import Diff, MasteryShift, diff
from ckt_engine.maintenance.copying import copy_students
from ckt_engine.maintenance.overview import summarise_class
from ckt_engine.maintenance.upkeep import (
    answers,
    erase_student,
    latest_model,
    rebuild_all,
    students_by_course,
)

__all__ = [
    "Diff",
    "MasteryShift",
    "answers",
    "copy_students",
    "diff",
    "erase_student",
    "latest_model",
    "rebuild_all",
    "students_by_course",
    "summarise_class",
]
