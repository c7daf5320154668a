"""An additive model's term: a table of values over one or two axes, read by interpolation.

A lookup has one feature for each point of its table, the second axis running fastest, so its slice of
`coef` is the table itself. The features of a row are its interpolation weights, which sum to 1.
"""

import math
from collections.abc import Iterator, Mapping
from itertools import pairwise, product
from typing import Annotated, ClassVar, Literal, TypeAlias

import numpy as np
from msgspec import Meta, Struct

from shrinkage.arrays import Array

Part: TypeAlias = Literal["season", "weekday", "hour"]
DAYS_IN_YEAR = 365.2425
# 1970-01-01 was a Thursday, and Monday is 0.
_FIRST_WEEKDAY = 3
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def calendar_part(days: Array, part: Part | None) -> Array:
    """From days since 1970: the days into the year, the weekday from 0 to 6, or the hours into the day."""
    if part == "season":
        return days - DAYS_IN_YEAR * np.floor(days / DAYS_IN_YEAR)
    if part == "weekday":
        return (np.floor(days) + _FIRST_WEEKDAY) % 7
    return 24 * (days - np.floor(days)) if part == "hour" else days


class Axis(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """How one column's values become places among a table's points.

    The last point is for a missing number, or for a level that is not listed.

    Attributes:
        column: The position of the input column.
        kind: A "curve" has a point at each knot, is straight between them, and is flat beyond them.
            "steps" has a point for each band: below the first knot, and from each knot up to the next.
            "levels" has a point for each of `levels`.
        levels: Positions among the category's own levels.
        part: The part of a date that the knots measure; None for the value itself.
    """

    column: Annotated[int, Meta(ge=0, lt=2**31)]
    kind: Literal["curve", "steps", "levels"]
    knots: tuple[float, ...] = ()
    levels: tuple[Annotated[int, Meta(ge=0, lt=2**31)], ...] = ()
    part: Part | None = None

    def __post_init__(self) -> None:
        if not (np.isfinite(self.knots).all() and all(a < b for a, b in pairwise(self.knots))):
            raise ValueError("an axis needs finite, rising knots")
        if self.size < 2 or len(set(self.levels)) < len(self.levels):
            raise ValueError("an axis needs knots or distinct levels")

    @property
    def size(self) -> int:
        """The number of points, with the last."""
        return 1 + (len(self.levels) if self.kind == "levels" else len(self.knots) + (self.kind == "steps"))

    def places(self, values: Array) -> Array:
        """Each value's point, plus its share of the way to the next. Values are as `Terms.read` gives."""
        last = self.size - 1
        if self.kind == "levels":
            point_of = np.full(max(self.levels) + 2, float(last))
            point_of[list(self.levels)] = np.arange(last)
            return point_of[np.minimum(values, len(point_of) - 1, dtype=np.intp)]
        values = calendar_part(values, self.part)
        if self.kind == "steps":
            places = np.searchsorted(self.knots, values, "right").astype(np.float64)
        else:
            places = np.interp(values, self.knots, np.arange(last))
        places[np.isnan(values)] = last
        return places


class Lookup(Struct, frozen=True, forbid_unknown_fields=True):
    """A curve, a set of bands or levels, or a surface over two of those.

    Attributes:
        rows: The training rows at each point. A row between points is shared among them.
        se: For each output, the standard error of each point's value, given the other terms. It may be empty.
    """

    axes: Annotated[tuple[Axis, ...], Meta(min_length=1, max_length=2)]
    rows: tuple[float, ...]
    se: tuple[tuple[float, ...], ...] = ()
    kind: ClassVar[str] = "lookup"

    def __post_init__(self) -> None:
        if any(len(values) != self.width for values in (self.rows, *self.se)):
            raise ValueError("a lookup needs rows and standard errors for each point")

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def corners(self, columns: Mapping[int, Array]) -> Iterator[tuple[Array, Array]]:
        """For each corner of the cell that a row is in, the row's point and its weight."""
        sides = [_neighbours(axis, axis.places(columns[axis.column])) for axis in self.axes]
        for corner in product(*sides):
            points, weights = zip(*corner, strict=True)
            yield np.ravel_multi_index(points, self.shape), np.prod(weights, 0)

    def effect(self, columns: Mapping[int, Array], table: Array) -> Array:
        """(outputs, rows): what the term adds to η, given its (outputs, width) coefficients."""
        places = [axis.places(columns[axis.column]) for axis in self.axes]
        return _interpolate(table, self.axes, places, 0)


def _neighbours(axis: Axis, places: Array) -> list[tuple[Array, Array]]:
    below = places.astype(np.intp)
    if axis.kind != "curve":
        return [(below, np.ones(len(below)))]
    share = places - below
    return [(below, 1 - share), (below + (share > 0), share)]


def _interpolate(table: Array, axes: tuple[Axis, ...], places: list[Array], start: Array | int) -> Array:
    """As low + share·(high − low), which is exactly flat between equal values."""
    if not axes:
        return table.take(start, 1)
    (below, _), *above = _neighbours(axes[0], places[0])
    start = start * axes[0].size
    low = _interpolate(table, axes[1:], places[1:], start + below)
    for point, share in above:
        low += share * (_interpolate(table, axes[1:], places[1:], start + point) - low)
    return low
