"""The classes of a target, and each row's position among them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.columns import arrays
from shrinkage.errors import InputError
from shrinkage.targets.observations import Observations, name_of

# More than this many classes is nearly always an identifier or a measurement, not a target.
MOST_CLASSES = 1000


@dataclass(frozen=True)
class Classes:
    """The classes that some rows have. Those of different rows add up.

    Attributes:
        labels: As they were read, in order.
        as_given: Each as the user wrote it, padding and all, so that predictions equal y.
        weights: The total weight of each.
    """

    labels: Array
    as_given: Array
    weights: Array

    def __add__(self, other: "Classes") -> "Classes":
        if not len(self.labels) or not len(other.labels):
            return self if len(self.labels) else other
        labels, codes = _distinct(np.concatenate([self.labels, other.labels]), "y")
        as_given = np.concatenate([self.as_given, other.as_given])[np.unique(codes, return_index=True)[1]]
        return Classes(labels, as_given, np.bincount(codes, np.append(self.weights, other.weights)))


def read_classes(given: Observations, labels: Array, weights: Array) -> tuple[Classes, Array]:
    """The classes of the rows with weight, and each row's position among them as (1, rows)."""
    name, table = target_name(given), arrays.is_table(given.X)
    counted: Any = slice(None) if weights.all() else weights > 0
    if labels.dtype.kind in "fc" and not table:
        arrays.finite_numbers(labels, name, len(labels))
    elif labels.dtype == object and not table and any(map(_is_missing, set(labels))):
        row = next(row for row, label in enumerate(labels) if _is_missing(label))
        raise InputError(f"{name} has no label in row {row} (counting from 0). Fix or drop that row.")
    codes = np.zeros(len(labels), np.intp)
    distinct, codes[counted] = _distinct(labels[counted], name)
    as_given = distinct
    if given.from_file and distinct.dtype.kind == "f" and not _is_temporal(given.y):
        whole = (distinct % 1 == 0).all() and (np.abs(distinct) < 2**53).all()
        as_given = distinct.astype(np.int64) if whole else distinct
    elif table:
        from shrinkage.columns.frames import take_rows

        examples = np.zeros(len(distinct), np.intp)
        examples[codes[counted]] = np.arange(len(codes))[counted]
        as_given = np.asarray(take_rows(given.y, examples)).ravel()
    totals = np.bincount(codes[counted], weights[counted], len(distinct))
    return Classes(distinct, as_given, totals), codes[None]


def check_classes(classes: Classes, name: str, two_only: bool) -> None:
    """Refuses a target that has too few classes or too many."""
    labels, count = classes.labels, len(classes.labels)
    if labels.dtype.kind == "f" and count > 2 and (fractions := labels[labels % 1 != 0]).size:
        raise InputError(
            f"Unknown label type: {name} is continuous (it holds {fractions[0]}), not classes. "
            "Fit a regression, or give the classes as text or whole numbers. Proportions need trials=."
        )
    if count < 2:
        raise InputError(
            f"{name} has only one class ({labels.tolist()[0]!r}) among the rows that count. "
            "A classifier needs two or more."
        )
    if count > 2 and two_only:
        raise InputError(
            f"{name} has {count:,} classes, but this family takes two. Use the multinomial family."
        )
    if count > MOST_CLASSES:
        raise InputError(
            f"{name} has {count:,} classes, more than the limit of {MOST_CLASSES:,}. "
            "If it is a measurement, fit a regression; otherwise merge the rare classes."
        )


def indicators(codes: Array, outputs: int) -> Array:
    """y as the families take it, (outputs, rows): the second class's indicator, or one for each class."""
    return (codes[None] if outputs == 1 else codes == np.arange(outputs)[:, None]).astype(np.float64)


def looks_like_classes(known: Array) -> bool:
    """Whether a target with no family given is classes: text, true or false, or just two values."""
    return known.dtype.kind not in "iuf" or len(np.unique(known)) == 2


def target_name(given: Observations) -> str:
    """What a message calls the target."""
    return f"The target {name!r}" if (name := name_of(given.y)) else "y"


def _distinct(labels: Array, name: str) -> tuple[Array, Array]:
    try:
        return arrays.distinct(labels)
    except TypeError:
        raise InputError(f"Unknown label type: {name} mixes kinds of label. Use one kind.") from None


def _is_temporal(column: object) -> bool:
    dtype: Any = getattr(column, "dtype", None)
    return hasattr(dtype, "is_temporal") and dtype.is_temporal()


def _is_missing(label: object) -> bool:
    """Whether it is None, NaN, or pandas' NA, which is neither equal nor unequal to itself."""
    same = label == label
    return label is None or not (same is True or same is np.True_)
