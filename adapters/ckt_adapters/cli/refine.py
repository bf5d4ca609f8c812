"""`ckt refine`: propose repairs to the mapping from steps to KCs, or apply those accepted."""

import argparse

import attrs

from ckt_adapters.cli.log_options import add_reading_options, options_from, say_how_read
from ckt_adapters.cli.model_options import (
    add_model_options,
    add_rule_option,
    model_from,
    with_settings,
)
from ckt_adapters.cli.output import ProgressLine, add_html_option, add_json_option, emit
from ckt_adapters.cli.paths import Input, Output
from ckt_adapters.cli.refine_outputs import Outputs
from ckt_adapters.cli.refine_text import refinement_text
from ckt_adapters.cli.spelling import command, free_name, options, path, reading
from ckt_adapters.files import write_all
from ckt_adapters.plugins import load_rule
from ckt_adapters.qmatrix import read_factors, read_locks, read_proposals
from ckt_adapters.qmatrix.inputs import read_inputs
from ckt_engine.errors import InputError
from ckt_engine.fit import UNFITTED
from ckt_engine.mapping import APPLIED, TRACER, Lock, MapChange, StepMap, applied
from ckt_engine.qmatrix import METHODS, Auto
from ckt_engine.refinement import refine
from ckt_engine.remap.editing import MIN_CONFIDENCE

_SEARCH = ("method", "factors", "unit", "min_confidence")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "ckt refine RESPONSES --q Q --out Q2 [options]\n"
        "       ckt refine LOG [--model M] --out M2 [options]\n"
        "       ckt refine [LOG] [--q Q | --model M] --apply PROPOSALS --out FILE"
    )
    parser.add_argument(
        "logs",
        type=Input,
        nargs="*",
        metavar="RESPONSES | LOG",
        help="a table of students by items, or logs in any format; - is standard input",
    )
    parser.add_argument(
        "--q",
        type=Input,
        metavar="FILE",
        help="the mapping: a Q-matrix, or a DataShop KC-model export",
    )
    _add_search_options(parser)
    _add_review_options(parser)
    _add_output_options(parser)
    add_model_options(parser)
    add_rule_option(parser)
    add_reading_options(parser)
    add_html_option(parser)
    add_json_option(parser)


def _add_search_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the search")
    group.add_argument(
        "--method",
        choices=[*METHODS, TRACER],
        help=f"default: auto for responses, {TRACER} for a log; "
        "the others take a log's first attempts",
    )
    group.add_argument(
        "--factors",
        type=Input,
        metavar="FILE",
        help="features of steps to explain splits by: a column item, and one for each factor",
    )
    group.add_argument("--unit", help="the unit of a log whose first attempts are the responses")
    group.add_argument(
        "--min-confidence",
        type=float,
        metavar="CHANCE",
        help=f"to propose a change (default: {Auto().min_confidence} for auto, "
        f"{MIN_CONFIDENCE} for {TRACER})",
    )
    group.add_argument("--seed", type=int, default=0, help="default: 0")


def _add_review_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("keeping control (the --lock options may be repeated)")
    for option, names, what in (
        ("--lock", ("ITEM", "KC"), "one cell"),
        ("--lock-item", ("ITEM",), "an item's KCs"),
        ("--lock-kc", ("KC",), "the items that need a KC"),
    ):
        help_text = f"leave {what} as given"
        group.add_argument(
            option, nargs=len(names), action="append", default=[], metavar=names, help=help_text
        )
    group.add_argument(
        "--locks",
        type=Input,
        metavar="FILE",
        help="a table of item and kc, or proposals: those declined",
    )
    group.add_argument(
        "--proposals", type=Output, metavar="FILE", help="write the proposals as a table to edit"
    )
    group.add_argument(
        "--accept",
        action="append",
        metavar="NAME",
        help="make only the changes to this item, or the split or merge of this KC (repeatable)",
    )
    group.add_argument(
        "--apply",
        type=Input,
        metavar="FILE",
        help="make the changes accepted in that table, with no search",
    )


