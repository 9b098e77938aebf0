"""How well-known datasets arrange their scans, further fields and labels."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .._types import HostArray
from ..io import labels as label_files, nuscenes
from ..io.chunking import Chunking
from ..io.cloud import Cloud
from ..io.columns import Table, as_cloud
from ..io.conventions import PLY_NORMALS
from ..io.formats import naming
from ..io.names import AXES, COLOURS
from ..io.npy import load_array
from ..io.options import Options
from ..io.reading import contents_of

DEFAULT_LABELS = label_files.FIELDS[0]
Chunks = Iterator[tuple[Table | Cloud, HostArray | None]]  # each with its labels


class Layout:
    """A file that stands alone, unless it has a label file. A subclass is recognised by a scan's path."""

    title = ""

    def is_scan(self, path: Path) -> bool:
        return True

    def is_side_file(self, path: Path) -> bool:
        """Whether the dataset has this file, though it looks like a scan."""
        return False

    def sequence(self, scan: Path) -> Path:
        """What has labels, or lacks them, as a whole."""
        return scan.parent

    def label_file(self, scan: Path, labels: str) -> Path | None:
        return label_files.find_label_file(scan) if labels in label_files.FIELDS else None

    def field_files(self, scan: Path) -> list[Path]:
        return []

    def options(self, given: Options, names_in_use: tuple[str, ...]) -> Options:
        return given

    def keeping(self, columns: tuple[str, ...]) -> "Layout":
        """As it reads for a dataset that already has these columns."""
        return self

    def read(self, scan: Path, options: Options, chunking: Chunking, labels: str | None) -> Chunks:
        chunks = contents_of(scan, options, chunking)
        if labels is None:
            return ((chunk, None) for chunk in chunks)
        first = next(chunks)
        cloud, chunks = as_cloud(first), itertools.chain([first], chunks)
        if labels in cloud.fields:  # they leave the columns, so that a network is not shown its answers
            return ((each.with_fields(**{labels: None}), each[labels]) for each in map(as_cloud, chunks))
        if not len(cloud):
            return ((chunk, np.empty(0, np.int64)) for chunk in chunks)
        path = self.label_file(scan, labels)
        if path is None and labels in label_files.FIELDS and scan.suffix.lower() == ".bin":
            path = label_files.require_label_file(scan)
        if path is None:
            raise ValueError(
                f"{scan}: there is no field {labels!r} for labels; the fields are {list(cloud.fields)}"
            )
        return self._with_labels(chunks, scan, path, labels)

    def _with_labels(self, chunks: Iterator[Table | Cloud], scan: Path, path: Path, labels: str) -> Chunks:
        for chunk, fields in label_files.labelled(chunks, scan, path):
            if labels not in fields:
                raise ValueError(f"{path} holds no {labels!r}, only {list(fields)}")
            yield chunk, fields[labels]


def _is_detector_cache(path: Path) -> bool:
    """OpenPCDet and MMDetection3D put cropped copies of the scans beside the scans."""
    return any("gt_database" in name or name.endswith("_reduced") for name in path.parent.parts[-2:])


class Kitti(Layout):
    title = "KITTI"

    def is_scan(self, path: Path) -> bool:
        is_placed = path.parent.name == "velodyne" or path.parts[-3:-1] == ("velodyne_points", "data")
        return is_placed and path.suffix == ".bin"

    def is_side_file(self, path: Path) -> bool:
        return path.parent.name == "voxels" or "sick_points" in path.parts or _is_detector_cache(path)


class NuScenes(Layout):
    title = "nuScenes"

    def is_scan(self, path: Path) -> bool:
        return nuscenes.is_lidar_scan(path)

    def is_side_file(self, path: Path) -> bool:
        return (
            "lidarseg" in path.parts[-3:] or path.parent.name.startswith("RADAR_") or _is_detector_cache(path)
        )

    def sequence(self, scan: Path) -> Path:
        return scan  # the sweeps between key frames have no labels, nor has the test set

    def options(self, given: Options, names_in_use: tuple[str, ...]) -> Options:
        last = "column_4" if "column_4" in names_in_use else "ring"
        return given._replace(columns=given.columns or (*AXES, "intensity", last))


class Argoverse2(Layout):
    title = "Argoverse 2"

    def is_scan(self, path: Path) -> bool:
        return (
            path.parts[-3:-1] == ("sensors", "lidar") and path.suffix == ".feather" and path.stem.isdecimal()
        )

    def is_side_file(self, path: Path) -> bool:
        return not path.stem.isdecimal()  # annotations, poses and calibration

    def label_file(self, scan: Path, labels: str) -> Path | None:
        path = scan.parents[2] / "annotations.feather"
        return path if labels == DEFAULT_LABELS and path.exists() else None

    def _with_labels(self, chunks: Iterator[Table | Cloud], scan: Path, path: Path, labels: str) -> Chunks:
        from .cuboids import labels_from_cuboids

        return ((chunk, labels_from_cuboids(as_cloud(chunk).xyz, path, int(scan.stem))) for chunk in chunks)


class Pointcept(Layout):
    """A folder for each scene, with an array for each field."""

    title = "Pointcept"
    FIELDS = (("strength", ("intensity",)), ("color", COLOURS), ("normal", PLY_NORMALS))

    def __init__(self, has_fields: bool = True) -> None:
        self._fields = dict(self.FIELDS) if has_fields else {}

    def keeping(self, columns: tuple[str, ...]) -> Layout:
        return Pointcept(has_fields=columns != AXES)

    def is_scan(self, path: Path) -> bool:
        return path.name == "coord.npy"

    def is_side_file(self, path: Path) -> bool:
        return path.with_name("coord.npy").exists() or path.parent.name == "tasks"

    def label_file(self, scan: Path, labels: str) -> Path | None:
        names = ("segment", "segment20", labels) if labels == DEFAULT_LABELS else (labels,)
        return next(filter(Path.exists, (scan.parent / f"{name}.npy" for name in names)), None)

    def field_files(self, scan: Path) -> list[Path]:
        return list(filter(Path.exists, (scan.with_name(f"{name}.npy") for name in self._fields)))

    def read(self, scan: Path, options: Options, chunking: Chunking, labels: str | None) -> Chunks:
        (contents,) = contents_of(scan, options, Chunking())
        cloud = as_cloud(contents)
        for path in self.field_files(scan):
            names = self._fields[path.stem]
            cloud = cloud.with_fields(**dict(zip(names, _columns(path, len(cloud), len(names)), strict=True)))
        if labels is None:
            return iter([(cloud, None)])
        if not (found := self.label_file(scan, labels)):
            name = "segment" if labels == DEFAULT_LABELS else labels
            raise ValueError(f"{scan}: there is no {name}.npy beside it for labels")
        return iter([(cloud, _columns(found, len(cloud), 1)[0])])


def _columns(path: Path, rows: int, width: int) -> HostArray:
    with naming(path, "read"):
        array = load_array(path)
        if array.shape[:1] != (rows,) or array.size != rows * width:
            raise ValueError(f"its shape is {array.shape}, and coord.npy calls for {(rows, width)}")
    return array.reshape(rows, width).T


LAYOUTS: dict[str, Layout] = {
    "kitti": Kitti(),
    "nuscenes": NuScenes(),
    "argoverse2": Argoverse2(),
    "pointcept": Pointcept(),
}
LAYOUTS["semantickitti"] = LAYOUTS["kitti"]
PLAIN = Layout()


def layout_of(scan: Path) -> Layout:
    return next((layout for layout in LAYOUTS.values() if layout.is_scan(scan)), PLAIN)
