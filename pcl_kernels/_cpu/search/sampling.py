"""Farthest-point sampling, by the tree.

Each point has its distance to the nearest sample, and each entry of the tree knows its farthest point. A new
sample can change an entry only if it is nearer to the entry's box than that, so the rest are skipped.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from ..._types import LEAF_SIZE, MAX_ROWS, Array, HostArray
from ..runtime.compiler import Compiled, helper, jit
from ..runtime.lanes import count_bits, largest, mask_bits, smallest, store_chosen
from ..runtime.parallel import kernel
from ..runtime.pointers import pointer_into, row_of, widened
from ..runtime.vectors import lane_numbers, load, minimum, select, store
from .curve import is_finite
from .distances import Boxes, Metric, to_boxes, to_points
from .growth import build_tree
from .tree import FANOUT, TreeArrays, View, boxes_from, entry_at, points_from, view_of

TAKEN = -1  # the distance of a sample, and of an unused lane or slot
SLICE_WORK = 2**28  # coordinates that one call of the kernel may have to visit, for Ctrl-C's sake


class State(NamedTuple):
    distances: Any  # (leaves, LEAF_SIZE)
    farthest: Any  # each entry's largest distance
    winners: Any  # and the lowest row that has it
    inner: Any  # for each node, a bit for each entry that is not a leaf


class Request(NamedTuple):
    tree: TreeArrays
    roots: Array
    points: Array
    splits: HostArray
    sample_splits: HostArray
    next_rows: HostArray  # each cloud's next sample, which carries over from one call to the next
    samples: Array


@jit
def _begin(arrays: TreeArrays, state: State) -> None:
    tree = view_of(arrays, len(arrays.coordinates))
    for number in range(len(arrays.entries)):
        entry = entry_at(tree, number)
        state.farthest[number], state.winners[number] = np.inf if entry.size else TAKEN, entry.lowest_row
        state.inner[number // FANOUT] |= (entry.child >= 0) << number % FANOUT
        if entry.child < 0 and entry.size:
            unreached = select(lane_numbers(LEAF_SIZE) < entry.size, tree.leaf_zeros + np.inf, TAKEN)
            store(state.distances, ~entry.child * LEAF_SIZE, unreached)


@helper
def _next_finite(points: Array, first: int, end: int, row: int) -> int:
    while not is_finite(points, row * points.shape[1], (row + 1) * points.shape[1]):
        row = row + 1 if row + 1 < end else first
    return row


@helper
def _farthest_of(distances: Any, rows: Any) -> tuple[float, int]:
    farthest = largest(distances)
    return farthest, smallest(select(distances == farthest, rows, MAX_ROWS))


@helper
def _take(tree: View, metric: Metric, state: State, root: int, point: Boxes, row: int, queues: Array) -> int:
    """Make ``row``, at ``point``, a sample. Returns the row that is then farthest."""
    nodes, leaves = row_of(queues, 0), row_of(queues, 1)  # the entries to update
    node, visited, node_count, leaf_count = root, 0, 0, 0
    while True:
        first = node * FANOUT
        distances = to_boxes(metric, point, boxes_from(tree, first), tree.node_zeros)
        changed = mask_bits(distances < load(state.farthest, first, FANOUT))
        changed |= mask_bits(load(state.winners, first, FANOUT) == row)
        inner = changed & state.inner[node]
        store_chosen(nodes, node_count, lane_numbers(FANOUT) + first, inner)
        store_chosen(leaves, leaf_count, lane_numbers(FANOUT) + first, changed ^ inner)
        node_count, leaf_count = node_count + count_bits(inner), leaf_count + count_bits(changed ^ inner)
        if visited == node_count:
            break
        node, visited = entry_at(tree, widened(nodes[visited])).child, visited + 1

    for index in range(leaf_count):
        number = widened(leaves[index])
        start, _, child, _ = entry_at(tree, number)
        rows = load(tree.rows, start, LEAF_SIZE)
        earlier = load(state.distances, ~child * LEAF_SIZE, LEAF_SIZE)
        distances = minimum(to_points(metric, point, points_from(tree, start), tree.leaf_zeros), earlier)
        distances = select(rows != row, distances, TAKEN)
        store(state.distances, ~child * LEAF_SIZE, distances)
        state.farthest[number], state.winners[number] = _farthest_of(distances, rows)

    while True:  # children before their parents, and the root last
        node_count -= 1
        first = (entry_at(tree, widened(nodes[node_count])).child if node_count >= 0 else root) * FANOUT
        farthest, winner = _farthest_of(
            load(state.farthest, first, FANOUT), load(state.winners, first, FANOUT)
        )
        if node_count < 0:
            return winner
        state.farthest[nodes[node_count]], state.winners[nodes[node_count]] = farthest, winner


@functools.cache
def _sampler(is_3d: bool) -> Compiled:
    @helper
    def sample_cloud(
        cloud: int, request: Request, state: State, turn: int, end_turn: int, queues: Array
    ) -> None:
        points, splits, root = request.points, request.splits, widened(request.roots[cloud])
        metric = Metric(2, 3 if is_3d else points.shape[1], 0.0)
        tree = view_of(request.tree, metric.dimensions)
        pointers = State(
            pointer_into(state.distances, 0),
            pointer_into(state.farthest, 0),
            pointer_into(state.winners, 0),
            pointer_into(state.inner, 0),
        )
        first, end = request.sample_splits[cloud], request.sample_splits[cloud + 1]
        row = _next_finite(points, splits[cloud], splits[cloud + 1], request.next_rows[cloud])
        for index in range(first + turn, min(first + end_turn, end)):
            request.samples[index], point = row, pointer_into(points, row * metric.dimensions)
            row = widened(_take(tree, metric, pointers, root, Boxes(point, point, 1), row, queues))
        request.next_rows[cloud] = row

    def sample(
        start: int, stop: int, clouds: Array, request: Request, state: State, turn: int, end_turn: int
    ) -> None:
        queues = np.empty((2, len(state.farthest) + FANOUT), np.int32)
        for cloud in range(start, stop):
            sample_cloud(clouds[cloud], request, state, turn, end_turn, queues)

    return kernel(sample)


def prepare_sampling(points: Array, splits: HostArray) -> Any:
    return build_tree(points, splits)


def farthest_point_sample(
    tree: Any, points: Array, splits: HostArray, starts: HostArray, sample_splits: HostArray
) -> Array:
    entries, dimensions, real = len(tree.arrays.entries), points.shape[1], points.dtype
    distances = np.empty((len(tree.leaves), LEAF_SIZE), real)
    state = State(
        distances,
        np.empty(entries, real),
        np.empty(entries, np.int32),
        np.zeros(len(tree.arrays.boxes), np.uint8),
    )
    _begin(tree.arrays, state)

    samples = np.empty(sample_splits[-1], np.int32)
    request = Request(tree.arrays, tree.roots, points, splits, sample_splits, starts.copy(), samples)
    wanted, turn = sample_splits[1:] - sample_splits[:-1], 0
    while len(clouds := (wanted > turn).nonzero()[0]):
        # In few dimensions, the n-th sample visits about an n-th of the points.
        turns = max(SLICE_WORK // points.size + 1, min(turn, 2**17) if dimensions <= 3 else 0)
        cost = 300 * min(turns, len(samples) / len(clouds))
        _sampler(dimensions == 3)(len(clouds), clouds, request, state, turn, turn + turns, cost=cost)
        turn += turns
    return samples
