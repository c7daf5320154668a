"""One fold: its path on the training rows, scored on the rows that it holds out."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.route import Route
from shrinkage.path.segment import Segment, batches
from shrinkage.problem.data import Data, Sample
from shrinkage.selection.fold_moments import FoldMoments
from shrinkage.selection.folds import Fold
from shrinkage.selection.predictions import linear_predictor
from shrinkage.selection.scoring import Scoring

# Under this share of y's variance, an error from the moments has too few digits left.
_TINY_ERROR = 1e-8
# Entries of η, or of θ, scored at once.
_TILE = 1 << 20


class FoldRun:
    def __init__(
        self,
        data: Data,
        folds: list[Fold],
        number: int,
        route: Route,
        moments: FoldMoments | None,
        keep: Array,
        scoring: Scoring | None = None,
    ) -> None:
        self.scoring = scoring
        self.data, self.number, self.route, self.moments = data, number, route, moments
        self.fold = folds[number]
        self.kept = self.fold.test[keep[self.fold.test]]
        self.null_error = np.nan
        self._resting: InMemorySolver | None = None

    def score(self, lams: Array, tol: float, predictions: Array, places: Array) -> tuple[Array, Array]:
        """Goes on down the path, and returns the held-out errors and the gaps.

        The kept rows go to their `places` in `predictions`, which is (rows, lams, outputs). Between
        calls the fold holds nothing as long as the rows.
        """
        data, sample = self.data, cache(partial(self.fold.training_sample, self.data))
        training, own = self._resting, None
        if training is None:
            self._check_target(sample)
            quadratic = self.moments.training(self.number, sample) if self.moments else None
            if quadratic and self.moments and self.moments.stored and not self.scoring:
                own = self.moments.own(self.number)
            training = InMemorySolver(
                data.learnt_on(sample()) if data.relearnt else data, sample, self.route, quadratic
            )

        def errors(segment: Segment, eta: Array | None = None) -> Array:
            if own is not None:
                coefs, centre, level = self._on_shared_matrix(training, segment)
                quick = own.squared_error(coefs, centre, level)
                if quick.min() > _TINY_ERROR * training.scaling.y_scale**2:
                    return quick
            return self._errors_by_rows(training, segment, eta)

        if np.isnan(self.null_error):
            self.null_error = errors(training.intercept_only())[0]
        found, gaps, done = np.empty(predictions.shape[1]), np.empty(predictions.shape[1]), 0
        for segment in batches(training.solve(lams, tol), _TILE):
            run, eta = slice(done, done := done + len(segment.lams)), self._eta(training, segment, self.kept)
            predictions[places, run] = data.family.mean(eta).transpose(2, 0, 1)
            found[run] = errors(segment, eta if len(self.kept) == len(self.fold.test) else None)
            gaps[run] = segment.gaps
        if self.route is Route.WORKING_SET and not data.relearnt:
            training.release_rows()
            sample.cache_clear()
            self._resting = training
        return found, gaps

    def _check_target(self, sample: Callable[[], Sample]) -> None:
        family = self.data.family
        if family.quadratic or family.coupled:
            return
        y = self.data.y[0, sample().rows]
        if y.max() == 0 or (family.has_classes and y.min() == 1):
            fault = (
                "only one class" if family.has_classes else "only zeros" if family.rowwise else "no events"
            )
            raise InputError(
                f"The training rows of fold {self.number} have {fault}. "
                "Use folds that spread the rare rows, as a plain count of folds does."
            )

    def _on_shared_matrix(self, training: InMemorySolver, segment: Segment) -> tuple[Array, Array, Array]:
        """The fold's models as level + coefs·(x − centre), for x with the whole data's filled-in values."""
        scaling, columns = training.scaling, segment.columns
        raw = np.zeros((*segment.theta.shape[:2], len(scaling.scale)))
        raw[..., columns] = segment.theta * (scaling.scale[columns] * scaling.y_scale)
        level = scaling.y_centre + raw[..., -1]
        if len(training.moves):
            filled, indicators = self.data.fills.T
            extra = raw[..., filled] * training.moves
            raw[..., indicators] += extra
            level += extra @ scaling.centre[indicators]
        return raw[..., :-1], scaling.centre[:-1], level

    def _eta(self, training: InMemorySolver, segment: Segment, rows: Array) -> Array:
        scaling, data = training.scaling, self.data
        if not len(rows):
            return np.zeros((*segment.theta.shape[:2], 0))
        if training.quadratic and len(training.moves):  # Spares a refilled copy of X.
            coefs, _, level = self._on_shared_matrix(training, segment)
            design = data.matrix.design(rows, scaling.centre, np.ones(len(scaling.centre)))
            return design.dot(np.concatenate([coefs, level[..., None]], 2), np.arange(len(scaling.centre)))
        return linear_predictor(training, training.matrix, rows, segment.columns, segment.theta)

    def _errors_by_rows(self, training: InMemorySolver, segment: Segment, eta: Array | None) -> Array:
        """`eta` is that of all the held-out rows, if it is at hand. It is overwritten."""
        data, test = self.data, self.fold.test
        if self.scoring:
            return self.scoring.measure(
                data, test, self._eta(training, segment, test) if eta is None else eta
            )

        def loss(rows: Array, eta: Array | None = None) -> Array:
            eta = self._eta(training, segment, rows) if eta is None else eta
            return replace(data.loss(rows, data.weights[rows]), offset=None).evaluate(eta, False).value

        if data.family.rowwise:
            runs = threads.slices(len(test), _TILE // segment.theta[..., 0].size)
            total = sum(loss(test[run]) for run in runs) if eta is None else loss(test, eta)
        else:  # What the held-out rows add to the partial likelihood, so that their risk sets are whole.
            total = loss(np.union1d(training.sample.rows, test)) - loss(training.sample.rows)
        return data.family.error_scale * total / data.weights[test].sum()
