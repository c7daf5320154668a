"""From the cells of a sheet or a delimited file to typed columns.

A column that cannot be read cleanly stays text. Only the encoder knows whether it is used, and whether
the user calls it a category, so the complaint is left to it.

Polars takes a name such as '^a$' for a pattern, so columns are named by their positions until the end.
"""

import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from shrinkage.arrays import Array
from shrinkage.columns.cells import NO_VALUE, PADDING, Cells, holds
from shrinkage.columns.names import UNNAMED
from shrinkage.columns.numbers import read_numbers
from shrinkage.errors import DataWarning
from shrinkage.io.column_types import file_decimal, has_marks, is_word, typed
from shrinkage.io.options import ReadOptions

_TOTAL = re.compile(r"(?:grand |sub)?totals?:?|sum:?|summe|gesamt", re.IGNORECASE)
_TOTAL_TOLERANCE = 1e-3  # A total may be the sum of its cells before they were rounded.
_NOTE = re.compile(r"(?:sources?|notes?)\s*:|\*+ ?\w|\(\d+ rows?( affected)?\)|©|```", re.IGNORECASE)
_NOTES_WITHIN = 20  # Rows that notes below a table may take up.


def empty_rows(table: pl.DataFrame) -> Array:
    if not all(table.null_count().row(0)):
        return np.zeros(table.height, dtype=bool)
    return table.select(pl.all_horizontal(pl.all().is_null())).to_series().to_numpy()


