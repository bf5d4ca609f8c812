"""How results show in a notebook: some sentences and the first rows of their tables."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

ROWS = 10


def notebook_html(
    sentences: Iterable[str], tables: Mapping[str, Sequence[Mapping[str, Any]]]
) -> str:
    """HTML in which every value stays text. A table's title is how to get all its records."""
    parts = [f"<p>{escape(sentence)}</p>" for sentence in sentences]
    parts += [_table(title, records) for title, records in tables.items() if records]
    # Without these classes, Jupyter would typeset a name such as "$3 and $4" as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _table(title: str, records: Sequence[Mapping[str, Any]]) -> str:
    shown = records if len(records) <= 2 * ROWS else records[:ROWS]
    cut = "" if shown is records else f": the first {ROWS} of {len(records):,} rows"
    columns = list(records[0])
    head = "".join(f"<th>{escape(column)}</th>" for column in columns)
    rows = ("".join(f"<td>{escape(_text(row[key]))}</td>" for key in columns) for row in shown)
    return (
        f'<p><code>{escape(title)}</code>{cut}</p><div style="overflow-x:auto"><table>'
        f"<thead><tr>{head}</tr></thead><tbody><tr>{'</tr><tr>'.join(rows)}</tr></tbody>"
        "</table></div>"
    )


def _text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.3f}" if abs(value) < 100 else f"{value:,.1f}"
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    return "-" if value is None else f"{value:,}" if type(value) is int else str(value)
