"""A convolution's offsets and stride, and the sites that they reach."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from ... import _checks as checks
from ..._dispatch import Backend, backend_for, to_host
from ..._types import MAX_ROWS, Array, HostArray, Spread, Survey
from ..ragged._reduce import reduce_rows

MAX_OFFSETS = 2**16
MISS_IN_ANOTHER_ORDER = 0.1  # of a grid's size. Less is more likely sites a little past its edge
MAX_STRIDE = 2**15  # so that the remainders along four axes fit in one int64


class Footprint(NamedTuple):
    offsets: HostArray  # (K, D) int64
    stride: HostArray  # (D,) int64
    kernel_size: tuple[int, ...] | None  # None for a caller's own offsets


@functools.lru_cache(64)
def _box(sizes: tuple[int, ...], dilation: tuple[int, ...], padding: tuple[int, ...] | None) -> HostArray:
    if math.prod(sizes) > MAX_OFFSETS:
        raise ValueError(
            f"kernel_size {sizes} has {math.prod(sizes):,} offsets; the limit is {MAX_OFFSETS:,}"
        )
    if padding is None:
        padding = tuple(size % 2 * (size // 2) * step for size, step in zip(sizes, dilation, strict=True))
    return np.ascontiguousarray(np.indices(sizes).reshape(len(sizes), -1).T * dilation - padding)


def check_footprint(
    dimensions: int, kernel_size: Any, stride: Any, dilation: Any, padding: Any, offsets: Any
) -> Footprint:
    """The arguments of those names."""
    stride = np.array(checks.per_axis("stride", stride, dimensions, 1, MAX_STRIDE))
    dilation = checks.per_axis("dilation", dilation, dimensions, 1, MAX_STRIDE)
    if offsets is None:
        sizes = checks.per_axis("kernel_size", kernel_size, dimensions, 1)
        padding = None if padding is None else checks.per_axis("padding", padding, dimensions, -MAX_ROWS)
        return Footprint(_box(sizes, dilation, padding), stride, sizes)
    if padding is not None or max(dilation) > 1:
        raise ValueError(
            "offsets is the whole footprint: apply any dilation and padding to it, and pass neither"
        )
    offsets = checks.sites(backend_for(), "offsets", to_host("offsets", offsets), dimensions)
    if not 1 <= len(offsets) <= MAX_OFFSETS:
        raise ValueError(f"offsets must have from 1 to {MAX_OFFSETS:,} rows, not {len(offsets):,}")
    return Footprint(offsets.astype(np.int64), stride, None)


def _spread(
    modulus: Any, divisor: Any, factor: Any, offsets: HostArray, shape: tuple[int, ...] | None = None
) -> Spread:
    """The rule that takes a site to ``(site + offset) / divisor`` or ``site * factor + offset``."""
    axes = np.empty((5, offsets.shape[1]), np.int64)
    axes[0], axes[1], axes[2] = modulus, divisor, factor
    axes[3], axes[4] = (-MAX_ROWS - 1, MAX_ROWS) if shape is None else (0, np.subtract(shape, 1))
    return _plan_spread(axes.tobytes(), offsets.tobytes(), offsets.shape[1])


@functools.lru_cache(64)
def _plan_spread(axes_bytes: bytes, offsets_bytes: bytes, dimensions: int) -> Spread:
    """Remembered, as a network asks for the same few rules again and again."""
    axes, offsets = (
        np.frombuffer(bytearray(data), np.int64).reshape(-1, dimensions)
        for data in (axes_bytes, offsets_bytes)
    )
    numbers = np.ravel_multi_index(tuple((-offsets % axes[0]).T), tuple(axes[0]))
    order = np.argsort(numbers, kind="stable")
    classes, counts = np.unique(numbers, return_counts=True)
    shifts = -(-offsets[order] // axes[1])
    return Spread(axes, classes, np.concatenate(([0], counts.cumsum())), shifts, order, int(counts.max()))


@functools.cache
def same(dimensions: int) -> Spread:
    """The rule by which each input makes its own site."""
    return _spread(1, 1, 1, np.zeros((1, dimensions), np.int64))


def floors(footprint: Footprint) -> Spread:
    """The rule of ``outputs="floor"``: each input makes the output ``site // stride``."""
    return _spread(1, footprint.stride, 1, 0 * footprint.offsets[:1])


