"""One column's cells, from whatever library they came, and the ways to write "missing"."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.forking import require_working_polars

# Missing in any column. Case matters: 'Na' is sodium.
MISSING = frozenset(["", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", r"\N"])
# Missing among numbers or dates, in any case. Among words, 'None' and '-' are real levels.
NO_VALUE = sorted(
    {marker.lower() for marker in MISSING}
    | {"none", "nil", "missing", "unknown", "n.a.", "n.a", "-", "--", "---", "–", "—", ".", "..", "..."}
    | {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
PADDING = " \t\r\n\0\u00a0\u2009\u202f\u3000\u200b\ufeff"
TWO_LETTER_CODE = r"^[A-Z]{2}$"
FEW_ROWS = 16  # Up to here, finding the distinct values costs more than reading each row.
CHARACTERS_SHOWN = 40
_SAMPLED_TEXTS = 10_000


@dataclass(frozen=True)
class Cells:
    """A column, either row by row or as distinct values, so that each text is read only once.

    Attributes:
        values: One for each row, or the values that `codes` point to.
        codes: For each row, its position in `values`.
        rows: Where each row stands in the user's table, if some were left out.
        declared_category: The dataframe's own type for the column is categorical.
        time_zone: Of typed dates that have one. The values are then instants, whatever their own type says.
        from_numbers: The texts were made from typed numbers, so their decimal mark is a point.
        first_level: The first of the levels, where the column's type lists them in an order.
    """

    name: str
    values: pl.Series
    codes: Array | None = None
    rows: Array | None = None
    declared_category: bool = False
    time_zone: str | None = None
    from_numbers: bool = False
    first_level: str | None = None

    @property
    def n_rows(self) -> int:
        return len(self.values if self.codes is None else self.codes)

    def distinct(self) -> "Cells":
        if self.codes is not None or len(self.values) <= FEW_ROWS:
            return self
        require_working_polars()
        dtype = self.values.dtype
        if dtype.is_signed_integer() and dtype != pl.Int128 and not self.values.has_nulls():
            numbers = self.values.to_numpy().astype(np.int64, copy=False)
            if int(numbers.max()) - (lowest := int(numbers.min())) < len(numbers):  # A table beats hashing.
                positions, occurring = renumbered(numbers - lowest)
                return replace(self, values=pl.Series(occurring + lowest, dtype=dtype), codes=positions)
        if dtype == pl.String:
            values, codes = _coded_texts(self.values)
        else:
            values = self.values.drop_nulls().unique()
            codes = self.values.replace_strict(values, np.arange(len(values)), return_dtype=pl.UInt32)
        if codes.has_nulls():
            codes, values = codes.fill_null(len(values)), values.extend_constant(None, 1)
        return replace(self, values=values, codes=codes.to_numpy())

    def spread(self, per_value: Array) -> Array:
        """Turn one entry for each value into one for each row."""
        return per_value if self.codes is None else per_value.take(self.codes)

    @cached_property
    def counts(self) -> Array:
        """The number of rows that hold each value."""
        if self.codes is None:
            return np.ones(len(self.values), dtype=np.intp)
        return np.bincount(self.codes, minlength=len(self.values))

    def totals(self, weights: Array | None) -> Array:
        """The weight of the rows that hold each value."""
        if weights is None:
            return self.counts
        return weights if self.codes is None else np.bincount(self.codes, weights, len(self.values))

    @cached_property
    def texts(self) -> pl.Series:
        """The values as they are read for numbers and dates: unpadded, and null where marked missing."""
        require_working_polars()
        texts = self.values.cast(pl.String).str.normalize("NFKC").str.strip_chars(PADDING)
        return texts.set(texts.str.to_lowercase().is_in(NO_VALUE).fill_null(False), None)

    def place(self, chosen: Array) -> str:
        """Say where the chosen values are, as in "3 of 1,460 rows (row 17: 'ask agent')"."""
        in_rows = self.spread(chosen)
        first = int(in_rows.argmax())
        cell = self.values[first if self.codes is None else int(self.codes[first])]
        value = "" if cell is None else str(cell)
        shown = value if len(value) <= CHARACTERS_SHOWN else value[:CHARACTERS_SHOWN] + "…"
        row = first if self.rows is None else self.rows[first]
        return f"{np.count_nonzero(in_rows):,} of {len(in_rows):,} rows (row {row + 1:,}: {shown!r})"

    def refuse(self, chosen: Array, problem: str, remedy: str) -> None:
        """Raise an error that names the first chosen value, if there is one."""
        if chosen.any():
            raise InputError(f"Column {self.name!r} has {problem} in {self.place(chosen)}. {remedy}")


def _coded_texts(texts: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The distinct texts, and each row's position among them or null. A sample finds the common ones."""

    def positions(some: pl.Series, values: pl.Series) -> pl.Series:
        return some.cast(pl.Enum(values), strict=False).to_physical().cast(pl.UInt32)

    values = texts.gather_every(len(texts) // _SAMPLED_TEXTS + 1).drop_nulls().unique()
    codes = positions(texts, values)
    if codes.null_count() == texts.null_count():
        return values, codes
    rows = (codes.is_null() & texts.is_not_null()).arg_true()
    rare = (others := texts.gather(rows)).unique()
    return pl.concat([values, rare]), codes.scatter(rows, positions(others, rare) + len(values))


def renumbered(codes: Array) -> tuple[Array, Array]:
    """Codes from −1 up as positions among those that occur; and those, in order but with −1 last."""
    occurs, codes = np.zeros(int(codes.max(initial=0)) + 2, bool), codes.astype(np.intp)
    occurs[codes] = True
    occurring = np.append(np.arange(len(occurs) - 1), -1)[occurs]
    if occurs[-1] or not occurs[:-1].all():
        codes = (occurs.cumsum() - 1).take(codes)
    return codes, occurring


def holds(condition: pl.Series) -> Array:
    """A condition as a NumPy mask, false where it is null."""
    return condition.fill_null(False).to_numpy()
