import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold

from shrinkage.analysis.subsets.select_features import METHODS, select_features
from shrinkage.errors import InputError


def problem(n=150, p=8, seed=0, classes=0, noise=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + 0.7 * rng.normal(size=(n, 1))
    y = 2 * X[:, 1] - 2 * X[:, 4] + noise * rng.logistic(size=n)
    return X, np.digitize(y, np.quantile(y, np.arange(1, classes) / classes)) if classes else y


def squared_error(X, y):
    A = np.column_stack([np.ones(len(y)), X])
    return np.mean((y - A @ np.linalg.lstsq(A, y)[0]) ** 2)


def logistic_error(X, y):
    fitted = LogisticRegression(C=1e12, solver="newton-cg", tol=1e-8).fit(X, y)
    return log_loss(y, fitted.predict_proba(X))


@pytest.fixture
def hitters(data_file):
    table = pd.read_csv(data_file("hitters.csv"))
    return table.drop(columns="Salary"), table["Salary"]


def test_hitters_best_subsets_have_the_published_r_squared(hitters):
    found = select_features(*hitters, "best", "bic")
    r2 = 1 - found.training_error / found.training_error[0]
    published = [0.3214501, 0.4252237, 0.4514294, 0.4754067, 0.4908036, 0.5087146, 0.5141227, 0.5461159]
    np.testing.assert_allclose(r2[[1, 2, 3, 4, 5, 6, 7, 19]], published, atol=1e-7)
    assert set(found.selected) == {"AtBat", "Hits", "Walks", "CRBI", "Division", "PutOuts"}


@pytest.mark.parametrize(
    ("method", "published"),
    [
        ("best", {"Hits": 1.2833513, "CAtBat": -0.3752350, "CHmRun": 1.4420538, "PutOuts": 0.2366813}),
        ("forward", {"AtBat": -1.9588851, "CRBI": 0.8537622, "CWalks": -0.3053070, "PutOuts": 0.2533404}),
        ("backward", {"AtBat": -1.9762838, "CRuns": 1.1293095, "CWalks": -0.7163346, "PutOuts": 0.3028847}),
    ],
)
def test_hitters_seven_feature_models_are_the_published_ones(hitters, method, published):
    coefficients = select_features(*hitters, method, "aic", n_features=7).to_dict()["coefficients"]
    assert len(coefficients) == 7
    assert {name: coefficients[name] for name in published} == pytest.approx(published, abs=1e-6)


def test_prostate_best_pair_is_the_published_one(data_file):
    table = pd.read_csv(data_file("prostate.csv"))
    X, train = table.drop(columns=["lpsa", "train"]), table["train"]
    found = select_features(((X - X.mean()) / X.std())[train], table["lpsa"][train], "best", n_features=2)
    assert found.selected == ("lcavol", "lweight")
    np.testing.assert_allclose([found.intercept, *found.coef[:2]], [2.477, 0.740, 0.316], atol=1e-3)


def test_heart_disease_backward_selection_keeps_the_published_four(data_file):
    table = pd.read_csv(data_file("saheart.csv"))
    X = table[["sbp", "tobacco", "ldl", "famhist", "obesity", "alcohol", "age"]]
    found = select_features(X, table["chd"], "backward", "aic")
    assert found.selected == ("tobacco", "ldl", "famhist", "age")
    np.testing.assert_allclose(
        np.abs(found.coef[found.coef != 0]), [0.0807, 0.1676, 0.9241, 0.044], atol=1e-4
    )


@pytest.mark.parametrize("seed", range(4))
def test_best_subsets_equal_exhaustive_search_with_whole_categories(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 7)) @ rng.normal(size=(7, 7))
    table = (
        pd.DataFrame(X).add_prefix("n").assign(a=rng.choice(list("pqrs"), 60), b=rng.choice(list("uvw"), 60))
    )
    table["twin"], y = table["n0"] if seed == 3 else rng.normal(size=60), rng.normal(size=60)
    blocks = [pd.get_dummies(table[[name]]).to_numpy(float) for name in table]
    found = select_features(table, y, "best", "aic", force_in="n1")
    rank = np.linalg.matrix_rank(np.hstack(blocks))
    price = 2 * squared_error(np.hstack(blocks), y) / (60 - rank)

    def mallows(some):
        extra = 2 * (7 in some) + (8 in some)  # The levels beyond a reference and one more.
        return squared_error(np.hstack([blocks[j] for j in some]), y) + price * extra

    exhaustive = [min(mallows((1, *some)) for some in combinations([0, *range(2, 10)], k)) for k in range(10)]
    np.testing.assert_allclose([mallows(some) for some in found.subsets], exhaustive, rtol=1e-7)


