"""No command replaces one of its inputs. `main` checks that here, before any command runs.

A command declares each argument that names a file by its type, as in `type=Input`.
"""

import argparse
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ckt_adapters.files import load_model
from ckt_engine.errors import InputError, ModelError

# Unlike Path's, these never raise, not even for a name that is too long.
exists, isdir, isfile, realpath = os.path.exists, os.path.isdir, os.path.isfile, os.path.realpath


class Input(str):
    """A file, folder, member of an archive or SQLite store that a command reads; or `-`."""

    def files(self) -> Iterator[str]:
        if self == "-":
            with suppress(OSError, AttributeError):  # Standard input may be closed, or no file.
                yield from filter(isfile, [f"/dev/fd/{sys.stdin.fileno()}"])
        elif exists(self):
            yield from (self, *(realpath(self) + end for end in ("-wal", "-shm", "-journal")))
        else:
            yield from filter(isfile, map(str, Path(self).parents))


class PlugIn(Input):
    """The name of a rule, selector or learner. As `module:Name`, it may stand for a file."""

    def files(self) -> Iterator[str]:
        return filter(isfile, [self.partition(":")[0].replace(".", "/") + ".py"])


class Output(str):
    """A file that a command writes."""


class OutputFolder(str):
    """A folder that a command makes, if need be, before it writes any file."""


def check_paths(args: argparse.Namespace, *more: Input | Output) -> None:
    """Refuse an output that has no folder, or that would replace an input or another output.

    `more` are files that the command uses, though no argument names them.
    """
    named = [*_flattened(vars(args).values()), *more]
    made = [realpath(word) for word in named if isinstance(word, OutputFolder)]
    taken = [Path(file) for word in named if isinstance(word, Input) for file in word.files()]
    for output in (Path(word) for word in named if isinstance(word, Output)):
        has_folder = isdir(output.parent) or realpath(output.parent) in made
        if isdir(output) or realpath(output) in made or not has_folder:
            raise InputError(f"{output}: cannot write: name a file in a folder that exists")
        if any(_replaces(output, other) for other in taken):
            raise InputError(f"{output}: this command also uses that file; write to another")
        taken.append(output)


def _flattened(values: Iterable[object]) -> Iterator[object]:
    for value in values:
        yield from value if isinstance(value, list) else [value]


def _replaces(output: Path, other: Path) -> bool:
    if not (exists(output) and exists(other)):
        return realpath(output) == realpath(other)
    if not isdir(other):
        return output.samefile(other)
    # No command reads a page or a model out of a folder, so one kept there may be made again.
    if not isfile(output) or output.suffix == ".html":
        return False
    with suppress(ModelError):
        load_model(output)
        return False
    inside = (Path(folder, name) for folder, _, names in os.walk(other) for name in names)
    return any(exists(file) and output.samefile(file) for file in inside)
