"""Finding the header among the first rows of a sheet or a delimited file."""

import re
from collections.abc import Sequence
from itertools import pairwise

from shrinkage.columns.cells import NO_VALUE, PADDING
from shrinkage.columns.names import fold_name, make_unique
from shrinkage.errors import InputError

HEADER_WITHIN = 40  # Rows that titles and export details may take up.
NUMBER = re.compile(r"\s*[-+]?\.?[0-9][0-9.,]*(?:[eE][-+]?[0-9]+)?\s*")
CELLS_JUDGED = 100  # Of each row: enough to tell its nature, however wide the table.
_NO_VALUE = frozenset(NO_VALUE)


def find_header(rows: list[list[str]], expected: Sequence[str], source: str) -> int:
    """Which row holds the column names, below any title.

    Args:
        expected: Names that the header is likely to hold.
    """
    cells = [[cell.strip(PADDING) for cell in row[:CELLS_JUDGED]] for row in rows]
    width = len({position for row in cells for position, cell in enumerate(row) if cell})
    if not width:
        raise InputError(f"{source} is empty. It needs a header row and rows of data.")
    top = cells[:HEADER_WITHIN]
    if expected:
        wanted = {fold_name(name) for name in expected}
        matches = [len(wanted.intersection(map(fold_name, row))) for row in top]
        best = matches.index(max(matches))
        # One match may be a title, or a value that happens to equal a name.
        only_candidate = sum(matches) == 1 and all(top[best][1:width]) and _are_names(top[best])
        if matches[best] >= min(2, width) or (only_candidate and len(top[best]) >= width):
            return best

    # A saved index has no name, so an empty first cell counts.
    filled = [sum(map(bool, row[1:])) + 1 if any(row) else 0 for row in top]
    header = next((i for i, count in enumerate(filled) if 2 * count > width), filled.index(max(filled)))
    # Details such as "Exported by, Ann" fill half of a narrow table too.
    for index in range(header + 1, min(len(top), len(cells) - 1)):
        fuller = filled[index] > filled[header]
        set_apart = filled[index] == filled[header] and not filled[index - 1]
        if (fuller or set_apart) and _are_names(top[index]) and _has_number(cells[index + 1]):
            header = index
        elif filled[index] == max(filled) and _has_number(top[index]) and filled[index] > 2:
            break
    if _are_measurements(top[header]):
        raise InputError(
            f"{source} has numbers where its header should be (line {header + 1}: {top[header][0]!r}, …). "
            "Add a first row with the names of the columns."
        )
    return header


def column_names(header: Sequence[str]) -> list[str]:
    """The header's cells unpadded and unique. A column without a name gets the one pandas gives it."""
    return make_unique(cell.strip(PADDING) or f"Unnamed: {position}" for position, cell in enumerate(header))


def _has_number(row: list[str]) -> bool:
    return any(NUMBER.fullmatch(cell) for cell in row)


def _are_names(row: list[str]) -> bool:
    named = [cell for cell in row if cell]
    return (
        not _has_number(row) and len(set(named)) == len(named) and _NO_VALUE.isdisjoint(map(str.lower, named))
    )


def _are_measurements(row: list[str]) -> bool:
    """Whether a row is all numbers, and not numbers in order such as years or wavelengths."""
    try:
        steps = [after - before for before, after in pairwise(map(float, filter(None, row)))]
    except ValueError:
        return False
    return not (all(step > 0 for step in steps) or all(step < 0 for step in steps))
