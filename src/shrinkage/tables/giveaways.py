"""Columns that give the target away.

Sort a sample of rows by one column. If it determines the target, by any shape of relation, neighbours
have nearly the same target:

    score = 1 − mean difference between neighbours / mean difference between any two rows

The difference is 0 or 1 for classes, and the squared difference of ranks for numbers.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from shrinkage.arrays import Array, DenseOrSparse
from shrinkage.tables.columns import CategoryColumn
from shrinkage.tables.encoding import Encoded

SAMPLE_ROWS = 3000  # The score's standard error is then under 0.01 near the limits.
CANDIDATES = 200  # Of more numeric columns than this, only the most correlated are sorted.
# The Titanic's lifeboat passes; a penguin's flipper and the best of 7,129 leukaemia genes do not.
CLASS_LIMIT = 0.8
# A diamond's weight, a strong but fair predictor of its price, stays below this.
NUMBER_LIMIT = 0.975
FEWEST_DIFFERENCES = 20  # With fewer rows that differ, some column would pass by chance.


@dataclass(frozen=True)
class Giveaway:
    column: str
    sentence: str


def find_giveaways(encoded: Encoded, y: Array, *, classes: bool) -> list[Giveaway]:
    """The input columns that alone nearly determine `y`, the clearest first."""
    # A random order also breaks ties, so a table sorted by its target fools nothing.
    rows = np.random.default_rng(0).choice(len(y), min(len(y), SAMPLE_ROWS), replace=False)
    _, codes, counts = np.unique(y[rows], return_inverse=True, return_counts=True)
    share_that_differ = 1 - np.sum((counts / len(rows)) ** 2)
    if share_that_differ * len(rows) < FEWEST_DIFFERENCES:
        return []
    target = codes if classes else (np.cumsum(counts) - counts / 2)[codes]
    positions, keys = _sort_keys(encoded, rows, target - target.mean())
    steps = np.diff(target[np.argsort(keys, axis=0, kind="stable")], axis=0)
    if classes:
        changes = np.count_nonzero(steps, axis=0)
        # Less one standard error, or the best of thousands of genes would pass on a few dozen rows.
        scores = 1 - (changes + np.sqrt(2 * changes)) / (share_that_differ * len(steps))
    else:
        scores = 1 - np.mean(steps**2, axis=0) / (2 * target.var())
    clearest = np.argsort(-scores)[: np.count_nonzero(scores >= (CLASS_LIMIT if classes else NUMBER_LIMIT))]
    names = [encoded.encoding.names[positions[index]] for index in clearest]
    advice = "If it is not known at the time of prediction, drop it: the held-out error is then too good."
    return [Giveaway(name, f"Column {name!r} alone nearly determines the target. {advice}") for name in names]


def _sort_keys(encoded: Encoded, rows: Array, centred: Array) -> tuple[list[int], Array]:
    """The positions of the columns to try, and each one's number or level in the sampled rows."""
    encoding, matrix = encoded.encoding, encoded.matrix
    starts = encoding.starts
    categories = [j for j, column in encoding.special.items() if isinstance(column, CategoryColumn)]
    numbers = np.setdiff1d(np.flatnonzero(np.diff(starts)), categories)
    if len(numbers) > CANDIDATES:
        few = _dense(matrix[rows[:CANDIDATES]][:, starts[numbers]]).astype(np.float64)
        few -= few.mean(axis=0)
        spread = np.sqrt(np.einsum("ij,ij->j", few, few))
        correlations = np.abs(centred[:CANDIDATES] @ few) / np.where(spread > 0, spread, 1)
        numbers = numbers[np.argsort(-correlations)[:CANDIDATES]]
    sample = matrix[rows]
    levels = [
        sample[:, starts[j] : starts[j + 1]] @ np.arange(1, starts[j + 1] - starts[j] + 1) for j in categories
    ]
    return [*numbers.tolist(), *categories], np.column_stack([_dense(sample[:, starts[numbers]]), *levels])


def _dense(matrix: DenseOrSparse) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
