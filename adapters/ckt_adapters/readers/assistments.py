"""ASSISTments 2009: with a row for each skill of an answer, or with the skills collapsed."""

import re
from collections.abc import Callable, Mapping, Sequence

from ckt_adapters.readers import plain, values
from ckt_adapters.readers.header import has, key
from ckt_adapters.readers.options import ReadOptions
from ckt_adapters.readers.tabular import Format
from ckt_adapters.writers import unguarded
from ckt_engine.log import Coded, Rows

SCAFFOLDING = "scaffolding"

_COLLAPSED = re.compile(r"\d+(_\d+)++")
_RESAVED = re.compile(r"\d+\.0")


def assistments_format(header: Sequence[str], options: ReadOptions) -> Format | None:
    if not has(header, "order_id", "user_id", "correct", "skill_id skill_name original"):
        return None
    # Names are missing more often than ids, and the collapsed release keeps only one of them.
    by_name = key(options.kc_model or "") == "skillname"
    synonyms = {
        "student": ["user_id"],
        "correct": ["correct"],
        "kcs": ["skill_name"] if by_name else ["skill_id", *plain.SYNONYMS["kcs"]],
        "order": ["order_id"],
        "event_id": ["event_id", "order_id"],
        "original": ["original"],
    }
    return Format(
        name="ASSISTments",
        synonyms={**plain.SYNONYMS, **synonyms},
        text=_text,
        kcs=_skills,
        extras=() if options.scaffolding else ("original",),
        refine=_main_questions,
    )


def _text(cell: str) -> str:
    name = unguarded(cell)
    return name[:-2] if _RESAVED.fullmatch(name) else name


def _skills(
    cells: Sequence[str], separator: str | None, text: Callable[[str], str]
) -> tuple[str, ...]:
    # R and the database write a missing skill as a word.
    present = [cell.strip() for cell in cells if cell.strip() not in ("NA", "NULL")]
    collapsed = all(map(_COLLAPSED.fullmatch, present))
    return values.kcs(present, "_" if collapsed else separator, text)


def _main_questions(rows: Rows, extras: Mapping[str, Coded[str]]) -> Rows:
    if "original" not in extras:
        return rows
    return rows.without(
        extras["original"].where(lambda c: c.lower() in ("0", "false")), SCAFFOLDING
    )
