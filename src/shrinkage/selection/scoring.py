"""Other measures of held-out predictions than the family's own loss."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Array
from shrinkage.families.cox import Survival
from shrinkage.kernels.concordance import concordant_weight
from shrinkage.problem.data import Data


@dataclass(frozen=True)
class Scoring:
    """`measure(data, rows, η)` gives a value for each problem of η; NaN where these rows have none."""

    name: str
    measure: Callable[[Data, Array, Array], Array]
    higher_is_better: bool = False


def _mean_over_rows(value: Callable[[Array, Array], Array]) -> Callable[[Data, Array, Array], Array]:
    def measure(data: Data, rows: Array, eta: Array) -> Array:
        return (
            value(data.y[:, rows], data.family.mean(eta)).sum(1)
            @ data.weights[rows]
            / data.weights[rows].sum()
        )

    return measure


def _hits(y: Array, mean: Array) -> Array:
    if len(y) == 1:
        return np.where(mean > 0.5, y, 1 - y)
    return y * (mean.argmax(1)[:, None] == np.arange(len(y))[:, None])


def area_under_roc(scores: Array, positive: Array, negative: Array) -> float:
    """The weighted share of (positive, negative) pairs in the right order; a tie counts half."""
    ranks = np.unique(scores, return_inverse=True)[1]
    positive, negative = np.bincount(ranks, positive), np.bincount(ranks, negative)
    pairs = positive.sum() * negative.sum()
    return float(positive @ (np.cumsum(negative) - negative / 2) / pairs) if pairs else np.nan


def _auc(data: Data, rows: Array, eta: Array) -> Array:
    """With several classes, the mean over those present of each against the rest."""
    y, weights = data.y[:, rows], data.weights[rows]
    scores, present = eta if len(y) == 1 else data.family.mean(eta), np.flatnonzero(y.any(1)).tolist() or [0]
    return np.mean(
        [[area_under_roc(one[k], y[k] * weights, (1 - y[k]) * weights) for k in present] for one in scores], 1
    )


def concordance(risk: Array, survival: Survival, events: Array, weights: Array) -> float:
    """Harrell's C: of the pairs of an event and a row still at risk after it, the share where the
    event had the higher risk; a tie counts half. A row censored at the event's time counts as after."""
    distinct, ranks = np.unique(risk, return_inverse=True)
    n = len(risk)
    # Going back in time: a censored row joins, then events are compared, then they join, and a row
    # leaves before any of that once the time is its start.
    times = np.concatenate([survival.stop, survival.stop[events], survival.start])
    actions = np.concatenate([np.where(events, 3, 1), np.full(events.sum(), 2), np.zeros(n, int)])
    rows = np.concatenate([np.arange(n), np.flatnonzero(events), np.arange(n)])
    order = np.lexsort((actions, -times, survival.strata[rows]))
    right, pairs = concordant_weight(
        actions[order], ranks[rows[order]], weights[rows[order]], np.zeros(len(distinct) + 1)
    )
    return right / pairs if pairs > 1e-12 * weights.max() ** 2 else np.nan


def _concordance(data: Data, rows: Array, eta: Array) -> Array:
    assert data.survival
    survival = data.survival.take(rows)
    return np.array(
        [concordance(risk, survival, data.y[0, rows] > 0, data.weights[rows]) for risk in eta[:, 0]]
    )


SCORINGS = {
    "mse": Scoring("mean squared error", _mean_over_rows(lambda y, mean: (y - mean) ** 2)),
    "mae": Scoring("mean absolute error", _mean_over_rows(lambda y, mean: np.abs(y - mean))),
    "accuracy": Scoring("accuracy", _mean_over_rows(_hits), True),
    "auc": Scoring("AUC", _auc, True),
    "concordance": Scoring("concordance", _concordance, True),
}
