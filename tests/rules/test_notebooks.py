import numpy as np
import pytest

import pcl_kernels as pk
from tests.support import ROOT

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")

each_notebook = pytest.mark.parametrize(
    "path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem
)


def execute(notebook):
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": ROOT}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert not [
        output.text for output in outputs if output.get("name") == "stderr" and "Runtime" in output.text
    ]
    assert any("image/png" in output.get("data", ()) for output in outputs)


@each_notebook
def test_a_notebook_is_stored_without_outputs_and_runs(path):
    notebook = nbformat.read(path, 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    execute(notebook)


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
        "sweeps": f"[({mine}, {back_to_the_sensor.tolist()})]",
    }
    notebook.cells[1].source = f"{kept}\n{name} = {values[name]}"
    execute(notebook)
