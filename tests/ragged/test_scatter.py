"""Scatter reductions and the gradients of reductions."""

import numpy as np
import pytest

import pcl_kernels as pk
from tests.support import assert_same, each_golden


@each_golden("scatter")
@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
def test_results_match_torch_scatter(backend, golden, reduce):
    values, index, count = golden["src"], golden["index"], int(golden["dim_size"])
    # Upstream's extremes pass over NaN, and take a group of infinities or of the largest float for empty.
    is_odd = pk.scatter_reduce(~(abs(values) < np.finfo(values.dtype).max), index, count, "max")
    is_sound = ~is_odd | (reduce in ("sum", "mean"))
    found = backend.run(pk.scatter_reduce, values, index, count, reduce)
    # Its mean is summed in float32, and ours in float64.
    tolerance = 1e-6 * (reduce == "mean")
    np.testing.assert_allclose(found[is_sound], golden[f"out_{reduce}"][is_sound], rtol=0, atol=tolerance)
    slopes = backend.run(pk.scatter_reduce_backward, golden["grad_out"], values, index, reduce)
    np.testing.assert_array_equal(slopes[is_sound[index]], golden[f"grad_{reduce}"][is_sound[index]])
    if reduce in ("min", "max"):
        rows = backend.run(pk.scatter_reduce, values, index, count, f"arg{reduce}")
        assert (
            np.where(rows < 0, len(values), rows)[is_sound].tolist()
            == golden[f"arg{reduce}"][is_sound].tolist()
        )


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max", "first"])
def test_gradients_agree_with_finite_differences(rng, reduce):
    values, cells = rng.normal(size=(30, 2)), pk.voxel_map(rng.normal(size=(30, 3)), 1, (-1, -1, -1, 1, 1, 1))
    index, count = cells.point_to_voxel, len(cells.counts)
    pairs = [
        (lambda rows: pk.scatter_reduce(rows, index, count + 1, reduce), pk.scatter_reduce_backward, index),
        (lambda rows: pk.voxel_reduce(rows, cells, reduce), pk.voxel_reduce_backward, cells),
        (
            lambda rows: pk.segment_reduce(rows, [0, 0, 9, 30], reduce),
            pk.segment_reduce_backward,
            [0, 0, 9, 30],
        ),
        (lambda rows: pk.gather(rows, index), lambda grad, *_: pk.gather_backward(grad, index, 30), None),
    ]
    for forward, backward, groups in pairs:
        grad = rng.normal(size=forward(values).shape)
        steps = np.eye(values.size).reshape(-1, *values.shape) * 1e-6
        slopes = [np.vdot(grad, forward(values + step) - forward(values - step)) / 2e-6 for step in steps]
        np.testing.assert_allclose(backward(grad, values, groups, reduce).ravel(), slopes, rtol=0, atol=1e-8)


def test_an_ignored_label_does_not_vote(backend):
    labels, index = np.uint8([255, 255, 3, 255, 7]), np.array([0, 0, 0, 1, 3])
    assert_same(
        backend.run(pk.scatter_reduce, labels, index, 4, "mode", ignore=255), np.uint8([3, 255, 0, 7])
    )
    assert_same(
        backend.run(pk.segment_reduce, labels, [0, 3, 4, 4, 5], "mode", ignore=255), np.uint8([3, 255, 0, 7])
    )
    with pytest.raises(ValueError, match="ignore"):
        pk.scatter_reduce(labels, index, 4, "max", ignore=255)


def test_nan_may_be_the_ignored_label(backend):
    labels, index = np.array([np.nan, np.nan, 3, np.nan]), np.array([0, 0, 0, 1])
    found = backend.run(pk.scatter_reduce, labels, index, 2, "mode", ignore=np.nan)
    np.testing.assert_array_equal(found, [3, np.nan])
