"""What `ckt refine` works on: answers of either kind, and the mapping, wherever it comes from."""

import argparse
from pathlib import Path
from typing import Self

import attrs

from ckt_adapters.cli.log_options import options_from
from ckt_adapters.cli.model_options import model_from, with_settings
from ckt_adapters.qmatrix import KCModelExport, read_responses
from ckt_adapters.qmatrix.readers import is_log, read_q_or_export
from ckt_adapters.readers import ReadOptions, read_log
from ckt_adapters.tables.sources import STANDARD_INPUT
from ckt_engine import Model
from ckt_engine.display.progress import Progress
from ckt_engine.errors import InputError, listed, shown
from ckt_engine.fit import UNFITTED
from ckt_engine.log import Log
from ckt_engine.qmatrix import QMatrix, Responses
from ckt_engine.remap import METHOD, Step, StepMap, mapping_of
from ckt_engine.remap.steps import steps_of


@attrs.frozen(eq=False)
class Job:
    """The inputs, read.

    Attributes:
        answers: None where proposals are applied to a mapping alone.
        model: The user's, or typical parameters. For a log, it has the mapping of `--q`.
    """

    answers: Log | Responses | None
    mapping: StepMap
    model: Model

    @classmethod
    def of(cls, args: argparse.Namespace, progress: Progress) -> Self:
        options = options_from(args)
        model = model_from(args) or with_settings(UNFITTED, args)
        given = None if args.q is None else read_q_or_export(args.q, options.encoding)
        mapping = _mapping(given, model, options)
        if not args.answers:
            if not mapping.needs:
                raise InputError(
                    "--apply needs the mapping to change: --q, a --model that lists problems, "
                    "or the log"
                )
            return cls(None, mapping, model)
        if _are_responses(args, given, mapping, options):
            return cls(*_responses(args.answers[0], given, mapping, options), model)
        if given is not None:  # The log's own KCs are of another KC model, and must not mix in.
            options = attrs.evolve(options, columns={**options.columns, "kcs": ""})
        mapped = model if given is None else with_mapping(model, mapping)
        log = read_log(args.answers, model=mapped, progress=progress, **options.keywords())
        if given is None:
            return cls(log, mapping_of(log, model), model)
        # A model may list a problem under its bare name, and so may a Q-matrix.
        logged = {step.item: step for step in steps_of(log, mapped).values}
        if isinstance(given, KCModelExport):
            mapping = given.mapping(options.kc_model, logged)
        needs = {logged.get(step.item, step): kcs for step, kcs in mapping.needs.items()}
        if logged.keys().isdisjoint(mapping.steps):
            raise InputError(
                f"{args.q}: none of its items, such as {shown(next(iter(mapping.steps)))}, is a "
                f"step of the log, such as {shown(next(iter(logged)))}; spell them alike"
            )
        mapping = attrs.evolve(mapping, needs=needs)
        return cls(log, mapping, with_mapping(model, mapping))


def with_mapping(model: Model, mapping: StepMap) -> Model:
    """The model with the mapping. KCs that it has no parameters for get typical ones."""
    lacking = model.default is None and not model.kcs.keys() >= set(mapping.kcs)
    return mapping.into(model.evolve(default=UNFITTED.default) if lacking else model)


def _mapping(given: QMatrix | KCModelExport | None, model: Model, options: ReadOptions) -> StepMap:
    if given is None:
        return StepMap.of_model(model)
    return StepMap.of_q(given) if isinstance(given, QMatrix) else given.mapping(options.kc_model)


def _are_responses(
    args: argparse.Namespace,
    given: QMatrix | KCModelExport | None,
    mapping: StepMap,
    options: ReadOptions,
) -> bool:
    path, *others = args.answers
    if others or args.method == METHOD or args.unit is not None or options.columns:
        return False
    if path == STANDARD_INPUT or (Path(path).exists() and not Path(path).is_file()):
        return given is not None  # A pipe can be read only once.
    found = is_log(path, mapping.steps, options)
    if found is None and given is None:
        raise InputError(
            f"{path}: a table of responses needs its Q-matrix, --q FILE; and if this is a log, "
            "name its columns with --column student=NAME and --column correct=NAME"
        )
    return not found


def _responses(
    path: str, given: QMatrix | KCModelExport | None, mapping: StepMap, options: ReadOptions
) -> tuple[Responses, StepMap]:
    """A Q-matrix must have just the items answered. A model or an export may have more."""
    items = given.items if isinstance(given, QMatrix) else ()
    responses = read_responses(
        path, items=items, pass_mark=options.pass_mark, encoding=options.encoding
    )
    if isinstance(given, KCModelExport):
        named = {item: Step.of(item) for item in responses.items}
        mapping = given.mapping(options.kc_model, named)
    if strays := [item for item in responses.items if item not in mapping.steps]:
        raise InputError(
            f"{path}: the mapping has no KCs for {listed(strays)}; name each column after one of "
            f"its items, such as {shown(next(iter(mapping.steps)))}, or remove it"
        )
    return responses, mapping
