"""The penalty's scale s_j for indicator features."""

from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Array

# Chosen by held-out error on ten public tasks; docs/tables.md has the comparison.
INDICATOR_SCALE = 0.5**0.5


@dataclass(frozen=True, eq=False)
class IndicatorScales:
    """s_j = 1/√2 for every indicator. Its own standard deviation would make a rare level cheap."""

    indicators: Array

    def __call__(self, deviations: Array) -> Array:
        return np.where(self.indicators & (deviations > 0), INDICATOR_SCALE, deviations)
