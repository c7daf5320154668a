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
from shrinkage.families.partial_likelihood import Hazards, RiskSets
from shrinkage.kernels import packing
from shrinkage.problem.loss import Evaluation, Loss

# Entries of η evaluated at once.
_CACHED = 1 << 17


@dataclass(frozen=True, kw_only=True)
class CoxCurvature(Curvature):
    """diag(`diagonal`) − Σ_t ω_t·π_t·π_tᵀ, with π_ti = risk_i/S_t."""

    separable = False

    sets: RiskSets
    eta: Array

    @classmethod
    def at(cls, sets: RiskSets, eta: Array) -> "CoxCurvature":
        return cls(sets.loss_and_expected(eta)[1][:, None], sets.weights, sets=sets, eta=eta)

    @threads.lazy
    def _hazards(self) -> Hazards:
        """Made again on demand, since a certificate seldom needs them."""
        return self.sets.hazards(self.eta)

    @property
    def risk(self) -> Array:
        return self._hazards.risk

    @property
    def sums(self) -> Array:
        return self._hazards.sums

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
        return replace(self, diagonal=self.diagonal[lane : lane + 1], eta=self.eta[lane : lane + 1])

    def hessian(self, block: ColumnBlock, rows: Array) -> Array:
        """The Hessian in the block's columns. A sample of rows is treated as if it were all of them."""
        if len(rows) < len(self.weights):
            sets, weights = self.sets, self.sets.weights[rows] * len(self.weights) / len(rows)
            sample = RiskSets(sets.survival.take(rows), sets.events[rows], weights)
            curvature, block = CoxCurvature.at(sample, self.eta[:, rows]), block.of_rows(rows)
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
        flat, sets = packing.unpack(eta[:, 0]), self.sets
        flat = flat if self.offset is None else flat + self.offset
        residual = np.empty(flat.shape, eta.dtype)
        expected = np.empty(flat.shape) if keep_curvature else residual

        def part(run: slice) -> Array:
            value, own = sets.loss_and_expected(flat[run])
            np.subtract(sets.event_weights, own, out=residual[run], casting="same_kind")
            if keep_curvature:
                expected[run] = own
            return value

        runs = threads.slices(len(flat), _CACHED // flat.shape[1])
        value, nothing = np.concatenate(threads.each(part, runs, 100 * flat.size)), np.zeros((len(flat), 1))
        curvature = CoxCurvature(expected[:, None], sets.weights, sets=sets, eta=flat)
        return Evaluation(value, residual[:, None], curvature, nothing, nothing + 1)

    def remove(self, found: Evaluation, step: Array) -> Array:
        change = found.curvature.times(step)
        found.residual[...] -= change
        return np.where(np.ptp(step, axis=(1, 2)) <= 1, (change * step).sum((1, 2)), np.inf)

    def dual(self, found: Evaluation, shrink: Array, spent: Array | float) -> Array:
        assert isinstance(found.curvature, CoxCurvature)
        eta = found.curvature.eta if self.offset is None else found.curvature.eta - self.offset
        return shrink * (found.value + np.vecdot(found.residual[:, 0], eta) - spent)
