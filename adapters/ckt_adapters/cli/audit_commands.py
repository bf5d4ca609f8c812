"""The commands that take an audit on to simulation, as its page prints them."""

import argparse
import shlex
from collections.abc import Iterator
from pathlib import Path

from ckt_engine import Model
from ckt_engine.audit.curriculum import LESSON_PROBLEMS, MOST_AFFECTED

_SAVED = "for-simulation.json"
_SETTINGS = ("threshold", "textbook")
_READING = (
    *("kc_model", "column", "kc_separator", "pass_mark", "right", "wrong", "dates", "time_unit"),
    *("encoding", "scaffolding"),
)


def simulation_commands(args: argparse.Namespace, model: Model) -> list[str]:
    """One command if a model file that can be simulated exists; else first one that saves it."""
    if args.save_model:
        return [_simulate(args.save_model, "--lesson", MOST_AFFECTED)]
    if MOST_AFFECTED in model.lessons:
        return [_simulate(args.model, "--lesson", MOST_AFFECTED, *_options(args, *_SETTINGS))]
    if 0 < len(model.problems) <= LESSON_PROBLEMS:
        return [_simulate(args.model, *_options(args, *_SETTINGS))]
    given = ["--model", _file(args.model)] if args.model else _options(args, "params")
    again = [*map(_file, args.logs), *given, *_options(args, *_READING, *_SETTINGS)]
    return [
        shlex.join(["ckt", "audit", *again, "--save-model", _SAVED]),
        _simulate(_SAVED, "--lesson", MOST_AFFECTED),
    ]


def _simulate(model_file: str, *options: str) -> str:
    words = "--model", _file(model_file), *options, "--students", "50", "--html", "simulation.html"
    return shlex.join(["ckt", "simulate", *words])


def _file(path: str) -> str:
    name = Path(path).name
    return f"./{name}" if name.startswith("-") and path != "-" else name


def _options(args: argparse.Namespace, *names: str) -> Iterator[str]:
    for name in names:
        option, given = f"--{name.replace('_', '-')}", getattr(args, name)
        for value in given if isinstance(given, list) else [given]:
            if value is not None and value is not False:
                yield option if value is True else f"{option}={value}"
