"""What an additive model finds, against the functions that made the data."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import shrinkage as sh
from shrinkage.additive import variables


def fit(X, y, *more, **options):
    return sh.AdditiveRegressor(cv=None, **options).fit(X, y, *more)


def uniform(rows, names, seed=0):
    rng = np.random.default_rng(seed)
    return rng, pd.DataFrame({name: rng.uniform(-2, 2, rows) for name in names})


def test_it_finds_the_curves_and_the_one_pair_and_leaves_noise_flat():
    rng, X = uniform(3000, "abcdef")
    truth = np.sin(2 * X.a) + np.abs(X.b) + 0.5 * X.c * X.d
    model = fit(X[:2000], truth[:2000] + rng.normal(0, 0.5, 2000))
    assert np.mean((model.predict(X[2000:]) - truth[2000:]) ** 2) < 0.05 * 0.5**2
    sizes = model.explain(X).drop(columns="baseline").std()
    assert set(sizes[sizes > 0.05].index) == {"a", "b", "c × d"}


def test_a_straight_effect_stays_straight_in_the_columns_own_units():
    rng = np.random.default_rng(0)
    X = rng.gamma(2, size=(500, 1))
    model = fit(X, 3 * X[:, 0] + rng.normal(0, 0.1, 500))
    assert np.diff(model.predict(np.arange(1.0, 7)[:, None])) == pytest.approx(3, abs=0.03)


def test_pure_noise_gives_nearly_the_mean():
    tables = np.random.default_rng(0).normal(size=(8, 400, 11))
    fitted = [fit(table[:, 1:], table[:, 0]).predict(table[:, 1:]).var() for table in tables]
    assert np.mean(fitted) < 10 / 400  # What least squares would fit of it.


def test_a_value_beyond_the_training_range_gets_the_effect_at_its_end():
    _, X = uniform(200, "a")
    model = fit(X, X.a**3)
    ends = model.predict(pd.DataFrame({"a": [X.a.min(), -1e300, X.a.max(), 1e300]}))
    assert ends[0] == ends[1] and ends[2] == ends[3]


def test_a_spike_at_zero_and_missing_values_have_effects_of_their_own():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 2, 3000) * (rng.random(3000) < 0.5)
    x[rng.random(3000) < 0.1] = np.nan
    y = np.where(np.isnan(x), -3, np.where(x == 0, 5, np.log1p(x))) + rng.normal(0, 0.2, 3000)
    found = fit(x[:, None], y).predict([[0], [0.03], [20], [np.nan]])
    assert found == pytest.approx([5, 0.03, np.log(21), -3], abs=0.15)


def test_a_missing_value_that_training_never_had_gets_the_average_effect():
    _, X = uniform(200, "a")
    y = np.exp(X.a)
    assert fit(X, y).predict(pd.DataFrame({"a": [np.nan]})) == pytest.approx(y.mean())


def test_a_date_gives_a_trend_and_its_cycles_and_the_trend_goes_on_and_then_levels_off():
    rng = np.random.default_rng(0)
    when = pd.date_range("2020-01-01", "2023-06-30", freq="7h")
    years = (when - when[0]).days.to_numpy() / 365.25
    cycles = 2 * np.sin(2 * np.pi * years) + 3 * (when.day_of_week >= 5) + np.cos(2 * np.pi * when.hour / 24)
    truth, past, X = np.asarray(2 * years + cycles), years < 3, pd.DataFrame({"when": when})
    model = fit(X[past], truth[past] + rng.normal(0, 0.5, past.sum()))
    assert {"when", "when (season)", "when (weekday)", "when (hour)"} <= set(model.terms_)
    assert np.mean((model.predict(X[~past]) - truth[~past]) ** 2) < 0.03
    far = model.explain(pd.DataFrame({"when": pd.to_datetime(["2030-01-01", "2200-01-01"])}))["when"]
    assert far[0] == far[1]


def test_monthly_dates_have_a_season_but_no_weekday():
    when = pd.date_range("2000-01-01", periods=120, freq="MS")
    terms = fit(pd.DataFrame({"when": when}), np.asarray(when.month % 6 + when.day_of_week)).terms_
    assert "when (season)" in terms and not any("weekday" in term for term in terms)


def test_thousands_of_levels_shrink_as_the_best_linear_unbiased_predictor_does():
    rng = np.random.default_rng(0)
    effects, codes = rng.normal(0, 1, 2000), rng.integers(0, 2000, 6000)
    y = effects[codes] + rng.normal(0, 2, 6000)
    X = pl.DataFrame({"shop": [f"shop {code}" for code in codes]})
    best = (np.bincount(codes, y) / (np.bincount(codes) + 2**2))[codes]
    errors = [np.mean((own - effects[codes]) ** 2) for own in (fit(X, y).predict(X), best)]
    assert errors[0] < 1.05 * errors[1]


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_an_ordered_category_borrows_from_its_neighbours(library):
    rng = np.random.default_rng(0)
    levels = [f"grade {name}" for name in rng.permutation(30)]
    codes = rng.integers(0, 30, 150)
    labels, truth = [levels[code] for code in codes], codes / 10
    if library == "pandas":
        X = pd.DataFrame({"grade": pd.Categorical(labels, levels, ordered=True)})
    else:
        X = pl.DataFrame({"grade": pl.Series(labels, dtype=pl.Enum(levels))})
    y, plain = truth + rng.normal(size=150), pd.DataFrame({"grade": labels})
    ordered, unordered = (np.mean((fit(own, y).predict(own) - truth) ** 2) for own in (X, plain))
    assert ordered < unordered / 3


@pytest.mark.parametrize("shape", ["smooth", "steps"])
@pytest.mark.parametrize("direction", [1, -1])
def test_a_monotone_effect_is_so_at_every_value_whatever_the_other_columns(direction, shape):
    rng, X = uniform(1500, "ab")
    y = direction * (X.a + np.sin(3 * X.a) + X.a * X.b) + rng.normal(0, 0.3, 1500)
    model = fit(X, y, monotone={"a": direction}, shape=shape)
    assert model.gap_ < 1e-6
    for b in (-1.9, 0.3, 2):
        line = direction * model.predict(pd.DataFrame({"a": np.linspace(-3, 3, 5001), "b": b}))
        assert (np.diff(line) >= 0).all() and line[-1] - line[0] > 2.5


def test_a_monotone_effect_against_the_data_is_flat():
    rng, X = uniform(300, "ab")
    model = fit(X, X.b - X.a + rng.normal(0, 0.3, 300), monotone={"a": 1})
    assert model.terms_ == ("b",) and model.model_.needed_columns == ("b",)


def test_steps_find_the_true_bands():
    rng = np.random.default_rng(0)
    age = rng.integers(18, 80, 4000)
    y = np.select([age < 25, age < 60], [2.0, 0.0], 1.0) + rng.normal(size=4000)
    line = fit(age[:, None], y, shape="steps").predict(np.arange(18, 80)[:, None])
    assert (19 + np.flatnonzero(np.diff(line))).tolist() == [25, 60]
    assert line[[0, 20, -1]] == pytest.approx([2, 0, 1], abs=0.12)


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
def test_steps_are_cut_at_round_numbers(unit):
    rng = np.random.default_rng(0)
    x = rng.uniform(-30, 70, 400) * unit
    model = fit(x[:, None], 3.0 * (x >= 0) + 3 * (x >= 50 * unit) + rng.normal(size=400), shape="steps")
    assert {0, 50 * unit} <= set(model.model_.terms.lookups[0].axes[0].knots)


def test_steps_in_time_are_cut_at_the_start_of_a_year():
    when = pd.date_range("2018-03-07", periods=1500)
    y = 3.0 * (when.year >= 2020) + np.random.default_rng(0).normal(size=1500)
    model = fit(pd.DataFrame({"when": when}), y, shape="steps", pairs=0)
    assert (pd.Timestamp("2020") - pd.Timestamp("1970")).days in model.model_.terms.lookups[0].axes[0].knots


def test_households_that_share_a_value_and_their_noise_make_no_bands():
    rng = np.random.default_rng(0)
    house = np.repeat(np.arange(500), 12)
    income, y = rng.lognormal(9, 1, 500)[house], rng.normal(size=500)[house] + rng.normal(0, 0.5, 6000)
    assert len(set(fit(income[:, None], y, shape="steps").predict(income[:, None]))) == 1


def test_a_named_pair_of_steps_gets_cuts_that_do_nothing_alone():
    rng, X = uniform(2000, "ab")
    truth = np.sign(X.a * X.b)
    model = fit(X, truth + rng.normal(0, 2, 2000), shape="steps", pairs=[("a", "b")])
    assert np.mean((model.predict(X) - truth) ** 2) < 0.4


def test_a_power_law_is_a_line_in_the_logarithm():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 1.5, 150)
    model = fit(x[:, None], 2 * np.log(x) + rng.normal(0, 0.5, 150))
    assert model.model_.edf < 3.5
    assert np.mean((model.predict(x[:, None]) - 2 * np.log(x)) ** 2) < 0.05


def test_whole_numbers_that_are_really_codes_get_an_effect_each():
    rng = np.random.default_rng(0)
    effects, codes = rng.normal(size=60), rng.integers(0, 60, 600)
    model = fit(codes[:, None], effects[codes] + rng.normal(0, 0.3, 600))
    assert np.mean((model.predict(np.arange(60)[:, None]) - effects) ** 2) < 2 * 0.3**2 / 10


def test_pairs_can_be_counted_or_named():
    rng, X = uniform(800, "abcd")
    y = 2 * X.a * X.b + X.c * X.d + rng.normal(0, 0.3, 800)

    def surfaces(pairs):
        return [set(name.split(" × ")) for name in fit(X, y, pairs=pairs).terms_ if "×" in name]

    assert surfaces(0) == []
    assert surfaces(1) == [{"a", "b"}]
    assert surfaces([("d", "c"), ("c", "d")]) == [{"c", "d"}]


def test_a_column_that_tells_groups_apart_does_not_memorise_them():
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(60), 20)
    X = np.column_stack([rng.random((60, 3))[group], rng.normal(size=1200)])
    y = rng.normal(size=60)[group] + X[:, 3] + rng.normal(0, 0.3, 1200)
    model = sh.AdditiveRegressor(cv=None).fit(X, y, groups=group)
    assert np.var(model.predict(X) - X[:, 3]) < 0.15


def test_a_table_of_counts_has_the_evidence_of_all_its_cases():
    level, chances = np.repeat(np.arange(6.0), 2), np.array([0.1, 0.5, 0.2, 0.8, 0.3, 0.6])
    counts = np.column_stack([1 - chances, chances]).ravel() * 10_000
    model = sh.AdditiveClassifier(cv=None).fit(level[:, None], np.tile([0, 1], 6), counts.round())
    assert model.predict_proba(np.arange(6.0)[:, None])[:, 1] == pytest.approx(chances, abs=0.01)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_units_and_the_scale_of_weights_change_nothing(scale):
    rng, X = uniform(300, "ab")
    y, weights = np.sin(X.a) * X.b + rng.normal(0, 0.3, 300), rng.uniform(1, 2, 300)
    scaled = fit(X * scale, y * scale, weights * scale).predict(X * scale)
    assert scaled / scale == pytest.approx(fit(X, y, weights).predict(X), abs=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotone": {"a": 2}}, "Give 1"),
        ({"monotone": {"aa": 1}}, "aa"),
        ({"monotone": {"town": 1}}, "no order"),
        ({"monotone": {"a": 1}, "pairs": [("a", "town")]}, "both monotone and in pairs"),
        ({"pairs": [("a", "a")]}, "twice"),
        ({"pairs": ["ab"]}, "a list such as"),
        ({"pairs": -1}, "a count from 0"),
        ({"shape": "step"}, "steps"),
        ({"family": "binomial"}, "AdditiveClassifier"),
    ],
)
def test_a_bad_option_is_refused_with_its_remedy(options, message):
    rng, X = uniform(50, "a")
    with pytest.raises(sh.InputError, match=message):
        fit(X.assign(town=rng.choice(["Ayr", "Bath", "Cork"], 50)), X.a, **options)


def test_a_panel_sorted_by_month_gets_the_effects_and_bands_of_least_squares(monkeypatch):
    """Knots and bands come from one row in three or four here, which could be the same few months."""
    monkeypatch.setattr(variables, "_ROWS_FOR_KNOTS", 3000)
    rng, month = np.random.default_rng(0), np.arange(12_000) % 12
    y = rng.normal(size=12)[month] + rng.normal(size=12_000)
    model = fit(month[:, None], y)
    assert model.predict(np.arange(12)[:, None]) == pytest.approx(np.bincount(month, y) / 1000, abs=0.02)
    assert model.model_.terms.lookups[0].se[0][:12] == pytest.approx([(11 / 12_000) ** 0.5] * 12, rel=0.15)


def test_steps_pair_columns_that_have_only_two_values():
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 2, (2, 1000))
    model = fit(np.column_stack([a, b]), a + b + 2 * a * b + rng.normal(0, 0.5, 1000), shape="steps")
    assert model.predict([[0, 0], [0, 1], [1, 0], [1, 1]]) == pytest.approx([0, 1, 1, 4], abs=0.1)


def test_a_product_of_two_columns_that_do_nothing_alone_is_found_among_many_that_do():
    rng, X = uniform(1500, [f"x{j}" for j in range(50)])
    model = fit(X, 0.3 * X.iloc[:, 2:].sum(axis=1) + 0.5 * X.x0 * X.x1 + rng.normal(size=1500))
    assert {"x0 × x1", "x1 × x0"} & set(model.terms_)


def test_a_column_of_folds_does_not_change_the_model():
    rng, site = np.random.default_rng(0), np.arange(600) % 2
    X = pd.DataFrame({"a": 2 * (site + rng.random(600)), "site": site})
    X["y"] = np.sin(2 * X.a) + rng.normal(size=600)
    for table in (X, pd.concat([X, X])):
        expected = fit(table.drop(columns="site"), "y").coef_
        assert np.array_equal(sh.AdditiveRegressor(cv="site").fit(table, "y").coef_, expected)
