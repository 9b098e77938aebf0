"""The cache of compiled kernels serves the right code or none."""

import ast
import subprocess
import sys

import pytest

from pcl_kernels._cpu.runtime import cache
from tests.support import run_python

COUNT_COMPILATIONS = """
import numpy as np, pcl_kernels as pk
from numba.core import event

with event.install_recorder("numba:compile") as compilations:
    print(pk.gather(np.arange(9.0), [5]).item(), pk.batch_ids([0, 0, 1]).item())
print(len(compilations.buffer) > 0)
"""


CLOSURES = """
from .runtime.compiler import helper, jit

def adder(amount):
    @helper
    def add(number):
        return number + amount

    def run(number):
        return add(number)

    return jit(run)
"""


def test_the_cache_is_shared_by_processes_and_sees_an_edited_helper(package_copy):
    command = [sys.executable, "-c", COUNT_COMPILATIONS]
    racers = [
        subprocess.Popen(command, cwd=package_copy, stdout=subprocess.PIPE, text=True) for _ in range(3)
    ]
    assert {racer.communicate()[0].splitlines()[0] for racer in racers} == {"5.0 1"}
    assert run_python(COUNT_COMPILATIONS, folder=package_copy) == "5.0 1\nFalse"
    entries = sorted(package_copy.rglob("*.nbc"))

    entries[0].write_bytes(entries[0].read_bytes()[:100])
    assert run_python(COUNT_COMPILATIONS, folder=package_copy) == "5.0 1\nTrue"

    helpers = package_copy / "pcl_kernels" / "_cpu" / "runtime" / "pointers.py"
    helpers.write_text(helpers.read_text().replace("unsigned(index) < unsigned(count)", "False"))
    assert run_python(COUNT_COMPILATIONS, folder=package_copy) == "0.0 1\nTrue"
    assert len(list(package_copy.rglob("*.nbc"))) == len(entries)


def test_kernels_run_where_nothing_is_writable(package_copy):
    blocked = package_copy / "pcl_kernels" / "_cpu" / "runtime" / "__pycache__"
    blocked.touch()  # a file where the folder belongs stops root too
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked / "home"))
    assert run_python(COUNT_COMPILATIONS, folder=package_copy, **nowhere) == "5.0 1\nTrue"
    assert not list(package_copy.rglob("*.nbc"))


def test_read_only_arrays_need_no_kernels_of_their_own():
    program = """
import numpy as np, pcl_kernels as pk
from numba.core import event
points = np.random.default_rng(0).random((5000, 4), np.float32)
calls = lambda: (pk.voxel_downsample(points, 0.1), pk.knn(points[:, :3], 4), pk.gather(points, [0]))
calls()
points.flags.writeable = False
with event.install_recorder("numba:compiler_lock") as loads:
    calls()
print(len(loads.buffer), points.flags.writeable)
"""
    assert run_python(program) == "0 False"


@pytest.mark.parametrize("damage", ["a lost page", "one bit", "another's bytes", "nothing left"])
def test_a_damaged_entry_is_compiled_again(package_copy, damage):
    run_python(COUNT_COMPILATIONS, folder=package_copy)
    entries = sorted(package_copy.rglob("rows.*.nbc"))
    first, second = (path.read_bytes() for path in entries)
    damaged = {
        "a lost page": first[:4096] + bytes(4096) + first[8192:],
        "one bit": first[:2000] + bytes([first[2000] ^ 1]) + first[2001:],
        "another's bytes": second,
        "nothing left": b"",
    }
    entries[0].write_bytes(damaged[damage])
    runs = [run_python(COUNT_COMPILATIONS, folder=package_copy) for _ in range(2)]
    assert runs == ["5.0 1\nTrue", "5.0 1\nFalse"]


def test_closures_of_one_name_keep_their_own_code(package_copy):
    (package_copy / "pcl_kernels" / "_cpu" / "closures.py").write_text(CLOSURES)
    program = """
import sys
from pcl_kernels._cpu.closures import adder
adders = [adder(int(amount)) for amount in sys.argv[1:]]
print(*(add(10) for add in adders), sum(len(add.stats.cache_hits) for add in adders))
"""
    runs = [run_python(program, *amounts, folder=package_copy) for amounts in ("1", "2", "213")]
    assert runs == ["11 0", "12 0", "12 11 13 2"]


def test_code_whose_source_changed_under_the_process_is_not_stored(package_copy):
    (path := package_copy / "pcl_kernels" / "_cpu" / "closures.py").write_text(CLOSURES)
    program = """
import pathlib, sys
from pcl_kernels._cpu import closures
for new in sys.argv[1:]:
    pathlib.Path(closures.__file__).write_text(new)
print(closures.adder(1)(10))
"""
    assert (
        run_python(program, CLOSURES.replace("number + amount", "number + 2 * amount"), folder=package_copy)
        == "11"
    )
    assert "2 * amount" in path.read_text()
    assert run_python(program, folder=package_copy) == "12"


def test_an_entry_depends_on_every_module_that_its_own_imports():
    for path in (cache.PACKAGE / "_cpu").glob("*/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                assert not (node.module or "").startswith("pcl_kernels"), "only relative imports are followed"
                names = (
                    [node.module.rpartition(".")[2]] if node.module else [name.name for name in node.names]
                )
                modules = {*names} - {"_IMPORTED_AT"}
                assert not node.level or modules <= {file.stem for file in cache.dependencies(path)}


def test_an_edit_to_the_convolution_spares_the_searches():
    (knn,) = (cache.PACKAGE / "_cpu").rglob("knn.py")
    assert {"tree", "vectors", "_types"} <= {path.stem for path in cache.dependencies(knn)}
    assert "convolution" not in {path.stem for path in cache.dependencies(knn)}


def test_disabling_the_jit_is_refused_by_name():
    with pytest.raises(AssertionError, match="RuntimeError: pcl_kernels cannot run with NUMBA_DISABLE_JIT"):
        run_python(COUNT_COMPILATIONS, NUMBA_DISABLE_JIT="1")


@pytest.mark.parametrize(
    ("where", "notices"), [("terminal", 1), ("notebook", 1), ("pipe", 0), ("terminal, at once", 0)]
)
def test_a_wait_for_the_compiler_is_explained_once(tmp_path, where, notices):
    program = """
import gc, io, sys
where, sys.stderr = sys.argv[1], io.StringIO()
import pcl_kernels as pk
from pcl_kernels._cpu.runtime import pipelines
sys.stderr.isatty = lambda: "terminal" in where
if where == "notebook":
    sys.modules["ipykernel"] = sys
pipelines._wait.__init__()
pipelines.NOTICE_AFTER = 1e9 if "at once" in where else 0
pk.gather([1.0], [0]), pk.batch_ids([0, 1])
print(sys.stderr.getvalue().count("compiling"), gc.isenabled())
"""
    assert run_python(program, where, NUMBA_CACHE_DIR=str(tmp_path)) == f"{notices} True"
