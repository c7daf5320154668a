"""Inner functions have no machine code of their own, and run only inside kernels."""

import gc

import numba
import numpy as np
import pytest

from shrinkage.kernels.jit import inner, kernel


@inner
def _square(x):
    return x * x


@inner
def _sum_of_squares(values):
    total = 0.0
    for value in values:
        total += _square(value)
    return total


def test_kernels_that_share_an_inner_function_each_run_it():
    norm, twice = kernel(lambda x: _sum_of_squares(x) ** 0.5), kernel(lambda x: 2 * _square(x))
    assert (norm(np.array([3.0, 4.0])), twice(3.0), twice(3)) == (5, 18, 18)


def test_compiling_leaves_the_garbage_collector_on_even_if_it_fails():
    with pytest.raises(numba.TypingError):
        kernel(lambda x: _square(x).missing)(1.0)
    assert gc.isenabled()
