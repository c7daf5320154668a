import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

ROSSI = "--target week --event arrest --drop educ --lam 0"


@pytest.fixture
def table(tmp_path):
    """The table in t.csv, with a target of each kind."""
    rng, n = np.random.default_rng(1), 150
    t = pd.DataFrame({"a": rng.normal(size=n), "b": rng.normal(size=n), "years": rng.uniform(0.5, 3, n)})
    t["count"] = rng.poisson(t.years * np.exp(0.5 * t.a - 0.4 * t.b))
    t["n"] = rng.integers(2, 9, n)
    t["wins"] = rng.binomial(t.n, 1 / (1 + np.exp(-t.a)))
    t["u"], t["v"] = t.a - t.b + rng.normal(size=n), 2 * t.a + rng.normal(size=n)
    t["time"], t["status"] = rng.exponential(np.exp(-t.a)), rng.choice([1, 2], n, p=[0.3, 0.7])
    t["site"], t["sick"] = rng.choice(["p", "q", "r"], n), (t.u > 1).astype(int)

    def only(*names):
        t[["a", "b", *names]].to_csv(tmp_path / "t.csv", index=False)
        return t

    return only


def test_exposure_gives_the_published_insurance_model(run, data_file):
    file = data_file("insurance.csv")
    line = "fit --target Claims --exposure Holders --categorical District --lam 0 --out m --json"
    fitted = run(line, file).json()
    effects = [fitted["coefficients"].get(f"District={k}", 0) for k in range(1, 5)]
    assert np.subtract(effects[1:], effects[0]) == pytest.approx([0.0258682, 0.0385239, 0.2342053], abs=1e-5)
    scores = run("evaluate m --json", file).json()
    assert 64 * scores["mean_deviance"] == pytest.approx(51.42, abs=1e-3)
    assert scores["deviance_explained"] == pytest.approx(1 - 51.42 / 236.259, abs=1e-5)


@pytest.mark.parametrize("how", ["", "--stream"])
def test_predictions_scale_with_the_exposure(run, table, how):
    t = table("count", "years")
    run("fit t.csv --target count --exposure years --lam 0.01 --out m")
    t.assign(years=2 * t.years).to_csv("double.csv", index=False)
    once, twice = (run(f"predict m {name} {how}").table().prediction for name in ("t.csv", "double.csv"))
    assert twice.to_numpy() == pytest.approx(2 * once.to_numpy())
    assert once.sum() == pytest.approx(t["count"].sum())


def test_tweedie_deviance_is_scikit_learns(run, table):
    t = table("count")
    assert "mean ratio" in run("fit t.csv --target count --power 1.3 --out m").out
    predicted, scores = run("predict m t.csv").table().prediction, run("evaluate m t.csv --json").json()
    assert scores["mean_deviance"] == pytest.approx(
        metrics.mean_tweedie_deviance(t["count"], predicted, power=1.3)
    )
    assert scores["deviance_explained"] == pytest.approx(
        metrics.d2_tweedie_score(t["count"], predicted, power=1.3)
    )


def test_cox_gives_the_published_rossi_model(run, data_file):
    file = data_file("rossi.csv")
    fitted = run(f"fit {ROSSI} --out m --json", file).json()
    assert fitted["coefficients"]["prio"] == pytest.approx(0.091497, abs=1e-5)
    row = next(line for line in run(f"fit {ROSSI}", file).out.splitlines() if "prio" in line)
    assert float(row.split()[-1]) == pytest.approx(np.exp(0.091497), abs=1e-3)
    ties = pd.read_csv(file).query("arrest == 1").week.value_counts()
    saturated = -sum(np.log(np.arange(1, d + 1)).sum() for d in ties)
    scores = run("evaluate m --json", file).json()
    assert scores["partial_likelihood_deviance"] == pytest.approx(2 * (saturated + 658.74766) / 432)


def test_the_event_coding_is_kept_for_later_files(run, table):
    t = table("time", "status")
    assert "2 is read as the event" in run("fit t.csv --target time --event status --out m").err
    risk, time = run("predict m t.csv").table().prediction.to_numpy(), t.time.to_numpy()
    pairs = (time[:, None] < time) & (t.status == 2).to_numpy()[:, None]
    scores = run("evaluate m t.csv --json").json()
    assert scores["concordance"] == pytest.approx((risk[:, None] > risk)[pairs].mean())
    t[t.status == 1].to_csv("censored.csv", index=False)
    assert "no events" in run("evaluate m censored.csv").error()


def test_survival_with_no_features_is_nelson_aalens_in_each_stratum(run, table):
    t = table("time", "status", "site")
    run("fit t.csv --target time --event status=2 --strata site --lam 100 --out m")
    assert "'place'" in run("predict m t.csv --times 1 --strata place").error()
    found = run("predict m t.csv --times 0,1").table()
    assert (found.survival_0 == 1).all()
    for _, own in t.groupby("site"):
        hazard = sum(1 / (own.time >= at).sum() for at in own.time[(own.status == 2) & (own.time <= 1)])
        assert found.survival_1[own.index].to_numpy() == pytest.approx(np.exp(-hazard))


