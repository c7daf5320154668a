"""Numbers as people write them: 1,234.5 and 1.234,5 and $12 and 5% and (3) and 7 kg."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from shrinkage.arrays import Array
from shrinkage.columns.cells import NO_VALUE, Cells, holds
from shrinkage.errors import InputError

_CURRENCY = r"(?:[A-Z]{1,2}\$|\p{Sc})"
_MONEY = rf"^(?:{_CURRENCY}|USD|EUR|GBP|CHF)$"
_PARTS = (
    rf"^(?<open>\()?(?<sign>[-+])? ?(?<before>{_CURRENCY}|(?:USD|EUR|GBP|CHF) )? ?(?<inner>[-(])?"
    r"(?<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?\.?)(?<power>[eE][-+]?[0-9]+)?(?<trailing>-)?"
    rf" ?(?<after>{_CURRENCY}|%|[\p{{L}}°][\p{{L}}/]{{0,11}}[23]?)?(?<close>\))?$"
)
_NUMBER_LIKE = (
    rf"^[-+−–( ]*(?:{_CURRENCY}|USD |EUR |GBP |CHF )?[-( ]*"
    r"(?:[.,]?\d[^-/:]*(?:[eE]-\d+|-|/\D+)?|(?i:inf(?:inity)?))$"
)
# With a point or a comma as the decimal mark. Groups of two are Indian: 12,34,567.
_DIGITS = {
    ".": r"^(?:[0-9]*|[1-9][0-9]{0,2}(?:[,' ][0-9]{3})+|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3})(?:\.[0-9]*)?$",
    ",": r"^(?:[0-9]*|[1-9][0-9]{0,2}(?:[.' ][0-9]{3})+)(?:,[0-9]+)?$",
}
_PLAIN_FRACTION = r"^-?[0-9]+\.[0-9]+$"
# The one form of it that a point for thousands has too.
THREE_DECIMALS = r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$"
# Whole numbers that are names: with leading zeros, or too long for any integer type.
CODE = r"^(?:0[0-9]+|[0-9]{20,})$"
DECIMAL_REMEDY = (
    "Say which is the decimal mark with --decimal . or --decimal , (decimal= in read_table), "
    "or convert the column to numbers."
)
# Up to this many distinct numbers beside words are a scale such as 0, 1, 2, 3+ and not a measurement.
FEW_NUMBERS = 12
# Beside these, a bare number may be on either scale: 50 or 0.5 for 50%, and 5 or 5000 for 5k.
MULTIPLIERS = frozenset(["%", "k", "K", "M", "B", "bn", "mn"])


@dataclass(frozen=True)
class NumberReading:
    """What a column of text gives as numbers. Each array has one entry for each of the cells' values.

    Attributes:
        numbers: NaN where missing or stray.
        stray: Neither a number nor a missing marker.
        ambiguous: Has another value under the other decimal mark, and nothing says which is meant.
        other_unit: Stray only because its unit is not the column's.
        decimal: The decimal mark, if the cells or the caller settled it.
    """

    cells: Cells
    numbers: Array
    stray: Array
    ambiguous: Array
    other_unit: Array
    decimal: str | None = None
    unit: str = ""

    def is_numeric(self) -> bool:
        """Whether the column is meant as numbers, even if some cells are not."""
        read = ~np.isnan(self.numbers)
        counts = self.cells.counts
        number_rows, stray_rows = counts[read].sum(), counts[self.stray].sum()
        numbers = np.unique(self.numbers[read])
        measured = (numbers != np.round(numbers)).any()
        if is_word_unit(self.unit) and len(numbers) <= FEW_NUMBERS:
            # '2Story' and '4th' are levels.
            return bool(not stray_rows and (measured or len(numbers) == number_rows))
        if not stray_rows or not number_rows:
            return bool(number_rows)
        words = self.cells.values.filter(self.stray & ~self.other_unit).n_unique()
        if len(numbers) > FEW_NUMBERS and (len(numbers) >= 10 * words or number_rows >= 9 * stray_rows):
            return True
        # Ticket and boat numbers, a quarter of them with letters, stay categories.
        return bool(number_rows > stray_rows and (measured or stray_rows <= max(1, number_rows / 50)))

    def checked(self, remedy: str) -> Array:
        """The number in each row, or an error that names the first cell that has none."""
        problem = "mixed units" if self.stray.any() and self.other_unit[self.stray].all() else "text"
        self.cells.refuse(self.stray, problem, remedy)
        self.cells.refuse(self.ambiguous, "a mark that may be for decimals or thousands", DECIMAL_REMEDY)
        return finite(self.cells, self.numbers)


def is_word_unit(unit: str) -> bool:
    return any(character.isalpha() for character in unit) and not _is_money(unit)


def _is_money(unit: str) -> bool:
    return bool(unit) and pl.Series([unit]).str.contains(_MONEY).item()


def finite(cells: Cells, numbers: Array) -> Array:
    """The number in each row, after a check for infinity."""
    cells.refuse(np.isinf(numbers), "an infinite value", "Replace it with a number, or leave the cell empty.")
    return cells.spread(numbers)


def typed_numbers(values: pl.Series) -> Array | None:
    """The values as floats if their type makes them numbers. Times and durations are in seconds."""
    if values.dtype == pl.Time:
        values = values.cast(pl.Int64) / 1e9
    elif values.dtype == pl.Duration:
        values = values.dt.total_microseconds() / 1e6
    return (
        values.cast(pl.Float64).to_numpy()
        if values.dtype.is_numeric() or values.dtype == pl.Boolean
        else None
    )


def are_codes(cells: Cells) -> bool:
    """Whether whole numbers written as text are names, like the postcode 02134."""
    return bool(cells.texts.str.contains(CODE).any() and cells.texts.str.contains(r"^[0-9]+$").all())


def read_numbers(cells: Cells, decimal: str | None = None, unit: str | None = None) -> NumberReading:
    """Read text as numbers.

    Args:
        decimal: The decimal mark, for a column whose own cells do not settle it.
        unit: The unit that cells may carry; "" allows only a currency or percent sign. By default,
            the commonest one.
    """
    texts = cells.texts
    present = texts.is_not_null().to_numpy()
    nowhere = np.zeros(len(texts), dtype=bool)
    plain = texts.cast(pl.Float64, strict=False)
    all_plain = plain.null_count() == texts.null_count() and decimal != ","
    if all_plain or not texts.str.contains(_NUMBER_LIKE).any():
        return NumberReading(cells, plain.to_numpy(), present & plain.is_null().to_numpy(), nowhere, nowhere)

    part, units, readings = _parsed(texts)
    decimal = _evident_decimal(readings, units) or decimal
    numbers = readings[decimal or "."]
    ambiguous = nowhere
    if decimal is None:
        # Without a comma anywhere, a point is a decimal point.
        ambiguous = holds(part["digits"].str.contains(",")) & ~np.isnan(numbers)

    read = ~np.isnan(numbers)
    commonest = _commonest_unit(units.filter(read), cells.counts[read])
    # A bare 0.5 among percentages, or 500 beside 5k, may be on another scale.
    bare_fits = (numbers == 0) | (unit is not None or _is_money(commonest))
    if unit is None or not (unit or is_word_unit(commonest)):
        unit = commonest
    fits = holds(units == unit) | (holds(units == "") & bare_fits)
    numbers = np.where(fits, numbers / np.where(holds(units == "%"), 100, 1), np.nan)
    infinite = holds(plain.is_infinite())
    numbers[infinite] = np.inf
    return NumberReading(cells, numbers, present & np.isnan(numbers), ambiguous, read & ~fits, decimal, unit)


def read_as_learnt(
    cells: Cells, decimal: str | None, unit: str, remedy: str, nearby: str | None = None
) -> Array:
    """The number in each row of text, in a model's notation. No cell changes what another is read as.

    Args:
        decimal: The mark that the training rows showed, if any.
        unit: The unit that they had; "" for none, which allows a currency sign.
        nearby: The mark of the training table's other columns. Where that was a comma and this column
            showed none, 1.234 is in doubt unless its neighbours settle it.
    """
    texts = cells.texts
    plain = texts.cast(pl.Float64, strict=False)
    if plain.null_count() == texts.null_count() and (decimal or nearby) != ",":
        return finite(cells, without_multiplier(cells, plain.to_numpy(), unit))
    part, units, readings = _parsed(texts)
    evident = _evident_decimal(readings, units)
    is_doubtful = decimal is None and nearby == "," and evident is None
    if decimal is None and nearby is not None:
        decimal = evident if nearby == "," else nearby
    own = readings[decimal or "."]
    other = readings["." if decimal == "," else ","]
    numbers = np.where(holds(plain.is_infinite()), np.inf, np.where(np.isnan(own), other, own))
    cells.refuse(texts.is_not_null().to_numpy() & np.isnan(numbers), "text", remedy)

    two_readings = np.abs(own - other) > 0
    is_contradicted = (np.isnan(own) & ~np.isnan(other)).any()
    if not (is_contradicted or is_doubtful):
        is_settled = decimal is not None or evident is not None
        two_readings &= holds(part["digits"].str.contains(",")) & (not is_settled)
    cells.refuse(two_readings, "a mark that may be for decimals or thousands", DECIMAL_REMEDY)

    is_bare = holds(units == "")
    without_multiplier(cells, np.where(is_bare, numbers, 0), unit)
    fits = is_bare | holds(units == unit if unit else units.str.contains(_MONEY))
    trained = f"were in {unit}" if unit else "had none"
    cells.refuse(~fits, "another unit", f"The training rows {trained}. Write these as those were written.")
    return finite(cells, numbers / np.where(holds(units == "%"), 100, 1))


def without_multiplier(cells: Cells, numbers: Array, unit: str) -> Array:
    """Numbers that came with no unit, after a check that the model's unit leaves no doubt of their scale."""
    if unit in MULTIPLIERS:
        remedy = (
            f"The training rows had one, so their scale is in doubt. Write them as text, as in '5{unit}'."
        )
        cells.refuse(np.abs(numbers) > 0, f"numbers with no {unit!r}", remedy)
    return numbers


