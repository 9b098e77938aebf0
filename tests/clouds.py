"""Seeded clouds of the kinds that trouble a search."""

import numpy as np
import pytest


def _uniform(rng, shape):
    return rng.random(shape)


def _lattice(rng, shape):
    """Ties at every distance, and repeated points."""
    return rng.integers(0, 7, shape) / 8


def _copies(rng, shape):
    """A few points, each far more often than fills a leaf."""
    return rng.random((3, shape[1]))[rng.integers(0, 3, shape[0])]


def _line(rng, shape):
    return rng.random((shape[0], 1)) * rng.random(shape[1])


def _nested(rng, shape):
    """Clusters within clusters, each too small for the last one's cells, down to where squares underflow."""
    return rng.random(shape) * 10.0 ** rng.choice([0, -8, -16, -21, -24, -40], (shape[0], 1))


def _outliers(rng, shape):
    """So far apart that float32 distances tie, or overflow."""
    return rng.random(shape) * rng.choice(
        [1, 1e4, 1e9, 3e38, -3e38], (shape[0], 1), p=[0.8, 0.05, 0.05, 0.05, 0.05]
    )


def _holes(rng, shape):
    points = rng.random(shape)
    rows = np.flatnonzero(rng.random(shape[0]) < 0.2)
    points[rows, rng.integers(0, shape[1], len(rows))] = rng.choice([np.nan, np.inf, -np.inf], len(rows))
    points[:1] = np.nan
    return points


def _far_from_the_origin(rng, shape):
    return rng.random(shape) + 5e6


def _gaussian(rng, shape):
    return rng.normal(0, 0.3, shape)


def _clustered(rng, shape):
    """Clusters of very different sizes and widths."""
    count = rng.integers(2, 12)
    members = rng.choice(count, shape[0], p=rng.dirichlet(np.full(count, 0.5)))
    widths = 10 ** rng.uniform(-4, -1, (count, 1))
    return rng.random((count, shape[1]))[members] + rng.normal(size=shape) * widths[members]


def _shrinking(rng, shape):
    """Ever closer to one corner, which makes the deepest trees."""
    corner = rng.choice([-1, 1], shape[1]) if rng.random() < 0.5 else rng.choice([-1, 1])
    return corner * (rng.random(shape) / 2 + 0.5) * 0.5 ** (np.arange(shape[0])[:, None] / rng.uniform(2, 40))


def _scan_like(rng, shape):
    """Part of a spinning sensor's rings, in firing order, over ground and a few walls."""
    turns = rng.random() + np.arange(shape[0]) / rng.uniform(20, 2000)
    walls = np.where(rng.random(16) < 0.4, rng.uniform(0.1, 1, 16), np.inf)[(turns % 1 * 16).astype(int)]
    pitch = 0.05 + 0.02 * np.floor(turns)
    reach = np.minimum(0.05 / pitch, walls) + rng.normal(0, 1e-3, shape[0])
    xyz = reach[:, None] * np.stack([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns), -pitch], axis=1)
    return np.hstack([xyz, rng.random(shape)])[:, : shape[1]]


EVERYDAY_KINDS = [_uniform, _gaussian, _clustered, _shrinking, _scan_like]
KINDS = [_uniform, _lattice, _copies, _line, _nested, _outliers, _holes, _far_from_the_origin]
each_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__[1:])


def make(kind, rng, rows, dimensions=3, dtype=np.float32):
    return kind(rng, (rows, dimensions)).astype(dtype)


def awkward(rng, rows, dimensions=3, dtype=np.float32):
    """Ties, copies and missing rows among ordinary points."""
    kinds = (_uniform, _lattice, _copies, _holes)
    return rng.permutation(np.concatenate([make(kind, rng, rows // 4, dimensions, dtype) for kind in kinds]))


def sites(rng, rows, dimensions=3, lowest=-3):
    """Distinct integer sites, in no order, that fill about a third of a box."""
    shape = (int((3 * rows) ** (1 / dimensions)) + 1,) * dimensions
    return np.stack(np.unravel_index(rng.choice(np.prod(shape), rows, replace=False), shape), axis=1) + lowest
