"""glmnet, timed inside an R process that runs glmnet.R."""

import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.problem import Fit


@cache
def _process(rscript: str) -> subprocess.Popen:
    """One for all cases, since R takes longer to start than most fits. It ends when this process does."""
    script = Path(__file__).with_suffix(".R")
    return subprocess.Popen([rscript, script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


class Session:
    """An Entry whose call happens in R."""

    def __init__(self, problem, task, rscript):
        self.scratch = TemporaryDirectory()
        self.folder, X = Path(self.scratch.name), problem.X
        arrays = {"x": X.data, "i": X.indices, "p": X.indptr} if problem.sparse else {"x": X.ravel("F")}
        arrays |= {"y": problem.y.ravel("F"), "lams": problem.lams, "folds": problem.folds + 1}
        for name, array in arrays.items():
            array.astype(float, copy=False).tofile(self.folder / name)
        self.process = _process(rscript)
        family = problem.family.replace("multigaussian", "mgaussian")
        self._ask(f"load\t{self.folder}\t{task}\t{family}\t{problem.l1_ratio}\t{problem.relaxed}")

    def _ask(self, request: str) -> str:
        print(request, file=self.process.stdin, flush=True)
        reply = self.process.stdout.readline()
        if not reply or reply.startswith("error"):
            raise RuntimeError(reply.strip() or "R stopped")
        return reply

    def run(self) -> float:
        return float(self._ask("run"))

    def fit(self) -> Fit:
        n_solved = int(self._ask("save"))
        coefs, intercepts, held_out = (np.fromfile(self.folder / name) for name in Fit._fields)
        return Fit(coefs.reshape(n_solved, -1), intercepts.reshape(n_solved, -1), held_out)

    def close(self) -> None:
        self._ask("forget")
        self.scratch.cleanup()


prepare = Session
