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
    # Kernels work in arrays that they are given, so they need not count references, which is slow.
    "_nrt": False,
}
_compile: Any = numba.njit

# Numba checks a signed index for wrap-around, which stops a loop from vectorising.
index = np.uint64


def kernel(function: Callable[..., Any], *signature: Any, allocates: bool = False) -> Any:
    """A function that Python calls. With a signature it is compiled at once, and for that alone."""
    options = _OPTIONS | {"_nrt": allocates}
    try:
        return _compile(*signature, cache=True, **options)(function)
    except (RuntimeError, OSError):  # No folder is writable, so each process compiles for itself.
        return _compile(*signature, **options)(function)


def inner(function: Callable[..., Any]) -> Any:
    """A function that only kernels call. It compiles faster for having no Python entry."""
    return _compile(no_cpython_wrapper=True, **_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """The same, copied into its one caller. Numba would otherwise compile all that it calls once more."""
    return _compile(inline="always", **_OPTIONS)(function)


def any_array(dtype: Any, ndim: int) -> Any:
    """The type of an array with any strides, writable or not, so that one compilation serves them all."""
    return numba.types.Array(numba.from_dtype(np.dtype(dtype)), ndim, "A", readonly=True)
