"""Self-contained HTML pages. Each is drawn from a result's JSON alone, so the two always agree."""

from ckt_adapters.report.audit_data import Origin, audit_data
from ckt_adapters.report.pages import (
    audit_page,
    curves_page,
    overview_page,
    policies_page,
    refinement_page,
    simulation_page,
)

__all__ = [
    "Origin",
    "audit_data",
    "audit_page",
    "curves_page",
    "overview_page",
    "policies_page",
    "refinement_page",
    "simulation_page",
]
