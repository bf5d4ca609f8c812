"""The options that give a command its model."""

import argparse

from ckt_adapters.files import load_model
from ckt_adapters.plugins import load_rule
from ckt_engine import Conjunctive, Model, Params, Rule
from ckt_engine.declarations import rule_for
from ckt_engine.errors import ModelError, shown
from ckt_engine.rules import BUILT_IN_RULES


def add_model_options(parser: argparse.ArgumentParser, *, required: bool = False) -> None:
    group = parser.add_argument_group("parameters")
    source = group.add_mutually_exclusive_group(required=required)
    source.add_argument("--model", metavar="FILE", help="a model file")
    source.add_argument(
        "--params", metavar="PRIOR,LEARN,GUESS,SLIP", help="the same parameters for every KC"
    )
    group.add_argument(
        "--threshold", type=float, metavar="K", help="of mastery (default: the model's, else 0.95)"
    )
    group.add_argument(
        "--textbook",
        action="store_true",
        help="copy a tutor without the safeguards: no margin, no confirming, errors can promote",
    )


def add_rule_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rule",
        help=f"{', '.join(BUILT_IN_RULES)}, an entry point or MODULE:NAME "
        "(default: the model's, else conjunctive)",
    )


def rule_from(args: argparse.Namespace, model: Model | None) -> Rule:
    if args.rule is not None:
        return load_rule(args.rule)
    return Conjunctive() if model is None else rule_for(model)


def model_from(args: argparse.Namespace) -> Model | None:
    """The model that the options describe, or None if they give no parameters."""
    if args.model is not None:
        return with_settings(load_model(args.model), args)
    if args.params is not None:
        return with_settings(Model(default=_params(args.params)), args)
    return None


def with_settings(model: Model, args: argparse.Namespace) -> Model:
    if args.textbook:
        model = model.textbook()
    return model if args.threshold is None else model.evolve(threshold=args.threshold)


def _params(text: str) -> Params:
    try:
        prior, learn, guess, slip = map(float, text.split(","))
    except ValueError:
        raise ModelError(
            f"--params takes four numbers, PRIOR,LEARN,GUESS,SLIP, such as 0.3,0.25,0.2,0.05; "
            f"not {shown(text)}"
        ) from None
    try:
        return Params(prior, learn, guess, slip)
    except ModelError as error:
        raise ModelError(f"--params: {error}") from None
