"""Nested cross-validation: the whole fit, with every choice in it, repeated without each fold's rows."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from shrinkage.api.inputs import Prepared
from shrinkage.api.scorers import read_scoring
from shrinkage.api.splits import make_folds
from shrinkage.arrays import Array
from shrinkage.columns import arrays
from shrinkage.errors import DataWarning, InputError
from shrinkage.model.model import HeldOutError, Model
from shrinkage.problem.data import Data
from shrinkage.selection.validator import mean_and_se
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.targets.rows import Observations, read_rows


def nested_error(
    prepared: Prepared,
    options: ModelSpec,
    plain: HeldOutError,
    fit: Callable[[Observations, ModelSpec], Model],
) -> HeldOutError:
    """Rows are left out by a weight of zero, which also keeps them out of a table's encoding."""
    data, given, rows = prepared.data, prepared.given, prepared.rows
    outer = replace(options, cv=10) if isinstance(options.cv, str) and options.cv == "loo" else options
    folds, scoring = make_folds(prepared, outer) or [], read_scoring(prepared, options)
    n = len(rows.y) if rows.present is None else len(rows.present)
    ours, errors = rows.original(np.arange(len(rows.y))), []
    X = given.X if arrays.is_table(given.X) else arrays.as_features(given.X)
    # Class weights are for each fit to apply, and trials too.
    bare = read_rows(replace(given, X=X, trials=None), prepared.codes is not None, False, options.decimal)
    weights = np.bincount(bare.original(np.arange(len(bare.y))), bare.weights, n)
    offset = None if rows.offset is None else np.bincount(ours, rows.offset, n)
    for number, fold in enumerate(folds):
        train = fold.training_sample(data).rows
        copies = np.bincount(ours[train if fold.train is None else fold.train], minlength=n)
        inner = replace(options, nested=False, progress=None, cv=_inner_folds(options.cv, given, ours[train]))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataWarning)  # A fold is expected to lack the rarest levels.
            try:
                model = fit(replace(given, sample_weight=weights * copies), inner)
            except InputError as error:
                raise InputError(f"nested=True could not fit without fold {number}. {error}") from None
            eta = model.linear_predictor(X, offset)[ours].T
        if len(eta) != len(data.y):
            raise InputError(f"Without fold {number} a class has no rows. Use folds that spread each class.")
        if rows.offset is not None and data.family.quadratic:
            eta = eta - rows.offset
        if scoring:
            errors.append(scoring.measure(data, fold.test, eta[None, :, fold.test])[0])
        else:
            errors.append(_loss(data, eta, train, fold.test))
    mean, se = mean_and_se(np.array(errors), np.array([data.weights[fold.test].sum() for fold in folds]))
    return replace(plain, mean=float(mean), se=float(se), n_folds=len(folds), gain_se=None)


def _inner_folds(cv: Any, given: Observations, train: Array) -> Any:
    """A splitter divides the training rows afresh. Listed folds lose the rows of zero weight later."""
    if isinstance(cv, str) or not hasattr(cv, "split") or hasattr(cv, "test_fold"):
        return cv
    groups = {} if given.groups is None else {"groups": np.asarray(given.groups)[train]}
    return [(train[a], train[b]) for a, b in cv.split(train[:, None], np.asarray(given.y)[train], **groups)]


def _loss(data: Data, eta: Array, train: Array, test: Array) -> float:
    def total(rows: Array) -> float:
        loss = replace(data.loss(rows, data.weights[rows]), offset=None)
        return loss.evaluate(eta.take(rows, 1)[None], False).value[0]

    added = total(test) if data.family.rowwise else total(np.union1d(train, test)) - total(train)
    return data.family.error_scale * added / data.weights[test].sum()
