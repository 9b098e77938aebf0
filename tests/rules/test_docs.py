"""The manual's examples run, its links lead somewhere, and its reference is up to date."""

import re
import runpy
import subprocess
import sys

import pytest

import pcl_kernels as pk
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def examples_in(page):
    return re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", list(filter(examples_in, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    code = "\n".join(examples_in(page))
    for library in ("torch", "scipy"):
        if library in code:
            pytest.importorskip(library)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sequences").mkdir()
    scan = pk.sample_scan()
    pk.write("tile.laz", scan)
    scan.array("intensity").tofile("sequences/0.bin")
    if "__main__" in code:  # it starts processes, so it has to be a file
        (tmp_path / "example.py").write_text(code, encoding="utf-8")
        subprocess.run([sys.executable, "example.py"], check=True, timeout=600)
        return
    exec(compile(code, page.name, "exec"), {"pk": pk, "scan_a": scan.xyz, "scan_b": scan.xyz})


@each_page
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_reference_matches_the_docstrings():
    maker = runpy.run_path(ROOT / "docs" / "make_api.py")
    assert maker["PAGE"].read_text(encoding="utf-8") == maker["page"](), "run python docs/make_api.py"
