import os

import numpy as np
import pytest

import pcl_kernels as pk
from tests.support import ROOT

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")

each_notebook = pytest.mark.parametrize(
    "path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem
)
# What is known of the simulated data.
FINDINGS = {
    "6_aerial_survey": ["100.0% of the file's own ground"],
    "7_map_and_change": ["Scan 2 moved 0.80", "converged", "At x = 18.9"],
}


@pytest.fixture(autouse=True)
def _kernels_import_this_checkout(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)


def execute(notebook, tmp_path):
    """Gives what it prints."""
    if any(".tif" in cell.source for cell in notebook.cells):
        pytest.importorskip("rasterio")
    folder = tmp_path / "working"
    folder.mkdir()
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": folder}}).execute()
    assert not list(folder.iterdir())
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert not [
        output.text for output in outputs if output.get("name") == "stderr" and "Runtime" in output.text
    ]
    assert any("image/png" in output.get("data", ()) for output in outputs)
    return "".join(output.get("text", "") for output in outputs)


@each_notebook
def test_a_notebook_is_stored_without_outputs_and_runs(path, tmp_path):
    notebook = nbformat.read(path, 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    assert "This suits" in notebook.cells[0].source
    printed = execute(notebook, tmp_path)
    assert [text for text in FINDINGS.get(path.stem, ()) if text not in printed] == []


@each_notebook
def test_one_changed_line_makes_it_take_a_users_file(path, tmp_path):
    """One with map coordinates, missing points and no fields."""
    xyz = pk.sample_scan(1).xyz[::4] + np.array([515_000.0, 4_918_000.0, 90.0])
    xyz[::50] = float("nan")
    pk.write(tmp_path / "mine.ply", pk.Cloud(xyz))
    notebook, mine = nbformat.read(path, 4), repr(str(tmp_path / "mine.ply"))
    kept, _, line = notebook.cells[1].source.rpartition("\n")
    name = line.partition(" ")[0]
    back_to_the_sensor = np.eye(4)
    back_to_the_sensor[:3, 3] = -515_000, -4_918_000, -90
    values = {
        "scans": mine,
        "cloud": f"pk.read({mine})",
        "clouds": f"[pk.read({mine})[start::2] for start in (0, 1)]",
        "sweeps": f"[({mine}, {back_to_the_sensor.tolist()})]",
    }
    notebook.cells[1].source = f"{kept}\n{name} = {values[name]}"
    execute(notebook, tmp_path)


def test_the_aerial_notebook_keeps_a_tile_in_feet(tmp_path):
    notebook = nbformat.read(ROOT / "notebooks" / "6_aerial_survey.ipynb", 4)
    notebook.cells[
        1
    ].source += '\ncloud = pk.Cloud((cloud.xyz / 0.3048).round(2), cloud.fields, {"crs": "EPSG:2222"})'
    check = 'print(pk.read(out / "classified.laz").metadata["crs"], f"{terrain.cell:.2f} {tops.max():.0f}")'
    notebook.cells.append(nbformat.v4.new_code_cell(check))
    printed = execute(notebook, tmp_path)
    assert "0.49 m apart" in printed
    assert "EPSG:2222 3.28 26" in printed
