"""The kernel cache, tried on a small package that is imported afresh as a new process would."""

import errno
import importlib
import itertools
import os
import shutil
import sys
import time
from pathlib import Path

import pytest
from numba.core import bytecode, config

from shrinkage.kernels import fingerprint

FILES = {
    "__init__": "",
    "constants": "STEP = 1\n",
    "helpers": """
from toy.constants import STEP
from shrinkage.kernels.jit import inner
@inner
def advance(x):
    return x + STEP
""",
    "formulas": "def double(x):\n    return 2 * x\ndef triple(x):\n    return 3 * x\n",
    "unrelated": "",
    "loops": """
from numba.extending import register_jitable
from shrinkage.kernels.jit import kernel
from toy import helpers
@kernel
def advanced(x):
    return helpers.advance(x)
def applier(formula):
    register_jitable(formula)
    def apply(x):
        return formula(x)
    return kernel(apply)
""",
}


class Toy:
    def __init__(self, root, monkeypatch):
        self.folder, self.cache, self.monkeypatch = root / "site" / "toy", root / "cache", monkeypatch
        self.folder.mkdir(parents=True)
        for name, text in FILES.items():
            (self.folder / f"{name}.py").write_text(text)
        monkeypatch.setattr(config, "CACHE_DIR", str(self.cache))
        monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def start(self):
        """Import the package as if for the first time."""
        self.forget()
        self.monkeypatch.syspath_prepend(self.folder.parent)
        self.monkeypatch.setattr(fingerprint, "_IMPORTED_AT", time.time())
        self.formulas = importlib.import_module("toy.formulas")
        self.loops = importlib.import_module("toy.loops")
        return self.loops

    def forget(self):
        fingerprint._read.cache_clear()
        for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
            del sys.modules[name]

    def edit(self, name, old, new):
        """Change a file and keep its date, as an installer may."""
        file = self.folder / f"{name}.py"
        before = file.stat()
        file.write_text(file.read_text().replace(old, new))
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))

    def entries(self):
        return sorted(self.cache.rglob("*.kernel"))


@pytest.fixture
def toy(tmp_path, monkeypatch):
    toy = Toy(tmp_path, monkeypatch)
    yield toy
    toy.forget()


def run(kernel, x=10):
    """The result, and where its code came from."""
    return kernel(x), "loaded" if kernel.stats.cache_hits else "compiled"


def test_a_copy_elsewhere_with_an_unrelated_edit_loads_the_same_entry(toy, tmp_path):
    assert run(toy.start().advanced) == (11, "compiled")
    toy.folder = shutil.copytree(toy.folder, tmp_path / "elsewhere" / "toy", copy_function=shutil.copy)
    toy.edit("unrelated", "", "x = 1")
    assert run(toy.start().advanced) == (11, "loaded")
    assert Path(toy.loops.__file__).parent == toy.folder


@pytest.mark.parametrize(("edit", "result"), [(("helpers", "+", "-"), 9), (("constants", "1", "5"), 15)])
def test_an_edit_to_what_a_kernel_uses_from_another_file_takes_effect(toy, edit, result):
    toy.start().advanced(10)
    toy.edit(*edit)
    assert run(toy.start().advanced) == (result, "compiled")


def test_an_edit_to_a_formula_that_is_passed_in_takes_effect(toy):
    assert run(toy.start().applier(toy.formulas.double)) == (20, "compiled")
    assert run(toy.start().applier(toy.formulas.double)) == (20, "loaded")
    toy.edit("formulas", "2 * x", "4 * x")
    assert run(toy.start().applier(toy.formulas.double)) == (40, "compiled")


def test_closures_that_different_processes_cached_do_not_share_code(toy, monkeypatch):
    for name in ("double", "triple"):
        monkeypatch.setattr(bytecode.FunctionIdentity, "_unique_ids", itertools.count(10**6))
        toy.start().applier(getattr(toy.formulas, name))(10)
    toy.start()
    kernels = [toy.loops.applier(formula) for formula in (toy.formulas.double, toy.formulas.triple)]
    assert [run(kernel) for kernel in kernels] == [(20, "loaded"), (30, "loaded")]
    assert len({kernel.overloads[kernel.signatures[0]].fndesc.mangled_name for kernel in kernels}) == 2


def test_code_that_was_replaced_under_a_running_program_is_not_cached(toy):
    toy.start()
    time.sleep(0.02)  # Files are dated by a coarser clock.
    toy.edit("formulas", "2 * x", "4 * x")
    assert toy.loops.applier(toy.formulas.double)(10) == 20
    assert not toy.entries()


DAMAGE = {
    "empty": lambda content, _: b"",
    "truncated": lambda content, _: content[: len(content) // 2],
    "one bit": lambda content, _: content[:999] + bytes([content[999] ^ 1]) + content[1000:],
    "another entry": lambda _, other: other,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_compiled_again_and_mended(toy, damage):
    toy.start().advanced(10)
    toy.loops.applier(toy.formulas.double)(10)
    entry, other = toy.entries()
    entry.write_bytes(DAMAGE[damage](entry.read_bytes(), other.read_bytes()))
    assert run(toy.start().advanced) == (11, "compiled")
    assert run(toy.start().advanced) == (11, "loaded")


def test_a_full_disk_fails_nothing_and_leaves_no_draft(toy, monkeypatch):
    def write_bytes(file, _):
        file.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_bytes)
    assert run(toy.start().advanced) == (11, "compiled")
    assert not toy.entries()


def test_only_entries_that_nothing_has_loaded_for_long_are_removed(toy):
    toy.start().advanced(10)
    toy.loops.applier(toy.formulas.double)(10)
    used, unused = toy.entries()
    for entry in (used, unused):
        os.utime(entry, (0, 0))
    toy.start().advanced(10)
    toy.loops.applier(toy.formulas.triple)(10)
    assert used.exists() and not unused.exists()
