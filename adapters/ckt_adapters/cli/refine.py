"""`ckt refine`: propose repairs to the mapping from steps to KCs, or apply those accepted."""

import argparse

import attrs
import numpy as np

from ckt_adapters.cli.html_option import add_html_option
from ckt_adapters.cli.log_options import add_reading_options
from ckt_adapters.cli.model_options import add_model_options, add_rule_option
from ckt_adapters.cli.output import ProgressLine, add_json_option, emit
from ckt_adapters.cli.refine_job import Job
from ckt_adapters.cli.refine_outputs import Outputs
from ckt_adapters.cli.refine_report import APPLIED, Report
from ckt_adapters.files import write_all
from ckt_adapters.qmatrix import read_locks, read_proposals
from ckt_engine.display.progress import Progress
from ckt_engine.errors import InputError, shown
from ckt_engine.log import Log
from ckt_engine.qmatrix import METHODS, Auto, QMatrix, Responses, refine
from ckt_engine.remap import METHOD, Locks, Remapping, StepMap, first_attempts, remap
from ckt_engine.remap.search import MIN_CONFIDENCE


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "ckt refine RESPONSES --q Q --out Q2 [options]\n"
        "       ckt refine LOG [--model M] --out M2 [options]\n"
        "       ckt refine [LOG] [--q Q | --model M] --apply PROPOSALS --out FILE"
    )
    parser.add_argument(
        "answers",
        nargs="*",
        metavar="RESPONSES | LOG",
        help="a table of students by items, or logs in any format; - is standard input",
    )
    parser.add_argument(
        "--q", metavar="FILE", help="the mapping: a Q-matrix, or a DataShop KC-model export"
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
        choices=[*METHODS, METHOD],
        help=f"default: auto for responses, {METHOD} for a log; "
        "the others take a log's first attempts",
    )
    group.add_argument("--unit", help="the unit of a log whose first attempts are the responses")
    group.add_argument(
        "--min-confidence",
        type=float,
        metavar="CHANCE",
        help=f"to propose a change (default: {Auto().min_confidence} for auto, "
        f"{MIN_CONFIDENCE} for {METHOD})",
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
        "--locks", metavar="FILE", help="a table of item and kc, or proposals: those declined"
    )
    group.add_argument("--proposals", metavar="FILE", help="write the proposals as a table to edit")
    group.add_argument(
        "--apply", metavar="FILE", help="make the changes accepted in that table, with no search"
    )


def _add_output_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the refined mapping")
    group.add_argument("--out", metavar="FILE", help="a Q-matrix if .csv, a model file if .json")
    group.add_argument("--out-q", metavar="FILE", help="as a Q-matrix in CSV")
    group.add_argument("--out-model", metavar="FILE", help="as a model file")
    group.add_argument("--out-datashop", metavar="FILE", help="as a DataShop KC-model import file")
    group.add_argument(
        "--template", metavar="FILE", help="your KC-model export to build that on (default: --q)"
    )
    group.add_argument("--name", help="of the new KC model in DataShop (default: refined)")
    group.add_argument(
        "--keep-params", action="store_true", help="do not refit the model's parameters to the log"
    )


def run(args: argparse.Namespace) -> None:
    _check_options(args)
    outputs = Outputs.of(args)
    with ProgressLine() as progress:
        job = Job.of(args, progress)
        outputs.rehearse(job)
        locks = _locks(args, job)
        if args.apply is None and job.answers is not None:
            result = _searched(args, job, job.answers, locks, progress)
        else:
            result = _applied(args, job, locks)
        files, notes = outputs.render(job, result, progress)
    report = Report(attrs.evolve(result, notes=(*result.notes, *notes)), outputs.paths)
    if args.html:
        from ckt_adapters.report import refinement_page

        files[args.html] = [refinement_page(report.to_dict())]
    write_all(files)
    emit(args, report.to_dict(), report.text)


def _check_options(args: argparse.Namespace) -> None:
    if not args.answers and args.apply is None:
        raise InputError("name a table of responses with --q FILE, or a log; see ckt refine --help")
    if args.apply and (args.method, args.unit, args.min_confidence) != (None, None, None):
        raise InputError("--apply makes no search: leave out --method, --unit and --min-confidence")
    if args.unit is not None and args.method == METHOD:
        raise InputError(f"--unit is for the other methods: {METHOD} follows the whole log")
    if args.min_confidence is not None and args.method not in (None, Auto.name, METHOD):
        raise InputError(f"--min-confidence is for auto and {METHOD}, not {args.method}")


def _locks(args: argparse.Namespace, job: Job) -> Locks:
    listed = [] if args.locks is None else read_locks(args.locks, job.mapping)
    typed = [
        *((item, kc) for item, kc in args.lock),
        *((item, None) for [item] in args.lock_item),
        *((None, kc) for [kc] in args.lock_kc),
    ]
    return Locks.of([*typed, *listed], job.mapping)


def _applied(args: argparse.Namespace, job: Job, locks: Locks) -> Remapping:
    accepted, declined = read_proposals(args.apply, job.mapping)
    for change in accepted:
        if locks.holds(*change.cell):
            raise InputError(
                f"{args.apply}: KC {shown(change.kc)} of {shown(change.item)} is both accepted and "
                "locked; decline it, or lift the lock"
            )
    notes = (f"Proposals not accepted: {len(declined):,}.",) if declined else ()
    return Remapping(APPLIED, job.mapping, tuple(accepted), notes=notes)


def _searched(
    args: argparse.Namespace, job: Job, answers: Log | Responses, locks: Locks, progress: Progress
) -> Remapping:
    mapping = job.mapping
    if isinstance(answers, Responses):
        whole = len(answers.items) == len(mapping.needs)
        q = mapping.to_q(None if whole else answers.items)
        return _from_table(args, job, answers, q, locks, progress)
    if args.method in METHODS or args.unit is not None:
        responses, q = first_attempts(answers, job.model, args.unit)
        result = _from_table(args, job, responses, q, locks, progress)
        note = (
            f"Only each student's earliest answers to {len(q.items):,} steps were used. This "
            f"method takes skills to be fixed; {METHOD} follows students as they learn."
        )
        skipped = {
            **answers.skipped,
            "not an earliest answer in the unit": len(answers) - result.steps,
        }
        return attrs.evolve(result, notes=(*result.notes, note), skipped=skipped)
    # Steps that the model lists and --q does not are traced, but are not in question.
    others = StepMap.of_model(job.model).needs.keys() - mapping.needs.keys()
    result = remap(
        answers,
        job.model,
        locked=Locks(locks.held | {(step.item, None) for step in others}),
        min_confidence=MIN_CONFIDENCE if args.min_confidence is None else args.min_confidence,
        seed=args.seed,
        progress=progress,
    )
    return attrs.evolve(result, original=mapping)


def _from_table(
    args: argparse.Namespace,
    job: Job,
    responses: Responses,
    q: QMatrix,
    locks: Locks,
    progress: Progress,
) -> Remapping:
    auto = Auto() if args.min_confidence is None else Auto(args.min_confidence)
    method = auto if args.method in (None, auto.name) else args.method
    found = refine(responses, q, method, locked=locks.cells(q), seed=args.seed, progress=progress)
    return Remapping(
        found.method,
        job.mapping,
        found.changes,
        found.ambiguities,
        found.notes,
        students=len(responses.students),
        steps=int(np.isfinite(responses.answers).sum()),
    )
