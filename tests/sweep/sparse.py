"""Kernel maps, the layers that use them, and interpolation."""

import numpy as np

import pcl_kernels as pk
from pcl_kernels.compat import open3d
from tests import naive
from tests.support import assert_close, assert_same, table_of
from tests.sweep.draws import up_to


def _tolerance(draw):
    """For sums of up to a draw's size of inexact terms."""
    return 20 * np.finfo(draw.dtype).eps * np.sqrt(draw.size + 1)


def _with_zeros(rows):
    """So that index -1 gives zeros."""
    return np.vstack([rows, np.zeros(rows.shape[1])])


def _scatter(rows, indices, count):
    total = np.zeros((count + 1, rows.shape[-1]))
    np.add.at(total, indices, rows)
    return total[:-1]


@up_to(4200)
def check_kernel_map(draw):
    dimensions, stride = draw.pick(1, 2, 3, 3, 4), draw.pick(1, 1, 2, 3)
    coords, size = draw.sites(dimensions), draw.pick(1, 2, 3) if dimensions < 4 else draw.pick(1, 2)
    mode = draw.pick("floor", "floor", "reached", "upsample")
    if mode == "upsample":
        size = min(size, 2)
        found = draw.call(pk.upsample_map, coords, size, stride=stride, splits=draw.splits)
    else:
        found = draw.call(pk.kernel_map, coords, size, stride=stride, outputs=mode, splits=draw.splits)
    inputs, outputs = (coords, draw.splits), naive.new_sites(coords, draw.splits, stride, found.offsets, mode)
    assert_same((draw.backend.get(found.out_coords), found.out_splits), outputs)
    if mode == "upsample":
        found, inputs, outputs = found.transposed(), outputs, inputs
    assert_same(table_of(draw.backend, found), naive.neighbor_table(*inputs, *outputs, stride, found.offsets))


