"""The public name of the store in one SQLite file."""

from ckt_adapters.stores.sqlite import SQLiteStore

__all__ = ["SQLiteStore"]
