"""A model means the same to Python and to the command, whichever of them fitted it."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model

import shrinkage as sh


@pytest.fixture
def book(tmp_path, run):
    rng, n = np.random.default_rng(0), 300
    table = pd.DataFrame({"a": rng.normal(size=n), "days": rng.integers(20, 366, n)})
    table["years"] = table.days / 365
    table["claims"] = rng.poisson(3 * table.years * np.exp(table.a / 2))
    table["cost"] = table.claims * rng.gamma(3, 100, n)
    table["time"] = rng.exponential(np.exp(-table.a))
    table["status"] = np.where(rng.random(n) < 0.7, "dead", "alive")
    table.to_csv(tmp_path / "book.csv", index=False)
    return table


def test_a_poisson_exposure_is_the_logarithm_as_an_offset(book):
    X, logs = book[["a"]], np.log(book.years)
    ours = sh.PoissonRegression(0.1).fit(X, book.claims, exposure=book.years)
    theirs = sh.PoissonRegression(0.1).fit(X, book.claims, offset=logs)
    np.testing.assert_allclose(ours.predict(X, exposure=book.years), theirs.predict(X, offset=logs))
    np.testing.assert_allclose(ours.predict(X, offset=logs), ours.predict(X, exposure=1) * book.years)
    with pytest.raises(sh.InputError, match="exposure="):
        ours.predict(X)


def test_a_tweedie_exposure_weights_the_rate(book):
    X = book[["a"]]
    ours = sh.TweedieRegression(0.1, standardize=False).fit(X, book.cost, exposure=book.years)
    peer = linear_model.TweedieRegressor(power=1.5, alpha=0.1, tol=1e-10, solver="newton-cholesky")
    rate = book.cost / book.years
    peer.fit(X, rate, book.years)
    np.testing.assert_allclose(ours.predict(X, exposure=book.years), peer.predict(X) * book.years, rtol=1e-6)
    assert ours.score(X, book.cost, exposure=book.years) == pytest.approx(peer.score(X, rate, book.years))


@pytest.mark.parametrize("by_name", [False, True])
def test_the_command_finds_the_exposure_that_python_was_given(run, book, by_name):
    X, exposure = (book[["a", "years"]], "years") if by_name else (book[["a"]], book.years)
    model = sh.PoissonRegression(0.1).fit(X, book.claims, exposure=exposure)
    model.save("model.json")
    np.testing.assert_allclose(
        run("predict model.json book.csv").table()["prediction"], model.predict(X, exposure=exposure)
    )


def test_a_series_that_was_worked_out_is_not_taken_for_its_column(run, book):
    X = book[["a"]]
    sh.PoissonRegression(0.1).fit(X, book.claims, offset=np.log(book.years)).save("offset.json")
    assert "--offset" in run("predict offset.json book.csv").error()
    sh.PoissonRegression(0.1).fit(X, book.claims, exposure=book.days / 365).save("exposure.json")
    assert "--exposure" in run("predict exposure.json book.csv").error()
    sh.Ridge(0.1).fit(X, np.log(book.days)).save("target.json")
    assert "--target" in run("evaluate target.json book.csv").error()
    by_offset, by_exposure = (
        run(f"predict {name}.json book.csv --exposure years").table()["prediction"]
        for name in ("offset", "exposure")
    )
    np.testing.assert_allclose(by_offset, by_exposure)


def test_the_event_keeps_its_coding(run, book):
    X, y = book[["a"]], book[["time", "status"]]
    model = sh.CoxRegression(0.1, event="dead").fit(X, y)
    plain = sh.CoxRegression(0.1).fit(X, np.c_[book.time, book.status == "dead"])
    np.testing.assert_allclose(model.coef_, plain.coef_)
    model.save("model.json")
    scores = json.loads(run("evaluate model.json book.csv --json").out)
    assert scores["events"] == (book.status == "dead").sum()
    assert scores["concordance"] == pytest.approx(sh.load("model.json").score(X, y))
    with pytest.raises(sh.InputError, match=r"'died'.*in training 'dead'"):
        model.score(X, y.replace("dead", "died"))


def test_events_coded_one_and_two_stay_so_for_rows_that_are_all_censored(book):
    X, y = book[["a"]], np.c_[book.time, 1 + (book.status == "dead")]
    with pytest.warns(sh.DataWarning, match="2 is read as the event"):
        model = sh.CoxRegression(0.1).fit(X, y)
    np.testing.assert_allclose(model.coef_, sh.CoxRegression(0.1).fit(X, y - [0, 1]).coef_)
    with pytest.raises(sh.InputError, match="no events"):
        model.score(X[y[:, 1] == 1], y[y[:, 1] == 1])


def test_hazards_are_relative_to_the_average_row_wherever_zero_is(book):
    y = np.c_[book.time, book.status == "dead"]
    near, far = (sh.CoxRegression().fit(book[["a"]] + shift, y) for shift in (0, 2000))
    expected = np.exp(near.coef_[0] * (book.a - book.a.mean()))
    np.testing.assert_allclose(far.predict(book[["a"]] + 2000), expected, rtol=1e-5)
    lam = far.path_.lams[40]
    np.testing.assert_allclose(
        far.predict(book[["a"]] + 2000, lam=lam), near.predict(book, lam=lam), rtol=1e-3
    )
