"""The matrix of all the terms' basis functions on the training rows, which is never formed."""

import math
from dataclasses import dataclass, replace

import numpy as np

from shrinkage import threads
from shrinkage.additive.blocks import Block
from shrinkage.additive.sides import layout_of
from shrinkage.arrays import Array
from shrinkage.kernels import lookups

# Rows that one thread takes at a time. Their η stays in the cache while every term is added to it.
_RUN = 1 << 15
# Roughly the operations for one row of one term.
_WORK = 30


@dataclass(frozen=True, eq=False)
class LookupDesign:
    """The part of a `Design` that conjugate gradients and the certificate use. The intercept is last."""

    places: Array
    layout: Array
    bases: Array
    points: int
    start: int
    shape: tuple[int, int]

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
        return cls(
            places,
            rows,
            np.concatenate([*bases, np.zeros(padding)]),
            points + padding,
            0,
            (places.shape[1], width + 1),
        )

    @property
    def has_basis(self) -> Array:
        """For each coefficient, whether `features` can give its column."""
        return np.append(np.repeat(self.layout[:, lookups.BASIS] >= 0, self.layout[:, lookups.WIDTH]), True)

    def features(self, coefficients: Array, every: int) -> Array:
        """(coefficients and then the intercept, rows) in float32, for every so many rows."""
        layout = self.layout[np.searchsorted(self.layout[:, lookups.COEFFICIENTS], coefficients, "right") - 1]
        functions = coefficients - layout[:, lookups.COEFFICIENTS]
        layout[:, lookups.TABLE] = layout[:, lookups.BASIS] + functions * layout[:, lookups.POINTS]
        slots = 1 + layout[:, [lookups.FIRST, lookups.SECOND]].max(initial=0)
        places = np.ascontiguousarray(self.places[:slots, ::every])
        features = np.zeros((len(layout) + 1, places.shape[1]), np.float32)
        features[-1] = 1
        lookups.each_table(places, layout, self.bases, features)
        return features

    def on(self, run: slice) -> "LookupDesign":
        return replace(self, start=self.start + run.start, shape=(run.stop - run.start, self.shape[1]))

    @property
    def _runs(self) -> list[slice]:
        return threads.slices(self.shape[0], _RUN)

    def dot(self, theta: Array, columns: Array | None = None) -> Array:
        """η as (…, rows), from (…, coefficients). `columns`, if given, is all of them."""
        eta = np.repeat(theta[..., -1:], self.shape[0], -1)
        for own, out in zip(theta.reshape(-1, self.shape[1]), eta.reshape(-1, self.shape[0]), strict=True):
            self._add(own, out)
        return eta

    def _add(self, theta: Array, eta: Array) -> None:
        tables = np.zeros(self.points)
        lookups.to_tables(self.layout, self.bases, np.ascontiguousarray(theta), tables)
        threads.each(
            lambda run: lookups.add_tables(
                self.places, self.layout, self.start + run.start, tables, eta[run]
            ),
            self._runs,
            _WORK * len(eta) * len(self.layout),
        )

    def tdot(self, values: Array, squared: bool = False) -> Array:
        """The transpose's product, (…, coefficients); or that of the bases' squares at the points."""
        theta = np.empty((*values.shape[:-1], self.shape[1]))
        for own, out in zip(values.reshape(-1, self.shape[0]), theta.reshape(-1, self.shape[1]), strict=True):
            lookups.from_tables(self.layout, self.bases, self._histograms(own), squared, out)
        theta[..., -1] = values.sum(-1)
        return theta

    def _histograms(self, values: Array) -> Array:
        def part(run: slice) -> Array:
            tables, own = np.zeros(self.points), np.ascontiguousarray(values[run])
            lookups.add_histograms(self.places, self.layout, self.start + run.start, own, tables)
            return tables

        first, *others = threads.each(part, self._runs, _WORK * len(values) * len(self.layout))
        return sum(others, first)
