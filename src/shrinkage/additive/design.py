"""The matrix of all the terms' basis functions on some rows, which is never formed.

Its product goes from coefficients to tables, by the bases, and from tables to rows, by interpolation.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from shrinkage import threads
from shrinkage.additive.blocks import Block
from shrinkage.additive.sides import layout_of, place
from shrinkage.arrays import Array
from shrinkage.kernels import lookups
from shrinkage.terms.lookup import Axis

# Rows that one thread takes at a time. Their η stays in the cache while every term is added to it.
_RUN = 1 << 15
# Roughly the operations for one row of one term.
_WORK = 30


@dataclass(frozen=True, eq=False)
class PlacedRows:
    """Rows with their places on the axes of some tables, which lie end to end in this many `points`."""

    places: Array
    layout: Array
    points: int

    @property
    def _runs(self) -> list[slice]:
        return threads.slices(self.places.shape[1], _RUN)

    @property
    def _work(self) -> int:
        return _WORK * self.places.shape[1] * len(self.layout)

    def read(self, tables: Array, intercepts: Array) -> Array:
        """η as (outputs, rows), from (outputs, points)."""
        eta = np.repeat(intercepts[:, None], self.places.shape[1], 1)

        def add(run: slice) -> None:
            for own, out in zip(tables, eta, strict=True):
                lookups.add_tables(self.places, self.layout, run.start, own, out[run])

        threads.each(add, self._runs, len(eta) * self._work)
        return eta

    def histograms(self, values: Array) -> Array:
        """The transpose: (outputs, points), from (outputs, rows)."""

        def part(run: slice) -> Array:
            tables = np.zeros((len(values), self.points))
            for own, out in zip(values, tables, strict=True):
                lookups.add_histograms(self.places, self.layout, run.start, own[run].copy(), out)
            return tables

        first, *others = threads.each(part, self._runs, len(values) * self._work)
        return sum(others, first)

    def span(self, term: int) -> slice:
        """Where a term's table lies."""
        start, size = self.layout[term, [lookups.TABLE, lookups.POINTS]].tolist()
        return slice(start, start + size)

    def only(self, term: int) -> "PlacedRows":
        """With one of the tables, which lies where it did."""
        return PlacedRows(self.places, self.layout[term : term + 1], self.points)


@dataclass(frozen=True, eq=False)
class Placer:
    """Places any other rows on the tables of a design. It holds neither rows nor bases."""

    axes: list[Axis]
    layout: Array
    points: int

    @classmethod
    def of(cls, design: PlacedRows, blocks: list[Block]) -> "Placer":
        axes = {side.slot: side.axis for block in blocks for side in block.sides}
        slots, layout = sorted(axes), design.layout.copy()
        own = layout[:, lookups.FIRST : lookups.SECOND + 1]
        own[own >= 0] = np.searchsorted(slots, own[own >= 0])
        return cls([axes[slot] for slot in slots], layout, design.points)

    def __call__(self, columns: Mapping[int, Array], rows: int) -> PlacedRows:
        places = np.empty((len(self.axes), rows), np.float32)
        for axis, own in zip(self.axes, places, strict=True):
            place(axis, columns[axis.column], own)
        return PlacedRows(places, self.layout, self.points)


@dataclass(frozen=True, eq=False)
class LookupDesign(PlacedRows):
    """The placed rows with their tables' bases. There are `width` coefficients, and the intercept is last."""

    bases: Array
    width: int

    @classmethod
    def of(cls, places: Array, blocks: list[Block]) -> "LookupDesign":
        layout, bases, points, width, stored = [], [], 0, 0, 0
        for block in blocks:
            size, at = math.prod(block.shape), -1 if block.basis is None else stored
            layout.append([*layout_of(block.slots, block.shape), points, width, at, size, block.width])
            points, width = points + size, width + block.width
            if block.basis is not None:
                bases.append(block.basis.T.ravel())
                stored += block.basis.size
        padding = 1 + max((row[lookups.STRIDE] for row in layout), default=0)
        rows = np.array(layout, np.intp).reshape(-1, lookups.WIDTH + 1)
        return cls(places, rows, points + padding, np.concatenate([*bases, np.zeros(padding)]), width + 1)

    @property
    def has_basis(self) -> Array:
        """For each coefficient, whether `features` can give its column."""
        return np.append(np.repeat(self.layout[:, lookups.BASIS] >= 0, self.layout[:, lookups.WIDTH]), True)

    def features(self, coefficients: Array, rows: Array) -> Array:
        """(coefficients and then the intercept, rows) in float32, for some of the rows."""
        layout = self.layout[np.searchsorted(self.layout[:, lookups.COEFFICIENTS], coefficients, "right") - 1]
        functions = coefficients - layout[:, lookups.COEFFICIENTS]
        layout[:, lookups.TABLE] = layout[:, lookups.BASIS] + functions * layout[:, lookups.POINTS]
        slots = 1 + layout[:, [lookups.FIRST, lookups.SECOND]].max(initial=0)
        places = self.places[:slots].take(rows, 1)
        features = np.zeros((len(layout) + 1, places.shape[1]), np.float32)
        features[-1] = 1
        lookups.each_table(places, layout, self.bases, features)
        return features

    def tables(self, theta: Array) -> Array:
        """(outputs, points), from (outputs, coefficients)."""
        tables = np.zeros((len(theta), self.points))
        for own, out in zip(np.ascontiguousarray(theta), tables, strict=True):
            lookups.to_tables(self.layout, self.bases, own, out)
        return tables

    def along_bases(self, histograms: Array, totals: Array, squared: bool = False) -> Array:
        """The transpose, of the bases or of their squares. `totals` are the sums for the intercept."""
        theta = np.empty((len(histograms), self.width))
        for own, out in zip(histograms, theta, strict=True):
            lookups.from_tables(self.layout, self.bases, own, squared, out)
        theta[:, -1] = totals
        return theta

    def dot(self, theta: Array) -> Array:
        """η as (outputs, rows), from (outputs, coefficients)."""
        return self.read(self.tables(theta), theta[:, -1])

    def tdot(self, values: Array, squared: bool = False) -> Array:
        """The transpose's product, (…, coefficients); or that of the bases' squares at the points."""
        rows = np.atleast_2d(values)
        theta = self.along_bases(self.histograms(rows), rows.sum(1), squared)
        return theta.reshape(*values.shape[:-1], -1)
