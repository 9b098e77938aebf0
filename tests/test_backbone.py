import pytest

from benchmarks import backbone
from tests.support import real_scan


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_a_second_backbone_gives_spconvs_output_on_a_real_scan(request):
    torch = pytest.importorskip("torch")
    pytest.importorskip("spconv.pytorch")
    threads = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(threads))
    torch.set_num_threads(1)  # on two, spconv gets a few rows wrong
    voxels = backbone.voxels(real_scan("kitti_000000.bin"))
    backbone.check(backbone.ours()(voxels), backbone.in_spconv()(backbone.for_spconv(voxels)))
