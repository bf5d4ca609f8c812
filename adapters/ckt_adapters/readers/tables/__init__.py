"""From bytes to cells: files, archives, frames and records, as tables of text."""

from ckt_adapters.readers.tables.opening import open_table
from ckt_adapters.readers.tables.table import Batch, Table, at_line, error_at

__all__ = ["Batch", "Table", "at_line", "error_at", "open_table"]
