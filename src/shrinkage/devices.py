"""Where a block's arithmetic runs: in NumPy, or in another library that follows the array API."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError

# Entries of η taken at once. 512 KB keeps a formula's temporaries in a CPU's cache.
_CPU_TILE = 1 << 16
# A GPU needs far more to hide the cost of each launch, so a tile and a block take these shares of
# its free memory. Some twenty arrays the size of a tile may be alive at once.
_TILE_SHARE, _BLOCK_SHARE = 1 / 128, 1 / 16
# The share that rows kept between passes may take. Joining them needs as much again.
_KEPT_SHARE = 1 / 3
# A block's folds, weights and so on take the host as much memory as this many columns.
_FEWEST_COLUMNS = 64
# CuPy's `asarray` stages a copy in pinned memory, which it keeps, and a gigabyte takes 0.5 s to pin.
_STAGED_BYTES = 1 << 25


@dataclass(frozen=True)
class Device:
    """The library goes by name, so that the record can be sent to a worker.

    `room` is the float64 entries that were free on a GPU when the fit began.
    """

    library: str = "numpy"
    place: Any = None
    room: int = 0

    @classmethod
    def of(cls, array: Any) -> "Device":
        library = type(array).__module__.partition(".")[0]
        # CuPy works on its current device, and its functions take no other.
        return gpu() if library == "cupy" else cls(library, None if library == "numpy" else array.device)

    @property
    def xp(self) -> Any:
        return import_module(self.library)

    @property
    def tile(self) -> int:
        return max(int(self.room * _TILE_SHARE), _CPU_TILE)

    def rows_in_a_block(self, columns: int) -> int:
        return int(self.room * _BLOCK_SHARE) // max(columns, _FEWEST_COLUMNS)

    def can_keep(self, entries: int) -> bool:
        return entries <= self.room * _KEPT_SHARE

    def put(self, array: Any) -> Any:
        if self.library == "cupy" and isinstance(array, np.ndarray) and array.nbytes > _STAGED_BYTES:
            by_columns = abs(array.strides[0]) < abs(array.strides[-1])
            there = self.xp.empty(array.shape, array.dtype, "F" if by_columns else "C")
            there.set(array)
            return there
        return self.xp.asarray(array, **self._placed)

    def zeros(self, shape: int | tuple[int, ...]) -> Any:
        return self.xp.zeros(shape, dtype=self.xp.float64, **self._placed)

    @property
    def _placed(self) -> dict[str, Any]:
        return {} if self.place is None else {"device": self.place}

    def fused(self, formula: Callable[[Any, Any, float], Any], shape: float) -> Callable[[Any, Any], Any]:
        """A family's elementwise formula. CuPy makes one kernel of it, in place of one for each operator."""
        return _kernel(formula, shape) if self.library == "cupy" else lambda y, x: formula(y, x, shape)


@cache
def _kernel(formula: Callable[[Any, Any, float], Any], shape: float) -> Callable[[Any, Any], Any]:
    return import_module("cupy").fuse(kernel_name=formula.__name__)(lambda y, x: formula(y, x, shape))


def on_device(array: object) -> bool:
    """Whether it belongs to CuPy, or to the library that stands for any other in tests."""
    return type(array).__module__.partition(".")[0] in ("cupy", "array_api_strict")


def to_host(array: Any) -> Array:
    return np.from_dlpack(array, device="cpu") if on_device(array) else np.asarray(array)


def gpu() -> Device:
    remedy = "Or leave device out, to use the CPU."
    try:
        cupy = import_module("cupy")
    except ImportError:
        raise InputError(
            f"device='cuda' needs CuPy. Install it with pip install 'cupy-cuda12x[ctk]'. {remedy}"
        ) from None
    if not cupy.cuda.is_available():
        raise InputError(
            f"device='cuda' needs an NVIDIA GPU, and CuPy finds none. Check the driver. {remedy}"
        )
    free = cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()
    return Device("cupy", room=free // 8)
