"""Cox's partial likelihood as a `Loss`, with its Hessian in a block's columns and a bound on its dual.

The dual has no closed form. Moving each risk set's shares π_t to π'_t costs Σ ω_t·KL(π'_t ‖ π_t),
which for the step Δ of a projection is at most ΔᵀHΔ, and the dual is concave with a value of at
least 0 at u = 0. So dual(c·u) ≥ c·(loss + u·η − ΔᵀHΔ).
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.interfaces import ColumnBlock
from shrinkage.families import Curvature, Family
from shrinkage.families.cox import Survival
from shrinkage.families.partial_likelihood import RiskSets
from shrinkage.kernels import packing
from shrinkage.problem.loss import Evaluation, Loss


@dataclass(frozen=True, kw_only=True)
class CoxCurvature(Curvature):
    """diag(`diagonal`) − Σ_t ω_t·π_t·π_tᵀ, with π_ti = risk_i/S_t."""

    separable = False

    sets: RiskSets
    eta: Array
    risk: Array
    sums: Array

    def times(self, step: Array) -> Array:
        flat = packing.unpack(step[:, 0])
        shared = self.sets.scatter(
            self.sets.gather(self.risk * flat) / self.sums * (self.sets.omega / self.sums)
        )
        shared *= self.risk
        return (self.diagonal[:, 0] * flat - shared).astype(step.dtype, copy=False)[:, None]

    def on(self, tile: slice) -> "CoxCurvature":
        return self

    def of(self, lane: int) -> "CoxCurvature":
        return replace(
            self,
            **{name: getattr(self, name)[lane : lane + 1] for name in ("diagonal", "eta", "risk", "sums")},
        )

    def hessian(self, block: ColumnBlock, rows: Array) -> Array:
        """The Hessian in the block's columns. A sample of rows is treated as if it were all of them."""
        if len(rows) < len(self.weights):
            sets, weights = self.sets, self.sets.weights[rows] * len(self.weights) / len(rows)
            sample = RiskSets(sets.survival.take(rows), sets.events[rows], weights)
            curvature, block = _evaluate(sample, self.eta[:, rows])[2], block.of_rows(rows)
            return curvature.hessian(block, np.arange(len(rows)))
        m, roots = block.shape[1], np.sqrt(self.sets.omega) / self.sums
        if 8 * m * len(self.sets.omega) > 2e8:  # The risk sets' means would not fit, so go column by column.
            runs = threads.slices(m, 16)
            H = np.vstack([block.tdot(self.times(block.dot(np.eye(m)[run, None])))[:, 0] for run in runs])
        else:

            def means(run: slice) -> Array:
                columns = block.columns(np.arange(run.start, run.stop)).rows(rows).T
                return (self.sets.gather(columns * self.risk) * roots).astype(block.dtype, copy=False)

            centres = np.vstack(
                threads.each(means, threads.slices(m, max(16, 100_000 // len(rows))), 50 * m * len(rows))
            )
            H = block.gram(self.diagonal[0, 0], rows) - centres @ centres.T
        # The loss cannot see the intercept, which is there only so that the columns are centred.
        H[-1], H[:, -1], H[-1, -1] = 0, 0, 1
        return H.astype(np.float64, copy=False)


def _evaluate(sets: RiskSets, eta: Array) -> tuple[Array, Array, CoxCurvature]:
    """The loss, the weighted residual and the curvature."""
    loss, risk, expected, sums = sets.hazards(eta)
    curvature = CoxCurvature(expected[:, None], sets.weights, sets=sets, eta=eta, risk=risk, sums=sums)
    return loss, sets.weights * sets.events - expected, curvature


@dataclass(frozen=True, kw_only=True)
class CoxLoss(Loss):
    sets: RiskSets

    @classmethod
    def of(
        cls, family: Family, y: Array, weights: Array, offset: Array | None, survival: Survival
    ) -> "CoxLoss":
        return cls(family, y, weights, offset, sets=RiskSets(survival, y[0] > 0, weights))

    def astype(self, dtype: Any) -> Loss:
        return self

    def tiles(self, block: ColumnBlock, problems: int) -> list[slice]:
        return [slice(None)]

    def evaluate(self, eta: Array, keep_curvature: bool = True) -> Evaluation:
        flat = packing.unpack(eta[:, 0]).astype(np.float64, copy=False)
        flat = flat if self.offset is None else flat + self.offset
        if keep_curvature:
            value, residual, curvature = _evaluate(self.sets, flat)
        else:
            runs = threads.slices(len(flat), max(1, (1 << 17) // flat.shape[1]))
            values, residuals, (curvature, *_) = zip(
                *threads.each(lambda run: _evaluate(self.sets, flat[run]), runs, 300 * flat.size), strict=True
            )
            value, residual = np.concatenate(values), np.concatenate(residuals)
        nothing = np.zeros((len(flat), 1))
        return Evaluation(
            value, residual.astype(eta.dtype, copy=False)[:, None], curvature, nothing, nothing + 1
        )

    def remove(self, found: Evaluation, step: Array) -> Array:
        change = found.curvature.times(step)
        found.residual[...] -= change
        return np.where(np.ptp(step, axis=(1, 2)) <= 1, (change * step).sum((1, 2)), np.inf)

    def dual(self, found: Evaluation, shrink: Array, spent: Array | float) -> Array:
        assert isinstance(found.curvature, CoxCurvature)
        eta = found.curvature.eta if self.offset is None else found.curvature.eta - self.offset
        return shrink * (found.value + np.vecdot(found.residual[:, 0], eta) - spent)
