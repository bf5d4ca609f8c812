"""Opening a store by its path or URL."""

import re

from ckt_adapters.stores.sql import SQLStore
from ckt_engine.errors import StoreError

_OTHER_DATABASE = re.compile(r"://|^\w[\w+]+:.*@|\b(password|host|dbname)\s*=")


def open_store(place: str, *, create: bool = True) -> SQLStore:
    """PostgreSQL for a `postgresql://` or `postgres://` URL, and otherwise a SQLite file."""
    if place.startswith(("postgresql://", "postgres://")):
        from ckt_adapters.postgres import PostgresStore  # It needs an extra.

        return PostgresStore(place, create=create)
    if _OTHER_DATABASE.search(place):  # Taken for a file's name, a password would be shown.
        raise StoreError("a store is the path of a SQLite file, or a URL that begins postgresql://")
    from ckt_adapters.sqlite import SQLiteStore  # It is built on this package.

    return SQLiteStore(place, create=create)
