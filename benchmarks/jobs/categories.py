"""The lasso at one `lam` on a pandas frame of categories, against glum on the same frame."""

from functools import partial

import numpy as np

from benchmarks import packaged
from benchmarks.jobs.timing import at_equal_objective, row, timed, warm

TOLERANCES = [1e-3, 1e-4, 1e-5, 1e-6, 1e-7]
POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}
FACTORS = ["VehPower", "VehAge", "DrivAge", "BonusMalus", "VehBrand", "VehGas", "Area", "Density", "Region"]


def _policies(data):
    import pandas as pd

    policies = pd.read_parquet(data / "freMTPL2freq.parquet")
    policies["Density"] = np.log(policies["Density"]).round(1)
    return policies, pd.read_csv(data / "freMTPL2sev.csv.gz")


def frequency(data):
    policies, _ = _policies(data)
    return policies[FACTORS], policies["ClaimNb"] / policies["Exposure"], policies["Exposure"]


def severity(data):
    policies, claims = _policies(data)
    claims = claims.merge(policies, on="IDpol")
    return claims[FACTORS], claims["ClaimAmount"].clip(upper=1e5), None


def premium(data):
    policies, claims = _policies(data)
    totals = policies["IDpol"].map(claims.groupby("IDpol")["ClaimAmount"].sum()).fillna(0).clip(upper=1e5)
    return policies[FACTORS], totals / policies["Exposure"], policies["Exposure"]


def income(data):
    import pandas as pd

    people = pd.read_csv(data / "adult.csv.gz", skipinitialspace=True).replace("?", "not given")
    return people.drop(columns="income"), people["income"] == ">50K", None


def delays(_):
    flights = packaged.table("nycflights13/flights").dropna(subset="arr_delay")
    return flights[["month", "day", "hour", "carrier", "origin", "dest"]], flights["arr_delay"] > 15, None


def more_children(_):
    mothers = packaged.table("AER/Fertility")
    return mothers.drop(columns="morekids"), mothers["morekids"] == "yes", None


def visits(_):
    people = packaged.table("AER/NMES1988")
    return people.loc[:, "health":].drop(columns="income"), people["visits"], None


def estimator(family: str, **options):
    import shrinkage as sh

    names = {"poisson": "Poisson", "tweedie": "Tweedie", "gamma": "Gamma", "binomial": "Logistic"}
    return getattr(sh, f"{names[family]}Regression")(l1_ratio=1, standardize=False, **options)


def loss(family: str, y, weights, means) -> float:
    from sklearn import metrics

    if family == "binomial":
        return metrics.log_loss(y, means, sample_weight=weights)
    return metrics.mean_tweedie_deviance(y, means, sample_weight=weights, power=POWERS[family]) / 2


def job(load, family: str, lam: float, data, cross_validate: bool = False):
    import glum

    X, y, weights = load(data)
    X, y = X.astype(str).astype("category"), y.to_numpy(float)
    weights = None if weights is None else weights.to_numpy()
    model = estimator(family, lam=lam)
    ours = warm(partial(model.fit, X, y, sample_weight=weights))
    means = model.predict_proba(X)[:, 1] if family == "binomial" else model.predict(X)
    reached = loss(family, y, weights, means) + lam * np.abs(model.coef_).sum()
    null = loss(family, y, weights, np.full(len(y), np.average(y, weights=weights)))

    def fit(tolerance):
        own = glum.TweedieDistribution(POWERS[family]) if family == "tweedie" else family
        link = "logit" if family == "binomial" else "log"
        peer = glum.GeneralizedLinearRegressor(
            family=own, link=link, alpha=lam, l1_ratio=1, gradient_tol=tolerance
        )
        return peer.fit(X, y, sample_weight=weights)

    def excess(peer):
        return (loss(family, y, weights, peer.predict(X)) + lam * np.abs(peer.coef_).sum() - reached) / null

    peer, note = at_equal_objective(fit, TOLERANCES, excess)
    yield row(X, ours, peer, f"{note}; {model.coef_.size} levels")
    if cross_validate:
        estimator(family).fit(X[::20], y[::20], sample_weight=weights[::20])
        validated = timed(partial(estimator(family).fit, X, y, sample_weight=weights))
        yield row(X, validated, note=f"{validated.seconds / ours.seconds:.1f} times one fit", variant=":cv")


JOBS = {
    "freMTPL2-poisson": partial(job, frequency, "poisson", 1e-4, cross_validate=True),
    "freMTPL2-gamma": partial(job, severity, "gamma", 1e-3),
    "freMTPL2-tweedie": partial(job, premium, "tweedie", 1e-2),
    "adult-logistic": partial(job, income, "binomial", 1e-4),
    "flights-logistic": partial(job, delays, "binomial", 1e-4),
    "fertility-logistic": partial(job, more_children, "binomial", 1e-4),
    "visits-poisson": partial(job, visits, "poisson", 1e-3),
}
