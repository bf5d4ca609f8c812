"""No command replaces one of its inputs. `main` checks that here, before any command runs.

An option is an output if its name matches `_OUTPUT`. Every other argument may name an input,
unless its metavar says that it is plain text. A new command is thus covered as it is written.
"""

import argparse
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ckt_adapters.files import load_model
from ckt_engine.errors import InputError, ModelError

# Unlike Path's, these tests never raise, not even for a name that is too long.
_exists, _is_file, _is_folder = os.path.exists, os.path.isfile, os.path.isdir

_OUTPUT = re.compile(r"out(_.+)?|save_.+|html|proposals")
_PLAIN_TEXT = {"NAME", "TEXT", "ID", "STUDENT", "EVENT_ID", "ITEM", "KC"}
_BESIDE_SQLITE = ("-wal", "-shm", "-journal")


def check_paths(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    """Check the outputs among the arguments that `parser` has read against all the others."""
    outputs, folders, inputs = [], [], []
    for name, metavar in dict(_arguments(parser, args)).items():
        words = list(_words(getattr(args, name)))
        if not _OUTPUT.fullmatch(name):
            if metavar not in _PLAIN_TEXT:
                inputs += [file for word in words for file in _files_behind(word)]
        elif metavar == "DIR":
            folders += words
        else:
            outputs += words
    check_outputs(outputs, inputs, folders)


def check_outputs(
    outputs: Iterable[str | Path | None],
    inputs: Iterable[str],
    new_folders: Iterable[str | Path] = (),
) -> None:
    """Refuse an output that has no folder, or that would replace an input or another output."""
    made = [os.path.realpath(folder) for folder in new_folders]
    taken = [Path(path) for path in inputs]
    for output in (Path(path) for path in outputs if path):
        has_folder = _is_folder(output.parent) or os.path.realpath(output.parent) in made
        if _is_folder(output) or os.path.realpath(output) in made or not has_folder:
            raise InputError(f"{output}: cannot write: name a file in a folder that exists")
        if any(_replaces(output, other) for other in taken):
            raise InputError(f"{output}: this command also uses that file; write to another")
        taken.append(output)


def _arguments(
    parser: argparse.ArgumentParser, args: argparse.Namespace
) -> Iterator[tuple[str, object]]:
    """The name and metavar of each argument that may be a path, those of subcommands too."""
    for action in parser._actions:
        if isinstance(action.choices, dict):
            for command in action.choices.values():
                yield from _arguments(command, args)
        elif action.choices is None and hasattr(args, action.dest):
            metavar = action.metavar
            yield action.dest, metavar[0] if isinstance(metavar, tuple) else metavar


def _words(value: object) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _words(item)
    elif isinstance(value, str | Path) and "\0" not in str(value):
        yield str(value)


def _files_behind(word: str) -> Iterator[str]:
    """Each file or folder that a command might read when it is given this word."""
    if word == "-":
        with suppress(OSError, AttributeError):  # Standard input may be closed, or no file.
            if _is_file(redirected := f"/dev/fd/{sys.stdin.fileno()}"):
                yield redirected
    elif _exists(word):
        yield word
        yield from (os.path.realpath(word) + ending for ending in _BESIDE_SQLITE)
    else:
        archives = map(str, Path(word).parents)
        plug_in = word.partition(":")[0].replace(".", "/") + ".py"
        yield from filter(_is_file, [*archives, plug_in] if ":" in word else archives)


def _replaces(output: Path, other: Path) -> bool:
    if not (_exists(output) and _exists(other)):
        return os.path.realpath(output) == os.path.realpath(other)
    if not _is_folder(other):
        return output.samefile(other)
    # No command reads a page or a model out of a folder, so one kept there may be made again.
    if not _is_file(output) or output.suffix == ".html" or _is_model(output):
        return False
    inside = (Path(folder, name) for folder, _, names in os.walk(other) for name in names)
    return any(_exists(file) and output.samefile(file) for file in inside)


def _is_model(path: Path) -> bool:
    try:
        load_model(path)
    except ModelError:
        return False
    return True
