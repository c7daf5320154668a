"""Excel workbooks."""

import io
import zipfile
import zlib
from contextlib import suppress
from functools import partial
from xml.etree import ElementTree

import fastexcel
import polars as pl

from shrinkage.columns.cells import holds
from shrinkage.columns.names import list_names, match_names
from shrinkage.errors import InputError
from shrinkage.io.formats import ALWAYS_EXPANDED, MOST_EXPANSION
from shrinkage.io.header import HEADER_WITHIN, ROWS_JUDGED, column_names, find_header
from shrinkage.io.options import ReadOptions
from shrinkage.io.tidy import Tidier

# The reader holds the whole rectangle around a sheet's filled cells, at some 80 bytes a cell.
MOST_EMPTY_CELLS, _CELLS_FOR_EACH_FILLED = 10_000_000, 20
# A cell that has only a style closes itself, and takes no room.
_FILLED_CELL = r"""<(?:\w+:)?c\s[^>]*?\br=["'][A-Za-z]{1,3}[0-9]{1,9}["'](?:[^>]*[^/>])?><[^/]"""
_SCANNED_BYTES = 1 << 24
_LAST_DAY = 2_958_465  # Excel's number for the last day of 9999.
_MOMENT = "%Y-%m-%d %H:%M:%S%.f"  # As the reader writes a date.
# An xls file is no zip archive, and damage is for the reader to report.
_NOT_XLSX = (
    zipfile.BadZipFile,
    zlib.error,
    ElementTree.ParseError,
    LookupError,
    ValueError,
    RuntimeError,
    EOFError,
)


def read_sheet(data: bytes, source: str, options: ReadOptions) -> pl.DataFrame | None:
    """The table on the named sheet, or on the only one that holds a table. None if it is empty."""
    try:
        _check_expansion(data, source)
        book = fastexcel.read_excel(data)
        sheet = _find_sheet(book.sheet_names, options.sheet, source) or _only_table(book, data, source)
        _check_extent(data, sheet, source)
        # Asked to guess types, the reader fails on a cell such as #NAME?; asked for text, it rounds.
        load = partial(book.load_sheet, sheet, header_row=None, skip_rows=0)
        texts, numbers = load(dtypes="string").to_polars(), load(dtypes="float").to_polars()
        if options.decimal == ",":  # The text 1.234 is then not the number 1.234.
            moments = load(dtypes="datetime").to_polars()
            numbers = pl.DataFrame(list(map(_stored_numbers, numbers, moments)))
    except fastexcel.FastExcelError as error:
        cause = str(error).splitlines()[0]
        raise InputError(
            f"{source} cannot be read as a workbook ({cause}). Save it again as xlsx or CSV."
        ) from error
    filled = [at for at, gaps in enumerate(texts.null_count().row(0)) if gaps < texts.height]
    if not filled:
        return None
    # Empty columns between the filled ones take one position, however many they are.
    chosen = sorted({*filled, *(at + 1 for at in filled[:-1])})
    texts, numbers = texts[:, chosen], numbers[:, chosen]
    rows = [[cell or "" for cell in row] for row in texts.head(HEADER_WITHIN + ROWS_JUDGED).rows()]
    if (header := find_header(rows, options, source)) is None:
        return None
    # Past the last name, an empty column ends the table. What lies beyond it are remarks.
    last_named = max((at for at, cell in enumerate(header.cells) if cell), default=0)
    gaps = (at for at in range(last_named, texts.width) if not texts.to_series(at).count())
    names = column_names(header.cells[: next(gaps, None)])
    kept = options.kept_as_text(names)
    body = zip(texts[header.data_row :], numbers[header.data_row :], names, strict=False)
    cells = [
        _column(text, number, name in kept, options.decimal).alias(str(at))
        for at, (text, number, name) in enumerate(body)
    ]
    return Tidier(names, source, "", options).tidy(pl.DataFrame(cells))


def _column(texts: pl.Series, numbers: pl.Series, keep_text: bool, decimal: str | None) -> pl.Series:
    """One column from its two readings: numbers or dates if all of it is, else text with every digit."""
    if not texts.count():
        return texts
    written = texts.cast(pl.Float64, strict=False)
    if written.count() == numbers.count() == texts.count() and not (keep_text or _has_codes(texts)):
        # Excel stores every number as a float, and the class 1 should not become 1.0.
        is_whole = ((numbers == numbers.round()) & (numbers.abs() < 2**53)).all()
        return numbers.cast(pl.Int64) if is_whole else numbers
    if (moments := texts.str.to_datetime(_MOMENT, time_unit="ms", strict=False)).count() == texts.count():
        return moments
    rewritten = holds(written != numbers)
    if decimal == ",":
        rewritten = rewritten | holds(numbers % 1 != 0)
    exact = numbers.cast(pl.String).str.replace(".", decimal or ".", literal=True)
    return exact.zip_with(pl.Series(rewritten), texts)


