"""Ridge for many classes on several weightings of the same rows at once, by L-BFGS.

The problems share each read of the rows, and one preconditioner: the first problem's Hessian, whole, by
class, or only its mean diagonal. The loss's curvature pairs do not depend on `lam`, so they are kept down
the path, and each value's first step needs no pass.

One more pass, in float64, bounds the gap that `problem.certificate` would find, for a third of its work.
Its dual point is the residual less the effect of s, the intercepts' Newton step for their gradient g₀.
That costs the loss's part of the gap at most q = g₀·s, and moves each column's gradient by at most √(q/2),
since a column has a mean square of 1 and a row's curvature is at most 1/2. With e the objective's gradient,

    gap ≤ q + [√Σ e²/(2·lam·l2) + √Σ q/(4·lam·l2)]².
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.interfaces import ColumnBlock
from shrinkage.families import along_rows
from shrinkage.problem.loss import total
from shrinkage.problem.objective import Problem, hessian
from shrinkage.solvers.policy import Preconditioner, joint_preconditioner
from shrinkage.solvers.steps import Subproblem, total_curvature

PAIRS = 8
_MOST_PASSES = 300
# Passes without a smaller gap after which rounding is the limit.
_PATIENCE = 12
# A value takes about this many passes even with a fresh preconditioner.
_FEWEST_PASSES = 3
# The squared error of each entry of a gradient from float32, with a margin.
_FLOAT32_ERROR = 1e-15
# Shares of a Hessian's diagonal that keep it invertible: one from float32, and one from float64.
_DAMPING, _ROUNDING = 1e-5, 1e-14


@dataclass(frozen=True)
class Weightings:
    """The problems. Each has its own units, and θ is (problems, classes, columns).

    Attributes:
        weights: From some problems and a run of rows to their weights. Each problem's sum to 1.
        basis: Sparse and block-diagonal: for each problem, θ·basis are coefficients of the shared design.
        l2: (problems, 1, columns), positive but for the intercept.
        usable: A mask like `l2`, of the coefficients that may be other than zero.
    """

    weights: Callable[[Array, slice], Array]
    basis: Any
    l2: Array
    usable: Array
    null_losses: Array


class _Point(NamedTuple):
    theta: Array
    losses: Array
    # Minus the loss's gradient.
    gradient: Array


def _along_columns(matrix: Any, values: Array) -> Array:
    count, classes, _ = values.shape
    product = matrix @ values.transpose(0, 2, 1).reshape(-1, classes)
    return np.ascontiguousarray(product.reshape(count, -1, classes).transpose(0, 2, 1))


def _centred(values: Array) -> Array:
    """The classes' coefficients sum to zero at the optimum, and the loss cannot see their sum."""
    return values - values.mean(1, keepdims=True)


def _inverse_intercept_hessians(pairs: Array) -> Array:
    """From Σ w·p·pᵀ. The diagonal is rebuilt from the rest, which loses no digits, and s sums to zero."""
    at = np.arange(pairs.shape[1])
    H = -pairs
    H[:, at, at] = 0
    H[:, at, at] = diagonal = -H.sum(2) * (1 + _ROUNDING) + 1e-100
    return np.linalg.inv(H + diagonal.mean(1)[:, None, None] / len(at))


