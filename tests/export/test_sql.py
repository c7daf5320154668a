from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from readable import FEATURES, NAMES, beside, fitted, new_rows

import shrinkage as sh

pytestmark = pytest.mark.filterwarnings("ignore::shrinkage.DataWarning")
RELEASED = Path(__file__).parents[1] / "model" / "version-1"
rng = np.random.default_rng(0)


def assert_predicts(result, model, rows, **more):
    if hasattr(model, "classes_"):
        assert result["prediction"].tolist() == model.predict(rows).tolist()
        ours, expected = result.filter(regex="^probability_"), model.predict_proba(rows)
    else:
        ours, expected = result.filter(regex="^prediction"), model.predict(rows, **more)
    np.testing.assert_allclose(ours.to_numpy(float), expected.reshape(len(rows), -1), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", NAMES)
def test_the_query_equals_predict_in_every_family(engine, name):
    model, rows = fitted(name), new_rows()
    assert_predicts(engine(model, rows[[*FEATURES, "years"]]), model, rows, **beside(name, rows))


@pytest.mark.parametrize("name", ["degree", "multinomial", "log-target", "unpenalised", "tweedie"])
def test_a_version_1_file_gives_its_own_predictions(engine, name):
    model, rows = sh.load(RELEASED / name / "model.json"), pd.read_csv(RELEASED / "rows.csv")
    then, now = pd.read_csv(RELEASED / name / "predictions.csv"), engine(model, rows)
    pd.testing.assert_frame_equal(now[then.columns], then, rtol=1e-9, check_dtype=False)


def test_text_is_read_as_it_was_in_training(engine):
    rows = pd.DataFrame(
        {
            "plain": ["1.5", " 2", "?", "NA", "4e1", "-7", "99"] * 4,
            "share": ["5%", "12.5%", "", "0.5%", "80%", "7%", "1%"] * 4,
            "price": ["$1,200.50", "$30", "($45)", "$8", "n/a", "$2,000", "$9"] * 4,
            "day": ["31/01/2024", "1/2/2024", "15/06/2023", "", "28/02/2022", "9/9/2021", "3/12/2020"] * 4,
            "code": ["007", "010", "007", "123", "NA", "010", "123"] * 4,
            "word": [" Bath", "BATH", "Ayr", "?", "ayr\t", "Bath.", "None"] * 4,
            "gauge": [*range(25), -999, -999, -999],
        }
    )
    model = sh.Ridge(0.1, missing={"plain": [99]}).fit(rows, rng.normal(size=len(rows)))
    assert_predicts(engine(model, rows), model, rows)
    typed = rows.assign(code=[7.0, 10, 7, 123, None, 10, 5] * 4, day=pd.to_datetime(rows.day, dayfirst=True))
    assert_predicts(engine(model, typed), model, typed)


def test_times_with_a_zone_are_instants_whatever_the_session(engine):
    rows = pd.DataFrame({"at": pd.date_range("2024-03-30", periods=30, freq="7h", tz="Europe/Paris")})
    model = sh.Ridge(0.1, degree=2).fit(rows, rng.normal(size=30))
    assert_predicts(engine(model, rows), model, rows)


def test_the_season_weekday_and_hour_of_a_date_are_read_alike(engine):
    at = pd.Series(pd.Timestamp("1968-01-01") + pd.to_timedelta(rng.integers(0, 5 * 365 * 24, 1500), "h"))
    y = (
        np.sin(at.dt.day_of_year / 58)
        + (at.dt.day_of_week > 4) * (1 + np.cos(at.dt.hour / 4))
        + np.sin(at.dt.hour / 4)
    )
    model = sh.AdditiveRegressor().fit(at.to_frame("at"), y + 0.1 * rng.normal(size=1500))
    assert {"at (season)", "at (weekday)", "at (hour)"} <= set(model.effects().term)
    rows = at.to_frame("at")[:60].mask(lambda rows: rows.index.to_series() == 3, axis=0)
    assert_predicts(engine(model, rows), model, rows)


def test_hostile_names_and_labels_stay_text(engine):
    words = ["x'); DROP TABLE rows; --", 'a"b', "back\\slash\\", "100%s?", "arg_", "/* {0} $1 :x", "É\nÜ"]
    rows = pd.DataFrame({name: rng.choice(words, 60) for name in words[:3]} | {"arg_": rng.normal(size=60)})
    model = sh.LogisticRegression(0.01).fit(rows, rng.choice(words[:3], 60))
    assert_predicts(engine(model, rows, table='t"; DROP TABLE u; --'), model, rows)


def test_a_word_among_numbers_gives_no_prediction(engine):
    model = sh.Ridge(0.1).fit(pd.DataFrame({"a": [1.0, 2, 3]}), [1, 2, 4])
    try:
        result = engine(model, pd.DataFrame({"a": ["ask agent"]}))
    except Exception as error:
        assert "ask agent" in str(error)
    else:
        assert result["prediction"].isna().all()


def test_an_absent_column_is_an_error_and_an_unused_one_is_not_read(engine):
    rows = pd.DataFrame(rng.normal(size=(50, 3)), columns=["a", "b", "c"])
    model = sh.Lasso(0.5).fit(rows, 3 * rows.a)
    assert_predicts(engine(model, rows[["a"]]), model, rows)
    with pytest.raises(Exception, match="column"):
        engine(model, rows[["b"]])


def test_a_sum_of_more_terms_than_an_engine_nests_runs(engine):
    X = rng.normal(size=(5, 1100))
    model = sh.Ridge(1).fit(X, rng.normal(size=5))
    rows = (
        pd.DataFrame(X[:2] > 0).astype(int).astype(str).add_prefix("x")
    )  # Short enough for a PostgreSQL row.
    assert_predicts(engine(model, rows), model, 1.0 * (X[:2] > 0))


def test_an_exposure_with_no_name_must_be_given_one(engine):
    rows = pd.DataFrame({"a": rng.normal(size=40), "days": rng.uniform(1, 5, 40)})
    model = sh.PoissonRegression(0.1).fit(rows[["a"]], rng.poisson(2, 40), exposure=rows.days.to_numpy())
    with pytest.raises(sh.InputError, match="exposure="):
        model.to_sql("rows")
    assert_predicts(engine(model, rows, exposure="days"), model, rows, exposure=rows.days)


def test_new_codes_and_no_exposure_are_read_as_predict_reads_them(engine):
    rows = pd.DataFrame({"age": rng.uniform(18, 80, 60), "years": 1.0})
    model = sh.PoissonRegression(0.01).fit(rows, rng.poisson(rows.age / 10), exposure="years")
    rows = pd.DataFrame({"age": [30, -999, 999.9, 200, 30], "years": [1, 2, 1, 1, 0.0]})
    assert_predicts(engine(model, rows), model, rows, exposure="years")
    assert_predicts(engine(model, rows[["age"]], exposure=1), model, rows, exposure=1)


def test_an_offset_named_like_a_logarithm_is_read_from_its_own_column(engine):
    rows = pd.DataFrame({"x": np.arange(20.0), "log(size)": np.linspace(0, 1, 20)})
    model = sh.Ridge(0.1).fit(rows, np.arange(20.0) % 7, offset="log(size)")
    assert_predicts(engine(model, rows), model, rows, offset="log(size)")


def test_a_query_refuses_an_exposure_where_predict_does():
    model = sh.Ridge(0.1).fit(pd.DataFrame({"x": np.arange(20.0)}), np.arange(20.0) % 7)
    with pytest.raises(sh.InputError, match="exposure is for counts and amounts"):
        model.to_sql("rows", exposure="years")
