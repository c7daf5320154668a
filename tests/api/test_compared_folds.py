"""The linear model that `model="auto"` sets against the additive one learns nothing from held-out rows."""

import numpy as np
import pandas as pd
import pytest

from shrinkage.api.additive_rows import rows_of
from shrinkage.api.fitting import fit_model
from shrinkage.api.memory_engine import prepare
from shrinkage.selection.folds import Fold
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.targets.observations import Observations


@pytest.mark.filterwarnings("ignore:.*'town'")
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_gaps_and_new_levels_are_predicted_as_by_a_fit_on_the_training_rows(family):
    rng, train, test = np.random.default_rng(0), np.arange(200), np.arange(200, 300)
    trend, town = np.linspace(0, 3, 300), rng.choice(["p", "q", "r"], 300, p=[0.7, 0.2, 0.1])
    y = rng.poisson(np.exp(0.5 * trend + (town == "p")))
    town[250:] = "new"
    table = pd.DataFrame({"trend": np.where(rng.random(300) < 0.2, np.nan, trend), "town": town})

    spec, fold = ModelSpec(family=family, lam=0.05, tol=1e-8), Fold(test)
    eta = rows_of(prepare(Observations(table, y), spec)).linear(0.05, [fold])(fold)(test)[0]
    alone = fit_model(Observations(table.iloc[train], y[train]), spec).predict(table.iloc[test])
    np.testing.assert_allclose(eta if family == "gaussian" else np.exp(eta), alone, rtol=1e-3)
