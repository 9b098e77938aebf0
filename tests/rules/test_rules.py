"""The conventions, each applied to every function in `_operators`. docs/conventions.md states them."""

import dataclasses
import functools
import inspect
import pickle
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pcl_kernels as pk
from pcl_kernels._cpu.runtime import parallel
from pcl_kernels._cpu.runtime.compiler import CHECKED
from pcl_kernels._operators import FAMILIES
from pcl_kernels._scene import Scene, lattice_points
from tests.cases import (
    CASES,
    COUNT,
    NOT_OF_ARRAYS,
    POINTS,
    arguments_of,
    arrays_given,
    arrays_in,
    roles,
    takes_a_batch,
)
from tests.support import assert_same, run_python

TUPLES = {"Neighbors", "Packed", "Padded", "Members", "KnnGradients", "ConvGradients"}
# Between devices. The others' inputs here sum exactly.
TO_ROUNDING = {"estimate_normals", "shape_features", "box_iou", "box_corners", "fit_boxes"}


def parameters(name):
    return inspect.signature(CASES[name](Scene(POINTS)).func).parameters


def each(names=CASES):
    return pytest.mark.parametrize("name", names)


def each_with(*any_of, but=()):
    """The functions that have one of these parameters."""
    return each(
        [name for name in CASES if name not in but and not parameters(name).keys().isdisjoint(any_of)]
    )


def taking(*any_of, but=()):
    """The functions that have an argument in one of these roles."""
    return [name for name in CASES if name not in but and not set(roles(name).values()).isdisjoint(any_of)]


def rows_of_points(name):
    """The parameters that take a cloud as (N, D)."""
    given = arguments_of(CASES[name](Scene(POINTS)))
    clouds = [key for key, role in roles(name).items() if role == "points"]
    return [key for key in clouds if np.shape(given.get(key))[1:] in ((3,), (4,))]


def run(name, points=POINTS, **options):
    return arrays_in(CASES[name](Scene(points, **options))())


def assert_same_arrays(found, expected):
    assert found.keys() == expected.keys()
    assert_same(tuple(found.values()), tuple(expected.values()))


def assert_begins_with(found, expected):
    """Whether `expected` is the first part of each array."""
    for key, array in expected.items():
        if not key.endswith(".splits"):
            assert_same(found[key].reshape(-1)[: array.size], array.reshape(-1))


def test_every_public_function_has_a_case():
    modules = {"": pk} | {f"{name}.": getattr(pk.compat, name) for name in pk.compat.__all__}
    public = {
        prefix + name
        for prefix, module in modules.items()
        for name in getattr(module, "__all__", dir(module))
        if inspect.isfunction(function := getattr(module, name))
        and not name.startswith("_")
        and (module is pk or function.__module__ == module.__name__)
    }
    assert public - CASES.keys() == NOT_OF_ARRAYS


@each()
def test_no_cloud_is_passed_as_plain_numbers(name):
    """Or the tests of points would pass it by."""
    given = arrays_given(CASES[name](Scene(POINTS)))
    numbers = {
        key: array for key, array in given.items() if roles(name)[key] == "other" and array.dtype.kind == "f"
    }
    assert [key for key, array in numbers.items() if max(array.shape) > 4 and array.shape[-1] in (3, 4)] == []


def test_roles_do_not_depend_on_names(monkeypatch):
    def align(source, targets, pairs, weights, borders): ...

    monkeypatch.setitem(
        CASES,
        "align",
        lambda s: functools.partial(align, s.points, [s.xyz], s.rows(s.count), s.values, s.splits),
    )
    assert roles("align") == {
        "source": "points",
        "targets[0]": "points",
        "pairs": "indices",
        "weights": "other",
    }
    assert takes_a_batch("align")


# ---- 1. The arrays choose the backend


@each()
def test_results_are_on_the_arrays_device_and_equal_the_cpus(backend, name):
    found = {key: backend.get(array, key.split(".")[-1]) for key, array in run(name, put=backend.put).items()}
    if name not in TO_ROUNDING:
        return assert_same_arrays(found, run(name))
    for key, expected in run(name).items():
        np.testing.assert_allclose(found[key], expected, rtol=0, atol=1e-6, strict=True)


@each()
def test_tensors_give_tensors(name):
    torch = pytest.importorskip("torch")
    found = run(name, put=torch.tensor)
    assert all(torch.is_tensor(array) != key.endswith(".splits") for key, array in found.items())
    assert_same_arrays({key: np.asarray(array) for key, array in found.items()}, run(name))

    def with_grad(array):
        return torch.tensor(array, requires_grad=array.dtype.kind == "f")

    with torch.no_grad():
        call = CASES[name](Scene(POINTS, with_grad))
        call()
    if any(getattr(argument, "requires_grad", False) for argument in call.args):
        with pytest.raises(ValueError, match="detach"):
            call()


