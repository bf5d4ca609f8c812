"""`ckt simulate`: teach the same simulated students under each rule and selector."""

import argparse
import contextlib
import sys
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
from ckt_engine.selectors import selector_name
from ckt_engine.simulate import LEARNERS, Classroom, Estimate, Run, Simulation, demo_model, simulate
from ckt_engine.simulate.compare import USUAL_LEARNERS, USUAL_RULES, USUAL_SELECTORS
from ckt_engine.simulate.runs import TOLERATED

_RULES = tuple(map(rule_name, USUAL_RULES))
_SELECTORS = tuple(map(selector_name, USUAL_SELECTORS))
_LEGEND = f"""\
Means per student, with 95% intervals, best policy first. Saved: problems fewer than under
the first rule. Wasted: problems that needed only KCs the student truly knew. Right: steps
answered rightly. False mastery: KCs that end mastered but unknown. Unfinished: students
who never reach mastery. A ! marks either of the last two above {TOLERATED:.0%}, which is unsafe."""


def configure(parser: argparse.ArgumentParser) -> None:
    tutor = parser.add_argument_group("the tutor")
    tutor.add_argument(
        "--model", type=Input, metavar="FILE", help="it must list problems (default: the demo's)"
    )
    _add_plug_ins(tutor, "--rule", "built-ins", _RULES)
    _add_plug_ins(tutor, "--selector", "built-ins", _SELECTORS)
    add_settings_options(parser)
    tutor.add_argument("--lesson", metavar="NAME", help="teach only this lesson of the model")
    tutor.add_argument("--no-repeats", action="store_true", help="serve no problem twice")
    tutor.add_argument("--review", action="store_true", help="first serve KCs that fall due")
    _add_count(tutor, "max_problems", "for one student")
    students = parser.add_argument_group("the students")
    _add_count(students, "students", "how many")
    _add_count(students, "seed", "draw other ones")
    _add_count(students, "problems_per_day", "then they stop until the morning")
    _add_plug_ins(students, "--learner", ", ".join(LEARNERS), USUAL_LEARNERS)
    students.add_argument(
        "--truth",
        type=Input,
        metavar="FILE",
        help="a model with their true parameters (default: the tutor's)",
    )
    parser.add_argument(
        "--out", type=Output, metavar="FILE", help="write the first run as a plain log"
    )
    add_html_option(parser)
    add_json_option(parser)


def run(args: argparse.Namespace) -> None:
    model = demo_model() if args.model is None else load_model(args.model)
    # A plug-in's own prints must not get into the result.
    with contextlib.redirect_stdout(sys.stderr), ProgressLine() as progress:
        rules = {name: load_rule(name) for name in args.rule or _RULES}
        selectors = selectors_by_name(args.selector or _SELECTORS, seed=args.seed)
        learners = {name: load_learner(name) for name in args.learner or USUAL_LEARNERS}
        simulation = simulate(
            with_settings(model, args),
            rules,
            selectors,
            learners,
            students=args.students,
            seed=args.seed,
            truth=None if args.truth is None else load_model(args.truth),
            max_problems=args.max_problems,
            problems_per_day=args.problems_per_day,
            repeats=not args.no_repeats,
            review=args.review,
            lesson=args.lesson,
            progress=progress,
        )
        first = simulation.runs[0]
        if args.out:
            policy = rules[first.rule], selectors[first.selector], learners[first.learner]
            write_log(simulation.classroom.answers(*policy), args.out)
    # Only the files' names, since a page gets passed on.
    sources = {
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
    about = f"{built_ins}, entry points or MODULE:NAME (default: {' '.join(usual)})"
    group.add_argument(option, type=PlugIn, action="extend", nargs="+", metavar="NAME", help=about)


def _add_count(group: argparse._ArgumentGroup, field: str, about: str) -> None:
    usual = attrs.fields_dict(Classroom)[field].default
    option = "--" + field.replace("_", "-")
    group.add_argument(
        option, type=int, default=usual, metavar="N", help=f"{about} (default: {usual})"
    )


def _text(simulation: Simulation, args: argparse.Namespace) -> str:
    classroom, first = simulation.classroom, simulation.runs[0]
    lesson = "" if args.lesson is None else f", lesson {args.lesson}"
    parts = [
        f"Simulated students: {classroom.students:,} (seed {classroom.seed}), "
        f"on {args.model or 'the demo curriculum'}{lesson}, for up to "
        f"{classroom.max_problems:,} problems, {classroom.problems_per_day:,} a day."
    ]
    for at, (learner, about) in enumerate(simulation.learners.items()):
        runs = [policy.runs[at] for policy in simulation.ranking]
        parts.append(f"The {learner} learner. {about}".rstrip() + f"\n\n{_table(runs)}")
    parts += [_LEGEND, *simulation.notes]
    if args.out:
        parts.append(f"Wrote {args.out}: {first.rule}, {first.selector}, {first.learner} learner.")
    if args.html:
        parts.append(f"Wrote {args.html}")
    best = simulation.recommendation
    return "\n\n".join([*parts, "\n- ".join([f"{best.advice} Its risks:", *best.risks])])


def _table(runs: Sequence[Run]) -> str:
    return table(
        ["selector", "rule", "problems", "saved", "wasted", "right", "false mastery", "unfinished"],
        [
            [
                run.selector,
                run.rule,
                _amount(run.problems),
                run.problems_saved and _amount(run.problems_saved),
                _amount(run.wasted),
                run.success and f"{run.success.mean:.0%}",
                _share(run.false_mastery, marked="false_mastery" in run.warnings),
                _share(run.unfinished, marked="unfinished" in run.warnings),
            ]
            for run in runs
        ],
    )


def _amount(estimate: Estimate) -> str:
    mean, low, high = estimate
    if low is None or high is None:
        return f"{mean:.1f}"
    return f"{mean:.1f} +-{max(high - mean, mean - low):.1f}"


def _share(estimate: Estimate, *, marked: bool) -> str:
    mean, low, high = estimate
    ends = "" if low is None or high is None else f" ({100 * low:.1f}-{100 * high:.1f})"
    return f"{mean:.1%}{ends} {'!' if marked else ' '}"
