"""PyTorch3D's batches: clouds padded to one width, with their lengths."""

import numpy as np

from .. import _checks as checks
from .._dispatch import Backend
from .._types import Array
from ..ops.search._search import Batch


class PaddedClouds:
    """A checked (N, P, D) argument. Its padding becomes missing points, so that every row keeps its place."""

    def __init__(
        self, backend: Backend, name: str, value: Array, lengths_name: str, lengths: Array | None
    ) -> None:
        self._backend = backend
        self._batch: Batch | None = None
        self.name = name
        self.values = checks.rows(backend, name, value)
        if self.values.ndim != 3:
            raise ValueError(f"{name} must have shape (N, P, D), not {self.values.shape}")
        self.clouds, self.width, self.columns = self.values.shape
        self.rows = self.values.reshape(self.clouds * self.width, self.columns)
        self.splits = np.arange(self.clouds + 1, dtype=np.int64) * self.width
        full = np.full(self.clouds, self.width)
        self.lengths = full if lengths is None else checks.lengths(lengths_name, lengths, full)
        self.is_ragged = bool((self.lengths < self.width).any())

    def check_matches(self, other: "PaddedClouds") -> None:
        """Refuse a batch that has other clouds or dimensions."""
        if (self.clouds, self.columns) != (other.clouds, other.columns):
            shapes = f"{self.values.shape} and {other.values.shape}"
            raise ValueError(f"{self.name} and {other.name} must agree in N and D, but have shapes {shapes}")

    def is_below_length(self, count: int) -> Array:
        """(N, count): whether each number from 0 is below each cloud's length."""
        xp = self._backend.xp
        return xp.arange(count) < xp.asarray(self.lengths)[:, None]

    def _as_batch(self) -> Batch:
        points = checks.coordinates(self._backend, self.name, self.rows, True)
        if self.is_ragged:
            is_real = self.is_below_length(self.width).reshape(-1, 1)
            points = self._backend.xp.where(is_real, points, points.dtype.type(np.nan))
        return Batch(self._backend.kernels, points, self.splits)

    @property
    def batch(self) -> Batch:
        if self._batch is None:
            self._batch = self._as_batch()
        return self._batch

    @property
    def is_present(self) -> Array:
        """(N, P): whether each row is finite, and not padding."""
        return self._backend.xp.isfinite(self.batch.points).all(axis=1).reshape(self.clouds, self.width)

    def can_fill(self, count: int) -> Array:
        """(N, 1, count): whether each cloud has a point for each of a query's places."""
        return self._backend.xp.arange(count) < self.is_present.sum(axis=1)[:, None, None]

    def _first_rows(self, indices: Array) -> Array:
        return self._backend.xp.asarray(self.splits[:-1]).reshape(-1, *[1] * (indices.ndim - 1))

    def to_local(self, indices: Array, missing: int) -> Array:
        """Indices into ``rows``, with a first axis of clouds, as int64 within each cloud."""
        local = indices - self._first_rows(indices)
        return self._backend.xp.maximum(local, missing, out=local)

    def to_packed(self, name: str, indices: Array, is_used: Array) -> Array:
        """The reverse, for a caller's indices: -1 where they are, or where they are not used."""
        checks.in_range(self._backend, name, indices, -1, max(self.width - 1, 0))
        packed = self._backend.xp.where(is_used & (indices >= 0), indices + self._first_rows(indices), -1)
        return packed.astype(np.int32)

    def gather(self, indices: Array) -> Array:
        """The rows at int32 indices into ``rows``, and zeros for -1."""
        checks.output_fits(
            self._backend, indices.size * self.columns * self.rows.itemsize, "gather fewer rows"
        )
        return self._backend.kernels.gather_rows(self.rows, indices, np.zeros(self.columns, self.rows.dtype))
