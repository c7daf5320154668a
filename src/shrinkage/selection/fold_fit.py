"""One fold: its path on the training rows, scored on the rows that it holds out."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.families import Target
from shrinkage.metrics.held_out import added_error, row_errors, total_error
from shrinkage.metrics.scoring import Scoring
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.segment import Segment, batches
from shrinkage.problem.cox_loss import CoxLoss
from shrinkage.problem.data import Data
from shrinkage.problem.moments import Moments
from shrinkage.selection.fold_moments import FoldMoments
from shrinkage.selection.folds import Fold, needed_fold_error
from shrinkage.selection.predictions import linear_predictor, unseen_levels
from shrinkage.solvers.policy import Method

# Under this share of y's variance, an error from the moments has too few digits left.
_TINY_ERROR = 1e-8
# Entries of η, or of θ, scored at once.
_TILE = 1 << 20
# Up to this many entries of η, plain NumPy scores them in less time than any other way takes to set up.
_FEW = 1 << 13


def path_of(solver: InMemorySolver, lams: Array, tol: float, known: Segment | None) -> Iterator[Segment]:
    """The `known` solutions for these values where their gaps are finite, and the solver's elsewhere."""
    if known is not None:
        proved = np.isfinite(known.gaps)
        for at in np.split(np.arange(len(lams)), np.flatnonzero(np.diff(proved)) + 1):
            yield from [known[at]] if proved[at[0]] else solver.solve(lams[at], tol)
        return
    # Ridge from moments comes all at once, so with many targets it is asked for in runs.
    many = solver.quadratic is not None and solver.data.outputs > 1 and solver.data.smooth
    size = _TILE // (solver.data.outputs * len(solver.scaling.scale)) if many else len(lams)
    for run in threads.slices(len(lams), size):
        yield from solver.solve(lams[run], tol)


