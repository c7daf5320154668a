"""Newton steps by coordinate descent, with each `lam` in a lane of its own and its own curvature.

For supports too large for a Gram matrix to pay, where `sparse_newton` does not apply.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.kernels import packing, rowwise
from shrinkage.kernels import sweep as kernel
from shrinkage.solvers.steps import Stepper, Subproblem, total_curvature

# Sweeps in one step. A model that needs more is ill-conditioned, and better left to exact steps.
# Classes get a tenth: their sweeps cost more, have no momentum, and a fresh model helps them sooner.
_MOST_SWEEPS = 600
# Momentum starts once this many sweeps have left this share of the error. Any sooner it only slows them.
_WATCHED, _CRAWL = 20, 0.5
# Far from the optimum, a row with the wrong class has a gradient but hardly any curvature, and a rare
# word would leap to fix it. Its curvature is then kept above this share of its residual.
_WRONG_ROW_CURVATURE, _FAR = 0.3, 2e-3


def _zeros(count: int, rows: int, dtype: Any) -> Array:
    """Storage as the kernel takes it: (rows, 16), or (rows,) for one problem."""
    return np.zeros(rows, dtype) if count == 1 else packing.rows_of_lanes(rows, dtype)


def _storage(values: Array, dtype: Any) -> Array:
    storage = _zeros(len(values), values.shape[1], dtype)
    packing.copy(values.astype(dtype, copy=False), np.atleast_2d(storage.T)[: len(values)])
    return storage


@dataclass
class _Output:
    """The sweep kernel's arguments for one output, in lane storage."""

    visit: Array
    model: tuple[Array, ...]
    theta: Array
    u: Array
    state: Array
    intercept_gradient: Array
    intercept_step: Array


