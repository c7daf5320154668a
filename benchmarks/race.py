"""Run the contestants on a case, one at a time, and judge what they return."""

import json
import os
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks import install, machine
from benchmarks.judge import judge
from benchmarks.problem import Problem
from benchmarks.suites import Case

COMPILE_LIMIT = 300.0  # seconds for our first call, which may compile
LEAST_LIMIT = {"skglm": 5.0}  # it compiles afresh after each cut-off, which costs more than waiting
PATHS_PER_CV = 5  # eleven paths on two cores cannot take less time than five
TIGHT_TOL = 1e-10


class Worker:
    """A contestant's process. It is kept between cases, to pay once for imports and compilation."""

    def __init__(self, name: str, python: str, folder: Path):
        self.command, self.folder, self.process = [python, "-m", "benchmarks.worker", name], folder, None

    def measure(self, **request) -> dict:
        self.process = self.process or subprocess.Popen(
            self.command,
            cwd=machine.ROOT,
            env=machine.environment(TMPDIR=str(self.folder)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,  # so that R and its forks can be stopped with it
        )
        print(json.dumps({"folder": str(self.folder), **request}), file=self.process.stdin, flush=True)
        qualified = not request.get("path_limit")
        for reply in map(json.loads, self.process.stdout):
            if reply != "qualified":
                return reply
            qualified = True
        code = self.process.wait()
        self.stop()
        if code != -signal.SIGALRM:
            return {"status": "failed", "reason": f"its process ended with code {code}"}
        reason = "" if qualified else f"one path alone took over {request['path_limit']:.2g} s"
        return {"status": "cut off", "limit": request["limit"], "reason": reason}

    def stop(self) -> None:
        if self.process:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.communicate()
        self.process = None


def likely_order(peers: list[str], problem: Problem) -> list[str]:
    """The probable leader first, so that the rest are cut off early. Order never changes who leads."""
    n, p = problem.X.shape
    if problem.sparse or n * p < 1e6 or len(problem.lams) == 1:
        first = "glmnet"
    elif problem.family == "gaussian" and (problem.l1_ratio == 0 or n > 20 * p):
        first = "sklearn"
    else:
        first = "adelie"
    return sorted(peers, key=lambda name: name != first)


@dataclass
class Race:
    folder: Path  # scratch space
    peers: Path
    contestants: list[str]
    cap: float
    patience: float
    lead: float
    excess: bool
    workers: dict[str, Worker] = field(default_factory=dict)
    options: dict[str, dict] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)

    def run(self, case: Case, problem: Problem) -> dict[str, dict]:
        """Each contestant's result."""
        problem.save(self.folder / "problem.npz")
        results = {}
        if "ours" in self.contestants:
            results["ours"] = self._ours(case, problem)
            whole_path = case.task == "path" and len(problem.lams) > 1
            if case.peers and whole_path and problem.family == "gaussian" and not problem.sparse:
                results["floor"] = self._enter("floor", problem, task="path", limit=self.cap)
        leader, ours = np.inf, results.get("ours", {}).get("seconds", np.inf)
        for name in likely_order([name for name in case.peers if name in self.contestants], problem):
            limit = min(
                self.cap, max(min(self.patience * leader, self.lead * ours), LEAST_LIMIT.get(name, 1.0))
            )
            path_limit = max(limit / PATHS_PER_CV, 1.0) if case.task == "cv" and leader < np.inf else None
            results[name] = self._enter(name, problem, task=case.task, limit=limit, path_limit=path_limit)
            if results[name]["status"] == "ok":
                leader = min(leader, results[name]["seconds"])
        for result in results.values():
            result.pop("objective", None)
        return results

    def _ours(self, case: Case, problem: Problem) -> dict:
        request = {"limit": self.cap, "warm_up": COMPILE_LIMIT}
        result = self._enter("ours", problem, {"variant": case.variant}, task=case.task, **request)
        if self.excess and result["status"] == "ok" and "objective" in result:
            tight = self._enter("ours", problem, {"tol": TIGHT_TOL}, task="path", limit=COMPILE_LIMIT)
            if tight["status"] == "ok":
                result["excess"] = float(np.max(result["objective"] - tight["objective"]))
            else:
                result["reason"] = f"tight solve {tight['status']}. {tight['reason']}"
        return result

    def _worker(self, name: str) -> Worker:
        if name in self.absent:
            raise install.Unavailable(self.absent[name])
        if name not in self.workers:
            self.options[name] = {"rscript": install.rscript(self.peers)} if name == "glmnet" else {}
            self.workers[name] = Worker(name, install.python_for(name, self.peers), self.folder)
        return self.workers[name]

    def _enter(self, name: str, problem: Problem, options: dict | None = None, **request) -> dict:
        try:
            worker = self._worker(name)
        except install.Unavailable as reason:
            self.absent[name] = str(reason)
            return {"status": "skipped", "reason": str(reason)}
        file = self.folder / "fit.npz"
        file.unlink(missing_ok=True)
        result = {"status": "ok"} | worker.measure(options=options or self.options[name], **request)
        if result["status"] == "ok" and file.exists():
            with np.load(file) as fit:
                result |= verdict(problem, *fit.values())
        return result

    def close(self) -> None:
        for worker in self.workers.values():
            worker.stop()


def verdict(problem: Problem, coefs, intercepts, held_out) -> dict:
    if len(coefs) < len(problem.lams):
        return {"status": "short", "reason": f"solved {len(coefs)} of {len(problem.lams)} values of lam"}
    objective, gaps = judge(problem, coefs, intercepts)
    if not np.isfinite(objective).all():
        return {"status": "failed", "reason": "its objective is not finite"}
    result = {"objective": objective, "gap": float(gaps.max())}
    return result | ({"least_held_out": float(held_out.min())} if len(held_out) else {})
