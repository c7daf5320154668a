"""Coefficients ranked by standardised size. A term is one feature's coefficient for one output."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Array
from shrinkage.plot.text import printable


@dataclass(frozen=True, eq=False)
class Terms:
    """Term t is entry t of an (outputs, features) array of coefficients, read row by row."""

    feature_names: Sequence[str] | None
    sds: Array
    classes: Array | None
    outputs: int

    def name(self, term: int, limit: int) -> str:
        output, feature = divmod(term, len(self.sds))
        name = printable(self.feature_names[feature], limit) if self.feature_names else f"x{feature}"
        if self.classes is None or self.outputs == 1:
            return name
        return f"{name} [{printable(self.classes[output], limit // 2)}]"

    def standardised(self, coef: Array, terms: Array) -> Array:
        """Each term's effect for one standard deviation of its feature."""
        return coef.ravel()[terms] * self.sds[terms % len(self.sds)]

    def largest(self, coef: Array, count: int) -> Array:
        """Up to `count` terms that are not zero, the largest standardised size first."""
        used = np.flatnonzero(coef != 0)
        return used[largest_first(np.abs(self.standardised(coef, used)), count)]


def largest_first(sizes: Array, count: int) -> Array:
    """The positions of the `count` largest sizes."""
    if len(sizes) <= count:
        return np.argsort(-sizes, kind="stable")
    top = np.sort(np.argpartition(-sizes, count)[:count])
    return top[np.argsort(-sizes[top], kind="stable")]


def odds_ratios(coef: Array, terms: Array) -> Array:
    """The factor on a class's odds against the other class, or against the others' geometric mean."""
    log_odds, outputs = coef.ravel()[terms], len(coef)
    if outputs > 1:
        log_odds = log_odds - (coef[:, terms % coef.shape[1]].sum(0) - log_odds) / (outputs - 1)
    with np.errstate(over="ignore"):
        return np.exp(log_odds)
