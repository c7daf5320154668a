"""What the top of a delimited file says about the rest: its separator, its names and where its rows start."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise

from shrinkage.errors import InputError
from shrinkage.io.header import HEADER_WITHIN, column_names, find_header, starts_with_names
from shrinkage.io.options import ReadOptions
from shrinkage.io.separators import SEPARATORS, WHITESPACE, find_separator, split_lines

MOST_COLUMNS = 250_000  # Each costs some 10 kB to read and encode, however few the rows.
SAMPLE_ROWS = 300
SNIFFED_BYTES = 100_000
_SAMPLE_CELLS = 100_000  # Takes Python about 10 ms. A wide file's sample is short.
_FEWEST_SAMPLE_ROWS = 12
_FENCE = "```"
_DECLARED_SEPARATOR = re.compile(r'"?sep=([ -~\t])"?\W*')
# A cell may start with # too, as in #id or #ff0000, so a line with separators needs a space after it.
_COMMENT = re.compile(rf"\s*#(?:[ #]|[^{SEPARATORS}]*$)")


@dataclass(frozen=True)
class Layout:
    """How a delimited file is laid out.

    Attributes:
        lines_above: The lines before the first row of data.
        bytes_above: Their length in UTF-8.
        is_fenced: Whether the table is in a Markdown code block, which a second fence ends.
    """

    separator: str
    names: list[str]
    lines_above: int
    bytes_above: int
    is_fenced: bool


def find_layout(data: bytes, source: str, options: ReadOptions) -> Layout | None:
    """The layout of a file that starts with `data`, or None if no cell is filled."""
    skipped, comment, declared = _lines_to_fence(data), "", None
    is_fenced = skipped > 0
    for line in islice(_lines(data), skipped, None):
        if found := _DECLARED_SEPARATOR.fullmatch(line):
            declared = found[1]
        elif _COMMENT.match(line):
            comment = line
        elif line.strip():
            break
        skipped += 1
    start = _length_of_lines(data, skipped)
    data_below = data[start : end_of_fenced(data, start) if is_fenced else None]
    separator = options.separator or declared or find_separator(_top_lines(data_below), options.expected)

    starts, rows = sample_rows(data_below, separator, source, skipped)
    if names := _names_in_comment(comment, rows, separator, options):
        return Layout(separator, column_names(names), skipped, start, is_fenced)
    rows = [[] if is_comment(row) else row for row in rows]
    if (header := find_header(rows, options, source)) is None:
        return None
    above, cells = starts[header.data_row], header.cells
    bytes_above = _length_of_lines(data, above)
    is_quoted = data.startswith(b'"', bytes_above)
    if _have_row_names(rows[header.data_row :], len(cells), separator, is_quoted):
        cells = ["", *cells]
    return Layout(separator, column_names(cells), above, bytes_above, is_fenced)


def is_comment(row: list[str]) -> bool:
    """Whether a row below the top of the file starts as a comment does."""
    return bool(row) and ((row[0] == "#" and len(row) == 1) or row[0].startswith("# "))


def end_of_fenced(data: bytes, start: int) -> int:
    """The position of the first fence from `start` on, or the end of the data."""
    return (
        start
        if data.startswith(_FENCE.encode(), start)
        else data.find(b"\n" + _FENCE.encode(), start) + 1 or len(data)
    )


def numbered_rows(
    data: bytes, separator: str, source: str, lines_above: int
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row, with the number of lines in the file up to its end."""
    reader = split_lines(_lines(data), separator, strict=True)
    done = lines_above
    try:
        for row in reader:
            if len(row) > MOST_COLUMNS:
                raise InputError(
                    f"{source} has {len(row):,} columns in line {done + 1:,}, and the limit is "
                    f"{MOST_COLUMNS:,}. Use the svmlight format, or pass an array in Python."
                )
            done = lines_above + reader.line_num
            yield done, row
    except csv.Error as error:
        raise InputError(
            f"{source} has a quotation mark out of place at line {done + 1:,} ({error}). "
            'Put quotes around the whole cell, and write "" for each one inside it.'
        ) from error


def sample_rows(
    data: bytes, separator: str, source: str, lines_above: int
) -> tuple[list[int], list[list[str]]]:
    """The lines above each of the first rows and above the next, and those rows."""
    starts, rows, cells = [lines_above], [], 0
    for end, row in islice(numbered_rows(data, separator, source, lines_above), SAMPLE_ROWS):
        starts.append(end)
        rows.append(row)
        cells += len(row)
        if cells > _SAMPLE_CELLS and len(rows) >= _FEWEST_SAMPLE_ROWS:
            break
    return starts, rows


def _lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")


def _lines_to_fence(data: bytes) -> int:
    """The lines up to and including one near the top that opens a code block; 0 if there is none."""
    quotes = 0
    # A fence in the last line opens nothing.
    for count, (line, _) in enumerate(pairwise(islice(_lines(data), HEADER_WITHIN)), 1):
        if line.startswith(_FENCE) and quotes % 2 == 0:
            return count
        quotes += line.count('"')
    return 0


def _length_of_lines(data: bytes, count: int) -> int:
    return sum(len(line.encode()) for line in islice(_lines(data), count))


def _top_lines(data: bytes) -> list[str]:
    # The cut may fall inside a character, or inside a line.
    lines = re.split(r"\r\n?|\n", data[:SNIFFED_BYTES].decode(errors="ignore"), maxsplit=2 * HEADER_WITHIN)
    is_cut = len(lines) > 2 * HEADER_WITHIN or (len(data) > SNIFFED_BYTES and len(lines) > 1)
    return lines[:-1] if is_cut else lines


def _names_in_comment(comment: str, rows: list[list[str]], separator: str, options: ReadOptions) -> list[str]:
    """The cells of the last comment above the rows, if it is their header, as `numpy.savetxt` writes one."""
    if not comment or not rows or options.header is False:
        return []
    names: list[str] = next(
        split_lines([comment.lstrip("# ") if separator == WHITESPACE else comment], separator), []
    )
    return names if len(names) == len(rows[0]) and not starts_with_names(rows) else []


def _have_row_names(rows: list[list[str]], names: int, separator: str, is_quoted: bool) -> bool:
    """Whether each row starts with a label that has no name above it, as R's `write.table` writes them."""
    rows = [row for row in rows if row]
    if {len(row) for row in rows} != {names + 1} or not any(row[-1].strip() for row in rows):
        return False
    labels = [row[0] for row in rows]
    if len(set(labels)) < len(labels):
        return False
    # Among commas, a decimal comma or one in a name also gives a row too many cells.
    if is_quoted or separator == ",":
        return is_quoted
    if all(label.isdecimal() for label in labels):
        return all(before < after for before, after in pairwise(map(int, labels)))
    return all(re.search(r"[^\W\d]", label) for label in labels)
