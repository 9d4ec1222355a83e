"""Open a file, compressed or not, as text."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, TextIO

import chardet
import pyarrow as pa

from stablelearn._core.output import listing

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_SAMPLE_BYTES = 2**18
_DECOMPRESSORS: dict[bytes, Callable] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: pa.input_stream(file, compression="zstd"),
    b"\x04\x22\x4d\x18": lambda file: pa.input_stream(file, compression="lz4"),
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
}
_ZIP = b"PK\x03\x04"
_DAMAGE = (EOFError, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """The bytes of a file, or of the one file that is compressed in it."""
    with ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(path.open("rb"))
        start = file.read(8)
        file.seek(0)
        try:
            if start.startswith(_ZIP):
                file = stack.enter_context(_only_member(stack.enter_context(zipfile.ZipFile(file))))
            for magic, decompress in _DECOMPRESSORS.items():
                if start.startswith(magic):
                    file = stack.enter_context(decompress(file))
            yield file
        except (*_DAMAGE, OSError) as error:
            # bz2 and pyarrow report damage as an OSError that has no number.
            if getattr(error, "errno", None) is not None:
                raise
            raise ValueError(f"it is damaged or cut short ({error})") from None


def _only_member(archive: zipfile.ZipFile) -> IO[bytes]:
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not PurePosixPath(member.filename).name.startswith(".")
    ]
    if len(members) != 1:
        names = listing(member.filename for member in members)
        raise ValueError(f"it is an archive of {len(members)} files ({names}); unpack the table first")
    try:
        return archive.open(members[0])
    except (RuntimeError, NotImplementedError):
        raise ValueError("it is encrypted, or compressed in an unusual way; unpack the table first") from None


def find_encoding(path: Path) -> str:
    """The encoding that the first stretch of bytes beyond ASCII shows, wherever in the file that is."""
    with open_bytes(path) as file:
        sample = block = file.read(_SAMPLE_BYTES)
        while block and block.isascii():
            block = file.read(_SAMPLE_BYTES)
        # Two blocks, so that a character on the edge of the first is whole.
        sample = block + file.read(_SAMPLE_BYTES) or sample
    found = chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=_ENCODINGS)["encoding"]
    if found is None:
        raise ValueError("it is not a CSV, TSV, xlsx or Parquet file")
    return found


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """A file's text, with every kind of line end as a line feed."""
    with open_bytes(path) as file:
        yield io.TextIOWrapper(file, encoding)
