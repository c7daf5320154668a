"""How often `predict_interval` holds the target of rows that the model has not seen, on real tables."""

from pathlib import Path

import numpy as np
import pandas as pd

import shrinkage as sh

LEVEL, MOST_ROWS = 0.9, 20_000
# The file, the target, the model, the columns to drop, and the exposure.
TABLES = {
    "ames, lasso": ("ames.csv.gz", "SalePrice", sh.Lasso(), ["Order", "PID"], None),
    "diamonds, gamma": ("diamonds.csv.gz", "price", sh.GammaRegression(), [], None),
    "california, additive": (
        "california_housing.csv.gz",
        "median_house_value",
        sh.AdditiveRegressor(),
        [],
        None,
    ),
    "bikeshare, Poisson": (
        "bikeshare.csv.gz",
        "bikers",
        sh.PoissonRegression(),
        ["casual", "registered"],
        None,
    ),
    "claim costs, Tweedie": (
        "car_claims.csv.gz",
        "claimcst0",
        sh.TweedieRegression(),
        ["clm", "numclaims"],
        "exposure",
    ),
}


def held(name: str, folder: Path) -> tuple[int, list[float]]:
    """The new rows, and the share held: of all, and of the thirds with the least and greatest predictions."""
    file, target, model, drop, exposure = TABLES[name]
    table = pd.read_csv(folder / file).drop(columns=drop).sample(frac=1, random_state=0)[:MOST_ROWS]
    train, new = table[::2], table[1::2]
    low, high = model.fit(train, target, exposure=exposure).predict_interval(new, LEVEL, exposure=exposure)
    inside = ((low <= new[target]) & (new[target] <= high)).to_numpy()
    least, _, greatest = np.array_split(inside[np.argsort(model.predict(new, exposure=exposure))], 3)
    return len(new), [own.mean() for own in (inside, least, greatest)]
