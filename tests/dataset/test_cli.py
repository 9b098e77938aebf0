import errno
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

from pcl_kernels import __version__, read
from pcl_kernels.cli import main
from pcl_kernels.dataset import VoxelDataset, job
from tests.dataset.test_dataset import write_scan
from tests.io.test_io import DATA
from tests.support import needs_data


@pytest.fixture(autouse=True)
def _in_a_folder_of_scans(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_scan(Path("scans/a.bin"))
    write_scan(Path("scans/b.bin"), seed=1)


def voxelize(options, inputs="scans"):
    return main(f"voxelize {inputs} --out voxels {options}".split())


def test_summary_accounts_for_every_point(capsys):
    rows = write_scan(Path("scans/a.bin"))
    rows[:10, 0], rows[10:110, 0] = float("nan"), 99
    rows.tofile("scans/a.bin")
    assert voxelize("--voxel-size 50 --bounds 0 -25 -25 50 25 25 --max-points 100") == 0
    output = capsys.readouterr()
    assert [" ".join(line.split()) for line in output.out.splitlines()] == [
        "Voxelized 2 scans into voxels: 1,000 points, 2 voxels",
        "kept 200 20.0%",
        "dropped: outside the bounds 100 10.0%",
        "dropped: over --max-points 690 69.0%",
        "dropped: over --max-voxels 0 0.0%",
        "dropped: NaN or infinite 10 1.0%",
        "Each point has 4 columns: x, y, z, intensity.",
    ]
    assert output.err == ""


def test_options_override_the_preset_and_negative_bounds_parse():
    assert voxelize("--preset kitti --bounds -1e2 -40. -.5 100 40 1 --max-voxels 7 --columns x,y,z,i") == 0
    dataset = VoxelDataset("voxels")
    assert dataset.columns == ("x", "y", "z", "i")
    assert dataset.settings == {
        "voxel_size": [0.05, 0.05, 0.1],
        "bounds": [-100, -40, -0.5, 100, 40, 1],
        "max_points": 5,
        "max_voxels": 7,
    }


@pytest.mark.parametrize(
    ("inputs", "options", "status", "message"),
    [
        ("scans", "", 2, "--preset or --voxel-size"),
        ("scans", "--preset kity", 2, "kitti-pillars"),
        ("scans", "--voxel-size 1 2", 1, "voxel_size"),
        ("scans", "--voxel-size nan", 1, "voxel_size"),
        ("scans", "--voxel-size 1 --bounds 1 1 1 0 0 0", 1, "bounds"),
        ("scans", "--preset kitti --max-points -1", 1, "max_points"),
        ("scans", "--preset kitti --workers 0", 1, "workers"),
        ("scans", "--preset kitti --columns four", 1, "columns"),
        ("scans", "--preset kitti --columns 5", 1, "--columns"),
        ("scans", "--preset kitti --dtype float16", 1, "--dtype"),
        ("scans", "--preset kitti --device tpu", 1, "device must be"),
        ("scans", "--preset kitti --device cuda:99", 1, "GPU"),
        ("scans absent.bin", "--preset kitti", 1, "absent.bin does not exist"),
    ],
)
def test_user_errors_give_a_message_and_create_nothing(capsys, inputs, options, status, message):
    assert voxelize(options, inputs) == status
    assert message in capsys.readouterr().err
    assert not Path("voxels").exists()


def test_an_unreadable_scan_is_named_and_fails_the_command(capsys):
    Path("scans/a.bin").write_bytes(Path("scans/a.bin").read_bytes()[:-1])
    assert voxelize("--preset kitti") == 1
    assert "a.bin: 7,999 bytes" in capsys.readouterr().err
    assert len(VoxelDataset("voxels")) == 1


def test_keeping_no_point_is_warned_of(capsys):
    assert voxelize("--voxel-size 1 --bounds 90 90 90 99 99 99") == 0
    assert "no point was kept" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (KeyboardInterrupt(), 130, "interrupted"),
        (OSError(errno.ENOSPC, "No space left on device"), 1, "No space left on device"),
        (MemoryError(), 1, "out of memory"),
    ],
)
def test_a_stopped_run_ends_with_one_line(capsys, monkeypatch, error, status, message):
    def fail(file, voxels):
        raise error

    monkeypatch.setattr(job, "save_arrays", fail)
    assert voxelize("--preset kitti") == status
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_terminal_gets_a_progress_bar(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", Terminal())
    assert voxelize("--preset kitti") == 0
    assert "0/2" in sys.stderr.getvalue()


def test_demo_works_twice_and_says_how_to_open_its_dataset(capsys):
    assert main(["demo"]) == main(["demo"]) == 0
    assert "VoxelDataset('pcl-kernels-demo')" in capsys.readouterr().out
    assert [len(scan["coords"]) > 10_000 for scan in VoxelDataset("pcl-kernels-demo")] == [True] * 4


def test_version_runs_as_a_module_without_loading_numba():
    command = [sys.executable, "-X", "importtime", "-m", "pcl_kernels", "--version"]
    result = subprocess.run(
        command, capture_output=True, text=True, check=True, cwd=Path(__file__).parents[2]
    )
    assert result.stdout == f"pcl-kernels {__version__}\n"
    assert "numba" not in result.stderr


@needs_data
def test_real_kitti_scans_are_voxelized_with_the_preset(capsys):
    scans = [str(path) for path in DATA.glob("kitti_00000*.bin")]
    assert main(["voxelize", *scans, "--out", "voxels", "--preset", "kitti"]) == 0
    assert "3 scans into voxels: 373,751 points" in capsys.readouterr().out
    assert [scan["points"].shape[1:] for scan in VoxelDataset("voxels")] == [(5, 4)] * 3


def test_json_report_names_failures(capsys):
    Path("scans/c.pcd").write_text("no cloud")
    assert voxelize("--preset kitti --reduce mean --json") == 1
    report = json.loads(capsys.readouterr().out)
    assert (report["scans"], report["out_dir"], report["failed"][0]["source"]) == (2, "voxels", "c.pcd")
    assert report["points"] + sum(report["dropped"].values()) == 1000


def test_info_describes_a_file_and_a_dataset(capsys):
    Path("a.csv").write_text("x,y,z,ring\n1,2,3,7\nnan,5,6,9\n")
    assert main(["info", "a.csv"]) == 0
    assert "ring int64 7 to 9" in " ".join(capsys.readouterr().out.split())
    assert main(["info", "a.csv", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["non_finite"] == 1
    voxelize("--preset kitti")
    assert main(["info", "voxels"]) == 0
    assert "finished True scans 2" in " ".join(capsys.readouterr().out.split())


def test_convert_carries_labels_and_replaces_nothing_unasked(capsys):
    Path("scans/a.label").write_bytes(bytes([7, 0, 0, 0]) * 500)
    assert main(["convert", "scans/a.bin", "a.laz"]) == 0
    assert set(read("a.laz").fields["label"]) == {7}
    assert main(["convert", "scans/b.bin", "a.laz"]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert main(["convert", "scans/b.bin", "a.laz", "--overwrite", "--fields", "xyz", "--finite"]) == 0
    assert (read("a.laz").xyz == read("scans/b.bin").xyz).all()
