"""One writer to a dataset at a time."""

import contextlib
import errno
from collections.abc import Iterator
from pathlib import Path

from .storage import LOCK, MANIFEST

NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


@contextlib.contextmanager
def sole_writer(folder: Path, must_be_new: bool = False) -> Iterator[None]:
    """The operating system holds the lock, so it ends with the process however that ends."""
    import filelock

    busy = BlockingIOError(f"another process is writing {folder}; wait for it, or choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / LOCK, fallback_to_soft=False).acquire(timeout=0)
    except filelock.Timeout:
        raise busy from None
    except OSError as error:
        if error.errno not in NO_LOCKS:
            raise
        raise OSError(
            f"the file system of {folder} has no locks, which keep two runs from spoiling a dataset. Mount "
            "it with locks (on Lustre, -o flock), or write to a local folder and copy that"
        ) from None
    with lock:
        if must_be_new and (folder / MANIFEST).exists():
            raise busy
        yield
