"""A solver's path as the user gets it: with names, and with a warning if it missed `tol`."""

import warnings
from dataclasses import replace

import numpy as np

from shrinkage.api.engine import Engine
from shrinkage.arrays import Array
from shrinkage.errors import ConvergenceWarning
from shrinkage.results import Path


def finished(path: Path, engine: Engine, fold_gaps: Array | float = 0.0, warn: bool = True) -> Path:
    gaps, tol, family = np.maximum(path.gaps, fold_gaps), engine.spec.tol, engine.data.family
    if warn and not (gaps <= tol).all():
        worst = int(np.argmax(np.nan_to_num(gaps, nan=np.inf)))
        cause = (
            f"max_iter={engine.data.max_rounds} may be too low: raise it, or leave it out."
            if engine.data.max_rounds
            else "Rounding stopped further progress, as it does when tol or lam is tiny or columns are "
            "nearly dependent. Raise tol or lam."
        )
        warnings.warn(
            f"{np.sum(~(gaps <= tol))} of {len(gaps)} fits did not reach tol={tol:g}; the worst gap is "
            f"{gaps[worst]:.1e}, at lam={path.lams[worst]:.3g}. {cause}",
            ConvergenceWarning,
            stacklevel=3,
        )
    shape = family.shape if family.shape_name else None
    return replace(path, feature_names=engine.terms.names, classes=engine.response.labels, shape=shape)
