"""Numbers that stand for "missing", such as a repeated -999 far below the rest of its column.

    counts = CodeCounts.of(values) + CodeCounts.of(more_values)   # in any order, with the same result
    values = without_codes(values, counts.codes())

A value is taken for a code if people use it as one, it occurs more than once, and it lies far outside
the other values. Zero never is, nor is a cap that the other values run up to.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from shrinkage.arrays import Array

# The gap beside a code, in ranges of the other values. The census's cap of 99,999 on capital gains has 1.4.
_FAR = 2
# A round number such as 10,000 is often a real amount, so it must be much further.
_FAR_FOR_ROUND = 20
# From here down, a code need only be this many times below every other value, however high those reach.
_CLEARLY_NEGATIVE, _TIMES_BELOW = -99, 10
_MOST_AT_AN_END = 4  # Surveys use up to this many, for "refused", "does not know" and so on.
_FILL_VALUE = 1e20  # From here up, any number may be a file format's fill value, such as NetCDF's 9.97e36.

_SAMPLED_ROWS = 64  # Enough to show that a column's ends are near its other values.
_LONG_ROW = 512  # Values in a row, from which NumPy reduces over rows at full speed.

_REPEATED_DIGITS = [
    float(digit * (length - 1) + last)
    for length in range(2, 13)
    for digit, last in ("99", "98", "97", "88", "77")
]
_WITH_DECIMALS = [
    float(f"{'9' * length}.{fraction}") for length in range(2, 7) for fraction in ("9", "99", "999")
]
_INTEGER_LIMITS = [2.0**bits - less for bits in (15, 16, 31, 32, 63) for less in (0, 1)]
_ROUND = [digit * 10.0**power for digit in range(1, 10) for power in range(2, 13)]
_SIZES = np.array([*_REPEATED_DIGITS, *_WITH_DECIMALS, *_INTEGER_LIMITS, *_ROUND, 999.25])
# What databases and spreadsheets put for no date.
_NO_DATE = ["0001-01-01", "1753-01-01", "1899-12-30", "1899-12-31", "1900-01-01", "1970-01-01"]
_NO_DATE += ["2099-12-31", "2999-12-31", "9999-01-01", "9999-12-31"]
_DAYS = np.array(_NO_DATE, "datetime64[D]").astype(np.float64)


def _with_float32(codes: Iterable[float]) -> Array:
    """The codes, and what the fractions among them become in a float32 column."""
    exact = np.fromiter(codes, np.float64)
    return np.union1d(exact, exact[exact % 1 != 0].astype(np.float32))


_NUMBERS = _with_float32([*_SIZES, *-_SIZES, -1, -9])
# The codes that are plain enough to be taken for one in a single row, with no repeats to go by.
_STRAYS = _with_float32([-99, -999, -9999, -99999, -999.9, 999, 9999, 99999, 999999, 999.9, 9999.9])
_NEAREST_STRAYS = _STRAYS[_STRAYS < 0].max(), _STRAYS[_STRAYS > 0].min()


def _is_usual_code(values: Array, dates: bool = False) -> Array:
    known = _DAYS if dates else _NUMBERS
    nearest = known.take(np.searchsorted(known, values), mode="clip")
    return (nearest == values) | (np.abs(values) >= _FILL_VALUE)


@dataclass(frozen=True)
class CodeCounts:
    """The rows that hold each usual code, and the range of a column's other values.

    A count is complete only for a code outside that range, and no other is needed.
    """

    rows: Mapping[float, int] = field(default_factory=dict)
    low: float = np.inf
    high: float = -np.inf
    dates: bool = False

    @classmethod
    def of(cls, values: Array, counts: Array | None = None, dates: bool = False) -> "CodeCounts":
        """From numbers or days, NaN where missing, and the rows that hold each if not one."""
        values = np.asarray(values, np.float64)
        low, high = _ends(values)
        if low > high or not _is_usual_code(np.array([low, high]), dates).any():
            return cls({}, low, high, dates)
        usual = _is_usual_code(values, dates)
        found, which = np.unique(values[usual], return_inverse=True)
        rows = np.bincount(which, None if counts is None else counts[usual], len(found)).astype(int)
        return cls(dict(zip(found.tolist(), rows.tolist(), strict=True)), *_ends(values[~usual]), dates)

    def __add__(self, other: "CodeCounts") -> "CodeCounts":
        rows = Counter(self.rows) + Counter(other.rows)
        return CodeCounts(
            rows, min(self.low, other.low), max(self.high, other.high), self.dates or other.dates
        )

    def codes(self) -> tuple[float, ...]:
        """The values that stand for "missing", rising."""
        return tuple(map(_as_written, self._found()))

    def coded_rows(self) -> int:
        """The number of rows that hold one of `codes()`."""
        return sum(self.rows[code] for code in self._found())

    def _found(self) -> list[float]:
        if self.low > self.high:
            return []
        below = sorted(code for code, rows in self.rows.items() if rows and code < self.low)
        above = sorted((code for code, rows in self.rows.items() if rows and code > self.high), reverse=True)
        found: list[float] = []
        choices = (range(min(len(end), _MOST_AT_AN_END) + 1) for end in (below, above))
        for n_below, n_above in product(*choices):
            low, high = [*below, self.low][n_below], [*above, self.high][n_above]
            ends = below[:n_below], above[:n_above]
            if n_below + n_above > len(found) and all(self._are_codes(end, low, high) for end in ends):
                found = sorted(ends[0] + ends[1])
        return found

    def _are_codes(self, end: Sequence[float], low: float, high: float) -> bool:
        """Whether the values at one end, outermost first, are codes beside others from `low` to `high`."""
        if not end:
            return True
        if low == high or max(self.rows[code] for code in end) < 2:
            return False
        nearest = end[-1]
        return bool(_is_far(nearest, low, high, self.dates, _FAR_FOR_ROUND if nearest in _ROUND else _FAR))

    def real_ends(self, codes: Sequence[float]) -> tuple[float, float]:
        """The least and greatest value, without these codes."""
        real = [value for value in self.rows if _as_written(value) not in codes]
        return min([self.low, *real]), max([self.high, *real])


def stray_codes(low: float, high: float, dates: bool = False) -> Array:
    """The values that stand for "missing" in any row, given that the real ones run from `low` to `high`."""
    known = _DAYS if dates else _STRAYS
    return known[_is_far(known, low, high, dates)] if low < high else known[:0]


def may_be_stray(lowest: Any, highest: Any) -> Any:
    """Whether numbers with these ends reach far enough to hold any of `stray_codes`."""
    return (lowest <= _NEAREST_STRAYS[0]) | (highest >= _NEAREST_STRAYS[1])


def columns_with_strays(lowest: Array, highest: Array, ends: Array) -> Array:
    """The positions of the columns whose values reach far enough beyond their training `ends`."""
    suspects = np.flatnonzero(may_be_stray(lowest, highest))
    if not len(suspects):
        return suspects
    low, high = ends[:, suspects]
    return suspects[
        _is_far(lowest[suspects], low, high, False) | _is_far(highest[suspects], low, high, False)
    ]


def ends_without_strays(values: Array) -> tuple[float, float]:
    """The least and greatest of the values that `stray_codes` can never give."""
    return _ends(values[~np.isin(values, _STRAYS)])


def may_hold_codes(lowest: Array, highest: Array, X: Array) -> Array:
    """From X's `column_ends` and first rows, whether each may hold a code, even if X is one block of many."""
    suspects = _is_usual_code(lowest) | _is_usual_code(highest)
    sample = X[:_SAMPLED_ROWS, suspects].astype(np.float64)
    usual = _is_usual_code(sample)
    low, high = np.where(usual, np.inf, sample).min(0), np.where(usual, -np.inf, sample).max(0)
    with np.errstate(invalid="ignore", over="ignore"):
        far_above = highest[suspects] - high > _FAR * (high - low)
        suspects[suspects] = (low > high) | far_above | _is_far_below(lowest[suspects], low, high)
    return suspects