class CoordinateSteps(Stepper):
    def __init__(self, sub: Subproblem, careful: bool) -> None:
        self.sub, self.dtype = sub, sub.block.dtype
        self.columns, self.centre = sub.block.stored_columns()
        self.penalty = [
            part.astype(self.dtype) for part in (sub.penalty.l1, sub.penalty.l2, *sub.penalty.box)
        ]

    def _output(self, k: int, lams: Array, theta: Array, gradient: Array, v: Array) -> _Output:
        m, count, dtype = self.sub.block.shape[1], len(lams), self.dtype
        sums, squares, state = (_zeros(count, rows, dtype) for rows in (m, m, 4))
        totals = rowwise.totals(v)
        if count > 1:
            state[kernel.INVERSE_TOTAL, :count], state[kernel.LAM, :count] = self.sub.intercept / totals, lams
        else:
            state[kernel.INVERSE_TOTAL], state[kernel.LAM] = self.sub.intercept / totals[0], lams[0]
        # Least squares has the same curvature in every lane, and then reads half as much memory.
        v = _storage(v[:1] if self.sub.loss.family.quadratic else v, dtype)
        kernel.weighted_sums(tuple(self.columns), v, state, sums, squares)
        raw_gradient = gradient + gradient[:, -1:] * self.centre
        model = v, _storage(raw_gradient, dtype), sums, squares, *self.penalty
        visit = np.flatnonzero(self.sub.working_set[k, :-1])
        intercept_gradient = _storage(gradient[:, -1:], dtype)[0]
        state[kernel.SHIFT] = intercept_gradient * state[kernel.INVERSE_TOTAL]
        u = _zeros(count, len(v), dtype)
        return _Output(visit, model, _storage(theta, dtype), u, state, intercept_gradient, 0 * state[0])

    def step(self, lanes: Array, theta: Array, gradient: Array, reduction: Array) -> Array:
        sub, count = self.sub, len(lanes)
        curvature = sub.curvature(theta)
        if curvature.shares is not None:
            floor = (reduction < _FAR)[:, None, None] * (_WRONG_ROW_CURVATURE * sub.loss.y * sub.loss.weights)
            np.maximum(curvature.diagonal, floor * (1 - curvature.shares), out=curvature.diagonal)
        outputs = [
            self._output(k, sub.lams[lanes], theta[:, k], gradient[:, k], curvature.diagonal[:, k])
            for k in range(theta.shape[1])
        ]
        coupling = None if curvature.shares is None else _Coupling(curvature.shares, curvature.weights)
        reduction = sub.attainable(reduction)
        enough, earlier = None, np.inf
        momentum: list[_Momentum] = []
        for number in range(_MOST_SWEEPS // (10 if coupling else 1)):
            threads.checkpoint()
            moved = 0.0
            for each in momentum:
                each.advance()
            for k, output in enumerate(outputs):
                if coupling:
                    coupling.begin(k, output, number == 0)
                kernel.sweep(
                    tuple(self.columns), output.visit, output.model, output.theta, output.u, output.state
                )
                if coupling:
                    coupling.end(k, output)
                moved = np.maximum(moved, np.atleast_1d(output.state[kernel.MOVED])[:count])
            if enough is None:
                rounding = (
                    4
                    * np.finfo(self.dtype).eps
                    * total_curvature(curvature).max(1)
                    * np.abs(theta).max((1, 2))
                )
                enough = np.maximum(moved * reduction, rounding)
            if (moved <= enough).all():
                break
            if number % _WATCHED == 0 and not (momentum or coupling):
                left, before = (moved / enough).max(), earlier
                if (earlier := left) > _CRAWL * before:
                    if (moved <= np.maximum(enough, 100 * rounding)).all():  # Long sums round worse than θ.
                        break
                    momentum = [_Momentum(output) for output in outputs]
        else:
            self.gave_up = True

        out = np.stack(
            [packing.unpack(np.atleast_2d(output.theta.T)[:count]) for output in outputs], 1
        ).astype(np.float64)
        for k, output in enumerate(outputs):
            shift = np.atleast_1d(output.intercept_step + output.state[kernel.SHIFT])[:count]
            out[:, k, -1] = theta[:, k, -1] + shift + (out[:, k, :-1] - theta[:, k, :-1]) @ self.centre[:-1]
        return sub.onto_bounds(out)


class _Momentum:
    """Nesterov's extrapolation, which crosses the flat valleys between nearly equal columns.

    It is stable only for a symmetric iteration, so the sweeps go forward and back in turn.
    """

    def __init__(self, output: _Output) -> None:
        self.output, self.sweeps = output, 0
        self.before: list[Array] = []
        self.ahead, self.run = output.theta, np.zeros(output.theta.shape[1:])

    def advance(self) -> None:
        output, self.sweeps = self.output, self.sweeps + 1
        output.visit = output.visit[::-1].copy()
        if self.sweeps % 2 == 0:
            return
        parts = output.theta, output.u, output.state[kernel.SHIFT : kernel.SHIFT + 1]
        now = [part.copy() for part in parts]
        if self.before:
            # Momentum restarts where the sweeps moved against it.
            onward = np.einsum("j...,j...->...", now[0] - self.ahead, now[0] - self.before[0]) > 0
            self.run = (self.run + 1) * onward
            share = (self.run / (self.run + 3)).astype(output.u.dtype)
            for part, earlier in zip(parts, self.before, strict=True):
                part += share * (part - earlier)
        self.before, self.ahead = now, output.theta.copy()


class _Coupling:
    """Classes compete: a step in one class's η changes every other's gradient, through Σ_k μ_k·Δη_k."""

    def __init__(self, shares: Array, weights: Array) -> None:
        count, outputs, n = shares.shape
        mean_step, before = _zeros(count, n, shares.dtype), _zeros(count, n, shares.dtype)
        self.parts = [
            (_storage(shares[:, k], shares.dtype), _zeros(count, n, shares.dtype), mean_step, weights, before)
            for k in range(outputs)
        ]
        self.total = _zeros(count, 2, shares.dtype)

    def begin(self, k: int, output: _Output, first: bool) -> None:
        state = output.state
        kernel.before_class(self.parts[k], output.model[0], output.u, self.total)
        if not first:
            output.intercept_step += state[kernel.SHIFT]
        state[kernel.SHIFT] = (output.intercept_gradient - self.total[0]) * state[kernel.INVERSE_TOTAL]

    def end(self, k: int, output: _Output) -> None:
        kernel.after_class(self.parts[k], output.model[0], output.u, output.state)
