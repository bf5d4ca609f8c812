"""What commands print. Results go to standard output; notes and progress go to standard error."""

import argparse
import importlib
import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TextIO

from ckt_adapters.cli.paths import Output
from ckt_engine.errors import InputError, listed

# A name from a log must not be able to move the cursor, recolour or reorder the terminal.
_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# A database URL in the wrong place would be quoted back. As a path, it loses a slash.
_CREDENTIALS = re.compile(r"(\w://?)[^\s:/]*:\S*@")
_NUMBER = re.compile(r"[-+]?[\d.,]+%?( .*)?|-?")
_WIPE = "\r\x1b[K"
SHOWN = 20


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def add_action(actions: Any, run: Callable[[argparse.Namespace], Any]) -> argparse.ArgumentParser:
    """One of a command's actions, which its function names and describes."""
    name, about = run.__name__.strip("_"), run.__doc__
    parser: argparse.ArgumentParser = actions.add_parser(name, help=about, description=about)
    parser.set_defaults(run=run)
    add_json_option(parser)
    return parser


def add_html_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--html", type=page_path, help="also write a page")


def page_path(path: str) -> Output:
    importlib.import_module("ckt_adapters.report")  # A missing extra is named before any work.
    return Output(path)


def emit(args: argparse.Namespace, result: Mapping[str, Any], text: Callable[[], str]) -> None:
    """Print a command's result: as JSON under --json, else as `text()`."""
    show(json.dumps(result, indent=1, allow_nan=False) if args.json else text(), args.stdout)


def show(text: str, stdout: TextIO | None) -> None:
    """Print to standard output, or say why that cannot be done."""
    if stdout is None:
        raise InputError("standard output: cannot write: it is closed")
    try:
        _write(text, stdout)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"standard output: cannot write: {error.strerror}") from None


def note(message: str) -> None:
    _write(_CREDENTIALS.sub(r"\1...@", message), sys.stderr)


def skipped_rows(skipped: Mapping[str, int]) -> str:
    reasons = ", ".join(f"{rows:,} ({reason})" for reason, rows in skipped.items())
    return f"Rows skipped: {reasons or 'none'}."


def table(header: Sequence[str], rows: Iterable[Sequence[object]], longest: int = 48) -> str:
    """Aligned columns, with numbers to the right. Long cells lose their middle."""
    cells = [[_cell(value, longest) for value in row] for row in rows]
    columns = []
    for at, title in enumerate(header):
        column = _shortened([row[at] for row in cells], longest)
        align = str.rjust if at and all(map(_NUMBER.fullmatch, column)) else str.ljust
        width = max(map(len, [title, *column]))
        columns.append([align(cell, width) for cell in [title, *column]])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def first_rows(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """A table of the first rows, and how many more there are. Without rows, it is empty."""
    return "\n".join([table(header, rows[:SHOWN]), *not_shown(rows)]) if rows else ""


def not_shown(rows: Sequence[object]) -> list[str]:
    return [f"and {len(rows) - SHOWN:,} more; --json lists all"] if len(rows) > SHOWN else []


class ProgressLine:
    """A progress callback: one line, redrawn on a terminal, else a line every few seconds."""

    def __init__(self) -> None:
        self._live = sys.stderr.isatty()
        self._shown_at = time.monotonic() if self._live else float("-inf")

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        if time.monotonic() - self._shown_at < (0.1 if self._live else 5):
            return
        self._shown_at = time.monotonic()
        line = f"{stage}: {done:,}" + (f" of {total:,}" if total else "")
        print(f"{_WIPE}{line}" if self._live else f"{line}\n", end="", file=sys.stderr, flush=True)

    def __enter__(self) -> "ProgressLine":
        return self

    def __exit__(self, *error: object) -> None:
        if self._live:
            print(_WIPE, end="", file=sys.stderr, flush=True)


def _cell(value: object, longest: int) -> str:
    if isinstance(value, list):  # Cut as one name, a long list would splice two of them.
        value = listed(value, len(value) if len(", ".join(value)) <= longest else 1, str) or None
    text = f"{value:,}" if type(value) is int else "-" if value is None else str(value)
    return text.replace("\n", "\\n")


def _shortened(texts: list[str], longest: int) -> list[str]:
    """Where two names would then look alike, all keep up to twice as much."""
    for most in range(longest, 2 * longest + 1, 2):
        half = (most - 3) // 2
        cut = [text if len(text) <= most else f"{text[:half]}...{text[-half:]}" for text in texts]
        if len(set(cut)) == len(set(texts)):
            break
    return cut


def _write(text: str, stream: TextIO) -> None:
    escaped = _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)
    encoding = stream.encoding or "utf-8"
    try:
        print(escaped.encode(encoding, "backslashreplace").decode(encoding), file=stream)
        stream.flush()
    except OSError:
        # Python would try the rest again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise
