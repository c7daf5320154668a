"""Coefficients ranked by standardised size. A term is one feature's coefficient for one output."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Array
from shrinkage.model.effects import against_other_classes
from shrinkage.text import printable


@dataclass(frozen=True, eq=False)
class Ranking:
    """Term t is entry t of an (outputs, features) array of coefficients, read row by row.

    `labels` name the outputs: the classes, or the targets.
    """

    feature_names: Sequence[str] | None
    sds: Array
    labels: Array | Sequence[str] | None
    outputs: int

    def name(self, term: int, limit: int) -> str:
        output, feature = divmod(term, len(self.sds))
        name = printable(self.feature_names[feature], limit) if self.feature_names else f"x{feature}"
        if self.labels is None or self.outputs == 1:
            return name
        return f"{name} [{printable(self.labels[output], limit // 2)}]"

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


def output_labels(classes: Array | None, targets: Sequence[str], outputs: int) -> Array | Sequence[str]:
    """The classes, or else the targets' names. Those of an array are y0, y1 and so on."""
    if classes is not None:
        return classes
    return targets if len(targets) == outputs else [f"y{k}" for k in range(outputs)]


def ratios(coef: Array, terms: Array) -> Array:
    """e^coefficient. Of several classes, the factor on one's odds against the others' geometric mean."""
    outputs, features = np.divmod(terms, coef.shape[1])
    logs = coef[:, features] if len(coef) == 1 else against_other_classes(coef[:, features])
    with np.errstate(over="ignore"):
        return np.exp(logs[outputs, np.arange(len(terms))])
