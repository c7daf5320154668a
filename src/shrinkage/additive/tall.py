"""A fit whose terms were chosen on a sample, and whose loss and gradient come from passes over all the rows.

The sample then only stands in for the Hessian, which costs passes if it is off, but not accuracy.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from shrinkage.additive.design import Placer
from shrinkage.additive.passes import Closing, Point, closing, derivatives, intercept_step, mean_over
from shrinkage.additive.population import Population
from shrinkage.additive.state import Part, State
from shrinkage.arrays import Array
from shrinkage.families import Family
from shrinkage.problem.loss import Evaluation

# The sample's Hessian is good to a few percent, so a closer solution with it gains nothing.
_STEPS, _STEP_SHARE = 60, 1e-3
_RAKING_SWEEPS = 2
# The curvature is measured again after a step that moves η by this much in some row.
_SMALL_STEP = 0.1


class TallState(State):
    """`found.value`, `gradient` and `noise` are those of all the rows. Each `move` is one pass."""

    def __init__(self, searched: State, population: Population) -> None:
        vars(self).update(vars(searched))
        self._passes, self.chances, self._cases = population.passes, population.chances, None
        self._null = self.loss.null_intercepts()
        self._raking: Array | None = None
        self.set_parts(searched.parts)
        # The priors stay as they were, and the noise that they are set against falls.
        self.noise = self._estimate_noise() or searched.noise
        gains = self.diagonal / searched.diagonal
        kept = self.kept * gains * searched.noise / self.noise
        self.kept = kept / (kept + 1 - self.kept)
        self._set_ridge()
        if self.groups:
            self.groups = replace(self.groups, powers=self.groups.powers * gains[:-1, None])

    def settle(self) -> None:
        """Sets the ridges by the evidence of all the rows, which can show what the sample could not."""
        for is_first in (True, False):
            self.refresh_core()
            self.newton_step(_STEPS, _STEP_SHARE)
            if is_first:  # Or the sample's shares would hold the new ones back.
                self.kept = np.zeros(len(self.kept))
            self.reweigh()

    def set_parts(self, parts: list[Part]) -> None:
        self._secants: list[tuple[Array, Array]] = []
        super().set_parts(parts)

    def _point(self, theta: Array) -> Point:
        return Point(self.design.tables(theta), theta[:, -1], self._null)

    def _evaluate(self, theta: Array, eta: Array) -> Evaluation:
        has_moved = not self.family.quadratic and np.abs(eta - self.eta).max() > _SMALL_STEP
        rakes, found = bool(self._raking is None or has_moved), super()._evaluate(theta, eta)
        function = partial(derivatives, self._point(theta), rakes)
        self._sums = sums = mean_over(self._passes, self._placer, self.family, function)
        # The null model's own Newton steps ride along.
        self._null = self._null + intercept_step(sums.null_gradient, sums.null_hessian)
        if rakes:
            self._raking = self._raked(found.curvature.diagonal[0].sum(0), sums.masses)
        own = found.curvature
        curvature = replace(own, diagonal=own.diagonal * self._raking, weights=own.weights * self._raking)
        return found._replace(value=sums.value, curvature=curvature)

    @property
    def _placer(self) -> Placer:
        return Placer.of(self.design, self.blocks)

    def _raked(self, curvature: Array, masses: Array) -> Array:
        """A factor for each row, which gives the sample the curvature of all the rows along every column.

        Without it the Hessian of a rare level, or of a long tail, could be many times too small.
        """
        mains = [at for at, block in enumerate(self.blocks) if len(block.sides) == 1]
        factors = np.ones(len(curvature))
        for term in _RAKING_SWEEPS * sorted(mains, key=lambda at: self.blocks[at].shape):
            rows = self.design.only(term)
            own = rows.histograms((factors * curvature)[None])
            ratios = np.divide(masses, own, np.ones(own.shape), where=own > 0)
            factors *= rows.read(ratios, np.zeros(1))[0]
        return factors

    def _differentiate(self, with_diagonal: bool) -> None:
        super()._differentiate(with_diagonal)
        self.gradient = self.design.along_bases(self._sums.histograms, self._sums.gradient[0])

    def move(self, step: Array, change: Array, slopes: Array | float = 0.0) -> float:
        theta, gradient = self.theta, self.gradient
        fall = super().move(step, change, slopes)
        self._secants.append((self.theta - theta, gradient - self.gradient))
        return fall

    def solve(
        self, residual: Array, most: int, share: float, fixed: Array | None = None
    ) -> tuple[Array, Array]:
        """The step of L-BFGS, which corrects the sample's Hessian by what the passes have shown."""
        free = np.ones(len(self.ridge), bool) if fixed is None else ~fixed
        secants = [(s, (y + self.ridge * s) * free) for s, y in self._secants if not s[:, ~free].any()]
        secants, lengths = [(s, y) for s, y in secants if np.vdot(s, y) > 0], []
        for s, y in reversed(secants):
            lengths.append(np.vdot(s, residual) / np.vdot(s, y))
            residual = residual - lengths[-1] * y
        step, _ = super().solve(residual, most, max(share, _STEP_SHARE), fixed)
        for s, y in secants:
            step += s * (lengths.pop() - np.vdot(y, step) / np.vdot(s, y))
        return step, self.design.dot(step)

    @property
    def null_loss(self) -> float:
        return float(self._sums.null_value[0])

    def closing(self, family: Family) -> Closing:
        step = intercept_step(self._sums.gradient, self._sums.hessian)
        function = partial(closing, self._point(self.theta), step, family)
        sums = mean_over(self._passes, self._placer, self.family, function)
        return sums._replace(counts=sums.counts * sums.weight)
