"""The files of a dataset."""

import io
import zipfile
from collections.abc import Iterable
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

Arrays = dict[str, HostArray]


def scan_file(source: str) -> str:
    """Where a scan is stored, relative to the dataset. The source's suffix stays, to keep names distinct."""
    return f"{SCANS}/{source}.npz"


def is_stored_scan(path: Path) -> bool:
    """Whether a file is some dataset's output, and so no input, wherever that dataset lies."""
    if path.suffix != ".npz" or Path(path.stem).suffix.lower() not in MODULES:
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
    except FileNotFoundError:
        return None
    except Exception:
        return ""


def _checksum(archive: zipfile.ZipFile) -> str:
    return "".join(f"{member.CRC:08x}" for member in archive.infolist())


def load_arrays(path: Path, names: Iterable[str] | None = None) -> Arrays:
    """Read a stored scan. The archive's checksums catch a changed byte."""
    with path.open("rb") as file:
        try:
            with np.load(file) as archive:
                return {name: archive[name] for name in names or archive}
        except Exception as error:  # zipfile and NumPy raise a dozen types, by where the damage lies
            raise ValueError(f"{path} is damaged ({error}); delete it and voxelize its scan again") from error


def remove_partial_files(folder: Path, sources: Iterable[str]) -> None:
    """Clear what killed writers left."""
    for parent in {".", *(scan_file(source).rpartition("/")[0] for source in sources)}:
        for path in (folder / parent).glob(f"*{PARTIAL_SUFFIX}"):
            path.unlink(missing_ok=True)
