"""The options that give a command its model, its rule and its store."""

import argparse
import os

from ckt_adapters.cli.paths import Input, PlugIn
from ckt_adapters.files import load_model
from ckt_adapters.plugins import load_rule
from ckt_engine import Conjunctive, Engine, Model, Params, Rule
from ckt_engine.declarations import rule_for
from ckt_engine.errors import ModelError, shown
from ckt_engine.rules import BUILT_IN_RULES


def add_model_options(parser: argparse.ArgumentParser, *, required: bool = False) -> None:
    group = parser.add_argument_group("parameters")
    add = group.add_mutually_exclusive_group(required=required).add_argument
    add("--model", type=Input, help="a model file")
    add("--params", metavar="PRIOR,LEARN,GUESS,SLIP", help="the same parameters for every KC")
    add_settings_options(parser)


def add_settings_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("mastery (default: as in the model)").add_argument
    add("--threshold", type=float, metavar="K", help="the chance of knowing, in every lesson too")
    add("--min-success", type=float, metavar="S", help="the success that confirms it; 0 for none")
    add("--textbook", action="store_true", help="copy a tutor without the safeguards")


def add_rule_option(parser: argparse.ArgumentParser, *, several: bool = False) -> None:
    """With `several`, for a command that compares rules, `args.rule` is a list."""
    add, names = parser.add_argument, f"{', '.join(BUILT_IN_RULES)}, an entry point or MODULE:NAME"
    if several:
        add("--rule", type=PlugIn, action="repeat", help=f"a rule to compare: {names}")
    else:
        add("--rule", type=PlugIn, help=f"{names} (default: the model's, else conjunctive)")


def add_store_option(parser: argparse.ArgumentParser) -> None:
    preset = os.environ.get("CKT_STORE") or None
    parser.add_argument(
        "--store",
        type=Input,
        metavar="PATH_OR_URL",
        default=preset,
        required=preset is None,
        help="a SQLite file or a postgresql:// URL (default: $CKT_STORE, "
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


def rule_from(args: argparse.Namespace, model: Model | None) -> Rule:
    if args.rule is not None:
        return load_rule(args.rule)
    return Conjunctive() if model is None else rule_for(model)


def model_from(args: argparse.Namespace) -> Model | None:
    """The model that the options describe, or None if they give no parameters."""
    if args.model is not None:
        return with_settings(load_model(args.model), args)
    params = params_from(args)
    return None if params is None else with_settings(Model(default=params), args)


def with_settings(model: Model, args: argparse.Namespace) -> Model:
    model = model.textbook() if args.textbook else model
    return model.with_mastery(threshold=args.threshold, min_success=args.min_success)


def params_from(args: argparse.Namespace) -> Params | None:
    if args.params is None:
        return None
    try:
        prior, learn, guess, slip = map(float, args.params.split(","))
        return Params(prior, learn, guess, slip)
    except ModelError as error:
        raise ModelError(f"--params: {error}") from None
    except ValueError:
        raise ModelError(
            "--params takes four numbers, PRIOR,LEARN,GUESS,SLIP, such as 0.3,0.25,0.2,0.05; "
            f"not {shown(args.params)}"
        ) from None
