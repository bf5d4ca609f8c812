"""The errors that this project raises on purpose. Each message names the cause and the way out."""

import reprlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import islice

_short = reprlib.Repr()
_short.maxstring = _short.maxother = 120
shown = _short.repr
"""A user's value for a message: quoted, escaped and cut short."""


def listed(names: Collection[str], most: int = 8, spell: Callable[[str], str] = shown) -> str:
    """The first few names for a message, each cut short alone, and how many more there are."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(spell, islice(names, most))) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class CktError(Exception):
    """The base of all our errors. Commands print it as one message and exit 2.

    Attributes:
        option: The Python argument that settles the matter, if one does, as `name` or
            `name=value`. A command that has such an option spells it as its flag.
    """

    def __init__(self, *message: object, option: str | None = None) -> None:
        super().__init__(*message)
        self.option = option


class InputError(CktError, ValueError):
    """An argument, file or record cannot be used. Nothing was changed."""


class ModelError(InputError):
    """A model or its parameters are impossible."""


class LogError(InputError):
    """A log is empty, malformed or ambiguous."""


class StateError(InputError):
    """An encoded state is damaged, too new, or was traced under another model or rule."""


class UnknownIdError(InputError):
    """No such KC, problem, step, lesson, student or event."""


class EventConflictError(InputError):
    """An event id was used before, for a different answer."""


class RuleError(CktError):
    """A plug-in rule or selector broke its protocol."""


class StoreError(CktError):
    """A store cannot be used."""


class StoreUnavailableError(StoreError):
    """A store is out of reach or too busy. Retrying with the same event id is safe."""


class ClusterError(CktError):
    """A cluster is out of reach, or its workers keep failing."""


class MissingExtraError(CktError, ImportError):
    """A feature needs a package from an extra that is not installed."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of an optional package, so that its absence names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{error.name} is not installed: this needs the '{extra}' extra "
            f'(in a checkout, pip install ".[{extra}]")'
        ) from None
