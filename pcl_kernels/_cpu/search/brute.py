"""Each query's nearest neighbours, by comparing it with every point.

A tile of queries first gets a lower bound on its distance to each block of eight points, from a loop that
keeps everything in registers. Only the blocks that this cannot rule out are then measured, just as the tree
measures them. For norm 2 in many dimensions the bound comes from dot products, at a third of the arithmetic.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..._types import MAX_ROWS, Array, HostArray, Search
from ..runtime.compiler import Compiled, has_feature, helper, jit
from ..runtime.lanes import mask_bits, without_lowest_bit
from ..runtime.parallel import kernel
from ..runtime.pointers import pointer_into, row_of
from ..runtime.vectors import lane_numbers, load, maximum, minimum, multiply_add, splat, store
from .curve import is_finite
from .distances import Boxes, Metric, add_axis, to_points
from .shortlist import (
    Bound,
    Results,
    Shortlist,
    ShortlistScratch,
    bound_of,
    collect,
    copy_neighbors,
    keep_nearest,
    new_shortlist_scratch,
    pointers_to,
    shortlist_of,
    write_row,
)

BLOCK = 8  # points
TILE_BYTES = 128 if has_feature("avx512f") else 64  # two registers; by four points, that makes eight sums
SCAN_LANES = 32
MIN_PRODUCT_DIMENSIONS = 8
PAIRS_PER_ROW = 64  # a tree pays for itself once each point or query would meet more others than this


class Blocks(NamedTuple):
    """A batch in blocks of rows, each stored by axis. A missing row, or one past its cloud's end, is NaN."""

    coordinates: Array  # (blocks, D, width)
    places: Array  # (blocks, 3): each block's cloud, first row and number of rows
    splits: Array  # of the blocks, by cloud
    most: int  # blocks in a cloud


class Products(NamedTuple):
    """Blocks as the dot products need them, or empty arrays."""

    centred: Array
    squares: Array  # (blocks, width): each row's squared length, less its share of the rounding error


class Request(NamedTuple):
    points: Blocks
    point_products: Products
    queries: Blocks  # whose blocks are the tiles
    query_products: Products
    search: Search
    k: int  # which is no more than there are points
    width: int  # of a row of the results


_NO_PRODUCTS = {
    size: Products(np.empty((0, 0, 0), f"f{size}"), np.empty((0, 0), f"f{size}")) for size in (4, 8)
}


@jit
def _place_blocks(splits: HostArray, width: int, places: Array, block_splits: Array) -> tuple[int, int]:
    block_splits[0] = count = most = 0
    for cloud in range(len(splits) - 1):
        for first in range(splits[cloud], splits[cloud + 1], width):
            places[count, 0] = cloud
            places[count, 1] = first
            places[count, 2] = min(width, splits[cloud + 1] - first)
            count += 1
        block_splits[cloud + 1], most = count, max(most, count - block_splits[cloud])
    return count, most


@kernel
def _fill_blocks(start: int, stop: int, points: Array, places: Array, coordinates: Array) -> None:
    _, dimensions, width = coordinates.shape
    for block in range(start, stop):
        first, size = places[block, 1] * dimensions, places[block, 2]
        source, target = pointer_into(points, first), pointer_into(coordinates, block * dimensions * width)
        for axis in range(dimensions):
            for lane in range(size):
                target[axis * width + lane] = source[lane * dimensions + axis]
        if size == width and is_finite(points, first, first + size * dimensions):
            continue
        for lane in range(width):
            if lane >= size or not is_finite(
                points, first + lane * dimensions, first + (lane + 1) * dimensions
            ):
                for axis in range(dimensions):
                    target[axis * width + lane] = np.nan


