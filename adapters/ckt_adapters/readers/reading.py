"""What a format's reader is asked for, and what it gives."""

from collections.abc import Mapping
from typing import NamedTuple

import attrs
import numpy as np

from ckt_adapters.readers.options import ReadOptions
from ckt_engine import Model
from ckt_engine.display.progress import Progress, silent
from ckt_engine.log import Coded, Rows, log_of_rows


@attrs.frozen
class Request:
    """`survey` asks for every KC model, and excuses a log that has no KCs."""

    options: ReadOptions
    model: Model | None = None
    progress: Progress = silent
    survey: bool = False

    @property
    def needs_kcs(self) -> bool:
        return not self.survey and not (self.model and self.model.problems)


class KCModel(NamedTuple):
    """A KC model's KCs, the first attempts that have any, and those that have several."""

    kcs: int
    steps: int
    multi_kc_steps: int

    @property
    def multi_kc_share(self) -> float:
        return self.multi_kc_steps / max(self.steps, 1)


@attrs.frozen(eq=False, kw_only=True)
class Reading:
    """One file's rows, and how they were found.

    Attributes:
        columns: The names of the columns used, by role.
        kc_model: The one that the rows have their KCs from.
        kc_models: The KCs of each row under each model, if they were surveyed.
    """

    source: str
    format: str
    rows: Rows
    columns: Mapping[str, list[str]]
    layout: Mapping[str, str | int] = attrs.Factory(dict)
    kc_model: str | None = None
    kc_models: Mapping[str, Coded[tuple[str, ...]]] = attrs.Factory(dict)

    def compare_kc_models(self) -> dict[str, KCModel]:
        if not self.kc_models:
            return {}
        numbered = attrs.evolve(self.rows, line=np.arange(len(self.rows)), day_first_time=None)
        first_attempts = log_of_rows(numbered).line
        compared = {}
        for name, column in self.kc_models.items():
            kcs = column.take(first_attempts)
            steps, multi = kcs.where(len).sum(), kcs.where(lambda names: len(names) > 1).sum()
            compared[name] = KCModel(len(set().union(*kcs.values)), int(steps), int(multi))
        return compared
