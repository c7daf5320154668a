"""Find each peer, or install it in a folder of its own."""

import shutil
import subprocess
import sys
from pathlib import Path

PEERS = Path(__file__).parent / ".peers"
# adelie's wheels are built for NumPy 1, so it cannot share our environment.
REQUIREMENTS = {"adelie": ["adelie==1.1.52", "numpy<2"], "skglm": ["skglm==0.5"]}


class Unavailable(Exception):
    """Something that a benchmark needs is absent; the message says how to get it."""


def _succeeds(*command) -> bool:
    return subprocess.run(command, capture_output=True).returncode == 0


def _install(name: str, *commands: list) -> None:
    print(f"Installing {name}, once ...", file=sys.stderr)
    for command in commands:
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise Unavailable(f"could not install {name}: {(done.stderr or done.stdout).strip()[-300:]}")


def from_conda_forge(folder: Path, *packages: str) -> None:
    """Make an environment that holds these packages."""
    conda = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
    if conda is None:
        raise Unavailable(f"{packages[0]} needs micromamba, mamba or conda on the PATH")
    channel = ["--override-channels", "-c", "conda-forge"]
    _install(packages[0], [conda, "create", "-y", "-p", folder, *channel, *packages])


def python_for(name: str, peers: Path) -> str:
    """The interpreter that can import this contestant."""
    if name not in REQUIREMENTS:
        return sys.executable
    python = peers / name / "bin" / "python"
    if not (python.exists() and _succeeds(python, "-m", "pip", "show", name)):
        _install(
            name,
            [sys.executable, "-m", "venv", peers / name],
            [python, "-m", "pip", "install", "threadpoolctl", *REQUIREMENTS[name]],
        )
    return str(python)


def rscript(peers: Path) -> str:
    """An Rscript that can load glmnet."""
    own = peers / "glmnet" / "bin" / "Rscript"
    for candidate in (own, "Rscript"):
        if shutil.which(candidate) and _succeeds(candidate, "-e", "library(glmnet)"):
            return str(candidate)
    from_conda_forge(peers / "glmnet", "r-glmnet", "r-domc")
    return str(own)
