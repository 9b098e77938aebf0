"""Any function over a survey: each point once, buffers, failures and reruns."""

import functools
import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import pcl_kernels as pk
from pcl_kernels.survey import results, spool
from pcl_kernels.survey.fingerprint import fingerprint
from tests.support import run_python
from tests.survey.surveys import ORIGIN, hillside, quarters, read_all, times_written, write_all

CLOUD = hillside(6000, 100)
RADIUS = 5


def counted(tile, radius=RADIUS):
    return tile.with_fields(near=pk.radius_count(tile.xyz, radius))


def same(tile):
    return tile


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(spool, "CHUNK_POINTS", 1024)
    monkeypatch.setattr(spool, "BLOCK_POINTS", 32)
    monkeypatch.setattr(results, "STREAMED_POINTS", 700)


@pytest.fixture
def survey(tmp_path):
    return write_all(tmp_path / "in", **quarters(CLOUD))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


CUTS = {
    "whole": {"a": CLOUD},
    "quarters": quarters(CLOUD),
    "overlapping": {"a": CLOUD[::2], "b": CLOUD[1::2], "none": CLOUD[:0]},
}


@pytest.mark.parametrize("cut", CUTS)
@pytest.mark.parametrize("options", [{}, {"tile_size": 30}, {"part_points": 900}], ids=str)
def test_tiles_give_what_the_whole_gives(cut, options, tmp_path, out):
    inputs = write_all(tmp_path / "in", **CUTS[cut])
    report = pk.map_tiles(counted, inputs, out, buffer=RADIUS + 0.1, **options)
    found, expected = read_all(out), counted(read_all(inputs))
    assert (report.points, report.failed) == (len(CLOUD), ())
    assert sorted(report.tiles) == sorted(out.glob("*.laz"))
    np.testing.assert_array_equal(found.xyz, expected.xyz)
    np.testing.assert_equal(found.fields, expected.fields)
    assert all(found.metadata[name] == CLOUD.metadata[name] for name in CLOUD.metadata)
    assert not list(out.rglob("*.spool")) + list(out.rglob("*.points"))


def test_a_large_file_goes_in_parts_and_keeps_its_order(tmp_path, out):
    sizes = []

    def backwards(tile):
        sizes.append(len(tile))
        return tile[::-1]

    pk.map_tiles(backwards, write_all(tmp_path / "in", a=CLOUD), out, buffer=2, part_points=1000)
    assert max(sizes) < 1100
    np.testing.assert_array_equal(pk.read(out / "a.laz")["gps_time"], CLOUD["gps_time"])


def test_inputs_keep_their_own_fields_and_scales(tmp_path, out):
    fine = pk.Cloud(CLOUD.xyz[1::2] + 0.001, {"echo": np.arange(3000.0)}, {"scale": [0.001] * 3})
    inputs = write_all(tmp_path / "in", a=CLOUD[::2], b=fine)
    assert not pk.map_tiles(same, inputs, out, buffer=5).failed
    for name in ("a.laz", "b.laz"):
        assert (out / name).read_bytes() == (inputs / name).read_bytes()


def test_points_on_edges_copies_and_far_points_are_written_once(tmp_path, out):
    lattice = np.mgrid[-10:11, -10:11, :1].reshape(3, -1).T / 10
    xyz = np.concatenate([lattice, np.zeros((500, 3)), [[10_000, 10_000, 0]]])
    inputs = write_all(tmp_path / "in", a=pk.Cloud(xyz, {"gps_time": np.arange(len(xyz), dtype=float)}))
    assert not pk.map_tiles(same, inputs, out, buffer=0, tile_size=0.3, part_points=100).failed
    np.testing.assert_array_equal(read_all(out)["gps_time"], np.arange(len(xyz)))


def test_points_may_be_moved_out_of_their_tile_or_dropped(survey, out):
    def high(tile):
        return tile.with_fields(x=tile["x"] + 1000)[tile["y"] > ORIGIN[1] + 70]

    assert not pk.map_tiles(high, survey, out, buffer=9, part_points=1200).failed
    np.testing.assert_array_equal(read_all(out)["gps_time"], high(CLOUD)["gps_time"])