def column_ends(X: Array) -> tuple[Array, Array]:
    """Each column's least and greatest value."""
    n, width = X.shape
    # NumPy is slow over short rows, so several are first laid end to end.
    joined = max(_LONG_ROW // width, 1)
    if X.flags.c_contiguous and width > 1 and joined > 1 and n > 2 * joined:
        long, rest = X[: n - n % joined].reshape(-1, joined * width), X[n - n % joined :]
        X = np.vstack([long.min(0).reshape(-1, width), long.max(0).reshape(-1, width), rest])
    return X.min(0), X.max(0)


def without_codes(values: Array, codes: Sequence[float]) -> Array:
    """The numbers, with NaN in place of each code."""
    if not len(codes):
        return values
    is_code = np.isin(values, _with_float32(codes))
    return np.where(is_code, np.nan, values) if is_code.any() else values


def _is_far(code: Any, low: Any, high: Any, dates: bool, far_above: int = _FAR) -> Any:
    if dates:
        return np.maximum(low - code, code - high) > _FAR * (high - low)
    return _is_far_below(code, low, high) | ((code > 0) & (code - high > far_above * (high - low)))


def _is_far_below(code: Any, low: Any, high: Any) -> Any:
    alone_below_zero = (code <= _CLEARLY_NEGATIVE) & (code <= _TIMES_BELOW * low)
    return (code < 0) & (alone_below_zero | (low - code > _FAR * (high - low)))


def _ends(values: Array) -> tuple[float, float]:
    return float(np.fmin.reduce(values, initial=np.inf)), float(np.fmax.reduce(values, initial=-np.inf))


def _as_written(code: float) -> float:
    """-999.9 for its float32, so that it matches in a column of either type."""
    return float(str(np.float32(code))) if code % 1 and float(np.float32(code)) == code else code
