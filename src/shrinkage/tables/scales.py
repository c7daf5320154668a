"""The penalty's scale s_j for indicator features."""

from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Array


@dataclass(frozen=True, eq=False)
class IndicatorScales:
    """s_j = 1/2 for an indicator, the standard deviation of one that splits the rows evenly.

    Its own standard deviation would make a level cheaper the rarer it is.
    """

    indicators: Array

    def __call__(self, deviations: Array) -> Array:
        return np.where(self.indicators & (deviations > 0), 0.5, deviations)
