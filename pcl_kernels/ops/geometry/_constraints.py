"""Whether the pairs of a registration fix its pose.

Pairs are four arrays: the source's points, their partners or NaN, and the normals of both.
"""

import numpy as np

from ..._dispatch import Backend, to_host
from ..._types import Array, HostArray
from ..ragged._reduce import take_rows
from ..search._search import Batch, check_search, nearest
from .normals import normals_of

LEAST_HOLD = 2e-3  # the share of the pairs that must resist any motion
# The coarse check keeps a pair in each voxel, of which so many span the overlap's radius. Its normals then
# reach across several of a scan's rings. A cloud that fills too few voxels would have its shape blurred.
VOXELS_IN_RADIUS, COARSE_NEIGHBORS, FEWEST_COARSE, MOST_COARSE = 32, 24, 400, 2048
# A neighbourhood over so many times the median's width may still be one ring, far from the sensor.
WIDEST_NEIGHBORHOOD = 1.5
# A pair fits if its gap is within so many times the median, or this share of the overlap's radius.
GAPS_IN_FIT, CLOSE_FIT = 8, 5e-3


def sample_pairs(backend: Backend, pairs: tuple[Array, ...], count: int) -> HostArray:
    """Up to so many of the whole pairs, shuffled alike each time, on the host: (4, pairs, 3).

    Every nth would fall in step with a scan's beams.
    """
    xp, (_, partners, normals, partner_normals) = backend.xp, pairs
    rows = xp.flatnonzero(xp.isfinite(partners[:, 0] + normals[:, 0] + partner_normals[:, 0]))
    rows = rows[xp.asarray(np.random.default_rng(0).choice(len(rows), min(count, len(rows)), replace=False))]
    return to_host("pairs", xp.stack([take_rows(backend, array, rows) for array in pairs]))


def _principal_levers(arms: HostArray) -> tuple[HostArray, HostArray]:
    """The mean square distance from each principal axis, and those axes."""
    spreads, axes = np.linalg.eigh(arms.T @ arms / len(arms))
    return spreads.sum() - spreads, axes


def _least_hold(points: HostArray, normals: HostArray, other_normals: HostArray) -> float:
    """The share of the points that the freest motion moves off their surface.

    Noise tilts the normals of a bare plane, and so seems to hold it. It does not tilt two estimates alike, so
    each point counts by the product of what its two normals say.
    """
    arms = points - points.mean(axis=0)
    levers, axes = _principal_levers(arms)
    if not levers.min() > 1e-10 * levers.max():
        return 0.0
    other_normals = other_normals * np.sign((normals * other_normals).sum(axis=1, keepdims=True))
    first, second = (
        np.hstack([np.cross(arms, side) @ axes / np.sqrt(levers), side]) for side in (normals, other_normals)
    )
    products = first.T @ second / len(arms)
    return float(np.linalg.eigvalsh(products + products.T)[0] / 2)


def _holds_coarsely(backend: Backend, sample: HostArray, radius: float) -> bool:
    """Whether the pairs that fit still hold the pose, by normals of wide neighbourhoods.

    A normal from a single ring of a scan tells of the ring, and not of the surface. Two scans of a tunnel
    have the same rings, which agree that the sensor stood still.
    """
    cells = ((sample[1] - sample[1, 0]) // (radius / VOXELS_IN_RADIUS)).astype(np.int64)
    firsts = np.unique(cells @ (1, 2**20, 2**40), return_index=True)[1]
    if len(firsts) < FEWEST_COARSE:
        return True
    points, partners, normals, partner_normals = sample[:, np.sort(firsts)[:MOST_COARSE]]
    thinned = Batch(backend.kernels, backend.xp.asarray(partners.copy()), np.array([0, len(partners)]))
    coarse_normals = np.nan_to_num(to_host("normals", normals_of(backend, thinned, COARSE_NEIGHBORS)))
    gaps = abs(((points - partners) * partner_normals).sum(axis=1, keepdims=True))
    fits = gaps <= max(GAPS_IN_FIT * np.median(gaps), CLOSE_FIT * radius)
    _, squares = nearest(backend, thinned, thinned, check_search(2, True), COARSE_NEIGHBORS, "tree")
    widths = np.sqrt(to_host("distances", squares)[:, -1])
    kept = widths <= WIDEST_NEIGHBORHOOD * np.median(widths)
    return _least_hold(points[kept], normals[kept], (coarse_normals * fits)[kept]) > LEAST_HOLD


def fixes_the_pose(backend: Backend, pairs: tuple[Array, ...], has_normals: bool) -> bool:
    """Whether every motion moves enough of the points off the other cloud."""
    sample = sample_pairs(backend, pairs, 4 * MOST_COARSE)
    points, _, normals, partner_normals = sample[:, :MOST_COARSE]
    if not len(points):
        return False
    levers, _ = _principal_levers(points - points.mean(axis=0))
    if not has_normals:
        return bool(levers.min() > 1e-10 * levers.max())
    radius = np.sqrt(levers.sum() / 2)
    return _least_hold(points, normals, partner_normals) > LEAST_HOLD and _holds_coarsely(
        backend, sample, radius
    )
