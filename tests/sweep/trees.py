"""What the searches assume of each backend's tree."""

import numpy as np

from pcl_kernels._cpu.search.tree import FANOUT
from pcl_kernels._dispatch import backend_for
from pcl_kernels._types import LEAF_SIZE, MAX_ROWS
from tests.support import assert_same


def check_tree(draw):
    points = draw.cloud(draw.pick(3, 3, 3, 1, 2, 5, 17))
    splits = np.array([0, draw.size]) if draw.splits is None else draw.splits
    finite = np.isfinite(points).all(axis=1)
    wanted = [np.flatnonzero(finite[span]) + span.start for span in draw.spans()]

    on_device = draw.backend.put(points)
    with backend_for(points=on_device) as backend:
        tree = backend.kernels.build_tree(on_device, splits)
    assert tree.sizes.tolist() == list(map(len, wanted))
    if draw.backend.name == "cpu":
        _check_cpu_tree(tree, points, wanted)
    else:
        _check_cuda_tree(
            type(tree)(*(getattr(field, "get", lambda f=field: f)() for field in tree)), points, wanted
        )


def _assert_bounds(box, own):
    """A box is (D, 2), and exactly as large as its points. Without any, it is turned inside out."""
    assert box[:, 0].tolist() == own.min(axis=0, initial=np.inf).tolist()
    assert box[:, 1].tolist() == own.max(axis=0, initial=-np.inf).tolist()


def _check_cpu_tree(tree, points, wanted):
    arrays = tree.arrays
    leaves, nodes, depth = [], [], 0
    for cloud, rows in enumerate(wanted):
        first, end = tree.splits[cloud : cloud + 2]
        assert_same(np.sort(arrays.rows[first:end]), rows.astype(np.int32))
        assert_same(arrays.coordinates[:, first:end].T, points[arrays.rows[first:end]])
        position, pending = first, [(tree.roots[cloud] * FANOUT + slot, 1) for slot in range(FANOUT)]
        nodes.append(tree.roots[cloud])
        while pending:
            entry, level = pending.pop()
            start, size, child, lowest_row = arrays.entries[entry].tolist()
            box = arrays.boxes[entry // FANOUT, :, :, entry % FANOUT]
            _assert_bounds(box, points[arrays.rows[start : start + size]])
            assert lowest_row == arrays.rows[start : start + size].min(initial=MAX_ROWS)
            assert (child >= 0) == (size > LEAF_SIZE)
            assert start == position
            depth = max(depth, level)
            if child >= 0:
                assert arrays.entries[child * FANOUT : (child + 1) * FANOUT, 1].sum() == size
                assert child > entry // FANOUT
                nodes.append(child)
                pending += [(child * FANOUT + slot, level + 1) for slot in range(FANOUT)]
            elif size:
                assert ~child == len(leaves)
                leaves.append([entry, cloud])
                position += size
        assert position == end
    assert depth <= tree.depth <= 2 * depth
    assert sorted(nodes) == list(range(len(arrays.boxes)))
    assert tree.leaves.tolist() == leaves
    assert sorted(tree.missing) == np.flatnonzero(~np.isfinite(points).all(axis=1)).tolist()


def _check_cuda_tree(tree, points, wanted):
    slots = tree.rows.reshape(-1)
    coordinates = tree.coordinates.swapaxes(1, 2).reshape(len(slots), points.shape[1])
    used = np.zeros(len(slots), bool)
    for cloud, rows in enumerate(wanted):
        first = tree.leaf_splits[cloud] * LEAF_SIZE
        assert_same(np.sort(slots[first : first + len(rows)]), rows.astype(np.int32))
        used[first : first + len(rows)] = True
    assert_same(coordinates[used], points[slots[used]])
    assert np.isnan(coordinates[~used]).all()
    assert sorted(slots[slots >= 0]) == list(range(len(points)))
    assert tree.device_sizes.tolist() == tree.sizes.tolist()

    first_node, span = 0, LEAF_SIZE  # of the level in hand, whose entries each stand for so many slots
    while first_node < len(tree.boxes):
        entries = -(-len(slots) // span)
        for entry in range(entries):
            node, lane, own = (
                first_node + entry // LEAF_SIZE,
                entry % LEAF_SIZE,
                slice(entry * span, (entry + 1) * span),
            )
            box = tree.boxes[node, :, :, lane]
            if used[own].any():
                _assert_bounds(box, coordinates[own][used[own]])
            else:
                assert np.isnan(box).all()
            assert tree.lowest_rows.view(np.uint32)[node, lane] == slots[own].view(np.uint32).min()
        first_node, span = first_node + -(-entries // LEAF_SIZE), span * LEAF_SIZE
    assert span >= len(slots)  # the top level is one node
