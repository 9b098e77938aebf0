"""Which module reads and writes each suffix."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

# A module is imported, with its library, on first use. It has `chunks(path, options, chunking)`, which yields
# at least once, and `write(file, source, suffix)`.
MODULES = {
    ".bin": "bin",
    ".las": "las",
    ".laz": "las",
    ".pcd": "pcd",
    ".ply": "ply",
    ".e57": "e57",
    ".feather": "arrow",
    ".parquet": "arrow",
    ".npy": "npy",
    ".npz": "npy",
    ".xyz": "text",
    ".csv": "text",
    ".txt": "text",
    ".pts": "text",
}
WRITABLE = tuple(suffix for suffix in MODULES if suffix != ".e57")
KEEP_METADATA = (".las", ".laz", ".feather", ".parquet", ".npz")


def module_for(path: Path) -> ModuleType:
    if path.suffix.lower() not in MODULES:
        raise ValueError(f"the name must end in one of {', '.join(MODULES)}")
    return import_module(f"{__package__}.{MODULES[path.suffix.lower()]}")


def is_las(path: Path) -> bool:
    return MODULES.get(path.suffix.lower()) == "las"


@contextmanager
def naming(path: Path, action: str) -> Iterator[None]:
    """Put the file's name on an error. The libraries raise dozens of types, by where the damage lies."""
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise ValueError(f"{path}: cannot be {action} as {path.suffix} ({error!r})") from error
