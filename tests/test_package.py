"""What an install promises, each seen from a fresh process."""

import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
from sklearn.linear_model import Lasso

import shrinkage as sh


def printed_by(code, **options):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_import_loads_only_the_standard_library():
    code = """
import json, sys
before = set(sys.modules)
import shrinkage
print(json.dumps(sorted(set(sys.modules) - before)))
"""
    loaded = [name for name in printed_by(code) if name.partition(".")[0] not in sys.stdlib_module_names]
    assert loaded == ["shrinkage"]


def test_the_version_is_the_installed_one():
    assert sh.__version__ == version("shrinkage")


def test_a_fit_works_where_no_cache_folder_is_writable(tmp_path):
    # Permissions do not stop root, but nobody can make a folder where a file is.
    package, blocked = tmp_path / "shrinkage", tmp_path / "blocked"
    shutil.copytree(Path(sh.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for file in (blocked, *(init.with_name("__pycache__") for init in package.rglob("__init__.py"))):
        file.touch()
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))

    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 5))
    y = X[:, 0] - X[:, 1] + rng.normal(size=60)
    np.savez(tmp_path / "data.npz", X=X, y=y)
    code = """
import json, sys, numpy as np, shrinkage as sh
data = np.load("data.npz")
path = sh.fit_path(data["X"], data["y"], lams=[0.1], standardize=False, tol=1e-10)
print(json.dumps([sh.__file__, "numba" in sys.modules, path.coefs[0].tolist()]))
"""
    file, compiled, coef = printed_by(code, cwd=tmp_path, env=os.environ | homes)

    assert Path(file).parent == package and compiled
    assert not list(tmp_path.rglob("*.kernel"))
    np.testing.assert_allclose(coef, Lasso(alpha=0.1, tol=1e-12).fit(X, y).coef_, atol=1e-8)
