"""Preprocessing beside Open3D, which is given its own cloud type, converted beforehand."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import pcl_kernels as pk

from .clouds import Clouds, aerial, indoor, label
from .harness import Call, Job, Peer

BOUNDS = (-40, -40, -1e9, 40, 40, 1e9)
AGREEMENT = 0.999  # Open3D works in float64, so it ranks a few neighbours of float32 points otherwise


def _as_open3d(points: Any) -> Any:
    import open3d

    return open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points[:, :3].astype(float)))


def _open3d(call: Call, check: Callable[[Any, Any], None], convert: Call = _as_open3d) -> list[Peer]:
    return [Peer("Open3D", lambda: call, check, convert)]


def _normals(cloud: Any) -> Any:
    import open3d

    cloud.normals = open3d.utility.Vector3dVector()  # or it would also turn them to match the last
    cloud.estimate_normals(open3d.geometry.KDTreeSearchParamKNN(30))
    return np.asarray(cloud.normals)


def _same_normals(ours: pk.Normals, theirs: Any) -> None:
    assert np.mean(abs((ours.normals * theirs).sum(axis=1)) > 0.9999) >= AGREEMENT


def _same_mask(ours: Any, theirs: Any) -> None:
    assert np.mean(ours == np.isin(np.arange(len(ours)), theirs)) >= AGREEMENT


def _same_clusters(ours: Any, theirs: Any) -> None:
    assert np.mean((ours < 0) == (np.asarray(theirs) < 0)) >= AGREEMENT
    assert abs(ours.max() - max(theirs)) <= 1


def assert_as_good_a_plane(points: Any, distance: float, ours: pk.Plane, plane: Any, inliers: Any) -> None:
    """Ours has as many inliers, or keeps to a surface that theirs has left for the clutter on it.

    On a thinned or simulated cloud, chance can give either side a few more.
    """

    def on_surface(coefficients: Any) -> Any:
        return np.count_nonzero(abs(points[:, :3] @ coefficients[:3] + coefficients[3]) <= distance / 4)

    count = ours.inliers.sum()
    as_many = count >= len(inliers) - (0 if count > 50_000 else 3 * count**0.5)
    assert as_many or on_surface(ours.coefficients) > on_surface(plane), (count, len(inliers))


def our_pipeline(points: Any) -> tuple[Any, ...]:
    """What the first notebook does, without its pictures."""
    points = points[pk.in_bounds(points, BOUNDS)]
    points = points[pk.statistical_inliers(points, 20, 2.0)]
    objects = points[~pk.fit_plane(points, 0.15).inliers]
    return len(points), pk.estimate_normals(objects, viewpoint=(0, 0, 0)), pk.dbscan(objects, 0.5, 10)


def _open3d_pipeline(cloud: Any) -> tuple[Any, ...]:
    import open3d

    cloud = cloud.crop(open3d.geometry.AxisAlignedBoundingBox(BOUNDS[:3], BOUNDS[3:]))
    cloud, _ = cloud.remove_statistical_outlier(20, 2.0)
    objects = cloud.select_by_index(cloud.segment_plane(0.15, 3, 1000)[1], invert=True)
    objects.estimate_normals(open3d.geometry.KDTreeSearchParamKNN(30))
    objects.orient_normals_towards_camera_location()
    return len(cloud.points), np.asarray(objects.normals), np.asarray(objects.cluster_dbscan(0.5, 10))


def _same_stages(ours: tuple[Any, ...], theirs: tuple[Any, ...]) -> None:
    assert abs(ours[0] - theirs[0]) <= (1 - AGREEMENT) * ours[0]
    assert abs(len(ours[2]) - len(theirs[2])) <= 0.1 * ours[0]  # each side finds a plane of its own


def _core_jobs(
    name: str, inputs: Callable[[], Sequence[Any]], radius: float, headline: bool
) -> Iterator[Job]:
    def job(what: str, ours: Call, theirs: Call, check: Callable[[Any, Any], None], *targets: float) -> Job:
        return Job(f"{what}, {name}", inputs, ours, _open3d(theirs, check), *(targets if headline else ()))

    yield job("estimate_normals k=30", pk.estimate_normals, _normals, _same_normals, 6, 10)
    yield job(
        "statistical_inliers k=20",
        pk.statistical_inliers,
        lambda cloud: cloud.remove_statistical_outlier(20, 2.0)[1],
        _same_mask,
        6,
        10,
    )
    yield job(
        f"radius_inliers {radius} m",
        lambda points: pk.radius_inliers(points, radius, 5),
        lambda cloud: cloud.remove_radius_outlier(5, radius)[1],
        _same_mask,
    )
    yield job(
        f"dbscan {radius} m, 10",
        lambda points: pk.dbscan(points, radius, 10),
        lambda cloud: cloud.cluster_dbscan(radius, 10),
        _same_clusters,
        18,
        40,
    )
    yield job(
        "fit_plane, 1,000 trials",
        lambda points: (points, radius / 3, pk.fit_plane(points, radius / 3)),
        lambda cloud: cloud.segment_plane(radius / 3, 3, 1000),
        lambda ours, theirs: assert_as_good_a_plane(*ours, *theirs),
        18,
        40,
    )


def _numpy_jobs(clouds: Clouds) -> Iterator[Job]:
    pose = np.array([[0.6, -0.8, 0, 5], [0.8, 0.6, 0, 1], [0, 0, 1, 2]], np.float32)

    def moved(scan: Any) -> Any:
        out = scan.copy()
        out[:, :3] = scan[:, :3] @ pose[:, :3].T + pose[:, 3]
        return out

    def inside(scan: Any) -> Any:
        tests = [(scan[:, axis] >= BOUNDS[axis]) & (scan[:, axis] < BOUNDS[axis + 3]) for axis in range(3)]
        return tests[0] & tests[1] & tests[2]

    def projected(scan: Any) -> Any:
        x, y, z = scan[:, :3].T
        ranges = np.sqrt(x * x + y * y + z * z)
        rows = (3 - np.degrees(np.arcsin(z / ranges))) / 28 * 64
        columns = (1 - np.arctan2(y, x) / np.pi) * 1024
        order = np.argsort(-ranges)
        order = order[(rows[order] >= 0) & (rows[order] < 64)]
        indices = np.full((64, 2048), -1, np.int32)
        indices[rows[order].astype(int), np.minimum(columns[order].astype(int), 2047)] = order
        return indices

    def same_pixels(ours: pk.RangeImage, theirs: Any) -> None:
        assert np.mean(ours.indices == theirs) >= AGREEMENT

    close = functools.partial(np.testing.assert_allclose, atol=1e-4)
    image = functools.partial(pk.range_image, height=64, width=2048, fov_up_deg=3, fov_down_deg=-25)
    rows: list[tuple[str, Call, Call, Any]] = [
        ("transform", lambda scan: pk.transform(scan, pose), moved, close),
        ("in_bounds", lambda scan: pk.in_bounds(scan, BOUNDS), inside, np.testing.assert_array_equal),
        ("range_image", image, projected, same_pixels),
    ]
    for name, ours, theirs, check in rows:
        yield Job(f"{name}, scan", lambda: clouds.scans, ours, [Peer("NumPy", lambda f=theirs: f, check)])  # type: ignore[misc]


def jobs(clouds: Clouds) -> Iterator[Job]:
    yield from _core_jobs("scan", clouds.xyz, 0.3, True)
    yield Job(
        "preprocessing pipeline, scan",
        lambda: clouds.scans,
        our_pipeline,
        _open3d(_open3d_pipeline, _same_stages),
        3,
        5,
    )
    yield from _numpy_jobs(clouds)
    for rows, radius in ((1_000, 1.5), (1_000_000, 0.12)):
        yield from _core_jobs(label(rows), functools.partial(clouds.xyz, rows), radius, False)
    batches = [np.concatenate((clouds.xyz(1024) * 2)[first : first + 32]) for first in (0, 7)]
    yield Job(
        "estimate_normals k=30, 32 clouds of 1,024",
        lambda: batches,
        lambda batch: pk.estimate_normals(batch, splits=np.arange(33) * 1024),
        _open3d(
            lambda parts: np.concatenate(list(map(_normals, parts))),
            _same_normals,
            lambda batch: list(map(_as_open3d, np.split(batch, 32))),
        ),
    )
    yield from _core_jobs("indoor", indoor, 0.045, False)
    # Open3D's normals are wrong at UTM coordinates, so both sides get these clouds centred.
    yield from _core_jobs("aerial", lambda: [cloud - cloud.mean(axis=0) for cloud in aerial()], 1.5, False)
