"""The options that say which logs a command reads, and how."""

import argparse

from ckt_adapters.readers import ReadOptions, read_log
from ckt_adapters.readers.options import DATE_ORDERS, ROLES
from ckt_engine import Model
from ckt_engine.display.progress import Progress, silent
from ckt_engine.errors import InputError, shown
from ckt_engine.log import Log


def add_log_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "logs",
        nargs="+",
        metavar="LOG",
        help="CSV, DataShop, KDD Cup, ASSISTments, xAPI, JSON Lines or Parquet; "
        "also in .gz or .zip, or - for standard input",
    )
    add_reading_options(parser)


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    """The options alone, for a command that names its files in its own way."""
    group = parser.add_argument_group("reading the log")
    group.add_argument("--kc-model", metavar="NAME", help="which of an export's KC models to use")
    group.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="ROLE=NAME",
        help=f"the column that has a role, or ROLE= for none; the roles: {', '.join(ROLES)}",
    )
    group.add_argument(
        "--kc-separator", metavar="TEXT", help="what joins a step's KCs in one cell (default: ~~)"
    )
    group.add_argument(
        "--pass-mark", type=float, metavar="SCORE", help="the lowest score that counts as right"
    )
    group.add_argument("--dates", choices=DATE_ORDERS, help="how to read a date such as 01/02/2024")
    group.add_argument("--encoding", metavar="NAME", help="such as cp1252 (default: UTF-8)")
    group.add_argument(
        "--scaffolding", action="store_true", help="keep ASSISTments' scaffolding questions"
    )


def options_from(args: argparse.Namespace) -> ReadOptions:
    columns = {}
    for choice in args.column:
        role, equals, name = choice.partition("=")
        if not equals:
            raise InputError(
                f"--column takes ROLE=NAME, such as student=login; not {shown(choice)}"
            )
        columns[role.strip().lower()] = name
    return ReadOptions(
        kc_model=args.kc_model,
        columns=columns,
        kc_separator=args.kc_separator,
        pass_mark=args.pass_mark,
        dates=args.dates,
        encoding=args.encoding,
        scaffolding=args.scaffolding,
    )


def log_from(args: argparse.Namespace, model: Model | None, progress: Progress = silent) -> Log:
    return read_log(args.logs, model=model, progress=progress, **options_from(args).keywords())
