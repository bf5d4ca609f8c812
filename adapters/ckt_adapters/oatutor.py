"""OATutor content (CAHLR/OATutor-Content) as a model."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import attrs

from ckt_adapters.files import MAX_MODEL_BYTES, FilePath, Imported
from ckt_engine import Lesson, Model, Params, validation
from ckt_engine.errors import InputError, ModelError, shown
from ckt_engine.strict_json import parse_json

SKILLS = "skillModel.json"
PLANS = "coursePlans.json"
PARAMETERS = "bkt-params/defaultBKTParams.json"
POOL = "content-pool"

THRESHOLD = 0.95
"""OATutor applies this to every objective, whatever figure stands beside it."""

_EMPTY = "empty KC names left out"
_OUR_ORDER = ("probMastery", "probTransit", "probGuess", "probSlip")


def import_oatutor(folder: FilePath, parameters: FilePath | None = None) -> Imported:
    """Read a checkout of the content.

    Each lesson gets the problems, threshold and repeats that OATutor's own code gives it.

    Args:
        parameters: A file to use in place of `bkt-params/defaultBKTParams.json`.
    """
    root, notes = Path(folder), Counter[str]()
    with _reading(Path(parameters or root / PARAMETERS)) as content:
        kcs = {kc: _params(kc, fields) for kc, fields in _named(content).items() if kc}
    with _reading(root / SKILLS) as content:
        skills = {step: _kcs(step, names, notes) for step, names in _named(content).items()}
    problems = _problems(root / POOL, skills, notes)
    places = _Places.of(root / POOL, problems)
    with _reading(root / PLANS) as content:
        lessons = _lessons(content, places, notes)
    served = {problem for lesson in lessons.values() for problem in lesson.problems}
    notes["problems in no lesson"] += len(problems.keys() - served)
    try:
        return Imported(Model(kcs, problems, lessons=lessons), dict(+notes))
    except ModelError as error:
        raise ModelError(f"{folder}: {error}") from None


@contextmanager
def _reading(path: Path) -> Iterator[Any]:
    try:
        if path.stat().st_size > MAX_MODEL_BYTES:
            raise InputError(f"the file is over {MAX_MODEL_BYTES // 2**20} MiB")
        yield parse_json(path.read_bytes())
    except OSError as error:
        raise ModelError(
            f"{path}: {error.strerror}; name the folder that holds {SKILLS}, {PLANS} and {POOL}"
        ) from None
    except InputError as error:
        raise ModelError(f"{path}: {error}") from None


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
    try:
        return Params(*(validation.probability(fields.get(name), name) for name in _OUR_ORDER))
    except InputError as error:
        raise InputError(f"KC {shown(kc)}: {error}") from None


def _kcs(step: str, content: object, notes: Counter[str]) -> tuple[str, ...]:
    what = f"the KCs of step {shown(step)}"
    names = [name for name in _listed(content, what) if name != ""]
    notes[_EMPTY] += len(_listed(content, what)) - len(names)
    return validation.identifiers(names, what)


def _problems(
    pool: Path, skills: Mapping[str, tuple[str, ...]], notes: Counter[str]
) -> dict[str, dict[str, tuple[str, ...]]]:
    problems: dict[str, dict[str, tuple[str, ...]]] = defaultdict(dict)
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


@attrs.frozen
class _Places:
    """A problem belongs to the lesson that it names, or else to any that has one of its KCs."""

    by_lesson: Mapping[str, set[str]]
    by_kc: Mapping[str, set[str]]

    @classmethod
    def of(cls, pool: Path, problems: Mapping[str, Mapping[str, tuple[str, ...]]]) -> Self:
        by_lesson, by_kc = defaultdict(set), defaultdict(set)
        for problem, steps in problems.items():
            with _reading(pool / problem / f"{problem}.json") as content:
                fields = _named(content)
                if str(fields.get("courseName")).startswith("!!"):  # An editor's draft.
                    continue
                if lesson := fields.get("lessonId"):
                    by_lesson[validation.identifier(lesson, "lessonId")].add(problem)
                    continue
            for kc in set().union(*steps.values()):
                by_kc[kc].add(problem)
        return cls(by_lesson, by_kc)

    def problems(self, lesson: str, kcs: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted(self.by_lesson[lesson].union(*(self.by_kc[kc] for kc in kcs))))


def _lessons(plans: object, places: _Places, notes: Counter[str]) -> dict[str, Lesson]:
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
        lesson = Lesson(places.problems(name, objectives), objectives, repeats)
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
