"""The negative binomial's dispersion α: the likeliest, given a Poisson fit's held-out means μ.

With k = 1/α, log p(y) = log Γ(y + k) − log Γ(k) + y·log(αμ) − (y + k)·log(1 + αμ) + a constant.
Fitted means would lie too near y, and on wide data would leave no dispersion at all.
"""

from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import gammaln

from shrinkage.api.inputs import Prepared
from shrinkage.api.options import Options
from shrinkage.api.splits import make_folds
from shrinkage.errors import InputError
from shrinkage.families import FAMILIES
from shrinkage.results import Path
from shrinkage.selection.cross_validation import Plan, cross_validate

# The estimate is flat in lam near its best, so few folds and every fourth value are enough.
_FOLDS, _STRIDE = 5, 4
# At the least, the variance is within 1% of Poisson's; a smaller α would only lose digits.
_LEAST, _MOST = 1e-2, 1e4


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class DispersedPath(Path):
    """A negative binomial path, and the `dispersion` that it was fitted with."""

    dispersion: float


def with_dispersion(prepared: Prepared, options: Options) -> Prepared:
    data, cv = prepared.data, options.cv
    counted = cv is None or isinstance(cv, Integral) or (isinstance(cv, str) and cv == "loo")
    poisson = replace(data, family=FAMILIES["poisson"], adapt=None, blends=(1.0,), max_rounds=None)
    try:
        folds = make_folds(prepared, replace(options, cv=_FOLDS) if counted else options)
        found = cross_validate(poisson, folds, Plan(keep_all=True, stride=_STRIDE)).result
    except InputError as error:
        raise InputError(f"The dispersion could not be estimated; give it as a number. {error}") from None
    y, shares = found.held_out.y, found.held_out.weights / found.held_out.weights.sum()
    mean = found.held_out.predictions[found.index_min].clip(1e-100, 1e100)

    def surprise(log_alpha: float) -> float:
        k, excess = np.exp(-log_alpha), np.exp(log_alpha) * mean
        return -shares @ (gammaln(y + k) - gammaln(k) + y * np.log(excess) - (y + k) * np.log1p(excess))

    limits = np.log([_LEAST / max(shares @ y, 1), _MOST])
    alpha = np.exp(minimize_scalar(surprise, bounds=limits, method="bounded").x)
    # The means are only as exact as tol, so further digits would be the solver's noise.
    return replace(prepared, data=replace(data, family=data.family.with_shape(float(f"{alpha:.3g}"))))