def _random_map(draw):
    """A map from a draw's size of rows, or to them, and its table."""
    inputs, outputs = draw.pick(
        (draw.size, draw.size), (draw.size, draw.size // 3), (draw.size // 3, draw.size)
    )
    table = np.full((draw.pick(1, 2, 8, 27) if draw.size < 5000 else 2, outputs), -1)
    for row in table:
        count = int(min(inputs, outputs) * draw.pick(0, 0.1, 0.6, 1))
        row[draw.rng.permutation(outputs)[:count]] = draw.rng.permutation(inputs)[:count]
    rows = [np.arange(outputs)] * len(table)
    return draw.call(pk.KernelMap.from_pairs, list(table), rows, inputs, outputs), table


@up_to(40_000)
def check_sparse_conv(draw):
    (layer, table), channels, width = _random_map(draw), draw.width(), draw.width()
    features, weights = draw.numbers(layer.num_inputs, channels), draw.numbers(len(table), channels, width)
    bias, grad, read = (
        draw.numbers(width),
        draw.numbers(layer.num_outputs, width),
        _with_zeros(features)[table],
    )
    assert_close(
        draw.run(pk.sparse_conv, features, weights, layer, bias=bias), (read @ weights).sum(axis=0) + bias, 0
    )
    found = draw.run(pk.sparse_conv_backward, grad, features, weights, layer)
    assert_close(found.features, _scatter(grad @ weights.swapaxes(1, 2), table, len(features)), 0)
    assert_close(found.weights, read.swapaxes(1, 2) @ grad, 0)
    assert_close(found.bias, grad.sum(axis=0), 0)


@up_to(40_000)
def check_sparse_pool(draw):
    (layer, table), channels, reduce = _random_map(draw), draw.width(), draw.pick("max", "mean", "sum")
    features, grad = draw.numbers(layer.num_inputs, channels), draw.numbers(layer.num_outputs, channels)
    read, present = _with_zeros(features)[table], table[..., None] >= 0
    shares = present / (np.maximum(present.sum(axis=0), 1) if reduce == "mean" else 1)
    if reduce == "max":
        shares = present & (
            np.where(present, read, -np.inf).argmax(axis=0) == np.arange(len(table))[:, None, None]
        )
    close = {"rtol": 0, "atol": 200 * np.finfo(draw.dtype).eps if reduce == "mean" else 0}
    np.testing.assert_allclose(
        draw.run(pk.sparse_pool, features, layer, reduce), (read * shares).sum(axis=0), **close
    )
    found = draw.run(pk.sparse_pool_backward, grad, features, layer, reduce)
    np.testing.assert_allclose(found, _scatter(grad * shares, table, len(features)), **close)


@up_to(40_000)
def check_interpolate(draw):
    count, width, channels = draw.pick(1, draw.size + 1), draw.pick(1, 3, 8, 9), draw.width()
    values, grad = draw.numbers(count, channels), draw.numbers(draw.size, channels)
    indices, weights = draw.indices(count, draw.size, width), draw.numbers(draw.size, width)
    expected = (_with_zeros(values)[indices] * weights[..., None]).sum(axis=1)
    assert_close(draw.run(pk.interpolate, values, indices, weights), expected, 0)
    found = draw.run(pk.interpolate_backward, grad, indices, weights, count)
    assert_close(found, _scatter(grad[:, None] * weights[..., None], indices, count), 0)


def _positions(draw):
    """In quarters of a cell, so that the weights are exact, and some beyond the cells."""
    positions = draw.numbers(draw.size, 3) * 2 + 1
    positions[draw.rng.random(draw.size) < 0.1 * draw.has_holes, 1] = np.nan
    return positions


def _check_devoxelizing(draw, shares, values, forward, backward):
    """``shares`` is the (N, V) matrix of the reference, with NaN for a missing point."""
    grad, close = draw.numbers(draw.size, values.shape[-1]), {"rtol": 0, "atol": _tolerance(draw)}
    rows, missing = values.reshape(-1, values.shape[-1]), np.isnan(shares[:, -1:])
    shares = np.nan_to_num(shares[:, :-1])
    np.testing.assert_allclose(forward(), np.where(missing, np.nan, shares @ rows), **close)
    np.testing.assert_allclose(backward(grad), (shares.T @ grad).reshape(values.shape), **close)


def _shares(draw, positions, rows_of_cells, count):
    """Each position's weight on each row, and a last column that only shows a missing one."""

    def unit(row):
        return None if row is None else np.eye(1, count + 1, row)[0]

    shares = [
        naive.trilinear(lambda cell, rows=rows: unit(rows.get(cell)), position, count + 1)
        for span, rows in zip(draw.spans(), rows_of_cells, strict=True)
        for position in positions[span]
    ]
    return np.reshape(shares, (draw.size, count + 1))


@up_to(1100)
def check_trilinear_devoxelize(draw):
    shape, clouds = draw.pick((1, 1, 1), (3, 3, 3), (2, 4, 3)), len(draw.spans())
    positions, cells, batch = _positions(draw), np.prod(shape), {"splits": draw.splits}
    volume = draw.numbers(*(() if draw.splits is None else (clouds,)), *shape, draw.width())
    rows = [
        {cell: cloud * cells + row for row, cell in enumerate(np.ndindex(shape))} for cloud in range(clouds)
    ]
    shares = _shares(draw, positions.clip(0, np.subtract(shape, 1)), rows, clouds * cells)
    _check_devoxelizing(
        draw,
        shares,
        volume,
        lambda: draw.run(pk.trilinear_devoxelize, volume, positions, **batch),
        lambda grad: draw.run(pk.trilinear_devoxelize_backward, grad, positions, volume.shape, **batch),
    )
    if draw.splits is not None:
        return
    corners = draw.run(pk.trilinear_weights, positions, shape)
    spread = (np.eye(cells + 1)[corners.indices] * corners.weights[..., None]).sum(axis=1)
    np.testing.assert_array_equal(spread, shares)
    if len(set(shape)) == 1:
        out, *saved = draw.run(
            open3d.trilinear_devoxelize, positions.T[None], np.moveaxis(volume, 3, 0)[None], shape[0]
        )
        _check_devoxelizing(
            draw,
            shares,
            volume,
            lambda: out[0].T,
            lambda grad: np.moveaxis(
                draw.run(open3d.trilinear_devoxelize_grad, grad.T[None], *saved, shape[0])[0], 0, 3
            ),
        )


@up_to(1100)
def check_sparse_devoxelize(draw):
    positions, count = _positions(draw), draw.pick(0, 1, 60)
    coords = np.stack(np.unravel_index(draw.rng.permutation(125)[:count], (5, 5, 5)), axis=1) - 1
    features, voxel_splits = draw.numbers(count, draw.width()), draw.matching_splits(count)
    spans = draw.spans([0, count] if voxel_splits is None else voxel_splits)
    rows = [{tuple(coords[row]): row for row in range(count)[span]} for span in spans]
    batch = {"splits": draw.splits, "voxel_splits": voxel_splits}
    _check_devoxelizing(
        draw,
        _shares(draw, positions, rows, count),
        features,
        lambda: draw.run(pk.sparse_devoxelize, features, coords, positions, **batch),
        lambda grad: draw.run(pk.sparse_devoxelize_backward, grad, coords, positions, **batch),
    )
    corners = draw.run(pk.sparse_trilinear_weights, coords, positions, **batch)
    assert_same(
        draw.run(pk.interpolate, features, corners.indices, corners.weights),
        draw.run(pk.sparse_devoxelize, features, coords, positions, **batch),
    )


@up_to(20_000)
def check_unique_and_find_sites(draw):
    coords = draw.sites(draw.pick(1, 2, 3, 4)) // draw.pick(1, 2, 9)
    coords[:1] += draw.pick(0, 0, 2**30)
    rows, site_of_row, site_splits = {}, [], [0]
    for cloud, span in enumerate(draw.spans()):
        site_of_row += [rows.setdefault((cloud, *site), len(rows)) for site in coords[span].tolist()]
        site_splits.append(len(rows))
    _, firsts, counts = np.unique(site_of_row, return_index=True, return_counts=True)
    arrays = (np.int32(array) for array in (coords[firsts], site_of_row, firsts, counts))
    sites = draw.run(pk.unique_sites, coords, splits=draw.splits)
    assert_same(sites, pk.VoxelMap(*arrays, np.int64(site_splits), pk.Dropped()))

    queries = coords + draw.rng.integers(0, 2, (draw.size, 1))
    expected = [
        rows.get((cloud, *site), -1)
        for cloud, span in enumerate(draw.spans())
        for site in queries[span].tolist()
    ]
    found = draw.run(pk.find_sites, sites.coords, queries, splits=sites.splits, query_splits=draw.splits)
    assert_same(found, np.int32(expected))
