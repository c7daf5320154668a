"""Priors and posteriors of a coefficient.

The Gaussian prior's density is exp(−θ²/2σ²)/(σ·√2π), and the Laplace prior's is exp(−|θ|/b)/2b.
"""

from numbers import Integral, Real
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError, did_you_mean
from shrinkage.plot.chart import BLUE, INK, ORANGE, Axis, Band, Chart, Line, Mark, Rule
from shrinkage.plot.evidence import LABEL_LENGTH
from shrinkage.text import number, printable

_POINTS, _BINS = 401, 30
_HEADROOM = 1.3  # For the legend.
# Intervals whose ends trace a posterior out to about four standard deviations.
_LEVELS = np.tanh(np.linspace(0.02, 5, 70))


def _density(prior: str, scale: float, theta: Array) -> Array:
    if prior == "laplace":
        return np.exp(-np.abs(theta) / scale) / (2 * scale)
    return np.exp(-0.5 * (theta / scale) ** 2) / (scale * np.sqrt(2 * np.pi))


def priors(sd: float) -> Chart:
    if not (isinstance(sd, Real) and 0 < sd < np.inf):
        raise InputError(f"sd is {sd!r}. Give a positive number.")
    theta = np.linspace(-4 * sd, 4 * sd, _POINTS)
    lines = (
        Line(theta, _density("gaussian", sd, theta), BLUE, "Gaussian (ridge)"),
        Line(theta, _density("laplace", sd / np.sqrt(2), theta), ORANGE, "Laplace (lasso)"),
    )
    caption = "The Laplace prior expects more coefficients near zero, and more that are large."
    x, y = Axis("coefficient", (theta[0], theta[-1])), Axis.around("density", _HEADROOM * lines[1].y, 0.0)
    return Chart("Two priors of equal spread", caption, x, y, lines)


def posterior(found: Any, feature: int | str | None, output: int) -> Chart:
    if not hasattr(found, "prior_scale"):
        raise InputError(f"This picture needs the result of model.posterior(), not a {type(found).__name__}.")
    mean, sd, mode = (np.atleast_2d(values) for values in (found.mean, found.sd, found.mode))
    if not (isinstance(output, Integral) and 0 <= output < len(mean)):
        raise InputError(f"output is {output!r}. Give a class's position, from 0 to {len(mean) - 1}.")
    clearest = int(np.argmax(np.abs(mean[output]) / np.where(sd[output] > 0, sd[output], np.inf)))
    j = clearest if feature is None else _position(feature, found.feature_names)
    name = printable(found.feature_names[j], LABEL_LENGTH)
    if not 0 < sd[output, j] < np.inf:
        raise InputError(
            f"Feature {name!r} is constant, dropped or aliased, and has no posterior. Name another."
        )

    def ends(level: float) -> list[float]:
        return [np.atleast_2d(end)[output, j] for end in found.interval(level)]

    if found.draws is None:
        low, high = np.array([ends(level) for level in _LEVELS]).T
        edges = np.r_[low[::-1], high]
        heights = np.diff(np.r_[-_LEVELS[::-1], _LEVELS] / 2) / np.diff(edges)
    else:
        heights, edges = np.histogram(
            found.draws.reshape(len(found.draws), *mean.shape)[:, output, j], _BINS, density=True
        )
    theta, (low, high) = (edges[1:] + edges[:-1]) / 2, ends(0.95)
    inside = np.linspace(low, high, _POINTS)
    marks: list[Mark] = [
        Line(theta, heights, BLUE, "posterior"),
        Band(inside, 0 * inside, np.interp(inside, theta, heights), BLUE, "95% interval"),
        Rule("x", mode[output, j], INK, f"the fit: {number(mode[output, j], 3)}", dashed=False),
    ]
    x, peak = Axis.around(f"coefficient of {name}", theta, -sd[output, j], sd[output, j]), heights.max()
    if 0 < (scale := np.ravel(found.prior_scale)[j]) < np.inf:
        grid = np.sort(np.append(np.linspace(*x.limits, _POINTS), 0))
        prior = _density(found.prior, scale, grid)
        marks.insert(0, Line(grid, prior, ORANGE, f"{found.prior.capitalize()} prior", dashed=True))
        peak = max(peak, prior.max())
    caption = "The fit is the most probable value of all the coefficients together."
    return Chart(
        "Prior and posterior", caption, x, Axis.around("density", 0.0, _HEADROOM * peak), tuple(marks)
    )


def _position(feature: int | str, names: tuple[str, ...]) -> int:
    if feature in names:
        return names.index(feature)
    if isinstance(feature, Integral) and 0 <= int(feature) < len(names):
        return int(feature)
    raise InputError(
        f"feature is {feature!r}.{did_you_mean(str(feature), names)} "
        f"Give a feature's name, or a position from 0 to {len(names) - 1}."
    )
