"""Σ w·loss(y, η + offset) on some rows. Large or packed arrays go to compiled loops, and others to NumPy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.interfaces import ColumnBlock
from shrinkage.families import Curvature, Family, along_rows
from shrinkage.kernels import packing, rowwise

# Entries of η that NumPy takes at once, so that a formula's temporaries stay in the cache.
_TILE = 1 << 16
# Below this many entries of η, NumPy is quick enough to spare a compilation.
_WORTH_COMPILING = 1 << 13


class Evaluation(NamedTuple):
    """For each problem: the loss, w·residual and w·curvature, and the sums of those two over rows."""

    value: Array
    residual: Array
    curvature: Curvature
    residual_sum: Array
    curvature_sum: Array


@dataclass(frozen=True)
class Loss:
    family: Family
    y: Array
    weights: Array
    offset: Array | None
    # Taken off every value, so that the least possible is zero.
    saturated: float = 0.0

    def astype(self, dtype: Any) -> "Loss":
        if self.y.dtype == dtype:
            return self
        offset = None if self.offset is None else self.offset.astype(dtype)
        return replace(self, y=self.y.astype(dtype), weights=self.weights.astype(dtype), offset=offset)

    def on(self, tile: slice) -> "Loss":
        return Loss(
            self.family,
            self.y[:, tile],
            self.weights[tile],
            None if self.offset is None else self.offset[:, tile],
        )

    def _packed(self, eta: Array) -> bool:
        return len(self.y) == 1 and len(eta) > 1 and packing.is_packed(eta[:, 0])

    def _along_rows(self, eta: Array) -> bool:
        formulas = self.family.coupled or len(self.y) == 1
        return formulas and eta.size >= _WORTH_COMPILING and along_rows.suits(eta, self.y, self.weights)

    def _tiles(self, eta: Array) -> list[slice]:
        size = 2 * _TILE if self._packed(eta) or self._along_rows(eta) else _TILE
        return threads.slices(eta.shape[2], max(size // (eta.shape[0] * eta.shape[1]), 128))

    def evaluate(self, eta: Array, keep_curvature: bool = True) -> Evaluation:
        """Overwrites η with the weighted residual."""
        count, outputs, n = eta.shape
        packed, family, second, shares = self._packed(eta), self.family, eta, None
        if self.offset is not None and not packed:
            eta += self.offset
        if keep_curvature:
            second = packing.zeros(count, n, eta.dtype)[:, None] if packed else np.empty_like(eta)
            shares = np.empty_like(eta) if family.coupled else None

        def in_lanes(tile: slice) -> Array:
            sums, evaluate = packing.zeros(count, 3, eta.dtype), rowwise.evaluator(family.terms, eta.dtype)
            y, weights = self.y[0, tile], self.weights[tile]
            offset = np.zeros(len(y), eta.dtype) if self.offset is None else self.offset[0, tile]
            evaluate(eta[:, 0, tile], y, weights, offset, family.shape, second[:, 0, tile], sums)
            return sums.T[..., None]

        def by_kernel(tile: slice) -> Array:
            if not family.coupled:
                return along_rows.evaluate(family, eta, self.y, self.weights, second, tile)
            return along_rows.softmax(
                eta, self.y, self.weights, tile, shares, second if keep_curvature else None
            )

        def by_numpy(tile: slice) -> Array:
            y, weights = self.y[:, tile], self.weights[tile]
            losses, residual, curvature = family.terms(y, eta[..., tile], family.shape)
            if keep_curvature:
                np.multiply(curvature, weights, out=second[..., tile])
            if shares is not None:
                np.subtract(y, residual, out=shares[..., tile])
            np.multiply(residual, weights, out=eta[..., tile])
            return (losses @ weights).sum(1)

        def in_rows(tile: slice) -> Array:
            sums = np.zeros((3, count, outputs))
            sums[0, :, 0] = by_kernel(tile) if self._along_rows(eta) else by_numpy(tile)
            if keep_curvature:
                sums[1], sums[2] = eta[..., tile].sum(2), second[..., tile].sum(2)
            return sums

        sums = total(threads.each(in_lanes if packed else in_rows, self._tiles(eta), 60 * eta.size))
        return Evaluation(
            sums[0, :, 0] - self.saturated, eta, Curvature(second, self.weights, shares), sums[1], sums[2]
        )

    def remove(self, found: Evaluation, step: Array) -> Array | float:
        """Takes out of the residual what this step in η would. Returns what `dual` must know of it."""
        found.residual[...] -= found.curvature.times(step)
        return 0.0

    def dual(self, found: Evaluation, shrink: Array, spent: Array | float) -> Array:
        """The dual value, or a lower bound on it, of `shrink` times the residual."""
        family, u = self.family, found.residual

        def part(tile: slice) -> Array:
            y, weights = self.y[:, tile], self.weights[tile]
            if self._along_rows(u):
                return along_rows.dual_sum(family, u, self.y, self.weights, shrink, tile)
            if self._packed(u):
                values = packing.zeros(len(u), 1, u.dtype)
                values[:, 0] = shrink
                rowwise.dual_sum(family.dual)(u[:, 0, tile], y[0], weights, family.shape, values)
                return values[:, 0]
            return (
                family.dual(y, u[..., tile] * (shrink[:, None, None] / weights), family.shape) @ weights
            ).sum(1)

        values = total(threads.each(part, self._tiles(u), 60 * u.size)) - self.saturated
        if self.offset is None:
            return values
        return values - shrink * (
            u[:, 0] @ self.offset[0] if len(self.y) == 1 else np.einsum("lkn,kn->l", u, self.offset)
        )

    def tiles(self, block: ColumnBlock, problems: int) -> list[slice]:
        return block.tiles(problems)

    def with_gradient(
        self, block: ColumnBlock, theta: Array, curvature: Array | None = None
    ) -> tuple[Array, Array]:
        """The loss, and minus its gradient in θ, from one read of the block.

        A lone problem with one output may have its w·curvature written into `curvature`.
        """
        problems = theta.shape[0] * theta.shape[1]
        tiles, product = self.tiles(block, problems), block.product_with(theta)

        def part(tile: slice) -> tuple[Array, Array]:
            found = (self if len(tiles) == 1 else self.on(tile)).evaluate(
                product(tile), curvature is not None
            )
            if curvature is not None:
                curvature[tile] = found.curvature.diagonal[0, 0]
            return found.value, block.tdot(found.residual, tile)

        values, gradients = zip(*threads.each(part, tiles, block.entries * (8 + problems)), strict=True)
        return total(values) - self.saturated * (len(tiles) > 1), total(gradients)

    def at_constant(self, intercepts: Array) -> Evaluation:
        return self.evaluate(np.repeat(intercepts[None, :, None], len(self.weights), 2))

    def of_class_shares(self, intercepts: Array) -> float | None:
        """The loss at constant η, if it is that of one row with the mean y, as it is for many classes."""
        if not self.family.coupled or self.offset is not None:
            return None
        shares = (self.y @ self.weights)[:, None]
        return float(self.family.terms(shares, intercepts[None, :, None], self.family.shape)[0].sum())

    def null_intercepts(self) -> Array:
        """The best intercepts with no features."""
        return self.family.null_intercepts(self.y, self.weights, self.offset)

    def for_certificate(self, eta: Array) -> Evaluation:
        """Evaluates at η. The curvature is what a projection of the residual should be weighted by."""
        family = self.family.for_certificate()
        return (self if family is self.family else replace(self, family=family)).evaluate(eta)


def total(parts: Sequence[Array]) -> Array:
    """The sum of some arrays, in float64."""
    return sum(parts[1:], parts[0].astype(np.float64, copy=False))
