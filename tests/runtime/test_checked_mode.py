"""The checked mode catches each kind of stray access, and bugs that are planted in real kernels."""

import pytest

from tests.support import run_python

STRAY_ACCESSES = """
import numpy as np
from pcl_kernels._cpu.runtime import checked
from pcl_kernels._cpu.runtime.compiler import helper, jit
from pcl_kernels._cpu.runtime.lanes import gather, store_chosen
from pcl_kernels._cpu.runtime.pointers import *
from pcl_kernels._cpu.runtime.parallel import kernel
from pcl_kernels._cpu.runtime.vectors import *
from pcl_kernels._cpu.runtime.team import team
from pcl_kernels._dispatch import backend_for

@kernel
def touch(start, stop, kind, at, array, other):
    pointer, eight = pointer_into(array, 0), lane_numbers(8)
    if stop < 16: pass
    elif kind == 0: other[0] = pointer[at]
    elif kind == 1: pointer_into(pointer, at)[0] = 1
    elif kind == 2: store(other, 0, load(array, at, 8))
    elif kind == 3: store(pointer, at, eight)
    elif kind == 4: store(other, 0, load_some(pointer, at, 3, 8))
    elif kind == 5: store_some(array, at, 3, eight)
    elif kind == 6: store_chosen(pointer, at, eight, 1)
    elif kind == 7: store(other, 0, gather(array, eight + at))
    elif kind == 8: move_bytes(array, at, other, 0, 18)
    elif kind == 9: move_bytes(other, 0, pointer, at, 18)
    elif kind == 10: fetch_add(pointer_into(array, at), 1)
    elif kind == 11: replace_if(pointer_into(array, at), 0, 1)
    elif kind == 12: row_of(array.reshape(2, 10), 1)[at] = 1
    elif kind == 13: array[unsigned(at)] = 1

def works(kind, at, cost):
    try:
        touch(16, kind, at, np.zeros(60, np.int32)[20:40], np.zeros(8, np.int32), cost=cost)
    except IndexError:
        return False
    return True

for cost, busy_until in [(1, 0), (10**5, 0), (10**5, np.inf)]:
    team().busy_until = busy_until
    allowed = [[at for at in range(-3, 24) if works(kind, at, cost)] for kind in range(14)]
    print(*(f"{places[0]}-{places[-1]}" for places in allowed))

@jit
def fresh_byte():
    return np.empty(999, np.uint8)[998]

checked.poison.value = 77
with backend_for():
    print(fresh_byte(), set(np.empty(9, np.uint8).tolist()), end=" ")
    print({np.empty(10**6, np.uint8).min().item() for _ in "ab"})
"""

UNDER_EACH_POISON = """
import sys, numpy as np, pcl_kernels as pk
from pcl_kernels._cpu import count_near_planes
from tests import backends
rng = np.random.default_rng(103)
small = rng.random((256, 3))
crowded = -(rng.random((5000, 3)) / 2 + 0.5) * 0.5 ** (np.arange(5000)[:, None] / 20)
for call in sys.argv[1:]:
    outcomes = set()
    for poison in range(len(backends.POISONS)):
        backends.set_poison(poison)
        try:
            outcomes.add("right" if eval(call) else "wrong")
        except IndexError as error:
            outcomes.add(str(error).split()[0].rpartition(".")[2])
    print(*sorted(outcomes - {"right"}))
"""


def test_each_kind_of_access_may_reach_the_arrays_edges_and_no_farther():
    *edges, poisons = run_python(STRAY_ACCESSES, PCL_KERNELS_CHECKED="1", NUMBA_NUM_THREADS="3").splitlines()
    assert edges == ["0-19 0-19 0-12 0-12 0-17 0-17 0-12 0-12 0-15 0-15 0-19 0-19 0-9 0-19"] * 3
    assert poisons == "77 {77} {77}"


@pytest.mark.parametrize(
    ("module", "right", "planted", "outcomes"),
    [
        pytest.param(
            "growth.py",
            "pending[top, 1] + 1",
            "pending[top, 1] + (entry % FANOUT > 0)",
            {
                "pk.knn(crowded, 8, queries=small * 1e-30, method='tree')": "push_node",
            },
            id="depth undercounted at a last part",
        ),
        pytest.param(
            "keys.py",
            "np.empty(1 + BLOCK_ROWS, key_type)",
            "np.empty(BLOCK_ROWS, key_type)",
            {"pk.voxel_map(crowded, 0.1)": "_find_keys"},
            id="scratch one short",
        ),
        pytest.param(
            "planes.py",
            "np.zeros(len(planes), np.int64)\n    for",
            "np.empty(len(planes), np.int64)\n    for",
            {"count_near_planes(small, small[0], np.eye(4)[:1], 9.0) == 256": "wrong"},
            id="a kernel's counters left unset",
        ),
    ],
)
def test_a_planted_bug_shows(package_copy, module, right, planted, outcomes):
    (path,) = (package_copy / "pcl_kernels" / "_cpu").rglob(module)
    assert right in path.read_text()
    path.write_text(path.read_text().replace(right, planted))
    found = run_python(UNDER_EACH_POISON, *outcomes, folder=package_copy, PCL_KERNELS_CHECKED="1")
    assert found.splitlines() == list(outcomes.values())


def test_users_get_none_of_it():
    program = "import sys, pcl_kernels as pk; pk.gather([1.0], [0]); print(list(sys.modules))"
    assert "checked" not in run_python(program, PCL_KERNELS_CHECKED="")
