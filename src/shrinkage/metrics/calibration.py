"""Whether predictions are of the right size: the calibration slope and intercept, and the Brier score."""

from collections.abc import Callable

import numpy as np

from shrinkage.arrays import Array
from shrinkage.families import Family
from shrinkage.families.cox import Survival, events_up_to

_MOST_STEPS = 60
_CONVERGED = 1e-9
# A slope past this many sds of η means that η separates the classes, and has no finite optimum.
_SEPARATED = 100.0


def calibration_line(
    family: Family, y: Array, eta: Array, weights: Array, offset: Array
) -> tuple[float, float]:
    """The slope b of link(y) = offset + a + b·(η − offset), and the intercept a where b is held at 1.

    Perfect calibration is (1, 0). Either is NaN where it has no finite optimum. All arrays are (rows,).
    """
    own, ones = eta - offset, np.ones(len(eta))
    intercept = _fit(family, y, eta, ones[None], weights)[0]
    centred = own - weights @ own
    sd = float(np.sqrt(weights @ centred**2))
    if not (sd > 1e-12 * np.abs(own).max() and np.isfinite(intercept)):
        return np.nan, intercept
    return 1 + _fit(family, y, eta + intercept, np.array([ones, centred / sd]), weights)[1] / sd, intercept


def _fit(family: Family, y: Array, offset: Array, design: Array, weights: Array) -> Array:
    """The unpenalised coefficients of a few rows of features, by Newton's method with step halving."""

    def terms(coef: Array) -> list[Array]:
        return [
            np.ravel(own) for own in family.terms(y[None], (offset + coef @ design)[None, None], family.shape)
        ]

    coef = np.zeros(len(design))
    loss, residual, curvature = terms(coef)
    for _ in range(_MOST_STEPS):
        hessian = (design * (weights * curvature)) @ design.T
        step = np.linalg.lstsq(hessian, design @ (weights * residual))[0]
        if family.quadratic or np.abs(step).max() < _CONVERGED:
            return coef + step
        before, step = weights @ loss, step / max(1, np.abs(step).max() / 5)
        while weights @ (trial := terms(coef + step))[0] > before + 1e-14 * abs(before) and step.any():
            step = step / 2
        coef, (loss, residual, curvature) = coef + step, trial
        if np.abs(coef).max() > _SEPARATED or not weights @ loss > 1e-12:
            break
    return np.full(len(design), np.nan)


def cox_slope(loss_of: Callable[[Array], Array], own: Array, offset: Array) -> float:
    """The coefficient of η in a Cox model of it alone. `loss_of` takes (models, rows) linear predictors."""
    from scipy.optimize import minimize_scalar

    if not (sd := own.std()) > 1e-12 * np.abs(own).max():
        return np.nan

    def loss(slope: float) -> float:
        return float(loss_of((offset + slope * (own - own.mean()) / sd)[None])[0])

    bounds = -_SEPARATED, _SEPARATED
    found = minimize_scalar(loss, bounds=bounds, method="bounded", options={"xatol": _CONVERGED})
    return found.x / sd if found.fun < min(map(loss, bounds)) - 1e-9 else np.nan


def brier_score(y: Array, probabilities: Array, weights: Array) -> float:
    """The mean squared error of (outputs, rows) probabilities. A share of trials stands for each of them."""
    return float(((y - probabilities) ** 2 + y * (1 - y)).sum(0) @ weights)


def kaplan_meier(
    times: Survival, happened: Array, weights: Array, ahead: Array | None = None
) -> tuple[Array, Array]:
    """The times at which something `happened`, and the chance that nothing has by each.

    Rows that are `ahead` leave just before others of the same time, as events do before censoring.
    """
    at, position = np.unique(times.stop[happened], return_inverse=True)

    def weight_before(ends: Array, own: Array, side: str) -> Array:
        order = np.argsort(ends)
        return np.append(0, np.cumsum(own[order]))[ends[order].searchsorted(at, side)]  # type: ignore[call-overload]

    early = 0 * weights if ahead is None else weights * ahead
    gone = weight_before(times.stop, weights - early, "left") + weight_before(times.stop, early, "right")
    at_risk = weight_before(times.start, weights, "left") - gone
    return at, np.cumprod(np.clip(1 - np.bincount(position, weights[happened], len(at)) / at_risk, 0, 1))


def chance_at(curve: tuple[Array, Array], time: float) -> float:
    """A Kaplan-Meier curve's height at one time."""
    return float(np.append(1.0, curve[1])[events_up_to(curve[0], np.array([time]))[0]])


def survival_brier_score(
    times: Survival, events: Array, weights: Array, surviving: Array, horizon: float
) -> float:
    """The Brier score of each row's chance of `surviving` past the horizon.

    Rows that were censored by then are left out, and the others weighted by 1 / the chance of not having
    been. It is NaN past the last row's time.
    """
    censoring = kaplan_meier(times, ~events, weights, ahead=events)
    distinct = np.unique(times.stop)
    ended = np.searchsorted(distinct, times.stop) < events_up_to(distinct, np.array([horizon]))[0]
    if ended.all():
        return np.nan
    had_event = ended & events
    uncensored = np.append(1.0, censoring[1])[np.searchsorted(censoring[0], times.stop[had_event], "left")]
    early = weights[had_event] @ (surviving[had_event] ** 2 / uncensored)
    late = weights[~ended] @ (1 - surviving[~ended]) ** 2 / chance_at(censoring, horizon)
    return float((early + late) / weights.sum())
