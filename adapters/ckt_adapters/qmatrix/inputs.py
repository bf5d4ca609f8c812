"""What refinement works on: answers of either kind, and the mapping, wherever it comes from."""

from collections.abc import Sequence
from pathlib import Path

import attrs

from ckt_adapters.qmatrix.datashop import KCModelExport
from ckt_adapters.qmatrix.readers import is_log, read_q_or_export, response_table
from ckt_adapters.readers import ReadOptions, read_log
from ckt_adapters.readers.logs import read
from ckt_adapters.readers.reading import Request
from ckt_adapters.readers.tables.sources import STANDARD_INPUT
from ckt_engine import Model
from ckt_engine.errors import InputError, listed
from ckt_engine.log import Log
from ckt_engine.mapping import QMatrix, Responses, Step, StepMap
from ckt_engine.progress import Progress, silent
from ckt_engine.remap import mapping_of
from ckt_engine.remap.step_log import steps_of, with_mapping


@attrs.frozen(eq=False)
class Inputs:
    """`answers` is None where changes are to be made to a mapping alone."""

    answers: Log | Responses | None
    mapping: StepMap
    reading: str = ""


def read_inputs(
    paths: Sequence[str],
    q: str | None,
    model: Model,
    options: ReadOptions,
    *,
    as_log: bool = False,
    progress: Progress = silent,
) -> Inputs:
    """The mapping is that in the file `q`, else the model's, and then a log's own."""
    given = None if q is None else read_q_or_export(q, options)
    if isinstance(given, KCModelExport):
        mapping = given.mapping(options.kc_model)
    else:
        mapping = given or StepMap.of_model(model)
    if not paths:
        if not mapping.needs:
            raise InputError(
                "there is no mapping to change: give a Q-matrix, a model that lists problems, "
                "or the log"
            )
        return Inputs(None, mapping)
    if not as_log and _are_responses(paths, given is not None, mapping, options):
        return _test(paths[0], given, mapping, options)
    options = attrs.evolve(options, keep=(*options.keep, "CF (*)"))  # DataShop's factors.
    if given is None:
        log = read_log(paths, model=model, progress=progress, **options.keywords())
        return Inputs(log, mapping_of(log, model), log.reading)
    mapped = with_mapping(model, mapping)
    without_kcs = attrs.evolve(options, columns={**options.columns, "kcs": ""})
    log = read(paths, Request(without_kcs, mapped, progress, must_map=False)).log
    if isinstance(given, KCModelExport):
        logged = {step.item: step for step in steps_of(log, mapped).values}
        mapping = given.mapping(options.kc_model, logged)
    return Inputs(log, mapping_of(log, model, mapping), log.reading)


def _are_responses(
    paths: Sequence[str], has_q: bool, mapping: StepMap, options: ReadOptions
) -> bool:
    path, *others = paths
    if others or options.columns:
        return False
    if path == STANDARD_INPUT or (Path(path).exists() and not Path(path).is_file()):
        return has_q  # A pipe can be read only once.
    found = is_log(path, mapping.steps, options)
    if found is None and not has_q:
        raise InputError(
            f"{path}: a table of responses needs its Q-matrix, --q FILE; and if this is a log, "
            "name its columns with --column student=NAME and --column correct=NAME"
        )
    return not found


def _test(
    path: str, given: QMatrix | KCModelExport | None, mapping: StepMap, options: ReadOptions
) -> Inputs:
    """A Q-matrix must have just the items answered. A model or an export may have more."""
    items = given.items if isinstance(given, QMatrix) else ()
    responses, reading = response_table(path, items, options)
    if isinstance(given, KCModelExport):
        named = {item: Step.of(item) for item in responses.items}
        mapping = given.mapping(options.kc_model, named)
    if strays := [item for item in responses.items if item not in mapping.steps]:
        raise InputError(
            f"{path}: the mapping has no KCs for {listed(strays)}; name each column after one of "
            f"its items, such as {listed(mapping.items, 1)}, or remove it"
        )
    return Inputs(responses, mapping, reading)
