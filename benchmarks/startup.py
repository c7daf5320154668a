"""imports, the first fit ever, the command line and a one-row predict"""

import shutil
import subprocess
import sys
from pathlib import Path
from time import perf_counter

import numpy as np

from benchmarks import machine
from benchmarks.workloads import WORKLOADS

REPEATS = 5
LOAD = (
    "import numpy as np; D = np.loadtxt('table.csv', delimiter=',', skiprows=1); X, y = D[:, 1:], D[:, 0]\n"
)
FIRST_FIT = LOAD + "import shrinkage as sh; sh.Lasso().fit(X, y)"
LASSO_CV = """
import pandas as pd
from sklearn.linear_model import LassoCV
table = pd.read_csv('table.csv')
LassoCV().fit(table.drop(columns='y'), table['y'])
"""
PREDICT = (
    LOAD
    + """
import timeit
from {} import Lasso
model, row = Lasso({}=0.01).fit(X, y), X[:1]
print(min(timeit.repeat(lambda: model.predict(row), number=200, repeat=5)) / 200)
"""
)


def _python(code: str) -> list[str]:
    return [sys.executable, "-c", code]


def _time(command: list[str], folder: Path, cap: float, repeats=REPEATS, reports=False, **env: str) -> dict:
    """The best time of a whole process, or the time that it `reports` on standard output."""
    times = []
    for _ in range(repeats):
        start = perf_counter()
        try:
            done = subprocess.run(
                command,
                cwd=folder,
                env=machine.environment(**env),
                capture_output=True,
                text=True,
                timeout=cap,
            )
        except subprocess.TimeoutExpired:
            return {"status": "cut off", "limit": cap}
        if done.returncode:
            return {"status": "failed", "reason": done.stderr.strip().rpartition("\n")[2]}
        times.append(float(done.stdout) if reports else perf_counter() - start)
    return {"status": "ok", "seconds": min(times)}


def trials(folder: Path, cap: float) -> dict:
    """For each trial, a function that returns every contestant's result."""
    problem = WORKLOADS["lasso-small"]()
    header = ",".join(["y", *(f"x{j}" for j in range(problem.X.shape[1]))])
    np.savetxt(folder / "table.csv", np.c_[problem.y, problem.X], "%.6f", ",", header=header, comments="")
    program = shutil.which("shrinkage", path=Path(sys.executable).parent) or "shrinkage"

    def trial(options=None, **commands):
        return lambda: {name: _time(c, folder, cap, **(options or {})) for name, c in commands.items()}

    return {
        "import": trial(ours=_python("import shrinkage"), numpy=_python("import numpy")),
        "first-fit": trial({"repeats": 1, "NUMBA_CACHE_DIR": str(folder / "cache")}, ours=_python(FIRST_FIT)),
        "command-line": trial(
            ours=[program, "fit", "table.csv", "--target", "y", "--out", "out"], sklearn=_python(LASSO_CV)
        ),
        "predict-one-row": trial(
            {"repeats": 1, "reports": True},
            ours=_python(PREDICT.format("shrinkage", "lam")),
            sklearn=_python(PREDICT.format("sklearn.linear_model", "alpha")),
        ),
    }
