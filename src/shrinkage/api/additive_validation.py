"""Held-out errors of the whole additive fit: each fold chooses its own knots, pairs, smoothness and link."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from shrinkage import threads
from shrinkage.additive.fit import Job
from shrinkage.api.additive_rows import AdditiveRows, Predictor
from shrinkage.arrays import Array
from shrinkage.checks import is_whole
from shrinkage.metrics.held_out import mean_and_se, mean_error
from shrinkage.model.model import HeldOutError
from shrinkage.results import HeldOut
from shrinkage.selection.folds import Fold

# Each fold is a whole fit. So a count gives at most this many, and only enough of them to score so many rows.
_MOST_FOLDS, _ENOUGH_ROWS = 5, 3000
# The held-out rows are scored in about this many pieces, whose spread gives the standard error.
_PIECES, _FEWEST_IN_PIECE = 20, 50


class Trial(NamedTuple):
    """The error in each piece of the held-out rows, and each fold's η for its own."""

    errors: Array
    etas: list[Array]


@dataclass(frozen=True, eq=False)
class Validation:
    """Scores any way of fitting on the same folds and pieces, so that two can be compared."""

    rows: AdditiveRows

    @cached_property
    def folds(self) -> list[Fold]:
        spec = self.rows.engine.spec
        if not (is_whole(spec.cv) or spec.is_leave_one_out):
            return self.rows.folds(spec)
        count = min(spec.cv, _MOST_FOLDS) if is_whole(spec.cv) else _MOST_FOLDS
        folds = self.rows.folds(replace(spec, cv=count))[:count]  # A stream has dealt its own already.
        scored = np.cumsum([self._information(fold.test) for fold in folds])
        return folds[: np.searchsorted(scored, _ENOUGH_ROWS) + 1]

    def _information(self, rows: Array) -> int:
        """The rows that a target's error is as well known from. Rare events need more."""
        data = self.rows.job.data
        if data.family.standardizes_y or data.outputs > 1:
            return len(rows)
        events = int(np.count_nonzero(data.y[0, rows]))
        return min(len(rows), 8 * (min(events, len(rows) - events) if data.family.has_classes else events))

    @cached_property
    def _pieces(self) -> list[list[Array]]:
        """Each fold's rows in pieces, with every group whole."""
        codes, pieces = self.rows.units, []
        for fold in self.folds:
            number = max(min(_PIECES // len(self.folds), len(fold.test) // _FEWEST_IN_PIECE), 1)
            number = 1 if self.rows.engine.spec.folds_in_time else number
            units = (
                np.arange(len(fold.test))
                if codes is None
                else np.unique(codes[fold.test], return_inverse=True)[1]
            )
            pieces.append([own for k in range(number) if len(own := fold.test[units % number == k])])
        return pieces

    @cached_property
    def _weights(self) -> Array:
        return np.array([self.rows.job.data.weights[piece].sum() for own in self._pieces for piece in own])

    def of(self, fit: Callable[[Fold], Predictor]) -> Trial:
        """Fits each fold's training rows, and scores its held-out ones."""
        data, scoring, pieces = self.rows.job.data, self.rows.engine.scoring(), self._pieces

        def score(at: int) -> tuple[list[float], Array]:
            fold = self.folds[at]
            # Cox's loss sets the held-out rows among the training ones.
            if data.family.rowwise:
                needed, train = np.unique(fold.test), fold.test[:0]
            else:
                needed, train = data.everything.rows, fold.training_sample(data).rows
            eta = fit(fold)(needed) + (0 if data.offset is None else data.offset[:, needed])

            def eta_of(rows: Array) -> Array:
                return eta.take(np.searchsorted(needed, rows), 1)[None]

            def error(rows: Array) -> float:
                if scoring:
                    return scoring.measure(data, rows, eta_of(rows))[0]
                return mean_error(data, train, rows, eta_of)

            return list(map(error, pieces[at])), eta_of(fold.test)

        scores = threads.each(score, range(len(self.folds)), most=self.rows.fits_at_once)
        errors, etas = zip(*scores, strict=True)
        return Trial(np.concatenate(errors), list(etas))

    def of_additive(self, job: Job) -> Trial:
        def fit(fold: Fold) -> Predictor:
            return partial(self.rows.fit(job, fold).eta, job.sources)

        return self.of(fit)

    def mean_and_se(self, errors: Array) -> tuple[float, float]:
        mean, se = mean_and_se(errors, self._weights)
        return float(mean), float(se)

    @cached_property
    def _null_errors(self) -> Array:
        data = self.rows.job.data

        def constant(fold: Fold) -> Predictor:
            sample = fold.training_sample(data)
            intercepts = data.loss(sample.rows, sample.weights).null_intercepts()
            return lambda rows: np.repeat(intercepts[:, None], len(rows), 1)

        return self.of(constant).errors

    def error(self, trial: Trial) -> HeldOutError:
        """The trial's error, beside the intercept-only model's."""
        data, scoring, null = self.rows.job.data, self.rows.engine.scoring(), self._null_errors
        return HeldOutError(
            scoring.name if scoring else data.family.error_name,
            *self.mean_and_se(trial.errors),
            *self.mean_and_se(null),
            n_folds=len(self.folds),
            higher_is_better=bool(scoring and scoring.higher_is_better),
            gain_se=self.mean_and_se(null - trial.errors)[1],
        )

    def predictions(self, trial: Trial) -> HeldOut:
        """The held-out rows as the user has them, with their predictions."""
        data = self.rows.job.data
        rows, first = np.unique(np.concatenate([fold.test for fold in self.folds]), return_index=True)
        means = data.family.mean(np.concatenate(trial.etas, 2)[..., first])
        return self.rows.held_out(rows, means)
