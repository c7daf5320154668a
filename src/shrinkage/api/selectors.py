"""What scikit-learn's `SelectFromModel` and `RFE` see of a fitted model.

They read `coef_`, and take its j-th entry for the j-th column of X. With categories, gaps or products a
model has other features than X has columns, so they would rank the wrong ones. scikit-learn offers no way
to tell them so, other than to know who is asking.
"""

import sys

import numpy as np

from shrinkage.arrays import Array
from shrinkage.model.model import Model


def is_read_by_selector() -> bool:
    """Whether the attribute whose getter calls this is being read by one of scikit-learn's selectors."""
    reader = sys._getframe(2).f_globals.get("__name__", "")
    return reader.startswith("sklearn.feature_selection")


def column_norms(model: Model) -> Array:
    """For each column of X, the norm of the coefficients of all the features that read it.

    A table's values count in proportion to the training rows at each.
    """
    terms, squares = model.terms, np.square(model.coef).sum(0)
    totals = np.zeros(len(terms.starts) - 1)
    if terms.lookups:
        for term, lookup in zip(terms, terms.lookups, strict=True):
            totals[[axis.column for axis in lookup.axes]] += np.average(
                squares[term.features], weights=lookup.rows
            )
        return np.sqrt(totals)
    totals += np.bincount(terms.origins, squares[: terms.inputs], len(totals))
    for square, sources in zip(squares[terms.inputs :], terms.sources, strict=True):
        totals[np.unique(terms.origins[list(sources)])] += square
    return np.sqrt(totals)


def has_a_feature_for_each_column(model: Model) -> bool:
    return not (model.terms.is_expanded or model.is_additive) and bool(
        (np.diff(model.terms.starts) == 1).all()
    )
