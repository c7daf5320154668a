"""A stand-in for CuPy that computes in NumPy, and refuses what CuPy refuses.

Its arrays never become NumPy's unasked, and take no NumPy array or list as an operand. It has only the
functions that have been seen to work in CuPy 14, so a new one fails here until it has run on a GPU.
"""

import operator
import threading
from types import ModuleType, SimpleNamespace

import numpy as np

FUNCTIONS = [
    *("all", "astype", "concat", "exp", "isfinite", "log", "matrix_transpose", "max", "maximum", "minimum"),
    *("reshape", "sqrt", "stack", "sum", "take", "where"),
]
OPERATORS = ["add", "sub", "mul", "truediv", "pow", "matmul", "and", "or"]
COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]


class DeviceArray:
    __module__ = "cupy"
    __array_ufunc__ = __hash__ = None

    def __init__(self, values):
        # CuPy's current GPU and stream belong to the caller's thread.
        assert threading.current_thread() is threading.main_thread()
        self._values = np.asarray(values)
        if self._values.dtype.kind not in "biufc":
            raise ValueError(f"Unsupported dtype {self._values.dtype}")

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __dlpack__(self, *, dl_device=None, **options):
        if dl_device != (1, 0):
            raise RuntimeError("Unsupported device in DLTensor.")
        return self._values.copy().__dlpack__(**options)

    def __getattr__(self, name):
        if name not in ("shape", "ndim", "size", "dtype", "nbytes", "T", "mT"):
            raise AttributeError(name)
        return _wrapped(getattr(self._values, name))

    def __len__(self):
        return len(self._values)

    def __bool__(self):
        return bool(self._values)

    def __getitem__(self, at):
        return DeviceArray(self._values[_operand(at)])

    def __setitem__(self, at, value):
        self._values[_operand(at)] = _operand(value)

    def set(self, array):
        assert (array.shape, array.dtype) == (self.shape, self.dtype)
        self._values[...] = array


def _operand(value):
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if isinstance(value, tuple | list):
        return type(value)(map(_operand, value))
    return value._values if isinstance(value, DeviceArray) else value


def _wrapped(value):
    return DeviceArray(value) if isinstance(value, np.ndarray | np.generic) else value


def _strict(function):
    return lambda *operands, **options: _wrapped(function(*map(_operand, operands), **options))


for name in OPERATORS:
    function = getattr(operator, f"__{name}__")
    setattr(DeviceArray, f"__r{name}__", _strict(lambda a, b, function=function: function(b, a)))
for name in [*OPERATORS, *COMPARISONS, "iadd", "isub", "imul", "neg", "abs", "invert"]:
    setattr(DeviceArray, f"__{name}__", _strict(getattr(operator, f"__{name}__")))


def module(free_bytes):
    """The module of a GPU with this much memory free."""
    cupy = ModuleType("cupy")
    vars(cupy).update(
        {name: _strict(getattr(np, name)) for name in FUNCTIONS},
        float64=np.float64,
        finfo=np.finfo,
        asarray=lambda values: values if isinstance(values, DeviceArray) else DeviceArray(np.array(values)),
        zeros=_strict(np.zeros),
        empty=_strict(np.empty),
        fuse=lambda kernel_name: lambda formula: formula,
        cuda=SimpleNamespace(
            is_available=lambda: True, runtime=SimpleNamespace(memGetInfo=lambda: [free_bytes])
        ),
        get_default_memory_pool=lambda: SimpleNamespace(free_bytes=lambda: 0),
    )
    return cupy
