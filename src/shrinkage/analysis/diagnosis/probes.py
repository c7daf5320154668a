"""Other models, tried on the same folds: with the terms that this one misses, and with fewer features.

All that a fold's model is made from, the choice of terms and of degree included, comes from that fold's
training rows.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from shrinkage.analysis.diagnosis.case import Case
from shrinkage.analysis.diagnosis.errors import gain, row_errors
from shrinkage.analysis.diagnosis.findings import Remedy
from shrinkage.analysis.diagnosis.refit import Refit, training_on
from shrinkage.analysis.diagnosis.terms import Basis, Term, highest_degree
from shrinkage.analysis.diagnosis.validation import Validation
from shrinkage.arrays import Array
from shrinkage.design.dense import DenseMatrix
from shrinkage.design.interfaces import Matrix
from shrinkage.design.rules import ColumnRules
from shrinkage.design.sparse import SparseMatrix
from shrinkage.path.grid import SHALLOW, automatic_grid
from shrinkage.problem.data import Data, Sample

# Folds are tried until they have held out this many rows, which measures a gain of 10% to about 3%.
_ENOUGH_TESTED = 500
# Fewer will do once the gain is this many standard errors from the size that makes it clear.
_FEWEST_TESTED, _SETTLED = 40, 3.0
# Folds share most of their rows, so what the first two do not find is not there.
_FIRST_LOOK = 2
# Past this many training rows, and this many for each feature, more would lower the error by under 1%.
_MOST_ROWS, _ROWS_PER_FEATURE = 4000, 100
# The features whose terms are searched, and those read to choose them, if dense and if sparse.
_MOST_SEARCHED, _MOST_READ, _MOST_READ_SPARSE = 48, 1000, 100
_LAMS = 8
# A short path goes this far down where there are over twice as many rows as features.
_DEEP = 1e-3
# A row that is all but certain would otherwise have an enormous working residual.
_LEAST_CURVATURE = 0.02
# A term that beats its price by this much is under one in a hundred to be chance.
_CLEAR_WORTH = 6.0
_TERMS_NAMED = 6
# In standard deviations. On the diamonds and wine data, one row beyond this undid all that powers gained.
_EXTREME = 7.0


@dataclass(frozen=True)
class _Variant:
    """Another model for one fold. `train` and `test` are rows of its own `data`."""

    data: Data
    train: Sample
    test: Array
    found: Any = None


def missed_terms(case: Case, validation: Validation, clear: float) -> Remedy | None:
    """The gain from adding the powers and products that explain each fold's training residuals."""
    data, plain = case.data, case.at_degree(1)

    def vary(train: Sample, test: Array) -> _Variant | None:
        fit = Refit.at(data, train, validation.curve.x[validation.best], validation.tol)
        some = data.sample(case.draws.of(train.rows, _MOST_ROWS))
        matrix = fit.training.matrix if plain is data else _seen_from(plain, train)
        strength = np.zeros(plain.matrix.shape[1] + 1)
        if plain is data:
            strength[fit.solutions.columns] = np.abs(fit.solutions.theta[0]).sum(0)
        mean = data.family.mean(fit.eta(some.rows))[0]
        degrees = case.degree, highest_degree(case.degree)
        features, worths = _search(case, matrix, some, mean, strength[:-1], *degrees)
        if not (terms := list(worths)):
            return None
        rows = np.concatenate([train.rows, test])
        used, places = np.unique(np.concatenate(terms), return_inverse=True)
        local = [
            tuple(part.tolist()) for part in np.split(places, np.cumsum([len(term) for term in terms])[:-1])
        ]
        basis = Basis(_read(matrix, rows, features[used]), train.weights, max(map(len, terms)))
        wider = _with_columns(fit.training.data, fit.training.matrix, rows, basis.values(local).T)
        found = [tuple(sorted(features[list(term)].tolist())) for term in _clear(worths)]
        return _Variant(
            wider,
            Sample(np.arange(len(train.rows)), train.weights),
            np.arange(len(train.rows), len(rows)),
            found,
        )

    if (tried := _try(case, validation, clear, vary)) is None:
        return None
    share, se, found = tried
    votes = Counter(term for terms in found for term in terms)
    agreed = [term for term, count in votes.most_common() if 2 * count > max(votes.values())]
    powered = [{j for j in term if term.count(j) > 1} for term in agreed]
    wild = [j for j in sorted(set().union(*powered)) if _has_extremes(plain, j)]
    tame = [term for term, own in zip(agreed, powered, strict=True) if own.isdisjoint(wild)]
    return Remedy(
        "higher degree",
        share,
        se,
        degree=max(map(len, agreed)),
        terms=tuple(map(case.name_of, tame[:_TERMS_NAMED])),
        splines=tuple(case.name_of((j,)) for j in wild),
    )


