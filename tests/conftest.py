import hashlib
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT.parent / "shared" / "data"


def own_kernel_cache(worker):
    """Numba does not lock its cache, nor notice an edit to a helper in another file.

    So each worker has a folder of its own, and a new one whenever compiled source changes.
    """
    source = ROOT / "src" / "shrinkage"
    compiled = [*source.glob("kernels/*.py"), *source.glob("families/*.py"), source / "elementwise.py"]
    version = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(compiled))).hexdigest()[:12]
    return Path(os.environ.get("NUMBA_CACHE_DIR", ROOT / ".pytest_cache" / "numba"), version, worker)


# Numba reads this when it is imported, which no test module has done yet.
if worker := os.environ.get("PYTEST_XDIST_WORKER"):
    os.environ["NUMBA_CACHE_DIR"] = str(own_kernel_cache(worker))


@pytest.fixture(scope="session")
def data_file():
    """The path of a public data set, which is not part of the project."""

    def find(name):
        if not (DATA / name).exists():
            pytest.skip(f"the public data set {name} is not in ../shared/data")
        return DATA / name

    return find
