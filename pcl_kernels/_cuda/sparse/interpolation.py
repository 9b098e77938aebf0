"""Weighted sums of rows, and the corners and weights that make them trilinear."""

import cupy
import numpy as np

from ..._types import Array
from ..launch import REALS, Source

CORNERS = 8
LOAD_BYTES = 16

_source = Source("sparse/interpolation.cu")
_interpolate = _source.template(
    "interpolate", [(real, width) for real in REALS for width in (1, LOAD_BYTES // real.itemsize)]
)
_trilinear_weights = _source.template("trilinear_weights", REALS)
_lower_corners = _source.template("lower_corners", REALS)
_sparse_trilinear_weights = _source.template("sparse_trilinear_weights", REALS)


def interpolate(values: Array, indices: Array, weights: Array) -> Array:
    channels, out = values.shape[1], cupy.empty((len(indices), values.shape[1]), values.dtype)
    is_aligned = (channels * values.itemsize | values.data.ptr) % LOAD_BYTES == 0
    width = LOAD_BYTES // values.itemsize if is_aligned else 1
    _interpolate[values.dtype, width](
        out.size // width, values, channels // width, indices, weights, *indices.shape, out
    )
    return out


def _corners_for(positions: Array) -> tuple[Array, Array]:
    return cupy.empty((len(positions), CORNERS), np.int32), cupy.empty(
        (len(positions), CORNERS), positions.dtype
    )


def trilinear_weights(positions: Array, shape: tuple[int, ...], clouds: Array | None) -> tuple[Array, Array]:
    out = _corners_for(positions)
    _trilinear_weights[positions.dtype](out[0].size, positions, *positions.shape, *shape, clouds, *out)
    return out


def lower_corners(positions: Array) -> Array:
    cells = cupy.empty((len(positions), 3), np.int32)
    _lower_corners[positions.dtype](cells.size, positions, *positions.shape, cells)
    return cells


def sparse_trilinear_weights(positions: Array, cells: Array, table: Array) -> tuple[Array, Array]:
    out = _corners_for(positions)
    _sparse_trilinear_weights[positions.dtype](
        len(positions), positions, *positions.shape, cells, table, *out
    )
    return out
