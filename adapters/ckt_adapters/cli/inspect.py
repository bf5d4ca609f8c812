"""`ckt inspect`: how a log is read, before anything is computed from it."""

import argparse
from collections.abc import Iterator, Mapping
from typing import Any

from ckt_adapters.cli.log_options import add_log_options, options_from
from ckt_adapters.cli.output import ProgressLine, add_json_option, emit, table
from ckt_adapters.cli.paths import Input
from ckt_adapters.files import load_model
from ckt_adapters.readers import Inspection, inspect
from ckt_engine.errors import listed


def configure(parser: argparse.ArgumentParser) -> None:
    add_log_options(parser)
    parser.add_argument("--model", type=Input, help="a model file that maps steps to KCs")
    add_json_option(parser)


def run(args: argparse.Namespace) -> None:
    model = None if args.model is None else load_model(args.model)
    with ProgressLine() as progress:
        found = inspect(args.logs, model=model, progress=progress, **options_from(args).keywords())
    emit(args, found.to_dict(), lambda: "\n\n".join(_paragraphs(found)))


def _paragraphs(found: Inspection) -> Iterator[str]:
    for file in found.files:
        yield from _describe(file)
    yield found.reading
    counts = [
        ("students", found.students),
        ("problems served", found.problems),
        ("distinct problems", found.distinct_problems),
        ("KCs", found.kcs),
        ("steps", found.steps),
        ("  answered correctly", f"{found.correct / max(found.steps, 1):.1%}"),
        ("  with several KCs", f"{found.multi_kc_steps / max(found.steps, 1):.1%}"),
    ]
    yield table(["In the log", ""], counts)
    fates = [(f"skipped: {reason}", rows) for reason, rows in found.skipped.items()]
    yield table(["Rows", ""], [("read", found.rows), ("used as steps", found.steps), *fates])
    if found.first_time:
        yield f"Times run from {found.first_time} to {found.last_time}."
    if not found.kcs:
        choice = any(file["kc_models"] and not file["kc_model"] for file in found.files)
        yield "No step has a KC yet: " + (
            "choose a KC model with --kc-model NAME. `ckt compare` ranks them."
            if choice
            else "name their column with --column kcs=NAME, or map the steps with --model FILE."
        )


def _describe(file: Mapping[str, Any]) -> Iterator[str]:
    notes = [file["format"]]
    if "sheet" in file or "separator" in file:
        kind = f"sheet {file['sheet']}" if "sheet" in file else f"{file['separator']}-separated"
        notes.append(f"{kind}, with the header on line {file.get('header_line', 0)}")
    notes += [
        f"{what.replace('_', ' ')} left out: {file[what]:,}"
        for what in ("blank_rows", "repeated_headers")
        if what in file
    ]
    yield f"{file['source']}: {'; '.join(notes)}"
    columns = [(role, ", ".join(dict.fromkeys(names))) for role, names in file["columns"].items()]
    yield table(["Role", "Column"], columns, longest=80)
    if file["ignored"]:
        yield f"Columns ignored: {listed(file['ignored'], 40)}."
    if file["kc_models"]:
        used = {file["kc_model"]: f"{file['kc_model']} (used)"}
        models = [
            (used.get(name, name), model["kcs"], model["steps"], f"{model['multi_kc_share']:.1%}")
            for name, model in file["kc_models"].items()
        ]
        yield table(["KC model", "KCs", "Steps", "With several KCs"], models, longest=80)
