"""The measures other than the family's own loss that cross-validation can choose `lam` by."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from shrinkage.arrays import Array
from shrinkage.metrics.ranking import area_under_roc, concordance

if TYPE_CHECKING:
    from shrinkage.problem.data import Data


@dataclass(frozen=True)
class Scoring:
    """One measure of held-out predictions.

    Attributes:
        measure: From (data, rows, η) to a value for each model of η; NaN where these rows have none.
        per_row: From (y, expected y) to each row's value, if the measure is their mean and so can stream.
    """

    name: str
    measure: Callable[["Data", Array, Array], Array]
    higher_is_better: bool = False
    per_row: Callable[[Array, Array], Array] | None = None

    @classmethod
    def mean_of(cls, name: str, per_row: Callable[[Array, Array], Array], higher: bool = False) -> "Scoring":
        def measure(data: "Data", rows: Array, eta: Array) -> Array:
            weights = data.weights[rows]
            return per_row(data.y[:, rows], data.family.mean(eta)).sum(1) @ weights / weights.sum()

        return cls(name, measure, higher, per_row)


def squared_errors(y: Array, mean: Array) -> Array:
    return (y - mean) ** 2


def absolute_errors(y: Array, mean: Array) -> Array:
    return np.abs(y - mean)


def hits(y: Array, mean: Array) -> Array:
    """The share of each row that is in its likeliest class. `mean` is (models, outputs, rows)."""
    if len(y) == 1:
        return np.where(mean > 0.5, y, 1 - y)
    return y * (mean.argmax(1)[:, None] == np.arange(len(y))[:, None])


def _auc(data: "Data", rows: Array, eta: Array) -> Array:
    """The AUC; with several classes, the mean over those present of each against the rest."""
    y, weights = data.y[:, rows], data.weights[rows]
    scores = eta if len(y) == 1 else data.family.mean(eta)
    present = np.flatnonzero(y.any(1)).tolist() or [0]
    return np.mean([[area_under_roc(y[k], model[k], weights) for k in present] for model in scores], 1)


def _concordance(data: "Data", rows: Array, eta: Array) -> Array:
    assert data.survival
    survival, events = data.survival.take(rows), data.y[0, rows] > 0
    return np.array([concordance(risk, survival, events, data.weights[rows]) for risk in eta[:, 0]])


SCORINGS = {
    "mse": Scoring.mean_of("mean squared error", squared_errors),
    "mae": Scoring.mean_of("mean absolute error", absolute_errors),
    "accuracy": Scoring.mean_of("accuracy", hits, higher=True),
    "auc": Scoring("AUC", _auc, True),
    "concordance": Scoring("concordance", _concordance, True),
}
