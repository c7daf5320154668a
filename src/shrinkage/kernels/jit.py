"""How every kernel is compiled: without the GIL, and cached on disk where that is possible."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np

from shrinkage.kernels.compiler import InnerCompiler, KernelCompiler
from shrinkage.kernels.disk_cache import DiskCache
from shrinkage.kernels.fingerprint import UnknownSource, describe, digest

# Reordered sums let loops vectorise. NaN and infinity keep their meaning, to be found in the input.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    # Kernels work in arrays that they are given, so they need not count references, which is slow.
    "_nrt": False,
}

# Numba checks a signed index for wrap-around, which stops a loop from vectorising.
index = np.uint64


def kernel(function: Callable[..., Any], signature: Any = None, *, allocates: bool = False) -> Any:
    """Compile a function that Python calls. With a signature it is compiled at once, and for that alone."""
    compiled = _compile(function, pipeline_class=KernelCompiler, _nrt=allocates)
    if compiled is function:  # NUMBA_DISABLE_JIT is set.
        return function
    with suppress(UnknownSource):
        compiled._cache = DiskCache(compiled.py_func)
    if signature is not None:
        compiled.compile(signature)
        compiled.disable_compile()
    return compiled


def inner(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, which is quicker for having no Python entry."""
    return _compile(function, pipeline_class=InnerCompiler, no_cpython_wrapper=True)


def inlined(function: Callable[..., Any]) -> Any:
    """Copy a function into its one caller. Numba would otherwise compile all that it calls once more."""
    return _compile(function, inline="always")


def _compile(function: Any, **options: Any) -> Any:
    if function.__closure__:
        # Numba names machine code by the function's name and a count kept by the process. So two closures
        # of one function that were cached by different processes could be linked to the same code.
        with suppress(UnknownSource):
            function.__qualname__ += "_" + digest(describe(function))[:16]
    return numba.njit(**_OPTIONS | options)(function)


def any_array(dtype: Any, ndim: int) -> Any:
    """The type of an array with any strides, writable or not, so that one compilation serves them all."""
    return numba.types.Array(numba.from_dtype(np.dtype(dtype)), ndim, "A", readonly=True)
