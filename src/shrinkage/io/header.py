"""Finding the header, if there is one, among the first rows of a sheet or a delimited file."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise, zip_longest

import numpy as np

from shrinkage.columns.cells import NO_VALUE, PADDING
from shrinkage.columns.names import fold_name, make_unique
from shrinkage.errors import DataWarning, InputError
from shrinkage.io.options import ReadOptions

HEADER_WITHIN = 40  # Rows that titles and export details may take up.
CELLS_JUDGED = 100  # Of each row: enough to tell its nature, however wide the table.
ROWS_JUDGED = 100  # Below a possible header.
NUMBER = re.compile(
    r"\s*+[-+]?\.?[0-9](?:[0-9]{0,2}(?:[ '\u00a0\u2009\u202f][0-9]{3})+(?:[.,][0-9]*)?|[0-9.,]*+)"
    r"(?:[eE][-+]?[0-9]+)?\s*"
)
_NO_VALUE = frozenset(NO_VALUE)
_FORMATTED = re.compile(r"[\W_]*+\d[\d\W_]*+(?:T\d[\d\W]*+Z?)?")  # A date, a time, money or a percentage.
_RULE = re.compile(r"[-=:+| ]*")  # Drawn under a header by Markdown and by database shells.
_UNIT = re.compile(r"[(\[].*[)\]]|[%°$€£].{0,3}|[kcmµn]?[gmslLVWJ](?:[23²³]|/\w{1,4})?|years?|days?|USD|EUR")
_LONGEST_UNIT = 24
_YEARS = range(1800, 2201)
_FEWEST_TO_COMPARE = 5  # Rows that show what is usual in a column.
_SELDOM_SORTED = 8  # So many measurements in a row are in order by chance once in 20,000 times.
_NUMBERED = re.compile(r"x\d+")


class _Kind(Enum):
    MISSING = auto()
    NUMBER = auto()
    FORMATTED = auto()
    WORD = auto()


@dataclass(frozen=True)
class Header:
    """The cells that name the columns, and the position of the first row of data."""

    cells: list[str]
    data_row: int


def find_header(rows: list[list[str]], options: ReadOptions, source: str) -> Header | None:
    """The header below any title. Without one the columns are x0, x1, ...; None means no cell is filled."""
    cells = _judged(rows)
    width = len({position for row in cells for position, cell in enumerate(row) if cell})
    if not width:
        return None
    start = None if options.header is False else _row_of_expected(cells, width, options.expected)
    if start is None:
        start = _first_full_row(cells, width, may_be_names=options.header is not False)
        has_header = options.header
        if has_header is None:
            has_header = not _is_data(cells[start], cells[start + 1 :], options.expected, source)
        if not has_header:
            return Header(_numbered_names(rows[start:]), start)
    data_row = start + 1
    if data_row < len(rows) and _is_rule(cells[data_row]):
        data_row += 1
    if data_row < len(rows) and _are_units(cells[data_row], cells[data_row + 1 :]):
        shown = ", ".join([cell for cell in cells[data_row] if cell][:3])
        warnings.warn(
            f"The row below the header of {source} holds units ({shown}), and is left out.",
            DataWarning,
            stacklevel=2,
        )
        data_row += 1
    return Header(rows[start], data_row)


def column_names(header: Sequence[str]) -> list[str]:
    """The header's cells unpadded and unique. A column without a name gets the one pandas gives it."""
    return make_unique(cell.strip(PADDING) or f"Unnamed: {position}" for position, cell in enumerate(header))


def starts_with_names(rows: list[list[str]]) -> bool:
    """Whether the first row has a word above a column of numbers or dates."""
    first, *below = _judged(rows)
    return _has_name_over_values(first, _columns(below, len(first)))


def _judged(rows: list[list[str]]) -> list[list[str]]:
    return [[cell.strip(PADDING) for cell in row[:CELLS_JUDGED]] for row in rows]


def _row_of_expected(cells: list[list[str]], width: int, expected: Sequence[str]) -> int | None:
    if not expected:
        return None
    top, wanted = cells[:HEADER_WITHIN], {fold_name(name) for name in expected}
    matches = [len(wanted.intersection(map(fold_name, row))) for row in top]
    best = matches.index(max(matches))
    # One match may be a title, or a value that happens to equal a name.
    only_candidate = sum(matches) == 1 and all(top[best][1:width]) and _are_names(top[best])
    return best if matches[best] >= min(2, width) or (only_candidate and len(top[best]) >= width) else None