class JointRidge:
    """`problem` has the shared design, and the loss and the penalty of the first weighting."""

    def __init__(self, problem: Problem, weightings: Weightings, start: Array) -> None:
        self.problem, self.own, self._transposed = problem, weightings, weightings.basis.T.tocsr()
        self.columns = np.arange(problem.design.shape[1])
        self.sub = self._subproblem(np.float32)
        self.kind, self.renewal_passes = joint_preconditioner(self.sub.block, *start.shape[:2])
        self.hessians: Array | None = None
        self.passes_wasted = 0.0
        # Steps, and the changes that they made in the loss's gradient.
        self.pairs: deque[tuple[Array, Array]] = deque(maxlen=PAIRS)
        self.point = self._at(start, np.arange(len(start)), proving=True)
        self.solved: dict[float, Array] = {}

    def _subproblem(self, dtype: Any) -> Subproblem:
        return Subproblem.of(
            self.problem, self.problem.design.take(self.columns, dtype), self.columns, np.ones(1)
        )

    @cached_property
    def _double(self) -> Subproblem:
        return self.sub if self.sub.block.dtype == np.float64 else self._subproblem(np.float64)

    def _at(self, theta: Array, live: Array, proving: bool = False) -> _Point:
        """The sums of the `live` problems, and zeros for the others. If `proving`, in float64."""
        sub = self._double if proving else self.sub
        block, loss, classes = sub.block, sub.loss, theta.shape[1]
        B = _along_columns(self._transposed, theta)[live].astype(block.dtype)
        tiles = block.tiles(len(B) * classes * (2 if proving else 1))

        def part(share: slice) -> tuple[Array, Array, Array]:
            losses, sums, pairs = (
                np.zeros(len(B)),
                np.zeros(B.shape),
                np.zeros((len(B), classes, classes * proving)),
            )
            for tile in tiles[share]:
                eta = np.ascontiguousarray(block.dot(B, tile))
                if loss.offset is not None:
                    eta += loss.offset[:, tile]
                weights, shares = (
                    self.own.weights(live, tile).astype(eta.dtype),
                    np.empty_like(eta) if proving else None,
                )
                losses += along_rows.softmax(eta, loss.y[:, tile], weights, shares=shares)
                sums += block.tdot(eta, tile)
                if shares is not None:
                    shares *= np.sqrt(weights)[:, None]
                    pairs += shares @ shares.transpose(0, 2, 1)
            return losses, sums, pairs

        runs = threads.slices(len(tiles), -(-len(tiles) // threads.PIECES))
        found = threads.each(part, runs, 4 * block.entries * len(B) * classes)
        losses, sums, (own_losses, own_sums, pairs) = (
            np.zeros(len(theta)),
            np.zeros(theta.shape),
            map(total, zip(*found, strict=True)),
        )
        losses[live], sums[live] = own_losses, own_sums
        if proving:
            self.intercept_inverses = _inverse_intercept_hessians(pairs)
        return _Point(theta, losses, _along_columns(self.own.basis, sums))

    def _gaps(self, point: _Point, lam: float) -> Array:
        """The bound, over the null loss, with the intercepts' Hessians from the last proof."""
        own = self.own
        ridge, descent = lam * own.l2, point.gradient - lam * own.l2 * point.theta
        weights = own.usable / (2 * np.where(ridge > 0, ridge, np.inf))
        step = (self.intercept_inverses @ descent[..., -1:])[..., 0]
        q = np.abs(np.vecdot(step, descent[..., -1]))
        roots = np.sqrt((descent**2 * weights).sum((1, 2))) + np.sqrt(q / 2 * weights.sum((1, 2)))
        # A longer step could make a probability negative.
        return (q + roots**2 + (np.ptp(step, axis=1) > 1) * own.null_losses) / own.null_losses

    @np.errstate(over="ignore", invalid="ignore")
    def prove(self, lam: float) -> tuple[Array, Array]:
        """Bounds on the gaps of the last solutions, and their losses, both over the null loss."""
        self.point = self._at(self.point.theta, np.arange(len(self.point.theta)), proving=True)
        return self._gaps(self.point, lam), self.point.losses / self.own.null_losses

    def _renew_hessians(self) -> None:
        sub, (_, classes, m) = self.sub, self.point.theta.shape
        curvature = sub.curvature(_along_columns(self._transposed, self.point.theta)[:1])
        if self.kind is Preconditioner.DIAGONAL:
            self.hessians = total_curvature(curvature)[0, :, None]
        elif self.kind is Preconditioner.WHOLE:
            rows, counts = sub.hessian_rows(curvature, classes * m)
            self.hessians = hessian(sub.block, curvature, sub.working_set, rows, counts)[None]
        else:
            rows, counts = sub.hessian_rows(curvature, m)
            block: ColumnBlock = sub.block if len(rows) == sub.block.shape[0] else sub.block.of_rows(rows)
            # On coefficients that sum to zero, the curvature between classes adds to each one's own.
            weights = curvature.diagonal[0][:, rows] * (counts * classes / (classes - 1))
            every = np.arange(len(rows))
            grams = threads.each(
                lambda own: block.gram(own, every), list(weights), classes * block.entries * m
            )
            self.hessians = np.array(grams)
        self.passes_wasted = 0.0

    def _inverses(self, lam: float) -> Array:
        assert self.hessians is not None
        ridge = lam * self.own.l2[0, 0]
        if self.kind is Preconditioner.DIAGONAL:
            return 1 / (self.hessians + ridge)
        H, at = self.hessians.copy(), np.arange(self.hessians.shape[1])
        H[:, at, at] += np.resize(ridge, len(at)) + _DAMPING * H[:, at, at] + 1e-300
        return np.array(threads.each(np.linalg.inv, list(H), 2 * H.size * len(at)))

    def _precondition(self, inverses: Array, values: Array) -> Array:
        if self.kind is Preconditioner.DIAGONAL:
            scaled = values * inverses
        else:
            by_block = values.reshape(len(values), len(inverses), -1).transpose(1, 0, 2)
            scaled = (by_block @ inverses).transpose(1, 0, 2).reshape(values.shape)
        return _centred(scaled)

    def _direction(self, descent: Array, ridge: Array, inverses: Array) -> Array:
        """The two-loop recursion of L-BFGS, as triangular solves. A pair without curvature is left out."""
        if not self.pairs:
            return self._precondition(inverses, descent) * self.own.usable
        count, size = len(descent), len(self.pairs)
        S, Y = (np.stack(parts, 1) for parts in zip(*self.pairs, strict=True))
        Y += ridge[:, None] * S
        S, Y = S.reshape(count, size, -1), Y.reshape(count, size, -1)
        R = np.triu(S @ Y.transpose(0, 2, 1))
        curvatures = R.diagonal(0, 1, 2).copy()
        used = curvatures > 0
        inverse = np.linalg.inv(np.where(used[:, :, None] & used[:, None], R, np.eye(size))) * used[:, None]
        first = (inverse @ (S @ descent.reshape(count, -1, 1))).transpose(0, 2, 1)
        step = self._precondition(inverses, descent - (first @ Y).reshape(descent.shape)) * self.own.usable
        second = (first * curvatures[:, None] - step.reshape(count, 1, -1) @ Y.transpose(0, 2, 1)) @ inverse
        return step + (second @ S).reshape(step.shape)

    def _start(self, lam: float, goal: float) -> None:
        """Goes to the nearest solution, in float64 if float32 cannot reach the goal."""
        theta, own = self.point.theta, self.own
        if self.solved:
            theta = self.solved[min(self.solved, key=lambda known: abs(np.log(known / lam)))]
        rounding = theta.shape[1] * _FLOAT32_ERROR * (1 / own.l2[0, 0, :-1]).sum() / lam
        needs_double = self.sub.block.dtype == np.float32 and rounding > goal * own.null_losses[0]
        if needs_double:
            self.sub = self._double
        if needs_double or theta is not self.point.theta:
            self.point = self._at(theta, np.arange(len(theta)))
        if self.hessians is None:
            self._renew_hessians()

    @np.errstate(over="ignore", invalid="ignore")  # A step too long is found to be no better, and halved.
    def solve(self, lam: float, goal: float) -> Array:
        """θ for each problem, with a gap of about `goal` times its null loss."""
        self._start(lam, goal)
        own, ridge, inverses = self.own, lam * self.own.l2, self._inverses(lam)
        noise = 10 * np.finfo(self.sub.block.dtype).eps * own.null_losses

        def objective(point: _Point) -> Array:
            return point.losses + 0.5 * (ridge * point.theta**2).sum((1, 2))

        least, idle, lengths = np.full(len(ridge), np.inf), np.zeros(len(ridge), int), np.ones(len(ridge))
        for passes in range(_MOST_PASSES):
            point = self.point
            descent = _centred(point.gradient - ridge * point.theta)
            gaps = self._gaps(point, lam)
            idle, least = (idle + 1) * ~(gaps < least), np.fmin(gaps, least)
            live = (gaps > 0.7 * goal) & (idle < _PATIENCE)
            if not live.any():
                break
            self.passes_wasted += live.mean() * (passes >= _FEWEST_PASSES)
            if passes == 1 and self.passes_wasted >= self.renewal_passes:
                self._renew_hessians()
                inverses = self._inverses(lam)
            step = self._direction(descent, ridge, inverses) * (lengths * live)[:, None, None]
            trial = self._at(point.theta + step, np.flatnonzero(live))
            better = live & (objective(trial) <= objective(point) + noise)
            lengths, taken = np.where(better, 1.0, lengths / 3), better[:, None, None]
            self.point = _Point(
                np.where(taken, trial.theta, point.theta),
                np.where(better, trial.losses, point.losses),
                np.where(taken, trial.gradient, point.gradient),
            )
            self.pairs.append((self.point.theta - point.theta, point.gradient - self.point.gradient))
        self.solved[lam] = self.point.theta
        return self.point.theta
