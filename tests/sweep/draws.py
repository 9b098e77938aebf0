"""Seeded inputs of a given size, and the sizes that are worth trying."""

import importlib
import itertools
import pkgutil
import zlib

import numpy as np
import pytest

import pcl_kernels
from pcl_kernels._cpu.runtime import parallel
from pcl_kernels._cpu.runtime.team import team
from tests import backends, clouds, cudasim
from tests.support import random_splits, share_out_small_inputs

SMALL = 600  # every size up to this is tried
LARGEST = 2**18
LARGEST_SIMULATED = 1100


def _constants():
    """The integers that the CPU's kernels and the operators name, and powers of two for CUDA's tiles."""
    found = {2**power for power in range(16)}
    for module in pkgutil.walk_packages(pcl_kernels.__path__, "pcl_kernels."):
        if module.name.split(".")[1] in ("_cpu", "ops", "_types") and not module.name.endswith(".checked"):
            values = vars(importlib.import_module(module.name)).items()
            found |= {value for name, value in values if name.isupper() and type(value) is int}
    return found


NEAR_CONSTANTS = sorted(
    {size + step for size in _constants() if SMALL < size <= LARGEST for step in (-1, 0, 1)}
)
SIZES = [*range(SMALL + 1), *NEAR_CONSTANTS]
_SHUFFLED = np.random.default_rng(0).permutation(SIZES).tolist()
# For k, channels and the like: the lane counts, and the lengths at which another method takes over.
WIDTHS = [1, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65]


def size_of(seed):
    """Any ``len(SIZES)`` seeds in a row have every size."""
    return _SHUFFLED[seed % len(SIZES)]


def up_to(largest):
    """Mark a check whose reference would take too long on more rows."""

    def mark(check):
        check.largest = largest
        return check

    return mark


class Draw:
    """The inputs of one check, which its name, size and seed fix."""

    def __init__(self, backend, name, size, seed):
        self.backend, self.name, self.size, self.seed = backend, name, size, seed
        self.rng = np.random.default_rng([seed, size, zlib.crc32(name.encode())])
        self.dtype = self.pick(np.float32, np.float64)
        self.kind = self.pick(*(clouds.EVERYDAY_KINDS if self.chance(0.7) else clouds.KINDS))
        self.has_holes = self.chance(0.25)
        self.splits = random_splits(self.rng, size, self.pick(1, 2, 5)) if self.chance(0.3) else None
        self.called = set()

    def __str__(self):
        batch = "one cloud" if self.splits is None else f"splits {self.splits.tolist()}"
        cloud = f"{self.size} rows, {self.kind.__name__[1:]}, {self.dtype.__name__}"
        return f"{self.name}, seed {self.seed}: {cloud}, {batch}"

    def check(self, check):
        """Run a check with some poison and some sharing of the work. Returns whether it took this size."""
        simulated = self.backend.name == "simulator"
        if self.size > min(getattr(check, "largest", np.inf), LARGEST_SIMULATED if simulated else np.inf):
            return False
        backends.set_poison(self.rng.integers(1000))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(cudasim.settings, "seed", self.seed)
            if self.chance(0.4):
                for name in ("parallel.MIN_PARALLEL_WORK", "team.MIN_WAKING_WORK"):
                    patch.setattr(f"pcl_kernels._cpu.runtime.{name}", 1)
                patch.setattr(parallel, "MIN_CHUNK_WORK", 1)
                patch.setattr(parallel, "SLICE_WORK", self.pick(30 * self.size + 1000, parallel.SLICE_WORK))
                patch.setattr(team(), "busy_until", self.pick(team().busy_until, np.inf))
                patch.setattr("pcl_kernels._cpu.search.queries.PART_PAIRS", 4096)
                patch.setattr("pcl_kernels.ops.search._neighborhoods.PART_PAIRS", 4096)
                patch.setattr("pcl_kernels.ops.search._neighborhoods.MANY_NEIGHBORS", 40)
            if self.chance(0.5):
                share_out_small_inputs(patch, self.pick(1, 2, 3, 16))
            if self.backend.name != "cpu" and self.chance(0.5):
                for name in ("neighbors.TOGETHER_QUERIES", "tree.UNSORTED_QUERIES"):
                    module, constant = name.split(".")
                    patch.setattr(importlib.import_module(f"pcl_kernels._cuda.search.{module}"), constant, 0)
            check(self)
        return True

    def run(self, function, *arguments, **options):
        """Call an operator on the backend, with host arguments and results."""
        return self.backend.get(self.call(function, *arguments, **options))

    def call(self, function, *arguments, **options):
        """The same, leaving the result where it is."""
        self.called.add(getattr(function, "__func__", function))
        put = self.backend.put
        return function(*map(put, arguments), **{name: put(value) for name, value in options.items()})

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def chance(self, probability):
        return bool(self.rng.random() < probability)

    def width(self):
        return self.pick(*(WIDTHS if self.size <= 5000 else WIDTHS[:8]))

    def cloud(self, columns=3, rows=None):
        points = clouds.make(self.kind, self.rng, self.size if rows is None else rows, columns, self.dtype)
        if self.has_holes:
            holes = np.flatnonzero(self.rng.random(len(points)) < self.pick(0.01, 0.3, 0.9))
            points[holes, self.rng.integers(0, min(columns, 3), len(holes))] = self.pick(
                np.nan, np.inf, -np.inf
            )
        return points

    def radius(self):
        return self.pick(0, 1e-6, 0.01, 0.05, 0.125, 0.3, 2)

    def numbers(self, *shape):
        """Small multiples of a quarter, whose sums and products are exact in any order."""
        return (self.rng.integers(-8, 9, shape) / 4).astype(self.dtype)

    def indices(self, below, *shape):
        """Of which some are -1, and some rows may take most."""
        return self.rng.integers(-1, self.pick(below, min(below, 3)), shape).astype(
            self.pick(np.int32, np.int64)
        )

    def segments(self):
        """Row splits, of long segments or short ones."""
        return random_splits(self.rng, self.size, self.pick(1, 3, self.size // 4 + 1, self.size + 1))

    def matching_splits(self, rows):
        """Splits over some other rows, with as many clouds."""
        if self.splits is None:
            return None
        return np.concatenate([[0], np.sort(self.rng.integers(0, rows + 1, len(self.splits) - 2)), [rows]])

    def spans(self, splits=None):
        """Each cloud's slice."""
        bounds = self.splits if splits is None else splits
        return list(
            itertools.starmap(slice, itertools.pairwise([0, self.size] if bounds is None else bounds))
        )

    def by_cloud(self, reference, points, *arguments):
        return np.concatenate([reference(points[span], *arguments) for span in self.spans()])

    def sites(self, dimensions):
        return np.concatenate(
            [clouds.sites(self.rng, span.stop - span.start, dimensions) for span in self.spans()]
        )
