"""Our allocator keeps some freed blocks, within our own calls, and changes nothing for other code."""

import platform

import numpy as np
import pytest
from numpy._core.multiarray import get_handler_name

import pcl_kernels as pk
from pcl_kernels._cpu.runtime import recycling
from pcl_kernels._dispatch import backend_for
from tests.support import run_python


def kept_bytes():
    return recycling._store[recycling.BYTES]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="asks glibc")
def test_malloc_still_maps_a_large_block_after_our_first_call():
    program = """
import numpy as np, psutil, pcl_kernels as pk
pk.voxel_map(np.zeros((5, 3)), 1)
before = psutil.Process().memory_info().rss
np.ones(28 * 2**20, np.uint8)
print(psutil.Process().memory_info().rss - before < 2**22)
"""
    assert run_python(program) == "True"


def test_it_is_in_force_only_within_a_call_even_one_that_fails():
    assert get_handler_name(pk.gather([1.0], [0])) == "pcl_kernels"
    with pytest.raises(ValueError, match="indices"):
        pk.gather([1.0], [1])
    assert get_handler_name() == "default_allocator"


def test_a_freed_block_is_used_again_and_zeros_are_zero():
    recycling.release_blocks()
    with backend_for():
        address = np.ones(100_000).ctypes.data
        assert kept_bytes() >= 800_000
        zeros = np.zeros(100_001)
    assert (zeros.ctypes.data, zeros.any(), kept_bytes()) == (address, False, 0)


def test_blocks_never_overlap_survive_resizing_and_are_bounded(rng):
    alive = {}
    with backend_for():
        for turn in range(4000):
            place, size = rng.integers(400), int(2 ** rng.uniform(10, 25.5 if turn % 50 == 0 else 18))
            if place in alive:
                assert (alive[place] == place % 256).all()
            if place in alive and turn % 3 == 0:
                alive[place].resize(size, refcheck=False)
            else:
                alive[place] = np.empty(size, np.uint8)
            alive[place][:] = place % 256
        alive = [*alive.values(), *(np.empty(2**24, np.uint8) for _ in range(9))]
    while alive:
        alive.pop()
        assert 0 <= kept_bytes() <= recycling.MOST_BYTES
    assert kept_bytes() > 0
    recycling.release_blocks()
    assert kept_bytes() == 0