def _first_full_row(cells: list[list[str]], width: int, may_be_names: bool) -> int:
    """The row at which the table starts, below any title and export details."""
    top = cells[:HEADER_WITHIN]
    # A saved index has no name, so an empty first cell counts.
    left = min(next(at for at, cell in enumerate(row) if cell) for row in cells if any(row))
    filled = [sum(map(bool, row[left + 1 :])) + 1 if any(row) else 0 for row in top]
    start = next((i for i, count in enumerate(filled) if 2 * count > width), filled.index(max(filled)))
    # Details such as "Exported by, Ann" fill half of a narrow table too.
    for index in range(start + 1, min(len(top), len(cells) - 1) if may_be_names else 0):
        fuller = filled[index] > filled[start]
        set_apart = filled[index] == filled[start] and not filled[index - 1]
        if (fuller or set_apart) and _are_names(top[index]) and _has_number(cells[index + 1]):
            start = index
        elif filled[index] == max(filled) and _has_number(top[index]) and filled[index] > 2:
            break
    # A sparse row of numbers is no title: it is data with gaps, or names some of the columns.
    while start and filled[start - 1] and _is_all_numbers(top[start - 1]) and _has_number(top[start]):
        start -= 1
    return start


def _numbered_names(rows: list[list[str]]) -> list[str]:
    """x0, x1, ... from the first filled column to the last. The margins around them have no names."""
    filled = [at for row in rows[:ROWS_JUDGED] for at, cell in enumerate(row) if cell.strip(PADDING)]
    left, right = min(filled), max(filled) + 1
    return [""] * left + [f"x{at}" for at in range(right - left)] + [""] * (len(rows[0]) - right)


def _kind(cell: str) -> _Kind:
    if cell.lower() in _NO_VALUE:
        return _Kind.MISSING
    if NUMBER.fullmatch(cell) or cell.lstrip("+-").lower() == "inf":
        return _Kind.NUMBER
    return _Kind.FORMATTED if _FORMATTED.fullmatch(cell) else _Kind.WORD


@dataclass(frozen=True)
class _Column:
    """The cells that are present below a possible header, and their usual kind."""

    cells: list[str]
    kind: _Kind


def _columns(rows: list[list[str]], width: int) -> list[_Column]:
    columns = []
    for cells in list(zip_longest([""] * width, *rows[:ROWS_JUDGED], fillvalue=""))[:width]:
        present = [cell for cell in cells if cell.lower() not in _NO_VALUE]
        kinds = Counter(map(_kind, present[: 2 * _FEWEST_TO_COMPARE]))
        columns.append(_Column(present, kinds.most_common(1)[0][0] if kinds else _Kind.MISSING))
    return columns


def _has_name_over_values(row: list[str], columns: list[_Column]) -> bool:
    """Whether a cell is unlike every cell below it, as a word is above numbers or a date above counts."""
    for cell, column in zip(row, columns, strict=True):
        kind = _kind(cell)
        is_odd = kind is _Kind.WORD or (kind is _Kind.FORMATTED and column.kind is _Kind.NUMBER)
        if is_odd and column.kind in (_Kind.NUMBER, _Kind.FORMATTED) and cell not in column.cells:
            return True
    return False


def _is_data(row: list[str], below: list[list[str]], expected: Sequence[str], source: str) -> bool:
    """Whether the first row of a table is like the rows below it, and so is no header."""
    below = [other for other in below if any(other) and other != row]
    columns = _columns(below, len(row))
    if _has_name_over_values(row, columns):
        return False
    kinds = [_kind(cell) for cell in row]
    words = [at for at, kind in enumerate(kinds) if kind is _Kind.WORD]
    recurring = sum(row[at] in columns[at].cells for at in words)
    if _Kind.NUMBER not in kinds and _Kind.FORMATTED not in kinds:
        return 2 * recurring >= len(words) > 1
    if not below:
        return not words or _expects_numbered(expected)
    over_values = [at for at, column in enumerate(columns) if column.kind in (_Kind.NUMBER, _Kind.FORMATTED)]
    if all(kinds[at] is _Kind.MISSING for at in over_values):
        return 2 * recurring > len(words) > 0  # Such as questions numbered 1, 2, 3 above their answers.
    if recurring or _expects_numbered(expected):
        return True
    numeric = [at for at in over_values if kinds[at] is _Kind.NUMBER and _numbers(columns[at].cells)]
    is_header = _are_numeric_names([row[at] for at in numeric], [columns[at] for at in numeric])
    if is_header is None:
        shown = ", ".join(cell[:_LONGEST_UNIT] for cell in row[:4])
        raise InputError(
            f"The first row of {source} ({shown}) could be the header or data. "
            "Pass --header or --no-header (header= in read_table)."
        )
    return not is_header


