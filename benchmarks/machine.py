"""The environment that contestants run in, and its description."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
DATA = ROOT.parent / "shared" / "data"
CORES = 2
# These pin OpenBLAS to an older, slower kernel than the one that it would choose.
PINS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
ASK_BLAS = (
    "import numpy, threadpoolctl\n"
    "for b in threadpoolctl.threadpool_info():\n"
    "    print(b['internal_api'], b['version'], b.get('architecture', ''))"
)


def use_two_cores() -> None:
    """Confine this process and its children, so that a larger machine runs the same race."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])


def environment(**extra: str) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in PINS} | extra


def blas() -> str:
    done = subprocess.run([sys.executable, "-c", ASK_BLAS], env=environment(), capture_output=True, text=True)
    return " ".join(done.stdout.split()) or "unknown"


def describe() -> str:
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{cpu[1] if cpu else platform.machine()}, {len(os.sched_getaffinity(0))} cores, BLAS {blas()}"
