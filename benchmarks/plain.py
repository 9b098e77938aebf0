"""Perception operators as plain NumPy and PyTorch: the peers where no package installs."""

from typing import Any

import numpy as np

from pcl_kernels._types import HostArray

_SPREAD = np.array([sum((byte >> bit & 1) << 3 * bit for bit in range(8)) for byte in range(256)])


def z_codes(torch: Any, coords: Any) -> Any:
    """Of 16-bit coordinates, by a table for each byte, as Pointcept does."""
    table, codes = torch.from_numpy(_SPREAD), 0
    for axis in coords.long().T:
        codes = codes << 1 | table[axis & 255] | table[axis >> 8] << 24
    return codes


def hilbert_codes(torch: Any, coords: Any) -> Any:
    """Skilling's construction on whole integers."""
    axes = list(coords.T.contiguous())
    for level in range(15, 0, -1):
        below = (1 << level) - 1
        for axis in range(3):
            is_set = -(axes[axis] >> level & 1)
            swapped = (axes[0] ^ axes[axis]) & below & ~is_set
            axes[axis] = axes[axis] ^ swapped
            axes[0] = axes[0] ^ (swapped | below & is_set)
    codes = z_codes(torch, torch.stack(axes, 1))
    for shift in (1, 2, 4, 8, 16, 32):
        codes ^= codes >> shift
    return codes


def hilbert_codes_by_bits(torch: Any, coords: Any) -> Any:
    """The same on an array of each coordinate's bits, highest first, which is Pointcept's method."""
    bits = (coords[:, :, None] >> torch.arange(15, -1, -1) & 1).bool()
    for level in range(15):
        for axis in range(3):
            is_set, first, own = (
                bits[:, axis, level, None],
                bits[:, 0, level + 1 :],
                bits[:, axis, level + 1 :],
            )
            swapped = (first ^ own) & ~is_set
            own ^= swapped
            first ^= swapped | is_set
    digits = bits.transpose(1, 2).reshape(-1, 48).cumsum(1) & 1
    return (digits << torch.arange(47, -1, -1)).sum(1)


def points_in_boxes(points: HostArray, boxes: HostArray) -> HostArray:
    found, x = np.full(len(points), -1, np.int32), points[:, 0].copy()
    for number, box in reversed(list(enumerate(boxes))):
        near = np.flatnonzero(abs(x - box[0]) <= np.hypot(box[3], box[4]) / 2)
        east, north, up = (points[near, :3] - box[:3].astype(float)).T
        cos, sin = np.cos(float(box[6])), np.sin(float(box[6]))
        inside = (abs(east * cos + north * sin) <= box[3] / 2) & (abs(north * cos - east * sin) <= box[4] / 2)
        found[near[inside & (abs(up) <= box[5] / 2)]] = number
    return found


def pillar_features(torch: Any, points: Any, coords: Any, counts: Any, size: Any, lower: Any) -> Any:
    xyz = points[:, :, :3]
    centres = (coords + 0.5) * torch.tensor(size) + torch.tensor(lower)
    parts = points, xyz - xyz.sum(1, keepdim=True) / counts[:, None, None], xyz - centres[:, None]
    return torch.cat(parts, 2) * (torch.arange(points.shape[1]) < counts[:, None])[..., None]


@np.errstate(divide="ignore", invalid="ignore")
def cast_rays(points: HostArray, size: float, lower: Any, shape: tuple[int, int, int]) -> HostArray:
    """From the origin, which is in the grid. All the rays that are still going take a step together."""
    start, ends = (
        ((rows - np.float32(lower)) / np.float32(size)).astype(float) for rows in (np.zeros(3, "f4"), points)
    )
    volume, strides = np.zeros(shape, np.uint8), np.array([[shape[1] * shape[2]], [shape[2]], [1]])
    lengths, first = (ends - start).T, np.floor(start)[:, None]
    left = abs(np.floor(ends).clip(-1, shape).T - first).astype(np.int32)
    is_outside = (ends < 0).T | (ends >= shape).T
    times = np.where(left, (first + (lengths > 0) - start[:, None]) / lengths, np.inf)
    intervals, steps = abs(1 / lengths), strides * np.sign(lengths).astype(int)
    cells = np.full(len(points), int((first * strides).sum()))
    while len(cells):
        volume.reshape(-1)[cells] = 1
        crossing = 2 - times[::-1].argmin(axis=0), np.arange(len(cells))
        left[crossing] -= 1
        cells = cells + steps[crossing]
        times[crossing] = np.where(left[crossing], times[crossing] + intervals[crossing], np.inf)
        going = np.flatnonzero(left[crossing] >= is_outside[crossing])
        cells, times, left, intervals, steps, is_outside = (
            array.take(going, -1) for array in (cells, times, left, intervals, steps, is_outside)
        )
    volume[tuple(ends[((ends >= 0) & (ends < shape)).all(axis=1)].astype(int).T)] = 2
    return volume
