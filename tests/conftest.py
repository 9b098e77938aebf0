import shutil
import zlib

import numpy as np
import pytest

from tests import cudasim
from tests.backends import Backend, opened, set_poison, why_no_gpu
from tests.support import ROOT


def pytest_addoption(parser):
    parser.addoption("--no-memory-pool", action="store_true", help="give each CuPy array its own allocation")


@pytest.fixture
def rng(request):
    """A generator whose seed is fixed for each test."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture(autouse=True)
def _poison(request):
    """In checked mode, each test has one of the poisons."""
    set_poison(zlib.crc32(request.node.name.encode()))


@pytest.fixture
def simulator(rng):
    if reason := cudasim.unavailable_reason():
        pytest.skip(reason)
    cudasim.settings.seed = int(rng.bit_generator.seed_seq.entropy)
    with opened("simulator") as backend:
        yield backend


@pytest.fixture
def gpu(request):
    if reason := why_no_gpu():
        pytest.skip(reason)
    import cupy

    if request.config.getoption("--no-memory-pool"):
        cupy.cuda.set_allocator(None)
    return Backend("gpu", cupy)


@pytest.fixture
def cpu():
    return Backend("cpu", np)


@pytest.fixture(params=["cpu", "simulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def backend(request):
    """Runs a test on each backend."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def package_copy(tmp_path, monkeypatch):
    """The folder of a copy of the package and the tests, whose cache is cold."""
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    for name in ("pcl_kernels", "tests"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__", "golden"))
    return tmp_path
