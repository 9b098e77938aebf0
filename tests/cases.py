"""The example call of every array function, and what can be learnt from it."""

import functools
import inspect

import numpy as np

import pcl_kernels as pk
from pcl_kernels._operators import OPERATORS
from pcl_kernels._scene import Scene, lattice_points

COUNT = 90
POINTS = lattice_points(COUNT)
CASES = {name: operator.example for name, operator in OPERATORS.items()}

# These take files or plain numbers, and have tests of their own.
NOT_OF_ARRAYS = {
    "collate",
    "grid_shape",
    "map_tiles",
    "read",
    "read_chunks",
    "sample_scan",
    "sample_tile",
    "voxelize_dataset",
    "write",
}


def arguments_of(call):
    return inspect.signature(call.func).bind(*call.args, **call.keywords).arguments


def arrays_given(call):
    """By parameter. Each of a list's arrays has its place added to the name."""
    found = {}
    for key, value in arguments_of(call).items():
        items = (
            {f"{key}[{n}]": item for n, item in enumerate(value)}
            if isinstance(value, list | tuple)
            else {key: value}
        )
        found |= {label: item for label, item in items.items() if isinstance(item, np.ndarray)}
    return found


def takes_a_batch(name):
    """Whether its example passes the scene's splits or a map, or it has a parameter that says so."""
    splits = [0, COUNT]
    call = CASES[name](Scene(POINTS, splits=splits))
    is_named = any(
        "splits" in key.replace("row_splits", "") for key in inspect.signature(call.func).parameters
    )
    return is_named or any(
        item is splits or isinstance(item, pk.VoxelMap | pk.KernelMap) for item in arguments_of(call).values()
    )


class _SceneWithoutIndices(Scene):
    def rows(self, *shape, below=None):
        return np.full(shape, -1)


@functools.cache
def roles(name):
    """What each array argument is. It is told from how the example makes it, so no name can hide it.

    "points" move with the cloud's origin, "positions" come from the cloud but do not, "indices" may be -1,
    and the rest are "other".
    """
    scenes = Scene(POINTS), Scene(POINTS, origin=1), _SceneWithoutIndices(POINTS[::-1])
    here, moved, another = (arrays_given(CASES[name](scene)) for scene in scenes)

    def role(key, array):
        if array.dtype.kind != "f":
            return "indices" if (another[key] == -1).all() else "other"
        if not np.array_equal(array, moved[key]):
            return "points"
        return "other" if np.array_equal(array, another[key]) else "positions"

    return {key: role(key, array) for key, array in here.items()}


def arrays_in(result, name="result"):
    """Every array of a result, by name."""
    if isinstance(result, pk.KernelMap):
        pairs = [result.pairs(k) for k in range(1 if result.offsets is None else len(result.offsets))]
        return arrays_in(result.out_coords, "out_coords") | arrays_in(tuple(pairs), "pairs")
    if hasattr(result, "shape"):
        return {name: result}
    if isinstance(result, tuple):
        fields = result._asdict() if hasattr(result, "_asdict") else dict(enumerate(result))
    else:
        fields = getattr(result, "__dict__", {})
    return {
        key: array
        for field, value in fields.items()
        for key, array in arrays_in(value, f"{name}.{field}").items()
    }
