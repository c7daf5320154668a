"""The loss's contours and the region that the penalty allows, for two coefficients β_j = s_j·θ_j.

The loss is at its best intercept for each β, and the region is the penalty's level set through the fit:

    l1_ratio·‖β‖₁ + (1 − l1_ratio)/(2·s_y)·‖β‖₂² ≤ its value at the fit.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.families import FAMILIES
from shrinkage.plot.axes import draw
from shrinkage.plot.chart import BAND_OPACITY, BLUE, FAINT, GREY, INK, ORANGE, Axis, Chart, Line, Points, Rule
from shrinkage.plot.fits import Scene

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GRID_SIDE = 81
# Separable classes have their unpenalised fit at infinity, so the search for it stops at this size.
_FARTHEST = 30.0
# Each contour's height above the least loss, over that of the one that touches. The radii go evenly.
_LEVELS = np.array([1 / 3, 2 / 3, 4 / 3, 5 / 3, 2]) ** 2
_ENTRIES_AT_ONCE = 1 << 18


def constraint(fitted: Any, X: Any, y: Any, sample_weight: Any, ax: "Axes | None") -> "Axes":
    scene = Scene.of(fitted, X, y, 2)
    model = scene.model
    if model.coef.shape != (1, 2) or getattr(fitted, "penalty_factor", None) is not None:
        raise InputError(
            "This picture is of two coefficients under one penalty. Fit two features at degree 1, "
            "to a number or to two classes, with no penalty_factor."
        )
    weights = np.ones(len(scene.y)) if sample_weight is None else np.asarray(sample_weight, np.float64)
    if weights.shape != scene.y.shape:
        raise InputError(
            f"sample_weight has {weights.size:,} values for {len(scene.y):,} rows. Give one for each."
        )
    weights, target = weights / weights.sum(), np.log(scene.y) if model.log_target else scene.y
    scales = np.where(model.sds > 0, model.sds, 1.0) if model.standardize else np.ones(2)
    Z = (scene.X - model.fit_intercept * (weights @ scene.X)) / scales
    surface = _squared_loss if model.classes is None else _log_loss
    (loss, free), beta = surface(Z, target, weights, model.fit_intercept), model.coef[0] * scales
    mixed = model.classes is None and model.standardize and 0 < model.l1_ratio < 1
    s_y = np.sqrt(np.cov(target, aweights=weights, ddof=0)) if mixed else 1.0
    edge = _edge(beta, model.l1_ratio, (1 - model.l1_ratio) / (2 * s_y))

    low, high = np.vstack([edge, free]).min(0), np.vstack([edge, free]).max(0)
    half, prefix = 0.78 * (high - low).max() or 1.0, "standardised " * model.standardize
    x, up = (
        Axis(f"{prefix}coefficient of {name}", (middle - half, middle + half))
        for name, middle in zip(scene.names, (low + high) / 2, strict=True)
    )
    marks = (
        Rule("x", 0, FAINT, dashed=False),
        Rule("y", 0, FAINT, dashed=False),
        Line(edge[:, 0], edge[:, 1], BLUE, "allowed"),
        Points(free[:1], free[1:], GREY, "least loss", radius=4),
        Points(beta[:1], beta[1:], INK, "the fit", radius=5),
    )
    title = {0.0: "Ridge: the L2 circle", 1.0: "Lasso: the L1 diamond"}.get(model.l1_ratio, "Elastic net")
    ax = draw(Chart(title, "", x, up, marks), ax)
    ax.fill(*edge.T, color=BLUE, alpha=BAND_OPACITY, linewidth=0)
    grid = np.stack(np.meshgrid(np.linspace(*x.limits, _GRID_SIDE), np.linspace(*up.limits, _GRID_SIDE)), -1)
    heights, (least, own) = loss(grid.reshape(-1, 2)).reshape(grid.shape[:2]), loss(np.array([free, beta]))
    style: dict[str, Any] = {"colors": [ORANGE], "linestyles": "solid", "zorder": 0.9}
    if touches := own - least > 1e-9 * np.ptp(heights):
        ax.contour(*grid.transpose(2, 0, 1), heights, [own], linewidths=1.8, **style)
    if (rise := own - least if touches else np.ptp(heights) / 20) > 0:
        levels = least + rise * _LEVELS
        ax.contour(*grid.transpose(2, 0, 1), heights, levels, linewidths=0.6, alpha=0.5, **style)
    ax.set_aspect("equal")
    if legend := ax.get_legend():  # Matplotlib's own choice of place does not see contours.
        legend.set(loc=f"{'lower' if free[1] > 0 else 'upper'} {'left' if free[0] > 0 else 'right'}")
    ax.grid(False)
    return ax


def _edge(beta: Array, l1: float, l2: float) -> Array:
    """In each direction d, the r at which l1·‖r·d‖₁ + l2·r² equals the fit's."""
    angles = np.linspace(0, 2 * np.pi, 361)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    level, slope = l1 * np.abs(beta).sum() + l2 * beta @ beta, l1 * np.abs(directions).sum(1)
    return directions * (2 * level / (slope + np.sqrt(slope**2 + 4 * l2 * level) + 1e-300))[:, None]


def _squared_loss(
    Z: Array, y: Array, weights: Array, intercept: bool
) -> tuple[Callable[[Array], Array], Array]:
    """The loss of each row of coefficients, less a constant, and where it is least."""
    gram, moments = (Z.T * weights) @ Z, (Z.T * weights) @ (y - intercept * (y @ weights))
    return lambda B: ((B @ gram / 2 - moments) * B).sum(1), np.linalg.lstsq(gram, moments, rcond=None)[0]


def _log_loss(Z: Array, y: Array, weights: Array, intercept: bool) -> tuple[Callable[[Array], Array], Array]:
    from scipy.optimize import minimize

    family = FAMILIES["binomial"]

    def some(B: Array) -> Array:
        eta = B @ Z.T
        for _ in range(100 * intercept):
            _, residual, curvature = family.terms(y, eta, family.shape)
            step = np.clip((residual @ weights) / (curvature @ weights), -1, 1)
            eta += step[:, None]
            if np.abs(step).max() < 1e-4:
                break
        return family.terms(y, eta, family.shape)[0] @ weights

    def loss(B: Array) -> Array:
        return np.concatenate([some(B[run]) for run in threads.slices(len(B), _ENTRIES_AT_ONCE // len(y))])

    units = np.maximum(np.sqrt(weights @ Z**2), 1e-150)
    found = minimize(lambda b: loss(b[None] / units)[0], np.zeros(2), bounds=[(-_FARTHEST, _FARTHEST)] * 2)
    return loss, found.x / units
