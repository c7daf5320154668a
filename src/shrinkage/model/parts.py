"""The parts of the linear predictor, each a function of one or more columns that is 0 at their bases.

    η = baseline + Σ part(its variables' values)

Calling a part gives (outputs, rows). `effects`, `explain`, the pictures and the exports all read these.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np
from msgspec.structs import replace

from shrinkage.arrays import Array
from shrinkage.model.variables import UNSEEN_LEVEL, Variable
from shrinkage.terms.encoders import CategoryColumn
from shrinkage.terms.lookup import Axis, Lookup


@dataclass(frozen=True, eq=False)
class Table:
    """An additive model's lookup, on variables in place of columns. `values` is (outputs, points)."""

    lookup: Lookup
    values: Array

    def at(self, values: Array, *variables: Array) -> Array:
        """Interpolates any (outputs, points) `values`."""
        axes = tuple(replace(axis, column=at, part=None) for at, axis in enumerate(self.lookup.axes))
        return replace(self.lookup, axes=axes).effect(dict(enumerate(variables)), values)


@dataclass(frozen=True, eq=False)
class _Part:
    """`table` is what an additive model's part was made from."""

    name: str
    variables: tuple[Variable, ...]
    table: Table | None


@dataclass(frozen=True, eq=False)
class Levels(_Part):
    """`effects` is (outputs, levels + 1), the last for a level that training lacked."""

    effects: Array

    def __call__(self, levels: Array) -> Array:
        return self.effects.take(levels, 1)


@dataclass(frozen=True, eq=False)
class Curve(_Part):
    """A piecewise polynomial of one number: Σ_k powers[:, piece, k]·(x − origins[piece])^k.

    Attributes:
        breaks: Rising. The first piece lies below them, and a value at a break is in the piece above it.
        missing: The effect of a missing value, for each output.
    """

    breaks: Array
    origins: Array
    powers: Array
    missing: Array

    @property
    def is_line(self) -> bool:
        return not len(self.breaks) and self.powers.shape[2] <= 2

    @property
    def is_steps(self) -> bool:
        return self.powers.shape[2] == 1

    def __call__(self, x: Array) -> Array:
        piece = np.searchsorted(self.breaks, x, "right") if len(self.breaks) else [0]
        distance, total = x - self.origins[piece], np.zeros((len(self.powers), len(x)))
        for power in self.powers.transpose(2, 0, 1)[::-1]:
            total *= distance
            total += power.take(piece, 1)
        total[:, np.isnan(x)] = self.missing[:, None]
        return total

    def powers_at(self, x: Array) -> Array:
        """(outputs, points, powers): the piece that holds each point, as a polynomial about that point."""
        piece = np.searchsorted(self.breaks, x, "right")
        return shifted(self.powers[:, piece], x - self.origins[piece])


def shifted(powers: Array, distance: Array) -> Array:
    """The same polynomials, along the last axis, about origins that lie `distance` further on."""
    moved = np.zeros(np.broadcast_shapes(powers.shape, (len(distance), 1)))
    for high in range(powers.shape[-1]):
        for low in range(high + 1):
            moved[..., low] += math.comb(high, low) * powers[..., high] * distance ** (high - low)
    return moved


class Factor(NamedTuple):
    """One of a column's features, less `centre`, to a power. A number's second marks missing values."""

    feature: int
    power: int = 1
    centre: float = 0.0

    def __call__(self, variable: Variable, values: Array) -> Array:
        column = variable.column
        if isinstance(column, CategoryColumn):
            unseen = column.shares[self.feature] if column.shares else 0.0
            return np.where(values == UNSEEN_LEVEL, unseen, values == self.feature + column.has_reference)
        if self.feature:
            return 1.0 * np.isnan(values)
        return (np.where(np.isnan(values), column.mean, values) - self.centre) ** self.power

    def at_base(self, variable: Variable) -> float:
        column = variable.column
        if isinstance(column, CategoryColumn):
            return float(variable.base == self.feature + column.has_reference)
        return 0.0 if self.feature else (variable.base - self.centre) ** self.power


@dataclass(frozen=True, eq=False)
class Interaction(_Part):
    """Σ coef·Π (factor − its value at the base), with one factor for each variable.

    It is 0 wherever any variable is at its base, so each column's own part is its effect there.
    """

    products: Mapping[tuple[Factor, ...], Array]

    def __call__(self, *values: Array) -> Array:
        @cache
        def change(at: int, factor: Factor) -> Array:
            return factor(self.variables[at], values[at]) - factor.at_base(self.variables[at])

        terms = (
            coef[:, None] * math.prod(change(at, factor) for at, factor in enumerate(factors))
            for factors, coef in self.products.items()
        )
        return sum(terms, next(terms))


@dataclass(frozen=True, eq=False)
class Surface(_Part):
    """An additive model's table over two variables."""

    table: Table

    def __call__(self, *values: Array) -> Array:
        return self.table.at(self.table.values, *values)


Part: TypeAlias = Levels | Curve | Interaction | Surface


def points_of(axis: Axis) -> Array:
    """A value at each of an axis's points. That of a band is its lower end, or else just under its upper."""
    if axis.kind == "levels":
        return np.array([*axis.levels, UNSEEN_LEVEL])
    below = [np.nextafter(axis.knots[0], -np.inf) if axis.knots else 0.0] if axis.kind == "steps" else []
    return np.array([*below, *axis.knots, np.nan])
