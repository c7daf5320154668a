"""`degree="cv"`: each degree's whole path on the same folds, until higher ones stop helping."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from shrinkage.api.inputs import Prepared, with_terms
from shrinkage.errors import InputError
from shrinkage.results import CrossValidation
from shrinkage.selection.cross_validation import Validated
from shrinkage.spec.model_spec import ModelSpec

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


def choose_degree(
    prepared: Prepared, options: ModelSpec, validate: Callable[[Prepared], Validated]
) -> tuple[Prepared, Validated]:
    """The lowest degree that the best one does not clearly beat. `prepared` is of degree 1."""
    results = [validate(prepared)]
    leader = 1
    for degree in range(2, HIGHEST + 1):
        count, best = prepared.expander.count(degree), results[leader - 1].result
        affordable = degree == 2 or (count <= _MOST_TERMS and prepared.expander.has_room_for(count))
        hopeful = count <= _CHEAP_TERMS or degree - leader <= _PATIENCE
        new = count > prepared.expander.count(degree - 1)
        if not (affordable and hopeful and new) or _is_exact(best):
            break
        try:
            results.append(validate(with_terms(prepared, options, degree)))
        except InputError:  # The terms overflow, or with no penalty they separate the classes.
            if not prepared.expander.has_room_for(count):
                raise
            break
        if least_error(results[-1].result) < least_error(best):
            leader = degree
    best = results[leader - 1].result
    chosen = next(d for d, each in enumerate(results, 1) if not _clearly_better(best, each.result))
    validated = results[chosen - 1]
    errors = tuple(float(each.result.mean[each.result.index_min]) for each in results)
    result = DegreeValidation(**vars(validated.result), degree=chosen, degree_errors=errors)
    return with_terms(prepared, options, chosen), replace(validated, result=result)


def least_error(cv: CrossValidation) -> float:
    """Lower is better, for a score too."""
    return float(-cv.mean.max() if cv.higher_is_better else cv.mean.min())


def _is_exact(cv: CrossValidation) -> bool:
    return not cv.higher_is_better and least_error(cv) <= _ROUNDING * cv.null_mean


def _clearly_better(best: CrossValidation, other: CrossValidation) -> bool:
    """By its own standard error, or by twice that of the difference, which shared folds make smaller."""
    margin = np.nan_to_num(best.se[best.index_min])
    if best.fold_errors is not None and other.fold_errors is not None and best.n_folds > 1:
        differences = other.fold_errors[:, other.index_min] - best.fold_errors[:, best.index_min]
        differences = differences[~np.isnan(differences)]
        margin = min(margin, 2 * differences.std(ddof=1) / np.sqrt(len(differences)))
    return bool(least_error(other) - least_error(best) > margin + _ROUNDING * abs(best.null_mean))
