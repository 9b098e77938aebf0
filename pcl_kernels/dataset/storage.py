"""The files of a dataset."""

import contextlib
import hashlib
import io
import os
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
from zlib_ng import zlib_ng

from .._types import HostArray
from ..io.atomic import PARTIAL_SUFFIX
from ..io.formats import MODULES

MANIFEST = "manifest.json"
LOCK = ".pcl-kernels-lock"
SCANS = "scans"
TILES = "tiles"  # the array that stands in a tiled input's own file
MAX_NAME_BYTES = 255

Arrays = dict[str, HostArray]


def scan_file(source: str) -> str:
    """Where a scan is stored, relative to the dataset. The source's suffix stays, to keep names distinct."""
    folder, slash, name = source.rpartition("/")
    if len(os.fsencode(name)) > MAX_NAME_BYTES - len(".npz"):
        name = f"{name[:40]}~{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}{Path(name).suffix[:16]}"
    return f"{SCANS}/{folder}{slash}{name}.npz"


def tile_sources(source: str, places: Iterable[Sequence[int]]) -> list[str]:
    return [f"{source}/{x}_{y}" for x, y in places]


def listed_tiles(folder: Path, source: str) -> list[str]:
    """The sources of the tiles that an input last gave, if its list of them can be read."""
    try:
        return tile_sources(source, load_arrays(folder / scan_file(source), [TILES])[TILES].tolist())
    except (OSError, TypeError, ValueError):
        return []


def is_stored_scan(path: Path) -> bool:
    """Whether a file is some dataset's output, and so no input, wherever that dataset lies."""
    if path.suffix != ".npz" or MODULES.keys().isdisjoint(
        name.suffix.lower() for name in (Path(path.stem), path.parent)
    ):
        return False
    return any(folder.name == SCANS and folder.with_name(MANIFEST).exists() for folder in path.parents)


def save_arrays(file: BinaryIO, arrays: Arrays) -> str:
    """Write what `np.savez` would, in half the time, and return the archive's checksum.

    The members are written here, so that their data is not copied and has a vectorised CRC.
    """
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            header = io.BytesIO()
            np.lib.format.write_array_header_1_0(header, np.lib.format.header_data_from_array_1_0(array))
            member = zipfile.ZipInfo(f"{name}.npy")
            member.file_size = member.compress_size = header.tell() + array.nbytes
            member.CRC = zlib_ng.crc32(array.data, zlib_ng.crc32(header.getvalue()))
            member.header_offset = archive.start_dir
            file.writelines([member.FileHeader(), header.getvalue(), array.reshape(-1).data])
            archive.filelist.append(member)
            archive.start_dir = file.tell()
    return _checksum(archive)


def checksum_of(path: Path) -> str | None:
    """What an archive's directory says of its contents; empty for another kind of file, None for no file."""
    try:
        with zipfile.ZipFile(path) as archive:
            return _checksum(archive)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except Exception:
        return ""


def _checksum(archive: zipfile.ZipFile) -> str:
    return "".join(f"{member.CRC:08x}" for member in archive.infolist())


def load_arrays(path: Path, names: Iterable[str] | None = None, checksum: str | None = None) -> Arrays:
    """Read a stored scan. The archive's CRCs catch a changed byte, and `checksum` another scan's file."""
    with path.open("rb") as file:
        try:
            with np.load(file) as archive:
                is_expected = checksum in (None, _checksum(archive.zip))
                arrays = {name: archive[name] for name in names or archive} if is_expected else None
        except Exception as error:  # zipfile and NumPy raise a dozen types, by where the damage lies
            raise ValueError(f"{path} is damaged ({error}); delete it and voxelize its scan again") from error
    if arrays is None:
        raise another_file(path)
    return arrays


def another_file(path: Path) -> ValueError:
    return ValueError(f"{path} is not the file that {MANIFEST} describes; voxelize its scan again")


def remove_partial_files(folder: Path, sources: Iterable[str]) -> None:
    """Clear what killed writers left."""
    for parent in {".", *(scan_file(source).rpartition("/")[0] for source in sources)}:
        with contextlib.suppress(OSError):  # a name that no folder can have
            for path in (folder / parent).glob(f"*{PARTIAL_SUFFIX}"):
                path.unlink(missing_ok=True)