@each()
def test_lists_give_numpy_arrays(name):
    points = POINTS.astype(float)
    assert_same_arrays(run(name, points, put=np.ndarray.tolist), run(name, points))


def has_two_on_a_device(name):
    call = CASES[name](Scene(POINTS))
    given = [getattr(call.func, "__self__", None), *call.args]
    return sum(isinstance(item, np.ndarray | pk.VoxelMap | pk.KernelMap | pk.Index) for item in given) > 1


# Row splits and matrices may come from any device.
@each([name for name in filter(has_two_on_a_device, CASES) if name not in ("segment_reduce", "transform")])
def test_mixed_devices_are_refused(simulator, name):
    call = CASES[name](Scene(POINTS, simulator.put))
    first = next(item for item in call.args if isinstance(item, simulator.xp.ndarray))
    with pytest.raises(ValueError, match="one device"):
        call.func(*(item.get() if item is first else item for item in call.args), **call.keywords)


# ---- 2. Any ordinary array works


def _strided(array):
    return (
        np.repeat(np.repeat(array[::-1], 2, axis=0), 2, axis=-1)[::-2][..., ::2]
        if array.ndim > 1
        else np.repeat(array, 2)[::2]
    )


def _read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def _unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def _swapped(array):
    return array.astype(array.dtype.newbyteorder())


@each()
@pytest.mark.parametrize("layout", [_strided, np.asfortranarray, _read_only, _unaligned, _swapped])
def test_any_layout_gives_the_same(name, layout):
    assert_same_arrays(run(name, put=layout), run(name))


@each()
def test_inputs_are_neither_written_to_nor_shared(name, tmp_path):
    inputs = []

    def mapped(array):
        np.save(path := tmp_path / f"{len(inputs)}.npy", array)
        inputs.append((np.load(path, mmap_mode="r+"), array))
        return inputs[-1][0]

    found = run(name, put=mapped)
    for given, original in inputs:
        assert_same(np.array(given), original)
        assert not any(np.shares_memory(given, array) for array in found.values())


@each()
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_precision_is_kept(name, dtype):
    floats = {array.dtype for array in run(name, POINTS.astype(dtype)).values() if array.dtype.kind == "f"}
    assert floats <= {np.dtype(np.float64 if name in ("voxel_centers", "fit_plane", "register") else dtype)}


@each(list(filter(rows_of_points, CASES)))
def test_float16_points_are_taken_as_float32(name):
    call = CASES[name](Scene(POINTS))
    halves = [np.float16(item) if getattr(item, "dtype", None) == np.float32 else item for item in call.args]
    assert_same_arrays(arrays_in(call.func(*halves, **call.keywords)), run(name))


@each()
def test_bfloat16_is_kept_wherever_float16_is(name):
    torch = pytest.importorskip("torch")

    def run_in(dtype):
        call = CASES[name](Scene(POINTS, torch.tensor))
        narrowed = [
            item.to(dtype) if getattr(item, "dtype", None) == torch.float32 else item for item in call.args
        ]
        return arrays_in(call.func(*narrowed, **call.keywords)), call, narrowed

    halves, _, _ = run_in(torch.float16)
    found, call, narrowed = run_in(torch.bfloat16)
    widened = [item.float() if getattr(item, "dtype", None) == torch.bfloat16 else item for item in narrowed]
    for key, expected in arrays_in(call.func(*widened, **call.keywords)).items():
        if torch.is_tensor(expected):
            expected = expected.bfloat16() if halves[key].dtype == torch.float16 else expected
            torch.testing.assert_close(found[key], expected, rtol=0, atol=0, equal_nan=True)


# ---- 3. Points are rows


@each(list(filter(rows_of_points, CASES)))
def test_further_columns_are_carried_along_or_refused(name):
    call = CASES[name](Scene(POINTS))
    for key in rows_of_points(name):
        if "all_columns" in parameters(name):
            with pytest.raises(ValueError, match=rf"{key}\[:, :3\]"):
                call.func(**arguments_of(call) | {key: POINTS})
            continue
        xyz = arguments_of(call)[key][:, :3]
        for field, array in arrays_in(call.func(**arguments_of(call) | {key: xyz})).items():
            assert_same(run(name)[field][..., : array.shape[-1]], array)


# ---- 4. A batch is packed rows plus splits


