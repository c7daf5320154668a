"""Sets up the project in `.venv` and runs one job there. It needs only Python 3.11 or newer.

python dev.py demo             the main job: `shrinkage demo`
python dev.py test             the tests, doctests and the manual's examples
python dev.py test --oldest    the same on the oldest dependencies that pyproject.toml allows
python dev.py lint             Ruff, mypy and the layer contracts
python dev.py docs             the manual, built strictly into site/
python dev.py package          installs from a wheel and from a git URL, and runs each

Further arguments go to `shrinkage demo`, pytest or MkDocs.
"""

import os
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
# The installer has an environment of its own, so that it can make and remake the others.
INSTALLER = ROOT / ".venv-installer"
MAIN = ROOT / ".venv"
OLDEST = ROOT / ".venv-oldest"


def program(environment: Path, name: str) -> Path:
    return environment / "Scripts" / f"{name}.exe" if os.name == "nt" else environment / "bin" / name


def run(*command: str | Path, folder: Path = ROOT) -> None:
    if status := subprocess.run(command, cwd=folder).returncode:
        sys.exit(status)


def uv(*arguments: str | Path) -> None:
    if not program(INSTALLER, "uv").exists():
        venv.create(INSTALLER, clear=True, with_pip=True)
        run(program(INSTALLER, "python"), "-m", "pip", "install", "-q", "--disable-pip-version-check", "uv")
    run(program(INSTALLER, "uv"), "--quiet", *arguments)


def install(environment: Path, *requirements: str | Path) -> None:
    python = program(environment, "python")
    if not python.exists():
        print(f"Setting up {environment}", file=sys.stderr)
        uv("venv", "--clear", "--python", sys.executable, environment)
    uv("pip", "install", "--python", python, *requirements)


def oldest_versions() -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    bounds = project["dependencies"] + project["optional-dependencies"]["dask"]
    return [bound.replace(">=", "==") for bound in bounds]


def demo(*arguments: str) -> None:
    install(MAIN, "--editable", ".")
    run(program(MAIN, "shrinkage"), "demo", *arguments, folder=Path.cwd())


def test(*arguments: str) -> None:
    environment, pins = (OLDEST, oldest_versions()) if "--oldest" in arguments else (MAIN, [])
    install(environment, "--editable", ".[dask]", "--group", "test", *pins)
    for_pytest = [argument for argument in arguments if argument != "--oldest"]
    # Many tests start a process, which would otherwise compile all of SciPy's and pandas' source again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # Each worker compiles its own kernels. Given neighbouring tests, it needs fewer of them.
    workers = "--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal"
    run(program(environment, "pytest"), *workers, *for_pytest)


def lint() -> None:
    install(MAIN, "--editable", ".[dask]", "--group", "lint")
    run(program(MAIN, "ruff"), "check")
    run(program(MAIN, "ruff"), "format", "--check")
    run(program(MAIN, "mypy"))
    run(program(MAIN, "lint-imports"))


def docs(*arguments: str) -> None:
    install(MAIN, "--editable", ".", "--group", "docs")
    run(program(MAIN, "mkdocs"), "build", "--strict", *arguments)


def package() -> None:
    with tempfile.TemporaryDirectory() as name:
        outside = Path(name)
        uv("build", "--python", sys.executable, "--out-dir", outside)
        (wheel,) = outside.glob("*.whl")
        install(outside / "wheel", wheel)
        run(program(outside / "wheel", "shrinkage"), "demo", "--out", "demo", folder=outside)
        install(outside / "git", f"shrinkage @ git+{ROOT.as_uri()}")
        run(program(outside / "git", "shrinkage"), "--version", folder=outside)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (demo, test, lint, docs, package)}
    if len(sys.argv) < 2 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    jobs[sys.argv[1]](*sys.argv[2:])
