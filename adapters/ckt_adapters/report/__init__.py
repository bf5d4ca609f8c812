"""Self-contained HTML pages. Each is drawn from a result's JSON alone, so the two always agree.

Every value is escaped, and a page's policy lets nothing else load or run.
"""

import base64
import hashlib
from collections.abc import Callable, Mapping
from functools import partial
from importlib.resources import files
from typing import Any

import numpy as np

from ckt_adapters.report.audit_data import Origin as Origin
from ckt_adapters.report.audit_data import audit_data as audit_data
from ckt_adapters.report.names import Names
from ckt_engine.audit.findings import duration, percent
from ckt_engine.errors import needs_extra

with needs_extra("analysis"):
    from jinja2 import Environment, PackageLoader, StrictUndefined
    from markupsafe import Markup, escape

_THRESHOLD_HEIGHT = 2 / 3
_MOST_EDITS = _MOST_CURVES = 500

FORMS: Mapping[str, Callable[[Any], str]] = {
    "count": "{:,}".format,
    "percent": percent,
    "confidence": lambda chance: ">99%" if chance > 0.99 else f"{chance:.0%}",
    "level": "{:z.0%}".format,
    "points": "{:+z.1%}".format,
    "duration": duration,
    "mean": "{:,.1f}".format,
    "threshold": lambda value: f"{value:.2f}" if round(value, 2) == value else str(value),
}


def audit_page(data: Mapping[str, Any], *, show_ids: bool = False, details: bool = False) -> str:
    """The page for what `audit_data` gives. Students go by their labels unless `show_ids`.

    `details` adds each rule's own counts, even where equal blame matters little.
    """
    labels = {student: label for label, student in data["report"]["labels"].items()}
    names = Names({} if show_ids else labels)
    view = {"show_ids": show_ids, "details": details}
    return _page("audit.html", names, audit=data, report=data["report"], **view)


def curves_page(data: Mapping[str, Any]) -> str:
    """The page for `Curves.to_dict()`."""
    return _page("learning.html", Names({}), found=data, most=_MOST_CURVES)


def policies_page(data: Mapping[str, Any]) -> str:
    """The page for `Policies.to_dict()`, with any `commands` that apply the chosen settings."""
    return _page("policies.html", Names({}), found=data)


def simulation_page(data: Mapping[str, Any]) -> str:
    """The page for `Simulation.to_dict()`."""
    return _page("simulation.html", Names({}), simulation=data)


def refinement_page(data: Mapping[str, Any]) -> str:
    """The page for `Refinement.to_dict()`."""
    return _page("refinement.html", Names({}), refinement=data, most=_MOST_EDITS)


def overview_page(data: Mapping[str, Any]) -> str:
    """The page for what `ckt store overview` prints as JSON. A teacher needs the students' ids."""
    return _page("overview.html", Names({}), overview=data)


def _page(template: str, names: Names, **data: Any) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )

    def name(text: str) -> Markup:
        return Markup("<bdi>{}</bdi>").format(names.short(text))

    environment.filters |= {kind: partial(_figure, form) for kind, form in FORMS.items()}
    environment.filters |= {
        "figure": lambda value, kind: _figure(FORMS[kind], value),
        "plain": lambda value, kind: FORMS[kind](value),
        "name": name,
        "names": lambda texts, between=", ": escape(between).join(map(name, texts)),
        "student": lambda student: Markup("<bdi>{}</bdi>").format(names.student(student)),
        "short": names.short,
        "whole": names.whole,
        "at": "{:.2%}".format,
        "magnified": _magnified,
    }
    style, script = (
        (files(__package__) / "templates" / name).read_text("utf-8")
        for name in ("page.css", "page.js")
    )
    environment.globals |= data
    return environment.get_template(template).render(
        style=Markup(style),
        script=Markup(script),
        policy=f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'",
    )


def _figure(form: Callable[[Any], str], value: float | None) -> Markup:
    """A number as it reads, around its value in the JSON, by which a table sorts."""
    if value is None:
        return Markup("&ndash;")
    return Markup('<data value="{}">{}</data>').format(value, form(value))


def _magnified(known: float, threshold: float) -> float:
    """A chance's height in a timeline. To scale, all of mastery would be two or three pixels."""
    return float(np.interp(known, [0, threshold, 1], [0, _THRESHOLD_HEIGHT, 1]))


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
