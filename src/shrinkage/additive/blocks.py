"""A term's basis: functions on its table that are uncorrelated under both the data and the prior."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shrinkage.additive.evidence import Groups, Kind
from shrinkage.additive.sides import Side, histogram
from shrinkage.arrays import Array
from shrinkage.kernels.lookups import cell_moments, gram_times

# A category with more levels has a coefficient for each, and no matrix for its basis.
_MOST_ROTATED_LEVELS = 40
# Directions with less than this share of the largest variance are rounding.
_NEGLIGIBLE = 1e-9
# A surface is made uncorrelated with this many of the smoothest functions of each side alone.
_MARGINAL_MODES = 4


class Gram:
    """The Gram matrix of one table's features under the rows' curvatures, held cell by cell."""

    def __init__(self, places: Array, sides: tuple[Side, ...], curvature: Array) -> None:
        self.size = math.prod(side.axis.size for side in sides)
        self._stride = sides[1].axis.size if len(sides) == 2 else 1
        self._moments = np.zeros((self.size, 3, 3))
        cell_moments(places[sides[0].slot], places[sides[-1].slot], self._stride, curvature, self._moments)
        self.mass = self.times(np.ones((self.size, 1)))[:, 0]

    def times(self, functions: Array) -> Array:
        out = np.zeros(functions.shape)
        gram_times(self._moments, self._stride, np.ascontiguousarray(functions), out)
        return out

    def without(self, functions: Array, known: Array) -> Array:
        """What is left of functions beyond some `known` ones, which are as `rotated` gives them."""
        return functions - known @ (self.times(known).T @ functions) / self.mass.sum()

    def rotated(self, functions: Array, floor: float = 0.0) -> tuple[Array, Array]:
        """Uncorrelated combinations with a mean square of 1, and their variances over the largest."""
        variances, rotation = np.linalg.eigh(functions.T @ self.times(functions) / self.mass.sum())
        kept = np.flatnonzero(variances > max(_NEGLIGIBLE * variances.max(initial=0), floor))[::-1]
        variances = variances[kept]
        return functions @ (rotation[:, kept] / np.sqrt(variances)), variances / variances[:1]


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
        return cls(sides, basis, Groups.joined(groups), gram.mass.sum() / (gram.mass @ basis**2), level)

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


def main_block(side: Side, gram: Gram, pull: Array) -> Block | None:
    """A column's own term: its missing values, a line, and a curve or levels. None if nothing varies.

    `pull` is (outputs, points), the gradient with the term at zero. Of the side's lines, it picks the best.
    """
    if not side.variable.is_ordered and gram.size > _MOST_ROTATED_LEVELS:
        return Block((side,), None, Groups.of(Kind.LEVELS, gram.mass / gram.mass.max()), np.ones(gram.size))
    known, groups = np.ones((gram.size, 1)), []

    def rest(functions: Array) -> tuple[Array, Array]:
        return gram.rotated(gram.without(functions, known), floor=1e-14)

    def add(kind: Kind, functions: Array, spectrum: Array) -> None:
        nonlocal known
        if len(spectrum):
            known = np.hstack([known, functions])
            groups.append(Groups.of(kind if len(spectrum) > 1 else Kind.LINE, spectrum))

    if side.shares[-1]:
        add(Kind.LINE, *rest(side.missing))
    if side.lines:
        add(Kind.LINE, *max(map(rest, side.lines), key=lambda line: ((pull @ line[0]) ** 2).sum()))
    if known.shape[1] < np.count_nonzero(side.shares):
        add(Kind.CURVE if side.variable.is_ordered else Kind.LEVELS, *rest(side.roughness))
    return Block.of((side,), gram, known[:, 1:], groups) if groups else None


def surface_block(sides: tuple[Side, Side], gram: Gram, width: int, resolution: int) -> Block | None:
    """The `width` smoothest products of the sides' functions. None if they add nothing to those alone."""
    (first, first_shares), (second, second_shares) = (side.modes for side in sides)
    shares = np.outer(first_shares, second_shares)
    a, b = np.unravel_index(np.argsort(-shares.round(12), None, kind="stable")[:width], shares.shape)
    products = (first[:, None, a] * second[None, :, b]).reshape(gram.size, -1) * np.sqrt(shares[a, b])
    alone = [
        np.ones((gram.size, 1)),
        np.repeat(first[:, :_MARGINAL_MODES], len(second), 0),
        np.tile(second[:, :_MARGINAL_MODES], (len(first), 1)),
    ]
    known, _ = gram.rotated(np.hstack(alone), floor=1e-2)
    basis, spectrum = gram.rotated(gram.without(products, known), floor=1e-7)
    if not len(spectrum):
        return None
    return Block.of(sides, gram, basis, [Groups.of(Kind.SURFACE, spectrum)], resolution)
