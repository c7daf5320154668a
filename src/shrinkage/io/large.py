"""Telling sources from data at hand, and large from small. Every fit asks, so it imports nothing heavy."""

import os
import sys

import numpy as np

from shrinkage.resources import free_memory

# Past either, a fit in memory, which needs about twice its data, would crowd out everything else.
MOST_BYTES, SHARE_OF_FREE = 2e9, 0.25


def too_large(size: float) -> bool:
    """Whether data of this many bytes should be streamed."""
    return size > MOST_BYTES or size > SHARE_OF_FREE * free_memory()


def library_of(data: object) -> str:
    return type(data).__module__.partition(".")[0]


def is_lazy_frame(X: object) -> bool:
    return "polars" in sys.modules and isinstance(X, sys.modules["polars"].LazyFrame)


def is_streamed(X: object) -> bool:
    """Whether X is a source that is read in chunks, and not an array or a table at hand.

    A small memory map is no source, since joblib makes one of any array that it sends to a worker. Nor is
    a wide one, whose Gram matrix would be larger than it is.
    """
    if isinstance(X, str | os.PathLike) or is_lazy_frame(X):
        return True
    if isinstance(X, np.memmap) and X.mode is not None:  # A copy of one keeps the type, and has no mode.
        return X.ndim == 2 and len(X) > X.shape[1] and too_large(X.nbytes)
    return library_of(X) in ("dask", "cupy", "array_api_strict")
