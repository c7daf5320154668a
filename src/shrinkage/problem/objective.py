"""The objective Σ w·loss(y, Zθ + offset) + penalty(θ) on one sample, in the units of `Scaling`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.base import Block, Design, Matrix
from shrinkage.design.tiles import summed_products
from shrinkage.families import Curvature, Family
from shrinkage.penalty import Penalty
from shrinkage.problem.data import Data, Sample
from shrinkage.problem.scaling import Scaling


@dataclass(frozen=True)
class Loss:
    """The mean loss as a function of Zθ."""

    family: Family
    y: Array
    weights: Array
    offset: Array | None

    def astype(self, dtype: Any) -> "Loss":
        offset = None if self.offset is None else self.offset.astype(dtype, copy=False)
        return Loss(
            self.family, self.y.astype(dtype, copy=False), self.weights.astype(dtype, copy=False), offset
        )

    def evaluate(self, eta: Array, tile: slice = slice(None)) -> tuple[Array, Array]:
        """A tile's share of the loss, and its residuals before weighting."""
        losses, residual = self.family.evaluate(self.y[:, tile], self._shifted(eta, tile))
        return losses @ self.weights[tile], residual

    def curvature(self, eta: Array) -> Curvature:
        return self.family.curvature(self.family.mean(self._shifted(eta, slice(None))), self.weights)

    def dual(self, u: Array, tile: slice) -> Array:
        values = self.family.dual(self.y[:, tile], u)
        if self.offset is not None:
            values -= (u * self.offset[:, tile]).sum(1)
        return values @ self.weights[tile]

    def _shifted(self, eta: Array, tile: slice) -> Array:
        return eta if self.offset is None else eta + self.offset[:, tile]

    def with_gradient(self, block: Block, theta: Array) -> tuple[Array, Array]:
        """The loss, and minus its gradient in θ, from one read of the block."""
        theta = theta.astype(block.dtype)

        def part(tile: slice) -> tuple[Array, Array]:
            value, residual = self.evaluate(block.dot(theta, tile), tile)
            residual *= self.weights[tile]
            return value, block.tdot(residual, tile)

        problems = theta.shape[0] * theta.shape[1]
        values, gradients = zip(
            *threads.each(part, block.tiles(problems), 4 * block.entries * (4 + problems)), strict=True
        )
        return total(values), total(gradients)


def total(parts: Any) -> Array:
    """The sum of some arrays, in float64."""
    return sum(parts[1:], parts[0].astype(np.float64, copy=False))


def hessian(
    block: Block, curvature: Curvature, chosen: Array, rows: Array, counts: Array | float = 1.0
) -> Array:
    """One problem's Hessian in the coefficients marked by `chosen`, (outputs, columns), from some rows."""
    diagonal = curvature.diagonal[0][:, rows] * counts
    if curvature.shares is None:
        gram = block.gram(diagonal[0], rows)
        return gram if chosen.all() else gram[np.ix_(chosen[0], chosen[0])]
    outputs, columns = np.nonzero(chosen)
    roots = curvature.shares[0][:, rows] * np.sqrt(curvature.weights[rows] * counts)
    edges = np.searchsorted(outputs, np.arange(len(chosen) + 1))

    def part(run: slice) -> Array:
        tile = block.rows(rows[run]).take(columns, 1)
        coupled = tile * roots[:, run].T.take(outputs, 1).astype(block.dtype)
        product = -(coupled.T @ coupled)
        for k in range(len(chosen)):
            own = slice(edges[k], edges[k + 1])
            product[own, own] = (tile[:, own].T * diagonal[k, run].astype(block.dtype)) @ tile[:, own]
        return product.astype(np.float64, copy=False)

    return summed_products(part, len(rows), len(columns))


@dataclass(frozen=True)
class Problem:
    design: Design
    loss: Loss
    penalty: Penalty
    intercept: bool

    @classmethod
    def on(cls, data: Data, matrix: Matrix, sample: Sample, scaling: Scaling) -> "Problem":
        rows = sample.rows
        offset = None if data.offset is None else data.offset.take(rows, 1)
        y = data.y.take(rows, 1)
        loss = Loss(data.family, scaling.target(y) if data.family.quadratic else y, sample.weights, offset)
        return cls(
            matrix.design(rows, scaling.centre, scaling.scale), loss, scaling.penalty, data.fit_intercept
        )

    @cached_property
    def null_intercepts(self) -> Array:
        """The best intercepts with no features."""
        return null_intercepts(self.loss) if self.intercept else np.zeros(len(self.loss.y))

    @cached_property
    def null_loss(self) -> float:
        eta = np.broadcast_to(self.null_intercepts[:, None], (1, *self.loss.y.shape))
        return max(float(self.loss.evaluate(eta)[0][0]), 1e-300)


def null_intercepts(loss: Loss) -> Array:
    intercepts = loss.family.link(loss.y @ loss.weights)
    if loss.offset is not None:
        intercepts = intercepts - loss.offset @ loss.weights
        for _ in range(200):
            eta = np.broadcast_to(intercepts[:, None], (1, *loss.y.shape))
            step = loss.evaluate(eta)[1][0] @ loss.weights / loss.curvature(eta).diagonal[0].sum(1)
            intercepts = intercepts + np.clip(step, -1, 1) / min(len(step), 2)
            if np.abs(step).max() < 1e-12:
                break
    return intercepts
