"""The levels of the pyramid of `ops.terrain._surface`."""

import cupy
import numpy as np

from ..._types import SAMPLE_MARGIN, Array, Frame, HostArray
from ..launch import REALS, Source, by_value, struct

_source = Source("terrain/surface.cu", "terrain/frame.cuh", fuses=False)
_take_samples = _source.template("take_samples", REALS)
_coarsen_samples = _source.kernel("coarsen_samples")
_fit_planes = _source.kernel("fit_planes")


def _as_struct(samples: Array) -> HostArray:
    return struct(samples, samples.shape[1] - 3, samples.shape[2] - SAMPLE_MARGIN)


def take_samples(points: Array, chosen: Array, frame: Frame, samples: Array) -> None:
    arguments = points, points.shape[1], chosen, by_value(np.array(frame)), _as_struct(samples)
    _take_samples[points.dtype](chosen.size, *arguments)


def coarsen_samples(fine: Array, shape: tuple[int, int], coarse: Array) -> None:
    _coarsen_samples(shape[0] * shape[1], _as_struct(fine), _as_struct(coarse))


def fit_planes(samples: Array, shape: tuple[int, int], coarse: Array) -> Array:
    planes = cupy.empty((3, *shape))
    _fit_planes(shape[0] * shape[1], _as_struct(samples), coarse, planes)
    return planes
