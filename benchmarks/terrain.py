"""The ground, rasters and registration: accuracy and speed, beside Patchwork++, PDAL, SciPy and small_gicp.

PDAL's Python package comes from conda-forge, as ``python-pdal``.
"""

import argparse
import contextlib
import functools
import importlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import pcl_kernels as pk

from .harness import Call, Host, Job, Peer, print_header, print_row, print_table
from .labelled import LabelledScan, ground_f1, isprs_samples, labelled_scans, pose_error, split_scan

VOXEL_SIZE, MAX_DISTANCE = 0.25, 1.0


@functools.cache
def _patchwork(sensor_height: float) -> Any:
    import pypatchworkpp

    settings = pypatchworkpp.Parameters()
    settings.sensor_height, settings.verbose = sensor_height, False
    return pypatchworkpp.patchworkpp(settings)


def _ground_by_patchwork(scan: LabelledScan) -> Any:
    finder, mask = _patchwork(scan.sensor_height), np.zeros(len(scan.points), bool)
    finder.estimateGround(scan.points)
    mask[finder.getGroundIndices()] = True
    return mask


def _for_pdal(points: Any, is_ground: Any = False) -> Any:
    names = "X", "Y", "Z", "Classification", "ReturnNumber", "NumberOfReturns"
    columns = np.broadcast_arrays(*points.T, np.uint8(1) + is_ground, np.uint8(1), np.uint8(1))
    return np.rec.fromarrays(columns, names=names)


def _by_pdal(stage: str, records: Any) -> Any:
    import pdal

    pipeline = pdal.Filter(type=f"filters.{stage}").pipeline(records)
    pipeline.execute()
    return pipeline.arrays[0]


def _ground_by_pdal(records: Any) -> Any:
    return _by_pdal("smrf", records)["Classification"] == 2


def _highest_by_scipy(points: Any) -> Any:
    from scipy.stats import binned_statistic_2d

    edges = [np.arange(np.floor(axis.min()), np.floor(axis.max()) + 2) for axis in points.T[:2]]
    return binned_statistic_2d(*points.T, "max", edges).statistic.T[::-1]


def _motion_by_small_gicp(pair: Any) -> Any:
    import small_gicp

    options = {"downsampling_resolution": VOXEL_SIZE, "max_correspondence_distance": MAX_DISTANCE}
    return small_gicp.align(pair[1], pair[0], num_threads=2, **options).T_target_source


def _motion(pair: Any) -> Any:
    return pk.register(pair[0], pair[1], MAX_DISTANCE, voxel_size=VOXEL_SIZE).matrix


def _widened(pair: Any) -> Any:
    return [cloud.astype(float) for cloud in pair[:2]]


def _real_pairs(folder: Path) -> list[tuple[Any, Any, Any]]:
    """Consecutive KITTI scans, and small_gicp's own pair, with their published motions."""
    scans = [pk.read(folder / f"kitti_00000{number}.bin").xyz for number in range(3)]
    poses = [
        np.append(row, (0, 0, 0, 1)).reshape(4, 4) for row in np.loadtxt(folder / "kitti_000000-2_poses.txt")
    ]
    source, target = (
        pk.read(folder / name).xyz for name in ("little_endian_lidar.ply", "small_gicp_target.ply")
    )
    pairs = [(scans[n + 1], scans[n], np.linalg.inv(poses[n]) @ poses[n + 1]) for n in range(2)]
    return [*pairs, (source, target, np.loadtxt(folder / "small_gicp_T_target_source.txt"))]


def _print_scores(name: str, peer: str, ours: Call, theirs: Call, items: list[Any]) -> None:
    def scores(score: Call) -> str:
        found = np.array([score(item) for item in items])
        return f"{found.mean():.3g}" + f" ({', '.join(f'{one:.3g}' for one in found)})" * (len(found) <= 8)

    peers = "not installed"
    with contextlib.suppress(ImportError):
        peers = scores(theirs)
    print_row(name, scores(ours), peer, peers)


