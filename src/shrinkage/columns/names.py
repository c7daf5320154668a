"""Column names: finding one as a person would type it, and keeping them unique."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from shrinkage.errors import InputError, did_you_mean

# What Polars, pandas and Parquet call a column that was saved without a name.
UNNAMED = re.compile(r"\s*|Unnamed: \d+(?:\.\d+)?|__index_level_\d+__")
# What R and pandas call the row numbers that they save as a column.
INDEX_NAMES = frozenset(["rownames", "row.names", "index"])
# What people call a key: id, patient_id, ID number, customerID, IDpol, and R's row names.
KEY_NAME = re.compile(r"(?i:(?:^|[\W_])id$|^id[\W_])|[a-z]I[Dd]$|^ID[a-z]|^row\.?names$")
NAMES_SHOWN = 8  # As many as fit a line of a message.


def fold_name(name: str) -> str:
    """What is left of a name without its padding and letter case."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("\ufeff", "").casefold().split())


def match_names(wanted: Sequence[str], columns: Sequence[str]) -> list[int | None]:
    """The position of each wanted name: exact matches first, then padded or re-cased ones."""
    exact = {name: position for position, name in enumerate(columns)}
    positions = [exact.get(name) for name in wanted]
    if None not in positions:
        return positions
    taken = set(positions)
    loose: dict[str, list[int]] = {}
    for position, name in enumerate(columns):
        if position not in taken:
            loose.setdefault(fold_name(name), []).append(position)
    for index, name in enumerate(wanted):
        if positions[index] is None and (near := loose.pop(fold_name(name), None)):
            if len(near) > 1:
                raise InputError(
                    f"Column {name!r} could be any of {list_names([columns[j] for j in near])}. "
                    "Use its exact name."
                )
            positions[index] = near[0]
    return positions


def find_position(columns: Sequence[str], name: str) -> int:
    (position,) = match_names([name], columns)
    if position is None:
        hint = did_you_mean(name, columns) or f" The columns are {list_names(columns)}."
        raise InputError(f"There is no column {name!r}.{hint}")
    return position


def find_column(columns: Sequence[str], name: str) -> str:
    """The column that `name` means, whatever its padding and letter case."""
    return columns[find_position(columns, name)]


def list_names(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name) for name in names[:NAMES_SHOWN])
    return shown if len(names) <= NAMES_SHOWN else f"{shown} and {len(names) - NAMES_SHOWN:,} more"


def make_unique(names: Iterable[str]) -> list[str]:
    """The names, with each repeat numbered: x, x (2), x (3)."""
    unique = list(names)
    taken = set(unique)
    if len(taken) == len(unique):
        return unique
    copies: dict[str, int] = {}
    for position, name in enumerate(unique):
        copies[name] = copies.get(name, 0) + 1
        if copies[name] > 1:
            while f"{name} ({copies[name]})" in taken:
                copies[name] += 1
            unique[position] = f"{name} ({copies[name]})"
            taken.add(unique[position])
    return unique


def may_be_index(name: str) -> bool:
    """Whether a saved row index or a key could have this name."""
    if name in INDEX_NAMES or ("id" in name.lower() and KEY_NAME.search(name)):
        return True
    return name[:1] in " U_" and UNNAMED.fullmatch(name) is not None
