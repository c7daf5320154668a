"""Text for a spreadsheet's cells."""

import re

import polars as pl

# What a spreadsheet would run as a formula. A signed number and a bare sign are only values.
_FORMULA = r"^\s*[-+=@]"
_PLAIN_VALUE = r"^\s*[-+][0-9.]*(?:[eE][-+]?[0-9]+)?$"


def as_text(text: str) -> str:
    """With an apostrophe in front, if a spreadsheet that opens a CSV file would run it."""
    return f"'{text}" if re.match(_FORMULA, text) and not re.fullmatch(_PLAIN_VALUE, text) else text


def as_texts(cells: pl.Series) -> pl.Series:
    """The same for a column."""
    would_run = (cells.str.contains(_FORMULA) & ~cells.str.contains(_PLAIN_VALUE)).fill_null(False)
    return ("'" + cells).zip_with(would_run, cells).alias(cells.name) if would_run.any() else cells
