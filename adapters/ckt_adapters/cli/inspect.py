"""`ckt inspect`: how a log is read, before anything is computed from it."""

import argparse
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from ckt_adapters.cli.log_options import add_log_options, options_from
from ckt_adapters.cli.output import ProgressLine, add_json_option, emit, table
from ckt_adapters.files import load_model
from ckt_adapters.readers import log_of_readings
from ckt_adapters.readers.formats import readings
from ckt_adapters.readers.reading import Reading, Request
from ckt_engine.log import Log


def configure(parser: argparse.ArgumentParser) -> None:
    add_log_options(parser)
    parser.add_argument("--model", metavar="FILE", help="a model file that maps steps to KCs")
    add_json_option(parser)


def run(args: argparse.Namespace) -> None:
    model = None if args.model is None else load_model(args.model)
    with ProgressLine() as progress:
        found = list(readings(args.logs, Request(options_from(args), model, progress, survey=True)))
    # Records can change their keys midway. The last reading of a file has them all.
    files = list({reading.source: _file(reading) for reading in found}.values())
    rows = sum(len(reading.rows) + sum(reading.rows.skipped.values()) for reading in found)
    log = log_of_readings(found)
    if log.kc_names or (model and model.problems):
        log = log.mapped(model)
    result = {
        "format": ", ".join(dict.fromkeys(file["format"] for file in files)),
        "rows": rows,
        **_counts(log),
        "likely_kc_separator": _likely_separator(log),
        "files": files,
    }
    emit(args, result, lambda: "\n\n".join(_paragraphs(result)))


def _file(reading: Reading) -> dict[str, Any]:
    return {
        "source": reading.source,
        "format": reading.format,
        **reading.layout,
        "columns": reading.columns,
        "kc_model": reading.kc_model,
        "kc_models": {
            name: {**model._asdict(), "multi_kc_share": model.multi_kc_share}
            for name, model in reading.compare_kc_models().items()
        },
    }


def _counts(log: Log) -> dict[str, Any]:
    times = np.empty(0) if log.time is None else log.time[~np.isnan(log.time)]
    return {
        "students": len(log.student.values),
        "steps": len(log),
        "problems": log.servings,
        "distinct_problems": len(log.problem.values),
        "kcs": len(log.kc_names),
        "correct": int(log.correct.sum()),
        "multi_kc_steps": int((log.widths > 1).sum()),
        "first_time": _moment(times.min()) if len(times) else None,
        "last_time": _moment(times.max()) if len(times) else None,
        "skipped": log.skipped,
    }


def _likely_separator(log: Log) -> str | None:
    """What seems to join KCs, in a log where each step has one: some KC is made of other KCs."""
    names = set(log.kc_names)
    for mark in ";,|+_ " if all(len(kcs) < 2 for kcs in log.kcs.values) else "":
        if any(names.issuperset(map(str.strip, n.split(mark))) for n in names if mark in n):
            return mark
    return None


def _moment(seconds: float) -> str | None:
    try:
        moment = datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds)
    except OverflowError:  # The first or last day of the calendar, with an offset.
        return None
    return moment.isoformat(timespec="seconds")


def _paragraphs(result: Mapping[str, Any]) -> Iterator[str]:
    for file in result["files"]:
        yield from _describe(file)
    steps = result["steps"]
    counts = [
        ("students", result["students"]),
        ("problems served", result["problems"]),
        ("distinct problems", result["distinct_problems"]),
        ("KCs", result["kcs"]),
        ("steps", steps),
        ("  answered correctly", f"{result['correct'] / max(steps, 1):.1%}"),
        ("  with several KCs", f"{result['multi_kc_steps'] / max(steps, 1):.1%}"),
    ]
    yield table(["In the log", ""], counts)
    fates = [(f"skipped: {reason}", rows) for reason, rows in result["skipped"].items()]
    yield table(["Rows", ""], [("read", result["rows"]), ("used as steps", steps), *fates])
    if result["first_time"]:
        yield f"Times run from {result['first_time']} to {result['last_time']}."
    if mark := result["likely_kc_separator"]:
        yield f"Some KCs look like several joined together. If so, pass --kc-separator {mark!r}."
    if not result["kcs"]:
        choice = any(file["kc_models"] and not file["kc_model"] for file in result["files"])
        yield "No step has a KC yet: " + (
            "choose a KC model with --kc-model NAME."
            if choice
            else "name their column with --column kcs=NAME, or map the steps with --model FILE."
        )


def _describe(file: Mapping[str, Any]) -> Iterator[str]:
    notes = [file["format"]]
    if "separator" in file:
        notes.append(
            f"{file['separator']}-separated, with the header on line {file['header_line']}"
        )
    notes += [
        f"{what.replace('_', ' ')} left out: {file[what]:,}"
        for what in ("blank_rows", "repeated_headers")
        if what in file
    ]
    yield f"{file['source']}: {'; '.join(notes)}"
    columns = [(role, ", ".join(dict.fromkeys(names))) for role, names in file["columns"].items()]
    yield table(["Role", "Column"], columns, longest=80)
    if file["kc_models"]:
        models = [
            (
                name + (" (used)" if name == file["kc_model"] else ""),
                *(model["kcs"], model["steps"], f"{model['multi_kc_share']:.1%}"),
            )
            for name, model in file["kc_models"].items()
        ]
        yield table(["KC model", "KCs", "Steps", "With several KCs"], models, longest=80)
