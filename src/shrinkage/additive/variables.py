"""What a term can depend on: a number, a category or a part of a date, and its axis at any resolution."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from shrinkage.additive.thinning import thinned
from shrinkage.arrays import Array
from shrinkage.terms.lookup import DAYS_IN_YEAR, Axis, Part, calendar_part

PERIODS: dict[Part, float] = {"season": DAYS_IN_YEAR, "weekday": 7.0, "hour": 24.0}
# A cycle can be told from the trend once the dates cover it this many times.
_CYCLES_NEEDED = 1.5
# Two dates must also be within this share of it of each other: a monthly date's weekday is an accident.
_CLOSE_ENOUGH = 0.99
# Knots come from at most this many rows.
_ROWS_FOR_KNOTS = 100_000
# A wider table is cut down to this many columns, judged on at most this many rows.
_MOST_SOURCES, _ROWS_FOR_SCREENING = 300, 20_000


@dataclass(frozen=True, eq=False)
class Source:
    """One input column in all the rows, and what the user asks of its curve.

    Attributes:
        values: Numbers with NaN, days since 1970, or positions among a category's levels.
        order: An ordered category's levels, lowest first.
        direction: 1 if its effect may only rise, −1 if it may only fall, else 0.
        steps: Whether its effect is constant within bands.
    """

    column: int
    kind: Literal["number", "date", "category"]
    values: Array
    order: tuple[int, ...] = ()
    direction: int = 0
    steps: bool = False


@dataclass(frozen=True, eq=False)
class Emphasis:
    """Where a first curve changes, so that later terms can be more flexible there.

    `climbed` rises along the knots with the curve's total variation, from 0 to the weight that it is given.
    """

    knots: Array
    climbed: Array

    def on(self, values: Array, positions: Array) -> Array:
        """The values' positions, from 0 to 1, drawn apart where the curve is steep."""
        return (1 - self.climbed[-1]) * positions + np.interp(values, self.knots, self.climbed)


@dataclass(frozen=True, eq=False)
class Variable:
    """A source, or a part of its dates, on some training rows.

    Attributes:
        cuts: The only knots that its steps may have, once its bands are chosen.
    """

    source: Source
    rows: Array
    weights: Array
    part: Part | None = None
    cuts: tuple[float, ...] | None = None

    @property
    def values(self) -> Array:
        """The source's values in the training rows."""
        values = self.source.values
        values = values if len(self.rows) == len(values) else values[self.rows]
        return values if self.source.kind == "category" else values.astype(np.float64, copy=False)

    @property
    def is_ordered(self) -> bool:
        return self.source.kind != "category" or bool(self.source.order)

    @property
    def has_steps(self) -> bool:
        return self.source.steps and self.part is None and self.source.kind != "category"

    @cached_property
    def distribution(self) -> tuple[Array, Array]:
        """The distinct values that are not missing, and the share of the weight at each."""
        if self.source.kind == "category":
            weights = np.bincount(self.values, self.weights)
            return np.flatnonzero(weights), weights[weights > 0]
        some = thinned(len(self.rows), _ROWS_FOR_KNOTS)
        values, weights = calendar_part(self.values[some], self.part), self.weights[some]
        if self.part:
            values = values.round(6) % PERIODS[self.part]  # Days hold a time of day only to within rounding.
        present = ~np.isnan(values)
        distinct, at = np.unique(values[present], return_inverse=True)
        weights = np.bincount(at, weights[present], len(distinct))
        if len(some) < len(self.rows) and len(distinct) and not self.part:  # They may lack the extremes.
            ends = np.nanmin(self.values), np.nanmax(self.values)
            distinct, at = np.unique(np.append(distinct, ends), return_inverse=True)
            weights = np.bincount(at, np.append(weights, [weights.min()] * 2))
        return distinct, weights

    @property
    def varies(self) -> bool:
        count = len(self.distribution[0])
        return count > 1 or (count == 1 and not self.part and bool(np.isnan(self.values).any()))

    def axis(self, points: int, emphasis: Emphasis | None = None) -> Axis:
        """An axis with about this many knots, bands or levels, or with all that the values have."""
        column, (values, weights) = self.source.column, self.distribution
        if self.source.order:
            seen = set(values.tolist())
            return Axis(column, "levels", levels=tuple(at for at in self.source.order if at in seen))
        if self.source.kind == "category":
            commonest = np.sort(values[np.argsort(-weights.round(12), kind="stable")[:points]])
            return Axis(column, "levels", levels=tuple(commonest.tolist()))
        if self.part == "weekday":
            return Axis(column, "steps", tuple(np.arange(1.0, 7).tolist()), part=self.part)
        knots = _knots(values, weights, points, emphasis)
        if self.has_steps:
            return Axis(column, "steps", tuple(knots[1:].tolist()) if self.cuts is None else self.cuts)
        if self.part:
            knots = np.union1d(knots, [0, PERIODS[self.part]])
        return Axis(column, "curve", tuple(knots.tolist()), part=self.part)


def _knots(values: Array, weights: Array, count: int, emphasis: Emphasis | None) -> Array:
    """Quantiles of an even mix of the rows and the distinct values, so that tails and spikes both get some.

    A value that many rows share, such as zero, also gets its neighbours, so the curve can jump there.
    """
    if len(values) <= count:
        return values
    shares = weights / weights.sum()
    below = (np.cumsum(shares) + np.arange(1, len(values) + 1) / len(values)) / 2
    below = emphasis.on(values, below) if emphasis else below
    chosen = np.searchsorted(below.round(10), np.linspace(0, 1, count).round(10))
    spikes = np.flatnonzero(shares.round(10) > max(2 / count, 5 / len(values)))
    chosen = np.concatenate([chosen, spikes - 1, spikes + 1])
    return values[np.unique(chosen.clip(0, len(values) - 1))]


def variables_of(source: Source, rows: Array, weights: Array) -> list[Variable]:
    """The source itself, and each cycle that its dates cover, if they vary in these rows."""
    whole = Variable(source, rows, weights)
    if not whole.varies:
        return []
    if source.kind != "date" or source.direction:
        return [whole]
    days = whole.distribution[0]
    lengths: dict[Part, float] = {"season": DAYS_IN_YEAR, "weekday": 7.0, "hour": 1.0}
    closest = np.diff(days).min(initial=np.inf)
    parts = [
        replace(whole, part=part)
        for part, length in lengths.items()
        if np.ptp(days) > _CYCLES_NEEDED * length and closest < _CLOSE_ENOUGH * length
    ]
    return [whole, *(part for part in parts if part.varies)]


def strongest_sources(sources: list[Source], rows: Array, residual: Array) -> list[Source]:
    """The sources, less a wide table's numbers whose ranks have the least line or bend in the residual."""
    if len(sources) <= _MOST_SOURCES:
        return sources
    some = thinned(len(rows), _ROWS_FOR_SCREENING)

    def strength(source: Source) -> float:
        if source.kind != "number" or source.direction or source.steps:
            return np.inf
        _, at, counts = np.unique(source.values[rows[some]], return_inverse=True, return_counts=True)
        ranks = (np.cumsum(counts) - counts / 2)[at] / len(at) - 0.5
        line = ranks / (ranks.std() or 1.0)
        bend = line**2 - 1 - line * np.mean(line**3)
        bend *= (len(counts) > 2) / (bend.std() or 1.0)
        return float(((residual[:, some] @ np.array([line, bend]).T) ** 2).sum())

    best = np.argsort([-strength(source) for source in sources], kind="stable")[:_MOST_SOURCES]
    return [sources[at] for at in np.sort(best)]
