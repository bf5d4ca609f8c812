"""Spelling the commands that a result suggests, so that they run as printed."""

import argparse
import os
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from ckt_adapters.cli.log_options import READING


def command(*words: object) -> str:
    """A line for the shell that runs `ckt` with these words, from the current folder."""
    return shlex.join([*_program(), *map(str, words)])


def reading(args: argparse.Namespace) -> list[str]:
    """The words that read the same logs in the same way again."""
    return [*map(path, args.logs), *options(args, "column", *READING)]


def options(args: argparse.Namespace, *names: str) -> Iterator[str]:
    """Those of these options that were given."""
    for name in names:
        flag, given = f"--{name.replace('_', '-')}", getattr(args, name)
        for value in given if isinstance(given, list) else [given]:
            if value is not None and value is not False:
                yield flag if value is True else f"{flag}={value}"


def path(file: str | Path) -> str:
    """Relative where it lies within the current folder, since pages are passed on."""
    place = Path(file)
    if place.is_relative_to(Path.cwd()):
        place = place.relative_to(Path.cwd())
    return f"./{place}" if str(place).startswith("-") and file != "-" else str(place)


def free_name(name: str) -> str:
    """This name, numbered if need be, so that a suggested command replaces nobody's file."""
    suffix = Path(name).suffix
    names = (f"{name.removesuffix(suffix)}-{n}{suffix}" if n > 1 else name for n in count(1))
    return next(name for name in names if not os.path.lexists(name))


def _program() -> list[str]:
    """`ckt` is not on the path where its environment was never activated."""
    installed, found = shutil.which("ckt", path=sysconfig.get_path("scripts")), shutil.which("ckt")
    if installed is None:
        return [path(sys.executable), "-m", "ckt_adapters.cli"]
    if found is not None and Path(found).samefile(installed):
        return ["ckt"]
    return [path(installed)]
