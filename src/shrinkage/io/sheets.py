"""Excel workbooks."""

from collections.abc import Sequence

import fastexcel
import polars as pl

from shrinkage.columns.names import list_names, match_names
from shrinkage.errors import InputError
from shrinkage.io.header import HEADER_WITHIN, column_names, find_header


def read_sheet(data: bytes, source: str, sheet: str | None, expected: Sequence[str]) -> pl.DataFrame:
    """The named sheet, or the only one that holds a table. A column of mixed types comes as text."""
    try:
        book = fastexcel.read_excel(data)
        if sheet is None:
            sheet = _only_table(book, source)
        elif sheet not in book.sheet_names:
            sheet = _find_sheet(book.sheet_names, sheet, source)
        # Both loads count rows from the top of the sheet, empty ones too.
        top = book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=2 * HEADER_WITHIN, dtypes="string")
        rows = [[cell or "" for cell in row] for row in top.to_polars().rows()]
        header = find_header(rows, expected, source)
        body = book.load_sheet(sheet, header_row=header, schema_sample_rows=None).to_polars()
    except fastexcel.FastExcelError as error:
        cause = str(error).splitlines()[0]
        raise InputError(
            f"{source} cannot be read as a workbook ({cause}). Save it again as xlsx or CSV."
        ) from error
    names = column_names(rows[header])
    return pl.DataFrame(
        [_narrowed(column.alias("")).alias(name) for column, name in zip(body, names, strict=True)]
    )


def _only_table(book: fastexcel.ExcelReader, source: str) -> str:
    names = book.sheet_names
    if len(names) == 1:
        return names[0]
    sheets = [book.load_sheet(name, header_row=None, n_rows=2) for name in names]
    filled = [sheet for sheet in sheets if sheet.visible == "visible" and sheet.height]
    tables = (
        [sheet.name for sheet in filled if sheet.width > 1] or [sheet.name for sheet in filled] or names[:1]
    )
    if len(tables) > 1:
        raise InputError(f"{source} has tables on the sheets {list_names(tables)}. Choose one with --sheet.")
    return tables[0]


def _find_sheet(names: list[str], sheet: str, source: str) -> str:
    (position,) = match_names([sheet], names)
    if position is None:
        raise InputError(f"{source} has no sheet {sheet!r}. Its sheets are {list_names(names)}.")
    return names[position]


def _narrowed(column: pl.Series) -> pl.Series:
    """Excel stores every number as a float, and the class 1 should not become 1.0."""
    if column.dtype == pl.Float64 and ((column == column.round()) & (column.abs() < 2**53)).all():
        return column.cast(pl.Int64)
    return column
