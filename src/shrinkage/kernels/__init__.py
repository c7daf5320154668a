"""Numba loops on plain arrays, for what BLAS cannot do."""