class FoldFit:
    """Fits one fold's path, a stage at a time, and scores it."""

    def __init__(
        self,
        data: Data,
        whole: InMemorySolver,
        folds: list[Fold],
        number: int,
        moments: FoldMoments | None,
        keep: Array,
        scoring: Scoring | None = None,
    ) -> None:
        self.whole, self.route, self.scoring = whole, whole.route, scoring
        self.data, self.number, self.moments = data, number, moments
        self.fold = folds[number]
        self.kept = self.fold.test[keep[self.fold.test]]
        self.null_error = np.nan
        self._sample = cache(partial(self.fold.training_sample, data))
        self._paused: InMemorySolver | None = None
        # The moments of the held-out rows, where they can score a solution.
        self._own: Moments | None = None

    def solver(self) -> InMemorySolver:
        """The solver on the training rows. Only one by working sets is kept from a stage to the next."""
        if self._paused:
            return self._paused
        data, sample, moments = self.data, self._sample, self.moments
        self._check_target()
        quadratic = moments.training(self.number, sample) if moments else None
        if quadratic and moments and moments.stored and not self.scoring:
            self._own = moments.own(self.number)
        solver = InMemorySolver(
            data.learnt_on(sample()) if data.relearnt else data, sample, self.route, quadratic
        )
        if np.isnan(self.null_error):
            self.null_error = self._null_error(solver)
        if self.route is Method.WORKING_SET and not data.relearnt:
            self._paused = solver
        return solver

    def release_rows(self) -> None:
        """Frees all that is as long as the rows."""
        if self._paused:
            self._paused.release_rows()
        self._sample.cache_clear()

    def fit_and_score(
        self, lams: Array, tol: float, predictions: Array, places: Array, known: Segment | None = None
    ) -> tuple[Array, Array]:
        """Goes on down the path, and returns the held-out errors and the gaps.

        The kept rows go to their `places` in `predictions`, which is (rows, lams, outputs). Of the
        `known` solutions for these values, those with a finite gap are not solved again.
        """
        solver = self.solver()
        found, gaps, done = np.empty(predictions.shape[1]), np.empty(predictions.shape[1]), 0
        for segment in batches(path_of(solver, lams, tol, known), _TILE):
            run = slice(done, done := done + len(segment.lams))
            eta = self._eta(solver, segment, self.kept)
            predictions[places, run] = self.data.family.mean(eta).transpose(2, 0, 1)
            found[run] = self._errors(solver, segment, eta if len(self.kept) == len(self.fold.test) else None)
            gaps[run] = segment.gaps
        return found, gaps

    def _null_error(self, solver: InMemorySolver) -> float:
        data, test = self.data, self.fold.test
        if not solver.quadratic or self.scoring or data.outputs * len(test) > _FEW:
            return self._errors(solver, solver.intercept_only())[0]
        weights, eta = data.weights[test], solver.scaling.y_centre[None, :, None]
        return row_errors(data.family, data.y.take(test, 1), eta)[0] @ weights / weights.sum()

    def _errors(self, solver: InMemorySolver, segment: Segment, eta: Array | None = None) -> Array:
        data, test = self.data, self.fold.test
        if data.family.rowwise and not self.scoring and len(test) * segment.theta[..., 0].size <= _FEW:
            eta, weights = self._eta(solver, segment, test) if eta is None else eta, data.weights[test]
            return row_errors(data.family, data.y.take(test, 1), eta) @ weights / weights.sum()
        if self._own is not None:
            quick = self._own.squared_error(*self._on_shared_matrix(solver, segment))
            if quick.min() > _TINY_ERROR * solver.scaling.y_scale**2:
                return quick
        return self._errors_by_rows(solver, segment, eta)

    def _check_target(self) -> None:
        family = self.data.family
        if family.target is Target.REAL or family.coupled:
            return
        y = self.data.y[0, self._sample().rows]
        if y.max() == 0 or (family.has_classes and y.min() == 1):
            raise needed_fold_error(family, self.number)

    def _on_shared_matrix(self, solver: InMemorySolver, segment: Segment) -> tuple[Array, Array, Array]:
        """The fold's models as level + coefs·(x − centre), for x with the whole data's filled-in values."""
        scaling, columns = solver.scaling, segment.columns
        raw = np.zeros((*segment.theta.shape[:2], len(scaling.scale)))
        raw[..., columns] = segment.theta * (scaling.scale[columns] * scaling.y_scale)
        level = scaling.y_centre + raw[..., -1]
        for category in unseen_levels(self.data.rules, scaling):
            effect = category.average_effect(scaling, columns, segment.theta) * scaling.y_scale
            raw[..., category.unseen] = effect[..., None]
        if len(solver.moves):
            filled, indicators = self.data.fills.T
            extra = raw[..., filled] * solver.moves
            raw[..., indicators] += extra
            level += extra @ scaling.centre[indicators]
        return raw[..., :-1], scaling.centre[:-1], level

    def _eta(self, solver: InMemorySolver, segment: Segment, rows: Array) -> Array:
        scaling, data = solver.scaling, self.data
        if not len(rows):
            return np.zeros((*segment.theta.shape[:2], 0))
        if solver.quadratic and len(solver.moves):  # Spares a refilled copy of X.
            coefs, _, level = self._on_shared_matrix(solver, segment)
            design = data.matrix.design(rows, scaling.centre, np.ones(len(scaling.centre)))
            return design.dot(np.concatenate([coefs, level[..., None]], 2), np.arange(len(scaling.centre)))
        return linear_predictor(solver, solver.matrix, rows, segment.columns, segment.theta)

    def _errors_by_rows(self, solver: InMemorySolver, segment: Segment, eta: Array | None) -> Array:
        """Each solution's held-out error. A given `eta` is of all the held-out rows, and is overwritten."""
        data, test = self.data, self.fold.test
        if self.scoring:
            return self.scoring.measure(data, test, self._eta(solver, segment, test) if eta is None else eta)

        if not data.family.rowwise:
            total = self._added_errors(solver, segment)
        elif eta is not None:
            total = total_error(data, test, eta)
        else:
            tiles = (test[run] for run in threads.slices(len(test), _TILE // segment.theta[..., 0].size))
            total = np.sum([total_error(data, rows, self._eta(solver, segment, rows)) for rows in tiles], 0)
        return total / data.weights[test].sum()

    def _added_errors(self, solver: InMemorySolver, segment: Segment) -> Array:
        """What the held-out rows add to the training rows' partial likelihood."""
        data, train = self.data, solver.sample.rows
        runs = threads.slices(len(segment.lams), _TILE // len(data.weights))
        etas = [partial(self._eta, solver, segment[run]) for run in runs]
        if self.fold.train is not None:
            return added_error(data, train, self.fold.test, *etas)
        # The fit on all rows has their risk sets, and the segment has the training rows' loss.
        loss = self.whole.problem.loss
        assert isinstance(loss, CoxLoss)
        on_all = np.concatenate([loss.sets.loss(eta_of(data.everything.rows)[:, 0]) for eta_of in etas])
        on_train = segment.losses * solver.null_loss
        return data.family.error_scale * (on_all * data.weights.sum() - on_train * data.weights[train].sum())
