"""A fold's quadratic model of its loss, with the rows that it fits badly taken exactly.

The model's residual is u = r − v·d, for a row's residual r and curvature v at the anchor and its move d in η.
A far row has a curvature and a constant of its own in that line, which Newton's method keeps bringing up to
date. Whatever they are, the model's gradient is the product of u with the columns, so u is a dual point.
"""

from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Array
from shrinkage.kernels import packing
from shrinkage.selection.shared_rows import SharedRows
from shrinkage.solvers.quadratic import EXACT_SLACK, solver_for

# Solves with the far rows' errors, and how many of them share a factor.
_MOST_CORRECTIONS, _PER_FACTOR = 15, 3
# An exact solve leaves a free column's gradient below this share of the gradients' unit.
_ROUNDING = 1e-11


class Sums(NamedTuple):
    """Minus the loss's gradient, and its Hessian, over some rows at `at` on the shared design."""

    at: Array
    gradient: Array
    hessian: Array


class _FarRows:
    """Some rows, each with a line in its move d for each value: u = `constants` − `slopes`·d."""

    def __init__(self, shared: SharedRows, at: Array, rows: Array, values: int) -> None:
        data = shared.solvers[0].data
        self.rows, self.block = rows, shared.design.on(rows).take(np.arange(len(at)), np.float64)
        loss = self.loss = data.loss(data.everything.rows[rows], data.everything.weights[rows])
        self.eta = self.block.dot(at[None, None]) + (0 if loss.offset is None else loss.offset)
        _, self.residual, self.curvature = loss.family.terms(loss.y, self.eta, loss.family.shape)
        self.constants, self.slopes = self.residual.repeat(values, 0), self.curvature.copy()

    def take_lines(self, fewer: "_FarRows") -> None:
        at = np.searchsorted(self.rows, fewer.rows)
        self.constants[..., at], self.slopes[..., at] = fewer.constants, fewer.slopes

    def brackets(self, moves: Array) -> Array:
        """Σ w·[loss(η + d) + u·(η + d) − dual(u)] for each value."""
        loss, family = self.loss, self.loss.family
        d = packing.unpack(self.block.dot(moves)[:, 0])[:, None]
        eta, u = self.eta + d, self.constants - self.slopes * d
        losses, residual, curvature = family.terms(loss.y, eta, family.shape)
        self._latest = d, residual, curvature
        return np.maximum(losses + u * eta - family.dual(loss.y, u, family.shape), 0)[:, 0] @ loss.weights

    def correct(self, with_slopes: bool) -> Array:
        """Puts each line through the last exact residual. Returns what that adds to the anchor's gradient."""
        d, residual, curvature = self._latest
        if with_slopes:  # The values share a Hessian, and with too little curvature a step would overshoot.
            self.slopes = curvature.max(0, keepdims=True)
        self.constants = residual + self.slopes * d
        return self.block.tdot((self.constants - self.residual) * self.loss.weights)[:, 0]

    def hessian_change(self) -> Array:
        every, weights = np.arange(len(self.rows)), self.loss.weights
        now, before = (self.block.gram(each[0, 0] * weights, every) for each in (self.slopes, self.curvature))
        return now - before


class FoldModel:
    """One fold's model, from the sums over its training rows, and its minimisers θ for some values."""

    def __init__(self, shared: SharedRows, number: int, sums: Sums, lams: Array, start: Array) -> None:
        self.shared, self.sums, self.lams = shared, sums, lams
        self.far: _FarRows | None = None
        # Whether it has given up on the far rows, and so proves nothing.
        self.lost = False
        self.basis, self.share, scaling = (
            shared.bases[number],
            shared.shares[number],
            shared.solvers[number].scaling,
        )
        self.penalty, self.theta = scaling.penalty, start * (scaling.scale > 0)
        self._transposed = self.basis.T
        self._factor(sums.hessian)
        self._solve(np.zeros((len(lams), len(sums.at))))

    def _factor(self, hessian: Array) -> None:
        self._linear = self.sums.gradient + hessian @ self.sums.at
        self.H = np.ascontiguousarray(self.basis @ (self.basis @ hessian).T) / self.share
        self._solver = solver_for(self.penalty)(self.H, self.penalty)

    def _solve(self, corrections: Array) -> None:
        self.C = (self.basis @ (self._linear + corrections).T).T[:, None] / self.share
        self.theta = self._solver.solve(self.C, self.lams, self.theta, EXACT_SLACK)
        # The steps from the anchor, as coefficients of the shared design.
        self.moves = ((self._transposed @ self.theta[:, 0].T).T - self.sums.at)[:, None]

    def own_gaps(self, null_loss: float) -> Array:
        """The model's gaps. Scaling the dual point by s costs at most 1 − s times the loss."""
        penalty, theta, lams = self.penalty, self.theta, self.lams
        gradient, free = self.C - theta @ self.H, penalty.unpenalised(lams[0], theta)
        shrink, conjugate = penalty.dual(gradient, lams, free)
        paired = (gradient * theta).sum((1, 2))
        gaps = penalty.value(theta, lams) + conjugate - shrink * paired + (1 - shrink) * 2 * null_loss
        unmet = np.abs(gradient[..., free]).max((1, 2), initial=0)
        return np.where((unmet <= _ROUNDING * penalty.unit) & (not self.lost), np.maximum(gaps, 0), np.inf)

    def far_gaps(self, rows: Array, goal: float) -> tuple[Array, bool]:
        """The gaps from these rows and the earlier ones, and whether θ moved to bring them within `goal`."""
        earlier = self.far
        rows = np.union1d(earlier.rows, rows) if earlier else np.sort(rows)
        if self.lost or not len(rows):
            return np.zeros(len(self.lams)), False
        if earlier is None or len(rows) > len(earlier.rows):
            self.far = _FarRows(self.shared, self.sums.at, rows, len(self.lams))
            if earlier:
                self.far.take_lines(earlier)
        far, solves = self.far, 0
        assert far
        # Values that share a Hessian converge slowly, and do better at anchors of their own.
        most = _MOST_CORRECTIONS if len(self.lams) == 1 else _PER_FACTOR - 1
        while not (gaps := far.brackets(self.moves) / self.share).max() <= goal:
            solves += 1
            corrections = far.correct(with_slopes := solves % _PER_FACTOR == 0)
            if solves > most or not np.isfinite(corrections).all():
                self.lost = True
                return gaps, False
            if with_slopes:
                self._factor(self.sums.hessian + far.hessian_change())
            self._solve(corrections)
        return gaps, solves > 0
