"""Venables and Ripley's Poisson model, and Fox and Weisberg's Cox model, from the public data."""

import numpy as np
import pandas as pd
import pytest
from reference import Objective

import shrinkage as sh


def test_insurance_claims(data_file):
    data = pd.read_csv(data_file("insurance.csv"), dtype={"District": str})
    claims, exposure = data.pop("Claims").to_numpy(), np.log(data.pop("Holders").to_numpy())
    X = pd.get_dummies(data, drop_first=True).to_numpy(float)
    model = sh.PoissonRegression(0).fit(X, claims, offset=exposure)
    np.testing.assert_allclose(model.coef_[:3], [0.0258682, 0.0385239, 0.2342053], atol=1e-7)
    assert 64 * model.path_.training_error[-1] == pytest.approx(51.4200, abs=1e-4)
    assert 64 * model.path_.null_error == pytest.approx(236.2590, abs=1e-4)

    on_table = sh.PoissonRegression(0, categorical=["District"]).fit(data, claims, offset=exposure)
    from_table = on_table.predict(data, offset=exposure)
    np.testing.assert_allclose(from_table, model.predict(X, offset=exposure), rtol=1e-7)
    assert from_table.sum() == pytest.approx(claims.sum())


def test_rossi_arrests(data_file):
    data = pd.read_csv(data_file("rossi.csv"))
    y = data[["week", "arrest"]]
    names = ["fin_yes", "age", "race_other", "wexp_yes", "mar_not married", "paro_yes", "prio"]
    X = pd.get_dummies(data)[names].to_numpy(float)
    model = sh.CoxRegression(0).fit(X, y)
    published = [-0.379422, -0.057438, -0.313900, -0.149796, 0.433704, -0.084871, 0.091497]
    np.testing.assert_allclose(model.coef_, published, atol=1e-6)
    objective = Objective(X, y.to_numpy(), "cox")
    likelihood = -len(X) * (objective.value(model.coef_, 0, 0) + objective.saturated)
    assert likelihood - data["arrest"].sum() * np.log(len(X)) == pytest.approx(-658.74766, abs=1e-5)
