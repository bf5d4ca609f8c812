"""`ckt refine`: propose repairs to the mapping from steps to KCs, or apply those accepted."""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import attrs

from ckt_adapters.cli import model_options
from ckt_adapters.cli.log_options import add_reading_options, options_from, say_how_read
from ckt_adapters.cli.output import (
    ProgressLine,
    add_html_option,
    add_json_option,
    emit,
    skipped_rows,
    table,
)
from ckt_adapters.cli.paths import Input, Output
from ckt_adapters.cli.spelling import command, free_name, options, path, reading
from ckt_adapters.files import FilePath, load_model, write_all
from ckt_adapters.qmatrix import proposals, q_csv, read_q
from ckt_adapters.qmatrix.datashop import Template
from ckt_adapters.qmatrix.inputs import Inputs, read_inputs
from ckt_engine import Model, model_to_json
from ckt_engine.errors import InputError, counted, listed
from ckt_engine.fit import UNFITTED
from ckt_engine.log import Log
from ckt_engine.mapping import (
    APPLIED,
    TRACER,
    Ambiguity,
    Evidence,
    HeldOut,
    MapChange,
    Refinement,
    StepMap,
    applied,
)
from ckt_engine.progress import Progress
from ckt_engine.qmatrix import METHODS
from ckt_engine.refinement import refine
from ckt_engine.remap import refined_model

_SEARCH = ("method", "factors", "unit", "min_confidence")
_KINDS = {
    "q": "the Q-matrix",
    "model": "the model",
    "datashop": "the DataShop import file",
    "proposals": "the proposals",
    "page": "the page",
}
_PROPOSALS_SHOWN, _ITEMS_SHOWN, _AMBIGUITIES_SHOWN = 50, 4, 8
_NOTHING_WRITTEN = (
    "Nothing was written. --out FILE makes every change but the leads, and with --accept NAME only "
    "those named. --proposals FILE writes a table in which to accept, decline and rename."
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "ckt refine RESPONSES --q Q --out Q2 [options]\n"
        "       ckt refine LOG [--model M] --out M2 [options]\n"
        "       ckt refine [LOG] [--q Q | --model M] --apply PROPOSALS --out FILE"
    )
    add = parser.add_argument
    answers = "a table of students by items, or logs in any format; - is standard input"
    add("logs", nargs="*", type=Input, metavar="RESPONSES | LOG", help=answers)
    add("--q", type=Input, help="the mapping: a Q-matrix, or a DataShop export")

    add = parser.add_argument_group("the search").add_argument
    add("--method", choices=[*METHODS, TRACER], help=f"default: auto, or for a log {TRACER}")
    add("--factors", type=Input, help="features of items, to explain splits by")
    add("--unit", help="the unit of a log whose first attempts are the responses")
    add("--min-confidence", type=float, metavar="CHANCE", help="default: 0.7, or for a log 0.75")
    add("--seed", type=int, default=0, help="for the search's random choices")

    add = parser.add_argument_group("keeping control").add_argument
    add("--lock", action="repeat", nargs=2, metavar=("ITEM", "KC"), help="leave one cell as given")
    add("--lock-item", action="repeat", metavar="ITEM", help="leave an item's KCs as given")
    add("--lock-kc", action="repeat", metavar="KC", help="leave a KC's items as given")
    add("--locks", type=Input, help="a table of item and kc, or declined proposals")
    add("--proposals", type=Output, help="write the proposals as a table to edit")
    add("--apply", type=Input, help="make the changes accepted in that table")
    add("--accept", action="repeat", metavar="NAME", help="make only this change, item or KC")
    add("--amend", action="store_true", help="keep the proposals already made in the output file")

    add = parser.add_argument_group("the refined mapping").add_argument
    add("--out", type=Output, help="a Q-matrix if .csv, a model file if .json")
    add("--out-q", type=Output, help="as a Q-matrix in CSV")
    add("--out-model", type=Output, help="as a model file")
    add("--out-datashop", type=Output, help="as a DataShop KC-model import file")
    add("--template", type=Input, help="the export to build that on (default: --q)")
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
    emit(args, report, lambda: _text(result, paths))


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
    paths = {k: file for k, file in zip(_KINDS, named, strict=True) if file is not None}
    if args.out is not None:
        usual = "q" if args.q else "model"
        kind = {".csv": "q", ".json": "model"}.get(Path(args.out).suffix.lower(), usual)
        if paths.setdefault(kind, args.out) is not args.out:
            raise InputError(f"--out and --out-{kind} both name {_KINDS[kind]}; give one")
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


# The result, as text.


