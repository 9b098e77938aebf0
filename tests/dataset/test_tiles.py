"""Inputs that are streamed into tiles."""

import numpy as np
import pytest

import pcl_kernels as pk
from pcl_kernels.dataset import job
from tests.dataset.test_dataset import snapshot
from tests.support import assert_same

OPTIONS = {
    "voxel_size": (0.3, 0.7, 1),
    "labels": "classification",
    "point_labels": True,
    "fields": ["intensity"],
}


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(job, "STREAMED_POINTS", 700)


def write_survey(path, rng, reach=6):
    fields = {name: rng.integers(0, 9, 5000) for name in ("intensity", "classification")}
    path.parent.mkdir(exist_ok=True)
    pk.write(
        path,
        pk.Cloud(
            rng.uniform(-reach, reach, (5000, 3)).round(1), fields | {"withheld": rng.random(5000) < 0.01}
        ),
    )


@pytest.mark.parametrize(
    "options", [{"max_points": 2}, {"reduce": "mean"}, {"reduce": "max", "bounds": (-5, -4, -3, 4, 5, 6)}]
)
def test_tiled_voxels_equal_those_of_the_whole(rng, tmp_path, options):
    write_survey(tmp_path / "a.laz", rng)
    whole_report = pk.voxelize_dataset(tmp_path / "a.laz", tmp_path / "whole", **OPTIONS | options)
    report = pk.voxelize_dataset(tmp_path / "a.laz", tmp_path / "tiled", **OPTIONS | options, tile_size=4)
    assert (report.points, report.dropped) == (whole_report.points, whole_report.dropped)
    (whole,), tiles = pk.VoxelDataset(tmp_path / "whole"), pk.VoxelDataset(tmp_path / "tiled")
    assert len(tiles) >= 9
    for tile in tiles:
        assert {f"a.laz/{x}_{y}" for x, y in tile["coords"][:, :2] // (13, 6)} == {tile["source"]}
    batch = pk.collate(tiles)
    ours, theirs = np.lexsort(batch["coords"].T), np.lexsort(whole["coords"].T)
    for name in ("coords", "counts", "labels", "points" if "max_points" in options else "features"):
        assert_same(batch[name][ours], whole[name][theirs])
    assert_same(
        batch["coords"][batch["point_to_voxel"]],
        whole["coords"][whole["point_to_voxel"][batch["point_rows"]]],
    )
    assert_same(batch["point_labels"], whole["point_labels"][batch["point_rows"]])


def test_tiled_inputs_resume_change_and_are_renamed_as_wholes(rng, tmp_path, monkeypatch):
    def run(out="in/out"):
        return pk.voxelize_dataset(tmp_path / "in", tmp_path / out, **OPTIONS, tile_size=4, workers=1)

    def stop_at_the_second(self, source, arrays):
        if source == "b.las/0_0":
            raise KeyboardInterrupt
        return write(self, source, arrays)

    for name in "ab":
        write_survey(tmp_path / f"in/{name}.las", rng)
    write = job.Job._write
    with monkeypatch.context() as patch:
        patch.setattr(job.Job, "_write", stop_at_the_second)
        with pytest.raises(KeyboardInterrupt):
            run()
    report = run()
    assert 2 * report.unchanged == report.scans == run().unchanged
    write_survey(tmp_path / "in/a.las", rng, reach=2)
    (tmp_path / "in/b.las").rename(tmp_path / "in/c.las")
    run()
    run("fresh")
    assert snapshot(tmp_path / "in/out") == snapshot(tmp_path / "fresh")


def test_an_input_with_no_tile_still_accounts_for_its_points(rng, tmp_path):
    write_survey(tmp_path / "a.las", rng)
    report = pk.voxelize_dataset(
        tmp_path, tmp_path / "out", **OPTIONS, tile_size=4, bounds=(90, 90, 90, 99, 99, 99)
    )
    assert (report.points, sum(vars(report.dropped).values())) == (0, 5000)
    with pytest.raises(ValueError, match="tile_size"):
        pk.voxelize_dataset(tmp_path, tmp_path / "other", **OPTIONS, tile_size=0.5)


@pytest.mark.parametrize("tile_size", [None, 4])
def test_clamping_keeps_the_points_outside_the_bounds(rng, tmp_path, tile_size):
    write_survey(tmp_path / "a.las", rng)
    grid = {"voxel_size": 1, "bounds": (-5, -5, -1, 5, 5, 1), "outside": "clamp"}
    report = pk.voxelize_dataset(tmp_path / "a.las", tmp_path / "out", **grid, tile_size=tile_size)
    assert (report.voxels, report.points + report.dropped.withheld) == (200, 5000)
    del grid["outside"]
    with pytest.raises(ValueError, match="outside is clamp, not drop"):
        pk.voxelize_dataset(tmp_path / "a.las", tmp_path / "out", **grid, tile_size=tile_size)
