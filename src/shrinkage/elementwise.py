"""The functions that a family's formulas may use.

Here they act on arrays, of any library that follows the array API. `kernels` gives each a meaning
for vector lanes, so a formula is written once and also runs compiled.
"""

import sys
from typing import Any


def namespace(x: Any) -> Any:
    """The array's library. CuPy's arrays have no `__array_namespace__`."""
    return sys.modules[type(x).__module__.partition(".")[0]]


def exp(x: Any) -> Any:
    return namespace(x).exp(x)


def log(x: Any) -> Any:
    return namespace(x).log(x)


def sqrt(x: Any) -> Any:
    return namespace(x).sqrt(x)


def maximum(x: Any, bound: Any) -> Any:
    return namespace(x).maximum(x, bound)


def minimum(x: Any, bound: Any) -> Any:
    return namespace(x).minimum(x, bound)
