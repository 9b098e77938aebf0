"""Connected components of the points within a distance of each other."""

import cupy
import numpy as np

from ..._types import LEAF_SIZE, Array, Search
from ..launch import REALS, Source
from ..search.neighbors import packed_search
from ..search.tree import Tree

_components = Source("geometry/dbscan.cu", "search/tree.cuh", "search/shortlist.cuh", "search/walk.cuh")
_join_neighbors = _components.template("join_neighbors", REALS)
_join_flagged = _components.template("join_flagged", REALS)
_name_components = _components.template("name_components", REALS)


def dbscan_components(tree: Tree, search: Search) -> Array:
    dtype, slots = tree.coordinates.dtype, tree.rows.size
    parents, names = cupy.arange(tree.total_rows, dtype=np.int32), cupy.empty(tree.total_rows, np.int32)
    flags = cupy.zeros_like(tree.lowest_rows)
    _join_neighbors[dtype](slots * LEAF_SIZE, tree.struct, packed_search(search), parents, flags)
    _join_flagged[dtype](slots, tree.struct, parents, flags)
    _name_components[dtype](slots, tree.struct, parents, names)
    return names
