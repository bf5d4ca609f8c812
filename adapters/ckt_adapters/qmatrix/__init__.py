"""The files that refinement reads and writes. See docs/refinement.md."""

from ckt_adapters.qmatrix.datashop import KCModelExport, datashop_import
from ckt_adapters.qmatrix.matrices import q_csv, read_q
from ckt_adapters.qmatrix.proposals import proposals_csv, read_factors, read_locks, read_proposals
from ckt_adapters.qmatrix.responses import read_responses

__all__ = [
    "KCModelExport",
    "datashop_import",
    "proposals_csv",
    "q_csv",
    "read_factors",
    "read_locks",
    "read_proposals",
    "read_q",
    "read_responses",
]
