"""A point cloud in memory, whichever file it came from."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .crs import same_system
from .metadata import STANDARD_TIME
from .names import AXES


@dataclass(frozen=True, eq=False, repr=False)
class Cloud:
    """Coordinates, and the named fields that go with them.

    ``cloud["intensity"]`` is a field, and ``cloud["z"]`` a coordinate. ``cloud[rows]`` is the cloud of the
    points that a mask, a slice or row numbers pick, with the same metadata.

    Attributes
    ----------
    xyz : (N, 3) array
        The coordinates.
    fields : dict of str to (N, ...) array
        Every other value that the points carry, in the file's order.
    metadata : dict
        What the file says about the cloud as a whole: ``crs``, ``scale``, ``offset``, ``standard_gps_time``
        and ``las_header`` for LAS; ``width``, ``height`` and ``viewpoint`` for PCD; ``poses`` and
        ``scan_names`` for E57.

    Examples
    --------
    >>> import numpy as np
    >>> import pcl_kernels as pk
    >>> cloud = pk.Cloud(np.zeros((3, 3), np.float32), {"intensity": [0.1, 0.7, 0.9]})
    >>> cloud[cloud["intensity"] > 0.5]
    Cloud(2 points, float32, fields=['intensity'])
    """

    xyz: NDArray[Any]
    fields: dict[str, NDArray[Any]] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "xyz", np.asarray(self.xyz))
        object.__setattr__(self, "fields", {name: np.asarray(values) for name, values in self.fields.items()})
        if self.xyz.ndim != 2 or self.xyz.shape[1] != 3:
            raise ValueError(f"xyz must have shape (N, 3), got {self.xyz.shape}; put other columns in fields")
        for name, values in self.fields.items():
            if values.shape[:1] != (len(self),):
                raise ValueError(f"fields[{name!r}] must have {len(self)} rows, got shape {values.shape}")

    def __len__(self) -> int:
        return len(self.xyz)

    def __repr__(self) -> str:
        return f"Cloud({len(self):,} points, {self.xyz.dtype}, fields={list(self.fields)})"

    def __contains__(self, name: object) -> bool:
        return name in AXES or name in self.fields

    __iter__ = None  # which `__getitem__` would otherwise imply

    @overload
    def __getitem__(self, key: str) -> NDArray[Any]: ...

    @overload
    def __getitem__(self, key: slice | NDArray[Any] | list[int] | list[bool]) -> "Cloud": ...

    def __getitem__(self, key: Any) -> "NDArray[Any] | Cloud":
        if isinstance(key, str):
            if key not in self:
                raise KeyError(f"there is no field {key!r}; the fields are {list(self.fields)}")
            return self.fields[key] if key in self.fields else self.xyz[:, AXES.index(key)]
        rows = key if isinstance(key, slice) else self._row_numbers(key)
        xyz, *fields = (
            values[rows] if isinstance(rows, slice) or not values.flags.c_contiguous else values.take(rows, 0)
            for values in (self.xyz, *self.fields.values())
        )
        return Cloud(xyz, dict(zip(self.fields, fields, strict=True)), dict(self.metadata))

    def _row_numbers(self, key: Any) -> NDArray[np.intp]:
        rows = np.asarray(None if isinstance(key, tuple) else key)
        if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "biu"):
            raise TypeError(
                "a Cloud is indexed by a field's name, a slice, a mask or a list of rows; for columns, index "
                "cloud.xyz or call cloud.array(...)"
            )
        if rows.dtype == bool and len(rows) != len(self):
            raise IndexError(f"the mask has {len(rows):,} entries, and the cloud {len(self):,} points")
        return np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp, copy=False)

    def with_fields(self, **fields: ArrayLike | None) -> "Cloud":
        """A cloud with fields added, replaced or removed. It shares its other arrays with this one.

        Parameters
        ----------
        **fields : (N, ...) array, number or None
            A number is given to every point, and None removes the field. ``x``, ``y`` or ``z`` replaces
            that coordinate.

        Examples
        --------
        >>> import pcl_kernels as pk
        >>> pk.Cloud([[1.0, 2.0, 3.0]], {"ring": [7]}).with_fields(classification=2, z=[0.5], ring=None)
        Cloud(1 points, float64, fields=['classification'])
        """
        given = {
            name: np.asarray(values) if np.ndim(values) else np.full(len(self), values)
            for name, values in fields.items()
            if values is not None
        }
        xyz = self.xyz
        if not given.keys().isdisjoint(AXES):
            axes = Cloud(xyz, {axis: given.pop(axis, self[axis]) for axis in AXES}).fields
            xyz = np.column_stack(list(axes.values()))
        removed = {name for name, values in fields.items() if values is None}
        kept = {name: values for name, values in self.fields.items() if name not in removed}
        return Cloud(xyz, kept | given, dict(self.metadata))

    @classmethod
    def concatenate(cls, clouds: Iterable["Cloud"]) -> "Cloud":
        """Join clouds that have the same fields.

        Parameters
        ----------
        clouds : iterable of Cloud

        Returns
        -------
        Cloud
            Each item of its metadata is from the first cloud that has one.

        Raises
        ------
        ValueError
            If their fields, coordinate systems or kinds of GPS time differ.

        Examples
        --------
        >>> import pcl_kernels as pk
        >>> pk.Cloud.concatenate([pk.Cloud([[1.0, 2, 3]], {"ring": [7]})] * 2)
        Cloud(2 points, float64, fields=['ring'])
        """
        parts = list(clouds)
        if not parts or not all(isinstance(part, Cloud) for part in parts):
            raise ValueError("clouds must be one or more of Cloud")
        metadata: dict[str, Any] = {}
        for part in parts:
            metadata = part.metadata | metadata
            _check_joinable(part, parts[0], metadata)
        fields = {name: np.concatenate([part.fields[name] for part in parts]) for name in parts[0].fields}
        return cls(np.concatenate([part.xyz for part in parts]), fields, metadata)

    def array(self, *names: str) -> NDArray[Any]:
        """Put the coordinates and some fields side by side, as the operators take them.

        Parameters
        ----------
        *names : str
            The fields that follow x, y and z, in order. ``cloud.array(*cloud.fields)`` gives them all.

        Returns
        -------
        (N, 3 + len(names)) array
            A new array, of the dtype that NumPy promotes its columns to.

        Examples
        --------
        >>> import pcl_kernels as pk
        >>> pk.Cloud([[1.0, 2.0, 3.0]], {"ring": [7], "intensity": [0.5]}).array("intensity")
        array([[1. , 2. , 3. , 0.5]])
        """
        for name in names:
            if name not in self.fields:
                raise ValueError(
                    f"names must be among the fields {list(self.fields)}, got {name!r}; "
                    "x, y and z always come first"
                )
        return np.column_stack([self.xyz, *(self.fields[name] for name in names)])


def _check_joinable(cloud: Cloud, first: Cloud, metadata: dict[str, Any]) -> None:
    if odd := sorted(cloud.fields.keys() ^ first.fields.keys()):
        raise ValueError(f"only some of the clouds have {odd}; add or remove those with with_fields")
    if not same_system(cloud.metadata.get("crs"), metadata.get("crs")):
        systems = " and ".join(repr(str(found["crs"])[:60]) for found in (metadata, cloud.metadata))
        raise ValueError(f"the clouds are in different coordinate systems, {systems}; reproject one")
    own_time = cloud.metadata.get(STANDARD_TIME, metadata.get(STANDARD_TIME))
    if "gps_time" in cloud.fields and own_time != metadata.get(STANDARD_TIME):
        raise ValueError(
            "some clouds have standard GPS time, and others seconds of a week; remove it with "
            "with_fields(gps_time=None)"
        )
