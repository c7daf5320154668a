"""How well predictions rank and match what happened: ROC, gains, calibration and concordance."""

import numpy as np

from shrinkage.arrays import Array
from shrinkage.families.cox import Survival

BINS = 10


def roc_points(hit: Array, probability: Array, weights: Array) -> tuple[Array, Array]:
    """The false and true positive rates at each distinct threshold, from (0, 0) to (1, 1).

    `hit` is each row's share of the positive class.
    """
    _, rank = np.unique(-probability, return_inverse=True)
    false, true = (np.r_[0, np.bincount(rank, weights * share).cumsum()] for share in (1.0 - hit, hit))
    return false / false[-1], true / true[-1]


def gain_points(actual: Array, predicted: Array, weights: Array) -> tuple[Array, Array]:
    """The share of the rows and their share of the target's total, from the highest prediction down."""
    _, rank = np.unique(-predicted, return_inverse=True)
    rows, total = (np.r_[0, np.bincount(rank, part).cumsum()] for part in (weights, weights * actual))
    return rows / rows[-1], total / (total[-1] or 1.0)


def gini(actual: Array, predicted: Array, weights: Array) -> float:
    """Twice the area between the gains curve and the diagonal. For rates, the weights are the exposure."""
    return gini_of_curve(*gain_points(actual, predicted, weights))


def gini_of_curve(rows: Array, total: Array) -> float:
    """The same from `gain_points`."""
    return float(2 * np.trapezoid(total, rows) - 1) if total[-1] else np.nan


def area_under_roc(hit: Array, score: Array, weights: Array) -> float:
    """The weighted share of (positive, negative) pairs in the right order. A tie counts half."""
    if not (hit @ weights > 0 and (1.0 - hit) @ weights > 0):
        return np.nan
    false_rate, true_rate = roc_points(hit, score, weights)
    return float(np.trapezoid(true_rate, false_rate))


def equal_groups(values: Array, weights: Array, count: int) -> Array:
    """Each row's group, from the lowest values up. Groups have about equal weight, and ties stay together."""
    shares = np.linspace(0, 1, count + 1)[1:-1]
    if np.ptp(weights):
        return np.searchsorted(np.quantile(values, shares, weights=weights, method="inverted_cdf"), values)
    return np.searchsorted(np.quantile(values, shares), values)


def calibration_points(hit: Array, probability: Array, weights: Array) -> tuple[Array, Array]:
    """The mean probability and the share of hits in each bin.

    The bins hold equal weight: of bins of equal width, most would be empty for a rare class.
    """
    bins = equal_groups(probability, weights, BINS)
    total, predicted, observed = (np.bincount(bins, weights * part) for part in (1, probability, hit))
    filled = total > 0
    return predicted[filled] / total[filled], observed[filled] / total[filled]


def concordance(risk: Array, survival: Survival, events: Array, weights: Array) -> float:
    """Harrell's C: of the pairs of an event and a row still at risk after it, the share where the
    event had the higher risk; a tie counts half. A row censored at the event's time counts as after."""
    from shrinkage.kernels.concordance import concordant_weight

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
