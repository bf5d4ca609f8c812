"""The stores in SQL, and opening one by its path or URL.

`sql` holds all that they share. `sqlite` and `postgres` hold their tables and connections.
"""

import re

from ckt_adapters.stores.sql import SQLStore
from ckt_engine.errors import StoreError

_OTHER_DATABASE = re.compile(r"://|^\w[\w+]+:.*@|\b(password|host|dbname)\s*=")


def open_store(place: str, *, create: bool = True) -> SQLStore:
    """PostgreSQL for a `postgresql://` or `postgres://` URL, and otherwise a SQLite file."""
    if place.startswith(("postgresql://", "postgres://")):
        from ckt_adapters.stores.postgres import PostgresStore  # It needs an extra.

        return PostgresStore(place, create=create)
    if _OTHER_DATABASE.search(place):  # Taken for a file's name, a password would be shown.
        raise StoreError("a store is the path of a SQLite file, or a URL that begins postgresql://")
    from ckt_adapters.stores.sqlite import SQLiteStore  # A Python may be built without sqlite3.

    return SQLiteStore(place, create=create)
