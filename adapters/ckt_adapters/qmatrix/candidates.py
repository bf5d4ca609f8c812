"""The KC models to compare: a log's own, and those in other files."""

from collections.abc import Sequence
from pathlib import Path

from ckt_adapters.files import load_model
from ckt_adapters.qmatrix.datashop import KCModelExport
from ckt_adapters.qmatrix.readers import read_q_or_export
from ckt_adapters.readers import ReadOptions, read_kc_models
from ckt_adapters.readers.kc_models import choose_model
from ckt_engine.compare import KCModel
from ckt_engine.fit import UNFITTED
from ckt_engine.log import Log
from ckt_engine.progress import Progress, silent
from ckt_engine.remap.step_log import steps_of, without_kcs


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
