"""The engine's store is in Django's database, so that one transaction covers both."""

from functools import cache, wraps

from django.conf import settings
from django.db import connection, transaction
from django.test.runner import DiscoverRunner

from ckt_adapters.stores import open_store
from ckt_engine import Engine
from tutor.curriculum import MODEL


@cache
def shared_engine():
    """One for the process. It is opened on first use, since tests change the database's name."""
    place = connection.settings_dict["NAME"]
    if connection.vendor == "postgresql":
        place = f"{settings.DATABASE}{'&' if '?' in settings.DATABASE else '?'}dbname={place}"
    return Engine(MODEL, store=open_store(place))


def with_engine(view):
    """Give a view the engine, inside a transaction."""

    @wraps(view)
    def inside(request):
        engine = shared_engine()
        with transaction.atomic():
            return view(request, engine.using(connection.connection))

    return inside


class TestRunner(DiscoverRunner):
    def run_suite(self, suite, **options):
        """The store makes its tables before any test, and closes before the database is dropped."""
        with shared_engine().store:
            return super().run_suite(suite, **options)
