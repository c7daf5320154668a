"""The units that solvers work in: every column, and a Gaussian y, with a root mean square of 1.

The user's objective is unchanged. `standardize` only sets s_j, and with it the weights of the
penalty in these units: l1_j = l1_ratio·f_j·s_j·scale_j / y_scale and
l2_j = (1 − l1_ratio)·f_j·(s_j·scale_j)² / s_y.
"""

from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Array
from shrinkage.penalties import BoundedPenalty, GroupPenalty, Penalty
from shrinkage.problem.formulation import Formulation

# A spread this small beside the mean is the rounding of a constant, such as 0.1 + 0.2 against 0.3.
_ROUNDING = 4 * np.finfo(float).eps


def spread(mean: Array, variance: Array) -> Array:
    sd = np.sqrt(np.maximum(variance, 0))
    return np.where(sd > _ROUNDING * np.abs(mean), sd, 0.0)


@dataclass(frozen=True)
class Scaling:
    """Vectors end with the intercept's entry, except `sd`. A column with scale 0 is left out."""

    centre: Array
    scale: Array
    sd: Array
    y_centre: Array
    y_scale: float
    penalty: Penalty

    @classmethod
    def learn(
        cls, data: Formulation, mean: Array, variance: Array, y_mean: Array, y_variance: Array
    ) -> "Scaling":
        sd, p, mix = spread(mean, variance), len(mean), data.l1_ratio
        size = sd if data.fit_intercept else np.hypot(mean, sd)
        usable = (size > 0) & (data.factors < np.inf)
        centre, scale, l1, l2 = np.zeros((4, p + 1))
        centre[:p], centre[p] = mean * data.fit_intercept, -1
        scale[:p], scale[p] = 1 / np.where(usable, size, np.inf), data.fit_intercept

        y_centre, y_scale, s_y = np.zeros(len(y_mean)), 1.0, 1.0
        if data.family.quadratic:
            y_centre = y_mean * data.fit_intercept
            y_sd = spread(y_mean, y_variance)
            y_scale = float(np.sqrt(y_sd @ y_sd + ((y_mean - y_centre) ** 2).sum()))
            if data.standardize and 0 < mix < 1:
                s_y = float(np.sqrt(y_sd @ y_sd / len(y_sd))) or 1.0

        s = 1.0 if not data.standardize else sd if data.rules.scales is None else data.rules.scales(sd)
        # A column that is left out gets some penalty, so that it does not count as free.
        relative, factors = np.where(usable, s * scale[:p], 1.0), np.where(usable, data.factors, 1.0)
        l1[:p] = factors * relative * (mix / (y_scale or 1.0))
        l2[:p] = factors * relative**2 * ((1 - mix) / s_y)
        penalty = Penalty(l1, l2, mix, data.family.unit(float(y_mean[0])) or 1.0)
        if data.bounds is not None:
            lower, upper = np.column_stack([data.bounds * np.where(usable, size, 1), [-np.inf, np.inf]]) / (
                y_scale or 1.0
            )
            penalty = BoundedPenalty(l1, l2, mix, penalty.unit, lower=lower, upper=upper)
        elif data.groups is not None and mix > 0:
            # A group's norm is weighted by the root of its size. A column left out is a group of its own.
            l1[:p] *= np.sqrt(np.bincount(data.groups, data.factors < np.inf))[data.groups].clip(1)
            labels = np.append(np.where(usable, data.groups, p + np.arange(p)), 2 * p)
            penalty = GroupPenalty(l1, l2, mix, penalty.unit, labels=labels)
        return cls(centre, scale, sd, y_centre, y_scale, penalty)

    def target(self, y: Array) -> Array:
        """InMemorySolver y in the solvers' units. A constant y becomes exactly 0."""
        return (y - self.y_centre[:, None]) / (self.y_scale or np.inf)

    def to_user(self, columns: Array, theta: Array) -> tuple[Array, Array]:
        """Coefficients of columns[:-1], and intercepts, in the user's units."""
        raw = theta * (self.scale[columns] * self.y_scale)
        return raw[..., :-1], self.y_centre - raw @ self.centre[columns]