def _text(result: Refinement, outputs: Mapping[str, str]) -> str:
    written = [f"Wrote {_KINDS[kind]} to {path}." for kind, path in outputs.items()]
    parts = [
        result.summary + (f"\n{skipped_rows(result.skipped)}" if result.skipped else ""),
        *_proposals(result),
        _held_out(result.held_out) if result.held_out and result.recommended else "",
        _ambiguities(result.ambiguities),
        "\n".join(result.notes),
        "\n".join(written) or _NOTHING_WRITTEN,
    ]
    return "\n\n".join(filter(None, parts))


def _proposals(result: Refinement) -> Iterator[str]:
    groups: dict[str | MapChange, list[MapChange]] = defaultdict(list)
    for change in result.changes:
        groups[change.item or change].append(change)
    for changes in list(groups.values())[:_PROPOSALS_SHOWN]:
        lines = _regrouping(changes[0]) if changes[0].regroups else _edits(changes, result.original)
        yield "\n".join(line.rstrip().replace("\n", "\\n") for line in lines)
    if len(groups) > _PROPOSALS_SHOWN:
        yield f"{len(groups) - _PROPOSALS_SHOWN:,} more items change: see --proposals or --json."


def _edits(changes: Sequence[MapChange], given: StepMap) -> Iterator[str]:
    """One item's changes, as a diff."""
    edited = [change.kc for change in changes]
    width = min(max(map(len, edited)), 40)
    yield changes[0].item
    yield from (f"    {kc}" for kc in given.needs[given.step(changes[0].item)] if kc not in edited)
    for change in sorted(changes, key=lambda change: change.action == "add"):
        sign = "+" if change.action == "add" else "-"
        yield f"  {sign} {change.kc:{width}}  {_evidence(change.evidence)}"
        yield from (f"      {line}" for line in _sentences(change.evidence))


def _regrouping(change: MapChange) -> Iterator[str]:
    by = f" by {change.factor}" if change.factor else ""
    yield f"{change.label}{by}  {_evidence(change.evidence)}"
    yield from (f"  {line}" for line in _sentences(change.evidence))
    for side in change.sides:
        right = "" if side.success is None else f", {side.success:.0%} right"
        steps = counted(len(side.items), "step") if side.items else "the other steps"
        yield f"  > {side.kc}: {steps}{right}" if change.action == "split" else f"  > {side.kc}"
        if side.when is None:
            yield from (f"      {item}" for item in side.items[:_ITEMS_SHOWN])
            if rest := side.items[_ITEMS_SHOWN:]:
                yield f"      and {len(rest):,} more"
        elif side.when not in side.kc:
            yield f"      {side.when}"


def _ambiguities(edits: Sequence[Ambiguity]) -> str:
    if not edits:
        return ""
    rows = [
        [edit.item, edit.action, edit.kc, "no answers could" if edit.structural else "too close"]
        for edit in edits[:_AMBIGUITIES_SHOWN]
    ]
    rest = "\nThe rest are in --json." if len(edits) > len(rows) else ""
    return (
        f"The data cannot tell whether to make {counted(len(edits), 'edit')}, not proposed:\n"
        f"{table(['item', 'edit', 'KC', 'why not'], rows, 60)}{rest}"
    )


def _evidence(evidence: Evidence) -> str:
    parts = ["a lead, made only if you accept it"] if evidence.kind == "difficulty" else []
    if (confidence := evidence.confidence) is not None and not parts:
        parts.append("confidence " + (">99%" if confidence > 0.99 else f"{confidence:.0%}"))
    if evidence.held_out_gain is not None:
        parts.append(f"held-out gain {evidence.held_out_gain:+,.1f}")
    if evidence.transfer_gain is not None:
        parts.append(f"beyond difficulty {evidence.transfer_gain:+,.1f}")
    if evidence.votes:
        agreeing = [method for method, agrees in evidence.votes.items() if agrees]
        names = f" ({', '.join(agreeing)})" if agreeing else ""
        parts.append(f"votes {len(agreeing)} of {len(evidence.votes)}{names}")
    return ", ".join(parts)


def _sentences(evidence: Evidence) -> Iterator[str]:
    yield from filter(None, [evidence.reason])
    if evidence.practice_before is not None:
        yield (
            f"Until mastery, a student would give about {evidence.practice_after:,.1f} answers on "
            f"the steps concerned, in place of {evidence.practice_before:,.1f}."
        )


def _held_out(held_out: HeldOut) -> str:
    ends = held_out.interval
    interval = f" (95% interval {ends[0]:,.1f} to {ends[1]:,.1f})" if ends else ""
    how = "Cross-validated over {}" if held_out.cross_validated else "On {} kept from the search"
    return (
        f"{how.format(counted(held_out.students, 'student'))}, the changes raise "
        f"the log-likelihood of {held_out.log_likelihood:,.1f} by {held_out.gain:,.1f}{interval}."
    )
