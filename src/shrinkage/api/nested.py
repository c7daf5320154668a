"""Nested cross-validation: the whole fit, with every choice in it, repeated without each fold's rows."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from shrinkage.api.memory_engine import InMemoryEngine
from shrinkage.arrays import Array
from shrinkage.errors import DataWarning, InputError
from shrinkage.metrics.held_out import mean_and_se, mean_error
from shrinkage.model.model import HeldOutError, Model
from shrinkage.problem.data import Data
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.targets.beside import read_numbers
from shrinkage.targets.observations import Observations

# In place of leave-one-out, which would repeat the whole fit for every row.
_OUTER_FOLDS = 10


def nested_error(
    engine: InMemoryEngine, plain: HeldOutError, fit: Callable[[Observations, ModelSpec], Model]
) -> HeldOutError:
    """The held-out error of `fit` itself.

    Rows are left out by a weight of zero, which also keeps them out of a table's encoding.
    """
    data, given, spec, scoring = engine.data, engine.given, engine.spec, engine.scoring()
    folds = engine.folds(replace(spec, cv=_OUTER_FOLDS) if spec.is_leave_one_out else spec)
    ours, errors = np.flatnonzero(present := engine.rows.mask), []
    # The user's own weights alone: those of classes, trials and exposure are for each fit to apply.
    weights = (
        1.0 if given.sample_weight is None else read_numbers(given, "sample_weight", present, spec.decimal)
    )
    for number, fold in enumerate(folds):
        train = fold.training_sample(data).rows
        copies = np.bincount(ours[train if fold.train is None else fold.train], minlength=len(present))
        inner = replace(spec, nested=False, progress=None, cv=_inner_folds(spec.cv, given, ours[train]))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataWarning)  # A fold is expected to lack the rarest levels.
            try:
                model = fit(replace(given, sample_weight=np.where(present, weights * copies, 0)), inner)
            except InputError as error:
                raise InputError(f"nested=True could not fit without fold {number}. {error}") from None
            eta = model.base_predictor(given.X)[ours].T
        if len(eta) != data.outputs:
            raise InputError(f"Without fold {number} a class has no rows. Use folds that spread each class.")
        eta = eta if data.offset is None else eta + data.offset
        if scoring:
            errors.append(scoring.measure(data, fold.test, eta[None, :, fold.test])[0])
        else:
            errors.append(_error(data, eta, train, fold.test))
    mean, se = mean_and_se(np.array(errors), np.array([data.weights[fold.test].sum() for fold in folds]))
    return replace(plain, mean=float(mean), se=float(se), n_folds=len(folds), gain_se=None)


def _inner_folds(cv: Any, given: Observations, train: Array) -> Any:
    """The `cv` of an inner fit. A splitter divides the training rows afresh; other folds skip the rest."""
    if isinstance(cv, str) or not hasattr(cv, "split") or hasattr(cv, "test_fold"):
        return cv
    groups = {} if given.groups is None else {"groups": np.asarray(given.groups)[train]}
    return [(train[a], train[b]) for a, b in cv.split(train[:, None], np.asarray(given.y)[train], **groups)]


def _error(data: Data, eta: Array, train: Array, test: Array) -> float:
    return mean_error(data, train, test, lambda rows: eta.take(rows, 1)[None])
