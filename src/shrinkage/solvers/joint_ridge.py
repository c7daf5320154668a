"""Ridge for many classes on several weightings of the same rows at once, by L-BFGS.

The problems share each read of the rows, and one preconditioner: the first problem's Hessian, whole, by
class, or only its mean diagonal. Each value's first curvature pair is the move between the last two
solutions, so its first step follows the path and needs no pass.

The pass that should be the last is in float64, and bounds the gap that `problem.certificate` would find.
Its dual point is the residual less the effect of s, the intercepts' Newton step for their gradient g₀.
That costs the loss's part of the gap at most q = g₀·s, and moves each column's gradient by at most √(q/2),
since a column has a mean square of 1 and a row's curvature is at most 1/2. With e the objective's gradient,

    gap ≤ q + [√Σ e²/(2·lam·l2) + √Σ q/(4·lam·l2)]².
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.interfaces import ColumnBlock
from shrinkage.families import along_rows
from shrinkage.problem.objective import Problem, hessian
from shrinkage.solvers.policy import Preconditioner, joint_preconditioner
from shrinkage.solvers.steps import Subproblem, total_curvature

PAIRS = 8
_MOST_PASSES = 300
# Passes without progress after which rounding is the limit. A gap progresses if it falls by this factor.
_PATIENCE, _PROGRESS = {np.float32: 6, np.float64: 12}, 0.8
# A value takes about this many passes even with a fresh preconditioner.
_FEWEST_PASSES = 3
# Shares of the diagonal that keep a Hessian invertible: the preconditioner's, by type, and the intercepts'.
_DAMPING, _ROUNDING = {np.float32: 1e-5, np.float64: 1e-11}, 1e-14
# A gap from float32 must be within this share of the goal, so that its proof is unlikely to fail.
_MARGIN = 0.7
# A first step cuts the gap by less, by about this factor, than it did at the value before.
_SLOWING = 100.0


@dataclass(frozen=True)
class Weightings:
    """The problems. Each has its own units, and θ is (problems, classes, columns).

    Attributes:
        weights: From some problems, a run of rows and a type to the weights. Each problem's sum to 1.
        basis: Sparse and block-diagonal: for each problem, θ·basis are coefficients of the shared design.
        l2: (problems, 1, columns), positive but for the intercept.
        usable: A mask like `l2`, of the coefficients that may be other than zero.
    """

    weights: Callable[[Array, slice, Any], Array]
    basis: Any
    l2: Array
    usable: Array
    null_losses: Array


class _Point(NamedTuple):
    """Each problem's θ, its loss, and minus the loss's gradient."""

    theta: Array
    losses: Array
    gradient: Array
    # Whether those come from float64, and the inverse of the intercepts' Hessian from the last pass that did.
    proved: Array
    intercept_inverses: Array

    def kept(self) -> tuple[Array, Array, Array]:
        """Enough to start from it later."""
        return self.theta, self.losses, self.gradient.astype(np.float32)

    def updated(self, which: Array, other: "_Point") -> "_Point":
        """With the other's values for the problems in the mask."""
        if which.all():
            return other
        pairs = zip(self, other, strict=True)
        return _Point(*(np.where(which.reshape(-1, *[1] * (old.ndim - 1)), new, old) for old, new in pairs))


class _Pair(NamedTuple):
    """A step, the change that it made in the objective's gradient, and 1 over their product, or else 0."""

    step: Array
    change: Array
    inverse: Array

    @classmethod
    def between(cls, old: _Point, new: _Point, ridge: Array) -> "_Pair":
        step = new.theta - old.theta
        change = old.gradient - new.gradient + ridge * step
        curvature = _dot(step, change)
        return cls(step, change, 1 / np.where(curvature > 0, curvature, np.inf))


class _Progress:
    """How each problem's steps at one value have gone, and so how long its next should be."""

    def __init__(self, problems: int) -> None:
        self.gaps, self.least = np.full((2, problems), np.inf)
        self.lengths, self.falls, self.idle = np.ones(problems), np.zeros(problems), np.zeros(problems, int)

    def record(self, falls: Array, live: Array) -> None:
        """Takes note of how far the `live` objectives fell, which is −∞ for a step that was refused."""
        self.falls, self.idle = falls, self.idle + live
        self.lengths = np.where(falls > -np.inf, 1.0, self.lengths / 3)

    def idle_passes(self, gaps: Array, goal: float) -> Array:
        """The passes since each gap or objective last fell by much. A gap rises while its objective falls."""
        progressed = (gaps < _PROGRESS * self.least) | (self.falls > goal)
        self.gaps, self.least = gaps, np.where(progressed, gaps, self.least)
        self.idle[progressed] = 0
        return self.idle


def _dot(a: Array, b: Array) -> Array:
    return np.vecdot(a.reshape(len(a), -1), b.reshape(len(b), -1))[:, None, None]


