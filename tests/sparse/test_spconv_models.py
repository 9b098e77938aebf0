"""Layers of spconv itself, ported as the manual says."""

import numpy as np
import pytest

import pcl_kernels as pk
from benchmarks import backbone
from tests import clouds
from tests.support import real_scan

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    pytest.importorskip("spconv.pytorch")
    with pytest.importorskip("threadpoolctl").threadpool_limits(1):  # on two, spconv gets a few rows wrong
        yield torch


def test_a_second_backbone_on_a_real_scan(torch):
    voxels = backbone.voxels(real_scan("kitti_000000.bin"))
    backbone.check(backbone.ours()(voxels), backbone.in_spconv()(backbone.for_spconv(voxels)))


@pytest.mark.parametrize(("kind", "stride"), [("SubMConv3d", 1), ("SparseConv3d", 1), ("SparseConv3d", 2)])
def test_a_layer_of_size_one(torch, rng, kind, stride):
    import spconv.pytorch as spconv

    coords, features = clouds.sites(rng, 200, lowest=0).astype(np.int32), rng.random((200, 4), np.float32)
    layer = getattr(spconv, kind)(4, 6, 1, stride, bias=False).requires_grad_(False)
    indices, _ = backbone.for_spconv((coords, features))
    theirs = layer(spconv.SparseConvTensor(torch.from_numpy(features), torch.from_numpy(indices), [9] * 3, 1))

    weights = pk.compat.spconv.convert_weights(layer.weight.numpy(), axes="zyx", stride=stride)
    found = pk.kernel_map(coords, 1, stride=stride, outputs="reached")
    ours = found.out_coords, pk.sparse_conv(features, weights, found)
    backbone.check(ours, (theirs.indices.numpy()[:, :0:-1], theirs.features.numpy()))
