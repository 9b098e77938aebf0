"""`read` beside each format's own library, which is asked for the same arrays."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import pcl_kernels as pk

from .clouds import Clouds
from .harness import Call, Job, Peer

FLOOR = 1 / 1.2


def _stacked(columns: Any, names: Any) -> tuple[Any, dict[str, Any]]:
    fields = {name: np.array(columns[name]) for name in names if name not in "xyzXYZ"}
    return np.column_stack([columns[axis] for axis in "xyz"]), fields


def _split(rows: Any) -> tuple[Any, Any]:
    return rows[:, :3], rows[:, 3:]


def _laspy(path: Path) -> Any:
    import laspy

    las = laspy.read(path)
    return _stacked(las, las.point_format.dimension_names)


def _pypcd4(path: Path) -> Any:
    from pypcd4.pypcd4 import PointCloud

    cloud = PointCloud.from_path(path)
    return _stacked(cloud.pc_data, cloud.fields)


def _trimesh(path: Path) -> Any:
    from trimesh.exchange.ply import load_ply

    with path.open("rb") as file:
        loaded = load_ply(file)
    return loaded["vertices"], loaded["metadata"]["_ply_raw"]


def _pyarrow(path: Path) -> Any:
    from pyarrow import csv, feather, parquet

    table = {".csv": csv.read_csv, ".feather": feather.read_table, ".parquet": parquet.read_table}[
        path.suffix
    ](path)
    return _stacked({name: table[name].to_numpy() for name in table.column_names}, table.column_names)


def _npz(path: Path) -> Any:
    with np.load(path) as archive:
        return archive["xyz"], archive["intensity"]


def _write_with_pypcd4(path: Path, cloud: pk.Cloud, encoding: str) -> None:
    from pypcd4.pypcd4 import Encoding, PointCloud

    PointCloud.from_xyzi_points(cloud.array("intensity")).save(path, Encoding(encoding))


def _same_points(ours: pk.Cloud, theirs: Any) -> None:
    np.testing.assert_array_equal(ours.xyz, theirs[0])


READERS: dict[str, tuple[str, Call]] = {
    "scan.bin": ("np.fromfile", lambda path: _split(np.fromfile(path, np.float32).reshape(-1, 4))),
    "scan.npy": ("np.load", lambda path: _split(np.load(path))),
    "scan.npz": ("np.load", _npz),
    "scan.las": ("laspy", _laspy),
    "scan.laz": ("laspy", _laspy),
    "binary.pcd": ("pypcd4", _pypcd4),
    "binary_compressed.pcd": ("pypcd4", _pypcd4),
    "ascii.pcd": ("pypcd4", _pypcd4),
    "scan.ply": ("trimesh", _trimesh),
    "scan.feather": ("pyarrow", _pyarrow),
    "scan.parquet": ("pyarrow", _pyarrow),
    "scan.csv": ("pyarrow", _pyarrow),
    "aligned.xyz": ("np.loadtxt", lambda path: _split(np.loadtxt(path))),
}


def jobs(clouds: Clouds) -> Iterator[Job]:
    with tempfile.TemporaryDirectory() as folder:

        def files(name: str) -> list[Path]:
            paths = [Path(folder, f"{number}-{name}") for number in range(len(clouds.scans))]
            for path, scan in zip(paths, clouds.scans, strict=True):
                cloud = pk.Cloud(scan[:, :3], {"intensity": scan[:, 3]})
                if path.suffix in (".las", ".laz"):  # millimetres and whole intensities, as such files have
                    cloud = pk.Cloud(
                        cloud.xyz.astype(float).round(3), {"intensity": (scan[:, 3] * 255).round()}
                    )
                if path.suffix == ".pcd":
                    _write_with_pypcd4(path, cloud, Path(name).stem)
                elif path.suffix == ".xyz":
                    np.savetxt(path, scan, "%10.3f")
                else:
                    pk.write(path, cloud)
            return paths

        for name, (library, reader) in READERS.items():
            peer = Peer(library, lambda reader=reader: reader, _same_points)  # type: ignore[misc]
            yield Job(f"read {name}", lambda name=name: files(name), pk.read, [peer], round(FLOOR, 2), 1)  # type: ignore[misc]
