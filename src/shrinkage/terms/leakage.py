"""Target leakage: columns that give the target away.

Sort a sample of rows by one column. If it determines the target, by any shape of relation, neighbours
have nearly the same target:

    score = 1 − mean difference between neighbours / mean difference between any two rows

The difference is 0 or 1 for classes, and the squared difference of ranks for numbers.
"""

from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Array
from shrinkage.design.coded_table import CodedTable
from shrinkage.terms.encoders import CategoryColumn
from shrinkage.terms.encoding import Encoded

SAMPLE_ROWS = 3000  # The score's standard error is then under 0.01 near the limits.
# The Titanic's lifeboat passes; a penguin's flipper and the best of 7,129 leukaemia genes do not.
CLASS_LIMIT = 0.8
# A diamond's weight, a strong but fair predictor of its price, stays below this.
NUMBER_LIMIT = 0.975
FEWEST_DIFFERENCES = 20  # With fewer rows that differ, some column would pass by chance.


@dataclass(frozen=True)
class Leak:
    column: str
    sentence: str


def find_leaks(encoded: Encoded, y: Array, *, classes: bool, among: Array | None = None) -> list[Leak]:
    """The input columns, of those at `among`, that alone nearly determine `y`, clearest first."""
    positions = np.flatnonzero(np.diff(encoded.encoding.starts)) if among is None else among
    # A random order also breaks ties, so a table sorted by its target fools nothing.
    rows = np.random.default_rng(0).choice(len(y), min(len(y), SAMPLE_ROWS), replace=False)
    _, codes, counts = np.unique(y[rows], return_inverse=True, return_counts=True)
    share_that_differ = 1 - np.sum((counts / len(rows)) ** 2)
    if not len(positions) or share_that_differ * len(rows) < FEWEST_DIFFERENCES:
        return []
    target = codes if classes else (np.cumsum(counts) - counts / 2)[codes]
    orders = [np.argsort(_sort_key(encoded, at, rows), kind="stable") for at in positions.tolist()]
    steps = np.diff(target[np.column_stack(orders)], axis=0)
    if classes:
        changes = np.count_nonzero(steps, axis=0)
        # Less one standard error, or the best of thousands of genes would pass on a few dozen rows.
        scores = 1 - (changes + np.sqrt(2 * changes)) / (share_that_differ * len(steps))
    else:
        scores = 1 - np.mean(steps**2, axis=0) / (2 * target.var())
    clearest = np.argsort(-scores)[: np.count_nonzero(scores >= (CLASS_LIMIT if classes else NUMBER_LIMIT))]
    names = [encoded.encoding.names[positions[index]] for index in clearest]
    advice = "If it is not known at the time of prediction, drop it: the held-out error is then too good."
    return [Leak(name, f"Column {name!r} alone nearly determines the target. {advice}") for name in names]


def _sort_key(encoded: Encoded, position: int, rows: Array) -> Array:
    """A column's number or level in the sampled rows."""
    first, stop = encoded.encoding.starts[position : position + 2].tolist()
    is_category, X = isinstance(encoded.encoding.special.get(position), CategoryColumn), encoded.stored
    if isinstance(X, CodedTable):
        return X.codes_with(first)[0].take(rows) if is_category else X.column(first).take(rows)
    width = stop - first if is_category else 1
    return X[:, first : first + width][rows] @ np.arange(1.0, width + 1)
