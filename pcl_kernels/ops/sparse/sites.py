"""Merge integer sites that repeat, and look sites up."""

import contextlib

import numpy as np

from ... import _checks as checks
from ..._dispatch import backend_for
from ..._types import Array
from ..ragged._groups import Groups
from ..voxels._cells import GridTooLargeError
from ..voxels.maps import Dropped, VoxelMap
from ..voxels.voxelize import as_map, number_voxels
from . import _footprint
from ._tables import index_distinct


def unique_sites(coords: Array, *, splits: Array | None = None) -> VoxelMap:
    """The distinct sites of each cloud, numbered by first appearance: `voxel_map` for integer coordinates.

    ``unique_sites(coords // 2)`` is the map for grid pooling. After two scenes are mixed, ``voxel_reduce``
    merges the features of the sites that they share.

    Parameters
    ----------
    coords : (N, D) integers, D from 1 to 4
    splits : (B + 1,) integers, optional

    Returns
    -------
    VoxelMap
        Whose ``coords`` are (V, D).

    Examples
    --------
    >>> sites = unique_sites([[4, 1], [0, 0], [4, 1]])
    >>> sites.coords.tolist(), sites.point_to_voxel.tolist()
    ([[4, 1], [0, 0]], [0, 1, 0])
    """
    with backend_for(coords=coords) as backend:
        coords = checks.sites(backend, "coords", coords)
        splits = checks.splits("splits", splits, len(coords))
        if coords.shape[1] == 3:
            with contextlib.suppress(GridTooLargeError):  # voxels of size 1 are quicker, but must fit a key
                return as_map(backend, number_voxels(backend, coords.astype(np.float64), 1, None, splits))
        sites, site_splits, table = _footprint.create_sites(
            backend, coords, splits, _footprint.same(coords.shape[1])
        )
        groups = Groups(backend, table.reshape(-1), len(sites))
        arrays = sites, groups.of_row, groups.first_rows, groups.sizes.astype(np.int32)
        sites, site_of_row, first_rows, counts = map(backend.give, arrays)
        return VoxelMap(sites, site_of_row, first_rows, counts, site_splits, Dropped())


def find_sites(
    coords: Array, queries: Array, *, splits: Array | None = None, query_splits: Array | None = None
) -> Array:
    """The row of ``coords`` that equals each query, or -1.

    Parameters
    ----------
    coords : (N, D) integers, D from 1 to 4, distinct within a cloud
    queries : (Q, D) integers, which may repeat
    splits, query_splits : (B + 1,) integers, optional

    Returns
    -------
    (Q,) int32

    Examples
    --------
    >>> find_sites([[4, 1], [0, 0]], [[0, 0], [9, 9], [0, 0]])
    array([ 1, -1,  1], dtype=int32)
    """
    with backend_for(coords=coords, queries=queries) as backend:
        coords = checks.sites(backend, "coords", coords)
        axes, splits = coords.shape[1], checks.splits("splits", splits, len(coords))
        queries = checks.sites(backend, "queries", queries, axes)
        query_splits = checks.matching_splits("query_splits", query_splits, len(queries), splits)
        in_place = np.ones(axes, np.int64), np.zeros((1, axes), np.int64)
        sites = index_distinct(backend, "coords", coords, splits)
        return backend.give(
            backend.kernels.kernel_map_table(sites, queries, query_splits, *in_place).reshape(-1)
        )
