"""A point cloud in memory, whichever file it came from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False, repr=False)
class Cloud:
    """Coordinates, and the named fields that go with them.

    Attributes
    ----------
    xyz : (N, 3) array
        The coordinates.
    fields : dict of str to (N, ...) array
        Every other value that the points carry, in the file's order.
    metadata : dict
        What the file says about the cloud as a whole: ``crs``, ``scale``, ``offset``, ``standard_gps_time``
        and ``las_header`` for LAS; ``width``, ``height`` and ``viewpoint`` for PCD.

    Examples
    --------
    >>> import numpy as np
    >>> import pcl_kernels as pk
    >>> pk.Cloud(np.zeros((2, 3), np.float32), {"intensity": np.ones(2, np.float32)})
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
