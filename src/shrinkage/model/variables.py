"""An input column as a reader meets it: its values, their labels, and the base that effects start from.

Numbers and dates are floats, with NaN where missing. Levels are positions among the column's own, with
`UNSEEN_LEVEL` for one that training lacked.
"""

import math
from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Array
from shrinkage.terms.encoders import CategoryColumn, DateColumn, NumberColumn
from shrinkage.terms.lookup import WEEKDAYS, Part, calendar_part

UNSEEN_LEVEL = -1
MISSING_LABEL, OTHER_LABEL = "(missing)", "(other)"
_SECONDS_A_DAY = 86_400


@dataclass(frozen=True, eq=False)
class Variable:
    """One column, or one part of a date.

    Attributes:
        position: Among the model's input columns.
        base: The value at which its effect is 0.
        sd: Of a number on the training rows; only rough in an additive model.
        shares: Of each level in the training rows.
        calendar: The part of a date that it measures; None for the value itself.
    """

    position: int
    column: NumberColumn | DateColumn | CategoryColumn
    base: float
    sd: float = 0.0
    shares: Array | None = None
    calendar: Part | None = None

    @property
    def name(self) -> str:
        return f"{self.column.name} ({self.calendar})" if self.calendar else self.column.name

    @property
    def levels(self) -> tuple[str, ...]:
        """Empty for a number or a date."""
        return self.column.levels if isinstance(self.column, CategoryColumn) else ()

    @property
    def is_date(self) -> bool:
        return self.column.kind == "date" and not self.calendar

    @property
    def is_binary(self) -> bool:
        """Whether its mean and sd are those of a column of 0 and 1."""
        return (
            bool(_is_binary(np.array(getattr(self.column, "mean", 0.0)), np.array(self.sd))) and self.sd > 0
        )

    def at_base(self) -> Array:
        return np.full(1, self.base, np.intp if self.levels else np.float64)

    def values(self, columns: dict[int, Array]) -> Array:
        """Its values, from those of the input columns."""
        return calendar_part(columns[self.position], self.calendar)

    def label(self, value: float) -> str:
        """A value as a person would write it."""
        if self.levels:
            return OTHER_LABEL if value == UNSEEN_LEVEL else self.levels[int(value)] or MISSING_LABEL
        if math.isnan(value):
            return MISSING_LABEL
        if self.calendar == "weekday":
            return WEEKDAYS[min(max(math.ceil(value), 0), len(WEEKDAYS) - 1)]
        if self.is_date:
            moment = np.datetime64(round(value * _SECONDS_A_DAY), "s")
            return str(np.datetime_as_string(moment, unit="auto")).replace("T", " ")
        return f"{value + 0.0:.12g}"

    def short_label(self, value: float) -> str:
        """The same, rounded for a sentence."""
        if self.calendar == "season":
            return f"day {value:.0f}"
        if self.is_date:
            return self.label(math.floor(value) if self.sd > 3 or not self.sd else value)
        if self.levels or self.calendar == "weekday":
            return self.label(value)
        decimals = max(1 - math.floor(math.log10(self.sd)), 0) if self.sd > 0 else 6
        return self.label(round(float(value), decimals))


def _is_binary(means: Array, sds: Array) -> Array:
    return np.isclose(sds**2, means * (1 - means), rtol=1e-6, atol=0)


def base_level(column: CategoryColumn, shares: Array) -> int:
    """The declared first level, or else the commonest."""
    if column.declared_first in column.levels:
        return column.levels.index(column.declared_first)
    return int(shares.round(12).argmax())  # Of equals the first, whatever the rounding.


def level_shares(column: CategoryColumn, sds: Array) -> Array:
    """Each level's share of the training rows. A version 1 file has only its indicators' `sds` to go by."""
    if column.shares:
        shares = np.array(column.shares)
    else:  # The root of p(1 − p) = sd² that is under a half. Only the commonest level can be over.
        shares = (1 - np.sqrt(np.maximum(1 - 4 * sds**2, 0))) / 2
        if not column.has_reference:
            shares[shares.argmax()] += 1 - shares.sum()
    return np.append(max(1 - shares.sum(), 0), shares) if column.has_reference else shares


def base_numbers(means: Array, sds: Array) -> Array:
    """A round number near each mean, and 0 for a column of 0 and 1."""
    with np.errstate(all="ignore"):
        # With an sd from a half up, the values are often grades, between which no row lies.
        digits = np.where((sds >= 0.5) & (sds < 1), 0, np.floor(np.log10(sds)))
        scale = 10.0 ** np.abs(digits)
        rounded = np.where(digits < 0, np.rint(means * scale) / scale, np.rint(means / scale) * scale)
        is_binary = _is_binary(means, sds)
    return np.where(is_binary, 0.0, np.where(np.isfinite(rounded), rounded, means)) + 0.0
