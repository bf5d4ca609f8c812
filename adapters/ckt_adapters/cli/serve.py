"""`ckt serve`: the engine as an HTTP service."""

import argparse
import os
import signal
from functools import partial
from threading import Thread

from ckt_adapters.cli.model_options import add_engine_options, add_store_option, engine_from
from ckt_adapters.cli.output import note
from ckt_adapters.cli.paths import PlugIn
from ckt_adapters.plugins import load_selector
from ckt_adapters.server import TOKEN_VARIABLE, create_app, listen, server_for
from ckt_adapters.server.service import Service
from ckt_adapters.stores import open_store
from ckt_adapters.stores.sql import SQLStore
from ckt_engine import Engine
from ckt_engine.errors import CktError
from ckt_engine.selectors import DEFAULT_SELECTOR, selector_name

_HOST = "127.0.0.1"


def configure(parser: argparse.ArgumentParser) -> None:
    add_store_option(parser)
    add_engine_options(parser)
    add, usual = parser.add_argument, selector_name(DEFAULT_SELECTOR)
    add("--selector", type=PlugIn, default=usual, help=f"a name or MODULE:NAME (default: {usual})")
    allowed = "a plug-in that calls may name, beside the built-in selectors"
    add("--allow-selector", type=PlugIn, action="repeat", help=allowed)
    add("--repeats", action="store_true", help="let a problem be served again")
    add("--seed", type=int, default=0, help="decides between problems that tie")
    guarded = f"any but a loopback address needs a token in ${TOKEN_VARIABLE}"
    add("--host", default=_HOST, help=f"{guarded} (default: {_HOST})")
    add("--port", type=int, default=8000, help="0 for any free one")


def run(args: argparse.Namespace) -> None:
    first = engine_from(args)
    selectors = {name: load_selector(name) for name in [args.selector, *args.allow_selector]}
    token = os.environ.get(TOKEN_VARIABLE)
    with listen(args.host, args.port, token) as listener, open_store(args.store) as store:

        def served(given: Engine) -> Engine:
            model, rule, selector = given.model, given.tracer.rule, selectors[args.selector]
            return Engine(model, rule, selector, store, repeats=args.repeats, seed=args.seed)

        app = create_app(
            served(first),
            token=token,
            selectors=selectors,
            reload=lambda: served(engine_from(args)),
        )
        if hasattr(signal, "SIGHUP"):
            reloading = partial(Thread, target=_reload, args=[app.state.service], daemon=True)
            signal.signal(signal.SIGHUP, lambda *_: reloading().start())
        signal.signal(signal.SIGTERM, lambda *_: _stop(store))
        host, port, *_ = listener.getsockname()
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        note(f"serving on {url} (the routes are described at /docs)")
        server_for(app).run([listener])


def _stop(store: SQLStore) -> None:
    """Uvicorn passes SIGTERM on once it has stopped. Closing moves SQLite's WAL into the file."""
    store.close()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # An exit would wait for a locked request.
    signal.raise_signal(signal.SIGTERM)


def _reload(service: Service) -> None:
    try:
        service.reload()
        note(f"now serving the model {service.engine.tracer.fingerprint}")
    except CktError as error:
        note(f"ckt: the old model stays: {error}")
