"""An export's KC models: their columns, and the choice of one."""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from ckt_adapters.readers import header
from ckt_adapters.readers.formats import SYNONYMS
from ckt_adapters.readers.reading import Request
from ckt_adapters.readers.tables import Table
from ckt_engine.errors import LogError, listed, shown
from ckt_engine.log import Coded

GENERATED = "Single-KC Unique-step"

MAX_KC_COLUMNS = 5_000
"""An export with 50 KC models has a few hundred."""

_TITLE = re.compile(rf"(?:kc|knowledge[ _.]?component){header.BRACKETED}", re.IGNORECASE)
_RANK = re.compile(
    r"\d+(st|nd|rd|th)?|first|second(ary)?|third|primary|main|other|additional|extra"
)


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


def own_columns(
    table: Table, found: int | None, request: Request, exact: bool
) -> tuple[list[int], list[int]]:
    """The columns of the KCs, and a numbered family of them that is yet to be asked about."""
    options, name = request.options, request.options.columns.get("kcs")
    own = header.chosen_for(table, "kcs", name) if name else [] if found is None else [found]
    is_mapped = request.model is not None and bool(request.model.problems)
    if exact or options.as_is or name == "" or len(own) > 1 or (is_mapped and not own):
        return own, []
    family = _numbered(table, found)
    if family and options.kc_model is not None:
        return [header.named(table, options.kc_model, "--kc-model")], []
    return family[:1] or own, family


def _numbered(table: Table, own: int | None) -> list[int]:
    """Columns such as `skill1` and `skill2`, if the first is the KCs' own or they have none."""
    stems = [_RANK.sub("", header.key(title)).removesuffix("s") for title in table.header]
    if own is None:
        usual = (
            at for at, stem in enumerate(stems) if header.has([stem], " ".join(SYNONYMS["kcs"]))
        )
        own, batch = next(usual, None), table.peek()
        if own is None or batch is None or set(batch.column(own)) <= {"", "0", "1"}:
            return []
    family = [at for at, stem in enumerate(stems) if stem == stems[own] != ""]
    ranked = any(_RANK.search(header.key(table.header[at])) for at in family[1:])
    return family if ranked and family[0] == own else []


def join_or_choose(table: Table, family: Sequence[int]) -> LogError:
    titles = [table.header[at][:100] for at in family[:40]]
    return LogError(
        f"{table.source}: the columns {listed(titles, 40)} all seem to hold KCs; if a step needs "
        f"them all, pass --column {shlex.quote('kcs=' + ','.join(titles))}, and to go by one "
        f"alone, name it as in --kc-model {shlex.quote(titles[0])}"
    )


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
