"""The options that give a command its store, and an engine over it."""

import argparse
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ckt_adapters.cli.model_options import (
    add_model_options,
    add_rule_option,
    model_from,
)
from ckt_adapters.cli.output import add_json_option
from ckt_adapters.cli.paths import Input
from ckt_adapters.plugins import load_rule
from ckt_adapters.stores import open_store
from ckt_engine import Engine

STORE_VARIABLE = "CKT_STORE"


def add_store_option(parser: argparse.ArgumentParser) -> None:
    preset = os.environ.get(STORE_VARIABLE) or None
    parser.add_argument(
        "--store",
        type=Input,
        metavar="PATH_OR_URL",
        default=preset,
        required=preset is None,
        help=f"a SQLite file or a postgresql:// URL (default: ${STORE_VARIABLE}, "
        "which keeps a password out of the list of processes)",
    )


def add_engine_options(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser, required=True)
    add_rule_option(parser)


def engine_from(args: argparse.Namespace) -> Engine:
    """An engine still in memory, so that bad options are refused before a store is created."""
    model = model_from(args)
    assert model is not None
    return Engine(model, None if args.rule is None else load_rule(args.rule))


@contextmanager
def opened_engine(args: argparse.Namespace) -> Iterator[Engine]:
    """The engine over a store that exists."""
    engine = engine_from(args)
    with open_store(args.store, create=False) as engine.store:
        yield engine


def add_course_option(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--course", metavar="NAME", help=f"'' for models without one (default: {default})"
    )


def add_action(
    actions: Any,
    work: Callable[[argparse.Namespace], None],
    *positionals: str,
    traces: bool = False,
) -> argparse.ArgumentParser:
    """An action of `ckt store`, named and described by its function. `traces` adds a model."""
    command: argparse.ArgumentParser = actions.add_parser(
        work.__name__.strip("_"), help=work.__doc__, description=work.__doc__
    )
    command.set_defaults(work=work)
    for name in positionals:
        command.add_argument(name, metavar=name.upper())
    add_store_option(command)
    if traces:
        add_engine_options(command)
    add_json_option(command)
    return command
