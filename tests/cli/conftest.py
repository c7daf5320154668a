import io
import json
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from shrinkage.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def table(self):
        assert self.status == 0, self.err
        return pd.read_csv(io.StringIO(self.out))

    def error(self):
        assert self.status != 0 and self.out == "" and self.err.count("\n") == 1
        return self.err


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command line in an empty folder. Words with spaces in them go in further arguments."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        status = main([*line.split(), *map(str, more)])
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def houses(tmp_path):
    """The table in houses.csv."""
    rng, n = np.random.default_rng(0), 90
    table = pd.DataFrame(
        {
            "area": rng.normal(80, 20, n).round(1),
            "rooms": rng.integers(1, 5, n),
            "town": rng.choice(["Ayr", "Bath", "Cork"], n),
        }
    )
    table["price"] = (50 + table.area + 20 * (table.town == "Bath") + rng.normal(0, 15, n)).round(2)
    table.to_csv(tmp_path / "houses.csv", index=False)
    return table
