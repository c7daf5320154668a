"""The functions that a family's formulas may use.

Here they act on arrays, of any library that follows the array API. `kernels` gives each a meaning
for vector lanes, so a formula is written once and also runs compiled.
"""

from typing import Any


def exp(x: Any) -> Any:
    return x.__array_namespace__().exp(x)


def log(x: Any) -> Any:
    return x.__array_namespace__().log(x)


def sqrt(x: Any) -> Any:
    return x.__array_namespace__().sqrt(x)


def maximum(x: Any, bound: Any) -> Any:
    return x.__array_namespace__().maximum(x, bound)


def minimum(x: Any, bound: Any) -> Any:
    return x.__array_namespace__().minimum(x, bound)
