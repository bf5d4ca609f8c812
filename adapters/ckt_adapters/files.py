"""Model files, and output files that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO, TypeAlias

from ckt_engine import Model, model_from_json, model_to_json
from ckt_engine.errors import InputError, ModelError

FilePath: TypeAlias = str | os.PathLike[str]

MAX_MODEL_BYTES = 512 * 2**20


def load_model(path: FilePath) -> Model:
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_MODEL_BYTES + 1)
        if len(content) > MAX_MODEL_BYTES:
            raise ModelError(f"a model file may have at most {MAX_MODEL_BYTES // 2**20} MiB")
        return model_from_json(content)
    except OSError as error:
        raise ModelError(f"{path}: cannot read the model: {error.strerror}") from None
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None


def save_model(model: Model, path: FilePath) -> None:
    with written_whole(path) as file:
        file.write(model_to_json(model))


@contextmanager
def written_whole(path: FilePath, *, errors: str = "strict") -> Iterator[TextIO]:
    """A UTF-8 text file that takes the place of `path` only if the block ends without an error."""
    try:
        if Path(path).exists() and not Path(path).is_file():  # A pipe or device has no draft.
            with Path(path).open("w", encoding="utf-8", errors=errors, newline="") as file:
                yield file
            return
        target = Path(path).resolve()
        draft = target.with_name(f".ckt-{secrets.token_hex(8)}.tmp")
        try:
            with draft.open("x", encoding="utf-8", errors=errors, newline="") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror}") from None