def _parsed(texts: pl.Series) -> tuple[pl.DataFrame, pl.Series, dict[str, Array]]:
    """Each text's parts, its unit, and its value under each decimal mark."""
    parts = texts.str.replace_all("[−–]", "-").str.replace_all("’", "'").str.extract_groups(_PARTS)
    part = parts.struct.unnest()
    units = (part["before"].fill_null("") + part["after"].fill_null("")).str.strip_chars()
    return part, units, {mark: _signed_values(part, mark) for mark in ".,"}


def may_be_numbers(texts: pl.Series) -> bool:
    """A quick test that every text is a number in some notation, or missing."""
    return bool((texts.str.contains(_NUMBER_LIKE) | texts.str.to_lowercase().is_in(NO_VALUE)).all())


def evident_decimal(texts: pl.Series) -> str | None:
    """The decimal mark that most of these texts can only be read with, if any."""
    texts = texts.filter(texts.str.contains("[.,$£]"))
    if texts.str.contains(_PLAIN_FRACTION).all():
        return None if texts.str.contains(THREE_DECIMALS).all() else "."
    part = texts.str.extract_groups(_PARTS).struct.unnest()
    return _evident_decimal({mark: _signed_values(part, mark) for mark in ".,"}, part["before"])


def _signed_values(part: pl.DataFrame, decimal: str) -> Array:
    digits = part["digits"].str.replace_all(f"[^0-9{decimal}]", "").str.replace(",", ".")
    values = (digits + part["power"].fill_null("")).cast(pl.Float64, strict=False).to_numpy()
    bracketed = holds(part["open"] == "(") | holds(part["inner"] == "(")
    negative = (
        bracketed | holds(part["sign"] == "-") | holds(part["inner"] == "-") | holds(part["trailing"] == "-")
    )
    valid = holds(part["digits"].str.contains(_DIGITS[decimal])) & (bracketed == holds(part["close"] == ")"))
    return np.where(valid, np.where(negative, -values, values), np.nan)


def _evident_decimal(readings: dict[str, Array], units: pl.Series) -> str | None:
    unread_by_point, unread_by_comma = (np.isnan(readings[mark]).sum() for mark in ".,")
    if unread_by_point != unread_by_comma:
        return "." if unread_by_point < unread_by_comma else ","
    return "." if units.is_in(["$", "£"]).any() else None


def _commonest_unit(units: pl.Series, counts: Array) -> str:
    rows = pl.DataFrame({"unit": units, "rows": counts}).group_by("unit").sum().sort("rows", "unit")
    ranked = rows["unit"].reverse().to_list()
    # Some amounts with a currency sign make the bare ones amounts too.
    if len(ranked) > 1 and not ranked[0] and _is_money(ranked[1]):
        return ranked[1]
    return ranked[0] if ranked else ""


def check_decimal(decimal: str | None) -> None:
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
