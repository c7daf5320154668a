"""The relaxed lasso: blend·θ + (1 − blend)·(the unpenalised refit on θ's features).

Where the refit does not exist, because it would pass through the rows or split the classes, θ stays.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.path.segment import Segment
from shrinkage.path.warm_start import null_start
from shrinkage.problem.moments import Quadratic
from shrinkage.problem.objective import Problem
from shrinkage.solvers.policy import MOST_GRAM


class Refit(NamedTuple):
    """θ on the given columns, with its gap and loss over the null loss."""

    theta: Array
    gap: float
    loss: float


class Relaxer:
    """Neighbouring solutions often have the same features, and then share their refit."""

    def __init__(
        self, problem: Callable[[], Problem], quadratic: Quadratic | None, rows: int, bounded: bool
    ) -> None:
        self.problem, self.quadratic, self.rows, self.bounded = problem, quadratic, rows, bounded
        self.last: tuple[Array, Refit | None] = np.zeros(0), None
        self.separated = False

    def blend(self, segment: Segment, blends: tuple[float, ...], tol: float) -> Segment:
        """Each solution once for each blend, in that order. A gap is the larger of the two fits'."""
        segment = replace(segment, columns=segment.support(), theta=segment.on(segment.support()))
        refits, gaps, losses = segment.theta.copy(), segment.gaps.copy(), segment.losses.copy()
        squares = self._squares(segment.columns)
        for i, theta in enumerate(segment.theta):
            threads.checkpoint()
            at = np.append(np.flatnonzero(theta[:, :-1].any(0)), theta.shape[1] - 1)
            columns = segment.columns[at]
            if not np.array_equal(columns, self.last[0]):
                self.last = columns, self._refit(columns, at, theta[:, at], squares, tol)
            if refit := self.last[1]:
                refits[i][:, at], gaps[i], losses[i] = refit.theta, max(gaps[i], refit.gap), refit.loss

        shares = np.array(blends)[:, None, None]
        theta = (shares * segment.theta[:, None] + (1 - shares) * refits[:, None]).reshape(
            -1, *refits.shape[1:]
        )
        if squares:  # The loss is quadratic along the line, and least at the refit.
            losses = (losses[:, None] + np.outer(segment.losses - losses, np.square(blends))).ravel()
        else:
            problem = self.problem()
            parts = (
                problem.design.dot(theta[run], segment.columns) for run in threads.slices(len(theta), 16)
            )
            losses = (
                np.concatenate([problem.loss.evaluate(eta, False).value for eta in parts]) / problem.null_loss
            )
        return Segment(
            segment.lams.repeat(len(blends)),
            segment.columns,
            theta,
            gaps.repeat(len(blends)),
            losses,
            segment.solvers,
        )

    def _squares(self, columns: Array) -> tuple[Array, Array] | None:
        """For least squares, G and C on these columns."""
        if self.bounded:
            return None
        if self.quadratic:
            return self.quadratic.G[np.ix_(columns, columns)], np.atleast_2d(self.quadratic.c)[:, columns]
        problem = self.problem()
        if not problem.loss.family.quadratic or len(columns) > MOST_GRAM:
            return None
        block, loss = problem.design.take(columns, np.float64), problem.loss
        return block.gram(loss.weights, np.arange(block.shape[0])), block.tdot(loss.y * loss.weights)

    def _refit(
        self, columns: Array, at: Array, theta: Array, squares: tuple | None, tol: float
    ) -> Refit | None:
        if self.separated or len(columns) >= self.rows - 1 or len(columns) * len(theta) > MOST_GRAM:
            return None
        if squares:
            G, C = squares[0].take(at, 0).take(at, 1), squares[1][:, at]
            G.flat[:: len(G) + 1] += 1e-13  # Dependent columns then keep θ's split between them.
            factor, theta = (np.linalg.cholesky(G).T, False), theta.copy()
            for _ in range(2):
                gradient = C - theta @ G + 1e-13 * theta
                step = cho_solve(factor, gradient.T, check_finite=False).T
                theta += step
            return Refit(theta, abs(float((step * gradient).sum())), max(1 - float((theta * C).sum()), 0))
        try:
            refit = null_start(self.problem().unpenalised(columns), theta, tol).null
        except InputError:
            self.separated = True  # More features can only separate the classes further.
            return None
        return Refit(refit.theta[0], refit.gaps[0], refit.losses[0])
