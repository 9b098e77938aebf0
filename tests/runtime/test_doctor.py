import sys

import pytest

from pcl_kernels.cli import doctor, main
from tests.support import run_python

UNCOMPILED = """
import gc, pcl_kernels.cli
from numba.core.dispatcher import Dispatcher
from pcl_kernels._cpu.runtime import cache
assert pcl_kernels.cli.main(["doctor", "--compile"]) == 0
kernels = [item for item in gc.get_objects() if isinstance(item, Dispatcher)]
kernels = [kernel for kernel in kernels if type(kernel._cache) is cache.DiskCache]
unused = {kernel.py_func.__qualname__ for kernel in kernels if not kernel.signatures}
# Two are cached within their caller, and one serves only the benchmarks.
print(len(kernels) > 50, sorted(unused - {'_link', '_number', '_let_go'}))
"""


@pytest.mark.parametrize(
    ("cuda", "fix"), [(None, "install its driver"), (11, "update it"), (12, "[cuda12]"), (14, "[cuda13]")]
)
def test_doctor_gives_the_fix_that_suits_the_driver(monkeypatch, capsys, cuda, fix):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(doctor, "_driver_cuda", lambda: cuda)
    assert main(["doctor"]) == 0
    report = capsys.readouterr().out
    for part in ("numba ", " thread", "compiled kernel", "not usable: CuPy is not installed", fix):
        assert part in report


def test_compiling_ahead_leaves_no_kernel_out():
    assert run_python(UNCOMPILED).splitlines()[-1] == "True []"


@pytest.mark.gpu
def test_doctor_finds_a_gpu(gpu, capsys):
    assert main(["doctor"]) == 0
    assert " usable: " in capsys.readouterr().out.replace("not usable", "")
