"""Voxels and grids."""

import numpy as np

import pcl_kernels as pk
from pcl_kernels.compat import paddle, pointcept
from tests import naive
from tests.support import assert_same
from tests.sweep.draws import up_to

BOUNDS = (-0.5, -1, -0.25, 1, 0.75, 0.75)


def _voxel_size(draw):
    return draw.pick(0.5, 0.125, 0.03, (0.01, 0.1, 1), 1e-4)


def _within_reach(draw, columns):
    """Without bounds, a cell has to fit its key."""
    points = draw.cloud(columns)
    points[np.isfinite(points) & (abs(points) > 10)] %= 10
    return points


def check_voxelize(draw):
    points, size = draw.cloud(draw.pick(3, 4, 5, 9)), _voxel_size(draw)
    caps = {"max_points": draw.width(), "max_voxels": draw.pick(None, 1, 40, draw.size // 2 + 1)}
    options = caps | {"splits": draw.splits, "outside": draw.pick("drop", "drop", "clamp")}
    expected = naive.voxelize(points, size, BOUNDS, **options)
    assert_same(draw.run(pk.voxelize, points, size, BOUNDS, **options), expected)
    if draw.splits is None and options["outside"] == "drop" and caps["max_voxels"]:
        sizes = np.broadcast_to(size, 3).tolist()
        *padded, count = draw.run(paddle.hard_voxelize, points, sizes, BOUNDS, *caps.values())
        assert_same(
            tuple(array[: count[0]] for array in padded),
            (expected.points, expected.coords[:, ::-1], expected.counts),
        )
        assert not any(array[count[0] :].any() for array in padded)


def check_voxel_map(draw):
    points, size, bounds = _within_reach(draw, 3), _voxel_size(draw), draw.pick(None, BOUNDS)
    options = {
        "splits": draw.splits,
        "outside": draw.pick("drop", "clamp"),
        "max_voxels": draw.pick(None, None, 40),
    }
    expected = naive.voxel_map(points, size, bounds, **options)
    cells = draw.call(pk.voxel_map, points, size, bounds, **options)
    assert_same(draw.backend.get(cells), expected)
    values = draw.numbers(len(expected.counts), draw.width())
    padded = np.vstack([values, np.full(values.shape[1], 9, draw.dtype)])
    assert_same(draw.run(cells.to_points, values, fill=9), padded[expected.point_to_voxel])

    members, cap = [[] for _ in expected.counts], draw.pick(None, 1, 3)
    for row in np.flatnonzero(expected.point_to_voxel >= 0):
        members[expected.point_to_voxel[row]].append(row)
    rows = np.int32([row for rows in members for row in rows[:cap]])
    assert_same(draw.run(cells.members, cap), (rows, np.cumsum([0, *(len(rows[:cap]) for rows in members)])))
    n = draw.pick(5, draw.rng.integers(-9, 99, len(members)))
    picked = [
        rows[place % len(rows)] for rows, place in zip(members, np.broadcast_to(n, len(members)), strict=True)
    ]
    assert_same(draw.run(cells.pick, n), np.int32(picked))


@up_to(9000)
def check_voxel_reduce(draw):
    points, size = _within_reach(draw, draw.pick(3, 4, 6)), _voxel_size(draw)
    cells = naive.voxel_map(points, size, splits=draw.splits)
    reduce = draw.pick("mean", "first", "lowest", "highest", "nearest")
    found = draw.run(pk.voxel_downsample, points, size, reduce=reduce, splits=draw.splits)
    if reduce in ("mean", "first"):
        expected = naive.voxel_reduce(points, cells, reduce)
    else:
        centres = np.vstack([(cells.coords + 0.5) * size, np.zeros(3)])[cells.point_to_voxel]
        gaps = points[:, :3] - centres
        scores = {"lowest": points[:, 2], "highest": -points[:, 2], "nearest": (gaps * gaps).sum(axis=1)}
        expected = points[naive.voxel_reduce(scores[reduce], cells, "argmin")]
    assert_same(found, pk.Downsampled(expected, cells))

    reduce = draw.pick("mean", "sum", "min", "max", "first", "mode")
    values = draw.rng.normal(0, 3, (draw.size, 1 if reduce == "mode" else draw.width())) + 0.0
    values = values.astype(draw.pick(draw.dtype, np.int32))
    on_device = draw.call(pk.voxel_map, points, size, splits=draw.splits)
    assert_same(
        draw.run(pk.voxel_reduce, values, on_device, reduce), naive.voxel_reduce(values, cells, reduce)
    )
    values, grad, reduce = (
        draw.numbers(draw.size, 2),
        draw.numbers(len(cells.counts), 2),
        draw.pick("mean", "max", "first"),
    )
    assert_same(
        draw.run(pk.voxel_reduce_backward, grad, values, on_device, reduce),
        pk.scatter_reduce_backward(grad, values, cells.point_to_voxel, reduce),
    )


@up_to(20_000)
def check_grid(draw):
    coords, size, lower = draw.sites(3) + 3, 0.25, np.array(BOUNDS[:3])
    centres = (coords + 0.5) * size + lower
    assert_same(draw.run(pk.voxel_centers, coords, size, BOUNDS), centres)
    assert_same(
        draw.run(pk.grid_positions, centres.astype(draw.dtype), size, BOUNDS), coords.astype(draw.dtype)
    )


@up_to(20_000)
def check_dense(draw):
    coords = draw.sites(draw.pick(1, 2, 3, 4))
    coords -= coords.min(axis=0, initial=0)
    values, shape = draw.numbers(draw.size, draw.pick(1, 3, 8)), (coords.max(axis=0, initial=0) + 1).tolist()
    expected = np.full((len(draw.spans()), *shape, values.shape[1]), 9, draw.dtype)
    for volume, span in zip(expected, draw.spans(), strict=True):
        volume[tuple(coords[span].T)] = values[span]
    options = {"splits": draw.splits, "channels_first": draw.chance(0.5)}
    expected = np.moveaxis(expected, -1, 1) if options["channels_first"] else expected
    found = draw.run(pk.to_dense, values, coords, shape, fill=9, **options)
    assert_same(found, expected[0] if draw.splits is None else expected)
    assert_same(draw.run(pk.from_dense, found, coords, **options), values)


@up_to(5000)
def check_pillar_features(draw):
    points = draw.numbers(draw.size, draw.pick(1, 5, 32), draw.pick(3, 4, 9))
    coords, counts = (
        draw.rng.integers(0, 9, (draw.size, 3)),
        draw.rng.integers(0, points.shape[1] + 1, draw.size),
    )
    expected = np.zeros((*points.shape[:2], points.shape[2] + 6), draw.dtype)
    for decorated, pillar, cell, count in zip(expected, points, coords, counts, strict=True):
        xyz, centre = pillar[:count, :3].astype(float), (cell + 0.5) * 0.3 + BOUNDS[:3]
        decorated[:count] = np.hstack([pillar[:count], xyz - xyz.sum(axis=0) / max(count, 1), xyz - centre])
    assert_same(draw.run(pk.pillar_features, points, coords, counts, 0.3, BOUNDS), expected)


@up_to(5000)
def check_curves(draw):
    bits, curve = draw.pick(1, 2, 3, 10, 16, 17, 21), draw.pick("z", "hilbert")
    coords = draw.rng.integers(0, 2 ** draw.pick(bits, min(bits, 4)), (draw.size, 3)).astype(
        draw.pick("i4", "i8")
    )
    codes = np.int64([naive.curve_code(cell, curve, bits) for cell in coords.tolist()])
    assert_same(draw.run(pk.curve_codes, coords, curve, bits=bits), codes)
    order = np.int32(
        np.concatenate([span.start + codes[span].argsort(kind="stable") for span in draw.spans()])
    )
    found = draw.run(pk.curve_order, coords, curve, bits=bits, splits=draw.splits)
    assert_same(found, pk.Ordering(order, np.int32(order.argsort()), codes))
    if bits <= 16:
        assert_same(draw.run(pointcept.encode, coords[:, [1, 0, 2]], None, bits, f"{curve}-trans"), codes)


@up_to(1100)
def check_cast_rays(draw):
    """Rays in general position cross what the reference says. Any others must at least stay in the grid."""
    size, spans = draw.pick(0.5, 0.125, (0.05, 0.25, 1)), draw.spans()
    points = draw.rng.normal(0, draw.pick(0.3, 2), (draw.size, 4)).astype(draw.dtype)
    points[draw.rng.random(draw.size) < 0.1 * draw.has_holes, 1] = np.nan
    origins = draw.rng.normal(0, 1, (draw.pick(1, draw.size), 3)).astype(draw.dtype)
    found = draw.run(pk.cast_rays, points, origins, size, BOUNDS, splits=draw.splits)
    sensors = np.broadcast_to(origins, (draw.size, 3))
    expected = [naive.cast_rays(points[span], sensors[span], size, BOUNDS) for span in spans]
    assert_same(found, expected[0] if draw.splits is None else np.stack(expected))

    points, origins = draw.cloud(), draw.cloud()
    found, cells = (
        draw.run(pk.cast_rays, points, origins, size, BOUNDS),
        pk.voxel_map(points, size, BOUNDS).coords,
    )
    assert_same(found, pk.cast_rays(points, origins, size, BOUNDS))
    assert sorted(np.argwhere(found == 2).tolist()) == sorted(cells.tolist())
