"""adelie, with folds as zero weights, which is how its own cross-validation avoids copying X."""

import adelie as ad
import numpy as np

from benchmarks.contestants import column_major, over_rows
from benchmarks.problem import Fit

THREADED_FROM = 100_000  # entries of X; below this, starting threads costs more than the fit


def prepare(problem, task):
    threads = 2 if problem.X.size >= THREADED_FROM else 1
    wrap = ad.matrix.sparse if problem.sparse else ad.matrix.dense
    X = wrap(column_major(problem), method="naive", n_threads=threads)
    glm = getattr(ad.glm, problem.family)
    group_starts = np.arange(0, problem.X.shape[1], problem.group_size)

    def path(rows):
        weights = None if rows is None else np.bincount(rows, minlength=len(problem.y)) / len(rows)
        state = ad.grpnet(
            X,
            glm(problem.y, weights=weights),
            groups=group_starts,
            alpha=problem.l1_ratio,
            lmda_path=problem.lams,
            early_exit=False,
            n_threads=threads,
            progress_bar=False,
        )
        return Fit(state.betas, state.intercepts)

    return over_rows(problem, task, path)
