"""The public name of the store in PostgreSQL. It needs the `postgres` extra."""

from ckt_adapters.stores.postgres import PostgresStore

__all__ = ["PostgresStore"]