def _has_codes(texts: pl.Series) -> bool:
    """Whether a cell was stored as text: a code such as 02134, or more digits than a float holds."""
    long = texts.filter(texts.str.contains("^-?[0-9]{16,300}$"))
    return texts.str.contains("^0[0-9]+$").any() or any(int(text) != float(text) for text in long)


def _stored_numbers(numbers: pl.Series, moments: pl.Series) -> pl.Series:
    """The numbers without those parsed from text. Only a stored number can be read as a date too."""
    return numbers.set(moments.is_null() & (numbers.abs() < _LAST_DAY).fill_null(False), None)


def _only_table(book: fastexcel.ExcelReader, data: bytes, source: str) -> str:
    names = book.sheet_names
    if len(names) == 1:
        return names[0]
    for name in names:
        _check_extent(data, name, source)
    sheets = [book.load_sheet(name, header_row=None, n_rows=2, dtypes="string") for name in names]
    filled = [sheet for sheet in sheets if sheet.visible == "visible" and sheet.height]
    tables = (
        [sheet.name for sheet in filled if sheet.width > 1] or [sheet.name for sheet in filled] or names[:1]
    )
    if not tables:
        raise InputError(f"{source} has no sheet. Save it again as xlsx or CSV.")
    if len(tables) > 1:
        raise InputError(f"{source} has tables on the sheets {list_names(tables)}. Choose one with --sheet.")
    return tables[0]


def _find_sheet(names: list[str], sheet: str | None, source: str) -> str | None:
    if sheet is None:
        return None
    (position,) = match_names([sheet], names)
    if position is None:
        raise InputError(f"{source} has no sheet {sheet!r}. Its sheets are {list_names(names)}.")
    return names[position]


def _check_expansion(data: bytes, source: str) -> None:
    expanded = 0
    with suppress(*_NOT_XLSX), zipfile.ZipFile(io.BytesIO(data)) as archive:
        expanded = sum(member.file_size for member in archive.infolist())
    if expanded > max(ALWAYS_EXPANDED, MOST_EXPANSION * len(data)):
        raise InputError(
            f"{source} expands to over {MOST_EXPANSION} times its size, which is the limit. Save it as CSV."
        )


def _check_extent(data: bytes, sheet: str, source: str) -> None:
    """Refuse a sheet on which a stray cell lies so far out that the reader would run out of memory."""
    extents = []
    with (
        suppress(*_NOT_XLSX),
        zipfile.ZipFile(io.BytesIO(data)) as archive,
        archive.open(_part_of(archive, sheet)) as xml,
    ):
        rest = b""
        while piece := xml.read(_SCANNED_BYTES):
            piece = rest + piece
            end = piece.rfind(b"row>") + 1 or len(piece)
            extents.append(_extent(piece[:end]))
            rest = piece[end:]
    if not extents or not (filled := (found := pl.concat(extents))["filled"].sum()):
        return
    rows, columns = found.select(pl.max("rows", "columns")).row(0)
    if rows * columns > max(MOST_EMPTY_CELLS, _CELLS_FOR_EACH_FILLED * filled):
        corner = f"{found.sort('columns')['letters'][-1]}{rows}"
        raise InputError(
            f"Sheet {sheet!r} of {source} reaches to {corner}, but has only {filled:,} filled cells. "
            "Delete the stray cells far from the table, or copy the table to a new workbook."
        )


def _part_of(archive: zipfile.ZipFile, sheet: str) -> str:
    """The name of a sheet's XML in the archive."""
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    links = {own.get("name"): link for own in sheets for key, link in own.items() if key.endswith("}id")}
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {relation.get("Id"): relation.get("Target", "") for relation in relations}[links[sheet]]
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _extent(xml: bytes) -> pl.DataFrame:
    """One row: the number of filled cells, the last row, and the last column by number and by its letters."""
    cells = pl.Series([xml.decode(errors="ignore")]).str.extract_all(_FILLED_CELL)[0]
    places = cells.str.extract_groups(r"""\br=["'](?<letters>[A-Za-z]+)(?<row>[0-9]+)""").struct.unnest()
    last = max(places["letters"].unique().str.to_uppercase(), key=lambda own: (len(own), own), default="")
    column = sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(last)))
    rows = places["row"].cast(pl.Int64).max() or 0
    return pl.DataFrame({"filled": [len(cells)], "rows": [rows], "columns": [column], "letters": [last]})
