"""Normals, filters, clusters, planes and projections."""

import numpy as np

import pcl_kernels as pk
from tests.geometry import naive
from tests.support import assert_same
from tests.sweep.draws import up_to

ALL_PAIRS = 2100  # rows whose every distance a reference can hold


def _measurable(draw, columns=3):
    """Points whose squared distances neither overflow nor underflow."""
    points = draw.cloud(columns)
    points[(abs(points) < 1e-9) | (np.isfinite(points) & (abs(points) > 1e9))] = 0
    return points


@up_to(ALL_PAIRS)
def check_normals(draw):
    points, radius = _measurable(draw, draw.pick(3, 4)), draw.pick(None, draw.radius())
    k = draw.pick(None, draw.width() + 2) if radius is not None else draw.width() + 2
    covariances = draw.by_cloud(naive.covariances, points, k, np.inf if radius is None else radius)
    options = {"radius": radius, "splits": draw.splits}
    normals = draw.run(pk.estimate_normals, points, k, **options).normals
    eigenvalues = draw.run(pk.shape_features, points, k, **options).eigenvalues

    trace = np.trace(covariances, axis1=1, axis2=2)
    defined = trace > 0
    assert_same(np.isfinite(normals).all(axis=1), defined)
    assert_same(np.isnan(eigenvalues).any(axis=1), np.isnan(trace))
    matrices, normals = covariances[defined] / trace[defined, None, None], normals[defined]
    # Sums are taken about the point itself, which may be far from its neighbours' mean for their spread.
    close = {"rtol": 0, "atol": 20 * np.finfo(draw.dtype).eps + draw.size**1.5 * np.finfo(float).eps}
    expected = np.linalg.eigvalsh(matrices)[:, ::-1]
    np.testing.assert_allclose(eigenvalues[defined] / trace[defined, None], expected, **close)
    np.testing.assert_allclose(np.einsum("nij,nj->ni", matrices, normals), expected[:, 2:] * normals, **close)
    np.testing.assert_allclose(np.linalg.norm(normals, axis=1), 1, **close)


@up_to(ALL_PAIRS)
def check_filters(draw):
    points, radius, count = _measurable(draw), draw.radius(), draw.width()
    others = draw.by_cloud(lambda cloud: naive.within(cloud, radius).sum(axis=1), points) - 1
    assert_same(draw.run(pk.radius_inliers, points, radius, count, splits=draw.splits), others >= count)
    expected = draw.by_cloud(naive.statistical_inliers, points, count, 0.9)
    assert_same(draw.run(pk.statistical_inliers, points, count, 0.9, splits=draw.splits), expected)


@up_to(2 * ALL_PAIRS)
def check_dbscan(draw):
    points, radius, count = draw.cloud(), draw.radius(), draw.width()
    expected = draw.by_cloud(naive.dbscan, points, radius, count)
    assert_same(draw.run(pk.dbscan, points, radius, count, splits=draw.splits), expected)


def check_fit_plane(draw):
    points, distance = draw.cloud(draw.pick(3, 4)), draw.radius()
    plane = draw.run(pk.fit_plane, points, distance, iterations=draw.pick(1, 50, 300))
    (a, b, c, d), (x, y, z) = plane.coefficients, points[:, :3].T.astype(float)
    with np.errstate(all="ignore"):
        assert_same(plane.inliers, abs(x * a + y * b + z * c + d) <= distance)
    assert np.isnan(plane.coefficients).all() or abs(a * a + b * b + c * c - 1) < 1e-12

    flat = draw.numbers(draw.size, 3) * draw.dtype([1, 1, 0]) + 2
    flat[: draw.size // 4, 2] += 1 + draw.rng.random(draw.size // 4)
    if draw.size >= 20:
        assert_same(draw.run(pk.fit_plane, flat, 0.01).inliers, flat[:, 2] == 2)


@np.errstate(all="ignore")
def check_in_bounds_and_transform(draw):
    points, matrix = draw.cloud(draw.pick(3, 4, 7)), draw.rng.normal(size=(3, 4))
    inside = ((points[:, :3] >= (0.125, -1, 0)) & (points[:, :3] < (0.5, 1, 0.75))).all(axis=1)
    assert_same(draw.run(pk.in_bounds, points, (0.125, -1, 0, 0.5, 1, 0.75)), inside)
    moved = points.copy()
    moved[:, :3] = sum(points[:, [axis]] * matrix[:, axis] for axis in range(3)) + matrix[:, 3]
    assert_same(draw.run(pk.transform, points, matrix), moved)


@up_to(20_000)
def check_range_image(draw):
    """On directions that are on no pixel's border, where the last bit of an arctangent would decide."""
    points, shape = draw.rng.normal(size=(draw.size, 4)).astype(draw.dtype), (draw.width(), draw.width())
    points[draw.rng.random(draw.size) < 0.1 * draw.has_holes] = draw.pick(0, np.nan)
    outside = draw.pick("drop", "clamp")
    found = draw.call(pk.range_image, points, *shape, fov_up_deg=21, fov_down_deg=-46, outside=outside)
    expected = pk.RangeImage(*naive.range_image(points, *shape, 21, -46, outside == "clamp"))
    assert_same(draw.backend.get(found), expected)
    image, (rows, columns) = draw.numbers(*shape, 2), expected.pixels.T
    assert_same(
        draw.run(found.to_points, image, fill=9), np.where(rows[:, None] < 0, 9, image[rows, columns])
    )


@np.errstate(all="ignore")
def check_to_cylindrical(draw):
    points = draw.cloud(draw.pick(3, 5))
    found, (x, y) = draw.run(pk.to_cylindrical, points), points.T[:2].astype(float)
    assert_same(found[:, 2:], points[:, 2:])
    assert_same(found[:, 0], np.sqrt(x * x + y * y).astype(draw.dtype))
    azimuths = np.where(np.isfinite(x) & np.isfinite(y), np.arctan2(y, x), np.nan).astype(draw.dtype)
    tiny = np.finfo(draw.dtype).smallest_normal
    np.testing.assert_allclose(found[:, 1], azimuths, rtol=4 * np.finfo(draw.dtype).eps, atol=tiny)


def check_a_matrix_for_each_cloud(draw):
    points, spans = draw.numbers(draw.size, draw.pick(3, 4)), draw.spans()
    matrices, expected = draw.numbers(len(spans), 3, 4), points.copy()
    for matrix, span in zip(matrices, spans, strict=True):
        expected[span, :3] = points[span, :3] @ matrix[:, :3].T + matrix[:, 3]
    splits = [0, draw.size] if draw.splits is None else draw.splits
    np.testing.assert_array_equal(
        draw.run(pk.transform, points, matrices, splits=splits), expected, strict=True
    )
