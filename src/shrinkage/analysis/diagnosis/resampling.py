"""The learning curve, and the bootstrap estimate of variance:

variance = mean over resamples b of error(η_b) − error(mean over b of η_b).

For least squares that is the variance of a prediction, and for classes it is the same in log-loss.
The target cancels in both.
"""

import numpy as np

from shrinkage.analysis.diagnosis.case import Case
from shrinkage.analysis.diagnosis.errors import gain, row_errors
from shrinkage.analysis.diagnosis.findings import Curve, Remedy
from shrinkage.analysis.diagnosis.refit import Refit, training_errors
from shrinkage.analysis.diagnosis.validation import Validation
from shrinkage.arrays import Array

# Shares of a fold's training rows. The fold itself is the curve's last point.
_SHARES = (1 / 8, 1 / 4, 1 / 2)
# These two take about one cross-validation each.
_REPEATS, _RESAMPLES = 2, 5
# A fit on fewer rows says nothing about the model.
_FEWEST_ROWS = 4
# With this many rows, and this many for each feature, variance falls as 1/rows and can be scaled.
_PLENTY, _PLENTY_PER_FEATURE = 2000, 20


def learning_curve(case: Case, validation: Validation) -> tuple[Curve, Remedy | None]:
    """With the gain from the last doubling of the rows."""
    data, own, curve = case.data, validation.own, validation.curve
    pool, first = np.unique(np.concatenate(validation.tested), return_index=True)
    at_full = np.concatenate([errors[own] for errors in validation.errors])[first]
    # Time-ordered folds grow, and the last is the nearest to the model.
    samples = [fold.training_sample(data).rows for fold in case.folds[-_REPEATS:]]
    if len(samples[-1]) > 10 * _PLENTY and len(samples[-1]) > _PLENTY_PER_FEATURE * data.matrix.shape[1]:
        samples = samples[-1:]
    full, points, remedy = len(samples[-1]), [], None
    for count in (round(share * full) for share in _SHARES if share * full >= _FEWEST_ROWS):
        training, places, errors = [], [], []
        for rows, tested in zip(samples[::-1], validation.tested[::-1], strict=False):
            chosen = case.draws.of(rows, count)
            unseen = pool[~np.isin(pool, chosen)] if case.exchangeable else tested
            fit = Refit.at(data, data.sample(chosen), curve.x[own], validation.tol)
            training.append(training_errors(fit.training, fit.solutions.losses)[0])
            places.append(np.searchsorted(pool, unseen))
            errors.append(row_errors(data, unseen, fit.eta(unseen))[0] if len(unseen) else np.zeros(0))
        times = np.bincount(place := np.concatenate(places), minlength=len(pool))
        if not (met := times > 0).any():
            continue
        each = np.bincount(place, np.concatenate(errors), len(pool))[met] / times[met]
        weights = data.weights[pool[met]]
        # These rows may be easier or harder than all of them, by as much as they are for the full fit.
        typical = np.average(at_full[met], weights=weights)
        scale = curve.held_out[own] / typical if typical > 0 else 1.0
        points.append((count, np.mean(training), *_mean_and_se(scale * each, weights)))
        remedy = Remedy("more rows", *gain(case, pool[met], each, at_full[met]))
    points.append((full, curve.training[own], curve.held_out[own], curve.se[own]))
    return Curve(*np.array(points).T), remedy


def _mean_and_se(errors: Array, weights: Array) -> tuple[float, float]:
    shares = weights / weights.sum()
    mean = errors @ shares
    return mean, mean * float(np.linalg.norm(shares * (errors / (mean or 1.0) - 1)))


def bootstrap_variance(case: Case, validation: Validation) -> float:
    data, lam = case.data, validation.curve.x[validation.own]
    rows = data.everything.rows
    count = min(len(rows), max(_PLENTY, _PLENTY_PER_FEATURE * data.matrix.shape[1]))
    # Drawing from a random part is drawing from the whole, and spares listing each class every time.
    source, shown = case.draws.of(rows, 10 * count), case.draws.of(rows, _PLENTY)
    etas = np.concatenate(
        [
            Refit.at(data, data.sample(case.draws.of(source, count, True)), lam, validation.tol).eta(shown)
            for _ in range(_RESAMPLES)
        ]
    )
    excess = row_errors(data, shown, etas).mean(0) - row_errors(data, shown, etas.mean(0, keepdims=True))[0]
    variance = np.average(excess, weights=data.weights[shown]) * _RESAMPLES / (_RESAMPLES - 1)
    return max(float(variance), 0.0) * count / len(rows)
