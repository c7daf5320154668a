"""The data of tests/fixtures/glmnet.R, and the values that it stored."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd

FIXTURES = Path(__file__).parents[1] / "fixtures"
ROWS = csv.reader((FIXTURES / "glmnet_values.csv").read_text().splitlines())
THEIRS = {name: np.array(values, float) for name, *values in ROWS}
TABLE = pd.read_csv(FIXTURES / "glmnet_data.csv")
D = {name: column.to_numpy() for name, column in TABLE.items()}
X, TARGETS, Y = TABLE.filter(regex=r"^x\.").to_numpy(), TABLE.filter(regex=r"^y\.").to_numpy(), D["y.1"]
CENSORED, COUNTING = TABLE[["stop", "event"]].to_numpy(), TABLE[["start", "stop", "event"]].to_numpy()
LAMS = np.array([0.15, 0.05, 0.01])
WEIGHTS, OFFSET, STRATA = {"sample_weight": D["weight"]}, {"offset": D["offset"]}, {"strata": D["stratum"]}
BOUNDS = {"lower": [-1, -0.1, 0, 0, -np.inf, -np.inf], "upper": [0.3, np.inf, np.inf, 1, 0.01, 0]}
FACTORS = np.array([0, 2, 1, 4, 0.5, 1])
BY_FAMILY = {"gaussian": Y, "binomial": D["label"], "poisson": D["count"]}
FOLDS = [(np.flatnonzero(D["fold"] != k), np.flatnonzero(D["fold"] == k)) for k in range(1, 6)]
