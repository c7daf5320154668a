"""`model="auto"`: the linear model, unless the additive one is clearly better on the same held-out rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from shrinkage.api.additive_model import final_model, watched_job
from shrinkage.api.additive_rows import rows_of
from shrinkage.api.additive_validation import Validation
from shrinkage.api.engine import Engine
from shrinkage.api.memory_engine import prepare
from shrinkage.columns import arrays
from shrinkage.model.model import Comparison, Model

# The additive model must win by this many standard errors, and by this share of the error.
_CLEAR_DEVIATIONS, _CLEAR_SHARE = 1.5, 0.003
# A piece's gain is wild beyond this many times the median's size.
_WILD = 3
# It is not tried on fewer rows, on more columns, or on more columns than rows.
_FEWEST_ROWS, _MOST_COLUMNS = 40, 1000
# A sparse matrix with fewer of its cells filled is counts of words, or the like.
_TEXT_DENSITY = 0.1
# Its columns share one unit, so they stay unscaled where the two errors are within this share.
_TIED = 0.01


def best_model(engine: Engine, fit_linear: Callable[[Engine], tuple[Model, Engine]]) -> tuple[Model, Engine]:
    linear, engine = fit_linear(engine)
    if engine.spec.device != "cpu":
        return linear, engine
    X, rows, columns = engine.given.X, engine.target.rows, len(engine.terms.starts) - 1
    if arrays.is_sparse(X) and X.nnz < _TEXT_DENSITY * X.shape[0] * columns:
        # Scaling makes a rare word as cheap as a common one, which undoes TF-IDF.
        unscaled = fit_linear(prepare(engine.given, replace(engine.spec, standardize=False)))
        is_no_worse = _loss(unscaled[0]) < _loss(linear) + _TIED * abs(_loss(linear))
        return unscaled if is_no_worse else (linear, engine)
    if (
        rows < _FEWEST_ROWS
        or columns > min(rows, _MOST_COLUMNS)
        or (linear.targets[1:] and engine.data.family.rowwise)
    ):
        return linear, engine

    source = rows_of(engine)
    validation = Validation(source)
    job = watched_job(source, len(validation.folds) + 1)
    trial, straight = validation.of_additive(job), validation.of(source.linear(linear.lam, validation.folds))
    error = validation.error(trial)
    gains = (straight.errors - trial.errors) * (-1 if error.higher_is_better else 1)
    gain, se = validation.mean_and_se(gains)
    # One wild prediction of the linear model would inflate the standard error as much as the gain.
    limit = _WILD * np.nanmedian(np.abs(gains))
    usual_gain, usual_se = validation.mean_and_se(gains.clip(None, limit))
    is_clear = gain > _CLEAR_DEVIATIONS * se or usual_gain > _CLEAR_DEVIATIONS * usual_se
    linear_error = validation.mean_and_se(straight.errors)[0]
    # Cox's deviance is mostly that of the risk sets' sizes, which no model changes.
    size = abs(linear_error - error.null_mean) if not engine.data.family.rowwise else abs(linear_error)
    wins = is_clear and gain > _CLEAR_SHARE * size
    model = final_model(source, job, (validation, trial)) if wins else linear
    if engine.spec.progress:
        engine.spec.progress(1, 1)
    return replace(
        model, comparison=Comparison(error.name, linear_error, error.mean, se, error.higher_is_better)
    ), engine


def _loss(model: Model) -> float:
    error = model.held_out_error
    assert error
    return -error.mean if error.higher_is_better else error.mean
