"""Seeded synthetic problems. Each entry is a recipe: `WORKLOADS["lasso-wide"]()` builds it."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, logit

from benchmarks.problem import Problem, pose, standardise

N_CLASSES = 10
N_TARGETS = 5
COMMON_WORDS = 2_000  # sparse signals lie among these columns: rarer ones would leave no trace in y


@dataclass(frozen=True)
class Recipe:
    n: int
    p: int
    family: str = "gaussian"
    l1_ratio: float = 1.0
    k: int = 20  # features that matter
    rho: float = 0.5  # correlation of neighbouring dense columns
    words: int = 0  # words in each row of sparse counts; 0 for dense
    signal: float = 1.0  # strength, as a multiple of the usual
    balance: float = 0.5  # chance of class 1 for the average row
    seed: int = 0
    group_size: int = 1
    relaxed: bool = False

    def __call__(self) -> Problem:
        draw = self._word_counts if self.words else self._correlated
        X = standardise(draw(np.random.default_rng(self.seed)))
        rng = np.random.default_rng(self.seed + 1)
        return pose(X, self._target(X, rng), self.family, self.l1_ratio, rng, self.group_size, self.relaxed)

    def _correlated(self, rng):
        """An AR(1) chain of columns, plus five factors that all share."""
        columns = rng.standard_normal((self.p, self.n))
        for previous, column in pairwise(columns):
            column *= np.sqrt(1 - self.rho**2)
            column += self.rho * previous
        factors, loadings = rng.standard_normal((self.n, 5)), rng.standard_normal((5, self.p))
        return factors / 4 @ loadings + columns.T

    def _word_counts(self, rng):
        """Zipf-distributed words, less those in fewer than three rows."""
        zipf = 1 / np.arange(10.0, self.p + 10)
        word = rng.choice(self.p, self.n * self.words, p=zipf / zipf.sum())
        row = np.arange(word.size) // self.words
        counts = sp.csc_matrix((np.ones(word.size), (row, word)), shape=(self.n, self.p))
        return counts[:, counts.getnnz(axis=0) >= 3]

    def _score(self, X, rng):
        """A random combination of k columns, with standard deviation `signal`."""
        pool = min(X.shape[1], COMMON_WORDS) if self.words else X.shape[1]
        sizes, run = rng.standard_normal(min(self.k, pool)), self.group_size
        columns = run * rng.choice(pool // run, sizes.size // run, replace=False)[:, None] + np.arange(run)
        score = X[:, columns.ravel()] @ sizes
        return self.signal * (score - score.mean()) / score.std()

    def _target(self, X, rng):
        if self.family == "multinomial":
            scores = np.column_stack([self._score(X, rng) for _ in range(N_CLASSES)])
            return np.argmax(2.5 * scores + rng.gumbel(size=scores.shape), axis=1)
        if self.family == "multigaussian":
            shared = X[:, rng.choice(X.shape[1], self.k, replace=False)]
            scores = np.column_stack([self._score(shared, rng) for _ in range(N_TARGETS)])
            return scores + 0.6 * rng.standard_normal(scores.shape)
        score = self._score(X, rng)
        if self.family == "poisson":
            return rng.poisson(np.exp(0.7 * score + 0.5))
        if self.family == "cox":
            event, censoring = rng.exponential(np.exp(-score)), rng.exponential(3, self.n)
            return np.column_stack([np.minimum(event, censoring), event <= censoring])
        if self.family == "binomial":
            return rng.random(self.n) < expit(2.5 * score + logit(self.balance))
        return score + 0.6 * rng.standard_normal(self.n)


WORKLOADS = {
    "lasso-small": Recipe(500, 20, k=8),
    "lasso-tall": Recipe(200_000, 200),
    "lasso-square": Recipe(5_000, 2_000, k=100),
    "lasso-wide": Recipe(500, 40_000),
    "lasso-collinear": Recipe(2_000, 500, rho=0.98),
    "enet-wide": Recipe(500, 20_000, l1_ratio=0.5),
    "lasso-sparse": Recipe(20_000, 50_000, k=200, words=60),
    "logit-small": Recipe(500, 20, "binomial", k=8),
    "logit-tall": Recipe(100_000, 100, "binomial"),
    "logit-square": Recipe(5_000, 500, "binomial", k=50),
    "logit-wide": Recipe(500, 40_000, "binomial"),
    "logit-sparse": Recipe(20_000, 50_000, "binomial", k=200, words=60),
    "ridge-tall": Recipe(200_000, 200, l1_ratio=0.0),
    "ridge-wide": Recipe(500, 20_000, l1_ratio=0.0),
    "l2logit-tall": Recipe(100_000, 100, "binomial", 0.0),
    "l2logit-wide": Recipe(500, 20_000, "binomial", 0.0),
}

MULTINOMIAL = {
    "multi-tall": Recipe(5_000, 50, "multinomial", k=10),
    "multi-wide": Recipe(500, 5_000, "multinomial", k=10),
    "multi-sparse": Recipe(5_000, 8_000, "multinomial", k=50, words=40),
    "l2multi-tall": Recipe(5_000, 50, "multinomial", 0.0, k=10),
    "l2multi-sparse": Recipe(5_000, 8_000, "multinomial", 0.0, k=50, words=40),
}

FAMILIES = {
    "poisson-tall": Recipe(100_000, 100, "poisson"),
    "poisson-wide": Recipe(500, 20_000, "poisson"),
    "cox-tall": Recipe(50_000, 100, "cox"),
    "cox-wide": Recipe(400, 10_000, "cox"),
    "multigaussian-tall": Recipe(50_000, 100, "multigaussian"),
    "multigaussian-wide": Recipe(500, 10_000, "multigaussian"),
    "relaxed-tall": Recipe(50_000, 100, relaxed=True),
    "relaxed-wide": Recipe(500, 10_000, relaxed=True),
    "group-tall": Recipe(100_000, 200, group_size=5),
    "group-wide": Recipe(500, 20_000, group_size=5),
    "grouplogit-tall": Recipe(50_000, 100, "binomial", group_size=5),
    "grouplogit-wide": Recipe(500, 20_000, "binomial", group_size=5),
}

MODELS = {
    "lasso": ("gaussian", 1.0),
    "enet": ("gaussian", 0.5),
    "ridge": ("gaussian", 0.0),
    "logit": ("binomial", 1.0),
    "enlogit": ("binomial", 0.5),
    "l2logit": ("binomial", 0.0),
}


def fresh(seed: int) -> dict[str, Recipe]:
    """Every model once on dense and once on sparse data, with all else drawn at random."""
    rng = np.random.default_rng(seed)

    def between(low, high):
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    recipes = {}
    for model, (family, l1_ratio) in MODELS.items():
        for kind in ("dense", "sparse"):
            if kind == "dense":
                n = int(between(200, 100_000))
                shape = {"n": n, "p": int(between(1e6, 1e7) / n), "rho": 1 - between(0.03, 1)}
            else:
                n, p, words = between(2_000, 30_000), between(1_000, 50_000), between(10, 100)
                shape = {"n": int(n), "p": int(p), "words": int(words)}
            recipes[f"{model}-{kind}"] = Recipe(
                **shape,
                family=family,
                l1_ratio=round(rng.uniform(0.05, 0.95), 2) if 0 < l1_ratio < 1 else l1_ratio,
                k=int(between(5, 200)),
                signal=between(0.3, 3),
                balance=between(0.03, 0.5),
                seed=int(rng.integers(2**31)),
            )
    return recipes


def sweep() -> dict[str, Recipe]:
    """Steps in n/p at a fixed size, and in density at a fixed shape: a cliff shows as an odd row."""
    recipes = {}
    for model in ("lasso", "ridge", "logit", "l2logit"):
        for ratio in (1 / 64, 1 / 8, 1 / 2, 0.9, 1.1, 2, 8, 64):
            n, p = round(1_000 * ratio**0.5), round(1_000 / ratio**0.5)
            recipes[f"{model}-n/p={ratio:.2g}"] = Recipe(n, p, *MODELS[model])
        for words in (3, 10, 30, 100, 300):
            recipes[f"{model}-words={words}"] = Recipe(4_000, 1_000, *MODELS[model], words=words)
    return recipes
