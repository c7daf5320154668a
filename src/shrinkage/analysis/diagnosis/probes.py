"""Other models, tried on the same folds: with the terms that this one misses, and with fewer features.

All that a fold's model is made from, the choice of terms and of degree included, comes from that fold's
training rows.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkage.analysis.diagnosis.case import Case, Gain
from shrinkage.analysis.diagnosis.findings import Remedy
from shrinkage.analysis.diagnosis.term_search import Basis, Term, highest_degree
from shrinkage.analysis.diagnosis.validation import Validation
from shrinkage.analysis.refit import Refit, solver_on
from shrinkage.arrays import Array
from shrinkage.design.interfaces import Matrix
from shrinkage.design.rules import ColumnRules
from shrinkage.path.grid import SHALLOW, automatic_grid
from shrinkage.path.in_memory import InMemorySolver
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
# A row that is all but certain would have an enormous working residual, so its curvature is kept above
# this share of the mean curvature, or for classes of that at even odds.
_LEAST_CURVATURE, _EVEN_ODDS = 0.08, 0.25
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


@dataclass(frozen=True)
class _Trial:
    """The variants' gain, and what each fold's variant found."""

    gain: Gain
    found: list[Any]


def missed_terms(case: Case, validation: Validation, clear: float) -> Remedy | None:
    """The gain from adding the powers and products that explain each fold's training residuals."""
    data, plain = case.data, case.at_degree(1)

    def vary(train: Sample, test: Array) -> _Variant | None:
        fit = Refit.at(data, train, validation.curve.x[validation.best], validation.tol)
        some = data.sample(case.subsampler.draw(train.rows, _MOST_ROWS))
        matrix = fit.solver.matrix if plain is data else _matrix_learnt_on(plain, train)
        strength = np.zeros(plain.matrix.shape[1] + 1)
        if plain is data:
            strength[fit.solutions.columns] = np.abs(fit.solutions.theta[0]).sum(0)
        rows, own = np.concatenate([train.rows, test]), Sample(np.arange(len(train.rows)), train.weights)

        def search(eta: Array) -> dict[Term, float]:
            return _search(case, matrix, some, eta, strength[:-1], case.degree, highest_degree(case.degree))

        def with_terms(worths: dict[Term, float]) -> Data:
            values = _term_values(matrix, rows, train.weights, list(worths))
            return _with_columns(fit.solver.data, fit.solver.matrix, rows, values.T)

        if not (worths := search(fit.eta(some.rows)[0])):
            return None
        lowest = min(map(len, worths))
        if data.family.non_negative and max(map(len, worths)) > lowest:
            # Under a log link a missed term leaves its exponential in the residual, which looks like its
            # powers. So the lowest terms are fitted first, and the rest must show again.
            worths = {term: worth for term, worth in worths.items() if len(term) == lowest}
            solver = solver_on(with_terms(worths), own, 1)
            eta = Refit(solver, _short_grid(solver)[-1:], validation.tol).eta(
                np.searchsorted(train.rows, some.rows)
            )
            worths |= {term: worth for term, worth in search(eta[0]).items() if term not in worths}
        return _Variant(with_terms(worths), own, np.arange(len(train.rows), len(rows)), _clear(worths))

    if (tried := _try(case, validation, clear, vary)) is None:
        return None
    votes = Counter(term for terms in tried.found for term in terms)
    agreed = [term for term, count in votes.most_common() if 2 * count > max(votes.values())]
    powered = [{j for j in term if term.count(j) > 1} for term in agreed]
    extreme = [j for j in sorted(set().union(*powered)) if _has_extremes(plain, j)]
    safe = [term for term, own in zip(agreed, powered, strict=True) if own.isdisjoint(extreme)]
    return Remedy(
        "higher degree",
        *tried.gain,
        degree=max(map(len, agreed)),
        terms=tuple(map(case.name_of, safe[:_TERMS_NAMED])),
        splines=tuple(case.name_of((j,)) for j in extreme),
    )


def _has_extremes(data: Data, feature: int) -> bool:
    values = data.matrix.column(feature)[data.everything.rows]
    return bool(np.abs(values - values.mean()).max() > _EXTREME * values.std())


