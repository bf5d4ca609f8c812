"""OATutor content (CAHLR/OATutor-Content) as a model."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ckt_adapters.files import FilePath, Imported, model_bytes
from ckt_engine import Lesson, Model, Params, validation
from ckt_engine.errors import InputError, ModelError, shown
from ckt_engine.model import describing
from ckt_engine.strict_json import parse_json

SKILLS = "skillModel.json"
PLANS = "coursePlans.json"
PARAMETERS = "bkt-params/defaultBKTParams.json"
POOL = "content-pool"

THRESHOLD = 0.95
"""OATutor applies this to every objective, whatever figure stands beside it."""

_EMPTY = "empty KC names left out"
_OUR_ORDER = ("probMastery", "probTransit", "probGuess", "probSlip")
_Problems = dict[str, dict[str, tuple[str, ...]]]
_Index = defaultdict[str, set[str]]


def import_oatutor(folder: FilePath, parameters: FilePath | None = None) -> Imported:
    """Read a checkout of the content.

    Each lesson gets the problems, threshold and repeats that OATutor's own code gives it.
    `parameters` is a file to use in place of `bkt-params/defaultBKTParams.json`.
    """
    root, notes = Path(folder), Counter[str]()
    with _reading(Path(parameters or root / PARAMETERS)) as content:
        kcs = {kc: _params(kc, fields) for kc, fields in _named(content).items() if kc}
    with _reading(root / SKILLS) as content:
        skills = {step: _kcs(step, names, notes) for step, names in _named(content).items()}
    problems = _problems(root / POOL, skills, notes)
    by_lesson, by_kc = _places(root / POOL, problems)
    with _reading(root / PLANS) as content:
        lessons = _lessons(content, by_lesson, by_kc, notes)
    served = {problem for lesson in lessons.values() for problem in lesson.problems}
    notes["problems in no lesson"] += len(problems.keys() - served)
    with describing(str(folder)):
        return Imported(Model(kcs, problems, lessons=lessons), dict(+notes))


@contextmanager
def _reading(path: Path) -> Iterator[Any]:
    with describing(str(path)):
        try:
            yield parse_json(model_bytes(path))
        except OSError as error:
            way_out = f"name the folder that holds {SKILLS}, {PLANS} and {POOL}"
            raise InputError(f"{error.strerror}; {way_out}") from None


def _named(content: object, what: str = "the file") -> dict[str, Any]:
    if not isinstance(content, dict):
        raise InputError(f"{what} must be a JSON object, not {shown(content)}")
    return content


def _listed(content: object, what: str) -> list[Any]:
    if not isinstance(content, list):
        raise InputError(f"{what} must be a JSON list, not {shown(content)}")
    return content


def _params(kc: str, content: object) -> Params:
    fields = _named(content, f"KC {shown(kc)}")
    with describing(f"KC {shown(kc)}"):
        return Params(*(validation.probability(fields.get(name), name) for name in _OUR_ORDER))


def _kcs(step: str, content: object, notes: Counter[str]) -> tuple[str, ...]:
    what = f"the KCs of step {shown(step)}"
    names = [name for name in _listed(content, what) if name != ""]
    notes[_EMPTY] += len(_listed(content, what)) - len(names)
    return validation.identifiers(names, what)


def _problems(pool: Path, skills: Mapping[str, tuple[str, ...]], notes: Counter[str]) -> _Problems:
    problems: _Problems = defaultdict(dict)
    folders = sorted(path.parts[-3:] for path in pool.glob("*/steps/*") if path.is_dir())
    for problem, _, step in folders:
        if skills.get(step):
            problems[problem][step] = skills[step]
        else:
            notes["steps with no KC left out"] += 1
    if not problems:
        raise ModelError(f"{pool}: there is no folder PROBLEM/steps/STEP for any step in {SKILLS}")
    notes["steps not in the pool left out"] += len(skills.keys() - {step for *_, step in folders})
    return problems


def _places(pool: Path, problems: _Problems) -> tuple[_Index, _Index]:
    """The problems by the lesson that they name; and by KC, those that name none."""
    by_lesson, by_kc = _Index(set), _Index(set)
    for problem, steps in problems.items():
        with _reading(pool / problem / f"{problem}.json") as content:
            if str(_named(content).get("courseName")).startswith("!!"):  # An editor's draft.
                continue
            if lesson := content.get("lessonId"):
                by_lesson[validation.identifier(lesson, "lessonId")].add(problem)
        for kc in () if lesson else set().union(*steps.values()):
            by_kc[kc].add(problem)
    return by_lesson, by_kc


def _lessons(
    plans: object, by_lesson: _Index, by_kc: _Index, notes: Counter[str]
) -> dict[str, Lesson]:
    lessons: dict[str, Lesson] = {}
    for course, name, plan in _planned(plans):
        what = f"of lesson {shown(name)}"
        planned = _named(plan.get("learningObjectives", {}), f"the objectives {what}")
        objectives = {kc: THRESHOLD for kc in planned if kc}
        notes[_EMPTY] += len(planned) - len(objectives)
        if not objectives:
            notes["lessons with no objective left out"] += 1
            continue
        repeats = validation.flag(plan.get("allowRecycle") or False, f"allowRecycle {what}")
        problems = by_lesson[name].union(*(by_kc[kc] for kc in objectives))
        lesson = Lesson(tuple(sorted(problems)), objectives, repeats)
        if name not in lessons:
            lessons[name] = lesson
        elif lessons[name] == lesson:
            notes["repeats of a lesson merged"] += 1
        elif lessons.setdefault(f"{course} / {name}", lesson) == lesson:
            notes["lessons named COURSE / ID, as another has their id"] += 1
        else:
            raise InputError(f"course {shown(course)} has different lessons with id {shown(name)}")
    return lessons


def _planned(plans: object) -> Iterator[tuple[str, str, dict[str, Any]]]:
    for plan in _listed(plans, "the file"):
        course = validation.identifier(_named(plan, "a course").get("courseName"), "a courseName")
        for lesson in _listed(plan.get("lessons"), f"the lessons of course {shown(course)}"):
            place = f"a lesson of course {shown(course)}"
            name = validation.identifier(_named(lesson, place).get("id"), f"the id of {place}")
            yield course, name, lesson