def readers(footprint: Footprint, shape: tuple[int, ...] | None) -> Spread:
    """The rule of ``outputs="reached"``: each input makes every output that reads it, within ``shape``."""
    return _spread(footprint.stride, footprint.stride, 1, -footprint.offsets, shape)


def children(footprint: Footprint) -> Spread:
    """The rule of upsampling: each input makes the outputs ``site * stride + offset``."""
    return _spread(1, 1, footprint.stride, footprint.offsets)


def check_within_grid(backend: Backend, coords: Array, footprint: Footprint, shape: tuple[int, ...]) -> None:
    """Refuse sites that miss the outputs' grid by over its size, or fit it only in another axis order."""
    xp, whole = backend.xp, backend.xp.asarray(np.array([0, len(coords)]))
    extremes = [reduce_rows(backend, coords, None, whole, extreme) for extreme in ("min", "max")]
    low, high = to_host("coords", xp.concatenate(extremes))
    # The inputs' grid may run on for most of a stride past the last site that an output reads.
    first = np.minimum(footprint.offsets.min(axis=0), 0)
    end = footprint.stride * shape + np.maximum(footprint.offsets.max(axis=0), 0)
    miss = np.maximum(first - low, high + 1 - end)
    fits_reordered = (np.sort(high) < np.sort(end)).all()
    wrong = miss > (end - first) * np.where(fits_reordered & (high >= end), MISS_IN_ANOTHER_ORDER, 1)
    if wrong.any():
        axis = wrong.argmax()
        raise ValueError(
            f"coords run from {low[axis]} to {high[axis]} on axis {axis}, but out_shape {shape} reads only "
            f"from {first[axis]} to {end[axis] - 1} there: give both in one axis order, such as x, y, z and "
            "not z, y, x, or crop coords first"
        )


def _check_reach(backend: Backend, coords: Array, spread: Spread) -> None:
    _, divisors, factors, lowest, highest = spread.axes.tolist()
    least, most = spread.shifts.min(0).tolist(), spread.shifts.max(0).tolist()

    def overflows(axis: int, found: Survey) -> bool:
        low, high = (value // divisors[axis] * factors[axis] for value in found[:2])
        return low + least[axis] < lowest[axis] or high + most[axis] > highest[axis]

    whole = backend.kernels.survey(coords.reshape(-1))
    for axis in range(len(factors)):
        if overflows(axis, whole) and overflows(
            axis, backend.kernels.survey(backend.kernels.contiguous(coords[:, axis]))
        ):
            raise ValueError(f"coords reach sites that int32 cannot hold on axis {axis}: move them nearer 0")


def create_sites(
    backend: Backend, coords: Array, splits: HostArray, spread: Spread
) -> tuple[Array, HostArray, Array]:
    """The sites that a rule gives, their splits, and the table of each row's at each offset."""
    if not len(coords):
        return coords.copy(), splits.copy(), backend.xp.empty((len(spread.shifts), 0), np.int32)
    most = len(coords) * spread.most_shifts
    if most > MAX_ROWS:
        raise ValueError(f"coords could reach {most:,} sites; the limit is {MAX_ROWS:,}")
    size = most * (4 * coords.shape[1] + 20) + 4 * len(coords) * len(spread.shifts)
    checks.output_fits(backend, size, "use a smaller kernel, or fewer coords")
    _, _, factors, lowest, _ = spread.axes.tolist()
    if any(lowest) and (max(factors) > 1 or np.count_nonzero(spread.shifts)):
        _check_reach(backend, coords, spread)
    return backend.kernels.create_sites(coords, splits, spread)
