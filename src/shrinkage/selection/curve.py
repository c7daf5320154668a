"""How far down the automatic grid cross-validation goes, so that the grid never decides the answer."""

import numpy as np

from shrinkage.arrays import Array

# A stage of this many values fills the solvers' windows twice, and then once.
FIRST_STAGE, STAGE = 33, 16
# The error must fall by this share for each tenfold step to be worth following.
_WORTH_FOLLOWING = 0.01
# Nothing is left to gain once the error is this share of the null model's: for numbers because
# float64 has no more digits, and for classes because every row is then predicted with certainty.
_EXHAUSTED, _CERTAIN = 1e-20, 1e-4
_MOST_VALUES = 600


def next_stage(
    grid: Array, lams: Array, mean: Array, se: Array, null: float, unexplained: float, classes: bool
) -> Array:
    """The values to try after `lams`; none if the best has been passed.

    `unexplained` is the training loss at the last value, over the null loss.
    """
    best, done, step = int(mean.argmin()), len(lams), grid[1] / grid[0]
    decade = max(1, round(-1 / np.log10(step)))
    falling = (
        done > 1
        and best >= done - 2
        and mean[max(0, done - 1 - decade // 2)] - mean[-1] > _WORTH_FOLLOWING / 2 * abs(mean[-1])
    )
    if 0 <= mean[best] <= (_CERTAIN if classes else _EXHAUSTED) * null or done >= _MOST_VALUES:
        return grid[:0]
    if done >= len(grid):
        return lams[-1] * step ** np.arange(1, STAGE + 1) if falling else grid[:0]
    risen = mean[-1] > mean[best] + max(se[best], 0.02 * mean[best]) and done - 1 - best >= decade / 2
    saturated = unexplained < 1e-3 and not falling
    return (
        grid[:0]
        if risen or saturated
        else grid[done : done + STAGE + STAGE // 4 * (len(grid) - done <= STAGE + STAGE // 4)]
    )
