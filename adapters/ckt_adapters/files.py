"""Model files, and output files that appear whole or not at all."""

import filecmp
import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO, TypeAlias

import attrs

from ckt_engine import Model, model_from_json, model_to_json
from ckt_engine.errors import InputError
from ckt_engine.model import describing

FilePath: TypeAlias = str | os.PathLike[str]

MAX_MODEL_BYTES = 512 * 2**20


@attrs.frozen
class Imported:
    """A model made from another program's files, and a count of each thing to know of."""

    model: Model
    notes: Mapping[str, int]


def load_model(path: FilePath) -> Model:
    with describing(str(path)):
        try:
            return model_from_json(model_bytes(path))
        except OSError as error:
            raise InputError(f"cannot read the model: {error.strerror}") from None


def model_bytes(path: FilePath) -> bytes:
    with Path(path).open("rb") as file:
        if len(content := file.read(MAX_MODEL_BYTES + 1)) > MAX_MODEL_BYTES:
            raise InputError(f"a model file may have at most {MAX_MODEL_BYTES // 2**20} MiB")
    return content


def save_model(model: Model, path: FilePath) -> None:
    with written_whole(path) as file:
        file.write(model_to_json(model))


@contextmanager
def written_whole(path: FilePath, *, errors: str = "strict") -> Iterator[TextIO]:
    """A UTF-8 text file that takes the place of `path` only if the block ends without an error."""
    try:
        if _is_stream(Path(path)):
            with Path(path).open("a", encoding="utf-8", errors=errors, newline="") as file:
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
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror}") from None


def write_all(files: Mapping[FilePath, Iterable[str]]) -> None:
    """Write each file's lines. None takes its place until all are safely on disk."""
    with ExitStack() as drafts:
        for path, lines in files.items():
            # Bytes of a user's export that were not text go out as they came in.
            file = drafts.enter_context(written_whole(path, errors="surrogateescape"))
            file.writelines(lines)
            file.flush()
            if Path(file.name).is_file():
                os.fsync(file.fileno())


def write_new(folder: Path, writers: Mapping[str, Callable[[Path], object]]) -> None:
    """Write files under names that the user did not choose, and so over nothing that differs."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".ckt-") as drafts:
            for name, write in writers.items():
                draft, target = Path(drafts, name), folder / name
                write(draft)
                if target.exists() and not filecmp.cmp(draft, target, shallow=False):
                    raise InputError(
                        f"{target}: another file has this name; remove it, or name another folder"
                    )
            for name in writers:
                if not (folder / name).exists():
                    Path(drafts, name).replace(folder / name)
    except OSError as error:
        raise InputError(f"{folder}: cannot write in the folder: {error.strerror}") from None


def _is_stream(path: Path) -> bool:
    """A pipe or device, which has no draft. /dev/stdout is one even when it leads to a file."""
    return path.exists() and (not path.is_file() or str(path.parent) in ("/dev", "/dev/fd"))
