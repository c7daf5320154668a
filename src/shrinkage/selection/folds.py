"""Which rows each fold trains on and which it holds out."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.problem.data import Data, Sample


@dataclass(frozen=True)
class Fold:
    """`test` is sorted and has no row of zero weight. A `train` of None means all other rows."""

    test: Array
    train: Array | None = None

    def training_sample(self, data: Data) -> Sample:
        if self.train is not None:
            return data.sample(self.train)
        weights = data.weights.copy()
        weights[self.test] = 0
        return data.weighted(weights)


def from_labels(rows: Array, labels: Array) -> list[Fold]:
    """One fold for each label 0, 1, ...; rows labelled −1 are never held out."""
    order = np.argsort(labels.astype(np.min_scalar_type(-labels.max() - 1)), kind="stable")
    tests = np.split(rows[order], np.cumsum(np.bincount(labels + 1))[:-1])[1:]
    return [Fold(test) for test in tests if len(test)]


def random_folds(rows: Array, count: int, rng: np.random.Generator, classes: Array | None) -> list[Fold]:
    """Folds of near-equal size, each with its share of every class."""
    order = rng.permutation(len(rows))
    if classes is not None:
        classes = classes[rows]
        order = order[np.argsort(classes[order], kind="stable")]
        # Without its only row a class could not be predicted at all.
        order = order[np.bincount(classes)[classes[order]] > 1]
    if len(order) < 2:
        raise InputError(
            f"Cross-validation needs more rows than n_samples={len(rows)} to hold some out. Give a lam."
        )
    labels = np.full(len(rows), -1)
    labels[order] = np.arange(len(order)) % count
    return from_labels(rows, labels)


def grouped_folds(
    rows: Array, count: int, rng: np.random.Generator, classes: Array | None, groups: Array
) -> list[Fold]:
    """Whole groups, largest first, each dealt to the fold with the fewest rows of its rarest class."""
    _, groups, sizes = np.unique(groups[rows], return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise InputError("All rows are in one group, so none can be held out. Give two groups or more.")
    classes = np.zeros(len(rows), int) if classes is None else classes[rows]
    by_rarity = np.argsort(np.argsort(np.bincount(classes)))[classes]
    rarest = np.full(len(sizes), len(rows))
    np.minimum.at(rarest, groups, by_rarity)
    # A class that only one group has stays in every fold's training rows.
    pairs = np.unique(groups * (classes.max() + 1) + classes)
    pair_groups, pair_classes = np.divmod(pairs, classes.max() + 1)
    alone = set(pair_groups[np.bincount(pair_classes)[pair_classes] == 1].tolist())

    labels, totals, stratum = np.full(len(sizes), -1), [0] * min(count, len(sizes)), None
    for group in np.lexsort((rng.permutation(len(sizes)), -sizes, rarest)).tolist():
        if group not in alone:
            if rarest[group] != stratum:
                stratum, loads = rarest[group], [0] * len(totals)
            fold = labels[group] = min(zip(loads, totals, range(len(totals)), strict=True))[2]
            loads[fold] += sizes[group]
            totals[fold] += sizes[group]
    if labels.max() < 0:
        raise InputError(
            "Each group is the only one with some class, so none can be held out. Use other groups."
        )
    return from_labels(rows, labels[groups])


def time_ordered_folds(rows: Array, count: int) -> list[Fold]:
    """The rows in `count` + 1 consecutive parts; each part after the first is predicted from those before."""
    if len(rows) <= count:
        raise InputError(f"{count} folds in time order need more than {len(rows)} rows. Use fewer folds.")
    edges = len(rows) * np.arange(1, count + 2) // (count + 1)
    return [Fold(rows[edges[i] : edges[i + 1]], rows[: edges[i]]) for i in range(count)]


def given_folds(pairs: Iterable, weights: Array, positions: Array | None = None) -> list[Fold]:
    """From (train, test) indices or masks. `positions` maps the user's rows to ours, or to −1."""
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
