"""`ckt refine`: propose repairs to the mapping from steps to KCs, or apply those accepted."""

import argparse
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

import attrs

from ckt_adapters.cli import model_options, refine_text
from ckt_adapters.cli.log_options import add_reading_options, options_from, say_how_read
from ckt_adapters.cli.output import ProgressLine, add_html_option, add_json_option, emit
from ckt_adapters.cli.paths import Input, Output
from ckt_adapters.cli.spelling import command, free_name, options, path, reading
from ckt_adapters.files import FilePath, load_model, write_all
from ckt_adapters.qmatrix import proposals, q_csv, read_q
from ckt_adapters.qmatrix.datashop import Template
from ckt_adapters.qmatrix.inputs import Inputs, read_inputs
from ckt_engine import Model, model_to_json
from ckt_engine.errors import InputError, listed
from ckt_engine.fit import UNFITTED
from ckt_engine.log import Log
from ckt_engine.mapping import APPLIED, TRACER, MapChange, Refinement, StepMap, applied
from ckt_engine.progress import Progress
from ckt_engine.qmatrix import METHODS
from ckt_engine.refinement import refine
from ckt_engine.remap import refined_model

_SEARCH = ("method", "factors", "unit", "min_confidence")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "ckt refine RESPONSES --q Q --out Q2 [options]\n"
        "       ckt refine LOG [--model M] --out M2 [options]\n"
        "       ckt refine [LOG] [--q Q | --model M] --apply PROPOSALS --out FILE"
    )
    add = parser.add_argument
    answers = "a table of students by items, or logs in any format; - is standard input"
    add("logs", nargs="*", type=Input, metavar="RESPONSES | LOG", help=answers)
    add("--q", type=Input, metavar="FILE", help="the mapping: a Q-matrix, or a DataShop export")

    add = parser.add_argument_group("the search").add_argument
    add("--method", choices=[*METHODS, TRACER], help=f"default: auto, or for a log {TRACER}")
    add("--factors", type=Input, metavar="FILE", help="features of items, to explain splits by")
    add("--unit", help="the unit of a log whose first attempts are the responses")
    add("--min-confidence", type=float, metavar="CHANCE", help="default: 0.7, or for a log 0.75")
    add("--seed", type=int, default=0, help="default: 0")

    add = parser.add_argument_group("keeping control").add_argument
    repeatable = partial(add, action="append", default=[])
    repeatable("--lock", nargs=2, metavar=("ITEM", "KC"), help="leave one cell as given")
    repeatable("--lock-item", metavar="ITEM", help="leave an item's KCs as given")
    repeatable("--lock-kc", metavar="KC", help="leave the items that need a KC as given")
    add("--locks", type=Input, metavar="FILE", help="a table of item and kc, or declined proposals")
    add("--proposals", type=Output, metavar="FILE", help="write the proposals as a table to edit")
    add("--apply", type=Input, metavar="FILE", help="make the changes accepted in that table")
    repeatable("--accept", metavar="NAME", help="make only this change, or this item's or KC's")
    add("--amend", action="store_true", help="keep the proposals already made in the output file")

    add = parser.add_argument_group("the refined mapping").add_argument
    add("--out", type=Output, metavar="FILE", help="a Q-matrix if .csv, a model file if .json")
    add("--out-q", type=Output, metavar="FILE", help="as a Q-matrix in CSV")
    add("--out-model", type=Output, metavar="FILE", help="as a model file")
    add("--out-datashop", type=Output, metavar="FILE", help="as a DataShop KC-model import file")
    add("--template", type=Input, metavar="FILE", help="the export to build that on (default: --q)")
    add("--name", help="of the new KC model in DataShop (default: refined)")
    add("--keep-params", action="store_true", help="do not refit the model's parameters to the log")
    model_options.add_model_options(parser)
    model_options.add_rule_option(parser)
    add_reading_options(parser)
    add_html_option(parser)
    add_json_option(parser)


def run(args: argparse.Namespace) -> None:
    _check_options(args)
    model = model_options.model_from(args) or model_options.with_settings(UNFITTED, args)
    paths, template = _paths(args), _template(args)
    as_log = args.method == TRACER or args.unit is not None
    with ProgressLine() as progress:
        given = read_inputs(
            args.logs, args.q, model, options_from(args), as_log=as_log, progress=progress
        )
        say_how_read(given.reading)
        # What writing would raise is raised before a long search.
        _tables(args, paths, template, given.mapping)
        result, declined = _decided(args, given, model, paths, progress)
        files, notes = _tables(args, paths, template, result.refined)
        if "model" in paths:
            log = given.answers if isinstance(given.answers, Log) and not args.keep_params else None
            rule = None if log is None else model_options.rule_from(args, model)
            model, on_model = refined_model(result.refined, model, log, rule, progress=progress)
            files[paths["model"]], notes = [model_to_json(model)], on_model + notes
    if "proposals" in paths:
        files[paths["proposals"]] = proposals.proposals_csv(result.recommended, declined)
    result = attrs.evolve(result, notes=(*result.notes, *notes))
    report = {**result.to_dict(), "outputs": paths}
    if result.method != APPLIED:
        for change in report["changes"]:
            change["command"] = _accepting(args, change["label"], *change["requires"])
        report["command"] = _accepting(args)
    if args.html:
        from ckt_adapters.report import refinement_page

        files[args.html] = [refinement_page(report)]
    write_all(files)
    emit(args, report, lambda: refine_text.refinement_text(result, paths))


