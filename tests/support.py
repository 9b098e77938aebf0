"""Inputs and comparisons that several test files use."""

import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
REAL_DATA = ROOT.parent / "shared" / "data"


def each_golden(operator):
    """Parametrize ``golden`` over the files that an upstream program wrote."""
    paths = sorted((ROOT / "tests" / "golden").glob(f"{operator}__*.npz"))
    assert paths, operator
    return pytest.mark.parametrize(
        "golden", [dict(np.load(path)) for path in paths], ids=[p.stem for p in paths]
    )


def real_scan(name, columns=4):
    if not (REAL_DATA / name).exists():
        pytest.skip(f"the real scans are not in {REAL_DATA}")
    return np.fromfile(REAL_DATA / name, np.float32).reshape(-1, columns)


def assert_same(actual, expected):
    """The same dtype, shape and bits, field by field. Only a NaN's own bits may differ."""
    if dataclasses.is_dataclass(expected):
        assert type(actual) is type(expected)
        actual, expected = tuple(vars(actual).values()), tuple(vars(expected).values())
    if isinstance(expected, tuple):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
        return
    np.testing.assert_array_equal(actual, expected, strict=True)
    if np.asarray(expected).dtype.kind == "f":
        np.testing.assert_array_equal(
            np.signbit(actual) | np.isnan(actual), np.signbit(expected) | np.isnan(expected)
        )


def random_splits(rng, rows, segments):
    """Splits with empty segments first, last and in between."""
    cuts = np.sort(rng.integers(0, rows + 1, segments - 1))
    return np.concatenate([[0, 0], cuts[:1], cuts, [rows, rows]])


def sorted_by_row(found, *keys):
    """A neighbour list with each query's neighbours in the order of some keys, and then of their rows."""
    queries = np.repeat(np.arange(len(found.row_splits) - 1), np.diff(found.row_splits))
    order = np.lexsort((found.indices, *keys, queries))
    return type(found)(found.indices[order], found.row_splits, found.distances[order])


def table_of(backend, found):
    """A kernel map's input row for each offset and output row, or -1."""
    table = np.full((len(found.offsets), found.num_outputs), -1, np.int32)
    for k, row in enumerate(table):
        inputs, outputs = backend.get(found.pairs(k))
        row[outputs] = inputs
    return table


def run_python(code, *arguments, folder=ROOT, **environment):
    """Run a program in a new interpreter, and return what it printed."""
    process = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        env={**os.environ, **environment},
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=900,
        check=False,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout.strip()


def assert_close(actual, expected, tolerance):
    """The same shape, and values within ``tolerance`` of the largest."""
    scale = np.abs(np.nan_to_num(expected)).max(initial=0)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


def assert_adjoint(inputs, gradient, outputs, grad):
    """⟨f(x), g⟩ = ⟨x, backward(g)⟩, in float64."""
    assert gradient.shape == inputs.shape
    assert np.vdot(outputs, grad) == pytest.approx(np.vdot(inputs, gradient), rel=1e-10)


needs_data = pytest.mark.skipif(not REAL_DATA.exists(), reason=f"the real data is not in {REAL_DATA}")


def share_out_small_inputs(patch, threads):
    """Cut up the work on a few hundred points as that on millions is, for so many threads."""
    lowered = {
        "ragged.buckets.MIN_SHARED_SORT": 64,
        "ragged.buckets.SMALL_BUCKET": 32,
        "ragged.buckets.CACHED_BUCKET": 64,
        "voxels.grouping.CACHED_RUNS": 100,
        "voxels.grouping.MIN_SHARED_RUNS": 20,
        "voxels.grouping.SHARE_RUNS": 30,
        "search.growth.MIN_BRANCH": 40,
        "search.growth.MAX_BRANCH": 200,
    }
    for name, value in lowered.items():
        patch.setattr(f"pcl_kernels._cpu.{name}", value)
    for module in ("ragged.buckets", "search.growth", "voxels.grouping"):
        patch.setattr(f"pcl_kernels._cpu.{module}.threads_at_hand", lambda: threads)
