"""The errors that this project raises on purpose. Each message names the cause and the way out."""

from collections.abc import Iterator
from contextlib import contextmanager


class CktError(Exception):
    """The base of all our errors. Commands print it as one message and exit 2."""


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
