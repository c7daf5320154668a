"""`degree="cv"`: each degree's whole path on the same folds, until higher ones stop helping."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from shrinkage.api.engine import Engine
from shrinkage.errors import InputError
from shrinkage.results import CrossValidation
from shrinkage.selection.cross_validation import Validated

E = TypeVar("E", bound=Engine)

HIGHEST = 10
# An odd or even function gains nothing from every other degree, so one failure proves nothing.
_PATIENCE = 2
# Up to this many terms a degree costs so little that it is tried whatever the lower ones gave.
_CHEAP_TERMS = 30
# Beyond degree 2, more terms than this are minutes of work and seldom win.
_MOST_TERMS = 3000
# Errors that differ by less than this share of the null model's differ by the solver's tolerance.
_ROUNDING = 1e-9


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class DegreeValidation(CrossValidation):
    """The cross-validation of the chosen `degree`, and the least held-out error of degree 1, 2, ..."""

    degree: int
    degree_errors: tuple[float, ...]


def choose_degree(engine: E, validate: Callable[[E], Validated]) -> tuple[E, Validated]:
    """The lowest degree that the best one does not clearly beat. `engine` is of degree 1."""
    results = [validate(engine)]
    leader = 1
    for degree in range(2, HIGHEST + 1):
        count, best = engine.count_terms(degree), results[leader - 1].result
        affordable = degree == 2 or (count <= _MOST_TERMS and engine.has_room_for(count))
        hopeful = count <= _CHEAP_TERMS or degree - leader <= _PATIENCE
        new = count > engine.count_terms(degree - 1)
        if not (affordable and hopeful and new) or _is_exact(best):
            break
        try:
            results.append(validate(engine.at_degree(degree)))
        except InputError:  # The terms overflow, or with no penalty they separate the classes.
            if not engine.has_room_for(count):
                raise
            break
        if least_error(results[-1].result) < least_error(best):
            leader = degree
    best = results[leader - 1].result
    chosen = next(d for d, each in enumerate(results, 1) if not _clearly_better(best, each.result))
    validated = results[chosen - 1]
    errors = tuple(float(each.result.mean[each.result.index_min]) for each in results)
    result = DegreeValidation(**vars(validated.result), degree=chosen, degree_errors=errors)
    return engine.at_degree(chosen), replace(validated, result=result)


def least_error(cv: CrossValidation) -> float:
    """The best held-out error, with a score negated so that lower is better."""
    return float(-cv.mean.max() if cv.higher_is_better else cv.mean.min())


def _is_exact(cv: CrossValidation) -> bool:
    return not cv.higher_is_better and least_error(cv) <= _ROUNDING * cv.null_mean


def _clearly_better(best: CrossValidation, other: CrossValidation) -> bool:
    """Whether `best` beats `other` by its own standard error, or by twice that of their difference."""
    margin = np.nan_to_num(best.se[best.index_min])
    if best.fold_errors is not None and other.fold_errors is not None and best.n_folds > 1:
        differences = other.fold_errors[:, other.index_min] - best.fold_errors[:, best.index_min]
        differences = differences[~np.isnan(differences)]
        margin = min(margin, 2 * differences.std(ddof=1) / np.sqrt(len(differences)))
    return bool(least_error(other) - least_error(best) > margin + _ROUNDING * abs(best.null_mean))
