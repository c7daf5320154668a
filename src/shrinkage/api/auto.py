"""`model="auto"`: the linear model, unless the additive one is clearly better on the same held-out rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from scipy.special import stdtrit

from shrinkage.api.additive_model import final_model, watched_job
from shrinkage.api.additive_rows import rows_of
from shrinkage.api.additive_validation import Validation
from shrinkage.api.engine import Engine
from shrinkage.api.memory_engine import prepare
from shrinkage.columns import arrays
from shrinkage.model.model import Comparison, Model

# The additive model must win a one-sided t-test at this level, and by this share of the error.
_CONFIDENCE, _CLEAR_SHARE = 0.95, 0.003
# It is not tried on fewer rows, on more columns, or on more columns than rows.
_FEWEST_ROWS, _MOST_COLUMNS = 40, 1000
# A sparse matrix with fewer of its cells filled is counts of words, or the like.
_TEXT_DENSITY = 0.1
# Unscaled, its error may be this many times the scaled one's: for weights such as TF-IDF, whose columns share
# one unit, and for raw counts, where one long text can get a wild prediction.
_MOST_FOR_WEIGHTS, _MOST_FOR_COUNTS = 1.01, 0.95

Fitted: TypeAlias = tuple[Model, Engine]


def best_model(engine: Engine, fit_linear: Callable[[Engine], Fitted]) -> Fitted:
    linear, engine = fit_linear(engine)
    if engine.spec.device != "cpu":
        return linear, engine
    X, rows, columns = engine.given.X, engine.target.rows, len(engine.terms.starts) - 1
    if arrays.is_sparse(X) and X.nnz < _TEXT_DENSITY * X.shape[0] * columns:
        return _scaled_or_not(linear, engine, fit_linear)
    has_many_targets = len(linear.targets) > 1 and engine.data.family.rowwise
    if rows < _FEWEST_ROWS or columns > min(rows, _MOST_COLUMNS) or has_many_targets:
        return linear, engine
    return _linear_or_additive(linear, engine), engine


def _scaled_or_not(scaled: Model, engine: Engine, fit_linear: Callable[[Engine], Fitted]) -> Fitted:
    """Scaling makes a rare word as cheap as a common one, which undoes TF-IDF."""
    unscaled = fit_linear(prepare(engine.given, replace(engine.spec, standardize=False)))
    most = _MOST_FOR_WEIGHTS if (engine.given.X.tocsr().data % 1).any() else _MOST_FOR_COUNTS
    is_better = _loss(unscaled[0]) - _loss(scaled) < (most - 1) * abs(_loss(scaled))
    return unscaled if is_better else (scaled, engine)


def _linear_or_additive(linear: Model, engine: Engine) -> Model:
    """The winner, with both errors in its `comparison`."""
    source = rows_of(engine)
    validation = Validation(source)
    job = watched_job(source, len(validation.folds) + 1)
    trial, straight = validation.of_additive(job), validation.of(source.linear(linear.lam, validation.folds))
    error = validation.error(trial)
    gains = (straight.errors - trial.errors) * (-1 if error.higher_is_better else 1)
    gain, se = validation.mean_and_se(gains)
    # As shares of the errors, or one wild prediction would inflate the standard error as much as the gain.
    shares = gains / np.maximum(np.abs(straight.errors) + np.abs(trial.errors), np.finfo(float).tiny)
    share, share_se = validation.mean_and_se(shares)
    is_clear = share > stdtrit(np.isfinite(shares).sum() - 1, _CONFIDENCE) * share_se
    linear_error = validation.mean_and_se(straight.errors)[0]
    # Cox's deviance is mostly that of the risk sets' sizes, which no model changes.
    size = abs(linear_error if engine.data.family.rowwise else linear_error - error.null_mean)
    wins = is_clear and gain > _CLEAR_SHARE * size
    model = final_model(source, job, (validation, trial)) if wins else linear
    if engine.spec.progress:
        engine.spec.progress(1, 1)
    comparison = Comparison(error.name, linear_error, error.mean, se, error.higher_is_better)
    return replace(model, comparison=comparison)


def _loss(model: Model) -> float:
    error = model.held_out_error
    assert error
    return -error.mean if error.higher_is_better else error.mean
