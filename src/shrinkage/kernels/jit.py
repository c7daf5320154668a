"""How every kernel is compiled: without the GIL, and cached on disk where that is possible."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

# Reordered sums let loops vectorise. NaN and infinity keep their meaning, to be found in the input.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}

# Numba checks a signed index for wrap-around, which stops a loop from vectorising.
index = np.uint64


def kernel(function: Callable[..., Any]) -> Any:
    """A function that Python calls."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # No folder is writable, so each process compiles for itself.
        return numba.njit(**_OPTIONS)(function)


def inner(function: Callable[..., Any]) -> Any:
    """A function that only kernels call. It compiles faster for having no Python entry."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)
