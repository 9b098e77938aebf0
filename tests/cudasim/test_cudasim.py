"""The simulator must catch each planted bug, and pass the same kernel without it."""

import sys
from pathlib import Path

import array_api_compat
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests import cudasim
from tests.cudasim import CompileError, KernelError, counters, cupy

pytestmark = pytest.mark.skipif(bool(cudasim.unavailable_reason()), reason=str(cudasim.unavailable_reason()))

SOURCE = (Path(cudasim.__file__).parent / "planted.cu").read_text()
INSTANCES = [
    "scale<float>",
    "apply_affine",
    "sum_whole_warps<int, double>",
    "plain_arithmetic<float>",
    "plain_arithmetic<double>",
]
TILE_SIZE = 64
AFFINE = np.dtype([("scale", np.float64), ("offset", np.int32)], align=True)

PLANTED_BUGS = {
    "missing_barrier": "race in shared memory",
    "overwrite_while_read": "race in shared memory",
    "missing_syncwarp": "race in shared memory",
    "divergent_barrier": "divergent barrier",
    "race_between_blocks": "race in global memory.* of another block",
    "race_between_widths": "race in global memory",
    "unmarked_flag": "race in global memory",
    "write_past_end": "out-of-bounds write",
    "volatile_read_before_start": "out-of-bounds read",
    "atomic_past_end": "out-of-bounds atomic",
    "struct_argument_past_end": "out-of-bounds read",
    "index_past_static_shared": "out-of-bounds index",
    "index_past_dynamic_shared": "out-of-bounds write",
    "misaligned_vector": "misaligned",
    "uninitialised_shared": "uninitialised shared memory",
    "lane_never_arrives": "deadlock",
    "lane_outside_own_mask": "missing from its mask",
    "nan_to_int": "cast of NaN",
    "divide_by_zero": "division by zero",
    "shift_by_width": "shift by",
}


def kernel(name):
    module = cupy.RawModule(code=f'#line 1 "planted.cu"\n{SOURCE}', name_expressions=INSTANCES)
    return module.get_function(name)


def run_planted(name, bug):
    output = cupy.zeros(2 * TILE_SIZE, np.int32)
    kernel(name)((2,), (TILE_SIZE,), (output, bug), shared_mem=4 * TILE_SIZE)


def run_scale(grid=(1,), block=(4,), shared_mem=0, **changes):
    arguments = {
        "input": cupy.arange(4, dtype=np.float32),
        "factor": np.float32(2),
        "size": np.int32(4),
        "output": cupy.empty(4, np.float32),
    } | changes
    kernel("scale<float>")(grid, block, tuple(arguments.values()), shared_mem=shared_mem)
    return arguments["output"].get()


def run_on_one_thread(name, left, right, outputs):
    output = cupy.empty(outputs, left.dtype)
    kernel(name)((1,), (1,), (left, right, output))
    return output.get().tolist()


@pytest.fixture(params=range(4))
def seed(request, monkeypatch):
    monkeypatch.setattr(cudasim.settings, "seed", request.param)


@pytest.mark.usefixtures("seed")
@pytest.mark.parametrize("name", PLANTED_BUGS)
class TestPlantedBugs:
    def test_bug_is_caught(self, name):
        with pytest.raises(KernelError, match=rf"^planted\.cu:\d+: {name}: .*{PLANTED_BUGS[name]}"):
            run_planted(name, bug=True)

    def test_twin_passes(self, name):
        run_planted(name, bug=False)


