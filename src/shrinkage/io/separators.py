"""Finding what separates the cells of a delimited file, and splitting its lines there."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from shrinkage.columns.names import fold_name
from shrinkage.io.header import CELLS_JUDGED, NUMBER

SEPARATORS = "\t;|,"  # In order of preference: a comma is the likeliest to be part of a value.
WHITESPACE = " "  # Stands for any run of spaces and tabs.
_LONGEST_CELL = 2**31 - 1  # The csv module's default refuses a cell of 128 KB.


class _Score(NamedTuple):
    """How well a separator splits the lower half of some lines; the upper half may be titles.

    Attributes:
        has_header: Whether some line of names is split into the usual number of cells.
        numbers: The cells that are numbers.
        rows: The rows of the usual width.
        splits_first: Whether the first line has that width, which settles a tie in a table of words.
    """

    has_header: bool = False
    numbers: int = 0
    rows: int = 0
    splits_first: bool = False


def split_lines(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    """A `csv.reader` of the lines."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    if separator == WHITESPACE:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def find_separator(lines: list[str], expected: Sequence[str]) -> str:
    """The separator of a file that starts with these lines."""
    lines = [line for line in lines if line.strip()]
    scores = {separator: _score(lines, separator) for separator in SEPARATORS}
    best = max(SEPARATORS, key=scores.__getitem__)
    splits = any(scores[best])
    is_one_name = len(lines) > 1 and fold_name(lines[0]) in map(fold_name, expected)
    if is_one_name and (NUMBER.fullmatch(lines[1]) or not splits):
        return "\t"  # A single column, whose values may hold decimal commas or spaces.
    is_settled = not _tabs_are_padding(lines) if best == "\t" else scores[best].numbers > 0
    if splits and is_settled:
        return best
    return WHITESPACE if _is_spaced(lines, has_rival=splits and best != "\t") else best


def _score(lines: list[str], separator: str) -> _Score:
    rows = list(split_lines(lines, separator))
    split = [row for row in rows[len(rows) // 2 :] if len(row) > 1]
    if not split or (len(rows[0]) == 1 and sum(len(row) > 1 for row in rows) == 1):
        return _Score()
    ((width, usual),) = Counter(map(len, split)).most_common(1)
    if 4 * len(split) <= len(rows):
        return _Score(rows=usual)
    first_full = next(row for row in rows if len(row) == width)
    has_header = not any(re.search(r"\d", cell[:1] + cell[-1:]) for cell in first_full[:CELLS_JUDGED])
    numbers = sum(bool(NUMBER.fullmatch(cell)) for row in split for cell in row[:CELLS_JUDGED])
    return _Score(has_header and numbers > 0, numbers, usual, len(rows[0]) == width)


def _tabs_are_padding(lines: list[str]) -> bool:
    """Whether tabs alone give rows of different widths, or leave several numbers in one cell."""
    rows = list(split_lines(lines, "\t"))
    is_ragged = len(set(map(len, rows))) > 1
    lower = [cell for row in rows[len(rows) // 2 :] for cell in row[:CELLS_JUDGED]]
    if any(not NUMBER.fullmatch(cell) and sum(map(_is_number, cell.split())) > 1 for cell in lower):
        return is_ragged or len(lines[0].split()) == len(lines[-1].split())
    # Runs of tabs line the columns up, unless they stand for empty cells under a header of their width.
    return is_ragged and len({len(row) for row in split_lines(lines, WHITESPACE)}) == 1


def _is_spaced(lines: list[str], has_rival: bool) -> bool:
    """Whether whitespace splits the lines into a table. `has_rival` means that a comma or such does too."""
    rows = list(split_lines(lines, WHITESPACE))
    widths = {len(row) for row in rows[len(rows) // 2 :]}
    if len(widths) != 1:
        return False
    width, score = widths.pop(), _score(lines, WHITESPACE)
    # R writes no name above the row names.
    starts_at_top = len(rows[0]) > 1 and len(rows[0]) in (width, width - 1)
    if score.numbers > score.rows:
        return starts_at_top or (score.has_header and not has_rival)
    if has_rival or not starts_at_top:
        return False
    # A number and then a word are more likely one cell: 5 kg.
    return '" "' in lines[0] or (score.numbers > 0 and (width > 2 or _is_number(rows[-1][1])))


def _is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None
