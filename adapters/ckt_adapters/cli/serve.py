"""`ckt serve`: the engine as an HTTP service."""

import argparse
import os

from ckt_adapters.cli.output import note
from ckt_adapters.cli.store_options import add_engine_options, add_store_option, engine_from
from ckt_adapters.plugins import load_selector
from ckt_adapters.server import TOKEN_VARIABLE, create_app, listen, serve
from ckt_adapters.stores import open_store
from ckt_engine import Engine


def configure(parser: argparse.ArgumentParser) -> None:
    add_store_option(parser)
    add_engine_options(parser)
    parser.add_argument(
        "--selector", default="fewest-unmastered", help="a name or MODULE:NAME (%(default)s)"
    )
    parser.add_argument("--repeats", action="store_true", help="let a problem be served again")
    parser.add_argument("--seed", type=int, default=0, help="decides between problems that tie")
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        help=f"any but a loopback address needs a token in ${TOKEN_VARIABLE} (%(default)s)",
    )
    parser.add_argument("--port", type=int, default=8000, help="0 for any free one (%(default)s)")


def run(args: argparse.Namespace) -> None:
    tracer, selector = engine_from(args).tracer, load_selector(args.selector)
    token = os.environ.get(TOKEN_VARIABLE)
    with listen(args.host, args.port, token) as listener, open_store(args.store) as store:
        engine = Engine(
            tracer.model, tracer.rule, selector, store, repeats=args.repeats, seed=args.seed
        )
        host, port, *_ = listener.getsockname()
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        note(f"serving on {url} (the routes are described at /docs)")
        serve(create_app(engine, token=token), listener)