@each(
    [
        name
        for name in filter(takes_a_batch, CASES)
        if name not in ("pad", "batch_ids", "sparse_conv_backward")
    ]
)
def test_clouds_never_see_each_other(name):
    batch = run(
        name, np.concatenate([POINTS, lattice_points(70, seed=1)]), splits=[0, COUNT, COUNT, COUNT + 70]
    )
    alone = run(name)
    if name == "box_iou":  # a table, in which clouds are blocks
        rows, columns = alone["result"].shape
        assert not batch["result"][:rows, columns:].any()
        batch["result"] = batch["result"][:rows, :columns]
    assert_begins_with(batch, alone)


# ---- 5. Results are frozen dataclasses


@each()
def test_results_are_arrays_frozen_dataclasses_or_the_named_tuples(name):
    result = CASES[name](Scene(POINTS))()
    if dataclasses.is_dataclass(result):
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(result, dataclasses.fields(result)[0].name, None)
    else:
        assert (
            isinstance(result, np.ndarray)
            or type(result).__name__ in TUPLES
            or (name[0].islower() and "." in name)
        )
    assert type(result) in (np.ndarray, tuple) or len(repr(result)) < 400


@each()
def test_empty_input_gives_the_same_kind_of_output(backend, name):
    def kinds(arrays):
        return {key: (array.dtype, array.ndim) for key, array in arrays.items()}

    assert kinds(run(name, POINTS[:0], put=backend.put)) == kinds(run(name))


# ---- 6. Results are exact and repeatable


@each()
def test_threads_and_slices_change_no_bit(name, monkeypatch):
    points = np.random.default_rng(0).random((3000, 4), np.float32)
    monkeypatch.setattr(parallel, "MIN_PARALLEL_WORK", np.inf)
    expected = run(name, points)
    for setting, value in {"MIN_PARALLEL_WORK": 0, "MIN_CHUNK_WORK": 1, "SLICE_WORK": 20_000}.items():
        monkeypatch.setattr(parallel, setting, value)
    assert_same_arrays(run(name, points), expected)


# ---- 7. A row with a NaN or infinite coordinate is a missing point


# Their indices are drawn anew for more rows, or their results have channels first.
NOT_ROW_BY_ROW = [
    "knn_backward",
    "pytorch3d.knn_points_backward",
    "pytorch3d.knn_gather",
    "open3d.trilinear_devoxelize",
]


@each(taking("points", "positions", but=NOT_ROW_BY_ROW))
def test_missing_points_change_no_other_row(name):
    missing = np.float32([[np.nan, 0.5, 0.5, 0], [0.5, np.inf, 0.5, 0], [0.5, 0.5, -np.inf, 0]])
    assert_begins_with(run(name, np.concatenate([POINTS, missing])), run(name))


# ---- 8. A missing neighbour is index -1


@each(taking("indices"))
def test_indices_may_be_minus_one_and_no_lower(name):
    def filled(index):
        return lambda array: (
            np.full_like(array, index) if array.dtype.kind == "i" and array.size > 9 else array
        )

    assert not any(array.any() for array in run(name, put=filled(-1)).values())
    for index in (-2, 10**6):
        with pytest.raises(ValueError, match=f"(?s)(ind|idx).*{index}"):
            run(name, put=filled(index))


# ---- 9. Far from the origin is normal


@each(taking("points", but=["range_image", "to_cylindrical", "scan_ground"]))  # which measure from the origin
def test_far_from_the_origin_nothing_else_changes(name):
    origin, points = 5 * 2.0**20, POINTS.astype(float)
    far = run(name, points, origin=origin)
    for key, near in run(name, points).items():
        if key != "result.coefficients":  # whose last depends on the origin
            back = np.where(
                abs(far[key]) > origin / 2, (far[key] + origin / 2) % origin - origin / 2, far[key]
            )
            np.testing.assert_allclose(back, near, rtol=0, atol=1e-8)


# ---- 10. Nothing is dropped unasked


@each_with("max_points", "max_voxels", "max_neighbors", "bounds", "width", but=["paddle.hard_voxelize"])
def test_caps_are_off_or_must_be_given_and_drops_are_counted(name):
    for key, parameter in parameters(name).items():
        assert not re.fullmatch("max_.*|bounds|width", key) or parameter.default in (None, parameter.empty)
    result = CASES[name](Scene(np.concatenate([POINTS, POINTS + 0.5, POINTS * np.nan])))()
    if hasattr(result, "dropped"):
        kept = result.counts.sum() if hasattr(result, "counts") else (result.pixels[:, 0] >= 0).sum()
        assert kept + sum(vars(result.dropped).values()) == 3 * COUNT


# ---- 11. Bad arguments raise ValueError or TypeError

