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
from .tree import FANOUT, Tree, View, boxes_from, entry_at, points_from, view_of

TAKEN = -1  # the distance of a sample, and of an unused lane or slot
SLICE_WORK = 2**28  # coordinates that one call of the kernel may have to visit, for Ctrl-C's sake


class State(NamedTuple):
    distances: Any  # (leaves, LEAF_SIZE)
    farthest: Any  # each entry's largest distance
    winners: Any  # and the lowest row that has it
    inner: Any  # for each node, a bit for each entry that is not a leaf


@jit
def _begin(coordinates: Array, rows: Array, boxes: Array, entries: Array, state: State) -> None:
    tree = view_of(coordinates, rows, boxes, entries, len(coordinates))
    for number in range(len(entries)):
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
def _take(tree: View, metric: Metric, state: State, root: int, point: Boxes, row: int, queues: Any) -> int:
    """Make ``row``, at ``point``, a sample. Returns the row that is then farthest."""
    nodes, leaves = queues  # the entries to update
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
def _sampler(plain: bool) -> Compiled:
    @helper
    def sample_cloud(cloud: int, arrays: Any, state: State, job: Any, turns: Any, queues: Array) -> None:
        points, splits, roots, sample_splits, upcoming, samples = job
        metric = Metric(2, 3 if plain else points.shape[1], 0.0)
        tree = view_of(*arrays, metric.dimensions)
        lists = row_of(queues, 0), row_of(queues, 1)
        pointers = State(
            pointer_into(state[0], 0),
            pointer_into(state[1], 0),
            pointer_into(state[2], 0),
            pointer_into(state[3], 0),
        )
        first = sample_splits[cloud]
        row = _next_finite(points, splits[cloud], splits[cloud + 1], upcoming[cloud])
        for index in range(first + turns[0], min(first + turns[1], sample_splits[cloud + 1])):
            samples[index], point = row, pointer_into(points, row * metric.dimensions)
            row = widened(
                _take(tree, metric, pointers, widened(roots[cloud]), Boxes(point, point, 1), row, lists)
            )
        upcoming[cloud] = row

    def sample(start: int, stop: int, clouds: Array, arrays: Any, state: State, job: Any, turns: Any) -> None:
        queues = np.empty((2, len(state.farthest) + FANOUT), np.int32)
        for cloud in range(start, stop):
            sample_cloud(clouds[cloud], arrays, state, job, turns, queues)

    return kernel(sample)


def sample_farthest(
    tree: Tree, points: Array, splits: HostArray, starts: HostArray, sample_splits: HostArray
) -> Array:
    """The int32 rows of each cloud's samples, of which ``sample_splits`` asks for no more than it has.

    A cloud begins with the first finite row from its row in ``starts`` on, going round at its end.
    """
    entries, dimensions, real = len(tree.entries), points.shape[1], points.dtype
    distances = np.empty((len(tree.leaves), LEAF_SIZE), real)
    state = State(
        distances, np.empty(entries, real), np.empty(entries, np.int32), np.zeros(len(tree.boxes), np.uint8)
    )
    _begin(*tree[:4], state)

    samples = np.empty(sample_splits[-1], np.int32)
    job = points, splits, tree.roots, sample_splits, starts.copy(), samples
    wanted, turn = sample_splits[1:] - sample_splits[:-1], 0
    while len(clouds := (wanted > turn).nonzero()[0]):
        # In few dimensions, the n-th sample visits about an n-th of the points.
        turns = max(SLICE_WORK // points.size + 1, min(turn, 2**17) if dimensions <= 3 else 0)
        cost = 300 * min(turns, len(samples) / len(clouds))
        _sampler(dimensions == 3)(len(clouds), clouds, tree[:4], state, job, (turn, turn + turns), cost=cost)
        turn += turns
    return samples
