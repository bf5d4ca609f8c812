"""`ckt simulate`: teach the same simulated students under each rule and selector."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import attrs

from ckt_adapters.cli.model_options import add_settings_options, with_settings
from ckt_adapters.cli.output import ProgressLine, add_html_option, add_json_option, emit, table
from ckt_adapters.cli.paths import Input, Output, PlugIn
from ckt_adapters.files import load_model, write_all
from ckt_adapters.plugins import load_learner, load_rule
from ckt_adapters.selectors import selectors_by_name
from ckt_adapters.writers import write_log
from ckt_engine.declarations import rule_name
from ckt_engine.errors import listed
from ckt_engine.selectors import selector_name
from ckt_engine.simulate import LEARNERS, Classroom, Estimate, Run, Simulation, demo_model, simulate
from ckt_engine.simulate.runs import TOLERATED, TOLERATED_LUCK
from ckt_engine.simulate.simulation import USUAL_LEARNERS, USUAL_RULES, USUAL_SELECTORS

_RULES = tuple(map(rule_name, USUAL_RULES))
_SELECTORS = tuple(map(selector_name, USUAL_SELECTORS))
_COUNTS = {
    "students": "how many",
    "seed": "draw other ones",
    "problems_per_day": "then they go home",
    "days": "they come daily for so long (default: until they finish)",
    "max_problems": "for one student (default: enough for a weak one)",
}
_LEGEND = f"""\
Means per student, with 95% intervals, best policy first. Saved: answers fewer than under the
first rule. Wasted: problems that needed only KCs the student truly knew. Repeats: problems
served again. Errors: the longest run of them. Stuck: students who ever were. False: KCs that
end mastered but unknown. A ! marks the last two columns above {TOLERATED:.0%}, or a guesser's false
mastery above {TOLERATED_LUCK:.0%}, which is unsafe. --json has more measures."""


def configure(parser: argparse.ArgumentParser) -> None:
    tutor = parser.add_argument_group("the tutor")
    add = tutor.add_argument
    add("--model", type=Input, help="it must list problems (default: the demo's)")
    _add_plug_ins(tutor, "--rule", "built-ins", _RULES)
    _add_plug_ins(tutor, "--selector", "built-ins", _SELECTORS)
    add("--lesson", metavar="NAME", help="teach only this lesson of the model")
    add("--lessons", nargs="*", metavar="NAME", help="teach these in order; with no name, all")
    add("--placement", action="store_true", help="begin with a placement test")
    add("--review", action="store_true", help="first serve KCs that fall due")
    add("--no-repeats", action="store_true", help="serve no problem twice")
    add_settings_options(parser)
    students = parser.add_argument_group("the students")
    add, fields = students.add_argument, attrs.fields_dict(Classroom)
    for name, about in _COUNTS.items():
        option = "--" + name.replace("_", "-")
        add(option, type=int, default=fields[name].default, help=about)
    _add_plug_ins(students, "--learner", ", ".join(LEARNERS), USUAL_LEARNERS)
    add("--truth", type=Input, help="their true model (default: the tutor's)")
    parser.add_argument("--out", type=Output, help="write the first run as a log")
    add_html_option(parser)
    add_json_option(parser)


def run(args: argparse.Namespace) -> None:
    model = demo_model() if args.model is None else load_model(args.model)
    with ProgressLine() as progress:
        rules = {name: load_rule(name) for name in args.rule or _RULES}
        selectors = selectors_by_name(args.selector or _SELECTORS, seed=args.seed)
        learners = {name: load_learner(name) for name in args.learner or USUAL_LEARNERS}
        simulation = simulate(
            with_settings(model, args),
            rules,
            selectors,
            learners,
            truth=None if args.truth is None else load_model(args.truth),
            lesson=args.lesson,
            lessons=model.lessons if args.lessons == [] else args.lessons,
            placement=args.placement,
            review=args.review,
            repeats=not args.no_repeats,
            progress=progress,
            **{name: vars(args)[name] for name in _COUNTS},
        )
        first = simulation.runs[0]
        if args.out:
            policy = rules[first.rule], selectors[first.selector], learners[first.learner]
            write_log(simulation.classroom.answers(*policy), args.out)
    sources = {  # Only the files' names, since a page gets passed on.
        "model": "the demo curriculum" if args.model is None else Path(args.model).name,
        "truth": args.truth and Path(args.truth).name,
    }
    result = simulation.to_dict() | sources
    if args.html:
        from ckt_adapters.report import simulation_page

        write_all({args.html: [simulation_page(result)]})
    emit(args, result, lambda: _text(simulation, args))


def _add_plug_ins(
    group: argparse._ArgumentGroup, option: str, built_ins: str, usual: Sequence[str]
) -> None:
    about = f"{built_ins}, entry points or MODULE:NAME, in place of {' '.join(usual)}"
    group.add_argument(option, type=PlugIn, action="repeat", nargs="+", help=about)


def _text(simulation: Simulation, args: argparse.Namespace) -> str:
    room, first = simulation.classroom, simulation.runs[0]
    lessons = f" (lessons: {listed(room.course)})" if room.course else ""
    parts = [
        f"Simulated students: {room.students:,} of each kind (seed {room.seed}), "
        f"on {args.model or 'the demo curriculum'}{lessons}, for up to {room.limit:,} problems, "
        f"{room.problems_per_day:,} a day{f' for {room.days:,} days' if room.days else ''}."
    ]
    for at, (learner, about) in enumerate(simulation.learners.items()):
        runs = [policy.runs[at] for policy in simulation.ranking]
        parts.append(
            f"The {learner} learner. {about}".rstrip() + f"\n\n{_table(runs, room.placement)}"
        )
    parts += [_LEGEND, *simulation.notes]
    if args.out:
        parts.append(f"Wrote {args.out}: {first.rule}, {first.selector}, {first.learner} learner.")
    if args.html:
        parts.append(f"Wrote {args.html}")
    best = simulation.recommendation
    return "\n\n".join([*parts, "\n- ".join([f"{best.advice} Its risks:", *best.risks])])


def _table(runs: Sequence[Run], placed: bool) -> str:
    rows = [
        {
            "selector": run.selector,
            "rule": run.rule,
            "answers": _amount(run.answers),
            "saved": run.answers_saved and _amount(run.answers_saved),
            **({"credited": f"{run.credited.mean:.0%}"} if placed else {}),
            "wasted": f"{run.wasted.mean:.1f}",
            "repeats": f"{run.repeats.mean:.1f}",
            "right": run.success and f"{run.success.mean:.0%}",
            "errors": f"{run.errors_running.mean:.1f}",
            "stuck": f"{run.stuck.mean:.0%}",
            "false": _risk(run.false_mastery, "false_mastery" in run.warnings),
            "unfinished": _risk(run.unfinished, "unfinished" in run.warnings),
        }
        for run in runs
    ]
    return table(list(rows[0]), [list(row.values()) for row in rows])


def _amount(estimate: Estimate) -> str:
    mean, low, high = estimate
    reach = "" if low is None or high is None else f" +-{max(high - mean, mean - low):.1f}"
    return f"{mean:.1f}{reach}"


def _risk(share: Estimate, unsafe: bool) -> str:
    return f"{share.mean:.1%} {'!' if unsafe else ' '}"
