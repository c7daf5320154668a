"""The inverse of a positive definite matrix, for solvers that apply it many times."""

import numpy as np
from scipy.linalg import get_lapack_funcs

from shrinkage.arrays import Array


def cholesky_inverse(A: Array) -> Array:
    """A⁻¹ in A's type; the inverse of its diagonal if rounding has left A indefinite."""
    factorise, invert = get_lapack_funcs(("potrf", "trtri"), (A,))
    factor, failed = factorise(A.T, lower=True)
    if failed:
        return np.diag(1 / A.diagonal())
    half = invert(factor, lower=True, overwrite_c=True)[0]
    return half.T @ half
