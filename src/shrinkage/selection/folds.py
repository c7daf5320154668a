"""Which rows each fold trains on and which it holds out, for rows that are in memory."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.families import Family
from shrinkage.problem.data import Data, Sample


@dataclass(frozen=True)
class Fold:
    """One split of the rows. `test` is sorted and has no row of zero weight; no `train` means the rest."""

    test: Array
    train: Array | None = None

    def training_sample(self, data: Data) -> Sample:
        if self.train is not None:
            return data.sample(self.train)
        weights = data.weights.copy()
        weights[self.test] = 0
        return data.weighted(weights)


def needed_fold_error(family: Family, name: int | str | None) -> InputError:
    """The error for a fold whose training rows lack one of two classes, or have no count or event."""
    what = (
        "of one class"
        if family.has_classes
        else "with a target above zero"
        if family.rowwise
        else "with an event"
    )
    where = "One fold" if name is None else f"Fold {name!r}"
    return InputError(
        f"{where} holds every row {what}, so no model can be fitted without it. "
        "Spread those rows over two folds or groups, or give lam a number."
    )


def from_labels(rows: Array, labels: Array, count: int) -> list[Fold]:
    """One fold for each label below `count` that some row has. Other rows are never held out."""
    order = np.argsort(labels.astype(np.min_scalar_type(count)), kind="stable")
    rows, edges = rows[order], [0, *np.bincount(labels)[:count].cumsum().tolist()]
    return [Fold(rows[start:stop]) for start, stop in pairwise(edges) if stop > start]


def time_ordered_folds(rows: Array, count: int, times: Array | None = None) -> list[Fold]:
    """Cuts the rows into `count` + 1 periods, and predicts each but the first from those before it.

    `times` has one for each of `rows`, and by default is their order. Equal times stay in one period.
    """
    times = np.arange(len(rows)) if times is None else times
    order = np.argsort(times, kind="stable")
    rows, times = rows[order], times[order]
    cuts = len(rows) * np.arange(1, count + 1) // (count + 1)
    edges = np.unique([*np.searchsorted(times, times[cuts]), np.searchsorted(times, times[0], "right")])
    edges = edges[(edges >= max(cuts[0], 1) // 2) & (edges > 0) & (edges < len(rows))][-count:]
    if not len(edges):
        raise InputError("Folds in time order need rows from at least two times. Use other folds.")
    stops = [*edges[1:], len(rows)]
    return [Fold(np.sort(rows[a:b]), np.sort(rows[:a])) for a, b in zip(edges, stops, strict=True)]


def given_folds(pairs: Iterable, weights: Array, positions: Array | None = None) -> list[Fold]:
    """The folds of (train, test) indices or masks. `positions` maps the user's rows to ours, or to −1."""
    folds, n = [], len(weights) if positions is None else len(positions)
    positive = weights > 0
    everywhere = bool(positive.all())
    for number, pair in enumerate(pairs):
        try:
            train, test = (_indices(part, n) for part in pair)
        except (TypeError, ValueError, IndexError):
            raise InputError(
                f"Fold {number} of cv is not a pair (train, test) of row indices below {n}. "
                "Give a count, a splitter, a list of such pairs, or 'loo'."
            ) from None
        if positions is not None:
            train, test = (part[part >= 0] for part in (positions[train], positions[test]))
        if not everywhere:
            train, test = train[positive[train]], test[positive[test]]
        if not len(test):
            continue
        if not len(train):
            raise InputError(
                f"Fold {number} of cv has no training rows with a positive weight. Use other folds."
            )
        seen = ~positive
        seen[train] = True
        shared = seen[test].any()
        seen[test] = True
        complement = not shared and len(train) + len(test) == np.count_nonzero(positive) and seen.all()
        folds.append(Fold(np.sort(test), None if complement else train))
    if not folds:
        raise InputError("cv holds out no rows with a positive weight. Give folds that do.")
    return folds


def _indices(part: object, n: int) -> Array:
    indices = np.asarray(part)
    if indices.dtype == bool and indices.shape == (n,):
        return np.flatnonzero(indices)
    if indices.size == 0:
        return np.zeros(0, np.intp)
    if indices.ndim != 1 or indices.dtype.kind not in "iu" or indices.min() < 0 or indices.max() >= n:
        raise IndexError
    return indices.astype(np.intp, copy=False)