def _has_extremes(data: Data, feature: int) -> bool:
    values = data.matrix.column(feature)[data.everything.rows]
    return bool(np.abs(values - values.mean()).max() > _EXTREME * values.std())


def fewer_features(case: Case, validation: Validation, clear: float) -> Remedy | None:
    """The gain from the lowest degree that the training rows call for; at degree 1, from the lasso."""
    data = case.data
    if validation.gap < clear:  # Fewer features can save no more than all of them learn of the noise.
        return None

    def by_degree(train: Sample, test: Array) -> _Variant | None:
        plain = case.at_degree(1)
        some = data.sample(case.draws.of(train.rows, _MOST_ROWS))
        mean = np.repeat((data.y.take(some.rows, 1) @ some.weights)[:, None], len(some.rows), 1)
        strength = np.zeros(plain.matrix.shape[1])
        _, worths = _search(case, _seen_from(plain, train), some, mean, strength, 1, case.degree)
        degree = max(map(len, worths), default=1)
        return _Variant(case.at_degree(degree), train, test, degree) if degree < case.degree else None

    if case.degree > 1:
        tried = _try(case, validation, clear, by_degree)
    elif data.l1_ratio < 1 and data.matrix.shape[1] > 2:
        lasso = replace(data, l1_ratio=1.0)
        tried = _try(case, validation, clear, lambda train, test: _Variant(lasso, train, test))
    else:
        return None
    return tried and Remedy("fewer features", *tried[:2], degree=Counter(tried[2]).most_common(1)[0][0])


def _try(
    case: Case, validation: Validation, clear: float, vary: Callable[[Sample, Array], _Variant | None]
) -> tuple[float, float, list[Any]] | None:
    """The variants' gain at their best `lam` over the model at its own best, its se, and what each found.

    `clear` is the gain that would decide the verdict.
    """
    data, lams, tested, old, new, found = case.data, None, [], [], [], []
    most_rows = max(_MOST_ROWS, _ROWS_PER_FEATURE * data.matrix.shape[1])
    # Backwards, because time-ordered folds have the most training rows last.
    for fold, test, errors in zip(
        case.folds[::-1], validation.tested[::-1], validation.errors[::-1], strict=True
    ):
        if not len(test):
            continue
        train = fold.training_sample(data)
        if len(train.rows) > most_rows:
            train = data.sample(case.draws.of(train.rows, most_rows))
        tested.append(test)
        old.append(errors[validation.best])
        if variant := vary(train, test):
            training = training_on(variant.data, variant.train, _LAMS)
            if lams is None:
                tall = len(train.rows) > 2 * variant.data.matrix.shape[1]
                grid = automatic_grid(training, _DEEP if tall else SHALLOW)
                # A ridge grid begins far above anything of use.
                lams = np.geomspace(
                    grid[0] / 2 if training.data.l1_ratio else grid[-1] * 1e3, grid[-1], _LAMS
                )
            new.append(
                row_errors(
                    variant.data, variant.test, Refit(training, lams, validation.tol).eta(variant.test)
                )
            )
            found.append(variant.found)
        else:
            new.append(np.broadcast_to(old[-1], (_LAMS, len(test))))
        rows, along = np.concatenate(tested), np.hstack(new)
        share, se = gain(case, rows, np.concatenate(old), along[(along @ data.weights[rows]).argmin()])
        settled = len(rows) >= _FEWEST_TESTED and abs(share - clear) > _SETTLED * se
        if settled or len(rows) >= _ENOUGH_TESTED or (len(tested) >= _FIRST_LOOK and not found):
            break
    return (share, se, found) if found else None


