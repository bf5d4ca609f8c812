"""The options that say which logs a command reads, and how."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

from ckt_adapters.cli.output import note
from ckt_adapters.cli.paths import Input
from ckt_adapters.readers import ReadOptions, read_log
from ckt_adapters.readers.options import DATE_ORDERS, ROLES, TIME_UNITS
from ckt_engine import Model
from ckt_engine.errors import InputError, shown
from ckt_engine.log import Log
from ckt_engine.log.shards import Shards
from ckt_engine.progress import Progress, silent

_STATED = {"yes": True, "no": False}


def add_log_options(parser: argparse.ArgumentParser, *, kc_model: bool = True) -> None:
    parser.add_argument(
        "logs",
        nargs="+",
        type=Input,
        metavar="LOG",
        help="CSV, DataShop, KDD Cup, ASSISTments, xAPI, JSON Lines, Parquet or .xlsx; "
        "also in .gz or .zip, or - for standard input",
    )
    add_reading_options(parser, kc_model=kc_model)


def add_reading_options(parser: argparse.ArgumentParser, *, kc_model: bool = True) -> None:
    """The options alone, for a command that names its files in its own way."""
    group = parser.add_argument_group("reading the log")
    if kc_model:
        group.add_argument(
            "--kc-model", action=_Once, metavar="NAME", help="which of an export's KC models to use"
        )
    group.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="ROLE=NAME",
        help=f"the column that has a role, or ROLE= for none; the roles: {', '.join(ROLES)}",
    )
    group.add_argument(
        "--ignore",
        action="append",
        default=[],
        metavar="COLUMN",
        help="leave this column out; may be repeated",
    )
    group.add_argument(
        "--kc-separator", metavar="TEXT", help="what joins a step's KCs in one cell (default: ~~)"
    )
    group.add_argument(
        "--pass-mark",
        type=float,
        metavar="SCORE",
        help="the lowest score that counts as right (default: partial credit from 0 to 1)",
    )
    for outcome in ("right", "wrong"):
        group.add_argument(
            f"--{outcome}",
            action="append",
            default=[],
            metavar="TEXT",
            help=f"a code that stands for a {outcome} answer; may be repeated",
        )
    group.add_argument(
        "--time-unit", choices=list(TIME_UNITS), help="of times that are bare numbers"
    )
    group.add_argument("--dates", choices=DATE_ORDERS, help="how to read a date such as 01/02/2024")
    group.add_argument("--encoding", metavar="NAME", help="such as cp1252 (default: UTF-8)")
    group.add_argument("--scaffolding", action="store_true", help="keep scaffolding questions")
    group = parser.add_argument_group("saying what is otherwise judged from the rows")
    for flag, meaning in {
        "--duplicates": "the same answer at the same time is a duplicate",
        "--row-per-kc": "rows that differ only in their KCs are one answer",
        "--resubmissions": "a repeat of a problem after an error is a retry",
        "--newest-first": "rows that share a time have the newest first",
    }.items():
        group.add_argument(flag, choices=list(_STATED), help=f"whether {meaning}")
    group.add_argument(
        "--as-is", action="store_true", help="judge nothing: go by the header and these options"
    )


class _Once(argparse.Action):
    def __call__(
        self, parser: argparse.ArgumentParser, args: argparse.Namespace, name: Any, flag: Any = None
    ) -> None:
        if args.kc_model is not None:
            parser.error("--kc-model takes one KC model; `ckt compare` ranks several")
        args.kc_model = name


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
    return ReadOptions(
        kc_model=getattr(args, "kc_model", None),
        columns=columns,
        kc_separator=args.kc_separator,
        pass_mark=args.pass_mark,
        right=args.right,
        wrong=args.wrong,
        dates=args.dates,
        time_unit=args.time_unit,
        encoding=args.encoding,
        scaffolding=args.scaffolding,
        ignore=args.ignore,
        duplicates=_STATED.get(args.duplicates),
        row_per_kc=_STATED.get(args.row_per_kc),
        resubmissions=_STATED.get(args.resubmissions),
        newest_first=_STATED.get(args.newest_first),
        as_is=args.as_is,
    )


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
    group.add_argument("--workers", type=int, metavar="N", help="run on N new local processes")


@contextmanager
def opened_log(
    args: argparse.Namespace, model: Model | None, progress: Progress, **more: Any
) -> Iterator[Log | Shards[Log]]:
    """The command's log: in this process unless a cluster is asked for."""
    if args.scheduler is None and args.workers is None:
        yield log_from(args, model, progress, **more)
        return
    from ckt_adapters.cluster import connected, read_shards, send_module

    for rule in args.rule if isinstance(args.rule, list) else [args.rule or ""]:
        if ":" in rule:
            send_module(rule.partition(":")[0])
    options = options_from(args).keywords() | more
    with connected(args.scheduler, workers=args.workers) as client:
        progress("Reading on the workers, files", len(args.logs), None)
        shards = read_shards(client, args.logs, model, progress=progress, **options)
        say_how_read(shards.gather(attrgetter("reading"))[0])
        yield shards