JUNK = [
    None, "text", b"", object(), {}, [], [[1, 2], [3]], ["a"], True, -1, 0, 2**31, 2**64, 10**400, -(10**400),
    0.5, 1e300, 1e-300, np.nan, np.inf, 1j, (1, 2), (0, 10**12), (3, 1, 2), (-1, -1, -1), (2**31 - 1,) * 3,
    (np.nan,) * 6, (-(10**400),) * 3 + (10**400,) * 3, np.zeros(()), np.zeros((COUNT, 0)), np.zeros((0, 0)),
    np.ones((COUNT + 1, 2)), np.ones((2,) * 6), np.ones((COUNT, 3), bool), np.ones((COUNT, 3), complex),
    np.full((COUNT, 2), 2**62), np.zeros(COUNT, "M8[s]"), np.full((COUNT, 3), 3e38, np.float32),
    np.full((COUNT, 3), np.nan, np.float32), np.ma.ones((COUNT, 3)),
]  # fmt: skip
GARBLED = r",[.,:;\[]|, (must|is|has|requires) "  # a phrase where a bare name belongs


@each()
def test_any_junk_argument_works_or_is_refused_by_name(name):
    call = CASES[name](Scene(POINTS))
    given = arguments_of(call)
    names, faults = "|".join([*parameters(name), "the result"]), []
    for key, parameter in parameters(name).items():
        for junk in JUNK if not isinstance(parameter.default, bool) else ():  # a flag goes by its truth
            try:
                call.func(**given | {key: junk})
            except (ValueError, TypeError) as error:
                if not re.search(rf"\b({names})\b", str(error)) or re.search(GARBLED, str(error)):
                    faults.append(f"{key}={junk!r:.30}: {error!r:.90}")
            except Exception as error:
                faults.append(f"{key}={junk!r:.30}: {error!r:.90}")
    assert not faults, "\n".join(faults)


# ---- 12. Degenerate clouds stay fast

DEGENERATE = {
    "copies": lambda points: points * 0,
    "line": lambda points: points[:, :1].repeat(4, axis=1),
    "plane": lambda points: points * np.float32([1e3, 1e3, 0, 1]),
    "outlier": lambda points: np.concatenate([points * 50, np.full((1, 4), 1e4, np.float32)]),
}


# Each is one pass over the rows, in which nothing is counted.
NO_VECTORS = {"grid_positions", "pack", "transform", "pillar_features", "pytorch3d.knn_gather"}
counts_work = pytest.mark.skipif(not CHECKED, reason="only the checked mode counts work")


def degenerate(shape, count):
    return DEGENERATE[shape](np.random.default_rng(0).random((count, 4), np.float32))


def vector_accesses(call):
    from pcl_kernels._cpu.runtime.checked import work

    with parallel.on_one_thread(True):
        work.value = 1
        call()
    count, work.value = work.value - 1, 0
    return count


@each(taking("points"))
@pytest.mark.parametrize("shape", DEGENERATE)
def test_degenerate_clouds_give_results_of_linear_size(name, shape):
    points = degenerate(shape, 400_000)
    assert sum(array.nbytes for array in run(name, points).values()) < 100 * len(points)


@counts_work
@each(taking("points", but=FAMILIES["Boxes"]))  # whose loops are scalar, and so are not counted
@pytest.mark.parametrize("shape", DEGENERATE)
def test_degenerate_clouds_take_no_quadratic_work(name, shape):
    """Comparing every pair would take 256 times the work, for sixteen times the points."""
    small, large = (vector_accesses(CASES[name](Scene(degenerate(shape, count)))) for count in (5000, 80_000))
    assert (small > 0) != (name in NO_VECTORS)
    assert large <= 100 * small


@counts_work
def test_quadratic_work_shows():
    clouds = degenerate("line", 2000)[:, :3], degenerate("line", 32_000)[:, :3]
    small, large = (
        vector_accesses(functools.partial(pk.knn, points, 1, method="brute")) for points in clouds
    )
    assert large > 100 * small > 0


# ---- 13. Safe wherever users call it


@each()
def test_results_pickle_and_threads_agree(name):
    call, expected = CASES[name](Scene(POINTS)), run(name)
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda _: call(), range(8)):
            assert_same_arrays(arrays_in(pickle.loads(pickle.dumps(result))), expected)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_every_function_works_in_a_child_forked_after_use():
    program = """
import hashlib, multiprocessing
from pcl_kernels._scene import Scene, lattice_points
from tests.cases import CASES, arrays_in

def digests():
    results = (arrays_in(case(Scene(lattice_points(30_000)))()) for case in CASES.values())
    return [hashlib.sha256(array.tobytes()).hexdigest() for result in results for array in result.values()]

expected = digests()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(digests).get(timeout=600) == expected)
"""
    assert run_python(program) == "True"
