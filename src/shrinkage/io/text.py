"""From a text file to blocks of whole rows in UTF-8. Reading a file whole is the case of one block."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from shrinkage.errors import InputError
from shrinkage.io.formats import InputFile

LONGEST_LINE = 1 << 25
_READ_BYTES = 1 << 24
# Text has next to no control characters. Compressed bytes have one in ten, and binary numbers more.
_CONTROL, _MOST_CONTROL, _CHARACTERS_JUDGED = re.compile(r"[\x00-\x08\x0e-\x19\x7f]"), 0.02, 4096
# How each encoding's files begin: with a byte-order mark, or with the zeros in Latin letters.
_ENCODINGS = {
    "utf-32": rb"\xff\xfe\0\0|\0\0\xfe\xff",
    "utf-16": rb"\xff\xfe|\xfe\xff",
    "utf-16-le": rb"(?:[\t-~]\0){4}",
    "utf-16-be": rb"(?:\0[\t-~]){4}",
    "utf-8": codecs.BOM_UTF8,
}


@dataclass(frozen=True)
class TextBlock:
    data: bytes
    is_last: bool


def text_blocks(file: InputFile, encoding: str, size: int | None) -> Iterator[TextBlock]:
    """Yield whole rows, about `size` bytes at a time, or all at once if it is None."""
    # A plain file that is wanted whole is read in one piece, which saves a copy.
    at_once = _READ_BYTES if file.is_compressed else max(file.stored_bytes, _READ_BYTES)
    pieces = _decoded(file, encoding, size or at_once)
    if size is None:
        yield TextBlock(b"".join(pieces), True)
        return
    data = next(pieces, b"")
    for following in pieces:
        # A short end joins the block before it, so that totals and footnotes are in the last block.
        end = _last_row_end(data) if 2 * len(following) >= size else 0
        if end:
            yield TextBlock(data[:end], False)
        data = data[end:] + following
    yield TextBlock(data, True)


def text_top(file: InputFile, encoding: str, separator: str | None = None) -> str:
    """The start of the text, after a check that the file is text in this encoding."""
    for evident, signature in _ENCODINGS.items():
        if re.match(signature, file.top):
            family = "-".join(evident.split("-")[:2])
            if not codecs.lookup(encoding).name.startswith(family):
                raise InputError(
                    f"{file.name} is {family.upper()} text, not {encoding}. Pass --encoding {evident} "
                    "(encoding= in Python)."
                )
            break
    top = file.top.decode(encoding, errors="replace").removeprefix("\ufeff")
    judged = top.rstrip("\0")[:_CHARACTERS_JUDGED].replace(separator or "\t", "\t")
    if len(_CONTROL.findall(judged)) > max(_MOST_CONTROL * len(judged), 1):
        raise InputError(
            f"{file.name} is binary, in a format that shrinkage does not read. "
            "Export the table as CSV or Parquet."
        )
    return top


def _decoded(file: InputFile, encoding: str, size: int) -> Iterator[bytes]:
    decoder, is_first, open_line = codecs.getincrementaldecoder(encoding)(), True, 0
    try:
        for piece in file.pieces(size):
            # ASCII is UTF-8 already, which saves a large file two copies.
            if encoding != "utf-8" or not piece.isascii() or decoder.getstate()[0]:
                piece = decoder.decode(piece).encode()
            line_end = piece.rfind(b"\n") + 1 or piece.rfind(b"\r") + 1
            open_line = len(piece) - line_end if line_end else open_line + len(piece)
            if open_line > LONGEST_LINE:
                raise InputError(
                    f"{file.name} has a line of over {LONGEST_LINE >> 20} MB, which is the limit. "
                    "A table needs a line for each row."
                )
            yield piece.removeprefix(codecs.BOM_UTF8) if is_first else piece
            is_first = False
        decoder.decode(b"", final=True)
    except UnicodeError as error:
        raise InputError(
            f"{file.name} is not {encoding} text{_place_of_fault(file, encoding)}. "
            "Save it as CSV UTF-8, or name its encoding, as in --encoding cp1252."
        ) from error


def _place_of_fault(file: InputFile, encoding: str) -> str:
    line = 1
    try:
        for text in codecs.iterdecode(file.pieces(_READ_BYTES), encoding, errors="replace"):
            before, found, _ = text.partition("\ufffd")
            line += before.count("\n")
            if found:
                return f" (line {line:,})"
    except UnicodeError:  # UTF-16 without its byte-order mark has no place to name.
        pass
    return ""


def _last_row_end(data: bytes) -> int:
    """The position after the last line end that is outside quotes.

    If a lone quote, as in 5", seems to hide them all, it is the position after the last line end.
    """
    mark = b"\n" if b"\n" in data else b"\r"
    if b'"' in data:
        letters = np.frombuffer(data, np.uint8)
        ends = np.flatnonzero(letters == mark[0])
        outside = ends[np.searchsorted(np.flatnonzero(letters == ord('"')), ends) % 2 == 0]
        if len(outside):
            return int(outside[-1]) + 1
    return data.rfind(mark) + 1
