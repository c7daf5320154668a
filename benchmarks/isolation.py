"""Measure a workload in a process of its own, for its peak memory and so that a cap can end it."""

import json
import subprocess
import sys

from benchmarks import machine


def isolated_rows(module: str, arguments: list, cap: float) -> list[dict]:
    """The rows of results that `python -m module arguments` prints as JSON on its last line."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    try:
        done = subprocess.run(
            command, cwd=machine.ROOT, env=machine.environment(), capture_output=True, text=True, timeout=cap
        )
    except subprocess.TimeoutExpired:
        return [{"results": {"ours": {"status": "cut off", "limit": cap}}}]
    if done.returncode:
        return [
            {"results": {"ours": {"status": "failed", "reason": done.stderr.strip().rpartition("\n")[2]}}}
        ]
    return json.loads(done.stdout.splitlines()[-1])
