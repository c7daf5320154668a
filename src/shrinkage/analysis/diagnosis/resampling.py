"""The learning curve, and the bootstrap estimate of variance:

variance = mean over resamples b of error(η_b) − error(mean over b of η_b).

For least squares that is the variance of a prediction, and for other families the same in their error.
"""

import numpy as np

from shrinkage.analysis.diagnosis.case import Case
from shrinkage.analysis.diagnosis.findings import Curve, Remedy
from shrinkage.analysis.diagnosis.validation import Validation, training_errors
from shrinkage.analysis.refit import Refit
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
    """The errors against the number of training rows, and the gain from their last doubling."""
    data, own, curve = case.data, validation.own, validation.curve
    pool, first = np.unique(np.concatenate(validation.tested), return_index=True)
    eta_of_pool = np.hstack([eta[own] for eta in validation.etas])[:, first]
    # Time-ordered folds grow, and the last is the nearest to the model.
    samples = [fold.training_sample(data).rows for fold in case.folds[-_REPEATS:]]
    if len(samples[-1]) > 10 * _PLENTY and len(samples[-1]) > _PLENTY_PER_FEATURE * data.matrix.shape[1]:
        samples = samples[-1:]
    full, points, remedy = len(samples[-1]), [], None
    for count in (round(share * full) for share in _SHARES if share * full >= _FEWEST_ROWS):
        training, sums, times = [], np.zeros((2, len(pool))), np.zeros(len(pool))
        for rows, tested in zip(samples[::-1], validation.tested[::-1], strict=False):
            chosen = case.subsampler.draw(rows, count)
            unseen = pool[~np.isin(pool, chosen)] if case.exchangeable else np.unique(tested)
            fit = Refit.at(data, data.sample(chosen), curve.x[own], validation.tol)
            training.append(training_errors(fit.solver, fit.solutions.losses, validation.null_error)[0])
            if case.informative(unseen):
                places = np.searchsorted(pool, unseen)
                sums[:, places] += case.paired_errors(unseen, fit.eta(unseen)[0], eta_of_pool[:, places])
                times[places] += 1
        if not (met := times > 0).any():
            continue
        with_fewer, with_all = sums[:, met] / times[met]
        weights = data.weights[pool[met]]
        # These rows may be easier or harder than all of them, by as much as they are for the full fit.
        typical = np.average(with_all, weights=weights)
        if data.family.rowwise:
            adjusted = with_fewer * (curve.held_out[own] / typical if typical > 0 else 1.0)
        else:
            adjusted = with_fewer + (curve.held_out[own] - typical)
        points.append((count, np.mean(training), *_mean_and_se(adjusted, weights)))
        remedy = Remedy("more rows", *case.gain(pool[met], with_fewer, with_all))
    points.append((full, curve.training[own], curve.held_out[own], curve.se[own]))
    return Curve(*np.array(points).T), remedy


def _mean_and_se(errors: Array, weights: Array) -> tuple[float, float]:
    shares = weights / weights.sum()
    mean = errors @ shares
    return mean, mean * float(np.linalg.norm(shares * (errors / (mean or 1.0) - 1)))


def bootstrap_variance(case: Case, validation: Validation) -> float:
    """The part of the error that comes from which rows were drawn."""
    data, lam = case.data, validation.curve.x[validation.own]
    rows = data.everything.rows
    count = min(len(rows), max(_PLENTY, _PLENTY_PER_FEATURE * data.matrix.shape[1]))
    # Drawing from a random part is drawing from the whole, and spares listing each class every time.
    source, shown = case.subsampler.draw(rows, 10 * count), case.subsampler.draw(rows, _PLENTY)
    etas = np.concatenate(
        [
            Refit.at(data, data.sample(case.subsampler.draw(source, count, True)), lam, validation.tol).eta(
                shown
            )
            for _ in range(_RESAMPLES)
        ]
    )
    excess = case.mean_errors(shown, etas).mean() - case.mean_errors(shown, etas.mean(0, keepdims=True))[0]
    variance = excess * _RESAMPLES / (_RESAMPLES - 1)
    return max(float(variance), 0.0) * count / len(rows)
