"""The bytes of a file, of a part of one, of an archive's member or of standard input."""

import gzip
import io
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

import attrs

from ckt_adapters.files import FilePath
from ckt_engine.errors import LogError, listed, shown

STANDARD_INPUT = "-"

_ZIP, _GZIP = (b"PK\x03\x04", b"PK\x05\x06"), b"\x1f\x8b"
PACKED = (*_ZIP, _GZIP)

_DAMAGE = (EOFError, zipfile.BadZipFile, zlib.error, gzip.BadGzipFile)

STREAMED = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
"""With the other methods, zipfile unpacks without a bound on memory."""

_NO_DATA = re.compile(
    r"(?i)^__MACOSX/|(^|/)(\.|readme|licen[cs]e|terms\b)[^/]*$|(/|\.html?|\.pdf)$"
)
_BLOCK = 2**22


@attrs.frozen
class Source:
    """Unpacked bytes, with their name for messages. A workbook's `member` is its named sheet."""

    name: str
    stream: IO[bytes]
    start: bytes
    _cleanup: ExitStack
    is_workbook: bool = False
    member: str | None = None

    def text(self, encoding: str | None, part: IO[bytes] | None = None) -> IO[str]:
        """Bytes that are not in the encoding become surrogates, to be refused only if used."""
        try:
            text = io.TextIOWrapper(
                part or self.stream, encoding or "utf-8-sig", errors="surrogateescape", newline=""
            )
        except (LookupError, ValueError):
            raise LogError(f"--encoding: {shown(encoding)} is not a known text encoding") from None
        self._cleanup.callback(text.detach)  # The stream is not ours to close.
        return text

    def seekable(self) -> IO[bytes]:
        """The bytes in a real file, for formats that are read from their end."""
        if isinstance(self.stream, io.BufferedReader) and self.stream.seekable():
            return self.stream
        copy = self._cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(self.stream, copy)
        return copy


@contextmanager
def open_source(path: FilePath) -> Iterator[Source]:
    """A path, `-`, `ARCHIVE.zip/MEMBER` or `BOOK.xlsx/SHEET`. Packing is known by content."""
    name = os.fspath(path)
    file, member = _archive_and_member(name)
    name = "standard input" if name == STANDARD_INPUT else name
    try:
        with ExitStack() as cleanup:
            piped = file == STANDARD_INPUT
            stream = sys.stdin.buffer if piped else cleanup.enter_context(Path(file).open("rb"))
            source = _source(name, stream, cleanup)
            if source.start.startswith(_ZIP):
                source = _unzipped(source, member, cleanup)
                if source.start.startswith(_ZIP) and not source.is_workbook:
                    source = _unzipped(source, None, cleanup)
            elif member:
                raise LogError(f"{name}: cannot read: {file} is not a zip archive")
            if source.start.startswith(_GZIP):
                unpacked = cleanup.enter_context(gzip.GzipFile(fileobj=source.stream, mode="rb"))
                source = _source(name, unpacked, cleanup)
            yield source
    except _DAMAGE as error:
        raise LogError(f"{name}: the archive is damaged or cut short: {error}") from None
    except OSError as error:
        raise LogError(f"{name}: cannot read: {error.strerror or error}") from None
    except UnicodeError as error:
        raise LogError(f"{name}: cannot be read with this --encoding: {error}") from None


def _source(name: str, stream: Any, cleanup: ExitStack) -> Source:
    if not hasattr(stream, "peek"):
        stream = io.BufferedReader(stream)
        cleanup.callback(stream.detach)
    return Source(name, cast(IO[bytes], stream), stream.peek(16), cleanup)


def _archive_and_member(name: str) -> tuple[str, str | None]:
    if "\0" in name:
        raise LogError(f"{shown(name)} is not a file's name")
    for suffix in (".zip", ".xlsx"):
        archive, _, member = name.partition(f"{suffix}/")
        if member and os.path.isfile(archive + suffix):  # noqa: PTH113 - Path.is_file can raise.
            return archive + suffix, member
    return name, None


def _unzipped(source: Source, wanted: str | None, cleanup: ExitStack) -> Source:
    try:
        stream = source.seekable()
        archive = cleanup.enter_context(zipfile.ZipFile(stream))
        names = archive.namelist()
        if "xl/workbook.xml" in names:
            return attrs.evolve(source, stream=stream, is_workbook=True, member=wanted)
        data = [name for name in names if not _NO_DATA.search(name)]
        if wanted in names or (wanted is None and len(data) == 1):
            member = archive.getinfo(wanted or data[0])
            if member.compress_type not in STREAMED:
                raise NotImplementedError("it is not packed with Deflate")
            return _source(source.name, cleanup.enter_context(archive.open(member)), cleanup)
    except (RuntimeError, ValueError, OverflowError) as error:  # Such as a password.
        raise LogError(
            f"{source.name}: cannot open the archive; unpack it first: {shown(str(error))}"
        ) from None
    if "[Content_Types].xml" in names or "mimetype" in names:
        raise LogError(f"{source.name}: of workbooks only .xlsx is read; save the sheet as CSV")
    if not data:
        raise LogError(f"{source.name}: the archive holds no data file")
    raise LogError(
        f"{source.name}: name one of the archive's files, as in ARCHIVE.zip/FILE: "
        f"it has {listed(data, 40)}"
    )


class Span(NamedTuple):
    """The bytes of a file from `start` to `end`, and the number of lines before them."""

    path: str
    start: int
    end: int
    lines_before: int

    def within(self, file: IO[bytes]) -> IO[bytes]:
        file.seek(self.start)
        return io.BufferedReader(_Limited(file, self.end - self.start))


def spans(path: str, size: int) -> list[Span]:
    """Parts of about this many bytes. None begins within a quoted cell."""
    found, start, before, lines, quotes = [], 0, 0, 0, 0
    with Path(path).open("rb") as file:
        total = os.fstat(file.fileno()).st_size
        while block := file.read(min(size, _BLOCK)) + file.readline(_BLOCK):
            lines += block.count(b"\n")
            if b"\r" in block:
                lines += block.count(b"\r") - block.count(b"\r\n")
            quotes += block.count(b'"')
            end = file.tell()
            if size <= end - start and end < total and block.endswith(b"\n") and quotes % 2 == 0:
                found.append(Span(path, start, end, before))
                start, before = end, lines
    return [*found, Span(path, start, total, before)]


class _Limited(io.RawIOBase):
    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file, self._left = file, size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(min(len(buffer), self._left))
        buffer[: len(data)] = data
        self._left -= len(data)
        return len(data)
