"""What each suite races: a function from the command line's options to a list of cases."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from benchmarks import workloads
from benchmarks.datasets import DATASETS
from benchmarks.problem import Problem
from benchmarks.workloads import FAMILIES, MULTINOMIAL, WORKLOADS, Recipe

PEERS = ("glmnet", "adelie", "sklearn", "skglm")


@dataclass(frozen=True)
class Case:
    name: str
    build: Callable[[], Problem]
    task: str = "path"  # or "cv" or "loo"
    peers: tuple[str, ...] = ("glmnet", "adelie", "sklearn")
    variant: str | None = None  # of our call; see contestants/ours.py
    baseline: str | None = None  # an earlier case, to compare our time with


def _paths(recipes: dict, **options) -> list[Case]:
    return [Case(name, build, **options) for name, build in recipes.items()]


@lru_cache(maxsize=1)
def _built(build: Callable[[], Problem]) -> Problem:
    """Neighbouring cases often share their data."""
    return build()


def _paths_and_cv(recipes: dict) -> list[Case]:
    return [
        Case(name + suffix, partial(_built, build), task)
        for name, build in recipes.items()
        for suffix, task in (("", "path"), (":cv", "cv"))
    ]


def path(options):
    """the 16 workloads, 100 values of lam each"""
    return _paths(WORKLOADS)


def cv(options):
    """the same with 10 given folds, and ridge's leave-one-out against RidgeCV"""
    loo = [Case(f"{name}:loo", WORKLOADS[name], "loo", ("sklearn",)) for name in ("ridge-tall", "ridge-wide")]
    return _paths(WORKLOADS, task="cv") + loo


def real(options):
    """path and cross-validation on the public data sets in --data"""
    return _paths_and_cv(
        {
            f"{name}-{model}": partial(dataset.load, options.data, model)
            for name, dataset in DATASETS.items()
            for model in dataset.models
        }
    )


def fresh(options):
    """path and cross-validation on shapes drawn from --seed"""
    return _paths_and_cv(workloads.fresh(options.seed))


def sweep(options):
    """paths across n/p and density"""
    return _paths(workloads.sweep())


def single(options):
    """one lam from a cold start, from 0.5 to 0.001 of the largest"""

    def at(name, fraction):
        problem = _built(WORKLOADS[name])
        return replace(problem, lams=fraction * problem.lams[:1])

    names = [
        f"{model}-{shape}" for model in ("lasso", "logit") for shape in ("tall", "square", "wide", "sparse")
    ]
    recipes = {f"{name}@{f}": partial(at, name, f) for name in names for f in (0.5, 0.1, 0.01, 0.001)}
    return _paths(recipes, peers=("glmnet", "sklearn", "skglm"))


def multinomial(options):
    """paths for 10 classes, dense and sparse"""
    return _paths(MULTINOMIAL, peers=("glmnet",))


def families(options):
    """Poisson, Cox, multigaussian and relaxed paths against glmnet; group lasso against adelie"""
    return [
        Case(name, recipe, peers=("adelie" if recipe.group_size > 1 else "glmnet",))
        for name, recipe in FAMILIES.items()
    ]


def interfaces(options):
    """the cost of weights, other layouts, dataframes and estimators over the plain call's"""
    cases = []
    for name in ("lasso-tall", "lasso-wide", "lasso-sparse", "logit-tall", "logit-wide"):
        plain = Case(name, WORKLOADS[name], peers=())
        variants = ["weights", "penalty-factors", "float32"]
        if not WORKLOADS[name].words:
            variants += ["fortran", "unstandardised", "dataframe"]
        function = replace(plain, name=f"{name}:cv", task="cv", variant="own-grid")
        estimator = replace(function, name=f"{name}:estimator", variant="estimator", baseline=function.name)
        cases += [plain, *(replace(plain, name=f"{name}:{v}", variant=v, baseline=name) for v in variants)]
        cases += [function, estimator]
    return cases


def scaling(options):
    """the cost of ten times the rows, columns or non-zeros"""
    shapes = {
        "tall": (Recipe(20_000, 50), {"rows": "n", "columns": "p"}),
        "wide": (Recipe(200, 5_000), {"rows": "n", "columns": "p"}),
        "sparse": (
            Recipe(5_000, 10_000, k=100, words=20),
            {"rows": "n", "columns": "p", "non-zeros": "words"},
        ),
    }
    cases = []
    for model in ("lasso", "logit"):
        for shape, (recipe, fields) in shapes.items():
            base = Case(f"{model}-{shape}", replace(recipe, family=workloads.MODELS[model][0]), peers=())
            cases.append(base)
            for label, field in fields.items():
                larger = replace(base.build, **{field: 10 * getattr(recipe, field)})
                cases.append(replace(base, name=f"{base.name}:10x-{label}", build=larger, baseline=base.name))
    return cases


SUITES = {
    suite.__name__: suite
    for suite in (path, cv, real, fresh, sweep, single, multinomial, families, interfaces, scaling)
}
