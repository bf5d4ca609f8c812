"""The options that say which logs a command reads, and how."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

import attrs

from ckt_adapters.cli.output import note
from ckt_adapters.cli.paths import Input
from ckt_adapters.readers import ReadOptions, read_log
from ckt_adapters.readers.reading import DATE_ORDERS, ROLES, TIME_UNITS
from ckt_engine import Model
from ckt_engine.errors import InputError, shown
from ckt_engine.log import Log
from ckt_engine.log.shards import Shards
from ckt_engine.progress import Progress, silent

READING = [name for name in attrs.fields_dict(ReadOptions) if name not in ("columns", "keep")]
"""The keywords of `read_log` that are options of the same name."""

_STATED = {"yes": True, "no": False}
_HABITS = {
    "duplicates": "the same answer at the same time is a duplicate",
    "row_per_kc": "rows that differ only in their KCs are one answer",
    "resubmissions": "a repeat of a problem after an error is a retry",
    "newest_first": "rows that share a time have the newest first",
}


def add_log_options(parser: argparse.ArgumentParser, *, kc_model: bool = True) -> None:
    formats = (
        "CSV, DataShop, KDD Cup, ASSISTments, xAPI, JSON Lines, Parquet or .xlsx; "
        "also in .gz or .zip, or - for standard input"
    )
    parser.add_argument("logs", nargs="+", type=Input, metavar="LOG", help=formats)
    add_reading_options(parser, kc_model=kc_model)


def add_reading_options(parser: argparse.ArgumentParser, *, kc_model: bool = True) -> None:
    """The options alone, for a command that names its files in its own way."""
    add = parser.add_argument_group("reading the log").add_argument
    if kc_model:
        add("--kc-model", metavar="NAME", help="one of an export's; `ckt compare` ranks several")
    roles = f"the column that has a role, or ROLE= for none; the roles: {', '.join(ROLES)}"
    add("--column", action="repeat", metavar="ROLE=NAME", help=roles)
    add("--ignore", action="repeat", metavar="COLUMN", help="leave this column out")
    add("--kc-separator", metavar="TEXT", help="what joins a step's KCs in one cell (default: ~~)")
    lowest = "the lowest score that counts as right (default: partial credit from 0 to 1)"
    add("--pass-mark", type=float, metavar="SCORE", help=lowest)
    add("--right", action="repeat", metavar="TEXT", help="a code that stands for a right answer")
    add("--wrong", action="repeat", metavar="TEXT", help="a code that stands for a wrong answer")
    add("--time-unit", choices=list(TIME_UNITS), help="of times that are bare numbers")
    add("--dates", choices=DATE_ORDERS, help="how to read a date such as 01/02/2024")
    add("--encoding", metavar="NAME", help="such as cp1252 (default: UTF-8)")
    add("--scaffolding", action="store_true", help="keep scaffolding questions")
    add = parser.add_argument_group("saying what is otherwise judged from the rows").add_argument
    for name, meaning in _HABITS.items():
        add(f"--{name.replace('_', '-')}", choices=list(_STATED), help=f"whether {meaning}")
    add("--as-is", action="store_true", help="judge nothing: go by the header and these options")


def options_from(args: argparse.Namespace) -> ReadOptions:
    columns: dict[str, str] = {}
    for choice in args.column:
        role, equals, name = choice.partition("=")
        if not equals:
            raise InputError(
                f"--column takes ROLE=NAME, such as student=login; not {shown(choice)}"
            )
        if columns.setdefault(role.strip().lower(), name) != name:
            raise InputError(f"--column names two columns for {shown(role)}; give one")
    given = {name: value for name, value in vars(args).items() if name in READING}
    given |= {name: _STATED.get(given[name]) for name in _HABITS}
    return ReadOptions(**given, columns=columns)


def log_from(
    args: argparse.Namespace, model: Model | None, progress: Progress = silent, **more: Any
) -> Log:
    """The command's log. `more` are further keywords of `read_log`."""
    options = options_from(args).keywords() | more
    log = read_log(args.logs, model=model, progress=progress, **options)
    say_how_read(log.reading)
    return log


def say_how_read(reading: str) -> None:
    if reading:
        note(reading)


def add_cluster_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("on Dask").add_mutually_exclusive_group()
    group.add_argument("--scheduler", metavar="ADDRESS", help="run on this scheduler's workers")
    group.add_argument("--workers", type=int, help="run on N new local processes")


@contextmanager
def opened_log(
    args: argparse.Namespace, model: Model | None, progress: Progress
) -> Iterator[Log | Shards[Log]]:
    """The command's log: in this process unless a cluster is asked for. It keeps any `--by`."""
    by, rules = vars(args).get("by"), vars(args).get("rule") or []
    keep = [] if by is None else [by]
    if args.scheduler is None and args.workers is None:
        yield log_from(args, model, progress, keep=keep)
        return
    from ckt_adapters.cluster import connected, read_shards, send_module

    for rule in rules if isinstance(rules, list) else [rules]:
        if ":" in rule:
            send_module(rule.partition(":")[0])
    options = options_from(args).keywords() | {"keep": keep}
    with connected(args.scheduler, workers=args.workers) as client:
        progress("Reading on the workers, files", len(args.logs), None)
        shards = read_shards(client, args.logs, model, progress=progress, **options)
        say_how_read(shards.gather(attrgetter("reading"))[0])
        yield shards
