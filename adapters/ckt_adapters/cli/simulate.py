"""`ckt simulate`: teach the same simulated students under each rule and selector."""

import argparse
import contextlib
import sys
from collections.abc import Sequence

import attrs

from ckt_adapters.cli.html_option import add_html_option
from ckt_adapters.cli.model_options import with_settings
from ckt_adapters.cli.output import ProgressLine, add_json_option, emit, table
from ckt_adapters.files import load_model, write_all
from ckt_adapters.plugins import load_rule, load_selector
from ckt_adapters.writers import write_log
from ckt_engine.selectors import Random
from ckt_engine.simulate import LEARNERS, Classroom, Estimate, Run, Simulation, demo_model, simulate

_RULES = ("standard", "conjunctive")
_SELECTORS = ("fewest-unmastered", "maximize-unmastered")
_LEARNS = {
    "independent": "may learn each KC at every step",
    "gradual": "learns only when at most one KC of the step is unknown",
}
_LEGEND = """\
Means per student, with 95% intervals. Saved: problems fewer than under the first rule.
Wasted: problems that needed only KCs the student truly knew. False mastery: KCs that
end mastered but unknown. Unfinished: students who never reach mastery."""


def configure(parser: argparse.ArgumentParser) -> None:
    usual = attrs.fields(Classroom)
    tutor = parser.add_argument_group("the tutor")
    tutor.add_argument(
        "--model", metavar="FILE", help="it must list problems (default: the demo's)"
    )
    for option, names in (("--rule", _RULES), ("--selector", _SELECTORS)):
        tutor.add_argument(
            option,
            action="extend",
            nargs="+",
            metavar="NAME",
            help=f"built-ins, entry points or MODULE:NAME (default: {' '.join(names)})",
        )
    tutor.add_argument("--threshold", type=float, metavar="K", help="of mastery")
    tutor.add_argument("--textbook", action="store_true", help="trace without the safeguards")
    tutor.add_argument("--lesson", metavar="NAME", help="teach only this lesson of the model")
    tutor.add_argument("--no-repeats", action="store_true", help="serve no problem twice")
    tutor.add_argument(
        "--max-problems",
        type=int,
        default=usual.max_problems.default,
        metavar="N",
        help="for one student (default: %(default)s)",
    )
    students = parser.add_argument_group("the students")
    students.add_argument(
        "--students",
        type=int,
        default=usual.students.default,
        metavar="N",
        help="how many (default: %(default)s)",
    )
    students.add_argument("--seed", type=int, default=usual.seed.default, help="draw other ones")
    students.add_argument("--learner", choices=LEARNERS, help="how they learn (default: both)")
    students.add_argument(
        "--truth", metavar="FILE", help="a model with their true parameters (default: the tutor's)"
    )
    parser.add_argument("--out", metavar="FILE", help="write the first run as a plain log")
    add_html_option(parser)
    add_json_option(parser)


def run(args: argparse.Namespace) -> None:
    model = demo_model() if args.model is None else load_model(args.model)
    # A plug-in's own prints must not get into the result.
    with contextlib.redirect_stdout(sys.stderr), ProgressLine() as progress:
        rules = {name: load_rule(name) for name in args.rule or _RULES}
        selectors = {
            name: Random(args.seed) if name == "random" else load_selector(name)
            for name in args.selector or _SELECTORS
        }
        simulation = simulate(
            with_settings(model, args),
            rules,
            selectors,
            [args.learner] if args.learner else LEARNERS,
            students=args.students,
            seed=args.seed,
            truth=None if args.truth is None else load_model(args.truth),
            max_problems=args.max_problems,
            repeats=not args.no_repeats,
            lesson=args.lesson,
            progress=progress,
        )
        first = simulation.runs[0]
        if args.out:
            policy = rules[first.rule], selectors[first.selector], first.learner
            write_log(simulation.classroom.answers(*policy), args.out)
    if args.html:
        from ckt_adapters.report import simulation_page

        write_all({args.html: [simulation_page(simulation.to_dict())]})
    emit(args, simulation.to_dict(), lambda: _text(simulation, args))


def _text(simulation: Simulation, args: argparse.Namespace) -> str:
    classroom, first = simulation.classroom, simulation.runs[0]
    parts = [
        f"Simulated students: {classroom.students:,} (seed {classroom.seed}), "
        f"on {args.model or 'the demo curriculum'}, for up to {classroom.max_problems:,} problems."
    ]
    for learner in dict.fromkeys(run.learner for run in simulation.runs):
        runs = [run for run in simulation.runs if run.learner == learner]
        parts.append(f"The {learner} learner {_LEARNS[learner]}.\n\n{_table(runs)}")
    parts.append(_LEGEND)
    if args.out:
        parts.append(f"Wrote {args.out}: {first.rule}, {first.selector}, {first.learner} learner.")
    if args.html:
        parts.append(f"Wrote {args.html}")
    return "\n\n".join(parts)


def _table(runs: Sequence[Run]) -> str:
    return table(
        ["selector", "rule", "problems", "saved", "wasted", "false mastery", "unfinished"],
        [
            [
                run.selector,
                run.rule,
                _amount(run.problems),
                run.problems_saved and _amount(run.problems_saved),
                _amount(run.wasted),
                _share(run.false_mastery),
                _share(run.unfinished),
            ]
            for run in runs
        ],
    )


def _amount(estimate: Estimate) -> str:
    mean, low, high = estimate
    if low is None or high is None:
        return f"{mean:.1f}"
    return f"{mean:.1f} +-{max(high - mean, mean - low):.1f}"


def _share(estimate: Estimate) -> str:
    mean, low, high = estimate
    if low is None or high is None:
        return f"{mean:.1%}"
    return f"{mean:.1%} ({100 * low:.1f}-{100 * high:.1f})"
