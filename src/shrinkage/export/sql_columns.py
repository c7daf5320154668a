"""SQL that reads a raw column as the model does, whether the database holds it typed or as text."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from shrinkage.columns.cells import MISSING, NO_VALUE
from shrinkage.columns.levels import loose_key
from shrinkage.columns.missing import as_codes
from shrinkage.export.dialects import Dialect, case, number
from shrinkage.model.variables import UNSEEN_LEVEL
from shrinkage.terms.encoders import UNSEEN, CategoryColumn, DateColumn, NumberColumn

_TRUTHS = ("true", "false", "1", "0", "yes", "no", "t", "f", "y", "n")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass(frozen=True)
class Number:
    """`value` holds only where `is_missing` does not. It fails on a word, or in SQLite is NULL."""

    is_missing: str
    value: str

    def filled(self, fill: str) -> str:
        return case([(self.is_missing, fill)], self.value)


@dataclass(frozen=True)
class Category:
    """`key` gives each cell a text, and `levels` has the position of the level that each known text means."""

    key: str
    levels: dict[str, int]


def read_number(
    sql: Dialect,
    raw: str,
    column: NumberColumn | DateColumn,
    markers: Sequence[str],
    strict: bool,
    strays: Sequence[float],
) -> Number:
    """A date is in days since 1970. `markers` are the user's values for "missing", and `strays` new codes."""
    text = sql.apply("text", raw)
    value = (
        _days(sql, text, column)
        if isinstance(column, DateColumn)
        else _amount(sql, raw, text, column, strict)
    )
    tests = [f"{raw} IS NULL", sql.is_marker(f"LOWER({text})", NO_VALUE)]
    if markers:
        midnights = [f"{marker} 00:00:00" for marker in markers if _ISO_DATE.fullmatch(marker)]
        tests.append(sql.among(text, [*markers, *midnights]))
    is_missing = " OR ".join(tests)
    codes = np.array([*column.codes, *strays, *(as_codes(markers) if column.kind == "number" else ())])
    if len(codes := codes[np.isfinite(codes)]):
        listed = map(number, np.union1d(codes, codes.astype(np.float32)).tolist())
        # Only CASE promises not to cast a word that is a marker.
        is_missing = case([(is_missing, "TRUE")], sql.is_in(value, listed))
    return Number(is_missing, value)


def _amount(sql: Dialect, raw: str, text: str, column: NumberColumn, strict: bool) -> str:
    """Text in the training rows' notation, such as $1,200 or 5%, is read as it was there.

    A version 1 file, which is not `strict`, may not have saved its notation, so the usual signs are allowed.
    """
    if strict and not (column.decimal or column.unit):
        return sql.apply("number", raw)
    units = [column.unit] if strict else [column.unit, "%", "$", "£", "€"]
    marks = {".": "", ",": "."} if column.decimal == "," else {",": ""} if column.decimal or strict else {}
    signs, bare = {"(": "-", ")": "", "−": "-", " ": "", "\u00a0": "", "'": ""}, text
    for old, new in (dict.fromkeys(filter(None, units), "") | marks | signs).items():
        bare = f"REPLACE({bare}, {sql.text(old)}, {sql.text(new)})"
    written = sql.apply("number", bare)
    if "%" in units:
        written += " / " + case([(f"REPLACE({text}, '%', '') = {text}", "1")], "100")
    return case([(sql.apply("is text", raw), written)], sql.apply("number", raw))


def _days(sql: Dialect, text: str, column: DateColumn) -> str:
    if column.day_first is not None:
        text = case([(f"{text} LIKE '____-__-__%'", text)], _as_iso(sql, text, column.day_first))
    seconds = sql.apply("local seconds", text)
    if column.clock != "local" and sql.has("zoned seconds"):
        has_zone = " OR ".join(f"{text} LIKE '%:%{sign}%'" for sign in "+-Z")
        seconds = case([(has_zone, sql.apply("zoned seconds", text))], seconds)
    return f"({seconds} / 86400e0)"


def _as_iso(sql: Dialect, text: str, day_first: bool) -> str:
    """From 31/01/2024 or 1.31.24, with any time of day, to 2024-01-31."""
    slashed = f"REPLACE(REPLACE({text}, '.', '/'), '-', '/')"
    rest = sql.apply("after slash", slashed)
    first, second, year = (
        sql.apply("leading number", own) for own in (slashed, rest, sql.apply("after slash", rest))
    )
    year = f"{year} + {case([(f'{year} < 70', '2000'), (f'{year} < 100', '1900')], '0')}"
    month, day = (
        f"SUBSTR(CAST(100 + {own} AS TEXT), 2)" for own in ((second, first) if day_first else (first, second))
    )
    return f"(CAST({year} AS TEXT) || '-' || {month} || '-' || {day} || {sql.apply('from space', text)})"


def read_category(
    sql: Dialect, raw: str, column: CategoryColumn, markers: Sequence[str], strict: bool
) -> Category:
    """The model itself says which level each likely spelling means."""
    text, named = sql.apply("label", raw), [level for level in column.levels if level]
    numbers = {key for key in map(loose_key, named) if isinstance(key, Decimal)}
    are_numbers = len(numbers) == len(named)
    ignores_case = len({level.lower() for level in named}) == len(named)

    spellings = [*column.levels, *column.merged, *(_TRUTHS if len(named) <= 2 else ())]
    spellings += [f"{value.normalize():f}" for value in sorted(numbers)]
    spellings += [f"{level} 00:00:00" for level in named if _ISO_DATE.fullmatch(level)]
    spellings += [unicodedata.normalize("NFD", level) for level in named]
    # Engines disagree on the lower case of other alphabets, so those are matched as they are first.
    exact = sorted({own for own in spellings if not own.isascii()}) if ignores_case else []
    spellings = list(dict.fromkeys(spellings))
    found = column.features(
        [unicodedata.normalize("NFC", own).removesuffix(" 00:00:00") for own in spellings], strict
    )
    levels: dict[str, int] = {}
    for spelling, feature in zip(spellings, found.tolist(), strict=True):
        level = UNSEEN_LEVEL if feature == UNSEEN else feature + column.has_reference
        for key in {spelling.lower(), *[spelling] * (spelling in exact)} if ignores_case else {spelling}:
            levels.setdefault(key, level)

    blanks = [
        *sorted(MISSING - set(named)),
        *markers,
        *(f"{own}.0" for own in markers if own.lstrip("-").isdecimal()),
    ]
    branches = [(f"{raw} IS NULL OR {sql.among(text, blanks)}", "''")]
    if are_numbers:  # A column of codes is often stored as floats, such as 2.0.
        branches.append((f"{text} LIKE '%.%0'", f"RTRIM(RTRIM({text}, '0'), '.')"))
    if exact:
        branches.append((sql.among(text, exact), text))
    key = case(branches, f"LOWER({text})" if ignores_case else text)
    return Category(key, {own: level for own, level in sorted(levels.items()) if level != UNSEEN_LEVEL})
