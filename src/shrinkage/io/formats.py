"""Opening a file, compressed or not, and telling its format from its first bytes."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

from shrinkage.columns.names import list_names
from shrinkage.errors import InputError

# Enough to hold a format's signature, and to measure how much a file is compressed.
TOP_BYTES = 1 << 18
# Tables compress some 3 to 100 times. A file that passes both limits is refused before it fills memory.
MOST_EXPANSION, ALWAYS_EXPANDED = 500, 1 << 27


class Format(Enum):
    TEXT = "text"
    PARQUET = "Parquet"
    FEATHER = "Feather"
    WORKBOOK = "workbook"


_COMPRESSIONS: dict[str, tuple[bytes, Any]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bzip2": (rb"BZh[1-9](?:1AY&SY|\x17rE8P)", bz2.open),
    "xz": (rb"\xfd7zXZ\0", lzma.open),
}
_ZIP = b"PK\x03\x04"
_WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}
_SIGNATURES = {
    Format.PARQUET: rb"PAR1.{0,96}[\0-\x08\x15]",
    Format.FEATHER: rb"ARROW1\0",
    Format.WORKBOOK: rb"PK\x03\x04|\xd0\xcf\x11\xe0",
}

_EXPORT = "Export the table as CSV or Parquet."
_UNPACK = "Unpack it first."
# What a file is, its signature, and the remedy.
_NOT_READ = [
    ("a Stata file", rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\0", _EXPORT),
    ("an SPSS file", rb"\$FL[23]@", _EXPORT),
    ("a SAS file", rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}", _EXPORT),
    ("an R data file (RDS or RData)", rb"X\n\0\0\0|RD[XAB][23]\n", _EXPORT),
    ("a MATLAB file", rb"MATLAB \d\.\d MAT-file", _EXPORT),
    ("an HDF5 file", rb"\x89HDF\r\n", _EXPORT),
    ("a SQLite database", rb"SQLite format 3\0", _EXPORT),
    ("a DuckDB database", rb".{8}DUCK.\0", _EXPORT),
    ("an ORC file", rb"ORC[\0-\x08\x0b-\x1f]|ORC\n[\0-\x08\x0b-\x1f]", _EXPORT),
    ("an Avro file", rb"Obj\x01", _EXPORT),
    ("a Feather file of version 1", rb"FEA1\0", _EXPORT),
    ("an Arrow stream", rb"\xff{4}..\0\0", _EXPORT),
    ("a Python pickle", rb"\x80[\x02-\x05]", _EXPORT),
    ("a NumPy array", rb"\x93NUMPY", "Give it a name that ends in .npy, and pass it to fit in Python."),
    ("a PDF document", rb"%PDF-", _EXPORT),
    ("JSON", rb'\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:', _EXPORT),
    ("XML or a web page", rb"(?i)\s*<(?:\?xml|!doctype|html|table>)", _EXPORT),
    ("compressed with zstd", rb"\x28\xb5\x2f\xfd", _UNPACK),
    ("compressed with LZ4", rb"\x04\x22\x4d\x18", _UNPACK),
    ("a 7z or RAR archive", rb"7z\xbc\xaf|Rar!\x1a", _UNPACK),
    ("a tar archive", rb".{257}ustar[\0 ]{2}|.{257}ustar\x0000", _UNPACK),
]


@dataclass(frozen=True)
class InputFile:
    """A file on disk, or the bytes that came through a pipe. `name` is how messages call it."""

    name: str
    content: Path | bytes

    @property
    def stored_bytes(self) -> int:
        return len(self.content) if isinstance(self.content, bytes) else self.content.stat().st_size

    @property
    def top(self) -> bytes:
        """The first bytes, decompressed."""
        return self._opening.top

    @property
    def is_compressed(self) -> bool:
        return self._opening.is_compressed

    @property
    def expanded_bytes(self) -> float:
        """An estimate of the size after decompression, from that of the first bytes."""
        return self.stored_bytes * self._opening.expansion

    @property
    def format(self) -> Format:
        """The format, or an error that names one which is not read."""
        for known, signature in _SIGNATURES.items():
            if re.match(signature, self.top, re.DOTALL):
                return known
        for nature, signature, remedy in _NOT_READ:
            if re.match(signature, self.top.removeprefix(codecs.BOM_UTF8), re.DOTALL):
                raise InputError(f"{self.name} is {nature}, which shrinkage does not read. {remedy}")
        return Format.TEXT

    def pieces(self, size: int) -> Iterator[bytes]:
        """The decompressed bytes, `size` at a time."""
        total = 0
        with self._open() as (_, stream):
            most = max(ALWAYS_EXPANDED, MOST_EXPANSION * self.stored_bytes)
            while piece := stream.read(size):
                if (total := total + len(piece)) > most:
                    raise InputError(
                        f"{self.name} expands to over {MOST_EXPANSION} times its size, which is the limit. "
                        "If it is a table, decompress it first."
                    )
                yield piece

    def read(self) -> bytes:
        return b"".join(self.pieces(ALWAYS_EXPANDED // 8))

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the cached top when the file is sent to a worker."""
        return {"name": self.name, "content": self.content}

    @cached_property
    def _opening(self) -> "_Opening":
        with self._open() as (stored, stream):
            top = stream.read(TOP_BYTES)
            return _Opening(top, stream is not stored, len(top) / max(stored.tell(), 1))

    @contextmanager
    def _open(self) -> Iterator[tuple[BinaryIO, Any]]:
        """Open the stored bytes, and the stream that decompresses them."""
        kind = "zip"
        try:
            with ExitStack() as stack:
                content = self.content
                stored = io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")
                stream: Any = stack.enter_context(stored)
                start = stored.read(16)
                if start.startswith(_ZIP) and (member := self._only_member(stored)):
                    stream = stack.enter_context(zipfile.ZipFile(stored).open(member))
                else:
                    stored.seek(0)
                for compression, (signature, opener) in _COMPRESSIONS.items():
                    if re.match(signature, start):
                        kind, stream = compression, stack.enter_context(opener(stored))
                yield stored, stream
        except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, RuntimeError) as error:
            if isinstance(error, OSError) and error.strerror:
                raise unreadable(self.name, error) from error
            raise InputError(
                f"{self.name} is a damaged {kind} file ({error}). Copy or export it again."
            ) from error

    def _only_member(self, stored: BinaryIO) -> str | None:
        """The one file in a zip archive. None for a workbook, whose reader also reports any damage."""
        try:
            names = zipfile.ZipFile(stored).namelist()
        except (zipfile.BadZipFile, ValueError, OSError, NotImplementedError):
            return None
        if _WORKBOOK_PARTS.intersection(names):
            return None
        files = [name for name in names if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(files) != 1:
            raise InputError(
                f"{self.name} is a zip archive of {len(files):,} files ({list_names(files)}). {_UNPACK}"
            )
        return files[0]


@dataclass(frozen=True)
class _Opening:
    top: bytes
    is_compressed: bool
    expansion: float


def unreadable(name: str, error: OSError) -> InputError:
    return InputError(f"{name} cannot be read: {error.strerror}. Name a file that you may read.")
