from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT.parent / "shared" / "data"


@pytest.fixture(scope="session")
def data_file():
    """The path of a public data set, which is not part of the project."""

    def find(name):
        if not (DATA / name).exists():
            pytest.skip(f"the public data set {name} is not in ../shared/data")
        return DATA / name

    return find
