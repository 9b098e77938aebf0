"""The neighbour tables behind a kernel map."""

from typing import Any

import numpy as np

from ... import _checks as checks
from ..._dispatch import Backend, to_host
from ..._types import MAX_ROWS, Array, HostArray, Lists
from .._cache import Cache


def index_distinct(backend: Backend, name: str, coords: Array, splits: HostArray) -> Any:
    """Sites that are ready for look-ups, or an error if a cloud has one twice."""
    sites = backend.kernels.index_sites(coords, splits)
    if sites.repeated >= 0:
        site = tuple(to_host(name, coords[sites.repeated]).tolist())
        hint = "if it holds several clouds, pass their splits; otherwise " if len(splits) == 2 else ""
        raise ValueError(
            f"{name} has the site {site} more than once in a cloud: {hint}merge repeats with unique_sites"
        )
    return sites


def check_table_fits(backend: Backend, offsets: int, rows: int) -> None:
    """Refuse a table that there is no room for."""
    checks.output_fits(backend, 4 * offsets * rows, "use a smaller kernel, or fewer sites")


class Links:
    """The pairs of a map as each of its two sides, 0 and 1, sees them. Each view is made once, on demand."""

    def __init__(self, table: Array, other_rows: int, is_mirrored: bool = False) -> None:
        self.is_mirrored = is_mirrored  # whether side 1's table is side 0's, with the offsets reversed
        self.offsets = len(table)
        self.rows = table.shape[1], other_rows
        self.first_table = table
        self._views = Cache()

    def table(self, backend: Backend, side: int) -> Array:
        """(K, rows) int32: each row's partner on the other side at each offset, or -1."""
        return (
            self._views.get(backend.kernels, "table", lambda: self._invert(backend))
            if side
            else self.first_table
        )

    def plan(self, backend: Backend, side: int) -> Any:
        """What the backend's convolution wants beside that table."""
        return self._views.get(
            backend.kernels,
            ("plan", side),
            lambda: backend.kernels.plan_sparse_conv(self.table(backend, side)),
        )

    def weight_plan(self, backend: Backend, side: int) -> Any:
        """The same for the weights' gradient."""
        return self._views.get(
            backend.kernels,
            ("weight plan", side),
            lambda: backend.kernels.plan_weight_grad(self.table(backend, side)),
        )

    def lists(self, backend: Backend, side: int) -> Lists:
        """Each row's pairs, in the order of the offsets."""
        return self._views.get(backend.kernels, ("lists", side), lambda: self._list(backend, side))

    def _invert(self, backend: Backend) -> Array:
        check_table_fits(backend, self.offsets, self.rows[1])
        return backend.kernels.invert_table(self.first_table, self.rows[1])

    def _list(self, backend: Backend, side: int) -> Lists:
        table, kernels = self.first_table, backend.kernels
        if table.size > MAX_ROWS:
            raise ValueError(f"to pool, a map's offsets times its rows must be at most {MAX_ROWS:,}")
        check_table_fits(backend, 3 * self.offsets, self.rows[0])
        columns = backend.xp.arange(self.rows[0], dtype=np.int32)
        owners = table if side else backend.xp.where(table >= 0, columns, np.int32(-1))
        pairs, row_splits = kernels.group_rows(owners.reshape(-1), self.rows[side])
        if side:
            partners = pairs % np.int32(max(len(columns), 1))
        else:
            partners = kernels.gather_rows(table.reshape(-1), pairs, np.zeros((), np.int32))
        return Lists(partners, row_splits, pairs)
