"""The objective Σ w·loss(y, Zθ + offset) + penalty(θ) on one sample, in the units of `Scaling`."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.interfaces import ColumnBlock, Design, Matrix
from shrinkage.design.tiles import gram_of_tiles
from shrinkage.families import Curvature
from shrinkage.penalties import Penalty
from shrinkage.problem.cox_loss import CoxCurvature
from shrinkage.problem.data import Data, Sample
from shrinkage.problem.loss import Loss
from shrinkage.problem.scaling import Scaling


def hessian(
    block: ColumnBlock, curvature: Curvature, active: Array, rows: Array, counts: Array | float = 1.0
) -> Array:
    """One problem's Hessian in the coefficients marked by `active`, (outputs, columns), from some rows."""
    diagonal = curvature.diagonal[0].take(rows, 1) * counts
    if curvature.shares is None:
        gram = (
            curvature.hessian(block, rows)
            if isinstance(curvature, CoxCurvature)
            else block.gram(diagonal[0], rows)
        )
        return gram if active.all() else gram[np.ix_(active[0], active[0])]
    outputs, columns = np.nonzero(active)
    roots = (curvature.shares[0][:, rows] * np.sqrt(curvature.weights[rows] * counts)).astype(block.dtype)
    edges = np.searchsorted(outputs, np.arange(len(active) + 1))

    def fill(run: slice, tile: Array) -> None:
        by_column = np.ascontiguousarray(block.rows(rows[run]).T)
        for k, (start, stop) in enumerate(pairwise(edges)):
            np.multiply(by_column[columns[start:stop]], roots[k, run], out=tile.T[start:stop])

    H = -gram_of_tiles(fill, len(rows), len(columns), block.dtype, "F")
    for k in np.flatnonzero(np.diff(edges)):
        own = slice(edges[k], edges[k + 1])
        H[own, own] = block.columns(columns[own]).gram(diagonal[k], rows)
    return H


@dataclass(frozen=True)
class Problem:
    design: Design
    loss: Loss
    penalty: Penalty
    intercept: bool

    @classmethod
    def on(cls, data: Data, matrix: Matrix, sample: Sample, scaling: Scaling) -> "Problem":
        rows, loss = sample.rows, data.loss(sample.rows, sample.weights)
        if data.family.standardizes_y:
            loss = replace(loss, y=scaling.target(loss.y), family=scaling.family(data.family))
        elif saturated := data.family.saturated(loss.y, loss.weights):
            loss = replace(loss, saturated=saturated)
        return cls(
            matrix.design(rows, scaling.centre, scaling.scale), loss, scaling.penalty, data.fit_intercept
        )

    def in_runs(self, length: int) -> list[tuple[slice, "Problem"]]:
        """Splits the rows into runs of at most `length`, whose losses leave out `saturated`."""
        if (runs := self._runs.get(length)) is None:  # Read once, since another thread may clear it.
            self._runs.clear()
            runs = self._runs[length] = [
                (run, Problem(self.design.on(run), self.loss.on(run), self.penalty, self.intercept))
                for run in threads.slices(self.design.shape[0], length)
            ]
        return runs

    @threads.lazy
    def _runs(self) -> dict[int, list[tuple[slice, "Problem"]]]:
        return {}

    def unpenalised(self, columns: Array) -> "Problem":
        """The problem on these columns alone, with any bounds but no penalty."""
        penalty = self.penalty.take(columns).bounds_only()
        return Problem(self.design.restricted(columns), self.loss, penalty, self.intercept)

    @threads.lazy
    def null_intercepts(self) -> Array:
        """The best intercepts with no features."""
        return self.loss.null_intercepts() if self.intercept else np.zeros(len(self.loss.y))

    @threads.lazy
    def at_null(self) -> tuple[Array, Array]:
        """The loss and the weighted residual of the best intercepts alone, as of one problem."""
        loss, family = self.loss, self.loss.family
        if loss.offset is not None or family.coupled or not family.rowwise:
            return loss.at_constant(self.null_intercepts)[:2]
        # All rows have one η, so its exponentials are taken once.
        losses, residual, _ = family.terms(loss.y, self.null_intercepts[None, :, None], family.shape)
        return (losses @ loss.weights).sum(1) - loss.saturated, residual * loss.weights

    @threads.lazy
    def null_loss(self) -> float:
        # A constant y has a null loss of zero, give or take the rounding of terms as large as the unit.
        value = self.loss.of_class_shares(self.null_intercepts) or float(self.at_null[0][0])
        return max(value, 1e-9 * self.penalty.unit)


class Variants(NamedTuple):
    """Problems that differ from one only in their weights: a row of each array for each problem."""

    weights: Array
    l1: Array
    l2: Array

    @classmethod
    def of(cls, problem: Problem) -> "Variants":
        """The problem itself, as its only variant."""
        return cls(problem.loss.weights[None], problem.penalty.l1[None], problem.penalty.l2[None])