def test_new_points_are_written_once(tmp_path, out):
    def centres(tile):
        return pk.Cloud(np.unique(tile.xyz // 4, axis=0) * 4 + 2)

    pk.map_tiles(centres, write_all(tmp_path / "in", **CUTS["overlapping"]), out, buffer=12, tile_size=30)
    found = read_all(out)
    assert sorted(found.xyz.tolist()) == centres(CLOUD).xyz.tolist()
    assert found.metadata["crs"] == "EPSG:25832"


@pytest.mark.parametrize(
    ("function", "words"),
    [(lambda tile: tile.xyz, "must return a Cloud"), (lambda tile: pk.Cloud(tile.xyz + 1), "tile_row")],
)
def test_a_result_that_cannot_be_placed_fails(function, words, survey, out):
    report = pk.map_tiles(function, survey, out, buffer=1)
    assert [words in failure.error for failure in report.failed] == [True] * 4


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_a_rerun_does_only_the_parts_that_are_missing(error, survey, tmp_path, out):
    obstacle, log = tmp_path / "obstacle", tmp_path / "log"

    def fragile(tile):
        if obstacle.exists() and (np.array(tile.metadata["tile_bounds"][:2]) > ORIGIN[:2] + 70).all():
            raise error("in the corner")
        with log.open("a") as file:
            print(tile.metadata["tile_bounds"], file=file)
        return tile

    run = functools.partial(pk.map_tiles, fragile, survey, out, buffer=2, part_points=700, workers=1)
    obstacle.touch()
    if error is KeyboardInterrupt:
        with pytest.raises(KeyboardInterrupt):
            run()
    else:
        assert [failure.error for failure in run().failed] == ["q3.laz: RuntimeError: in the corner"]
        assert sorted(times_written(out)) == ["q0.laz", "q1.laz", "q2.laz"]
    obstacle.unlink()
    assert run().points == len(read_all(out)) == len(CLOUD)
    assert run().unchanged == 4
    assert len(log.read_text().splitlines()) == len(set(log.read_text().splitlines())) == 16


def test_a_changed_input_is_done_again_with_its_neighbours(survey, out):
    write_all(survey, far=CLOUD.with_fields(x=CLOUD["x"] + 500))
    pk.map_tiles(counted, survey, out, buffer=RADIUS)
    write_all(survey, q0=quarters(CLOUD)["q0"][::2])
    assert pk.map_tiles(counted, survey, out, buffer=RADIUS).unchanged == 1
    (out / "q1.laz").write_bytes(b"damaged")
    (out / "q2.laz").unlink()
    report = pk.map_tiles(counted, survey, out, buffer=RADIUS)
    assert (report.unchanged, report.points) == (3, len(read_all(out)))


def test_tiles_that_an_input_no_longer_has_are_deleted(tmp_path, out):
    pk.map_tiles(same, write_all(tmp_path / "in", a=CLOUD), out, buffer=0, tile_size=60)
    report = pk.map_tiles(same, write_all(tmp_path / "in", a=CLOUD[:1]), out, buffer=0, tile_size=60)
    assert list(report.tiles) == list(out.glob("*.laz"))


def test_tiles_of_other_inputs_stay(survey, out):
    pk.map_tiles(same, survey / "q0.laz", out, buffer=0)
    assert pk.map_tiles(same, survey / "q1.laz", out, buffer=0).earlier_tiles == (out / "q0.laz",)


def test_another_function_keeps_no_tile_unless_it_has_the_same_key(survey, out):
    def run(function, **options):
        return pk.map_tiles(function, survey, out, buffer=RADIUS, **options).unchanged

    assert [run(functools.partial(counted, radius=radius)) for radius in (1, 1, 2, 1)] == [0, 4, 0, 0]
    assert [run(same, key="a"), run(counted, key="a"), run(counted, key="b")] == [0, 4, 0]
    assert run(lambda tile: 1 / 0) == 0
    assert not times_written(out)


def test_a_function_that_changes_as_it_runs_is_still_itself(survey, out):
    calls = []
    for _ in range(3):
        pk.map_tiles(lambda tile: calls.append(1) or tile, survey, out, buffer=0)
    assert len(calls) == 4


def fingerprint_in(program):
    variables = {"__name__": __name__}
    exec(program, variables)
    return fingerprint(variables["function"])


def test_a_fingerprint_follows_what_a_function_uses():
    program = """
import dataclasses, numpy as np, pcl_kernels as pk
from pcl_kernels.survey.fingerprint import fingerprint
LIMITS, WEIGHTS = {"low": 1}, np.array([2.0])
def helper(tile, names={"a", "b", "c", "d"}, scale=3): return tile * 4 * WEIGHTS
@dataclasses.dataclass(frozen=True)
class Step:
    size: int
    names: list[str] = dataclasses.field(default_factory=list)
    def __call__(self, tile): return pk.knn([helper(tile) for _ in "5"], LIMITS["low"])
function = Step(6)
"""
    assert len({fingerprint_in(program.replace(digit, "9")) for digit in "1234567"}) == 7
    program += "print(fingerprint(function))"
    assert run_python(program) == run_python(program)
    lock = threading.Lock()
    assert fingerprint(lambda: lock) == fingerprint(lambda: lock)


def test_a_fingerprint_follows_submodules_special_methods_and_decorating_objects():
    program = """
import functools, types
package = types.ModuleType("package")
package.module = types.ModuleType("package.module")
package.module.package, package.module.helper = package, lambda tile: tile * 1
class Repeated:
    def __init__(self, function, times):
        functools.update_wrapper(self, function)
        self.times = times
    def __len__(self): return 2
    def __call__(self, tile): return self.__wrapped__(tile) * self.times * len(self)
function = Repeated(lambda tile: package.module.helper(tile), 3)
"""
    assert len({fingerprint_in(program.replace(digit, "9")) for digit in "12345"}) == 4


def test_other_settings_are_refused(survey, out):
    pk.map_tiles(same, survey, out, buffer=1)
    before = times_written(out)
    for options in ({"buffer": 2}, {"buffer": 1, "tile_size": 20}):
        with pytest.raises(ValueError, match="other settings"):
            pk.map_tiles(same, survey, out, **options)
    assert times_written(out) == before


def test_an_unreadable_input_does_not_stop_the_rest(survey, out):
    whole = (survey / "q0.laz").read_bytes()
    (survey / "q0.laz").write_bytes(whole[:2000])
    report = pk.map_tiles(counted, survey, out, buffer=RADIUS + 0.1)
    assert ([failure.source for failure in report.failed], len(report.tiles)) == (["q0"], 3)
    (survey / "q0.laz").write_bytes(whole)
    pk.map_tiles(counted, survey, out, buffer=RADIUS + 0.1)
    np.testing.assert_array_equal(read_all(out)["near"], counted(read_all(survey))["near"])


def test_other_formats_are_taken_by_name_and_missing_points_are_not_dropped(tmp_path, out):
    pk.write(tmp_path / "a.pcd", pk.Cloud(np.float32([[0.1, 0.2, 0.3]]), {"ring": [7]}))
    pk.write(tmp_path / "b.pcd", pk.Cloud(np.float32([[np.nan] * 3])))
    (failure,) = pk.map_tiles(same, tmp_path.glob("*.pcd"), out, buffer=1).failed
    assert "--finite" in failure.error
    assert pk.read(out / "a.laz").array("ring").tolist() == pk.read(tmp_path / "a.pcd").array("ring").tolist()


def test_no_file_but_its_own_is_overwritten(survey, tmp_path, out):
    before = times_written(survey)
    (tmp_path / "link").symlink_to(survey)
    for folder in (survey, tmp_path / "link"):
        with pytest.raises(ValueError, match="never overwritten"):
            pk.map_tiles(same, survey / "q0.laz", folder, buffer=0)
    namesake = write_all(tmp_path / "other", q0=CLOUD)
    with pytest.raises(FileExistsError, match="not made from it"):
        pk.map_tiles(same, namesake, survey, buffer=0)
    pk.map_tiles(same, survey, out, buffer=0)
    with pytest.raises(FileExistsError, match="not made from it"):
        pk.map_tiles(same, namesake, out, buffer=0)
    assert times_written(survey) == before


def test_outputs_below_the_inputs_are_not_inputs(survey):
    for unchanged in (0, 4):
        report = pk.map_tiles(same, [survey, survey / "q0.laz"], survey / "out", buffer=0)
        assert (report.points, report.unchanged) == (len(CLOUD), unchanged)


@pytest.mark.parametrize(
    "options", [{"buffer": -1}, {"buffer": np.inf}, {"tile_size": 0}, {"part_points": 0}, {"executor": "a"}]
)
def test_bad_arguments_create_nothing(options, survey, out):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        pk.map_tiles(same, survey, out, **{"buffer": 1} | options)
    assert not out.exists()


def test_different_coordinate_systems_are_refused(survey, out):
    with pytest.raises(ValueError, match="different coordinate systems"):
        pk.map_tiles(same, write_all(survey, z=hillside(9, crs="EPSG:25833")), out, buffer=1)


@pytest.mark.parametrize("part_points", [1000, 100_000])
def test_a_task_that_a_cluster_repeats_does_no_harm(part_points, survey, out):
    class Repeating(ThreadPoolExecutor):
        def submit(self, work, task):
            return super().submit(lambda: work(task) and work(task))

    seen = []

    def noted(tile):
        seen.append(tile.metadata["tile_bounds"])
        return tile

    with Repeating(1) as executor:
        report = pk.map_tiles(noted, survey, out, buffer=3, part_points=part_points, executor=executor)
    assert (report.points, len(seen)) == (len(CLOUD), len(set(seen)))


@pytest.mark.parametrize("kind", ["processes", "dask"])
def test_executors_write_the_same_bytes(kind, survey, tmp_path, out):
    if kind == "dask":
        local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        executor = pytest.importorskip("distributed").Client(n_workers=1, set_as_default=False, **local)
    else:
        executor = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with executor:
        pk.map_tiles(same, survey, out, buffer=3, part_points=1000, executor=executor)
    for path in survey.iterdir():
        assert (out / path.name).read_bytes() == path.read_bytes()
