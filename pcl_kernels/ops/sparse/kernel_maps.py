"""Which input rows feed which output rows of a sparse convolution, at each offset."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ... import _checks as checks
from ..._dispatch import Backend, backend_for, backend_on, to_host
from ..._types import Array, HostArray, Spread
from ..ragged._sorting import clouds_of
from . import _footprint
from ._tables import Links, check_table_fits, index_distinct


class _Side(NamedTuple):
    coords: Array  # None in a map from pairs
    splits: HostArray


@dataclass(frozen=True, eq=False, repr=False)
class KernelMap:
    """The pairs of rows that a sparse convolution joins. Make one once, and use it for any number of layers.

    It comes from `kernel_map`, `upsample_map` or `KernelMap.from_pairs`, and lives on their arrays' device.

    Attributes
    ----------
    out_coords : (M, D) int32, or None for a map from pairs
        A copy of the output sites.
    out_splits : (B + 1,) int64, on the host
        Each cloud's output rows.
    offsets : (K, D) int64 on the host, or None for a map from pairs
        The kernel's footprint, in the order of the weights.
    num_inputs, num_outputs : int
        The rows of a layer's features, and of its result.
    """

    _links: Links
    _sides: tuple[_Side, _Side]
    _output: int  # which of the sides
    _offsets: HostArray | None
    _kernel_size: tuple[int, ...] | None
    _like: Array  # an empty array of the caller's kind

    @property
    def out_coords(self) -> Array | None:
        coords = self._sides[self._output].coords
        with backend_for(kernel_map=self._like) as backend:
            return None if coords is None else backend.give(backend.borrow(coords).copy())

    @property
    def out_splits(self) -> HostArray:
        return self._sides[self._output].splits.copy()

    @property
    def offsets(self) -> HostArray | None:
        return None if self._offsets is None else self._offsets.copy()

    @property
    def num_inputs(self) -> int:
        return self._links.rows[1 - self._output]

    @property
    def num_outputs(self) -> int:
        return self._links.rows[self._output]

    def __repr__(self) -> str:
        rows = f"from {self.num_inputs:,} rows to {self.num_outputs:,}"
        return f"<KernelMap of {self._links.offsets} offsets, {rows}>"

    def transposed(self) -> Self:
        """The same pairs at the same ``k``, with inputs and outputs swapped, for a transposed layer."""
        return replace(self, _output=1 - self._output)

    def to(self, device: Any) -> Self:
        """The map on another device, so that one built in a data loader's worker can serve on a GPU.

        ``device`` is "cpu", "cuda" for the current GPU, "cuda:1" or a ``torch.device``. A map of tensors
        stays one, and a ``torch.device`` makes one. Move a map first, and then take ``transposed()``.

        Examples
        --------
        >>> kernel_map([[0], [1]]).to("cpu")
        <KernelMap of 3 offsets, from 2 rows to 2>
        """
        links, target = self._links, backend_on("device", device, self._like)
        arrays = [links.first_table, *(side.coords for side in self._sides)]
        stays = target.holds("kernel_map", links.first_table)
        if not stays and not isinstance(links.first_table, np.ndarray):
            with backend_for(kernel_map=self._like):  # whose stream may still be writing them
                arrays = [None if array is None else to_host("kernel_map", array) for array in arrays]
        with target as backend:
            table, *coords = map(backend.fetch, arrays)
            first, second = (_Side(new, side.splits) for new, side in zip(coords, self._sides, strict=True))
            moved = links if stays else Links(table, links.rows[1], links.is_mirrored)
            return replace(self, _links=moved, _sides=(first, second), _like=_nothing(backend))

    def pairs(self, k: int) -> tuple[Array, Array]:
        """The int32 input rows and output rows that offset ``k`` joins, by ascending output row."""
        if checks.integer("k", k, minimum=0) >= self._links.offsets:
            raise ValueError(f"k must be below {self._links.offsets}, the number of offsets, not {k}")
        with backend_for(kernel_map=self._like) as backend:
            inputs = backend.borrow(self._links.table(backend, self._output))[int(k)]
            outputs = backend.xp.flatnonzero(inputs >= 0)
            return backend.give(inputs[outputs]), backend.give(outputs.astype(np.int32))

    @classmethod
    def from_pairs(
        cls, in_maps: Sequence[Array], out_maps: Sequence[Array], num_inputs: int, num_outputs: int
    ) -> Self:
        """A map in which offset ``k`` joins rows ``in_maps[k]`` to rows ``out_maps[k]``.

        Within an offset, no row may be repeated on either side. A pair that has a -1 is left out.

        Examples
        --------
        >>> KernelMap.from_pairs([[0, 1], [2]], [[1, 0], [1]], 3, 2)
        <KernelMap of 2 offsets, from 3 rows to 2>
        """
        sizes = (
            checks.integer("num_inputs", num_inputs, minimum=0),
            checks.integer("num_outputs", num_outputs, minimum=0),
        )
        if not all(hasattr(maps, "__len__") and getattr(maps, "ndim", 1) for maps in (in_maps, out_maps)):
            raise TypeError("in_maps and out_maps must be lists, with an array of rows for each offset")
        if len(in_maps) != len(out_maps) or not len(in_maps):
            raise ValueError(
                f"in_maps and out_maps need an array per offset, not {len(in_maps)} and {len(out_maps)}"
            )
        named = {
            f"{name}[{k}]": rows
            for name, maps in (("in_maps", in_maps), ("out_maps", out_maps))
            for k, rows in enumerate(maps)
        }
        with backend_for(**named) as backend:
            check_table_fits(backend, len(in_maps), max(sizes))
            table = backend.xp.full((len(in_maps), sizes[1]), -1, np.int32)
            offsets, inputs, outputs = _check_pairs(backend, in_maps, out_maps, sizes)
            table[offsets, outputs] = inputs
            sides = _Side(None, np.array([0, sizes[1]])), _Side(None, np.array([0, sizes[0]]))
            return cls(Links(table, sizes[0]), sides, 0, None, None, _nothing(backend))


def _nothing(backend: Backend) -> Array:
    return backend.give(backend.xp.empty(1, np.int32))[:0]


def _check_pairs(backend: Backend, in_maps: Any, out_maps: Any, sizes: tuple[int, int]) -> list[Array]:
    """The offset, input and output of every whole pair. All are checked at once, as a GPU is waited for."""
    xp, kernels, names = backend.xp, backend.kernels, ("in_maps", "out_maps")
    sides = [
        [checks.integers(backend, f"{name}[{k}]", rows) for k, rows in enumerate(maps)]
        for name, maps in zip(names, (in_maps, out_maps), strict=True)
    ]
    for k, (inputs, outputs) in enumerate(zip(*sides, strict=True)):
        if inputs.ndim != 1 or inputs.shape != outputs.shape:
            shapes = f"{inputs.shape} and {outputs.shape}"
            raise ValueError(f"in_maps[{k}] and out_maps[{k}] must be vectors of one length, not {shapes}")
    joined, splits = [xp.concatenate(side) for side in sides], np.cumsum([0, *map(len, sides[0])])
    for name, side, rows, size in zip(names, sides, joined, sizes, strict=True):
        if ((rows < -1) | (rows >= size)).any():
            for k, part in enumerate(side):
                checks.in_range(backend, f"{name}[{k}]", part, -1, size - 1)
    whole = xp.flatnonzero((joined[0] >= 0) & (joined[1] >= 0))
    offsets, *kept = (array[whole].astype(np.int32) for array in (clouds_of(backend, splits), *joined))
    for name, rows in zip(names, kept, strict=True):
        repeated = kernels.index_sites(xp.stack([offsets, rows], axis=1), np.array([0, len(rows)])).repeated
        if repeated >= 0:
            raise ValueError(
                f"{name}[{int(offsets[repeated])}] has the row {int(rows[repeated])} more than once"
            )
    return [offsets, *kept]


def _join(
    backend: Backend, footprint: _footprint.Footprint, table: Array, sides: tuple[_Side, _Side], output: int
) -> KernelMap:
    """The map whose ``table`` has a column for each site of the first side. The sites must be copies."""
    first, second = (_Side(side.coords, side.splits.copy()) for side in sides)
    is_mirrored = sides[0] is sides[1] and not (footprint.offsets + footprint.offsets[::-1]).any()
    links = Links(table, len(sides[1].coords), is_mirrored)
    return KernelMap(
        links, (first, second), output, footprint.offsets, footprint.kernel_size, _nothing(backend)
    )


def _map_to_new_sites(
    backend: Backend, footprint: _footprint.Footprint, inputs: _Side, spread: Spread
) -> KernelMap:
    coords, splits, table = _footprint.create_sites(backend, *inputs, spread)
    return _join(backend, footprint, table, (inputs, _Side(coords, splits)), 1)


def _choose_outputs(outputs: Any, is_strided: bool, out_coords: Any, out_shape: Any, out_splits: Any) -> str:
    if out_coords is not None and outputs is not None:
        raise ValueError("out_coords and outputs both choose the output sites: pass one of them")
    if out_coords is None and out_splits is not None:
        raise ValueError("out_splits was given without out_coords")
    if out_shape is not None and outputs != "reached":
        raise ValueError('out_shape bounds only outputs="reached"')
    if out_coords is not None:
        return "given"
    if outputs is None and is_strided:
        raise ValueError(
            'with a stride, choose the output sites: outputs="floor" as MinkowskiEngine does, '
            'outputs="reached" as spconv does, or out_coords'
        )
    return "floor" if outputs is None else checks.choice("outputs", outputs, ("floor", "reached"))


def kernel_map(
    coords: Array,
    kernel_size: int | Sequence[int] = 3,
    *,
    stride: int | Sequence[int] = 1,
    dilation: int | Sequence[int] = 1,
    padding: int | Sequence[int] | None = None,
    offsets: Array | None = None,
    outputs: str | None = None,
    out_coords: Array | None = None,
    out_shape: Sequence[int] | None = None,
    splits: Array | None = None,
    out_splits: Array | None = None,
) -> KernelMap:
    """The map in which output site ``o`` reads input site ``o * stride + offsets[k]``.

    Parameters
    ----------
    coords : (N, D) integers, D from 1 to 4
        Distinct within a cloud, and within int32. They may be negative.
    kernel_size, stride, dilation, padding : int, or one per axis
        The offsets are ``position * dilation - padding``, with positions in C order. By default the padding
        centres an odd size, and is 0 for an even one.
    offsets : (K, D) integers, optional
        Any other footprint, in place of ``kernel_size``, ``dilation`` and ``padding``.
    outputs : {"floor", "reached"}, optional
        The distinct ``floor(coords / stride)``, or every site that reads an input. At stride 1 the default is
        "floor", which is the input rows. New sites are numbered by first appearance.
    out_coords : (M, D) integers, optional
        The output sites themselves.
    out_shape : D integers, optional
        With "reached", keep only the sites from 0 to below this. Inputs that belong to some other grid, as
        when the axes are in another order, are refused.
    splits, out_splits : (B + 1,) integers, optional
        Each cloud's rows of ``coords`` and of ``out_coords``.

    Returns
    -------
    KernelMap

    Examples
    --------
    >>> found = kernel_map([[0], [1], [5]], 3, stride=2, outputs="reached")
    >>> found.out_coords.ravel().tolist(), found.offsets.ravel().tolist()
    ([0, 1, 3, 2], [-1, 0, 1])
    """
    with backend_for(coords=coords, out_coords=out_coords) as backend:
        coords = checks.sites(backend, "coords", coords).copy()
        dimensions, inputs = coords.shape[1], _Side(coords, checks.splits("splits", splits, len(coords)))
        footprint = _footprint.check_footprint(dimensions, kernel_size, stride, dilation, padding, offsets)
        is_strided = max(footprint.stride.tolist()) > 1
        mode = _choose_outputs(outputs, is_strided, out_coords, out_shape, out_splits)
        sites, centres = index_distinct(backend, "coords", coords, inputs.splits), inputs
        if mode == "given":
            given = checks.sites(backend, "out_coords", out_coords, dimensions).copy()
            centres = _Side(
                given, checks.matching_splits("out_splits", out_splits, len(given), inputs.splits)
            )
            index_distinct(backend, "out_coords", given, centres.splits)
        elif mode == "reached":
            shape = None if out_shape is None else checks.per_axis("out_shape", out_shape, dimensions, 1)
            if shape and len(coords):
                _footprint.check_within_grid(backend, coords, footprint, shape)
            return _map_to_new_sites(backend, footprint, inputs, _footprint.readers(footprint, shape))
        elif is_strided:
            centres = _Side(*_footprint.create_sites(backend, *inputs, _footprint.floors(footprint))[:2])
        check_table_fits(backend, len(footprint.offsets), len(centres.coords))
        table = backend.kernels.kernel_map_table(sites, *centres, footprint.stride, footprint.offsets)
        return _join(backend, footprint, table, (centres, inputs), 0)


def upsample_map(
    coords: Array,
    kernel_size: int | Sequence[int] = 2,
    *,
    stride: int | Sequence[int] = 2,
    dilation: int | Sequence[int] = 1,
    padding: int | Sequence[int] | None = None,
    splits: Array | None = None,
) -> KernelMap:
    """The map of a transposed convolution that creates every site ``coords * stride + offsets[k]``.

    The arguments are those of `kernel_map`. To return to sites that already exist, use the ``transposed()``
    of the map that left them.

    Examples
    --------
    >>> upsample_map([[3], [0]]).out_coords.ravel().tolist()
    [6, 7, 0, 1]
    """
    with backend_for(coords=coords) as backend:
        coords = checks.sites(backend, "coords", coords).copy()
        inputs = _Side(coords, checks.splits("splits", splits, len(coords)))
        footprint = _footprint.check_footprint(coords.shape[1], kernel_size, stride, dilation, padding, None)
        index_distinct(backend, "coords", coords, inputs.splits)
        return _map_to_new_sites(backend, footprint, inputs, _footprint.children(footprint))


def open_map(kernel_map: Any, **arrays: Array) -> tuple[Backend, Links, int]:
    """The backend of an operator's arrays and map, the map's links, and which side is the output."""
    if not isinstance(kernel_map, KernelMap):
        raise TypeError(f"kernel_map must be a KernelMap, not {type(kernel_map).__name__}")
    links = kernel_map._links
    return backend_for(**arrays, kernel_map=links.first_table), links, kernel_map._output


def check_rows(name: str, array: Array, kernel_map: KernelMap) -> Array:
    """Refuse an array that is not (rows, channels), with a row for each input of a map."""
    count = kernel_map.num_inputs
    if array.ndim != 2 or len(array) != count:
        raise ValueError(
            f"{name} must have shape ({count}, C), a row for each input of kernel_map, not {array.shape}"
        )
    return array