def fewer_features(case: Case, validation: Validation, clear: float) -> Remedy | None:
    """The gain from the lowest degree that the training rows call for; at degree 1, from the lasso."""
    data, curve = case.data, validation.curve
    # Fewer features can save no more than all of them learn of the noise.
    errors = curve.held_out[validation.best], curve.training.min()
    if case.share_removed(*map(validation.reducible, errors)) < clear:
        return None

    def by_degree(train: Sample, test: Array) -> _Variant | None:
        plain = case.at_degree(1)
        some = data.sample(case.subsampler.draw(train.rows, _MOST_ROWS))
        loss = data.loss(some.rows, some.weights)
        eta = loss.null_intercepts()[:, None] + (
            np.zeros(len(some.rows)) if loss.offset is None else loss.offset
        )
        strength = np.zeros(plain.matrix.shape[1])
        worths = _search(case, _matrix_learnt_on(plain, train), some, eta, strength, 1, case.degree)
        degree = max(map(len, worths), default=1)
        return _Variant(case.at_degree(degree), train, test, degree) if degree < case.degree else None

    if case.degree > 1:
        tried = _try(case, validation, clear, by_degree)
    elif data.l1_ratio < 1 and data.matrix.shape[1] > 2:
        lasso = replace(data, l1_ratio=1.0)
        tried = _try(case, validation, clear, lambda train, test: _Variant(lasso, train, test))
    else:
        return None
    if tried is None:
        return None
    return Remedy("fewer features", *tried.gain, degree=Counter(tried.found).most_common(1)[0][0])


def _try(
    case: Case, validation: Validation, clear: float, vary: Callable[[Sample, Array], _Variant | None]
) -> _Trial | None:
    """Compares each fold's variant, at the variants' best `lam`, with the model at its own best.

    `clear` is the gain that would decide the verdict. The result is None if no fold has a variant.
    """
    data, lams, tested, old, new, found = case.data, None, [], [], [], []
    most_rows, gain = max(_MOST_ROWS, _ROWS_PER_FEATURE * data.matrix.shape[1]), Gain(0.0, 0.0)
    # Backwards, because time-ordered folds have the most training rows last.
    for fold, test, eta in zip(case.folds[::-1], validation.tested[::-1], validation.etas[::-1], strict=True):
        if not len(test):
            continue
        train = fold.training_sample(data)
        if len(train.rows) > most_rows:
            train = data.sample(case.subsampler.draw(train.rows, most_rows))
        tested.append(test)
        old.append(eta[validation.best])
        if variant := vary(train, test):
            solver = solver_on(variant.data, variant.train, _LAMS)
            lams = _short_grid(solver) if lams is None else lams
            new.append(Refit(solver, lams, validation.tol).eta(variant.test))
            found.append(variant.found)
        else:
            new.append(np.broadcast_to(old[-1], (_LAMS, *old[-1].shape)))
        rows, along = np.concatenate(tested), np.concatenate(new, 2)
        if not (count := case.informative(rows)):
            continue
        best = along[case.mean_errors(rows, along).argmin()]
        gain = case.gain(rows, *case.paired_errors(rows, np.hstack(old), best))
        settled = count >= _FEWEST_TESTED and abs(gain.share - clear) > _SETTLED * gain.se
        if settled or count >= _ENOUGH_TESTED or (len(tested) >= _FIRST_LOOK and not found):
            break
    return _Trial(gain, found) if found else None


def _short_grid(solver: InMemorySolver) -> Array:
    tall = solver.n_rows > 2 * solver.data.matrix.shape[1]
    grid = automatic_grid(solver, _DEEP if tall else SHALLOW)
    # A ridge grid begins far above anything of use.
    return np.geomspace(grid[0] / 2 if solver.data.l1_ratio else grid[-1] * 1e3, grid[-1], _LAMS)


def _working_residual(data: Data, sample: Sample, eta: Array) -> tuple[Array, Array | float]:
    """Minus the loss's gradient in η, as (outputs, rows), and each row's expected curvature."""
    family, loss = data.family, replace(data.loss(sample.rows, sample.weights), offset=None)
    residual = loss.evaluate(eta[None].copy(), False).residual[0] / sample.weights
    if family.standardizes_y or not family.rowwise:
        return residual, 1.0
    curvature = family.terms(family.mean(eta[None])[0], eta[None], family.shape)[2][0].mean(0)
    typical = _EVEN_ODDS if family.has_classes else curvature @ sample.weights
    return residual, np.maximum(curvature / typical, _LEAST_CURVATURE)