def _expects_numbered(expected: Sequence[str]) -> bool:
    return bool(expected) and all(map(_NUMBERED.fullmatch, expected))


def _are_numeric_names(cells: list[str], columns: list[_Column]) -> bool | None:
    """Whether numbers above columns of numbers name them, as years do. None if that cannot be told."""
    top = _numbers(cells)
    if not top or len(top) < len(cells):
        return False
    values = [np.array(_numbers(column.cells)) for column in columns]
    depth = min(map(len, values))
    rows = [[own[at] for own in values] for at in range(depth)]
    far = sum(_is_far(number, own) for number, own in zip(top, values, strict=True))
    are_years = all(number in _YEARS for number in top) and _is_sorted(top)
    if 2 * far > len(top) and (are_years or (_is_sorted(top) and len(top) > (1 if _are_whole(top) else 2))):
        return True
    if _is_sequence(top) and 2 * sum(map(_is_sequence, rows)) < len(rows):
        has_fractions = not all(map(_are_whole, values))
        return True if len(top) > 3 or are_years or has_fractions else None
    return None if 2 * far > len(top) and depth >= _FEWEST_TO_COMPARE else False


def _is_far(number: float, column: np.ndarray) -> bool:
    """Whether it lies outside the column by more than the column's range, and its size."""
    margin = 2 * max(np.ptp(column), np.abs(column).max())
    return bool(number < column.min() - margin or number > column.max() + margin)


def _is_sequence(numbers: Sequence[float]) -> bool:
    """Whether they count, as 0, 1, 2 and years do, or are too many to be in order by chance."""
    if len(numbers) < 2 or not _is_sorted(numbers):
        return False
    if len(numbers) >= _SELDOM_SORTED or all(number in _YEARS for number in numbers):
        return True
    steps = {after - before for before, after in pairwise(numbers)}
    return _are_whole(numbers) and len(steps) == 1 and (len(numbers) > 2 or list(numbers) == [0, 1])


def _is_sorted(numbers: Sequence[float]) -> bool:
    return all(a < b for a, b in pairwise(numbers)) or all(a > b for a, b in pairwise(numbers))


def _are_whole(numbers: Sequence[float] | np.ndarray) -> bool:
    return all(float(number).is_integer() for number in numbers)


def _numbers(cells: list[str]) -> list[float]:
    """The cells that are plain numbers, with either decimal mark."""
    plain = (cell.replace(",", ".") for cell in cells if re.fullmatch(r"[-+]?\d{0,30}[.,]?\d{1,30}", cell))
    return list(map(float, plain))


def _is_rule(row: list[str]) -> bool:
    line = "".join(row)
    return bool(_RULE.fullmatch(line)) and any(
        mark in cell for cell in row for mark in ("---", "===", ":-", "-:")
    )


def _are_units(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row has no value of its own, and only short words above the columns of numbers."""
    kinds = [_kind(cell) for cell in row]
    if _Kind.NUMBER in kinds or _Kind.WORD not in kinds:
        return False
    columns = _columns(below, len(row))
    written = [at for at, kind in enumerate(kinds) if kind is not _Kind.MISSING]
    if any(row[at] in columns[at].cells or len(row[at]) > _LONGEST_UNIT for at in written):
        return False
    if any(kinds[at] is columns[at].kind is _Kind.FORMATTED for at in written):
        return False
    units = [row[at] for at in written if columns[at].kind is _Kind.NUMBER and kinds[at] is _Kind.WORD]
    if any(map(_UNIT.fullmatch, units)):
        return True
    # Other words may be remarks in a row of data, if they are all alike, are bounds, or stand beside a name.
    has_name = any(columns[at].kind is _Kind.WORD and "unit" not in row[at].lower() for at in written)
    return len(set(units)) > 1 and not has_name and not re.search("[<>]", "".join(units))


def _has_number(row: list[str]) -> bool:
    return any(NUMBER.fullmatch(cell) for cell in row)


def _is_all_numbers(row: list[str]) -> bool:
    """Whether it is a row of several cells in which every value is a number."""
    return len(row) > 1 and {_kind(cell) for cell in row} - {_Kind.MISSING} == {_Kind.NUMBER}


def _are_names(row: list[str]) -> bool:
    named = [cell for cell in row if cell]
    return (
        not _has_number(row) and len(set(named)) == len(named) and _NO_VALUE.isdisjoint(map(str.lower, named))
    )
