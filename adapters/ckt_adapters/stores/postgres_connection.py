"""A connection to PostgreSQL that waits only so long, and whose failures name no credential."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from ckt_adapters.stores.postgres_tables import PostgresSession
from ckt_engine.errors import StoreError, StoreUnavailableError
from ckt_engine.store.enrolment import logger

T = TypeVar("T")

PLACE = "PostgreSQL"


class Connection(psycopg.Connection[Any]):
    """Its failures name no user and no password, for the pool logs them."""

    session: PostgresSession
    direct: bool
    """Whether it reaches the server itself. Behind a pooler, no setting outlasts a transaction."""
    silence: float | None = None

    @classmethod
    def connect(cls, conninfo: str = "", **options: Any) -> Self:
        options["autocommit"] = True
        try:
            return super().connect(conninfo, **options)
        except psycopg.Error as error:
            settings, message = conninfo_to_dict(conninfo), str(error)
            if password := settings.get("password"):
                message = re.sub(rf"(?<!\w){re.escape(str(password))}(?!\w)", "...", message)
            message = message.replace(f'"{settings.get("user")}"', "...")
            raise psycopg.OperationalError(message) from None

    def wait(self, gen: PQGen[T], *args: Any, **options: Any) -> T:
        return super().wait(self._impatient(gen), *args, **options)

    def _impatient(self, exchange: PQGen[T]) -> PQGen[T]:
        """The server's own limits are no help when the server is what hangs."""
        started = time.monotonic()
        try:
            wanted = next(exchange)
            while True:
                ready = yield wanted
                if self.silence is not None and time.monotonic() > started + self.silence:
                    self.pgconn.finish()
                    raise psycopg.OperationalError(f"no reply in {self.silence:g} seconds")
                wanted = exchange.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        raise failure(error) from None


def settings_of(url: str, timeout: float) -> str:
    """The URL's settings over ours. The driver's complaints quote the URL, so none is passed on."""
    try:
        settings = conninfo_to_dict(url)
        # An unescaped password spills into these, and they are named in messages.
        readable = not any("@" in str(settings.get(key)) for key in ("host", "port", "dbname"))
    except (psycopg.Error, UnicodeError):
        readable = False
    if not readable:
        raise StoreError(
            "the database URL cannot be read: write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
            "and percent-encode any @, /, ? or % in the password"
        )
    # Without these, a network that drops packets would hold a request for a quarter of an hour.
    patience: dict[str, Any] = {
        "connect_timeout": max(2, round(timeout)),
        "keepalives_idle": 10,
        "keepalives_interval": 5,
        "tcp_user_timeout": 30_000,
    }
    return make_conninfo("", **patience | settings | {"client_encoding": "UTF8"})


def failure(error: psycopg.Error) -> StoreError:
    if isinstance(error, psycopg.errors.LockNotAvailable):
        logger.warning("Contention: gave up waiting for a lock that another session holds")
    passing = isinstance(error, psycopg.OperationalError | psycopg.errors.ReadOnlySqlTransaction)
    # Later lines can quote a student's row.
    cause = str(error).partition("\n")[0]
    return (StoreUnavailableError if passing else StoreError)(f"{PLACE}: {cause}")