def _search(
    case: Case, matrix: Matrix, sample: Sample, mean: Array, strength: Array, above: int, highest: int
) -> tuple[Array, dict[Term, float]]:
    """The features searched, and the terms of them that explain what `mean` leaves of the target."""
    plain = case.at_degree(1)
    allowed = np.flatnonzero((plain.factors < np.inf) & (case.origins >= 0))
    if not len(allowed):
        return allowed, {}
    most = _MOST_READ if matrix.dense else _MOST_READ_SPARSE
    features = allowed[np.argsort(-strength[allowed], kind="stable")[:most]]
    values, weights = _read(matrix, sample.rows, features), sample.weights
    residual = plain.y.take(sample.rows, 1) - mean
    residual /= np.abs(residual).max() or 1.0
    if len(features) > highest:  # The order decides which features get the products of high degree.
        scores = ((Basis(values, weights, 2).table[1:] @ (residual * weights).T) ** 2).sum((0, 2))
        scores = scores / ((residual**2 @ weights).sum() or 1.0) + strength[features] ** 2
        order = np.argsort(-scores, kind="stable")[:_MOST_SEARCHED]
        features, values = features[order], values[order]
    curvature = np.maximum((mean * (1 - mean)).mean(0), _LEAST_CURVATURE) if plain.family.has_classes else 1.0
    basis = Basis(values, weights, highest)
    return features, basis.search(residual / curvature, weights * curvature, above, case.origins[features])


def _clear(worths: dict[Term, float]) -> list[Term]:
    """Not the terms that scraped in, which must not set the degree that is advised."""
    least = min(_CLEAR_WORTH, max(worths.values()))
    return [term for term, worth in worths.items() if worth >= least]


def _read(matrix: Matrix, rows: Array, features: Array) -> Array:
    """A dense (features, rows) copy."""
    if isinstance(matrix, DenseMatrix):
        return np.ascontiguousarray(matrix.X[np.ix_(rows, features)].T, np.float64)
    assert isinstance(matrix, SparseMatrix)
    return matrix.X[:, features][rows].T.toarray(order="C")


def _seen_from(data: Data, sample: Sample) -> Matrix:
    """The matrix with its missing values filled from these rows alone."""
    return training_on(data, sample, 1).matrix if data.rules.fills or data.rules.rebuild else data.matrix


def _with_columns(data: Data, matrix: Matrix, rows: Array, extra: Array) -> Data:
    """These rows of `matrix`, with more columns."""
    p, more, scales = matrix.shape[1], extra.shape[1], data.rules.scales
    if isinstance(matrix, DenseMatrix):
        matrix = DenseMatrix(np.hstack([matrix.X[rows], extra]))
    else:
        assert isinstance(matrix, SparseMatrix)
        joined = sp.hstack([matrix.X[rows], sp.csr_array(extra)], format="csr")
        matrix = SparseMatrix(joined, np.append(matrix.offset, np.zeros(more)))
    return replace(
        data,
        matrix=matrix,
        y=data.y.take(rows, 1),
        weights=data.weights[rows],
        offset=None if data.offset is None else data.offset.take(rows, 1),
        factors=np.append(data.factors, np.ones(more)),
        n_features=p + more,
        kept=None,
        rules=ColumnRules(scales=None if scales is None else lambda sd: np.append(scales(sd[:p]), sd[p:])),
    )
