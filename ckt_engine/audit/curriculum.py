"""A log's problems as a curriculum, so that what an audit found can be taken on to simulation."""

from collections import Counter, defaultdict

from ckt_engine.audit.catalogue import Survey
from ckt_engine.audit.findings import Audit
from ckt_engine.log import Log, ProblemName
from ckt_engine.log.shards import Shards, sharded
from ckt_engine.model import Lesson, Model

MOST_AFFECTED = "most-affected"
LESSON_PROBLEMS = 30
"""A simulated tutor scores every candidate at every turn, so a whole log's would take hours."""


def with_problems(log: Log | Shards[Log], model: Model, found: Audit) -> Model:
    """The model, with the log's problems, a lesson for each unit, and the lesson `most-affected`.

    Students take different paths through a problem, so it gets its most common steps, as many as
    an average serving has. The problems and lessons that the model already lists are kept.
    """
    served, rows = Survey.of(sharded(log, model)[0])
    steps: defaultdict[ProblemName, Counter[tuple[str, tuple[str, ...]]]] = defaultdict(Counter)
    for (problem, step), count in rows.items():
        steps[problem][step] += count

    problems, units = dict(model.problems), defaultdict(list)
    key = {problem: model.listed_as(*problem) or problem.id for problem in served}
    for problem in sorted(served, key=key.__getitem__):
        counts = steps[problem]
        usual = sorted(counts, key=lambda step: (-counts[step], step))
        chosen: dict[str, tuple[str, ...]] = {}
        for name, kcs in usual[: round(counts.total() / served[problem])]:
            chosen.setdefault(name, kcs)
        problems.setdefault(key[problem], chosen)
        if problem.unit:
            units[problem.unit].append(key[problem])

    worst = [key[problem] for problem in _most_affected(found, served)]
    lessons = {unit: Lesson(tuple(names), {}) for unit, names in units.items()}
    lessons |= {**model.lessons, MOST_AFFECTED: Lesson(tuple(worst), {})}
    return model.evolve(problems=problems, lessons=lessons)


def _most_affected(found: Audit, served: Counter[ProblemName]) -> list[ProblemName]:
    """In the worst unit: the problems that equal blame came from or went to, then the commonest."""
    blame: Counter[ProblemName] = Counter()
    for row in *found.by_problem, *found.by_step:
        blame[ProblemName(row["problem"], row["unit"])] += row["blame_caused"]
    # A simulation compares the rules, which only part where there is blame to share.
    unit = max(found.by_unit, key=lambda row: row["blame_caused"])["unit"]
    in_unit = [problem for problem in served if (problem.unit or None) == unit]
    in_unit.sort(key=lambda problem: (-blame[problem], -served[problem], problem.name))
    return in_unit[:LESSON_PROBLEMS]
