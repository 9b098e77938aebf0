"""How much memory a result may take."""

import contextlib
from pathlib import Path

# For cgroups 2 and 1: a container's limit, and the entry of memory.stat for what it cannot reclaim.
CGROUP_FILES = (
    ("/sys/fs/cgroup/memory.max", "anon"),
    ("/sys/fs/cgroup/memory/memory.limit_in_bytes", "total_rss"),
)


def free_memory() -> int:
    import psutil

    free = int(psutil.virtual_memory().available)
    for limit, usage in CGROUP_FILES:
        with contextlib.suppress(OSError, ValueError):  # no such group, or a limit of "max"
            counts = dict(
                line.split() for line in Path(limit).with_name("memory.stat").read_text().splitlines()
            )
            free = min(free, int(Path(limit).read_text()) - int(counts[usage]))
    return free
