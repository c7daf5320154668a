"""Seeded small, awkward problems, each judged by an independent gap and by CVXPY.

python tests/campaign.py 0 5000           # the seeds to try; prints each fault
python tests/campaign.py 0 5000 forced    # by the methods that only larger problems would choose
"""

import sys
import time
import warnings
from collections import Counter
from functools import partial

import numpy as np
import scipy.sparse as sp
from reference import ALL_FAMILIES, FAMILIES, LOG_LINK, Objective, make

import shrinkage as sh
from shrinkage.solvers.policy import Method

TOL = 1e-4


def draw(seed):
    """X in sound units, the units that we are given it in, y, and the options."""
    rng = np.random.default_rng(seed)
    family = rng.choice([*FAMILIES, *ALL_FAMILIES])
    n, p = rng.choice([2, 3, 5, 10, 20, 40]), rng.choice([1, 2, 3, 6, 15, 50])
    X, y = make(family, n, p, seed, density=rng.choice([1, 1, 0.4]))
    for _ in range(rng.integers(0, 3)):
        source, target = rng.integers(0, p, 2)
        near = X[:, source] + 10 ** rng.uniform(-9, -2) * rng.normal(size=n)
        X[:, target] = [X[:, source], np.full(n, 0.1), near, np.arange(n) == 0][rng.integers(4)]
    options = {
        "family": family,
        "l1_ratio": rng.choice([0, 0.02, 0.5, 1, 1]),
        "standardize": rng.random() < 0.8,
    }
    if rng.random() < 0.4:
        options["sample_weight"] = rng.choice([0.01, 0.5, 1, 7], n) * 10.0 ** rng.integers(-8, 9)
    if rng.random() < 0.15 and family != "cox" and X.std(0).min() > 1e-12:
        options["fit_intercept"] = False
    if rng.random() < 0.2 and family in ("gaussian", "binomial", "cox", *LOG_LINK):
        options["offset"] = rng.normal(size=n) / 2
    if family == "tweedie":
        options["power"] = rng.choice([1.1, 1.5, 1.9])
    if family == "negative_binomial":
        options["dispersion"] = rng.choice([0.05, 1, 5])

    shape = rng.random()
    if shape < 0.2 and family != "multigaussian":
        options["lower"], options["upper"] = -rng.choice([0, 0.1, np.inf], p), rng.choice([0.1, np.inf], p)
    elif shape < 0.35:
        options["feature_groups"] = rng.integers(0, 1 + p // 2, p)
    if rng.random() < 0.25 and "feature_groups" not in options:
        options["penalty_factor"] = rng.choice([0, 0.1, 1, 1, 1, 10], p)
    widest = 8 if options["standardize"] else 2
    units = 10.0 ** rng.integers(-widest, widest + 1, p) if rng.random() < 0.5 else np.ones(p)
    variants = np.random.default_rng([seed, 1])
    if family == "gaussian" and variants.random() < 0.5:
        options |= {"family": "huber", "threshold": variants.choice([0.1, 1, 10])}
    if "feature_groups" in options:
        options["within_groups"] = variants.choice([0, 0.3, 0.9])
        if variants.random() < 0.3:
            options["lower"], options["upper"] = -variants.choice([0, 0.1, np.inf], p), np.full(p, 0.5)
    return rng, X, units, y, options


def forced_path(seed, X, y, **options):
    """The path by a method drawn from those that can solve this problem."""
    for method in np.random.default_rng([seed, 2]).permutation(list(Method)).tolist():
        try:
            return sh.fit_path(X, y, force=(method,), **options)
        except sh.InputError as error:
            if not str(error).startswith("force names"):
                raise
    raise AssertionError("no method takes this problem")


def judge(seed, forced=False):
    """The word solved, or refused for a reason that is true of the data, or a description of the fault."""
    rng, X, units, y, options = draw(seed)
    container = [np.asarray, np.asfortranarray, sp.csr_array][rng.integers(3)]
    given = options | {name: options[name] / units for name in ("lower", "upper") if name in options}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            path = (partial(forced_path, seed) if forced else sh.fit_path)(container(X * units), y, **given)
        except sh.InputError as error:
            unpenalised = not np.all(options.get("penalty_factor", 1))
            uniform = len(np.unique(y[:, -1] if options["family"] == "cox" else y)) == 1
            is_true = uniform or ("separation" in str(error) and unpenalised)
            return "refused" if is_true else f"refused: {error}"
    if forced and caught and all(own.category is sh.ConvergenceWarning for own in caught):
        return "solved in part, with a warning"  # A method may not suit the problem, but it must say so.
    if caught:
        return f"warned: {caught[0].message}"
    if not path.gaps.max() <= TOL:
        return f"missed tol quietly: {path.gaps.max()}"

    objective = Objective(X, y, **options)
    if not options["standardize"]:
        objective.l1, objective.l2 = objective.l1 / units, objective.l2 / units**2
    if objective.null < 1e-12:
        return "solved"
    simple = {"family", "l1_ratio", "standardize", "sample_weight"}
    plain = options["family"] in FAMILIES and options.keys() <= simple
    at = rng.integers(len(path.lams))
    lam, coef, intercept = path.lams[at], path.coef(at) * units, path.intercepts[at]
    with warnings.catch_warnings(action="ignore"):
        if plain and (X.std(0) > 1e-12).all() and not objective.gap(coef, intercept, lam) <= 1.01 * TOL:
            return f"independent gap {objective.gap(coef, intercept, lam):.1e} at value {at}"
        try:
            best = objective.value(*objective.optimum(lam), lam)
        except Exception:
            return "solved, but CVXPY failed"
    if not np.isfinite(best):
        return "solved, but CVXPY failed"
    excess = (objective.value(coef, intercept, lam) - best) / objective.null
    # The methods that the cost models choose for small problems go well past tol.
    if not excess <= min(TOL if forced else TOL / 100, path.gaps[at]) + 1e-8:
        return f"excess {excess:.1e} with gap {path.gaps[at]:.1e} at value {at}"
    return "solved"


def is_sound(verdict):
    return verdict.startswith("solved") or verdict == "refused"


if __name__ == "__main__":
    tally = Counter()
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        began = time.process_time()
        try:
            verdict = judge(seed, forced="forced" in sys.argv)
        except Exception as error:
            verdict = f"crashed: {error!r}"
        tally[verdict if is_sound(verdict) else "fault"] += 1
        if not is_sound(verdict) or time.process_time() - began > 5:
            _, X, _, _, options = draw(seed)
            print(
                seed,
                X.shape,
                *list(options.values())[:3],
                *list(options)[3:],
                f"{time.process_time() - began:.0f} s:",
                verdict[:100],
                flush=True,
            )
    print(dict(tally))
    sys.exit(tally["fault"] > 0)