def _check_options(args: argparse.Namespace) -> None:
    if not args.logs and args.apply is None:
        raise InputError("name a table of responses with --q FILE, or a log; see ckt refine --help")
    if args.apply and (given := list(options(args, *_SEARCH))):
        raise InputError(f"--apply makes no search: leave out {' '.join(given)}")
    others = args.factors, args.q, args.model, args.template, args.apply, args.locks
    if [*args.logs, *others].count("-") > 1:
        raise InputError("standard input can stand for one file only; name the others")


def _paths(args: argparse.Namespace) -> dict[str, str]:
    """The files to write, by their kinds."""
    named = args.out_q, args.out_model, args.out_datashop, args.proposals, args.html
    paths = {k: file for k, file in zip(refine_text.KINDS, named, strict=True) if file is not None}
    if args.out is not None:
        usual = "q" if args.q else "model"
        kind = {".csv": "q", ".json": "model"}.get(Path(args.out).suffix.lower(), usual)
        if paths.setdefault(kind, args.out) is not args.out:
            raise InputError(
                f"--out and --out-{kind} both name {refine_text.KINDS[kind]}; give one"
            )
    if not {"", "-"}.isdisjoint(paths.values()):
        raise InputError("an output needs a file's name; --json prints the result")
    return paths


def _template(args: argparse.Namespace) -> Template | None:
    if args.out_datashop is None:
        if (args.template, args.name) != (None, None):
            raise InputError("--template and --name are for --out-datashop FILE; add that")
        return None
    if args.template is None and args.q in (None, "-"):
        raise InputError(
            "--out-datashop needs --template FILE, your export of a KC model from DataShop: "
            "only that has the Step IDs that an import goes by"
        )
    return Template.read(args.template or args.q, args.encoding)


def _decided(
    args: argparse.Namespace, given: Inputs, model: Model, paths: dict[str, str], progress: Progress
) -> tuple[Refinement, list[MapChange]]:
    """The result to write, and the proposals that it does not make."""
    mapping = given.mapping
    locks = [*map(tuple, args.lock), *((item, None) for item in args.lock_item)]
    locks += ((None, kc) for kc in args.lock_kc)
    locks += [] if args.locks is None else proposals.read_locks(args.locks, mapping)
    if args.apply is None and given.answers is not None:
        offered = refine(
            given.answers,
            None if args.q is None else mapping,
            args.method,
            model=model,
            rule=args.rule and model_options.rule_from(args, model),
            factors=args.factors and proposals.read_factors(args.factors, mapping),
            unit=args.unit,
            locked=locks,
            min_confidence=args.min_confidence,
            seed=args.seed,
            progress=progress,
        )
        chosen, every = offered.recommended, list(offered.changes)
    else:
        chosen, declined = proposals.read_proposals(args.apply, mapping)
        # A lead stands declined in the table until someone accepts it, there or by its name.
        taken = {kc for change in chosen if change.regroups for kc in change.kcs}
        leads = [each for each in declined if each.action == "split" and each.kc not in taken]
        offered, every = Refinement(APPLIED, mapping, (*chosen, *leads)), chosen + declined
    chosen = offered.chosen(args.accept) if args.accept else chosen
    chosen = list(dict.fromkeys([*(_made_before(offered, paths) if args.amend else ()), *chosen]))
    declined = [change for change in every if change not in chosen]
    if offered.method == APPLIED or args.accept or set(chosen) != set(offered.recommended):
        return applied(mapping, chosen, locked=locks, declined=len(declined)), declined
    return offered, declined


def _made_before(offered: Refinement, paths: Mapping[str, str]) -> Iterable[MapChange]:
    for kind, file in paths.items():
        if kind in ("q", "model") and Path(file).exists():
            try:
                yield from offered.made_in(read_q(file) if kind == "q" else load_model(file))
            except InputError as error:
                raise InputError(f"cannot amend {file}: {error}. Name a new file") from None


def _tables(
    args: argparse.Namespace, paths: Mapping[str, str], template: Template | None, mapping: StepMap
) -> tuple[dict[FilePath, Iterable[str]], list[str]]:
    """The lines of the Q-matrix and of the DataShop file, if asked for, and notes on them."""
    files: dict[FilePath, Iterable[str]] = {paths["q"]: q_csv(mapping)} if "q" in paths else {}
    if template is None:
        return files, []
    made = template.filled(mapping, args.name, args.kc_model)
    notes = [f"The DataShop import file adds the KC model '{made.name}'."]
    if made.rows_without_kc:
        notes.append(f"Steps that it leaves without a KC: {made.rows_without_kc:,}.")
    if made.unmatched:
        notes.append(f"The export has no row for {listed(made.unmatched, 3)}.")
    return files | {paths["datashop"]: made.lines}, notes


def _accepting(args: argparse.Namespace, *labels: str) -> str:
    """The command that makes these proposals: from their table, or else by the same search."""
    settings = "q", "model", "params", "threshold", "min_success", "textbook", "rule"
    words = [*reading(args), *options(args, *settings)]
    if args.proposals:
        words.append(f"--apply={path(args.proposals)}")
    else:
        words += options(args, *_SEARCH, "locks", "lock_item", "lock_kc")
        words += [f"--seed={args.seed}"] if args.seed else []
        words += (word for cell in args.lock for word in ("--lock", *cell))
    words += (f"--accept={label}" for label in labels)
    out = free_name(f"refined.{'csv' if args.q else 'json'}")
    return command("refine", *words, "--amend", "--out", out)