class TestLaunches:
    def test_correct_launch_runs(self):
        assert_array_equal(run_scale(), [0, 2, 4, 6])

    def test_report_names_the_line_and_the_thread(self):
        line = SOURCE[: SOURCE.index("the line that the report names")].count("\n") + 1
        with pytest.raises(KernelError, match=rf"planted\.cu:{line}: .*thread \(63, 0, 0\) of block \(1, "):
            run_planted("write_past_end", bug=True)

    @pytest.mark.parametrize(
        ("changes", "error", "message"),
        [
            ({"factor": 2.0}, TypeError, "argument 1 .* must be float32, not float"),
            ({"size": 4}, TypeError, "must be int32, not int"),
            ({"size": cupy.ones((), np.int32)}, TypeError, "must be int32, not a device array"),
            ({"input": cupy.zeros(4)}, TypeError, "array of float32, not a device array of float64"),
            ({"input": np.zeros(4, np.float32)}, TypeError, "not a NumPy array"),
            ({"input": cupy.zeros(8, np.float32)[::2]}, TypeError, "not contiguous"),
            ({"input": cupy.zeros(8, np.float32)[:3]}, KernelError, "out-of-bounds read"),
            ({"input": None}, KernelError, "out-of-bounds read"),
            ({"extra": 1}, TypeError, "takes 4 arguments, not 5"),
            ({"grid": (0,)}, ValueError, "zero-size launch"),
            ({"grid": (1, 65536)}, ValueError, "exceeds"),
            ({"block": (64, 32)}, ValueError, "more than 1024 threads"),
            ({"block": (128,)}, KernelError, "exceeds __launch_bounds__"),
            ({"shared_mem": 49 * 1024}, ValueError, "dynamic shared memory"),
        ],
    )
    def test_wrong_launch_is_refused(self, changes, error, message):
        with pytest.raises(error, match=message):
            run_scale(**changes)

    def test_arrays_must_be_on_the_current_device(self):
        with cupy.cuda.Device(1):
            elsewhere = cupy.ones(4, np.float32)
        with pytest.raises(ValueError, match="on device 1"):
            run_scale(input=elsewhere)
        with elsewhere.device:
            assert_array_equal(run_scale(input=elsewhere), 2)

    def test_race_through_overlapping_views_is_caught(self):
        values = cupy.ones(8, np.float32)
        assert_array_equal(run_scale(input=values[:4], output=values[:4]), 2)
        assert_array_equal(run_scale(input=values[:4], output=values[4:]), 4)
        with pytest.raises(KernelError, match="race in global memory"):
            run_scale(input=values[:4], output=values[1:5])

    def test_structs_and_null_pointers_arrive(self):
        affine, output = np.array([(0.5, 3)], AFFINE), cupy.empty(1)
        kernel("apply_affine")((1,), (1,), (affine, None, 10, output))
        assert output.item() == 8
        kernel("apply_affine")((1,), (1,), (affine[0], cupy.asarray([20]), 10, output))
        assert output.item() == 13

    def test_struct_without_its_padding_is_refused(self):
        packed = np.zeros(1, [("scale", np.float64), ("offset", np.int32)])
        with pytest.raises(TypeError, match="struct of 16 bytes"):
            kernel("apply_affine")((1,), (1,), (packed, None, 10, cupy.empty(1)))

    def test_pointer_in_a_struct_is_followed_and_checked(self):
        values = cupy.empty(4, np.int32)
        destination = np.array([(values.data.ptr,)], [("values", np.uint64)])
        kernel("write_through_struct")((1,), (4,), (destination,))
        assert values.tolist() == [0, 1, 2, 3]
        with pytest.raises(KernelError, match="out-of-bounds write"):
            kernel("write_through_struct")((1,), (5,), (destination,))

    def test_modules_keep_their_own_shared_memory(self):
        code = """template <class T> __global__ void relay(T* output) {
            __shared__ T value;
            if (threadIdx.x == 0) value = VALUE;
            __syncthreads();
            if (threadIdx.x == 1) *output = value;
        }"""
        output = cupy.empty(1, np.int32)
        for value in (1, 2):
            module = cupy.RawModule(code=code, options=(f"-DVALUE={value}",), name_expressions=["relay<int>"])
            module.get_function("relay<int>")((1,), (2,), (output,))
            assert output.item() == value

    def test_order_of_atomics_depends_on_the_seed_alone(self, monkeypatch):
        def arrivals(seed):
            monkeypatch.setattr(cudasim.settings, "seed", seed)
            order = cupy.empty(256, np.int32)
            kernel("record_arrivals")((4,), (64,), (cupy.zeros(1, np.int32), order))
            return order.tolist()

        assert arrivals(1) == arrivals(1) != arrivals(2)
        assert sorted(arrivals(3)) == list(range(256))


