"""The order in which the iterates of a path are solved, for families that need Newton's method.

The costly passes are those with every iterate, so each iterate should start near its solution. A few
values go first, on all rows and from the null model; then the folds at those values, from there; and
then everything, from the quadratic model at the nearest of them. With sparse Hessians the values go down the
path a window at a time.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.path.segment import Segment, join
from shrinkage.problem.separation import check_curvature
from shrinkage.solvers.policy import Method
from shrinkage.streaming.batched_newton import ANCHORS, BatchedNewton, nearest
from shrinkage.streaming.first_pass import KeptRows
from shrinkage.streaming.fold_statistics import ALL_ROWS, FoldStatistics
from shrinkage.streaming.from_moments import HUGE_LAM
from shrinkage.streaming.iterates import Iterate
from shrinkage.streaming.passes import Passes
from shrinkage.streaming.sums import Request, Sums

# The first values are only starts for others, so a rough solution will do.
_ROUGH = 3e-2
# A fold starts so near its solution that more passes than this save none later.
_FOLD_PASSES = 3
# A null model's loss is the unit of every gap, so it is found to this share of itself.
_NULL_TOL = 1e-14
# Values that are solved together with sparse Hessians, of which a pass has room for only a few.
_SPARSE_WINDOW = 10


class FromPasses:
    """The `FoldSolver` for a loss that is not quadratic. `weights` has that of each fold's own rows."""

    def __init__(
        self,
        folds: list[FoldStatistics],
        newton: BatchedNewton,
        passes: Passes,
        weights: dict[int, float],
        kept: KeptRows,
    ) -> None:
        self.folds, self.newton, self.passes, self.weights = folds, newton, passes, weights
        self._derivatives: tuple[Array, Sums] | None = None
        offset_mean = float(np.average(kept.offset, weights=kept.weights))
        self.intercept_only = [_null_iterate(fold, offset_mean) for fold in folds]
        newton.run(self.intercept_only, _NULL_TOL, prove=False)
        for iterate in self.intercept_only:
            iterate.fold.null_loss = max(iterate.loss, 1e-300)
        nulls = self.intercept_only
        if any(fold.scaling.penalty.free[:-1].any() for fold in folds):
            nulls = [_with_free_features(iterate) for iterate in nulls]
            newton.run(nulls, 0.0, prove=False)
            for iterate in nulls:
                self._check_not_separated(iterate)
        self._null_gradient = nulls[0].gradient
        # For each fold, the iterates that have been solved.
        self.solved = [[iterate] for iterate in nulls]

    def null_models(self) -> list[tuple[Array, float]]:
        return [(own.theta, self._error(own.fold, own.held_out_loss)) for own in self.intercept_only]

    def null_gradient(self) -> Array:
        return self._null_gradient

    def gradient(self, theta: Array) -> Array:
        return self.folds[0].from_blocks(self._sums_at(theta).gradient[0])

    def hessian(self, theta: Array, chosen: Array, expected: bool) -> Array:
        sums = self._summed(theta, expected) if expected else self._sums_at(theta)
        return self.folds[0].hessian(sums.hessians[0, 0])[np.ix_(chosen.ravel(), chosen.ravel())]

    def _sums_at(self, theta: Array) -> Sums:
        """The gradient and the Hessian, from one pass that serves both."""
        if self._derivatives is None or not np.array_equal(theta, self._derivatives[0]):
            self._derivatives = theta, self._summed(theta, expected=False)
        return self._derivatives[1]

    def _summed(self, theta: Array, expected: bool) -> Sums:
        B = self.folds[0].to_predictor(theta)[None]
        columns = np.arange(theta.shape[1])
        request = Request(B, np.array([ALL_ROWS]), columns, expected=expected, sparse=self.newton.sparse)
        return self.passes.sums([request])[0]

    def pearson(self, theta: Array) -> Array:
        whole = self.folds[0]
        models = dict.fromkeys(self.weights, whole.to_predictor(theta)[None])
        return self.passes.totals(whole.data.family.pearson, models).sum(0)[0] / whole.weight

    def solve(self, lams: Array, tol: float) -> list[tuple[Segment, Array]]:
        """For each fold, its solutions and their held-out errors."""
        values = np.unique(lams)[::-1]
        if self.newton.sparse:
            parts = [self._solve(values[run], tol) for run in threads.slices(len(values), _SPARSE_WINDOW)]
        else:
            if len(values) * len(self.folds) > ANCHORS:
                anchors = np.unique(np.linspace(0, len(values) - 1, ANCHORS).round().astype(int))
                self._solve_anchors(values[anchors])
            parts = [self._solve(values, tol)]
        order, columns = np.searchsorted(-values, -lams), np.arange(len(self.folds[0].scaling.scale))
        found = []
        for windows in zip(*parts, strict=True):
            segments, errors = zip(*windows, strict=True)
            path = join(segments)
            path = replace(path, columns=columns, theta=path.on(columns))
            found.append((path[order], np.concatenate(errors)[order]))
        return found

    def _solve(self, values: Array, tol: float) -> list[tuple[Segment, Array]]:
        paths = [self._started(number, values) for number in range(len(self.folds))]
        self.newton.run([iterate for path in paths for iterate in path], tol)
        for known, path in zip(self.solved, paths, strict=True):
            if not self.newton.sparse:
                known[:0] = path
            elif known is self.solved[0]:  # Each holds a large Hessian, so only a window's last is kept.
                known.insert(0, path[-1])
            else:  # A fold needs only its null model and a start for its next window.
                known[:] = path[-1], known[-1]
            if values[-1] == 0:
                self._check_not_separated(path[-1])
        return list(map(self._solutions, paths))

    def polish(self, lam: float) -> Segment:
        iterates = self._started(0, np.array([lam]))
        self.newton.run(iterates, 0.0)
        if lam == 0:
            self._check_not_separated(iterates[0])
        return self._solutions(iterates)[0]

    def _solve_anchors(self, lams: Array) -> None:
        on_all_rows = self._started(0, lams)
        self.newton.run(on_all_rows, _ROUGH, prove=False)
        self.solved[0][:0] = on_all_rows
        by_fold = [[nearest(known, lam).at(lam) for lam in lams] for known in self.solved[1:]]
        for known, iterates in zip(self.solved[1:], by_fold, strict=True):
            known[:0] = iterates
            for iterate, whole in zip(iterates, on_all_rows, strict=True):
                iterate.propose(_converted(whole, iterate.fold))
                iterate.guessed = True
        self.newton.run(
            [iterate for iterates in by_fold for iterate in iterates], _ROUGH, prove=False, most=_FOLD_PASSES
        )

    def _started(self, number: int, lams: Array) -> list[Iterate]:
        iterates = [nearest(self.solved[number], lam).at(lam) for lam in lams]
        self.newton.step(iterates, 0.0, may_stop=False)
        return iterates

    def _solutions(self, iterates: list[Iterate]) -> tuple[Segment, Array]:
        fold, lams = iterates[0].fold, np.array([iterate.lam for iterate in iterates])
        theta, losses, held_out, gaps = map(
            np.array, zip(*(iterate.solution or () for iterate in iterates), strict=True)
        )
        # Only the differences between classes of a free feature mean anything.
        if fold.data.family.coupled and fold.data.bounds is None:
            theta -= theta.mean(1, keepdims=True) * np.array([iterate.free for iterate in iterates])[:, None]
        segment = Segment(
            lams, np.arange(theta.shape[2]), theta, gaps, losses / fold.null_loss, (str(Method.NEWTON),)
        )
        return segment, self._error(fold, held_out)

    def _error(self, fold: FoldStatistics, held_out_loss: Any) -> Any:
        return fold.data.family.error_scale * held_out_loss / self.weights.get(fold.held_out, np.inf)

    def _check_not_separated(self, iterate: Iterate) -> None:
        if not iterate.fold.data.family.can_separate:
            return
        null = next(null for null in self.intercept_only if null.fold is iterate.fold)
        assert null.anchor is not None
        lower, upper = iterate.fold.scaling.penalty.box
        endless = iterate.projected & (np.isinf(lower) | np.isinf(upper))
        at_null = np.tile(endless, len(iterate.theta))
        at_end = np.tile(endless[iterate.free], len(iterate.theta))
        check_curvature(
            iterate.free_hessian[np.ix_(at_end, at_end)],
            null.anchor.hessian(iterate.fold)[np.ix_(at_null, at_null)],
        )


def _null_iterate(fold: FoldStatistics, offset_mean: float) -> Iterate:
    theta = np.zeros((len(fold.y_mean), len(fold.scaling.scale)))
    if fold.data.fit_intercept:
        theta[:, -1] = fold.data.family.link(fold.y_mean) - offset_mean
    return Iterate(fold, HUGE_LAM, theta, theta, only=np.arange(theta.shape[1]) == theta.shape[1] - 1)


def _with_free_features(null: Iterate) -> Iterate:
    """From the intercept-only model, the start for the one with every unpenalised feature."""
    only = null.fold.scaling.penalty.free if null.fold.data.bounds is None else None
    return Iterate(null.fold, null.lam, null.theta, null.theta, only, anchor=null.anchor)


def _converted(iterate: Iterate, fold: FoldStatistics) -> Array:
    """An iterate's model in another sample's units, but for the small difference in filled-in values."""
    B, scale = iterate.fold.to_blocks(iterate.theta), fold.scaling.scale
    theta = iterate.theta * iterate.fold.scaling.scale / np.where(scale > 0, scale, np.inf)
    theta[:, -1] += (B - fold.to_blocks(theta))[:, -1] * scale[-1]
    return theta