@pytest.mark.parametrize("classes", [0, 2])
@pytest.mark.parametrize("method", ["forward", "backward", "best"])
def test_a_category_of_many_idle_levels_does_not_crowd_out_a_weak_signal(method, classes):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"weak": rng.normal(size=1200), "idle": rng.integers(50, size=1200)})
    y = 0.12 * table["weak"] + rng.normal(size=1200)
    found = select_features(table, y > 0 if classes else y, method, "bic", categorical=["idle"])
    assert found.selected == ("weak",)


@pytest.mark.parametrize("classes", [2, 3])
def test_logistic_best_subsets_equal_exhaustive_search(classes):
    X, y = problem(p=5, classes=classes, noise=4)
    found = select_features(X, y, "best", "aic", family="logistic")
    exhaustive = [
        min(logistic_error(X[:, some], y) for some in combinations(range(5), k)) for k in range(1, 6)
    ]
    np.testing.assert_allclose(found.training_error[1:], exhaustive, rtol=1e-6)
    assert found.scores[-1] == pytest.approx(300 * exhaustive[-1] + 12 * (classes - 1))


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("method", ["forward", "backward"])
def test_each_greedy_step_is_the_one_that_refitting_takes(method, classes):
    X, y = problem(p=6, classes=classes, noise=2)
    found = select_features(X, y, method, "aic", family="logistic" if classes else "gaussian")
    error = logistic_error if classes else squared_error
    for k in range(1, 6):
        start = set(found.subsets[k - 1 if method == "forward" else k + 1])
        moves = [sorted(start ^ {j}) for j in range(6) if len(start ^ {j}) == k]
        assert found.training_error[k] == pytest.approx(min(error(X[:, m], y) for m in moves), rel=1e-6)


@pytest.mark.parametrize("classes", [0, 2])
@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_a_clear_signal_in_dense_and_sparse(method, classes):
    X, y = problem(600, classes=classes)
    dense, sparse = (select_features(form, y, method, "bic") for form in (X, sp.csr_array(X)))
    assert dense.selected == sparse.selected == ("x1", "x4")
    np.testing.assert_allclose(sparse.coef, dense.coef, atol=1e-6)
    assert json.loads(json.dumps(dense.to_dict(), allow_nan=False))["selected"] == ["x1", "x4"]
    assert "keeps 2 of 8 columns" in str(dense)


@pytest.mark.parametrize("method", ["forward", "backward", "best", "lasso"])
def test_each_fold_selects_from_its_training_rows_alone(method):
    X, y = problem(80, 6, noise=5)
    folds = list(KFold(4).split(X))
    errors = np.zeros(3)
    for train, test in folds:
        for k in (1, 2, 3):
            own = select_features(X[train], y[train], method, "aic", n_features=k)
            errors[k - 1] += np.mean((y[test] - own.intercept - X[test] @ own.coef) ** 2) / 4
    np.testing.assert_allclose(select_features(X, y, method, cv=folds).scores[1:4], errors)


@pytest.mark.parametrize("criterion", ["cv", "aic", "bic"])
@pytest.mark.parametrize("method", ["forward", "lasso"])
def test_wide_noise_keeps_next_to_nothing_and_wide_signal_is_found(method, criterion):
    X, y = problem(100, 1000, noise=0.3)
    noise = np.random.default_rng(1).normal(size=100)
    assert select_features(X, noise, method, criterion).support.sum() <= 2
    found = select_features(X, y, method, criterion)
    assert found.support[[1, 4]].all() and found.support.sum() <= 5


