"""Some of the rows, spread evenly over them all, for a measure that does not need every one."""

import numpy as np

from shrinkage.arrays import Array
from shrinkage.selection.dealing import lottery


def thinned(count: int, most: int) -> Array:
    """Up to `most` of `count` rows, in order: one from each run of equally many.

    Its place in the run varies, since every third row of a monthly panel has only four of the months.
    """
    starts = np.arange(0, count, step := -(-count // most))
    if step == 1:
        return starts
    return starts + (lottery(np.arange(len(starts))) * np.minimum(step, count - starts)).astype(np.intp)
