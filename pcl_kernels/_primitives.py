"""The primitives: all that exists once for each backend. The operators are composed from them.

They trust their inputs, which are checked and contiguous. mypy holds both backends, and every caller, to
this.
"""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from ._types import Array, Frame, Grid, HostArray, Lists, Numbering, Search, Spread, Survey


class Tree(Protocol):
    """What a caller may know of a backend's search tree."""

    @property
    def sizes(self) -> HostArray:
        """Each cloud's finite points."""


class Sites(Protocol):
    """What a caller may know of a backend's table of sites."""

    @property
    def repeated(self) -> int:
        """A row that has the site of an earlier one, or -1."""


class Primitives[TreeT: Tree, SitesT: Sites](Protocol):
    """The functions of the modules ``_cpu`` and ``_cuda``."""

    # ---- The device

    def free_memory(self) -> int:
        """The bytes that an output may take: what the machine has free, within a container's limit."""

    def mark_ready(self) -> Any:
        """A mark of the work that has been queued so far."""

    def wait_until_ready(self, mark: Any) -> None:
        """Make whatever is queued next come after that work, even on another stream."""

    # ---- Rows

    def contiguous(self, array: Array) -> Array:
        """``array`` in aligned C order, copied only if it is not already."""

    def cast_floats(self, array: Array, dtype: np.dtype[Any]) -> Array:
        """Floats in another precision, where one that is too large becomes inf."""

    def segment_reduce(
        self,
        values: Array,
        order: Array | None,
        row_splits: Array,
        operation: int,
        weights: Array | None = None,
    ) -> Array:
        """Reduce each segment of ``values[order]``, or of ``values``, to one row; an empty one gives 0.

        ``values`` is float32, float64, int64 or uint64, and a float for a mean, which is summed in float64.
        For a sum of floats, ``weights`` multiply the rows, one for each position.
        """

    def segment_extreme_rows(
        self, values: Array, order: Array | None, row_splits: Array, operation: int
    ) -> Array:
        """The lowest int32 row that has each element of ``segment_reduce``'s MIN or MAX, or else -1."""

    def route_to_winners(self, grad: Array, winners: Array, groups: Array) -> Array:
        """``grad[groups[n]]`` where ``winners[groups[n]] == n``, and 0 elsewhere, for float32 or float64."""

    def segment_mode(self, labels: Array, row_splits: Array) -> Array:
        """Where each segment's first longest run of equal, sorted int64 ``labels`` starts, or -1."""

    def gather_rows(self, values: Array, indices: Array, fill: HostArray) -> Array:
        """``values[indices]`` for int32 ``indices`` of any shape; one out of range gives the row ``fill``."""

    def pad_rows(self, values: Array, row_splits: Array, width: int, fill: HostArray) -> Array:
        """Each segment cut or padded with the row ``fill`` to ``width`` rows: (segments, width, ...)."""

    def segment_ids(self, row_splits: Array, total: int) -> Array:
        """The int32 segment of each of the ``total`` rows."""

    def take_segments(self, values: Array, starts: Array, row_splits: Array, total: int) -> Array:
        """The ``total`` rows whose segment ``s``, under ``row_splits``, is from ``values[starts[s]:]``."""

    def order_by(self, keys: Array, lowest: int) -> Array:
        """The int32 rows by int64 key, and then by row. A key less the lowest and a row fit an int64."""

    def group_rows(self, groups: Array, num_groups: int) -> tuple[Array, Array]:
        """A stable sort of rows by their int32 group: the int32 ``order``, and the groups' ``row_splits``.

        Rows whose group is out of range are left out. ``order`` may run on past ``row_splits[-1]``.
        """

    def survey(self, values: Array) -> Survey:
        """The range and order of a non-empty int32 or int64 vector."""

    # ---- Voxels

    def finite_extent(self, points: Array) -> HostArray:
        """The (2, 3) lowest and highest x, y and z of the finite points; inf and -inf if there are none."""

    def fill_voxels(self, points: Array, numbering: Numbering, max_points: int) -> Array:
        """Each voxel's earliest points, padded with zeros: (V, max_points, F)."""

    def list_members(self, numbering: Numbering) -> tuple[Array, Array]:
        """The rows that the voxels count, voxel after voxel and earliest first, and their ``row_splits``."""

    def number_voxels(
        self, points: Array, grid: Grid, splits: HostArray, max_points: int, max_voxels: int
    ) -> Numbering:
        """Find each cloud's first ``max_voxels`` voxels, and count up to ``max_points`` points in each."""

    def scatter_to_planes(
        self, values: Array, cells: Array, splits: HostArray, size: int, fill: HostArray
    ) -> Array:
        """For each cloud and each channel of (V, C) values, ``size`` cells: ``fill``, but for ``cells``."""

    def pillar_features(self, points: Array, coords: Array, counts: Array, frame: HostArray) -> Array:
        """The public function's result. ``frame`` is the lower corner and voxel size, in float64."""

    def curve_codes(self, coords: Array, swaps: bool, steps: HostArray | None, bits: int) -> Array:
        """The int64 Z-order codes of (N, 3) cells, rewritten by a state machine if there is one.

        ``swaps`` exchanges x and y. An entry of ``steps`` is the next state above CURVE_STEP_BITS of new
        code, and is found by the state above as many bits of the old code.
        """

    def cast_rays(
        self, points: Array, origins: Array, splits: HostArray, frame: HostArray, shape: tuple[int, int, int]
    ) -> Array:
        """A uint8 volume for each cloud, from one origin or one for each point.

        ``frame`` is the lower corner and voxel size. It and the origins have the points' dtype.
        """

    # ---- Boxes, in the tables that ``_types`` describes

    def box_table(self, boxes: Array, margin: float) -> Array:
        """The table of `_types`. A box with a negative size, or a number that is not finite, is missing."""

    def find_boxes(
        self,
        points: Array,
        splits: HostArray,
        table: Array,
        box_splits: HostArray,
        wanted: int,
        row_splits: Array | None,
        total: int,
    ) -> Array:
        """``total`` int32s: each point's first box or -1, its count of boxes, or all of them in turn."""

    def box_iou(
        self, a: Array, splits: HostArray, b: Array, b_splits: HostArray, bev: bool, dtype: np.dtype[Any]
    ) -> Array:
        """The public function's result."""

    def nms(self, table: Array, order: Array, clouds: Array, threshold: float) -> Array:
        """Whether each of the boxes ``order``, best first, is kept. ``clouds`` has each box's cloud."""

    def fit_boxes(self, points: Array, order: Array, row_splits: Array) -> Array:
        """The public function's result, for the rows that ``group_rows`` gives."""

    # ---- Searches

    def knn_by_brute_force(
        self,
        points: Array,
        splits: HostArray,
        queries: Array,
        query_splits: HostArray,
        search: Search,
        k: int,
    ) -> tuple[Array, Array]:
        """What ``knn`` gives for a search with no limit or floor."""

    def edge_lengths(self, points: Array, queries: Array, indices: Array) -> Array:
        """The squared distance of norm 2 for each of (Q, k) indices, and 0 for index -1."""

    def edge_slopes(
        self, grad: Array, points: Array, queries: Array, indices: Array, search: Search
    ) -> Array:
        """``grad`` times the gradient of each distance by its query, (Q, k, D); 0 for index -1."""

    def invert_neighbors(
        self, targets: Array, row_splits: Array, num_targets: int, attributes: Array | None
    ) -> tuple[Array, Array, Array | None]:
        """Sort edges stably by their int32 target, leaving out those whose target is out of range.

        Returns each one's int32 source, which is its segment of ``row_splits``; the targets' row splits; and
        each one's row of ``attributes``. The first and last may run on past the edges that are kept.
        """

    def knn(self, tree: TreeT, queries: TreeT, search: Search, k: int, count: int) -> tuple[Array, Array]:
        """The (count, k) rows and distances of the points nearest each query, padded with -1 and inf."""

    def radius_count(
        self, tree: TreeT, queries: TreeT, search: Search, cap: int, most_pairs: int | None = None
    ) -> Array:
        """The int32 number of points within ``search.limit`` of each query, or ``cap`` if that is less.

        Once the counts add up to more than ``most_pairs``, the rest may be left at 0.
        """

    def radius_search(
        self, tree: TreeT, queries: TreeT, search: Search, row_splits: Array, total: int
    ) -> tuple[Array, Array]:
        """The rows and distances of the points that ``radius_count`` counted, in curve order."""

    def prepare_sampling(self, points: Array, splits: HostArray) -> Any:
        """The tree for ``farthest_point_sample``, or something cheaper that has its ``sizes``."""

    def farthest_point_sample(
        self, tree: TreeT, points: Array, splits: HostArray, starts: HostArray, sample_splits: HostArray
    ) -> Array:
        """The int32 rows of each cloud's samples, of which ``sample_splits`` asks for no more than it has.

        A cloud begins with the first finite row from its row in ``starts`` on, going round at its end.
        """

    def arrange_queries(self, points: Array, splits: HostArray) -> TreeT:
        """As much of a tree as the searches need of their queries."""

    def build_tree(self, points: Array, splits: HostArray) -> TreeT:
        """The tree of a batch of (N, D) points."""

    def split_queries(self, tree: TreeT, k: int) -> Iterator[tuple[TreeT, Array]]:
        """A tree's points as queries, in parts whose ``k`` neighbours each take little memory.

        Each part numbers its queries from 0, and comes with their rows. It lasts until the next is asked for.
        A backend may include missing points, and unused places whose row is -1.
        """

    def prefers_brute_force(self, pairs: int, rows: int, largest_cloud: int, has_tree: bool) -> bool:
        """Whether comparing so many pairs, of so many points and queries in all, is quicker than a tree."""

    def sorted_radius_search(
        self, tree: TreeT, queries: TreeT, search: Search, row_splits: Array, total: int
    ) -> tuple[Array, Array]:
        """``radius_search``, nearest first. Where the counts had a cap, the nearest are the ones kept."""

    # ---- Sparse layers

    def sparse_conv(
        self, features: Array, weights: Array, bias: Array | None, table: Array, plan: Any, kind: str
    ) -> Array:
        """``out[m] = bias + Σ_k features[table[k, m]] @ weights[k]``, where -1 adds nothing.

        The three share a float dtype, which is a ``multiplied_dtype``. None of the sizes is 0. The weights
        may be strided. ``kind`` is the dtype's name, or what it stands for: "bfloat16" for float16, and
        "tf32" for float32, if the backend ``multiplies`` them.
        """

    def sparse_conv_weight_grad(
        self, features: Array, grad: Array, table: Array, plan: Any, kind: str
    ) -> Array:
        """The weights' gradient, ``out[k] = Σ_m outer(features[table[k, m]], grad[m])``."""

    def sparse_conv_bias_grad(self, grad: Array, kind: str) -> Array:
        """The sum of the rows."""

    def multiplies(self, kind: str) -> bool:
        """Whether the convolutions take "bfloat16", or "tf32"."""

    def plan_weight_grad(self, table: Array) -> Any:
        """Whatever ``sparse_conv_weight_grad`` can work out from a table once and for all."""

    def plan_sparse_conv(self, table: Array) -> Any:
        """Whatever ``sparse_conv`` can work out from a table once and for all."""

    def interpolate(self, values: Array, indices: Array, weights: Array) -> Array:
        """``Σ_j weights[n, j] * values[indices[n, j]]``, in order. Index -1 adds only a NaN weight."""

    def trilinear_weights(
        self, positions: Array, shape: tuple[int, ...], clouds: Array | None
    ) -> tuple[Array, Array]:
        """Each position's eight int32 cells, flat over the volumes, and their weights; -1 and NaN if missing.

        Positions are clamped to the volume. With no fraction on an axis, the upper corner repeats the lower.
        """

    def lower_corners(self, positions: Array) -> Array:
        """The (N, 3) int32 cell at or below each position, or some cell if int32 holds none."""

    def sparse_trilinear_weights(self, positions: Array, cells: Array, table: Array) -> tuple[Array, Array]:
        """``trilinear_weights`` for the (8, N) rows of the corners from ``cells`` up, of which some are -1.

        The weights are renormalised. A corner that is absent, or has no weight, gets -1 and 0.
        """

    def kernel_map_table(
        self, sites: SitesT, centres: Array, splits: HostArray, stride: HostArray, offsets: HostArray
    ) -> Array:
        """The (K, M) int32 table of the row at ``centres[m] * stride + offsets[k]`` in its cloud, or -1."""

    def index_sites(self, coords: Array, splits: HostArray) -> SitesT:
        """Prepare (N, D) int32 sites for ``kernel_map_table``."""

    def invert_table(self, table: Array, count: int) -> Array:
        """The (K, count) table of where each row is in ``table[k]``, which names none twice; or -1."""

    def create_sites(
        self, coords: Array, splits: HostArray, spread: Spread
    ) -> tuple[Array, HostArray, Array]:
        """The distinct int32 sites that some ``coords`` give rise to, by first appearance, and their splits.

        Last comes the (K, N) table of the site that each offset of each row gives, or -1.
        """

    def max_pool_backward(self, grad: Array, features: Array, members: Lists, windows: Lists) -> Array:
        """Give each element of ``grad`` to the first member of its window that has the maximum, or a NaN.

        ``members`` lists each window's rows of ``features``, and ``windows`` each row's windows.
        """

    def multiplied_dtype(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        """The dtype in which the convolutions take floats of this one."""

    # ---- Terrain

    def raster_cells(self, points: Array, frame: Frame) -> Array:
        """Each point's int32 cell, counted row by row, or -1 if it is missing or outside."""

    def scatter_extreme_rows(
        self, values: Array, column: int, groups: Array, count: int, finds_maximum: bool
    ) -> Array:
        """Each group's lowest int32 row with the extreme of a float column, or -1. A NaN is in no group."""

    def scatter_extremes(
        self, values: Array, column: int, groups: Array, count: int, finds_maximum: bool
    ) -> Array:
        """Those rows' values, or NaN."""

    def sample_raster(self, values: Array, points: Array, frame: Frame) -> Array:
        """A float64 raster at each point, in the points' dtype: bilinear between centres and out to the
        edges.

        Beside a NaN it is the point's own cell. It is NaN outside, and for a missing point.
        """

    def take_samples(self, points: Array, chosen: Array, frame: Frame, samples: Array) -> None:
        """Set samples, as `_types` lays them out, from the raster of each cell's row, or -1."""

    def coarsen_samples(self, fine: Array, shape: tuple[int, int], coarse: Array) -> None:
        """Fill blank samples of this shape with the centroids of four finer ones."""

    def fit_planes(self, samples: Array, shape: tuple[int, int], coarse: Array) -> Array:
        """Each cell's height, and its rise to the next column and row: (3, *shape), as ``coarse`` is."""

    def erode(self, heights: Array, first: int, stop: int) -> Array:
        """Float32 minima over a cross for each even step from ``first``, and a square for each odd one."""

    def find_pits(self, heights: Array, reach: int, depth: int, peers: int) -> Array:
        """The finite cells that have, within ``reach`` rows and columns, at most ``peers`` cells that are not
        ``depth`` higher, counting themselves, and over twice as many finite ones that are."""

    def polar_columns(self, points: Array) -> Array:
        """Each point's int32 column of the polar grid, or -1 if it is missing or on the axis."""

    def polar_heights(self, points: Array, columns: Array, tilt: HostArray, lines: HostArray) -> Array:
        """Float32 heights above ``tilt @ (x, y) + lines[cell] @ (1, radius)``, or NaN with no column."""

    def any_in_group(self, chosen: Array, groups: Array, count: int) -> Array:
        """For each row, whether one of its group is chosen. Group -1 gives False."""

    # ---- Geometry

    def alignment_sums(self, pairs: tuple[Array, ...], centre: HostArray, method: int, scale: float) -> Array:
        """The ALIGNMENT_SUMS of each run of pairs, for a turn about ``centre`` and then a shift.

        ``pairs`` has four (N, 3) float64 arrays: points, their partners, and the normals of both. A pair with
        a NaN is left out, and the others have Geman and McClure's weights at ``scale``.
        """

    def dbscan_components(self, tree: TreeT, search: Search) -> Array:
        """For each 3D point, the lowest row that steps of up to ``search.limit`` reach; -1 if missing."""

    def in_bounds(self, points: Array, box: HostArray) -> Array:
        """Whether each point has ``box[:3] <= xyz < box[3:]``. The box has the points' dtype."""

    def estimate_normals(
        self,
        points: Array,
        neighbors: Array,
        row_splits: Array,
        rows: Array,
        viewpoint: HostArray,
        eigenvalues: Array,
        normals: Array,
    ) -> None:
        """Fill ``rows`` of two (N, 3) arrays from the covariance of each one's segment of ``neighbors``.

        No segment is empty, and any -1 comes at the end of its own. The eigenvalues descend, and are NaN for
        fewer than three neighbours. The normal is then NaN too, as it is where they all coincide. It faces
        the three float64s of ``viewpoint``, or up if that is empty.
        """

    def count_near_planes(
        self, points: Array, origin: HostArray, planes: HostArray, reach: float
    ) -> HostArray:
        """How many points have ``|(xyz - origin) . plane[:3] + plane[3]| <= reach``, for (H, 4) planes.

        All is in the points' dtype, summed left to right.
        """

    def mark_near_plane(self, points: Array, plane: HostArray, reach: float) -> Array:
        """Which points have ``|xyz . plane[:3] + plane[3]| <= reach``, summed left to right in float64."""

    def transform(self, points: Array, splits: HostArray, matrices: HostArray) -> Array:
        """The rows, with xyz taken through its cloud's (3, 4) matrix: summed left to right in float64."""

    def to_cylindrical(self, points: Array) -> Array:
        """The rows, with the radius and azimuth in place of x and y."""

    def range_image(
        self, points: Array, shape: tuple[int, int], view: HostArray, clamps: bool
    ) -> tuple[Array, Array, Array, HostArray]:
        """A ``RangeImage``'s arrays, and how many points are missing and how many out of view.

        ``view`` is the pitch of its top and of its bottom, in radians.
        """


type Kernels = Primitives[Tree, Sites]  # either backend's, as the operators see them
