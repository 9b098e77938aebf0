"""Moving and reducing rows."""

import numpy as np

import pcl_kernels as pk
from tests import naive
from tests.support import assert_same
from tests.sweep.draws import up_to


def _rows(draw):
    """Of any number of bytes."""
    dtype = draw.pick(np.uint8, np.int16, np.float32, np.float64)
    return draw.rng.integers(0, 100, (draw.size, draw.width())).astype(dtype)


def check_gather(draw):
    values = _rows(draw)
    indices = draw.indices(draw.size, draw.pick(draw.size, 17))
    padded = np.vstack([values, np.full(values.shape[1], 111, values.dtype)])
    assert_same(draw.run(pk.gather, values, indices, fill=111), padded[indices])
    assert_same(draw.run(pk.gather, values[:, :3], indices, fill=111), padded[indices, :3])


@up_to(20_000)
def check_pad_and_pack(draw):
    values, splits, width = _rows(draw), draw.segments(), draw.width()
    lengths, kept = np.diff(splits), [values[span][:width] for span in draw.spans(splits)]
    expected = np.full((len(lengths), width, values.shape[1]), 111, values.dtype)
    for padded, rows in zip(expected, kept, strict=True):
        padded[: len(rows)] = rows
    assert_same(draw.run(pk.pad, values, splits, width=width, fill=111), (expected, lengths))
    lengths_kept = lengths.clip(0, width)
    assert_same(
        draw.run(pk.pack, expected, lengths_kept), (np.concatenate(kept), np.r_[0, lengths_kept.cumsum()])
    )
    assert_same(draw.run(pk.batch_ids, splits), np.arange(len(lengths), dtype=np.int32).repeat(lengths))


@up_to(40_000)
def check_segment_reduce(draw):
    dtype, reduce = (
        draw.pick(draw.dtype, draw.dtype, np.float16, np.int64),
        draw.pick("sum", "mean", "min", "max"),
    )
    values, splits = draw.rng.normal(0, 9, (draw.size, draw.width())).astype(dtype), draw.segments()
    assert_same(
        draw.run(pk.segment_reduce, values, splits, reduce), naive.segment_reduce(values, splits, reduce)
    )


@up_to(9000)
def check_scatter_reduce(draw):
    """With many ties, and some NaN."""
    count, reduce = (
        draw.pick(1, 3, draw.size // 4 + 1),
        draw.pick("sum", "mean", "min", "max", "first", "mode", "argmin", "argmax"),
    )
    values, index = (
        draw.numbers(draw.size, 2 if reduce == "mode" else draw.width()),
        draw.indices(count, draw.size),
    )
    if draw.has_holes and reduce != "mode":
        values[draw.rng.random(values.shape) < 0.05] = draw.pick(np.nan, np.inf)
    groups, splits = [np.flatnonzero(index == group) for group in range(count)], draw.segments()
    segments = [np.arange(span.start, span.stop) for span in draw.spans(splits)]
    assert_same(
        draw.run(pk.scatter_reduce, values, index, count, reduce), naive.reduce_groups(values, groups, reduce)
    )
    assert_same(
        draw.run(pk.segment_reduce, values, splits, reduce), naive.reduce_groups(values, segments, reduce)
    )
    if reduce in ("mode", "argmin", "argmax"):
        return
    for backward, grouping, rows in (
        (pk.scatter_reduce_backward, index, groups),
        (pk.segment_reduce_backward, splits, segments),
    ):
        grad = draw.numbers(len(rows), values.shape[1])
        expected = naive.reduce_groups_backward(grad, values, rows, reduce)
        assert_same(draw.run(backward, grad, values, grouping, reduce), expected)
    assert_same(
        draw.run(pk.gather_backward, values, index, count), naive.reduce_groups(values, groups, "sum")
    )