def test_several_targets_get_a_column_and_scores_each(run, table):
    t = table("u", "v")
    fitted = run("fit t.csv --target u,v --lam 0 --out m --json").json()
    exact = np.linalg.lstsq(np.c_[t.a, t.b, np.ones(len(t))], t[["u", "v"]])[0]
    assert fitted["coefficients"]["a"] == pytest.approx({"u": exact[0, 0], "v": exact[0, 1]})
    predicted, scores = run("predict m t.csv").table(), run("evaluate m t.csv --json").json()
    assert scores["targets"]["v"]["r_squared"] == pytest.approx(metrics.r2_score(t.v, predicted.prediction_v))


def test_trials_equal_a_row_for_each_trial(run, table):
    t = table("wins", "n")
    grouped = run("fit t.csv --target wins --trials n --lam 0.02 --out m --json").json()
    rows = t.loc[t.index.repeat(t.n), ["a", "b"]]
    rows["wins"] = np.concatenate([np.arange(n) < wins for n, wins in zip(t.n, t.wins, strict=True)]).astype(
        int
    )
    rows.to_csv("long.csv", index=False)
    long = run("fit long.csv --target wins --lam 0.02 --json").json()
    assert grouped["coefficients"] == pytest.approx(long["coefficients"], abs=1e-6)
    ours, theirs = (run(f"evaluate m {rest} --json").json() for rest in ("t.csv --trials n", "long.csv"))
    assert [ours["auc"], ours["log_loss"]] == pytest.approx([theirs["auc"], theirs["log_loss"]])


def test_a_class_weight_equals_a_column_of_weights(run, table):
    t = table("sick")
    t[["a", "b", "sick"]].assign(w=1 + 2 * t.sick).to_csv("w.csv", index=False)
    ours = run("fit t.csv --target sick --class-weight 1=3 --lam 0.02 --json").json()
    theirs = run("fit w.csv --target sick --weight w --lam 0.02 --json").json()
    assert ours["coefficients"] == pytest.approx(theirs["coefficients"])


def test_a_columns_own_bound_overrides_the_general_one(run, table):
    table("u")
    fitted = run("fit t.csv --target u --lam 0.01 --lower 0 --lower b=-0.25 --upper a=0.5 --json").json()
    assert fitted["coefficients"] == pytest.approx({"a": 0.5, "b": -0.25})


def test_a_group_enters_together(run, table):
    table("v")
    assert run("fit t.csv --target v --lam 0.5 --json").json()["features_kept"] == 1
    assert run("fit t.csv --target v --lam 0.5 --feature-groups a,b --json").json()["features_kept"] == 2


def test_a_blend_of_zero_refits_the_kept_feature(run, table):
    t = table("v")
    fitted = run("fit t.csv --target v --lam 0.5 --blend 0 --json").json()
    assert fitted["coefficients"] == pytest.approx({"a": np.polyfit(t.a, t.v, 1)[0], "b": 0})


def test_a_score_is_better_when_higher(run, table, tmp_path):
    table("sick")
    said = run("fit t.csv --target sick --scoring auc --l1-ratio 0.5,1 --nested --folds 3 --out m").out
    page = (tmp_path / "m/report.html").read_text(encoding="utf-8")
    assert "greatest held-out AUC" in said and "against 0.5 for" in said and "nested" in said
    assert "Higher is better" in page and "outer folds" in page
    assert "no better" not in page and "Training against held-out" not in page


@pytest.mark.parametrize(
    ("columns", "options", "shown"),
    [
        (["count", "years"], "count --exposure years", ["Rate ratios", "Held-out gains"]),
        (
            ["time", "status"],
            "time --event status=2",
            ["Hazard ratios", "survival by risk group", "calibration at time", "concordance"],
        ),
        (["u", "v"], "u --target v --relax", ["a [v]", "Intercepts, by target"]),
        (["wins", "n"], "wins --trials n", ["Odds ratios", "ROC"]),
    ],
)
def test_each_family_has_its_pictures(run, table, tmp_path, columns, options, shown):
    table(*columns)
    assert run(f"fit t.csv --out m --target {options}").err == ""
    page = (tmp_path / "m/report.html").read_text(encoding="utf-8")
    assert [words for words in shown if words not in page] == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("time --family cox", "--event"),
        ("time --event site", "site=r"),
        ("time --event status=3", "Say which"),
        ("count --exposure a", "not positive"),
        ("count --exposure years --family gaussian", "counts and amounts"),
        ("count --family poisson --power 1.5", "tweedie"),
        ("count,n --family poisson", "one --target"),
        ("n --trials wins", "more than the trials"),
        ("count --lower a=low", "'low'"),
        ("site --class-weight z=2", "'p'"),
    ],
)
def test_a_mistake_names_its_cause(run, table, options, cause):
    table("time", "status", "site", "count", "years", "n", "wins")
    assert cause in run(f"fit t.csv --target {options}").error()
