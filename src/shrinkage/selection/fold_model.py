"""A fold's quadratic model of its loss, with the rows that it fits badly taken exactly.

The model's residual is u = r − v·d, for a row's residual r and curvature v at the anchor and its move d in η.
A far row has a curvature and a constant of its own in that line, which Newton's method keeps bringing up to
date. Whatever they are, the model's gradient is the product of u with the columns, so u is a dual point.
"""

from itertools import count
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
# With no more columns than this, a dense basis multiplies in less time than a sparse one takes to be called.
_MOST_DENSE = 128


class Sums(NamedTuple):
    """Minus the loss's gradient, and its Hessian, over some rows at `at` on the shared design."""

    at: Array
    gradient: Array
    hessian: Array


class _FarRows:
    """Some rows, each with a line in its move d for each value: u = `constants` − `slopes`·d."""

    def __init__(self, shared: SharedRows, rows: Array) -> None:
        data, columns = shared.solvers[0].data, np.arange(shared.design.shape[1])
        self.rows, self.block = rows, shared.design.on(rows).take(columns, np.float64)
        self.loss = data.loss(data.everything.rows[rows], data.everything.weights[rows])

    def start_at(self, at: Array, values: int) -> None:
        """Gives each row the line that the anchor's sums have for it."""
        loss = self.loss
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
        change = (self.slopes - self.curvature)[0, 0] * self.loss.weights
        risen, fallen = np.flatnonzero(change > 0), np.flatnonzero(change < 0)
        return self.block.gram(change[risen], risen) - self.block.gram(-change[fallen], fallen)


class FoldModel:
    """One fold's model at one anchor after another, and its minimisers θ for some values.

    The rows that were far at one anchor mostly are at the next, so it keeps them.
    """

    def __init__(self, shared: SharedRows, number: int) -> None:
        self.shared, self.share, scaling = shared, shared.shares[number], shared.solvers[number].scaling
        self.penalty, self.usable = scaling.penalty, scaling.scale > 0
        basis = shared.bases[number]
        self.basis = basis.toarray() if len(self.usable) <= _MOST_DENSE else basis
        self._transposed = self.basis.T
        self.far: _FarRows | None = None
        self.lams = np.zeros(0)
        # Whether it has given up on the far rows, and so proves nothing; and whether they have moved θ.
        self.lost = self.corrected = False

    def start(self, sums: Sums, lams: Array, theta: Array) -> None:
        """Minimises the model of these sums. At the same anchor a lone value goes on from the last one's."""
        goes_on = len(lams) == len(self.lams) == 1 and sums is self.sums and not self.lost
        self.lams = lams
        if not goes_on:
            self.sums: Sums = sums
            self.theta, self._corrections = theta * self.usable, np.zeros((len(lams), len(sums.at)))
            self.lost = self.corrected = self._has_lines = False
            self._factor(sums.hessian)
        self._solve()

    def _factor(self, hessian: Array) -> None:
        self._linear = self.sums.gradient + hessian @ self.sums.at
        self.H = np.ascontiguousarray(self.basis @ (self.basis @ hessian).T) / self.share
        self._solver = solver_for(self.penalty)(self.H, self.penalty)

    def _solve(self) -> None:
        self._far_gaps: Array | None = None
        self.C = (self.basis @ (self._linear + self._corrections).T).T[:, None] / self.share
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

    def _include(self, rows: Array) -> None:
        """Makes these rows far too, and gives every far row a line."""
        earlier = self.far
        new = rows if earlier is None else rows[~np.isin(rows, earlier.rows, assume_unique=True)]
        if len(new):
            self.far = _FarRows(self.shared, np.sort(np.append(earlier.rows, new) if earlier else new))
        if self.far and (len(new) or not self._has_lines):
            self.far.start_at(self.sums.at, len(self.lams))
            if earlier and self._has_lines:
                self.far.take_lines(earlier)
            self._has_lines, self._far_gaps = True, None

    def far_gaps(self, rows: Array, goal: float) -> tuple[Array, bool]:
        """The gaps from these rows and the earlier ones, and whether θ moved to bring them within `goal`."""
        if not self.lost:
            self._include(rows)
        if (far := self.far) is None:
            return np.zeros(len(self.lams)), False
        # Values that share a Hessian converge slowly, and do better one at a time.
        most = _MOST_CORRECTIONS if len(self.lams) == 1 else _PER_FACTOR - 1
        for solves in count():
            if self._far_gaps is None:
                self._far_gaps = far.brackets(self.moves) / self.share
            if self._far_gaps.max() <= goal:
                return self._far_gaps, solves > 0
            self._corrections = far.correct(with_slopes := (solves + 1) % _PER_FACTOR == 0)
            if solves == most or not np.isfinite(self._corrections).all():
                break
            if with_slopes:
                self._factor(self.sums.hessian + far.hessian_change())
            self._solve()
            self.corrected = True
        self.lost, self.far = True, None
        return np.zeros(len(self.lams)), False
