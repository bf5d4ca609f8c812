"""An export's KC models: their columns, and the choice of one."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from ckt_adapters.readers import header
from ckt_adapters.readers.reading import ReadOptions
from ckt_adapters.readers.tables import Table
from ckt_engine.errors import LogError, listed, shown
from ckt_engine.log import Coded

GENERATED = "Single-KC Unique-step"

KC_MODEL = "\0"
"""Begins the name of a tag that holds a KC model's KCs, so that they follow their rows."""

MAX_KC_COLUMNS = 5_000
"""An export with 50 KC models has a few hundred."""

_TITLE = re.compile(rf"(?:kc|knowledge[ _.]?component){header.BRACKETED}", re.IGNORECASE)


class KCCounts(NamedTuple):
    """A KC model's KCs, the first attempts that have any, and those that have several."""

    kcs: int
    steps: int
    multi_kc_steps: int

    @classmethod
    def of(cls, kcs: Coded[tuple[str, ...]]) -> "KCCounts":
        steps, multi = kcs.where(len).sum(), kcs.where(lambda names: len(names) > 1).sum()
        return cls(len(set().union(*kcs.values)), int(steps), int(multi))

    @property
    def multi_kc_share(self) -> float:
        return self.multi_kc_steps / max(self.steps, 1)


def columns_by_model(source: str, titles: Sequence[str]) -> dict[str, list[int]]:
    """The columns of each KC model, such as `KC (Default)`."""
    models: dict[str, list[int]] = {}
    for at, title in enumerate(titles):
        if (name := model_named_in(title)) is not None:
            models.setdefault(name, []).append(at)
    if sum(map(len, models.values())) > MAX_KC_COLUMNS:
        raise LogError(f"{source}: the limit is {MAX_KC_COLUMNS:,} KC columns")
    return models


def kc_columns(
    table: Table, roles: header.Roles, options: ReadOptions
) -> tuple[dict[str, list[int]], str | None, list[int]]:
    """The table's KC models, the one chosen, and the KCs' columns, whose first joins `roles`."""
    models, chosen, own = {}, None, [roles["kcs"]] if "kcs" in roles else []
    if name := options.columns.get("kcs"):
        own = header.chosen_for(table, "kcs", name)
    elif name is None and (models := columns_by_model(table.source, table.header)):
        if options.kc_model is not None or not own:
            chosen = choose_model(table.source, models, options.kc_model)
    elif name is None and options.kc_model:  # One of several plain columns.
        own = header.matching(table.header, options.kc_model)[:1] or own
    own = models[chosen] if chosen else own
    roles.update({"kcs": own[0]} if own else {})
    return models, chosen, own


def kc_models_in(tags: Mapping[str, Coded[Any]]) -> dict[str, Coded[tuple[str, ...]]]:
    """Rows from a file without some model have the empty text there, which becomes no KCs."""
    return {name[1:]: tag.map(tuple) for name, tag in tags.items() if name.startswith(KC_MODEL)}


def model_named_in(title: str) -> str | None:
    found = _TITLE.fullmatch(title.strip())
    return found and (found[1] or found[2]).strip()


def find_model(models: Collection[str], wanted: str) -> str | None:
    """The model of this name, or else the only one that is spelt much like it."""
    wanted = model_named_in(wanted) or wanted
    for spelling in (str, str.casefold, header.key):
        if len(alike := [name for name in models if spelling(name) == spelling(wanted)]) == 1:
            return alike[0]
    return None


def choose_model(source: str, models: Collection[str], wanted: str | None) -> str | None:
    """The one asked for, else the only one that DataShop did not generate, else None."""
    if wanted is None:
        own = [name for name in models if not header.has([name], GENERATED)] or list(models)
        return own[0] if len(own) == 1 else None
    if (found := find_model(models, wanted)) is None:
        raise LogError(
            f"{source}: there is no KC model {shown(wanted)}; "
            f"--kc-model takes one of {listed(list(models), 100)}"
        )
    return found


def choice_needed(source: str, needs: Mapping[str, Coded[tuple[str, ...]]]) -> LogError:
    """The stop that asks for a KC model, given each step's KCs under each."""
    models = {name: KCCounts.of(kcs) for name, kcs in needs.items()}
    lines = [
        f"  {model.multi_kc_share:6.1%}  {shown(name)} (KCs: {model.kcs:,}; steps: {model.steps:,})"
        for name, model in sorted(models.items(), key=lambda each: -each[1].multi_kc_share)
    ]
    return LogError(
        f"{source}: there are {len(lines)} KC models; choose one with --kc-model NAME, or rank "
        "them first with `ckt compare`. Each with its share of steps that have several KCs:\n"
        + "\n".join(lines)
    )
