"""What `refine` and `compare` work on: answers and mappings, from whichever files hold them."""

from collections.abc import Collection, Sequence
from pathlib import Path

import attrs

from ckt_adapters.files import load_model
from ckt_adapters.qmatrix.datashop import KCModelExport, is_kc_model_export
from ckt_adapters.qmatrix.matrices import read_q_or_export
from ckt_adapters.qmatrix.quizzes import quiz_of
from ckt_adapters.qmatrix.responses import response_table
from ckt_adapters.readers import ReadOptions, read_kc_models, read_log
from ckt_adapters.readers.formats import likeness
from ckt_adapters.readers.kc_models import choose_model
from ckt_adapters.readers.logs import read
from ckt_adapters.readers.reading import Request
from ckt_adapters.readers.tables import Table
from ckt_adapters.readers.tables.opening import opened
from ckt_adapters.readers.tables.sources import STANDARD_INPUT
from ckt_engine import Model
from ckt_engine.compare import KCModel
from ckt_engine.errors import InputError, listed
from ckt_engine.fit import UNFITTED
from ckt_engine.log import Log
from ckt_engine.mapping import QMatrix, Responses, Step, StepMap
from ckt_engine.progress import Progress, silent
from ckt_engine.remap import mapping_of
from ckt_engine.remap.step_log import steps_of, with_mapping, without_kcs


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
    no_kcs = attrs.evolve(options, columns={**options.columns, "kcs": ""})
    log = read(paths, Request(no_kcs, mapped, progress, must_map=False))[0]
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
    if path == STANDARD_INPUT or Path(path).is_fifo() or Path(path).is_char_device():
        return has_q  # A pipe can be read only once.
    found = _is_log(path, mapping.steps, options)
    if found is None and not has_q:
        raise InputError(
            f"{path}: a table of responses needs its Q-matrix, --q FILE; and if this is a log, "
            "name its columns with --column student=NAME and --column correct=NAME"
        )
    return not found


def _is_log(path: str, items: Collection[str], options: ReadOptions) -> bool | None:
    """Whether a file has a row for each answer, or columns for these items. None if neither."""

    def of_log(cells: Sequence[str]) -> bool:
        # The log reader can say best why an export of KC models is no log.
        return likeness(cells, options) == 1 or is_kc_model_export(cells)

    def of_responses(cells: Sequence[str]) -> bool:
        return sum(cell in items for cell in cells) > 1 or quiz_of(cells) is not None

    with opened(path, options.encoding, lambda row: of_log(row) or of_responses(row)) as table:
        if not isinstance(table, Table):  # JSON is read only as a log.
            return True
        if not table.header_line or of_responses(table.header):
            return False
        return of_log(table.header) or None


def _test(
    path: str, given: QMatrix | KCModelExport | None, mapping: StepMap, options: ReadOptions
) -> Inputs:
    """A Q-matrix must have just the items answered. A model or an export may have more."""
    items = given.items if isinstance(given, QMatrix) else ()
    responses, reading = response_table(path, items, options)
    if isinstance(given, KCModelExport):
        named = {item: Step.of(item) for item in responses.items}
        mapping = given.mapping(options.kc_model, named)
    elif any(item in options.ignore for item in items):  # Its row stays in the mapping, as it is.
        mapping = StepMap(mapping.needs, mapping.kcs)
    if strays := [item for item in responses.items if item not in mapping.steps]:
        raise InputError(
            f"{path}: the mapping has no KCs for {listed(strays)}; name each column after one of "
            f"its items, such as {listed(mapping.items, 1)}, or leave it out with --ignore"
        )
    return Inputs(responses, mapping, reading)


def read_candidates(
    logs: Sequence[str],
    names: Sequence[str],
    files: Sequence[str],
    options: ReadOptions,
    progress: Progress = silent,
) -> tuple[dict[str, KCModel], Log]:
    """The KC models by name, and the log to judge them by.

    `names` choose among the log's KC models and those of exports in `files`. A file gives all its
    models unless some are named. The log keeps its KCs only if just one of its models is chosen.
    """
    own = read_kc_models(logs, progress=progress, **options.keywords())
    log = next(iter(own.values()))
    own = {name: each for name, each in own.items() if name}
    taken, in_files = set(own), []
    for file in dict.fromkeys(files):
        # DataShop's export of a KC model often repeats one of the log's.
        found = _models_in(file, log, options).items()
        in_files.append({f"{name} ({file})" if name in taken else name: kcs for name, kcs in found})
        taken.update(in_files[-1])
    chosen = {choose_model(logs[0], sorted(taken), name) for name in names}
    own = {name: each for name, each in own.items() if name in chosen or not names}
    kc_models: dict[str, KCModel] = dict(own)
    for models in in_files:
        kc_models |= {name: models[name] for name in models if name in chosen} or models
    return kc_models, next(iter(own.values())) if len(own) == 1 else without_kcs(log)


def _models_in(file: str, log: Log, options: ReadOptions) -> dict[str, KCModel]:
    if Path(file).suffix.lower() == ".json":
        return {file: load_model(file)}
    found = read_q_or_export(file, options)
    if not isinstance(found, KCModelExport):
        return {file: found}
    logged = {step.item: step for step in steps_of(log, UNFITTED).values}
    return {
        name: found.mapping(name, logged) for name in found.models or [found.choose_model(None)]
    }