def _along_columns(matrix: Any, values: Array) -> Array:
    problems, classes, _ = values.shape
    product = matrix @ values.transpose(0, 2, 1).reshape(-1, classes)
    return np.ascontiguousarray(product.reshape(problems, -1, classes).transpose(0, 2, 1))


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
        every, inverses = np.ones(len(start), bool), np.zeros((*start.shape[:2], start.shape[1]))
        self.point = _Point(start, np.zeros(len(start)), 0 * start, ~every, inverses)
        self.point = self._at(start, every, proving=True)
        # The solutions, with the null model's for an infinite value.
        self.solved = {np.inf: self.point.kept()}
        # By how much the last value's first step cut each gap.
        self.first_cut = np.zeros(len(start))

    def _subproblem(self, dtype: Any) -> Subproblem:
        return Subproblem.of(
            self.problem, self.problem.design.take(self.columns, dtype), self.columns, np.ones(1)
        )

    @cached_property
    def _double(self) -> Subproblem:
        return self.sub if self.sub.block.dtype == np.float64 else self._subproblem(np.float64)

    def _at(self, theta: Array, which: Array, proving: bool = False) -> _Point:
        """The present point, with the problems in the mask moved to θ. If `proving`, in float64."""
        sub, live = self._double if proving else self.sub, np.flatnonzero(which)
        block, loss, classes = sub.block, sub.loss, theta.shape[1]
        B = _along_columns(self._transposed, theta)[live].astype(block.dtype)

        def sums(tile: slice) -> tuple[Array, Array, Array]:
            eta, weights = np.ascontiguousarray(block.dot(B, tile)), self.own.weights(live, tile, block.dtype)
            if loss.offset is not None:
                eta += loss.offset[:, tile]
            shares = np.empty_like(eta) if proving else eta[:, :0]
            losses = along_rows.softmax(eta, loss.y[:, tile], weights, shares=shares if proving else None)
            if proving:
                shares *= np.sqrt(weights)[:, None]
            return losses, block.tdot(eta, tile), shares @ shares.swapaxes(1, 2)

        tiles = block.tiles(len(B) * classes)
        if len(tiles) > 1 and len(tiles) % 2:  # Or one of two threads would wait for the other.
            tiles = threads.slices(block.shape[0], -(-block.shape[0] // (len(tiles) - 1)))
        losses, gradient, pairs = threads.add_up(sums, tiles, 4 * block.entries * len(B) * classes)
        shared = np.zeros(theta.shape)
        all_losses, inverses = self.point.losses.copy(), self.point.intercept_inverses
        all_losses[live], shared[live] = losses, gradient
        if proving:
            inverses = inverses.copy()
            inverses[live] = _inverse_intercept_hessians(pairs)
        gradient, proved = _along_columns(self.own.basis, shared), np.full(len(theta), proving)
        return self.point.updated(which, _Point(theta, all_losses, gradient, proved, inverses))

    def _gaps(self, descent: Array, ridge: Array) -> Array:
        """The bound, over the null loss, from minus the objective's gradient."""
        own, weights = self.own, self.own.usable / (2 * np.where(ridge > 0, ridge, np.inf))
        step = (self.point.intercept_inverses @ descent[..., -1:])[..., 0]
        q = np.abs(np.vecdot(step, descent[..., -1]))
        main = _dot(descent * weights, descent).ravel()
        bound = q + (np.sqrt(main) + np.sqrt(q / 2 * weights.sum((1, 2)))) ** 2
        # A longer step could make a probability negative.
        return bound / own.null_losses + (np.ptp(step, axis=1) > 1)

    def _hessians(self) -> Array:
        """The first problem's, or the parts of it that the preconditioner has."""
        sub, (_, classes, m) = self.sub, self.point.theta.shape
        curvature = sub.curvature(_along_columns(self._transposed, self.point.theta)[:1])
        if self.kind is Preconditioner.DIAGONAL:
            return total_curvature(curvature)[0, :, None]
        if self.kind is Preconditioner.WHOLE:
            rows, counts = sub.hessian_rows(curvature, classes * m)
            return hessian(sub.block, curvature, sub.working_set, rows, counts)[None]
        rows, counts = sub.hessian_rows(curvature, m)
        block: ColumnBlock = sub.block if len(rows) == sub.block.shape[0] else sub.block.of_rows(rows)
        # On coefficients that sum to zero, the curvature between classes adds to each one's own.
        weights = curvature.diagonal[0][:, rows] * (counts * classes / (classes - 1))
        gram = partial(block.gram, rows=np.arange(len(rows)))
        return np.array(threads.each(gram, list(weights), classes * block.entries * m))

    def _inverses(self, lam: float) -> Array:
        """The preconditioner for this value, from fresh Hessians if the last have been dropped."""
        if self.hessians is None:
            self.hessians, self.passes_wasted = self._hessians(), 0.0
        ridge = lam * self.own.l2[0, 0]
        if self.kind is Preconditioner.DIAGONAL:
            return 1 / (self.hessians + ridge)
        H, at = self.hessians.copy(), np.arange(self.hessians.shape[1])
        H[:, at, at] *= 1 + _DAMPING[self.sub.block.dtype.type]
        H[:, at, at] += np.resize(ridge, len(at)) + 1e-300
        return np.array(threads.each(np.linalg.inv, list(H), 2 * H.size * len(at)))

    def _precondition(self, inverses: Array, values: Array) -> Array:
        if self.kind is Preconditioner.DIAGONAL:
            scaled = values * inverses
        else:
            by_block = values.reshape(len(values), len(inverses), -1).transpose(1, 0, 2)
            scaled = (by_block @ inverses).transpose(1, 0, 2).reshape(values.shape)
        return _centred(scaled)

    def _direction(self, descent: Array, pairs: deque[_Pair], inverses: Array) -> Array:
        """The two-loop recursion of L-BFGS."""
        rest, lengths = _centred(descent), []
        for pair in reversed(pairs):
            lengths.append(pair.inverse * _dot(pair.step, rest))
            rest -= lengths[-1] * pair.change
        direction = self._precondition(inverses, rest) * self.own.usable
        for pair, length in zip(pairs, reversed(lengths), strict=True):
            direction += (length - pair.inverse * _dot(pair.change, direction)) * pair.step
        return direction

    def _start(self, lam: float) -> deque[_Pair]:
        """Goes to the nearest solution. Returns the pair that it makes with the next, if there is one."""
        nearest = sorted(self.solved, key=lambda known: abs(np.log(known / lam)))
        unproved, inverses = np.zeros(len(self.own.l2), bool), self.point.intercept_inverses
        self.point, *others = (_Point(*self.solved[known], unproved, inverses) for known in nearest[:2])
        return deque((_Pair.between(other, self.point, lam * self.own.l2) for other in others), PAIRS)

    def _step(self, step: Array, live: Array, ridge: Array, proving: bool) -> Array:
        """Takes each `live` step that raises no objective. Returns their falls, over the null loss."""
        point = self.point
        trial = self._at(point.theta + step, live | (proving & ~point.proved), proving)
        falls = point.losses - trial.losses - _dot(ridge * step, point.theta + step / 2).ravel()
        falls = np.where(live, falls / self.own.null_losses, 0)
        falls[~(falls >= -10 * np.finfo(self.sub.block.dtype).eps)] = -np.inf
        self.point = point.updated(falls > -np.inf, trial)
        return falls

    def replace_solutions(self, lam: float, theta: Array) -> None:
        """Goes on from these solutions for the last value, which another solver has improved."""
        if (changed := (theta != self.point.theta).any((1, 2))).any():
            self.point = self._at(theta, changed, proving=True)
            self.solved[lam], self.hessians = self.point.kept(), None

    # A step too long may overflow. It is then found to be no better, and shortened.
    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def solve(self, lam: float, goal: float) -> tuple[Array, Array, Array]:
        """Each problem's θ, a bound on its gap, and its loss. Those and `goal` are over the null loss."""
        own, ridge, pairs = self.own, lam * self.own.l2, self._start(lam)
        inverses, progress = self._inverses(lam), _Progress(len(ridge))
        for passes in count():
            point = self.point
            descent = point.gradient - ridge * point.theta
            gaps = self._gaps(descent, ridge)
            if passes == 1:
                self.first_cut = gaps / progress.gaps
            cut = gaps / progress.gaps if passes else _SLOWING * self.first_cut
            unfinished = ~(gaps <= goal * np.where(point.proved, 1, _MARGIN))
            stalled = unfinished & (progress.idle_passes(gaps, goal) >= _PATIENCE[self.sub.block.dtype.type])
            if stalled.any() and self.sub is not self._double:
                self.sub, self.hessians, stalled = self._double, None, stalled & False
                inverses = self._inverses(lam)
                pairs.clear()
            live = unfinished & ~stalled
            if passes == _MOST_PASSES or (point.proved & ~live).all():
                break
            self.passes_wasted += live.mean() * (passes >= _FEWEST_PASSES)
            if passes == 1 and self.passes_wasted >= self.renewal_passes:
                self.hessians = None
                inverses = self._inverses(lam)
            step = self._direction(descent, pairs, inverses) * (progress.lengths * live)[:, None, None]
            should_finish = bool((gaps * cut <= goal)[live].all())
            progress.record(self._step(step, live, ridge, proving=should_finish), live)
            pairs.append(_Pair.between(point, self.point, ridge))
        self.solved[lam] = point.kept()
        return point.theta, np.where(point.proved, gaps, np.inf), point.losses / own.null_losses
