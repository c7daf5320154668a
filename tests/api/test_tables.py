"""Tables, through the public functions and estimators."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import LinearRegression

import shrinkage as sh
from shrinkage.design import coded_table

UNSEEN = "ignore:Levels unseen in training"


def messy(n=120, p=3, seed=0):
    """Numbers with gaps, a level that occurs once, and a gap that occurs once.

    With an even number of common levels, the lasso would have many optima that differ on an unseen one.
    """
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, p)) + 5, columns=[f"x{j}" for j in range(p)])
    table["town"] = rng.choice(["Ayr", "Bath", "Cork"], n)
    table["owner"] = rng.random(n) < 0.4
    y = table.x0 - table.x1 + 2 * (table.town == "Bath") + table.owner + rng.normal(size=n)
    table.loc[rng.random(n) < 0.2, "x0"] = np.nan
    table.loc[4, "x1"] = np.nan
    table.loc[7, "town"] = "Ely"
    return table, y.rename("price")


def held_out_by_separate_fits(estimator, table, y, weights, folds):
    predictions = np.zeros(len(y))
    for train, test in folds:
        model = estimator.fit(table.iloc[train], y.iloc[train], weights[train])
        rows = table.iloc[test]
        predictions[test] = model.predict_proba(rows)[:, 1] if y.dtype == bool else model.predict(rows)
    return predictions


@pytest.mark.filterwarnings(UNSEEN)
@pytest.mark.parametrize("outlier", [False, True], ids=["plain", "outlier"])
@pytest.mark.parametrize("storage", ["dense", "sparse"])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("shape", [(120, 3), (36, 50)], ids=["tall", "wide"])
def test_each_fold_equals_a_separate_fit_on_its_training_rows(
    shape, family, l1_ratio, storage, outlier, monkeypatch
):
    monkeypatch.setattr(coded_table, "SMALL_CELLS", 0)
    monkeypatch.setattr(coded_table, "SPARSE_BELOW", 2 if storage == "sparse" else 0)
    table, y = messy(*shape)
    if outlier:
        table.loc[9, "x0"] = 1e6
    y = y > y.median() if family == "binomial" else y
    rows, lams = np.arange(len(y)), [0.1, 0.03]
    weights = 1.0 + rows % 2
    folds = [(rows[rows % 3 != k], rows[rows % 3 == k]) for k in range(3)]
    cv = sh.cv_path(table, y, family, l1_ratio, lams, folds, sample_weight=weights, tol=1e-11)
    kind = sh.LogisticRegression if family == "binomial" else sh.ElasticNet
    for lam, ours in zip(lams, cv.held_out.predictions, strict=True):
        expected = held_out_by_separate_fits(kind(lam, l1_ratio=l1_ratio), table, y, weights, folds)
        assert ours == pytest.approx(expected, rel=1e-3, abs=1e-3)


def test_an_unpenalised_fit_is_least_squares_on_the_textbook_encoding():
    table, y = messy()
    numbers = table[["x0", "x1", "x2"]]
    dummies = pd.get_dummies(table[["town", "owner"]], drop_first=True)
    by_hand = np.column_stack([numbers.fillna(numbers.mean()), numbers[["x0", "x1"]].isna(), dummies]).astype(
        float
    )
    expected = LinearRegression().fit(by_hand, y).predict(by_hand)
    assert sh.Ridge(lam=0).fit(table, y).predict(table) == pytest.approx(expected)


@pytest.mark.parametrize("labelled", [False, True])
def test_pandas_polars_and_arrow_give_the_same_model(labelled):
    table, y = messy()
    table["price"] = np.where(y > 1, "dear", "cheap") if labelled else y
    arrow, polars = pa.Table.from_pandas(table), pl.from_pandas(table)
    inputs = [
        (table.drop(columns="price"), table.price),
        (polars.drop("price"), polars["price"]),
        (arrow.drop_columns("price"), arrow["price"]),
    ]
    first, *others = [(sh.LogisticRegression if labelled else sh.Lasso)().fit(X, y) for X, y in inputs]
    for model in others:
        assert model.feature_names_ == first.feature_names_
        assert model.coef_ == pytest.approx(first.coef_)
        for X, _ in inputs:
            assert model.predict(X).tolist() == pytest.approx(first.predict(table).tolist())


def test_predict_matches_columns_by_name_and_names_those_it_lacks():
    table, y = messy()
    model = sh.Lasso().fit(table, y)
    assert np.array_equal(model.predict(table.iloc[:, ::-1].assign(extra="x")), model.predict(table))
    with pytest.raises(sh.InputError, match=r"lacks 1 .*'town'"):
        model.predict(table.drop(columns="town"))


def test_groups_stay_within_a_fold():
    table, y = messy()
    groups = pd.Series(np.arange(120) % 4).map("clinic {}".format)
    folds = [(np.flatnonzero(groups != g), np.flatnonzero(groups == g)) for g in groups.unique()]
    y[3] = np.nan
    options = {"lams": [0.1], "tol": 1e-10}
    grouped = sh.cv_path(table, y, cv=4, groups=groups.mask(y.isna()), **options)
    assert grouped.held_out.predictions == pytest.approx(
        sh.cv_path(table, y, cv=folds, **options).held_out.predictions, abs=1e-4
    )


def test_penalty_factors_go_by_column_name():
    table, y = messy()
    model = sh.Lasso(lam=1e6, penalty_factor={"x2": 0, "owner": 0}).fit(table, y)
    free = table[["x2", "owner"]]
    assert model.predict(table) == pytest.approx(LinearRegression().fit(free, y).predict(free))
    dropped = sh.Lasso(lam=0.01, penalty_factor={"town": np.inf}).fit(table, y)
    without = sh.Lasso(lam=0.01).fit(table.drop(columns="town"), y)
    assert dropped.predict(table) == pytest.approx(without.predict(table))
    with pytest.raises(sh.InputError, match="Did you mean 'town'"):
        sh.Lasso(penalty_factor={"twon": 0}).fit(table, y)


@pytest.mark.parametrize("argument", ["y", "sample_weight", "offset", "groups"])
def test_a_series_in_another_order_is_refused(argument):
    table, y = messy()
    with pytest.raises(sh.InputError, match=f"X and {argument} have the same index in a different order"):
        sh.Lasso().fit(table, **{"y": y, argument: y.abs()[::-1]})


def test_an_unseen_level_gets_the_average_effect_and_warns_once():
    table, y = messy()
    model = sh.Ridge().fit(table, y)
    shares = table.town.value_counts(normalize=True)
    with pytest.warns(sh.DataWarning, match="'town' in 120 of 120 rows") as caught:
        unseen = model.predict(table.assign(town="York"))
    assert len(caught) == 1
    assert unseen == pytest.approx(
        sum(shares[town] * model.predict(table.assign(town=town)) for town in shares.index)
    )


@pytest.mark.parametrize("codes", [("A", "a", "b"), ("AA", "Aa", "aa"), ("XqZ", "xQz", "b")])
def test_codes_whose_case_may_have_a_meaning_stay_apart_with_a_warning(codes):
    table, y = messy()
    table["town"] = table.town.map(dict(zip(["Ayr", "Bath", "Cork"], codes, strict=True)))
    with pytest.warns(sh.DataWarning, match=f"'town' has levels that look alike, such as '{codes[0]}' and"):
        names = sh.Lasso().fit(table, y).feature_names_
    assert {f"town={code}" for code in codes} <= set(names)


def test_rows_with_no_target_are_left_out_and_counted():
    table, y = messy()
    known = ~table.index.isin([0, 7, 50])
    weights = pd.Series(2.0, table.index).where(known)
    model = sh.Lasso().fit(table, y.where(known), weights)
    assert model.coef_ == pytest.approx(sh.Lasso().fit(table[known], y[known]).coef_)
    assert (model.model_.rows, model.model_.rows_without_target) == (117, 3)
    assert model.cv_.held_out.rows.tolist() == np.flatnonzero(known).tolist()


@pytest.mark.parametrize(
    "labels",
    [
        [" <=50K", " >50K"],
        [False, True],
        [-1, 1],
        pd.Categorical(["b", "a"]),
        pd.to_datetime(["2020-01-01", "2021-01-01"]),
    ],
    ids=["padded", "boolean", "signs", "category", "dates"],
)
def test_predictions_are_the_users_own_labels(labels):
    table, y = messy()
    labelled = pd.Series(labels).take((y > 1).astype(int)).reset_index(drop=True)
    predicted = sh.LogisticRegression().fit(table, labelled).predict(table)
    assert predicted.dtype == np.asarray(labelled).dtype
    assert np.mean(predicted == labelled) > 0.7


@pytest.mark.parametrize(
    ("argument", "cell", "message"),
    [
        ("y", "ask", r"'rent' has text in 1 of 120 rows \(row 6: 'ask'\)"),
        ("sample_weight", -1, r"'rent' \(sample_weight\) is negative in 1 of 120 rows \(row 6"),
        ("sample_weight", None, r"'rent' \(sample_weight\) is missing"),
        ("offset", np.inf, r"'rent' has .*row 6"),
        ("groups", None, r"'rent' \(groups\) is missing"),
    ],
)
def test_an_error_names_the_column_and_the_row(argument, cell, message):
    table, y = messy()
    column = pd.Series([*range(1, 6), cell, *range(7, 121)], name="rent")
    with pytest.raises(sh.InputError, match=message):
        sh.Lasso().fit(table, **{"y": y, argument: column})


@pytest.mark.parametrize(
    ("file", "target", "kind", "named"),
    [
        ("bikeshare.csv.gz", "bikers", sh.Lasso, "'registered', 'casual'"),
        ("titanic.csv", "survived", sh.LogisticRegression, "'boat'"),
    ],
)
def test_the_summary_opens_with_the_columns_that_give_the_target_away(file, target, kind, named, data_file):
    table = pd.read_csv(data_file(file))
    model = kind(cv=3).fit(table.drop(columns=target), table[target])
    assert named in model.summary().splitlines()[0]


@pytest.mark.parametrize(("lam", "warned"), [("cv", True), ("1se", True), (0, True), (1, False)])
def test_a_target_that_is_a_sum_of_columns_is_noticed(lam, warned):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 4)), columns=list("abcd"))
    giveaways = sh.Lasso(lam).fit(table, 3 * table.a + 2 * table.c).model_.giveaways
    assert ["a formula of 'a', 'c'." in sentence for sentence in giveaways] == [True] * warned


def test_fair_data_gets_no_warning(data_file):
    longley = pd.read_csv(data_file("nist_longley.csv"))
    assert not sh.Lasso().fit(longley.drop(columns="TOTEMP"), longley.TOTEMP).model_.giveaways
    assert not sh.Lasso().fit(*messy()).model_.giveaways
