"""The options that give a command its store, and an engine over it."""

import argparse
import os

from ckt_adapters.cli.model_options import add_model_options, model_from
from ckt_adapters.plugins import load_rule
from ckt_engine import Engine

STORE_VARIABLE = "CKT_STORE"


def add_store_option(parser: argparse.ArgumentParser) -> None:
    preset = os.environ.get(STORE_VARIABLE) or None
    parser.add_argument(
        "--store",
        metavar="PATH_OR_URL",
        default=preset,
        required=preset is None,
        help=f"a SQLite file or a postgresql:// URL (default: ${STORE_VARIABLE}, "
        "which keeps a password out of the list of processes)",
    )


def add_engine_options(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser, required=True)
    parser.add_argument("--rule", help="a name or MODULE:NAME (default: the model's)")


def engine_from(args: argparse.Namespace) -> Engine:
    """An engine still in memory, so that bad options are refused before a store is created."""
    model = model_from(args)
    assert model is not None
    return Engine(model, None if args.rule is None else load_rule(args.rule))
