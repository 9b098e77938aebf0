"""Plain references for the preprocessing functions, on one small cloud."""

import numpy as np

import pcl_kernels as pk


@np.errstate(all="ignore")
def squared_distances(points):
    """In the points' precision, and NaN to or from a missing point."""
    xyz = np.where(np.isfinite(points[:, :3]).all(axis=1, keepdims=True), points[:, :3], np.nan)
    gaps = xyz[:, None] - xyz
    return gaps[..., 0] ** 2 + gaps[..., 1] ** 2 + gaps[..., 2] ** 2


def within(points, radius):
    return squared_distances(points) <= points.dtype.type(radius) ** 2


def covariances(points, k, radius=np.inf):
    result = np.full((len(points), 3, 3), np.nan)
    for row, (distances, near) in enumerate(
        zip(squared_distances(points), within(points, radius), strict=True)
    ):
        nearest = np.argsort(distances, kind="stable")[:k]
        if near[nearest].sum() >= 3:
            result[row] = np.cov(
                points[nearest[near[nearest]], :3].T - np.float64(points[row, :3, None]), bias=True
            )
    return result


def statistical_inliers(points, k, std_ratio):
    finite = np.isfinite(points[:, :3]).all(axis=1)
    if not finite.any():
        return finite
    gaps = np.sqrt(np.sort(squared_distances(points[finite]))[:, :k]).mean(axis=1, dtype=float)
    deviation = np.sqrt(((gaps[gaps > 0] - gaps.mean()) ** 2).sum() / max(len(gaps) - 1, 1))
    finite[finite] = gaps <= gaps.mean() + std_ratio * deviation
    return finite


def dbscan(points, radius, min_points):
    near, labels = within(points, radius), np.full(len(points), -1, np.int32)
    core = near.sum(axis=1) >= min_points
    for seed in np.flatnonzero(core):
        cluster, reached = labels.max() + 1, [seed] if labels[seed] < 0 else []
        while len(reached):
            labels[reached] = cluster
            reached = np.flatnonzero(near[reached].any(axis=0) & core & (labels < 0))
    to_cores = np.where(near & core, squared_distances(points), np.nan)
    for row in np.flatnonzero(~core & (near & core).any(axis=1)):
        labels[row] = labels[np.nanargmin(to_cores[row])]
    return labels


def range_image(points, height, width, up, down, clamps=False):
    ranges, indices = np.full((height, width), np.inf, points.dtype), np.full((height, width), -1, np.int32)
    pixels = np.full((len(points), 2), -1, np.int32)
    for row, (x, y, z) in enumerate(points[:, :3].astype(float)):
        distance = points.dtype.type(np.sqrt(x * x + y * y + z * z))
        pitch = np.degrees(np.arctan2(z, np.hypot(x, y)))
        if distance < np.inf and (clamps or (distance > 0 and down <= pitch <= up)):
            pitch = min(pitch, up)
            shares = (up - pitch) / (up - down) * height, (1 - np.arctan2(y, x) / np.pi) / 2 * width
            pixels[row] = pixel = min(int(shares[0]), height - 1), min(int(shares[1]), width - 1)
            if distance < ranges[pixel]:
                ranges[pixel], indices[pixel] = distance, row
    missing = np.count_nonzero(~np.isfinite(points[:, :3]).all(axis=1))
    return ranges, indices, pixels, pk.Dropped(missing, np.count_nonzero(pixels[:, 0] < 0) - missing)
