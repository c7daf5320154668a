"""A term's basis: functions on its table that are uncorrelated under both the data and the prior."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shrinkage.additive.evidence import Groups, Kind
from shrinkage.additive.sides import Side, eigen, histogram
from shrinkage.arrays import Array
from shrinkage.kernels.lookups import cell_moments, gram_times

# A category with more levels has a coefficient for each, and no matrix for its basis.
_MOST_ROTATED_LEVELS = 40
# Directions with less than this share of the largest variance are rounding.
_NEGLIGIBLE = 1e-9
# A surface is made uncorrelated with this many of the smoothest functions of each side alone.
_MARGINAL_MODES = 4
# A function adds nothing to those before it if this is the mean square of what is left.
_NOTHING_LEFT = 1e-14
# Combinations of those that the rows hardly vary along are left alone.
_LEAST_MARGINAL = 1e-2
_LINE = Groups.of(Kind.LINE, np.ones(1))


class Gram:
    """The Gram matrix of one table's features under the rows' curvatures, held cell by cell."""

    def __init__(self, places: Array, sides: tuple[Side, ...], curvature: Array) -> None:
        self.size = math.prod(side.axis.size for side in sides)
        self._stride = sides[1].axis.size if len(sides) == 2 else 1
        self._moments = np.zeros((self.size, 3, 3))
        cell_moments(places[sides[0].slot], places[sides[-1].slot], self._stride, curvature, self._moments)
        self.mass = self.times(np.ones((self.size, 1)))[:, 0]
        self.total = float(self.mass.sum())

    def times(self, functions: Array) -> Array:
        out = np.zeros(functions.shape)
        gram_times(self._moments, self._stride, np.ascontiguousarray(functions), out)
        return out

    def without(self, functions: Array, known: Array) -> Array:
        """What is left of functions beyond some `known` ones, which are as `rotated` gives them."""
        return functions - known @ (self.times(known).T @ functions) / self.total

    def rotated(self, functions: Array, floor: float = 0.0) -> tuple[Array, Array]:
        """Uncorrelated combinations with a mean square of 1, and their variances over the largest."""
        variances, rotation = eigen(functions.T @ self.times(functions) / self.total)
        count = np.count_nonzero(variances > max(_NEGLIGIBLE * variances[-1], floor))
        variances, rotation = variances[::-1][:count], rotation[:, ::-1][:, :count]
        return functions @ (rotation / np.sqrt(variances)), variances / variances[:1]


@dataclass(frozen=True, eq=False)
class Block:
    """One term of the fit, whose table is `basis` times its coefficients.

    Attributes:
        basis: (points, coefficients); None for the identity.
        calibration: Each function's curvature over that which the masses at the points alone would give.
        resolution: For a surface, how many times it has been refined.
    """

    sides: tuple[Side, ...]
    basis: Array | None
    groups: Groups
    calibration: Array
    resolution: int = 0

    @classmethod
    def of(
        cls, sides: tuple[Side, ...], gram: Gram, basis: Array, groups: list[Groups], level: int = 0
    ) -> "Block":
        """For a basis whose functions have a mean square of 1."""
        return cls(sides, basis, Groups.joined(groups), gram.total / (gram.mass @ basis**2), level)

    def select(self, chosen: Array) -> "Block":
        """With only the groups that a mask chooses."""
        if self.basis is None or chosen.all():
            return self
        own = np.repeat(chosen, self.groups.sizes)
        return Block(self.sides, self.basis[:, own], self.groups.select(chosen), self.calibration[own])

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(side.axis.size for side in self.sides)

    @property
    def slots(self) -> list[int]:
        return [side.slot for side in self.sides]

    @property
    def width(self) -> int:
        return len(self.calibration)

    @property
    def between(self) -> float:
        """Roughly the share of its functions' variance that lies between groups of rows."""
        return math.prod(side.between for side in self.sides)

    @cached_property
    def peaks(self) -> Array:
        """Each function's largest size."""
        return np.ones(self.width) if self.basis is None else np.abs(self.basis).max(0)

    def table(self, theta: Array) -> Array:
        """(outputs, points), from (outputs, coefficients)."""
        return theta if self.basis is None else theta @ self.basis.T


def histograms(places: Array, sides: tuple[Side, ...], values: Array) -> Array:
    """(outputs, points): the sums of each output's values."""
    slots, shape = [side.slot for side in sides], tuple(side.axis.size for side in sides)
    return np.array([histogram(places, slots, shape, own) for own in values])


def main_block(side: Side, gram: Gram, pull: Array | None = None) -> Block | None:
    """A column's own term: its missing values, a line, and a curve or levels. None if nothing varies.

    `pull` is (outputs, points), the gradient with the term at zero, and picks the best of the side's lines.
    A first fit has none, and gets the plainest line, so that correlated columns can cancel.
    """
    if not side.variable.is_ordered and gram.size > _MOST_ROTATED_LEVELS:
        return Block((side,), None, Groups.of(Kind.LEVELS, gram.mass / gram.mass.max()), np.ones(gram.size))
    known, groups = np.ones((gram.size, 1)), []
    lines = side.plain_line if pull is None and side.plain_line.size else side.lines
    for offered in (side.missing, lines):
        if offered.size and (line := _best_line(gram, gram.without(offered, known), pull)) is not None:
            known = np.column_stack([known, line])
            groups.append(_LINE)
    if known.shape[1] < np.count_nonzero(side.shares) and side.roughness.size:
        functions, spectrum = gram.rotated(gram.without(side.roughness, known), _NOTHING_LEFT)
        known, kind = np.hstack([known, functions]), Kind.CURVE if side.variable.is_ordered else Kind.LEVELS
        if len(spectrum):
            groups.append(Groups.of(kind, spectrum) if len(spectrum) > 1 else _LINE)
    return Block.of((side,), gram, known[:, 1:], groups) if groups else None


def _best_line(gram: Gram, lines: Array, pull: Array | None) -> Array | None:
    """The line that explains most, or else the first, with a mean square of 1."""
    squares, best = np.einsum("pl,pl->l", lines, gram.times(lines)) / gram.total, 0
    if pull is not None:
        best = int((((pull @ lines) ** 2).sum(0) / np.maximum(squares, _NOTHING_LEFT)).argmax())
    return lines[:, best] / math.sqrt(squares[best]) if squares[best] > _NOTHING_LEFT else None


def surface_block(sides: tuple[Side, Side], gram: Gram, width: int, resolution: int) -> Block | None:
    """The `width` smoothest products of the sides' functions. None if they add nothing to those alone."""
    (first, first_shares), (second, second_shares) = (side.modes for side in sides)
    if not (shares := np.outer(first_shares, second_shares)).size:
        return None
    a, b = np.unravel_index(np.argsort(-shares.round(12), None, kind="stable")[:width], shares.shape)
    products = (first[:, None, a] * second[None, :, b]).reshape(gram.size, -1) * np.sqrt(shares[a, b])
    alone = [
        np.ones((gram.size, 1)),
        np.repeat(first[:, :_MARGINAL_MODES], len(second), 0),
        np.tile(second[:, :_MARGINAL_MODES], (len(first), 1)),
    ]
    known, _ = gram.rotated(np.hstack(alone), _LEAST_MARGINAL)
    basis, spectrum = gram.rotated(gram.without(products, known), floor=1e-7)
    if not len(spectrum):
        return None
    reach = np.outer(sides[0].shares, sides[1].shares).ravel() @ basis**2
    return Block.of(sides, gram, basis, [Groups.of(Kind.SURFACE, spectrum, reach)], resolution)