@pytest.mark.parametrize("classes", [0, 2])
def test_integer_weights_equal_repeated_rows(classes):
    X, y = problem(classes=classes)
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    weighted = select_features(X, y, "forward", "bic", sample_weight=weights)
    repeated = select_features(X.repeat(weights, 0), y.repeat(weights), "forward", "bic")
    np.testing.assert_allclose(weighted.scores, repeated.scores, rtol=1e-6)


@pytest.mark.parametrize("classes", [0, 2])
@pytest.mark.parametrize("method", METHODS)
def test_forced_columns_are_obeyed_beside_constant_and_repeated_ones(method, classes):
    X, y = problem(classes=classes)
    X[:, 5], X[:, 6] = 0.1, X[:, 1]
    found = select_features(X, y, method, cv=3, force_in=[0], force_out=["x4"], penalty_factor={2: 0})
    assert found.support[[0, 2]].all() and not found.support[[4, 5]].any()
    assert np.isfinite(found.scores).all()


def test_separated_classes_get_a_finite_refit_that_says_so():
    X, _ = problem()
    found = select_features(X, np.where(X[:, 2] > 0, "yes", "no"), criterion="bic")
    assert found.selected == ("x2",) and found.lam > 0 and "separate the classes" in str(found)


@pytest.mark.parametrize(
    ("shape", "arguments", "message"),
    [
        ((200, 41), {"method": "best"}, "at most 40 columns"),
        ((10, 20), {"method": "backward"}, "needs more rows"),
        ((50, 8), {"method": "foward"}, "Did you mean 'forward'"),
        ((50, 8), {"force_in": [1], "force_out": [1]}, "both"),
        ((50, 8), {"force_in": [8]}, "positions from 0 to 7"),
        ((50, 8), {"n_features": 9}, "n_features is 9"),
    ],
)
def test_what_cannot_be_done_is_refused_with_a_remedy(shape, arguments, message):
    with pytest.raises(InputError, match=message):
        select_features(*problem(*shape), **arguments)


@pytest.mark.parametrize("held_out", ["a", "z"])
def test_a_level_that_a_fold_never_saw_is_predicted_as_the_average(held_out):
    table = pd.DataFrame({"kind": list("aaabbbbbcccccccczzz")})
    y = table["kind"].map({"a": 50.0, "b": 1.0, "c": 4.0, "z": -20.0})
    test = (table["kind"] == held_out).to_numpy()
    found = select_features(table, y, cv=[(~test, test)])
    assert found.scores[1] == pytest.approx(np.mean((y[test] - y[~test].mean()) ** 2))


def test_stability_selection_finds_a_leukaemia_gene_for_any_seed_and_none_for_shuffled_labels(data_file):
    table = pd.read_csv(data_file("golub.csv.gz"))
    X, y = table.iloc[:, 2:].to_numpy(float), table["cancer"].to_numpy()
    zyxin = 4846  # The gene that many studies of these data put first.
    assert all(select_features(X, y, "stability", random_state=seed).support[zyxin] for seed in range(2))
    shuffles = [np.random.default_rng(seed).permutation(y) for seed in range(5)]
    found = [select_features(X, shuffled, "stability", cv=3) for shuffled in shuffles]
    assert sum(each.support.sum() for each in found) <= 1 and all(each.lam == 0 for each in found)


def test_stability_selection_keeps_one_of_each_set_of_near_copies():
    rng = np.random.default_rng(0)
    sources = rng.normal(size=(100, 20))
    X = sources.repeat(10, 1) + 0.1 * rng.normal(size=(100, 200))
    found = select_features(X, sources[:, 0] - sources[:, 5] + rng.normal(size=100), "stability")
    assert (np.flatnonzero(found.support) // 10).tolist() == [0, 5]
    assert np.array_equal(found.support, found.frequencies >= 0.6)


def test_stability_selection_keeps_nothing_of_wide_noise():
    rng = np.random.default_rng(0)
    kept = [
        select_features(rng.normal(size=(60, 300)), rng.normal(size=60), "stability", cv=3) for _ in range(10)
    ]
    assert sum(found.support.sum() for found in kept) <= 1
