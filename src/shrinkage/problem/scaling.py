"""The units that solvers work in: every column, and y if its family allows, with a root mean square of 1.

The user's objective is unchanged. `standardize` only sets s_j, and with it the penalty's weights.
"""

import math
from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Array
from shrinkage.families import Family
from shrinkage.penalties import Penalty, build_penalty
from shrinkage.problem.formulation import Formulation

# A spread this small beside the mean is the rounding of a constant, such as 0.1 + 0.2 against 0.3.
_ROUNDING = 4 * np.finfo(float).eps


def spread(mean: Array, variance: Array) -> Array:
    """The standard deviation, or 0 where it is only rounding."""
    sd = np.sqrt(np.maximum(variance, 0))
    return np.where(sd > _ROUNDING * np.abs(mean), sd, 0.0)


def penalty_scales(data: Formulation, sd: Array) -> Array:
    """s_j, the unit in which the penalty measures each coefficient, for columns with these deviations."""
    if not data.standardize:
        return np.ones(sd.shape)
    return sd if data.rules.scales is None else data.rules.scales(sd)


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
        centre, scale, y_centre = np.zeros(p + 1), np.zeros(p + 1), np.zeros(len(y_mean))
        np.divide(data.factors < np.inf, size, out=scale[:p], where=size > 0)
        centre[p] = -1
        if data.fit_intercept:
            centre[:p], scale[p] = mean, 1

        y_scale = s_y = 1.0
        if data.family.standardizes_y:
            y_size = math.hypot(*spread(y_mean, y_variance))
            y_centre, y_scale = (
                (y_mean, y_size) if data.fit_intercept else (y_centre, math.hypot(y_size, *y_mean))
            )
            if data.standardize and 0 < mix < 1:
                s_y = y_size / math.sqrt(len(y_mean)) or 1.0

        unit = data.family.in_units(y_scale or 1.0).unit(float(y_mean[0])) or 1.0
        penalty = build_penalty(data, penalty_scales(data, sd), scale[:p], y_scale or 1.0, s_y, unit)
        return cls(centre, scale, sd, y_centre, y_scale, penalty)

    def family(self, given: Family) -> Family:
        """The family in the solvers' units."""
        return given.in_units(self.y_scale or 1.0)

    def target(self, y: Array) -> Array:
        """Returns y in the solvers' units. A constant y becomes exactly 0."""
        return (y - self.y_centre[:, None]) / (self.y_scale or np.inf)

    def to_user(self, columns: Array, theta: Array) -> tuple[Array, Array]:
        """Coefficients of columns[:-1], and intercepts, in the user's units."""
        raw = theta * (self.scale[columns] * self.y_scale)
        return raw[..., :-1], self.y_centre - raw @ self.centre[columns]
