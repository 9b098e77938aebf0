"""Call every operator in each of the ways that has a kernel of its own, so that all are compiled."""

import inspect
import itertools
from collections.abc import Iterator
from typing import Any

from ._operators import FAMILIES
from ._scene import Scene, lattice_points

# Kernels differ with the length of the segments, and with the width of their vectors.
COUNTS, CHANNELS = (3, 3000), (1, 8, 16, 32)


def exercise(xp: Any) -> Iterator[str]:
    """Yields each family of operators once it has run on arrays of `xp`."""
    for (family, operators), dtype in itertools.product(FAMILIES.items(), ("float32", "float64")):
        for count, channels, operator in itertools.product(COUNTS, CHANNELS, operators.values()):
            scene = Scene(lattice_points(count, dtype), xp.asarray, channels=channels)
            call = operator.example(scene)
            arguments = inspect.signature(call.func).bind(*call.args, **call.keywords).arguments
            call()
            for changes in operator.variants(scene):
                call.func(**arguments | changes)
        yield f"{family.lower()} in {dtype}"
