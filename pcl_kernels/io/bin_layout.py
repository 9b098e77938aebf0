"""What a small sample of a headerless file's values says about its layout."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

COUNTS = np.arange(3, 17)
LAGS = np.arange(1, 2 * COUNTS[-1] + 1)  # every count is seen at two multiples or more
IS_MULTIPLE = LAGS % COUNTS[:, None] == 0

# Runs of consecutive values, spread over the file so that a blank or unusual stretch does not decide.
RUNS = 8
RUN_LENGTH = 256
# With fewer distinct values, a pattern may be chance, or a few points repeated in turn.
MIN_DISTINCT = 48
# The standard deviation of the distance between two random ranks, as a share of their range.
RANK_NOISE = 0.24
# In standard errors: the lead that shows there are columns at all, and the lead that makes a count a rival.
CLEAR_LEAD = 2.0
RIVAL_LEAD = 1.2

ROW_PLACES = np.linspace(0, 1, 128, endpoint=False) ** 1.1
# A sampled coordinate takes some 10 binary exponents. Bytes read at the wrong float width put mantissa
# bits in the exponent, so it takes many more, or values that no place has.
MAX_EXPONENTS = 24
ABSURD_EXPONENT = 40  # about 1e12
MARKER_EXPONENT = 128  # the largest float32, with which some writers mark a missing point
MAX_ABSURD_SHARE = 0.1
# Above the half that a flat scan, with z = 0 in four columns, gives.
MAX_EXCESS_ZEROS = 0.6
# The share by which later returns are blank more often than first ones, where they would pass for columns.
MAX_EXCESS_BLANKS = 0.1
# The points of two sensors are spread alike to within this, and further than the components of unit vectors.
MAX_SPREAD_RATIO = 2
UNIT_SPREAD = 2
# In a scan, even and odd steps are the short one equally often. Pairs make this difference nearly 1.
MAX_EXCESS_PAIRS = 0.6
# Above the quarter that a column of colours, packed into floats as PCL does, gives.
MAX_SUBNORMAL_SHARE = 0.45


def likely_column_counts(values: NDArray[Any]) -> list[int]:
    """The column counts that the flat `values` support; none if they show no columns.

    A value is more like others of its own column than like those of another, even when the rows are
    shuffled. So the mean distance between values `lag` apart is lower at every multiple of the true count
    than at any other lag. Distances are taken between ranks, so that NaN and huge timestamps do no harm.
    Two counts can both pass, as 4 and 8 do when a sensor alternates between two banks of lasers.
    """
    runs = _sample_runs(values)
    distinct, ranks = np.unique(runs.ravel(), return_inverse=True)
    if len(distinct) < MIN_DISTINCT:
        return []
    shifted = sliding_window_view(
        ranks.astype(np.int16).reshape(runs.shape), runs.shape[1] - len(LAGS), axis=1
    )
    distances = np.abs(shifted[:, 1:] - shifted[:, :1]).sum(axis=(0, 2), dtype=np.int32)
    standard_error = RANK_NOISE * len(distinct) * np.sqrt(shifted[:, 0].size)
    worst_multiple = np.where(IS_MULTIPLE, distances, 0).max(axis=1)
    best_other = np.where(IS_MULTIPLE, np.inf, distances).min(axis=1)
    lead = (best_other - worst_multiple) / standard_error
    counts = COUNTS[lead > RIVAL_LEAD].tolist() if lead.max() > CLEAR_LEAD else []
    rivals = [part for count in counts for part in _counts_of_several_points(values, count)]
    return sorted({*counts, *rivals, *([6] if counts == [3] and _come_in_pairs(values) else [])})


def _counts_of_several_points(values: NDArray[Any], count: int) -> Iterator[int]:
    """Smaller counts, if a row of `count` could be the returns of one pulse, or points of several sensors."""
    for part in range(3, count // 2 + 1):
        if count % part == 0:
            points = _sample_rows(values, count).reshape(-1, count // part, part)
            blank = ((points[..., :3] == 0) | ~np.isfinite(points[..., :3])).all(axis=2).mean(axis=0)
            if blank.max() - blank.min() > MAX_EXCESS_BLANKS or _are_spread_alike(points):
                yield part


@np.errstate(all="ignore")
def _are_spread_alike(points: NDArray[Any]) -> bool:
    """Whether each column varies as much in every part of a row, and more than normals or colours do."""
    ordered = np.sort(points.astype(np.float64), axis=0)
    spreads = ordered[-1 - len(ordered) // 10] - ordered[len(ordered) // 10]
    are_alike = spreads.max(axis=0) <= MAX_SPREAD_RATIO * spreads.min(axis=0)
    return bool(are_alike.all() and spreads[:, :3].max(axis=1).min() > UNIT_SPREAD)


@np.errstate(all="ignore")
def _come_in_pairs(values: NDArray[Any]) -> bool:
    """Whether every other step between rows of three is the short one, as from a point to where it moves."""
    rows = values[: values.size - values.size % 6].reshape(-1, 3)
    starts = 2 * (ROW_PLACES * (len(rows) // 2 - 2)).astype(np.intp)
    steps = abs(np.diff(rows[starts[:, None] + np.arange(5)], axis=1))
    shortest = ((steps[:, 1:3] < steps[:, :2]) & (steps[:, 1:3] < steps[:, 2:])).mean(axis=0)
    return bool((shortest[1] - shortest[0] > MAX_EXCESS_PAIRS).any())


def looks_like_integers(values: NDArray[Any]) -> bool:
    """Read as floats, small integers are subnormal, and small negative ones are NaNs of many kinds."""
    sample = _sample_rows(values, 1).ravel()
    if values.itemsize == 2:  # whose subnormals are ordinary measurements
        return False
    subnormal = (sample != 0) & (abs(sample) < np.finfo(sample.dtype).smallest_normal)
    nans = sample[np.isnan(sample)].view(f"u{values.itemsize}").tolist()
    count = np.count_nonzero(subnormal) + len(nans) * (len(set(nans)) > 3)
    return bool(count > max(2, MAX_SUBNORMAL_SHARE * np.count_nonzero(sample)))


def coordinates_look_misread(values: NDArray[Any], count: int) -> bool:
    """Whether any of the first three of `count` columns has magnitudes that no coordinate has."""
    sample = _sample_rows(values, count)[:, :3]
    exponents = np.frexp(sample[np.isfinite(sample).all(axis=1)])[1]
    distinct = np.count_nonzero(np.diff(np.sort(exponents, axis=0), axis=0), axis=0) + 1
    absurd = np.count_nonzero((exponents > ABSURD_EXPONENT) & (exponents != MARKER_EXPONENT), axis=0)
    return bool(distinct.max() > MAX_EXPONENTS or absurd.max() > max(1, MAX_ABSURD_SHARE * len(sample)))


def looks_like_round_float64(values: NDArray[Any]) -> bool:
    """Whether every other value is zero, as are the low halves of float64 values that have few digits."""
    pairs = _sample_rows(values, 2)
    low_zeros, high_zeros = np.count_nonzero(pairs == 0, axis=0)
    return bool(low_zeros - high_zeros > MAX_EXCESS_ZEROS * len(pairs))


def _sample_rows(values: NDArray[Any], count: int) -> NDArray[Any]:
    """Rows at uneven places, since a fixed step can fall in with a period of the file."""
    rows = values[: values.size - values.size % count].reshape(-1, count)
    return (
        rows if len(rows) <= len(ROW_PLACES) else rows.take((ROW_PLACES * len(rows)).astype(np.intp), axis=0)
    )


def _sample_runs(values: NDArray[Any]) -> NDArray[Any]:
    if values.size <= RUNS * RUN_LENGTH:
        return values[None]
    return values[: values.size - values.size % RUNS].reshape(RUNS, -1)[:, :RUN_LENGTH]