def print_accuracy(folder: Path) -> None:
    print_header("Score: mean (files)", "Ours", "Peer", "Peer's")

    def fresh_patchwork(scan: LabelledScan) -> float:
        _patchwork.cache_clear()  # it learns from one scan for the next
        return 100 * ground_f1(_ground_by_patchwork(scan), scan)

    _print_scores(
        "`scan_ground`, F1 in %",
        "Patchwork++",
        lambda scan: 100 * ground_f1(pk.scan_ground(scan.points), scan),
        fresh_patchwork,
        list(labelled_scans(folder)),
    )
    _print_scores(
        "`terrain_ground`, error in %",
        "PDAL SMRF",
        lambda item: 100 * np.mean(pk.terrain_ground(item[0]) != item[1]),
        lambda item: 100 * np.mean(_ground_by_pdal(_for_pdal(item[0])) != item[1]),
        list(isprs_samples(folder)),
    )
    rng, real = np.random.default_rng(1), _real_pairs(folder)
    halves = [split_scan(pair[1], rng) for pair in real for _ in range(8)]

    def error(find: Call, part: int) -> Call:
        return lambda pair: pose_error(find(_widened(pair)), pair[2])[part] * (1000, 1)[part]

    for name, pairs in (("24 pairs of halves", halves), ("real pairs", real)):
        for part, unit in enumerate(("mm", "degrees")):
            contenders = error(_motion, part), error(_motion_by_small_gicp, part)
            _print_scores(f"`register`, {name}, error in {unit}", "small_gicp", *contenders, pairs)


def _mostly_equal(ours: Any, theirs: Any) -> None:
    assert np.mean(ours == theirs) > 0.85


def _peer(
    name: str, module: str, call: Call, check: Callable[[Any, Any], None], convert: Call = lambda item: item
) -> Peer:
    def build() -> Call:
        importlib.import_module(module)
        return call

    return Peer(name, build, check, convert)


def jobs(folder: Path) -> Iterator[Job]:
    tile = pk.read(folder / "lidr_topography.laz")

    def survey(count: int, layers: int) -> Callable[[], list[Any]]:
        """Copies of the tile, mirrored so that they meet, and some laid over others to be denser."""
        corner, side = tile.xyz.min(axis=0), np.ptp(tile.xyz, axis=0) * (1, 1, 0)
        local, parts = tile.xyz - corner, []
        for number in range(-(-count // len(local))):
            place = np.array([*divmod(number // layers, 2), 0])
            parts.append(
                corner + np.where(place % 2, side - local, local) + place * side + number % layers * 0.07
            )
        return lambda: [np.concatenate(parts)[:count]]

    def same_heights(ours: Any, theirs: Any) -> None:
        assert np.median(abs(ours - theirs["HeightAboveGround"])) < 0.3

    def same_motion(ours: Any, theirs: Any) -> None:
        assert np.less(pose_error(ours, theirs), (0.02, 0.2)).all()

    peer = _peer("Patchwork++", "pypatchworkpp", _ground_by_patchwork, _mostly_equal)
    scans = list(labelled_scans(folder))[:3]
    yield Job("scan_ground", lambda: scans, lambda scan: pk.scan_ground(scan.points), [peer], 4, 10)
    peer = _peer("PDAL SMRF", "pdal", _ground_by_pdal, _mostly_equal, _for_pdal)
    yield Job("terrain_ground, 385,000 points", survey(385_000, 1), pk.terrain_ground, [peer], 20, 100)
    peer = _peer("SciPy", "scipy", _highest_by_scipy, np.testing.assert_array_equal)
    for layers, name in ((1, "1"), (10, "9")):
        name = f"rasterize, 700,000 points, {name} to a cell"
        yield Job(
            name, survey(700_000, layers), lambda points: pk.rasterize(points, 1).values, [peer], 10, 25
        )
    peer = _peer(
        "PDAL hag_nn",
        "pdal",
        functools.partial(_by_pdal, "hag_nn"),
        same_heights,
        lambda item: _for_pdal(*item),
    )
    inputs = [(tile.xyz, tile["classification"] == 2)]
    yield Job(
        "height_above_ground, 73,000 points",
        lambda: inputs,
        lambda item: pk.height_above_ground(*item),
        [peer],
        10,
        25,
    )
    peer = _peer("small_gicp", "small_gicp", _motion_by_small_gicp, same_motion, _widened)
    yield Job("register, two scans at 0.25 m", lambda: _real_pairs(folder)[:2], _motion, [peer], 2.5, 5)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.terrain", description=__doc__)
    parser.add_argument("folder", type=Path, help="with the files that docs/terrain.md names")
    folder = parser.parse_args().folder
    print_accuracy(folder)
    if not print_table(Host(), jobs(folder)):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
