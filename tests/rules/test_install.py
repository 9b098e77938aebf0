"""A wheel built from the checkout works away from it."""

import subprocess
import sys
import zipfile

from tests.support import ROOT, run_python

DEMO = """
import pathlib, pcl_kernels.cli
assert pathlib.Path(pcl_kernels.cli.__file__).is_relative_to(pathlib.Path.cwd())
raise SystemExit(pcl_kernels.cli.main(["demo", "--out", "made"]))
"""


def test_the_wheel_holds_the_cuda_sources_and_runs_the_demo(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
    for source in (ROOT / "kernels_cu").rglob("*.cu*"):
        assert (tmp_path / "pcl_kernels" / source.relative_to(ROOT)).read_bytes() == source.read_bytes()
    assert (tmp_path / "pcl_kernels" / "py.typed").exists()
    run_python(DEMO, folder=tmp_path)
    assert (tmp_path / "made" / "manifest.json").exists()
