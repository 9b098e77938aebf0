"""The tables by which nuScenes links a scan to its lidarseg labels."""

import functools
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

LIDAR = "LIDAR_TOP"
BLOCK_BYTES = 1 << 24


def is_lidar_scan(path: Path) -> bool:
    return path.name.endswith(".pcd.bin") and path.absolute().parent.name == LIDAR


def label_file_of(scan: Path) -> Path | None:
    if not is_lidar_scan(scan):
        return None
    root = Path(os.path.abspath(scan)).parent.parent.parent  # noqa: PTH100
    for table in sorted(root.glob("*/lidarseg.json")):
        if found := _label_files(table, table.stat().st_mtime_ns).get(scan.name):
            return root / found
    return None


@functools.lru_cache(maxsize=4)
def _label_files(table: Path, modified: int) -> dict[str, str]:
    """By the name of the scan. `modified` keeps the cache fresh."""
    try:
        by_token = {row["sample_data_token"]: row["filename"] for row in json.loads(table.read_bytes())}
        rows = _lidar_rows(table.with_name("sample_data.json"))
        return {
            Path(row["filename"]).name: by_token[row["token"]] for row in rows if row["token"] in by_token
        }
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"the nuScenes tables in {table.parent} are damaged ({error!r})") from None


def _lidar_rows(table: Path) -> Iterator[dict[str, Any]]:
    """The whole table takes over a gigabyte. Its rows are flat objects, so they can be cut apart unparsed."""
    rest, sensor = b"", LIDAR.encode()
    with table.open("rb") as file:
        while block := file.read(BLOCK_BYTES):
            *rows, rest = (rest + block).split(b"}")
            yield from (json.loads(row[row.index(b"{") :] + b"}") for row in rows if sensor in row)