@dataclass
class Tidier:
    """Tidies one table, whole or in consecutive chunks.

    What a chunk settles holds for those after it: `options` gains the decimal mark and the columns of text.
    """

    names: list[str]
    source: str
    separator: str
    options: ReadOptions
    _filled: set[str] = field(default_factory=set, init=False)

    def __post_init__(self) -> None:
        if self.options.decimal:  # A mark that is given for this file is applied here, over any model's own.
            self.options = replace(self.options, keep_notation=False)

    def tidy(
        self, cells: pl.DataFrame, is_last: bool = True, earlier: Iterable[pl.DataFrame] = ()
    ) -> pl.DataFrame:
        """The table without padding, empty rows, notes or totals, and with its numbers as numbers.

        Args:
            earlier: The cells of the chunks before the last, which are read only to check a row of totals.
        """
        table = _unpadded(cells)
        if is_last:
            table = self._without_notes(table)
        table = self._only_data(table, is_last)
        if table.height and is_last and self._ends_with_totals(table, earlier):
            self._warn(f"The last row of {self.source} holds totals, and is left out.")
            table = table.head(-1)
        if not table.height:
            return table
        table = self.with_types(table)
        unnamed = list(filter(UNNAMED.fullmatch, self.names))
        self._filled.update(name for name in unnamed if table.get_column(name).count())
        blank = [name for name in unnamed if name not in self._filled]
        return table.drop(blank) if blank else table

    def with_types(self, cells: pl.DataFrame) -> pl.DataFrame:
        """The table under its own names, with each column of text converted if all of it can be."""
        table, kept = cells.clone(), self.options.kept_as_text(self.names)
        text_columns = _text_columns(cells)
        decimal, stay_text = self._decimal(cells, text_columns), []
        for at in map(int, text_columns):
            column, name = cells.to_series(at), self.names[at]
            if name in kept:
                continue
            if not is_word(column[0]):
                column = typed(column, name, decimal, self.separator, self.options)
                table.replace_column(at, column.alias(str(at)))
            # A column of missing markers alone does not yet show what it is. One of numbers with decimal
            # marks may need the file's mark in a later chunk.
            if column.dtype == pl.String and (
                is_word(column[0]) or (_has_value(column) and not has_marks(column))
            ):
                stay_text.append(name)
        self.options = replace(self.options, decimal=decimal, as_text=[*self.options.as_text, *stay_text])
        table.columns = self.names
        return table

    def _decimal(self, cells: pl.DataFrame, text_columns: list[str]) -> str | None:
        undecided = [name for name in text_columns if not is_word(cells.get_column(name)[0])]
        return self.options.decimal or file_decimal(cells, undecided, self.separator)

    def _only_data(self, table: pl.DataFrame, is_last: bool) -> pl.DataFrame:
        """The table without empty rows, comments, or the copies of its header that joining files leaves."""
        dropped = empty_rows(table)
        if table.width == 1:
            # In a single column an empty line is a missing value, and only those at the end are not rows.
            dropped = np.logical_and.accumulate(dropped[::-1])[::-1] & is_last
        elif (first := table.to_series()).dtype == pl.String:
            if (comments := holds(first.str.starts_with("# "))).any():
                dropped = dropped | (comments & empty_rows(table[:, 1:]))
            dropped = dropped | self._repeated_headers(table)
        return table.filter(~dropped) if dropped.any() else table

    def _repeated_headers(self, table: pl.DataFrame) -> Array:
        repeats = np.ones(table.height, dtype=bool)
        named = [at for at, name in enumerate(self.names) if not UNNAMED.fullmatch(name)]
        for at in named:
            column = table.to_series(at)
            repeats &= holds(column == self.names[at]) if column.dtype == pl.String else False
            if not repeats.any():
                break
        return repeats & (len(named) > 1)

    def _without_notes(self, table: pl.DataFrame) -> pl.DataFrame:
        """The table without the lines of text below it, which follow an empty row or start as notes do."""
        if table.width == 1:
            return table
        end, note, below = table.height, "", ""
        for at in range(table.height - 1, max(table.height - _NOTES_WITHIN, 0), -1):
            filled = [cell for cell in table.row(at) if cell is not None]
            if len(filled) > 1 or (filled and not isinstance(filled[0], str)):
                break
            below = filled[0] if filled else below
            # A single word may be the first cell of a row whose other cells are missing.
            if _NOTE.match(below) or (not filled and " " in below):
                end, note = at, below
        if note:
            self._warn(f"The note below the table in {self.source} ({note[:40]!r}) is left out.")
        return table.head(end)

    def _ends_with_totals(self, table: pl.DataFrame, earlier: Iterable[pl.DataFrame]) -> bool:
        """Whether the last row is labelled as a total, unlike the one above, and holds a column's sum."""
        above, last = table.row(max(table.height - 2, 0)), table.row(-1)
        labels = zip(above, last, strict=True)
        if not any(isinstance(own, str) and _TOTAL.fullmatch(own) and own != other for other, own in labels):
            return False
        decimal = self._decimal(table, _text_columns(table))

        def numbers(cells: pl.DataFrame) -> Array:
            return np.array([read_numbers(Cells(own.name, own), decimal).numbers for own in cells])

        own = numbers(table)
        totals = own[:, -1]
        sums = np.nansum(own[:, :-1], axis=1) + sum(np.nansum(numbers(cells), axis=1) for cells in earlier)
        return bool((np.isclose(sums, totals, rtol=_TOTAL_TOLERANCE) & (totals != 0)).any())

    def _warn(self, message: str) -> None:
        warnings.warn(message, DataWarning, stacklevel=3)


def _text_columns(table: pl.DataFrame) -> list[str]:
    return table.select(pl.selectors.string()).columns


def _has_value(texts: pl.Series) -> bool:
    return any(not some.str.to_lowercase().is_in(NO_VALUE).all() for some in (texts.head(1), texts))


def _unpadded(table: pl.DataFrame) -> pl.DataFrame:
    if not (text_columns := _text_columns(table)):
        return table
    # Looking at the distinct values takes a fifth of the time of rewriting a column.
    is_padded = pl.all().unique().str.contains(f"^$|^[{PADDING}]|[{PADDING}]$").any()
    if not (padded := [flag.name for flag in table[text_columns].select(is_padded) if flag.item()]):
        return table
    stripped = pl.selectors.by_name(padded).str.strip_chars(PADDING)
    return table.with_columns(pl.when(stripped != "").then(stripped))
