"""Where a block's arithmetic runs: in NumPy, or in another library that follows the array API."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError

# Entries of η taken at once. 512 KB keeps a formula's temporaries in a CPU's cache; a GPU needs
# far more to hide the cost of each launch.
_CPU_TILE, _GPU_TILE = 1 << 16, 1 << 24


@dataclass(frozen=True)
class Device:
    """The library goes by name, so that the record can be sent to a worker."""

    library: str = "numpy"
    place: Any = None

    @classmethod
    def of(cls, array: Any) -> "Device":
        library = type(array).__module__.partition(".")[0]
        # CuPy works on its current device, and its functions take no other.
        return cls(library, None if library in ("numpy", "cupy") else array.device)

    @property
    def xp(self) -> Any:
        return import_module(self.library)

    @property
    def tile(self) -> int:
        return _CPU_TILE if self.library == "numpy" else _GPU_TILE

    def put(self, array: Any) -> Any:
        return self.xp.asarray(array, **({} if self.place is None else {"device": self.place}))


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
            f"device='cuda' needs CuPy. Install it with pip install 'shrinkage[gpu]'. {remedy}"
        ) from None
    if not cupy.cuda.is_available():
        raise InputError(
            f"device='cuda' needs an NVIDIA GPU, and CuPy finds none. Check the driver. {remedy}"
        )
    return Device("cupy")
