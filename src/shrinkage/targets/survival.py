"""A Cox model's times and strata."""

import numpy as np

from shrinkage.arrays import Array
from shrinkage.families.cox import Survival
from shrinkage.targets.beside import read_labels
from shrinkage.targets.observations import Observations


def read_strata(given: Observations, present: Array) -> tuple[tuple[str, ...], Array]:
    """The strata's labels as text, and each present row's position among them."""
    if given.strata is None:
        return (), np.zeros(np.count_nonzero(present), np.intp)
    from shrinkage.columns.levels import level_text

    labels, codes = read_labels(given, "strata", present)
    return tuple(map(level_text, labels.tolist())), codes


def survival_of(y: Array, strata: Array, ties: str) -> Survival:
    """The risk periods, from the rows (start,) stop and event of y."""
    start = y[0] if len(y) == 3 else np.full(y.shape[1], -np.inf)
    return Survival(start, y[-2], strata, ties == "efron")
