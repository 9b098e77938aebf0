"""`pcl-kernels info`."""

import argparse
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..dataset.manifest import Manifest
from ..dataset.storage import MANIFEST
from ..io import Cloud, metadata
from ..io.source import Source
from .common import print_json, printable
from .reading import add_reading_options, stream

LONGEST_VALUE = 100  # characters of metadata shown, as a coordinate system's WKT can fill a screen


def define_info(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_info)
    parser.add_argument("path", metavar="PATH", type=Path, help="a point-cloud file, or a dataset's folder")
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_reading_options(parser)


def _info(arguments: argparse.Namespace) -> int:
    path = arguments.path
    facts = _dataset_facts(path) if path.is_dir() else _cloud_facts(stream(arguments))
    if arguments.json:
        print_json({"path": str(path), **facts})
        return 0
    rows: dict[str, str] = {}
    for name, value in facts.items():
        if name == "fields":
            rows |= {f"  {field}": _describe(**summary) for field, summary in value.items()}
        elif isinstance(value, dict):
            rows |= {key: _shortened(item) for key, item in value.items()}
        else:
            rows[name] = _shortened(value)
    width = max(map(len, rows))
    print(
        *map(printable, [str(path), *(f"{name:<{width}}  {text}" for name, text in rows.items())]), sep="\n"
    )
    return 0


def _dataset_facts(folder: Path) -> dict[str, Any]:
    if not (folder / MANIFEST).exists():
        raise FileNotFoundError(f"{folder} is a folder, but no dataset: it has no {MANIFEST}")
    manifest = Manifest.load(folder)
    return {
        "finished": not manifest.pending,
        "scans": len(manifest.scans),
        "voxels": sum(scan.voxels for scan in manifest.scans),
        "points": sum(scan.points for scan in manifest.scans),
        "columns": manifest.columns,
        "dtype": manifest.dtype,
        "crs": manifest.crs,
        "settings": manifest.settings,
        "failed": [scan.source for scan in manifest.failed],
    }


def _cloud_facts(chunks: Iterable[Cloud]) -> dict[str, Any]:
    non_finite = 0

    def counted() -> Iterator[Cloud]:
        nonlocal non_finite
        for chunk in chunks:
            if not (is_finite := np.isfinite(chunk.xyz)).all():
                non_finite += int(np.count_nonzero(~is_finite.all(axis=1)))
            yield chunk

    source = Source.surveyed(counted)
    fields = {}
    for name, like in source.outline.items():
        low, high, _ = source.summary(name)
        fields[name] = {
            "dtype": like.dtype.name,
            "shape": like.shape[1:],
            "range": None if low is None else [low, high],
        }
    stored = json.loads(metadata.to_json(source.metadata))
    return {"points": source.count, "non_finite": non_finite, "fields": fields, "metadata": stored}


def _describe(dtype: str, shape: tuple[int, ...], range: list[Any] | None) -> str:
    ends = (
        str(np.dtype(dtype).type(end) if dtype != "float64" else float(f"{end:.15g}")) for end in range or ()
    )
    return f"{dtype + ''.join(f'[{size}]' for size in shape):<9}{' to '.join(ends)}".rstrip()


def _shortened(value: Any) -> str:
    if isinstance(value, list | tuple):
        value = ", ".join(map(str, value)) or "none"
    text = f"{value:,}" if type(value) is int else " ".join(str(value).split())
    return text if len(text) <= LONGEST_VALUE else f"{text[:LONGEST_VALUE]}..."