def _lay_out(points: Array, splits: HostArray, width: int) -> Blocks:
    places, block_splits = np.empty((len(points) // width + len(splits), 3), np.int64), np.empty_like(splits)
    count, most = _place_blocks(splits, width, places, block_splits)
    coordinates = np.empty((count, points.shape[1], width), points.dtype)
    _fill_blocks(count, points, places, coordinates, cost=width * points.shape[1])
    return Blocks(coordinates, places[:count], block_splits, most)


@jit
def _find_centres(blocks: Blocks, centres: Array) -> None:
    """A point amid each cloud: the mean of each block's first row."""
    for cloud in range(len(centres)):
        for axis in range(centres.shape[1]):
            total, count = 0.0, 0
            for block in range(blocks.splits[cloud], blocks.splits[cloud + 1]):
                value = blocks.coordinates[block, axis, 0]
                total, count = (total + value, count + 1) if value == value else (total, count)
            centres[cloud, axis] = total / max(count, 1)


@kernel
def _centre(start: int, stop: int, blocks: Blocks, centres: Array, factor: float, out: Products) -> None:
    """Prepare for ``|p|² + |q|² - 2 p·q``, shrunk so that it cannot exceed the distance as it is measured.

    Centring, the products and the measurement each err by a few units of the last place for each axis,
    relative to ``|p|² + |q|²``. A row so large that a sum might overflow gets the bound -inf.
    """
    _, dimensions, width = blocks.coordinates.shape
    limits = np.finfo(blocks.coordinates.dtype)
    for block in range(start, stop):
        for lane in range(width):
            square = 0.0
            for axis in range(dimensions):
                value = blocks.coordinates[block, axis, lane] - centres[blocks.places[block, 0], axis]
                out.centred[block, axis, lane], square = value * factor, square + value * value
            out.squares[block, lane] = (
                square * (1 - (3 * dimensions + 16) * np.float64(limits.eps)) - limits.tiny
            )
            if not square < limits.max / 16 and not np.isnan(blocks.coordinates[block, 0, lane]):
                out.centred[block, :, lane], out.squares[block, lane] = 0, -np.inf


@helper
def _product_bounds(
    tile: Any, tile_squares: Any, points: Any, squares: Any, dimensions: int, width: int
) -> Any:
    """The least bound from each query of a tile to four points."""
    first, second = tile_squares + squares[0], tile_squares + squares[1]
    third, fourth = tile_squares + squares[2], tile_squares + squares[3]
    for axis in range(dimensions):
        queries, at = load(tile, axis * width, tile_squares), axis * BLOCK
        first = multiply_add(queries, points[at], first)
        second = multiply_add(queries, points[at + 1], second)
        third = multiply_add(queries, points[at + 2], third)
        fourth = multiply_add(queries, points[at + 3], fourth)
    return first, second, third, fourth


@helper
def _direct_bounds(tile: Any, zero: Any, points: Any, metric: Metric, width: int) -> Any:
    """The distances from each query of a tile to two points."""
    first = second = zero * -1
    for axis in range(metric.dimensions):
        queries = load(tile, axis * width, zero)
        first = add_axis(first, queries - points[axis * BLOCK], metric.norm)
        second = add_axis(second, queries - points[axis * BLOCK + 1], metric.norm)
    return first, second


@helper
def _bound_block(request: Request, tile: int, block: int, metric: Metric, zero: Any) -> Any:
    points, point_products = request.points, request.point_products
    queries, query_products = request.queries, request.query_products
    dimensions, width, least = metric.dimensions, queries.coordinates.shape[2], zero + np.inf
    if len(point_products.squares):
        own = pointer_into(query_products.centred, tile * dimensions * width)
        own_squares = load(query_products.squares, tile * width, zero)
        for lane in range(0, BLOCK, 4):
            four = pointer_into(point_products.centred, block * dimensions * BLOCK + lane)
            squares = pointer_into(point_products.squares, block * BLOCK + lane)
            first, second, third, fourth = _product_bounds(own, own_squares, four, squares, dimensions, width)
            least = minimum(first, minimum(second, minimum(third, minimum(fourth, least))))
        return maximum(least, zero)
    own = pointer_into(queries.coordinates, tile * dimensions * width)
    for lane in range(0, BLOCK, 2):
        two = pointer_into(points.coordinates, block * dimensions * BLOCK + lane)
        first, second = _direct_bounds(own, zero, two, metric, width)
        least = minimum(first, minimum(second, least))
    return least


@helper
def _capacity(k: int) -> int:
    """The candidates to collect before the bound is tightened."""
    return 4 * k + 64


@helper
def _tighten(shortlist: Shortlist, count: int, k: int) -> tuple[int, Bound]:
    """Keep the nearest ``k`` candidates. Returns their number, and what another has to beat."""
    count = keep_nearest(shortlist, count, k)
    copy_neighbors(shortlist.nearest, count, shortlist.found)
    return count, bound_of(shortlist.nearest, k) if count == k else Bound(np.inf, MAX_ROWS)


@helper
def _kth_bound(bounds: Any, blocks: int, k: int, shortlist: Shortlist) -> float:
    count, cut, first = 0, Bound(np.inf, MAX_ROWS), 0
    while first < blocks:
        values = load(bounds, first, SCAN_LANES)
        count = collect(
            shortlist.found, count, values, lane_numbers(SCAN_LANES) + first, mask_bits(values < cut.distance)
        )
        first += SCAN_LANES
        if count > _capacity(k) or first >= blocks:
            count, cut = _tighten(shortlist, count, k)
    return cut.distance


@helper
def _search(
    points: Blocks, cloud: int, point: Boxes, metric: Metric, bounds: Any, k: int, shortlist: Any
) -> int:
    """Measure the ``k`` most promising blocks, and then any other that their points cannot rule out."""
    first_block, blocks = points.splits[cloud], points.splits[cloud + 1] - points.splits[cloud]
    zero, promising = splat(points.coordinates.dtype.type(0), BLOCK), np.inf
    if blocks > 2 * k:
        promising = _kth_bound(bounds, blocks, k, shortlist)
    count, cut = 0, Bound(np.inf, MAX_ROWS)
    for stage in range(2):
        for first in range(0, blocks, SCAN_LANES):
            values = load(bounds, first, SCAN_LANES)
            # Most ties lose, since they come after the rows that are kept: copies of a point cost nothing.
            ties_lose = points.places[first_block + first, 1] > cut.row
            chosen = mask_bits(values > promising if stage else values <= promising)
            chosen &= mask_bits(values < cut.distance if ties_lose else values <= cut.distance)
            while chosen:
                block, chosen = first_block + first + trailing_zeros(chosen), without_lowest_bit(chosen)
                eight = pointer_into(points.coordinates, block * metric.dimensions * BLOCK)
                distances = to_points(metric, point, Boxes(eight, eight, BLOCK), zero)
                rows = lane_numbers(BLOCK) + points.places[block, 1]
                better = (distances < cut.distance) | (distances == cut.distance) & (rows < cut.row)
                count = collect(shortlist.found, count, distances, rows, mask_bits(better))
                if count > _capacity(k):
                    count, cut = _tighten(shortlist, count, k)
        count, cut = _tighten(shortlist, count, k)
    return count


@functools.cache
def _comparer(width: int) -> Compiled:
    @helper
    def compare_tile(
        tile: int, request: Request, results: Results, bounds: Array, lists: ShortlistScratch
    ) -> None:
        points, queries, search, k = request.points, request.queries, request.search, request.k
        cloud, first_row = queries.places[tile, 0], queries.places[tile, 1]
        first_block, blocks = points.splits[cloud], points.splits[cloud + 1] - points.splits[cloud]
        metric, shortlist = Metric(search.norm, queries.coordinates.shape[1], 0.0), shortlist_of(lists)
        zero, lanes = splat(bounds.dtype.type(0), width), queries.places[tile, 2]
        for block in range(blocks):
            store(
                bounds,
                width * bounds.shape[1],
                _bound_block(request, tile, first_block + block, metric, zero) if blocks > 2 * k else zero,
            )
            for lane in range(lanes):
                bounds[lane, block] = bounds[width, lane]
        out = pointers_to(results)
        for lane in range(lanes):
            own = pointer_into(queries.coordinates, tile * metric.dimensions * width + lane)
            own_bounds = row_of(bounds, lane)
            store(own_bounds, blocks, splat(bounds.dtype.type(np.nan), SCAN_LANES))
            count = (
                0
                if np.isnan(own[0])
                else _search(points, cloud, Boxes(own, own, width), metric, own_bounds, k, shortlist)
            )
            first = (first_row + lane) * request.width
            write_row(shortlist.nearest, count, search.take_root, out, first, first + request.width)

    def compare(start: int, stop: int, request: Request, results: Results) -> None:
        # A row for each query, and a last one for a vector. A row is padded for a scan to overrun it, and
        # its length is no power of two, which would put every row in the same sets of the cache.
        length = (request.points.most // SCAN_LANES + 2) * SCAN_LANES + SCAN_LANES // 2
        bounds = np.empty((width + 1, length), results.distances.dtype)
        lists = new_shortlist_scratch(bounds, _capacity(request.k) + SCAN_LANES)
        for tile in range(start, stop):
            compare_tile(tile, request, results, bounds, lists)

    return kernel(compare)


def _prepare_products(blocks: Blocks, centres: Array, factor: float) -> Products:
    count, dimensions, width = blocks.coordinates.shape
    products = Products(np.empty_like(blocks.coordinates), np.empty((count, width), blocks.coordinates.dtype))
    _centre(count, blocks, centres, factor, products, cost=dimensions * width)
    return products


def knn_by_brute_force(
    points: Array, splits: HostArray, queries: Array, query_splits: HostArray, search: Search, k: int
) -> tuple[Array, Array]:
    width, dimensions = TILE_BYTES // points.itemsize, points.shape[1]
    blocks, tiles = _lay_out(points, splits, BLOCK), _lay_out(queries, query_splits, width)
    if search.norm == 2 and dimensions >= MIN_PRODUCT_DIMENSIONS:
        centres = np.empty((len(splits) - 1, dimensions))
        _find_centres(blocks, centres)
        of_points, of_queries = (
            _prepare_products(blocks, centres, 1.0),
            _prepare_products(tiles, centres, -2.0),
        )
    else:
        of_points = of_queries = _NO_PRODUCTS[points.itemsize]

    indices, distances = np.empty((len(queries), k), np.int32), np.empty((len(queries), k), points.dtype)
    request = Request(blocks, of_points, tiles, of_queries, search, min(k, blocks.most * BLOCK + 1), k)
    cost = width * (blocks.most * dimensions / 4 + 100 + 8 * k)
    _comparer(width)(len(tiles.places), request, Results(distances, indices), cost=cost, worst_cost=8 * cost)
    return indices, distances


def prefers_brute_force(pairs: int, rows: int, largest_cloud: int, has_tree: bool) -> bool:
    return not has_tree and pairs <= PAIRS_PER_ROW * rows
