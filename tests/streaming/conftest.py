import numpy as np
import polars as pl
import pytest

from shrinkage.io import pieces
from shrinkage.io.backends import Backend


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    """So that a few hundred rows are streamed, in many chunks."""
    monkeypatch.setattr(pieces, "CHUNK_CELLS", 1500)
    monkeypatch.setattr(pieces, "CHUNK_BYTES", 9000)
    monkeypatch.setattr("shrinkage.io.large.MOST_BYTES", 0)


@pytest.fixture
def passes(monkeypatch):
    """A list that grows by one for each pass that is begun."""
    begun, run = [], Backend.run

    def counted(self, function, merge):
        begun.append(function)
        return run(self, function, merge)

    monkeypatch.setattr(Backend, "run", counted)
    return begun


@pytest.fixture
def mixed():
    """Every kind of column. Missing values and the level 'York' come only late in the table."""
    rng, n = np.random.default_rng(0), 600
    late = np.arange(n) > 450
    area, age = rng.normal(80, 20, n).round(2), rng.integers(1, 60, n)
    town = np.where(late & (rng.random(n) < 0.3), "York", rng.choice(["Ayr", "Bath", 'Cork, "old"\ntown'], n))
    signal = (area - 80) / 20 + (town == "Bath") - age / 40
    return pl.DataFrame(
        {
            "id": [f"house {i}" for i in range(n)],
            "area": pl.Series(np.where(late & (rng.random(n) < 0.2), np.nan, area), nan_to_null=True),
            "age": age,
            "town": town,
            "garden": rng.random(n) < 0.4,
            "built": [f"20{10 + i % 9}-0{1 + i % 7}-1{i % 10}" for i in range(n)],
            "size": [f"{value} kg" for value in rng.normal(50, 9, n).round(1)],
            "price": pl.Series(
                np.where(rng.random(n) < 0.02, np.nan, signal + rng.normal(size=n)), nan_to_null=True
            ),
            "sold": np.where(signal + rng.logistic(size=n) > -0.4, "yes", "no"),
            "weight": rng.integers(0, 4, n),
            "fold": np.arange(n) % 4,
        }
    )
