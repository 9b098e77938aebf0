"""Every check, by name. Each takes a `Draw`."""

from tests.sweep import boxes, geometry, ragged, search, sparse, terrain, trees, voxels

CHECKS = {
    name.removeprefix("check_"): check
    for family in (trees, search, voxels, ragged, sparse, geometry, boxes, terrain)
    for name, check in vars(family).items()
    if name.startswith("check_")
}
