"""`ckt evaluate`: score a model's predictions, or compare rules by cross-validation."""

import argparse
from collections.abc import Iterator

from ckt_adapters.cli.log_options import add_cluster_options, add_log_options, opened_log
from ckt_adapters.cli.model_options import (
    add_model_options,
    add_rule_option,
    model_from,
    rule_from,
    with_settings,
)
from ckt_adapters.cli.output import ProgressLine, add_json_option, emit, skipped_rows, table
from ckt_engine.evaluate import (
    Accuracy,
    CrossValidation,
    Evaluation,
    Mastery,
    Scores,
    cross_validate,
    evaluate,
)
from ckt_engine.fit import UNFITTED

_SCORE_HEADER = ["steps", "AUC", "RMSE", "log loss"]
_SCOPES = {"all": "all steps", "multi_kc": "steps with several KCs"}


def configure(parser: argparse.ArgumentParser) -> None:
    add_log_options(parser)
    add_model_options(parser)
    add_rule_option(parser)
    parser.add_argument(
        "--folds",
        type=int,
        metavar="N",
        help="cross-validate by student, comparing standard, conjunctive, concatenated and --rule "
        "(default: 5 if no parameters are given)",
    )
    add_cluster_options(parser)
    add_json_option(parser)


def run(args: argparse.Namespace) -> None:
    model = model_from(args)
    rule = rule_from(args, model)
    with ProgressLine() as progress, opened_log(args, model, progress) as log:
        if model is not None and args.folds is None:
            scored = evaluate(log, model, rule)
            result, text = scored.to_dict(), _evaluation(scored)
        else:
            folds = 5 if args.folds is None else args.folds
            start = model or with_settings(UNFITTED, args)
            compared = cross_validate(log, folds, start=start, rules=[rule], progress=progress)
            result, text = compared.to_dict(), _cross_validation(compared)
    emit(args, result, lambda: "\n\n".join(text))


def _evaluation(scored: Evaluation) -> Iterator[str]:
    yield f"Scored under the {scored.rule} rule, each step before its outcome was seen."
    rows = list(_score_rows("all steps", scored))
    if scored.multi_kc:
        rows += _score_rows("several KCs", scored.multi_kc)
    yield table(["", *_SCORE_HEADER], rows)
    yield _mastery({"this model": scored.mastery}, scored.mastery)
    for name, scores in _layers(scored):
        yield table([name, "steps", "predicted", "observed"], _tenths(scores))
    notes = [
        f"Steps with a KC on the model's default parameters: {scored.fallbacks['default_kc']:,}."
    ]
    if scored.calibrated:
        notes.append(f"Steps that the calibration never saw: {scored.fallbacks['unseen_step']:,}.")
    else:
        notes.append("The model has no calibration layer for this rule; `ckt fit` adds one.")
    yield "\n".join([*notes, skipped_rows(scored.skipped)])


def _cross_validation(compared: CrossValidation) -> Iterator[str]:
    yield compared.verdict
    rows = [row for name, scored in compared.models.items() for row in _score_rows(name, scored)]
    yield table([f"{compared.folds} folds of {compared.students:,} students", *_SCORE_HEADER], rows)
    ways = {name: scored.mastery for name, scored in compared.models.items()}
    yield _mastery(ways, ways["conjunctive"])
    for scope, title in _SCOPES.items():
        rows = [
            [
                row["model"],
                "AUC" if row["measure"] == "auc" else "log loss",
                _interval(row["value"], row["interval"], ""),
                _interval(row["difference"], row["difference_interval"], "+")
                if row["model"] != "conjunctive"
                else None,
            ]
            for row in sorted(compared.comparison, key=lambda row: row["measure"])
            if row["scope"] == scope
        ]
        if rows:
            yield table([f"tracers, on {title}", "", "value", "less conjunctive"], rows)
    yield (
        "Ranges are 95% intervals over students. Concatenated makes each set of KCs one KC.\n"
        + skipped_rows(compared.models["conjunctive"].skipped)
    )


def _mastery(ways: dict[str, Mastery], rival: Mastery) -> str:
    found = {**ways, "three right in a row": rival.three_in_a_row}
    rows = ([name, *_numbers(way.share, way.success)] for name, way in found.items())
    return table(["steps whose KCs were mastered, by", "share", "right"], rows)


def _layers(scored: Evaluation | Accuracy) -> list[tuple[str, Scores]]:
    layers = {"tracer": scored.tracer, "calibrated": scored.calibrated}
    return [(name, scores) for name, scores in layers.items() if scores]


def _score_rows(label: str, scored: Evaluation | Accuracy) -> Iterator[list[object]]:
    for name, scores in _layers(scored):
        yield [
            f"{label}, {name}",
            scored.steps,
            *_numbers(scores.auc, scores.rmse, scores.log_loss),
        ]


def _tenths(scores: Scores) -> Iterator[list[object]]:
    for tenth in scores.calibration:
        label = f"{tenth['from']:.1f} to {tenth['to']:.1f}"
        yield [label, tenth["steps"], *_numbers(tenth["predicted"], tenth["observed"])]


def _numbers(*values: float | None) -> list[str | None]:
    return [None if value is None else f"{value:.4f}" for value in values]


def _interval(value: float, interval: tuple[float, float] | None, sign: str) -> str:
    ends = "" if interval is None else f" ({interval[0]:{sign}.4f} to {interval[1]:{sign}.4f})"
    return f"{value:{sign}.4f}{ends}"
