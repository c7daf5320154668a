"""A variable's axis with its training rows placed on it, and the shapes that a curve along it may take."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from shrinkage.additive.variables import Emphasis, Variable
from shrinkage.arrays import Array
from shrinkage.kernels.lookups import add_histograms, place_on_knots
from shrinkage.terms.lookup import Axis, calendar_part

# A line in a column's own units is preferred unless some value is this many deviations out.
_LONG_TAIL = 6.0
# Its prior deviation in a surface, beside that of a random walk from end to end.
_LINE_IN_SURFACE = 0.3
# Fewer rows are placed by NumPy, which spares a compilation.
_WORTH_COMPILING = 4096
# So many stay in the fastest cache.
_PLACED_TOGETHER = 512


@dataclass(frozen=True, eq=False)
class Side:
    """One side of a term. Functions on it are (points, functions).

    Attributes:
        slot: Its row of `Sides.places`.
        shares: The share of the training weight at each point.
        between: The share of its rows' spread that lies between the user's groups of rows.
    """

    variable: Variable
    axis: Axis
    slot: int
    shares: Array
    between: float
    emphasis: Emphasis | None = None

    @cached_property
    def _present(self) -> Array:
        """The shares among the rows whose value is not missing."""
        return self.shares[:-1] / self.shares[:-1].sum()

    @cached_property
    def position(self) -> Array:
        """Where each point but the last stands, from 0 to 1: half by the rows below it, half by its turn."""
        shares = self._present
        return (shares.cumsum() - shares / 2 + np.arange(len(shares)) / max(len(shares) - 1, 1)) / 2

    @property
    def missing(self) -> Array:
        """The indicator of the last point, if rows are there."""
        return np.eye(self.axis.size, int(self.shares[-1] > 0), 1 - self.axis.size)

    @cached_property
    def lines(self) -> Array:
        """The straight lines that it offers: in rank, in the logarithm, and in the column's own units."""
        if not self.variable.is_ordered or self.axis.part or self.axis.size < 3:
            return np.zeros((self.axis.size, 0))
        lines = [self.position]
        if self.axis.kind == "curve" and len(knots := np.array(self.axis.knots)) > 2:
            lines += [np.log(knots)] if knots[0] > 0 else []
            lines += [knots / max(-knots[0], knots[-1])]
        centred = self._centred(np.array(lines).T)
        return centred / np.maximum(np.sqrt(self._present @ centred[:-1] ** 2), 1e-150)

    @cached_property
    def plain_line(self) -> Array:
        """The last of the lines that has no long tail, if there is one."""
        return self.lines[:, np.abs(self.lines).max(0) < _LONG_TAIL][:, -1:]

    @cached_property
    def roughness(self) -> Array:
        """Functions whose sum, with independent coefficients, is a random walk; for levels, white noise."""
        size, position = self.axis.size, self.position
        if not self.variable.is_ordered or self.axis.part == "weekday":
            return np.eye(size, size - 1)
        if self.emphasis:
            position = self.emphasis.on(np.array(self.axis.knots), position)
        gaps = position[1:] - position[:-1]
        walk = np.tri(size - 1, size - 2, -1) * np.sqrt(gaps)
        if self.axis.part:  # A cycle ends where it began.
            walk -= np.outer(np.append(0, np.cumsum(gaps)) / gaps.sum(), walk[-1])
            walk[-1] = 0
        return self._centred(walk)

    def _centred(self, functions: Array) -> Array:
        """With a mean of 0, and with 0 at the last point."""
        centred = np.zeros((len(functions) + 1, functions.shape[1]))
        centred[:-1] = functions - self._present @ functions
        return centred

    @cached_property
    def modes(self) -> tuple[Array, Array]:
        """Uncorrelated functions of unit variance for a surface, smoothest first, and their prior shares."""
        prior = np.hstack([_LINE_IN_SURFACE * self.plain_line, self.roughness, self.missing])
        prior -= self.shares @ prior
        prior[-1] *= self.shares[-1] > 0
        if not prior.size:
            return prior, np.zeros(0)
        variances, rotation = eigen(prior.T @ (self.shares[:, None] * prior))
        kept = np.flatnonzero(variances > 1e-9 * variances[-1])[::-1]
        return prior @ rotation[:, kept] / np.sqrt(variances[kept]), variances[kept] / variances[-1]


def eigen(matrix: Array) -> tuple[Array, Array]:
    """As `np.linalg.eigh`, whose checks take as long as the work on these small matrices."""
    values, vectors, failed = lapack.dsyevd(matrix, lower=True)
    return np.linalg.eigh(matrix) if failed else (values, vectors)


class Sides:
    """Makes each side once, and keeps the rows' places on them all in one array for the kernels."""

    def __init__(self, weights: Array, capacity: int, groups: Array | None = None) -> None:
        self.groups = groups
        # Rows that are never written take no memory.
        self.places, self.weights = np.empty((capacity, len(weights)), np.float32), weights
        self._made: dict[Axis, Side] = {}
        self._asked: dict[tuple[Variable, int, Emphasis | None], Side] = {}

    def of(self, variable: Variable, points: int, emphasis: Emphasis | None = None) -> Side:
        if (key := (variable, points, emphasis)) not in self._asked:
            axis = variable.axis(points, emphasis)
            side = self._made.get(axis) or self._place(variable, axis)
            # A variable that has been given its cuts may have the axis that it had before.
            is_same = side.variable is variable and not emphasis
            self._asked[key] = side if is_same else replace(side, variable=variable, emphasis=emphasis)
        return self._asked[key]

    def _place(self, variable: Variable, axis: Axis) -> Side:
        slot = len(self._made)
        if slot == len(self.places):
            full, self.places = self.places, np.empty((slot + slot // 2, len(self.weights)), np.float32)
            self.places[:slot] = full
        place(axis, variable.values, self.places[slot])
        shares = histogram(self.places, [slot], (axis.size,), self.weights)
        self._made[axis] = Side(variable, axis, slot, shares, self._between(self.places[slot]))
        return self._made[axis]

    def _between(self, places: Array) -> float:
        """The correlation of two rows in one group."""
        if self.groups is None:
            return 0.0
        groups = self.groups

        def pairing(values: Array) -> float:
            return float((np.bincount(groups, values) ** 2).sum() / (values @ values or 1.0) - 1)

        most = pairing(self.weights)
        own = pairing(self.weights * (places - self.weights @ places))
        return float(np.clip(own / most, 0, 1)) if most > 1e-6 else 0.0


def place(axis: Axis, values: Array, places: Array) -> None:
    """Writes `axis.places(values)`."""
    if axis.kind == "curve" and len(axis.knots) > 1 and len(values) >= _WORTH_COMPILING:
        values = np.require(calendar_part(values, axis.part), float, ["C", "W"])
        place_on_knots(values, np.array(axis.knots, float), places, np.empty(_PLACED_TOGETHER, np.int64))
    else:
        places[:] = axis.places(values)


def layout_of(slots: list[int], shape: tuple[int, ...]) -> list[int]:
    """The first three fields of a term's row of the kernels' layout."""
    return [slots[0], -1, 1] if len(slots) == 1 else [*slots, shape[1]]


def histogram(places: Array, slots: list[int], shape: tuple[int, ...], values: Array) -> Array:
    """The sum of the rows' values at each point of one table."""
    size = math.prod(shape)
    table = np.zeros(size + shape[-1] + 1)
    add_histograms(places, np.array([[*layout_of(slots, shape), 0]]), 0, values, table)
    return table[:size]
