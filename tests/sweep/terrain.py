"""Rasters, the ground and registration."""

import numpy as np

import pcl_kernels as pk
from tests.support import assert_same
from tests.sweep.draws import up_to


def _land(draw, side):
    """The draw's cloud, folded into a square."""
    points = draw.cloud(draw.pick(3, 4))
    finite = np.isfinite(points)
    points[finite] = (points[finite].astype(float) % 1 - 0.5) * side
    return points


def _cells(points, raster):
    """Each point's row and column, and whether it has them."""
    with np.errstate(invalid="ignore"):
        column, from_south = np.floor((points[:, :2].astype(float) - raster.bounds[:2]) / raster.cell).T
        places = np.stack([len(raster.values) - 1 - from_south, column], axis=1)
        inside = ((places >= 0) & (places < raster.values.shape)).all(axis=1)
    return np.nan_to_num(places, posinf=0, neginf=0).astype(int), inside & np.isfinite(points[:, 2])


def _as_raster(draw, raster):
    return pk.Raster(draw.backend.get(raster.values), raster.bounds, raster.cell)


@up_to(5000)
def check_rasterize(draw):
    points, cell = _land(draw, draw.pick(1, 9)), draw.pick(0.3, 1, 4)
    reduce, bounds = (
        draw.pick("max", "min", "mean", "sum", "count", "median", 25),
        draw.pick(None, (-1, -2, 2, 0.5)),
    )
    values = draw.pick(None, np.where(draw.rng.random(draw.size) < 0.1, np.nan, draw.numbers(draw.size)))
    raster = _as_raster(
        draw, draw.call(pk.rasterize, points, cell, values=values, reduce=reduce, bounds=bounds)
    )
    places, inside = _cells(points, raster)
    assert bounds or (inside == np.isfinite(points[:, :3]).all(axis=1)).all()
    values, members = points[:, 2] if values is None else values, {}
    for place, value in zip(places[inside].tolist(), values[inside].tolist(), strict=True):
        if value == value:
            members.setdefault(tuple(place), []).append(value)
    expected = np.full(raster.values.shape, 0 if reduce == "count" else np.nan)
    function = {"count": len, 25: lambda found: np.percentile(found, 25)}.get(reduce) or getattr(np, reduce)
    for place, found in members.items():
        expected[place] = function(found)
    tolerance = 0 if reduce in ("min", "max", "count") else 9 * np.finfo(draw.dtype).eps * (1 + draw.size)
    np.testing.assert_allclose(raster.values, expected, rtol=tolerance, atol=tolerance)


def check_sample_raster(draw):
    rows, columns, points = draw.width(), draw.width(), _land(draw, 70)
    x, y = np.meshgrid(np.arange(columns) + 0.5, np.arange(rows)[::-1] + 0.5)

    def saddle(x, y):
        return 3 + (x - 0.5) * (columns > 1) * (1 + (y - 0.5) * (rows > 1))

    raster = pk.Raster(saddle(x, y), (0, 0, columns, rows), 1)
    found = draw.run(pk.Raster(draw.backend.put(raster.values), raster.bounds, 1).sample, points)
    with np.errstate(invalid="ignore"):
        expected = np.where(_cells(points, raster)[1], saddle(*points[:, :2].astype(float).T), np.nan)
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-9)


def check_terrain_model_and_heights(draw):
    points, cell = _land(draw, draw.pick(3, 20)), draw.pick(0.7, 2)
    ground, is_finite = draw.rng.random(draw.size) < 0.5, np.isfinite(points[:, :3]).all(axis=1)
    bounds = draw.pick(None, (-11, -11, 11, 11))
    model = _as_raster(draw, draw.call(pk.terrain_model, points[ground], cell, bounds=bounds))
    assert_same(model.values, pk.terrain_model(points[ground], cell, bounds=bounds).values)
    assert (np.isfinite(model.values) == (ground & is_finite).any()).all()
    points[ground & is_finite, 2] = 7
    expected = np.where(is_finite & (ground & is_finite).any(), points[:, 2] - 7, np.nan)
    np.testing.assert_allclose(
        draw.run(pk.height_above_ground, points, ground, cell=cell), expected, atol=1e-9
    )


def check_terrain_ground(draw):
    points = _land(draw, draw.pick(2, 15))
    options = {"cell": draw.pick(0.5, 1), "max_building": draw.pick(0, 5)}
    assert_same(draw.run(pk.terrain_ground, points, **options), pk.terrain_ground(points, **options))
    is_finite = np.isfinite(points[:, :3]).all(axis=1)
    points[is_finite, 2] = -3
    assert_same(draw.run(pk.terrain_ground, points, **options), is_finite)


def check_scan_ground(draw):
    points = draw.pick(draw.cloud(), _land(draw, 60))
    points[(points >= 5e6) & (points <= 5e6 + 1)] -= 5e6  # map coordinates are refused
    assert_same(draw.run(pk.scan_ground, points, splits=draw.splits), draw.by_cloud(pk.scan_ground, points))
    is_seen = np.isfinite(points := _land(draw, 60))[:, :3].all(axis=1)
    points[is_seen, 2] = -2
    is_seen &= np.square(points[:, :2], dtype=float).sum(axis=1) > 0
    assert_same(draw.run(pk.scan_ground, points, splits=draw.splits), is_seen)


def check_register(draw):
    method = draw.pick("point", "plane", "gicp")
    target = draw.rng.random((draw.size, 3)).astype(draw.dtype)
    source = (target - draw.dtype(1e-4))[::-1].copy()
    source[: draw.size // 9 * draw.has_holes] = np.nan
    found = draw.call(pk.register, source, target, 0.1, method=method)
    assert found.fitness == (draw.size > 0)
    assert found.converged or draw.size < 60
    if found.converged:
        np.testing.assert_allclose(
            draw.backend.get(found.matrix)[:3], np.c_[np.eye(3), [1e-4] * 3], atol=1e-5
        )
