"""Values from textbooks and from NIST, reproduced from the public data."""

import numpy as np
import pandas as pd
import pytest

import shrinkage as sh


def parameters(model):
    return np.r_[model.intercept_, np.ravel(model.coef_)]


def test_portland_houses(data_file):
    data = pd.read_csv(data_file("ng_houses.csv"))
    model = sh.Ridge(0).fit(data.drop(columns="price").to_numpy(), data["price"])
    np.testing.assert_allclose(parameters(model), [89597.9095, 139.210674, -8738.01911], rtol=1e-8)
    assert model.predict([[1650, 3]])[0] == pytest.approx(293081.46, abs=0.01)


def test_microchips(data_file):
    a, b, y = pd.read_csv(data_file("ng_microchips.csv")).to_numpy().T
    X = np.column_stack([a ** (i - j) * b**j for i in range(1, 7) for j in range(i + 1)])
    model = sh.LogisticRegression(1 / 118, standardize=False).fit(X, y)
    assert (model.predict(X) == y).sum() == 98
    cost = model.path_.training_error[0] + (model.coef_**2).sum() / (2 * 118)
    assert cost == pytest.approx(0.5290027, abs=1e-7)


def test_dam(data_file):
    data = pd.read_csv(data_file("ng_dam.csv"))
    x, y = data.drop(columns=["outflow", "split"]).to_numpy(), data["outflow"].to_numpy()
    train, val, test = (np.flatnonzero(data["split"] == name) for name in ("train", "val", "test"))
    X = x ** np.arange(1, 9)
    X = (X - X[train].mean(0)) / X[train].std(0, ddof=1)
    lams = np.array([0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10]) / 12
    best = sh.cv_path(X, y, l1_ratio=0, lams=lams, cv=[(train, val)], standardize=False).lam_min
    assert best == 3 / 12
    predictions = sh.Ridge(best, standardize=False).fit(X[train], y[train]).predict(X[test])
    assert np.mean((predictions - y[test]) ** 2) / 2 == pytest.approx(3.859888, abs=1e-6)


def test_prostate(data_file):
    data = pd.read_csv(data_file("prostate.csv"))
    train, y = data.pop("train").to_numpy(), data.pop("lpsa").to_numpy()
    Z = ((data - data.mean()) / data.std()).to_numpy()

    def fit(model):
        model.fit(Z[train], y[train])
        return parameters(model), np.mean((model.predict(Z[~train]) - y[~train]) ** 2)

    values, error = fit(sh.Lasso(0))
    np.testing.assert_allclose(
        values, [2.465, 0.68, 0.263, -0.141, 0.21, 0.305, -0.288, -0.021, 0.267], atol=1e-3
    )
    assert error == pytest.approx(0.521, abs=1e-3)
    values, error = fit(sh.Lasso(0.2092))
    np.testing.assert_allclose(values, [2.468, 0.533, 0.169, 0, 0.002, 0.094, 0, 0, 0], atol=1e-3)
    assert error == pytest.approx(0.479, abs=1e-3)
    values, error = fit(sh.Ridge(23.9989 / 67, standardize=False))
    assert (values[0], error) == pytest.approx((2.4642, 0.4904), abs=1e-4)
    book = sh.Ridge(24.18 / 67, standardize=False, fit_intercept=False).fit(
        Z[train], y[train] - y[train].mean()
    )
    np.testing.assert_allclose(book.coef_, [0.42, 0.238, -0.046, 0.162, 0.227, 0, 0.04, 0.133], atol=1e-3)


def test_heart_disease(data_file):
    data = pd.read_csv(data_file("saheart.csv"))
    data["famhist"] = 1.0 * (data["famhist"] == "Present")
    X = data[["sbp", "tobacco", "ldl", "famhist", "obesity", "alcohol", "age"]].to_numpy()
    expected = [-4.1296, 0.0058, 0.0795, 0.1848, 0.9392, -0.0345, 0.0006, 0.0425]
    np.testing.assert_allclose(parameters(sh.LogisticRegression(0).fit(X, data["chd"])), expected, atol=6e-5)


def test_hitters_ridge_at_glmnet_lambda(data_file):
    data = pd.get_dummies(pd.read_csv(data_file("hitters.csv")).dropna(), drop_first=True)
    y = data.pop("Salary").to_numpy()
    path = sh.fit_path(data.to_numpy(float), y, l1_ratio=0, lams=np.array([11497.57, 705.4802]) / y.std())
    np.testing.assert_allclose(
        [path.intercepts[0], *path.coefs[0, :3]], [407.356, 0.037, 0.138, 0.525], atol=1e-3
    )
    np.testing.assert_allclose(np.linalg.norm(path.coefs, axis=1), [6.36, 57.1], rtol=1e-3)


LONGLEY = [-3482258.63459582, 15.0618722713733, -0.0358191792925910, -2.02022980381683, -1.03322686717359,
           -0.0511041056535807, 1829.15146461355]  # fmt: skip
FILIP = [-1467.48961422980, -2772.17959193342, -2316.37108160893, -1127.97394098372, -354.478233703349,
         -75.1242017393757, -10.8753180355343, -1.06221498588947, -0.0670191154593408,
         -0.00246781078275479, -0.0000402962525080404]  # fmt: skip


@pytest.mark.parametrize("estimator", [sh.Ridge, sh.Lasso])
@pytest.mark.parametrize(
    ("name", "target", "certified"),
    [("longley", "TOTEMP", LONGLEY), ("filip", "y", FILIP), ("wampler1", "y", [1] * 6)],
)
def test_nist_certified_values_to_six_digits(data_file, name, target, certified, estimator):
    data = pd.read_csv(data_file(f"nist_{name}.csv"))
    y, X = data.pop(target).to_numpy(), data.to_numpy(float)
    X = X ** np.arange(1, len(certified)) if X.shape[1] == 1 else X
    np.testing.assert_allclose(parameters(estimator(0).fit(X, y)), certified, rtol=1e-6)