def _search(
    case: Case, matrix: Matrix, sample: Sample, eta: Array, strength: Array, above: int, highest: int
) -> dict[Term, float]:
    """The terms that explain what η leaves of the target, each with its worth."""
    plain = case.at_degree(1)
    allowed = np.flatnonzero((plain.factors < np.inf) & (case.origins >= 0))
    if not len(allowed):
        return {}
    most = _MOST_READ if matrix.dense else _MOST_READ_SPARSE
    features = allowed[np.argsort(-strength[allowed], kind="stable")[:most]]
    values, weights = _read(matrix, sample.rows, features), sample.weights
    residual, curvature = _working_residual(plain, sample, eta)
    residual /= np.abs(residual).max() or 1.0
    if len(features) > highest:  # The order decides which features get the products of high degree.
        scores = ((Basis(values, weights, 2).table[1:] @ (residual * weights).T) ** 2).sum((0, 2))
        scores = scores / ((residual**2 @ weights).sum() or 1.0) + strength[features] ** 2
        order = np.argsort(-scores, kind="stable")[:_MOST_SEARCHED]
        features, values = features[order], values[order]
    worths = Basis(values, weights, highest).search(
        residual / curvature, weights * curvature, above, case.origins[features], plain.independent_outputs
    )
    return {tuple(sorted(features[list(term)].tolist())): worth for term, worth in worths.items()}


def _term_values(matrix: Matrix, rows: Array, weights: Array, terms: list[Term]) -> Array:
    """The terms on these rows, as (terms, rows), with polynomials learnt on the first `len(weights)`."""
    features = np.unique(np.concatenate(terms))
    basis = Basis(_read(matrix, rows, features), weights, max(map(len, terms)))
    return basis.values([tuple(np.searchsorted(features, term).tolist()) for term in terms])


def _clear(worths: dict[Term, float]) -> list[Term]:
    """The terms with clear evidence. One that was only just accepted must not set the degree advised."""
    least = min(_CLEAR_WORTH, max(worths.values()))
    return [term for term, worth in worths.items() if worth >= least]


def _read(matrix: Matrix, rows: Array, features: Array) -> Array:
    """Copies these rows and features into a dense array, (features, rows)."""
    p = matrix.shape[1]
    (distinct, at_rows), (used, at) = (np.unique(own, return_inverse=True) for own in (rows, features))
    raw = matrix.design(distinct, np.append(np.zeros(p), -1.0), np.ones(p + 1))
    return raw.take(np.append(used, p), np.float64).rows(at_rows).T[at]


def _matrix_learnt_on(data: Data, sample: Sample) -> Matrix:
    """The matrix with its missing values filled from these rows alone."""
    return solver_on(data, sample, 1).matrix if data.rules.fills or data.rules.rebuild else data.matrix


def _with_columns(data: Data, matrix: Matrix, rows: Array, extra: Array) -> Data:
    """The data of these rows of `matrix` with more columns, each unbounded and a group of its own."""
    p, more, scales = matrix.shape[1], extra.shape[1], data.rules.scales
    unbounded = np.tile([[-np.inf], [np.inf]], more)
    bounds = None if data.bounds is None else np.hstack([data.bounds, unbounded])
    groups = None if data.groups is None else np.append(data.groups, data.groups.max() + 1 + np.arange(more))
    return replace(
        data,
        matrix=matrix.with_columns(rows, extra),
        y=data.y.take(rows, 1),
        weights=data.weights[rows],
        offset=None if data.offset is None else data.offset.take(rows, 1),
        survival=data.survival and data.survival.take(rows),
        bounds=bounds,
        groups=groups,
        factors=np.append(data.factors, np.ones(more)),
        n_features=p + more,
        kept=None,
        rules=ColumnRules(scales=None if scales is None else lambda sd: np.append(scales(sd[:p]), sd[p:])),
    )
