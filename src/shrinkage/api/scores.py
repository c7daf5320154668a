"""What an estimator's `score` needs beyond scikit-learn's metrics."""

from dataclasses import replace
from typing import Any

import numpy as np

from shrinkage.api.evaluation import deviance_scores
from shrinkage.arrays import Array
from shrinkage.columns import arrays
from shrinkage.families import FAMILIES
from shrinkage.model.model import Model
from shrinkage.targets.response import checked_amounts
from shrinkage.targets.rows import Observations, Rows, read_rows
from shrinkage.targets.survival import read_survival


def _rows_and_eta(model: Model, given: Observations) -> tuple[Rows, Array]:
    eta = model.linear_predictor(given.X, given.offset)[:, 0]
    rows = read_rows(given if arrays.is_table(given.X) else replace(given, X=eta[:, None]), False)
    return rows, eta if rows.present is None else eta[rows.present]


def with_known_target(model: Model, given: Observations) -> tuple[Any, Any, Any]:
    """The target, predictions and weights. As in a fit, a table's rows with no target are left out."""
    predicted, labelled = model.predict(given.X, given.offset), model.classes is not None
    if not arrays.is_table(given.X):
        return given.y, predicted, given.sample_weight
    rows = read_rows(given, labelled)
    kept = rows.original(np.arange(len(rows.y)))
    if labelled:  # As lists, because a gap turns booleans into objects, which scikit-learn refuses.
        return np.ravel(given.y)[kept].tolist(), predicted[kept].tolist(), rows.weights
    return rows.y, predicted[kept], rows.weights


def deviance_explained(model: Model, given: Observations) -> float:
    (rows, eta), family = _rows_and_eta(model, given), FAMILIES[model.family]
    family = family if model.shape is None else family.with_shape(model.shape)
    rows = replace(rows, y=arrays.one_per_row(rows.y, "y", len(eta)))
    y = checked_amounts(given, rows, family, "y")
    shares = rows.weights / rows.weights.sum()
    explained = deviance_scores(family, y, eta, shares, rows.offset)["deviance_explained"]
    return np.nan if explained is None else explained


def concordance_of(model: Model, given: Observations) -> float:
    from shrinkage.selection.scoring import concordance

    rows, eta = _rows_and_eta(model, given)
    survival, events, _ = read_survival(given, rows)
    return float(concordance(eta, survival, events > 0, rows.weights))
