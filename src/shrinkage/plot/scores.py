"""Weighted ROC, gain and calibration curves of predictions against what happened."""

import numpy as np

from shrinkage.arrays import Array

BINS = 10


def roc_points(hit: Array, probability: Array, weights: Array) -> tuple[Array, Array]:
    """The false and true positive rates at each distinct threshold, from (0, 0) to (1, 1)."""
    _, rank = np.unique(-probability, return_inverse=True)
    false, true = (np.r_[0, np.bincount(rank, weights * mask).cumsum()] for mask in (~hit, hit))
    return false / false[-1], true / true[-1]


def gain_points(actual: Array, predicted: Array, weights: Array) -> tuple[Array, Array]:
    """The share of the rows and their share of the target's total, from the highest prediction down."""
    _, rank = np.unique(-predicted, return_inverse=True)
    rows, total = (np.r_[0, np.bincount(rank, part).cumsum()] for part in (weights, weights * actual))
    return rows / rows[-1], total / (total[-1] or 1.0)


def area_under(false_rate: Array, true_rate: Array) -> float:
    return float(np.trapezoid(true_rate, false_rate))


def calibration_points(hit: Array, probability: Array, weights: Array) -> tuple[Array, Array]:
    """The mean probability and the share of hits in each bin.

    The bins hold equally many rows: of bins of equal width, most would be empty for a rare class.
    """
    edges = np.percentile(probability, 100 * np.linspace(0, 1, BINS + 1))
    bins = np.searchsorted(edges[1:-1], probability)
    total, predicted, observed = (np.bincount(bins, weights * part) for part in (1, probability, hit))
    filled = total > 0
    return predicted[filled] / total[filled], observed[filled] / total[filled]
