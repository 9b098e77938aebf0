"""A fixed part of the size sweep. ``python -m tests.sweep`` runs as much of it as you like."""

import subprocess
import sys

import pytest

from pcl_kernels._scene import Scene, lattice_points
from tests.cases import CASES
from tests.support import ROOT
from tests.sweep.checks import CHECKS
from tests.sweep.draws import NEAR_CONSTANTS, SIZES, SMALL, Draw

AT_EVERY_SIZE = ("tree", "knn_of_a_whole_cloud")
STRIDE = 17  # the other checks take one size in so many, each from its own first
ONLY_RESHAPE = {"minkowski.convert_weights", "spconv.convert_weights"}


def sweep(backend, name, sizes, seed=0):
    """Returns the operators that were called."""
    called = set()
    for size in sizes:
        draw = Draw(backend, name, size, seed)
        try:
            draw.check(CHECKS[name])
        except Exception as error:
            error.add_note(str(draw))
            raise
        called |= draw.called
    return called


@pytest.mark.parametrize("name", CHECKS)
def test_sizes_on_the_cpu(cpu, name):
    stride = 1 if name in AT_EVERY_SIZE else STRIDE
    sizes = [size for size in SIZES if size < 10_000][list(CHECKS).index(name) % stride :: stride]
    sweep(cpu, name, sorted({0, 1, 2, *sizes}))


@pytest.mark.parametrize("device", ["simulator", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", CHECKS)
def test_sizes_on_cuda(request, device, name):
    sizes = [0, 1, 31, 32, 33, 257]
    if name == "tree":
        sizes += [*range(2, SMALL, 7), *NEAR_CONSTANTS[:12]]
    sweep(request.getfixturevalue(device), name, sizes + SIZES[::STRIDE] * (device == "gpu"))


def test_every_operator_is_swept(cpu):
    called = set().union(*(sweep(cpu, name, range(40, 60)) for name in CHECKS))
    functions = {name: CASES[name](Scene(lattice_points(9))).func for name in CASES.keys() - ONLY_RESHAPE}
    unwrapped = {
        name: {function, getattr(function, "__func__", None), getattr(function, "__wrapped__", None)}
        for name, function in functions.items()
    }
    assert [name for name, forms in unwrapped.items() if called.isdisjoint(forms)] == []


def test_the_command_names_a_failing_seed():
    program = """
import runpy, pcl_kernels as pk
right = pk.gather
pk.gather = lambda values, indices, fill: right(values, indices, fill=fill + (len(values) % 7 == 3))
runpy.run_module("tests.sweep", run_name="__main__")
"""

    def run(*arguments):
        return subprocess.run(
            [sys.executable, "-c", program, *arguments], cwd=ROOT, capture_output=True, text=True
        )

    failed = run("--seed", "0", "--only", "gather", "--minutes", "5")
    again = failed.stderr.rpartition("python -m tests.sweep ")[2].split()
    assert (failed.returncode, again[0]) == (1, "--seed")
    assert run(*again).stderr == failed.stderr
    assert "Passed 1 checks" in run("--seed", str(int(again[1]) - 1), *again[2:]).stdout