@pytest.mark.usefixtures("seed")
class TestCollectives:
    def test_shuffles_and_votes_match_their_definitions(self):
        lanes = np.arange(32)
        values = lanes * 7 % 11
        output = cupy.empty((32, 10), np.int64)
        kernel("exchange_in_warp")((1,), (32,), (cupy.asarray(values, np.int32), output))
        expected = np.broadcast_arrays(
            values[lanes // 8 * 8 + 3],
            values[np.where(lanes >= 2, lanes - 2, lanes)],
            values[np.where(lanes % 16 < 14, lanes + 2, lanes)],
            values[lanes ^ 5],
            (values % 2) @ (1 << lanes),
            (values[:, None] == values) @ (1 << lanes),
            *(2, np.sum(values % 2), 1, 0),
        )
        assert_array_equal(output.get().T, expected)

    def test_threads_that_returned_are_not_waited_for(self):
        values, sums = np.arange(1024 + 96, dtype=np.int32), cupy.empty(2)
        arguments = (cupy.asarray(values), np.int32(values.size), sums)
        kernel("sum_whole_warps<int, double>")((2,), (1024,), arguments, shared_mem=32 * 8)
        assert sums.tolist() == [values[:1024].sum(), values[1024:].sum()]

    def test_thread_spinning_on_a_volatile_lets_others_run(self):
        output = cupy.zeros(TILE_SIZE, np.int32)
        kernel("wait_for_last_thread")((1,), (TILE_SIZE,), (output,))
        assert output.all()


class TestSubnormals:
    tiny = np.finfo(np.float32).smallest_subnormal

    def test_float32_arithmetic_flushes(self):
        assert run_on_one_thread("plain_arithmetic<float>", 6 * self.tiny, 2 * self.tiny, 4) == [0, 0, 0, 0]

    def test_float64_arithmetic_does_not_flush(self):
        tiny = np.finfo(np.float64).smallest_subnormal
        results = run_on_one_thread("plain_arithmetic<double>", 6 * tiny, 2 * tiny, 4)
        assert results == [4 * tiny, -1, 1, 6 * tiny]

    def test_only_inline_ptx_escapes_the_flush(self):
        results = run_on_one_thread("ptx_arithmetic", 6 * self.tiny, 2 * self.tiny, 6)
        assert results == [4 * self.tiny, -1, 3, 6 * self.tiny, 12 * self.tiny, 0]

    def test_host_does_not_flush_after_a_failed_launch(self):
        with pytest.raises(KernelError):
            run_planted("write_past_end", bug=True)
        assert (self.tiny * 2).view(np.int32) == 2


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ('asm("rcp.rn.f32 %0, %1;" : "=f"(*value) : "f"(*value));', "does not know this inline PTX"),
        ('asm("sqrt.rn.f32 %0, %1;" : "=f"(*value) : "f"(2.0));', "does not match its constraint"),
        ("atomicAdd(value, 1.0f);", "atomicAdd"),
        ("*value = INFINITY;", "INFINITY"),
        ("#include <math.h>", "math.h"),
    ],
)
def test_unsupported_source_does_not_compile(statement, message):
    code = f'#line 1 "bad.cu"\nextern "C" __global__ void bad(float* value) {{\n{statement}\n}}'
    with pytest.raises(CompileError, match=message) as caught:
        cupy.RawModule(code=code).get_function("bad")
    assert "bad.cu:2" in str(caught.value)


class TestArrays:
    def test_array_api_compat_takes_them_for_cupy_arrays(self, monkeypatch):
        class Unseen(cupy.ndarray):  # array_api_compat remembers its answer for each class
            pass

        monkeypatch.setitem(sys.modules, "cupy", cupy)
        assert array_api_compat.is_cupy_array(Unseen(np.zeros(1)))

    @pytest.mark.parametrize(
        "mix",
        [
            lambda device, host: device + host,
            lambda device, host: host * device,
            lambda device, host: device == host.tolist(),
            lambda device, host: device[host],
            lambda device, host: device.__setitem__(slice(None), host),
            lambda device, host: cupy.concatenate([device, host]),
            lambda device, host: cupy.sum(host.tolist()),
            lambda device, host: np.asarray(device),
        ],
    )
    def test_host_and_device_do_not_mix(self, mix):
        with pytest.raises(TypeError):
            mix(cupy.arange(3), np.arange(3))

    def test_index_array_out_of_range_raises(self):
        with pytest.raises(IndexError):
            cupy.arange(3)[cupy.asarray([3])]

    def test_new_memory_is_poisoned_and_aligned(self):
        values = cupy.empty(5, np.int32)
        assert (values < -(10**8)).all()
        assert values.data.ptr % 256 == (values + 1).data.ptr % 256 == 0

    def test_views_and_in_place_operators_share_memory(self):
        values = cupy.zeros((2, 3), np.int32)
        element = values.T[2, 1]
        element += 5
        values[0] |= 1
        assert element.base is values
        assert cupy.asarray(values) is cupy.ascontiguousarray(values) is values
        assert values.tolist() == [[1, 1, 1], [0, 0, 5]]

    def test_argsort_is_stable(self):
        assert cupy.argsort(cupy.arange(100) % 2).tolist() == [*range(0, 100, 2), *range(1, 100, 2)]

    @pytest.mark.parametrize(
        ("operation", "syncs"),
        [
            (lambda values: cupy.cumsum(values)[-1] + values.max() + cupy.count_nonzero(values), 0),
            (lambda values: values[cupy.argsort(values)], 0),
            (lambda values: values.get(), 1),
            (lambda values: values[0].item(), 1),
            (lambda values: int(values.sum()), 1),
            (lambda values: bool(values.any()), 1),
            (lambda values: values[values > 1], 1),
            (lambda values: cupy.unique(values), 1),
            (lambda values: cupy.cuda.get_current_stream().synchronize(), 1),
        ],
    )
    def test_waits_for_the_device_are_counted(self, operation, syncs):
        counters.reset()
        operation(cupy.arange(4))
        assert (counters.launches, counters.syncs) == (0, syncs)

    def test_launches_are_counted(self):
        counters.reset()
        run_planted("missing_barrier", bug=False)
        assert (counters.launches, counters.syncs) == (1, 0)
