"""The options that move a command's log onto a Dask cluster."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

from ckt_adapters.cli.log_options import log_from, options_from, say_how_read
from ckt_engine import Model
from ckt_engine.log import Log
from ckt_engine.log.shards import Shards
from ckt_engine.progress import Progress


def add_cluster_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("on Dask").add_mutually_exclusive_group()
    group.add_argument("--scheduler", metavar="ADDRESS", help="run on this scheduler's workers")
    group.add_argument("--workers", type=int, metavar="N", help="run on N new local processes")


@contextmanager
def opened_log(
    args: argparse.Namespace, model: Model | None, progress: Progress, **more: Any
) -> Iterator[Log | Shards[Log]]:
    """The command's log: in this process unless a cluster is asked for."""
    if args.scheduler is None and args.workers is None:
        yield log_from(args, model, progress, **more)
        return
    from ckt_adapters.cluster import connected, read_shards, send_module

    for rule in args.rule if isinstance(args.rule, list) else [args.rule or ""]:
        if ":" in rule:
            send_module(rule.partition(":")[0])
    options = options_from(args).keywords() | more
    with connected(args.scheduler, workers=args.workers) as client:
        progress("Reading on the workers, files", len(args.logs), None)
        shards = read_shards(client, args.logs, model, progress=progress, **options)
        say_how_read(shards.gather(attrgetter("reading"))[0])
        yield shards
