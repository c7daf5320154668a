"""The values that the user says mean "missing": the option `missing`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from shrinkage.columns.cells import PADDING, Cells, holds
from shrinkage.columns.codes import without_codes
from shrinkage.columns.levels import level_text
from shrinkage.columns.names import find_column
from shrinkage.errors import InputError


@dataclass(frozen=True)
class MissingValues:
    """The texts that mean "missing" in every column, and in some by name. A number matches by its value."""

    everywhere: tuple[str, ...] = ()
    by_column: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def of(cls, given: Any, columns: Sequence[str]) -> "MissingValues":
        """From None, a value, a list, or a mapping from some of `columns` to a value or a list."""
        if not isinstance(given, Mapping):
            return cls(_texts(given))
        return cls((), {find_column(columns, str(name)): _texts(values) for name, values in given.items()})

    def markers(self, column: str) -> tuple[str, ...]:
        return self.everywhere + self.by_column.get(column, ())

    def detects_codes(self, column: str) -> bool:
        """Whether codes are also looked for. An empty list for a column says that it has none."""
        return self.by_column.get(column) != ()

    def blank(self, cells: Cells) -> Cells:
        """The cells, with null in place of their column's markers."""
        if not (markers := self.markers(cells.name)):
            return cells
        values = cells.values
        if values.dtype.is_numeric():
            numbers, marked = values.cast(pl.Float64), np.zeros(len(values), bool)
        else:
            texts = values.cast(pl.String).str.strip_chars(PADDING)
            marked = holds(texts.str.replace(r" 00:00:00(?:\.0+)?$", "").is_in(list(markers)))
            numbers = texts.str.replace(r",([0-9]{1,2})$", ".$1").cast(pl.Float64, strict=False)
        floats = numbers.to_numpy()
        marked = marked | (np.isnan(without_codes(floats, as_codes(markers))) & ~np.isnan(floats))
        if not marked.any():
            return cells
        blanked = pl.select(pl.when(pl.Series(~marked)).then(values)).to_series()
        return replace(cells, values=blanked)


def as_codes(markers: Sequence[str]) -> list[float]:
    """Those of the markers that are numbers."""
    codes = []
    for marker in markers:
        with suppress(ValueError):
            codes.append(float(marker))
    return codes


def _texts(given: Any) -> tuple[str, ...]:
    if given is None:
        return ()
    values = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
    if any(np.iterable(value) and not isinstance(value, str) for value in values):
        raise InputError(f"missing has {given!r}. Give a list of values, or a mapping from column to a list.")
    return tuple(filter(None, map(level_text, values)))  # An empty cell is always missing.
