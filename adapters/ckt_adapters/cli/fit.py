"""`ckt fit`: estimate parameters from a log, and write a model file."""

import argparse
from collections import defaultdict

import attrs

from ckt_adapters.cli.log_options import add_cluster_options, add_log_options, opened_log
from ckt_adapters.cli.model_options import (
    add_model_options,
    add_rule_option,
    model_from,
    rule_from,
    with_settings,
)
from ckt_adapters.cli.output import (
    ProgressLine,
    add_json_option,
    emit,
    note,
    skipped_rows,
    table,
)
from ckt_adapters.cli.paths import Input, Output, check_paths
from ckt_adapters.files import save_model
from ckt_adapters.stores.exports import exported_model
from ckt_engine.errors import InputError, shown
from ckt_engine.fit import UNFITTED, Fit, fit
from ckt_engine.fit.space import Target
from ckt_engine.maintenance.coverage import summary, unfinishable

_SHOWN = 15
_ESTIMATE = "{:.3f} ({:.2f} to {:.2f})"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "--model or --params give the values to start from; a model's mapping is kept."
    add_log_options(parser)
    add_model_options(parser)
    add_rule_option(parser)
    parser.add_argument(
        "--out", type=Output, required=True, metavar="MODEL", help="the model file to write"
    )
    group = parser.add_argument_group("the search")
    group.add_argument(
        "--bound",
        action="repeat",
        metavar="[KC:]PARAMETER=LOW,HIGH",
        help="such as slip=0,0.1",
    )
    group.add_argument(
        "--fix",
        action="repeat",
        metavar="[KC:]PARAMETER=VALUE",
        help="such as guess=0.25 or add:prior=0.9",
    )
    group.add_argument("--max-iterations", type=int, default=300, help="then stop")
    group.add_argument(
        "--no-calibration",
        action="store_true",
        help="fit no prediction layer, and so confirm no mastery",
    )
    fading = group.add_mutually_exclusive_group().add_argument
    about = "let knowledge fade with time (default: if that predicts better)"
    fading("--forgetting", action="store_const", const=True, help=about)
    fading("--no-forgetting", action="store_const", const=False, dest="forgetting", help="never")
    add_cluster_options(parser)
    add_json_option(parser)


def run(args: argparse.Namespace) -> None:
    given = model_from(args)
    if given is None and (exported := exported_model(args.logs)):
        check_paths(args, Input(exported[0]))
        note(f"Starting from {exported[0]}, the model that was exported with the log.")
        given = with_settings(exported[1], args)
    start = given or with_settings(UNFITTED, args)
    rule = rule_from(args, start)
    bounds = {target: (low, high) for target, (low, high) in _settings(args.bound, "--bound", 2)}
    fixed = {target: value for target, (value,) in _settings(args.fix, "--fix", 1)}
    with ProgressLine() as progress, opened_log(args, given, progress) as log:
        fitted = fit(
            log,
            rule,
            start=start,
            bounds=bounds,
            fixed=fixed,
            calibration=not args.no_calibration,
            forgetting=args.forgetting,
            max_iterations=args.max_iterations,
            progress=progress,
        )
    save_model(fitted.model, args.out)
    obstacles = unfinishable(fitted.model, rule)
    result = {**fitted.to_dict(), "unfinishable": [*map(attrs.asdict, obstacles)], "out": args.out}
    caution = f"\n\nWarning: {summary(obstacles)}." if obstacles else ""
    emit(args, result, lambda: _text(fitted, args.out) + caution)


def _settings(texts: list[str], option: str, count: int) -> list[tuple[Target, list[float]]]:
    settings: list[tuple[Target, list[float]]] = []
    for text in texts:
        name, _, numbers = text.rpartition("=")
        kc, _, parameter = name.rpartition(":")
        try:
            values = [float(number) for number in numbers.split(",")]
        except ValueError:
            values = []
        if len(values) != count or not name:
            example = "slip=0,0.1" if count == 2 else "slip=0.1"
            raise InputError(f"{option} takes {example} or KC:{example}, not {shown(text)}")
        settings.append(((kc, parameter) if kc else parameter, values))
    return settings


def _text(fitted: Fit, out: str) -> str:
    busiest = sorted(fitted.by_kc, key=lambda kc: -kc["steps"])[:_SHOWN]
    rows = [
        [
            kc["kc"],
            kc["steps"],
            *(_ESTIMATE.format(kc[name], *kc["intervals"][name]) for name in fitted.pooled),
        ]
        for kc in busiest
    ]
    pooled = [f"{value:.3f}" for value in fitted.pooled.values()]
    parts = [
        f"{fitted.summary}\n{skipped_rows(fitted.skipped)}",
        table(
            ["KC, with 95% intervals", "steps", *fitted.pooled],
            [*rows, ["(pooled)", None, *pooled]],
        ),
    ]
    if len(fitted.by_kc) > _SHOWN:
        parts[-1] += f"\nThese are the {_SHOWN} KCs with the most steps; the model has them all."
    by_kind = defaultdict(list)
    for warning in fitted.warnings:
        by_kind[warning["kind"]].append([warning["kc"], warning["detail"]])
    for kind, kcs in by_kind.items():
        parts.append(table([f"Warning: {kind}", ""], kcs[:_SHOWN], longest=140))
        if len(kcs) > _SHOWN:
            parts[-1] += f"\n... and {len(kcs) - _SHOWN:,} more, which --json lists."
    return "\n\n".join([*parts, f"Wrote {out}."])