def _add_output_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the refined mapping")
    group.add_argument(
        "--out", type=Output, metavar="FILE", help="a Q-matrix if .csv, a model file if .json"
    )
    group.add_argument("--out-q", type=Output, metavar="FILE", help="as a Q-matrix in CSV")
    group.add_argument("--out-model", type=Output, metavar="FILE", help="as a model file")
    group.add_argument(
        "--out-datashop", type=Output, metavar="FILE", help="as a DataShop KC-model import file"
    )
    group.add_argument(
        "--template",
        type=Input,
        metavar="FILE",
        help="your KC-model export to build that on (default: --q)",
    )
    group.add_argument("--name", help="of the new KC model in DataShop (default: refined)")
    group.add_argument(
        "--keep-params", action="store_true", help="do not refit the model's parameters to the log"
    )


def run(args: argparse.Namespace) -> None:
    _check_options(args)
    model = model_from(args) or with_settings(UNFITTED, args)
    outputs = Outputs.of(args, model, None if args.rule is None else load_rule(args.rule))
    as_log = args.method == TRACER or args.unit is not None
    with ProgressLine() as progress:
        given = read_inputs(
            args.logs, args.q, model, options_from(args), as_log=as_log, progress=progress
        )
        say_how_read(given.reading)
        outputs.rehearse(given)
        locks = _locks(args, given.mapping)
        declined: list[MapChange] = []
        if args.apply is None and given.answers is not None:
            result = refine(
                given.answers,
                None if args.q is None else given.mapping,
                args.method,
                model=model,
                rule=outputs.rule,
                factors=None if args.factors is None else read_factors(args.factors, given.mapping),
                unit=args.unit,
                locked=locks,
                min_confidence=args.min_confidence,
                seed=args.seed,
                progress=progress,
            )
        else:
            accepted, declined = read_proposals(args.apply, given.mapping)
            result = applied(given.mapping, accepted, locked=locks, declined=len(declined))
        if args.accept:
            accepted = result.chosen(args.accept)
            declined += (change for change in result.changes if change not in accepted)
            result = applied(given.mapping, accepted, declined=len(declined))
        files, notes = outputs.render(given, result, declined, progress)
    result = attrs.evolve(result, notes=(*result.notes, *notes))
    report = {**result.to_dict(), "outputs": outputs.paths}
    if result.method != APPLIED:
        for change, record in zip(result.changes, report["changes"], strict=True):
            record["command"] = _accepting(args, f"--accept={change.subject}")
        report["command"] = _accepting(args)
    if args.html:
        from ckt_adapters.report import refinement_page

        files[args.html] = [refinement_page(report)]
    write_all(files)
    emit(args, report, lambda: refinement_text(result, outputs.paths))


def _check_options(args: argparse.Namespace) -> None:
    if not args.logs and args.apply is None:
        raise InputError("name a table of responses with --q FILE, or a log; see ckt refine --help")
    if args.apply and (given := list(options(args, *_SEARCH))):
        raise InputError(f"--apply makes no search: leave out {' '.join(given)}")


def _accepting(args: argparse.Namespace, *which: str) -> str:
    """The command that makes these proposals: from their table, or else by the same search."""
    given = [
        *reading(args),
        *options(args, "q", "model", "params", "threshold", "min_success", "textbook", "rule"),
    ]
    if args.proposals:
        given.append(f"--apply={path(args.proposals)}")
    else:
        given += options(args, *_SEARCH, "locks", *["seed"] * bool(args.seed))
        given += (f"--lock-item={item}" for [item] in args.lock_item)
        given += (f"--lock-kc={kc}" for [kc] in args.lock_kc)
        given += (word for cell in args.lock for word in ("--lock", *cell))
    return command(
        "refine", *given, *which, "--out", free_name(f"refined.{'csv' if args.q else 'json'}")
    )


def _locks(args: argparse.Namespace, mapping: StepMap) -> list[Lock]:
    return [
        *((item, kc) for item, kc in args.lock),
        *((item, None) for [item] in args.lock_item),
        *((None, kc) for [kc] in args.lock_kc),
        *([] if args.locks is None else read_locks(args.locks, mapping)),
    ]
