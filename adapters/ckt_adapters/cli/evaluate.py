"""`ckt evaluate`: score a model's predictions, or compare rules by cross-validation."""

import argparse
from collections.abc import Container, Iterator
from typing import Any

from ckt_adapters.cli.log_options import add_cluster_options, add_log_options, opened_log
from ckt_adapters.cli.model_options import (
    add_model_options,
    add_rule_option,
    model_from,
    with_settings,
)
from ckt_adapters.cli.output import (
    ProgressLine,
    add_json_option,
    emit,
    first_rows,
    skipped_rows,
    table,
)
from ckt_adapters.plugins import load_rule
from ckt_engine.declarations import rule_for, rule_identity, unfitted_rules
from ckt_engine.evaluate import (
    CrossValidation,
    Evaluation,
    Groups,
    cross_validate,
    evaluate,
)
from ckt_engine.evaluate.stopping import SAMPLE
from ckt_engine.fit import UNFITTED

_SCOPES = {"all": "all steps", "multi_kc": "steps with several KCs"}
_BY_GROUP = {
    "learning": "learning",
    "bias": "predicted less observed",
    "share": "skipped at mastery",
    "success": "right, of those",
}


def configure(parser: argparse.ArgumentParser) -> None:
    add_log_options(parser)
    add_model_options(parser)
    add_rule_option(parser, several=True)
    parser.add_argument(
        "--folds",
        type=int,
        metavar="N",
        help="cross-validate by student, comparing standard, conjunctive, concatenated and --rule "
        "(default: 5 if no parameters are given)",
    )
    add_sample_options(parser)
    add_cluster_options(parser)
    add_json_option(parser)


def add_sample_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--by", metavar="NAME", help="compare the groups or arms in this column")
    about = "try stopping on students with this many steps in all"
    parser.add_argument("--sample", type=int, default=SAMPLE, metavar="STEPS", help=about)


def run(args: argparse.Namespace) -> None:
    model = model_from(args)
    start, options = model or with_settings(UNFITTED, args), {"by": args.by, "sample": args.sample}
    given = list(map(load_rule, args.rule)) or [rule_for(start)]
    rules = {rule_identity(rule): rule for rule in given}
    with ProgressLine() as progress, opened_log(args, model, progress) as log:
        if model is not None and args.folds is None:
            models = {name: evaluate(log, model, rule, **options) for name, rule in rules.items()}
            results = {name: scored.to_dict() for name, scored in models.items()}
            result: dict[str, Any] = results[rule_identity(given[0])] | {"models": results}
            text = [*_evaluations(models), *unfitted_rules(model, rules)]
        else:
            folds = 5 if args.folds is None else args.folds
            found = cross_validate(
                log, folds, start=start, rules=given, progress=progress, **options
            )
            result, text = found.to_dict(), list(_cross_validation(found))
    emit(args, result, lambda: "\n\n".join([*text, skipped_rows(result["skipped"])]))


def groups_text(groups: Groups) -> str:
    """The verdict, and each group's measures with their 95% intervals."""
    measures = [measure for measure in _BY_GROUP if measure in groups.records[0]]
    rows = [
        [row["group"] or "(blank)", row["students"]]
        + [_interval(row[name], row[f"{name}_interval"], "z.1%") for name in measures]
        for row in groups.records
    ]
    header = [groups.by, "students", *(_BY_GROUP[name] for name in measures)]
    return f"{groups.verdict}\n{first_rows(header, rows)}"


def _evaluations(models: dict[str, Evaluation]) -> Iterator[str]:
    first = next(iter(models.values()))
    yield "Each step is scored before its outcome is seen."
    yield from _tables(models, "", _SCOPES)
    for name, scored in models.items():
        for predictor, scores in ("tracer", scored.tracer), ("calibrated", scored.calibrated):
            if scores:
                header = [f"{name}, {predictor}", "steps", "predicted", "observed"]
                yield table(header, map(_tenth, scores.calibration))
        if scored.groups:
            yield f"Under {name}: {groups_text(scored.groups)}"
        if scored.calibrated:
            yield f"Steps that the calibration never saw: {scored.fallbacks['unseen_step']:,}."
        else:
            yield f"The model has no calibration layer for {name}; `ckt fit` adds one."
    yield f"Steps with a KC on the model's default parameters: {first.fallbacks['default_kc']:,}."


def _cross_validation(found: CrossValidation) -> Iterator[str]:
    yield found.verdict
    yield from _tables(found.models, f"{found.folds} folds of {found.students:,} students", ["all"])
    for scope, title in _SCOPES.items():
        rows = [
            [
                row["model"],
                "AUC" if row["measure"] == "auc" else "log loss",
                _interval(row["value"], row["interval"], ".4f"),
                _interval(row["difference"], row["difference_interval"], "+.4f")
                if row["model"] != "conjunctive"
                else None,
            ]
            for row in sorted(found.comparison, key=lambda row: row["measure"])
            if row["scope"] == scope
        ]
        if rows:
            yield table([f"tracers, on {title}", "", "value", "less conjunctive"], rows)
    if groups := found.models["conjunctive"].groups:
        yield f"Under conjunctive: {groups_text(groups)}"
    yield "Ranges are 95% intervals over students. Concatenated makes each set of KCs one KC."


def _tables(models: dict[str, Evaluation], title: str, scopes: Container[str]) -> Iterator[str]:
    """Each model's scores, and what a tutor that stops at its mastery would have skipped."""
    scores = [
        [
            name,
            f"{_SCOPES[row['scope']]}, {row['predictor']}",
            row["steps"],
            *_numbers(row["auc"], row["rmse"], row["log_loss"]),
        ]
        for name, scored in models.items()
        for row in scored.records()
        if row["scope"] in scopes
    ]
    yield table([title, "", "steps", "AUC", "RMSE", "log loss"], scores)
    first = next(iter(models.values()))
    ways = [(f"mastery under {name}", scored.mastery) for name, scored in models.items()]
    stops = [
        [name, *_numbers(way.share, way.success)]
        for name, way in [*ways, ("three right in a row", first.mastery.three_in_a_row)]
    ]
    yield table(["a tutor that stops at", "share skipped", "right"], stops)
    if first.mastery.steps < first.steps:
        yield f"Stopping was tried on a sample of students, with {first.mastery.steps:,} steps."
    yield from (note for scored in models.values() for note in scored.notes)


def _tenth(tenth: dict[str, Any]) -> list[object]:
    label = f"{tenth['from']:.1f} to {tenth['to']:.1f}"
    return [label, tenth["steps"], *_numbers(tenth["predicted"], tenth["observed"])]


def _numbers(*values: float | None) -> list[str | None]:
    return [None if value is None else f"{value:.4f}" for value in values]


def _interval(value: float | None, interval: tuple[float, float] | None, form: str) -> str | None:
    ends = "" if interval is None else f" ({interval[0]:{form}} to {interval[1]:{form}})"
    return None if value is None else f"{value:{form}}{ends}"
