"""A map from a dataset's own labels to those that a network is to learn."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .._types import HostArray

SEMANTIC_KITTI_KEY = "learning_map"


def check_label_map(given: Any) -> list[list[int]]:
    """As sorted pairs, from a mapping or from a JSON or YAML file that holds one."""
    if isinstance(given, str | os.PathLike):
        name, pairs = os.fspath(given), _read_pairs(Path(given))
    elif isinstance(given, Mapping):
        name, pairs = "label_map", list(given.items())
    elif isinstance(given, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in given):
        name, pairs = "label_map", given  # as a dataset's settings have it
    else:
        raise TypeError(
            f"label_map must be a dict such as {{10: 1, 252: 1}}, or a file's path, not {given!r}"
        )
    found: dict[int, int] = {}
    for pair in pairs:
        if not all(re.fullmatch(r"\s*-?\d{1,18}\s*", str(number)) for number in pair):
            raise ValueError(f"{name} must map whole numbers to whole numbers, but has {pair[0]}: {pair[1]}")
        old, new = map(int, pair)
        if found.setdefault(old, new) != new:
            raise ValueError(f"{name} maps {old} to both {found[old]} and {new}")
    if not found:
        raise ValueError(f"{name} must map labels to labels, as in {{10: 1, 252: 1}}")
    return sorted(map(list, found.items()))


def _read_pairs(path: Path) -> list[Any]:
    """As text, and with any repeats: loading YAML would take 010 for 8, and keep only a key's last value."""
    import yaml

    try:
        node = yaml.compose(path.read_text("utf-8-sig").expandtabs(), yaml.BaseLoader)
    except (UnicodeDecodeError, yaml.YAMLError) as error:
        raise ValueError(f"{path} is neither JSON nor YAML in UTF-8: {error}") from None
    if isinstance(node, yaml.MappingNode):
        node = next((value for key, value in node.value if key.value == SEMANTIC_KITTI_KEY), node)
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return [[item.value if isinstance(item, yaml.ScalarNode) else "..." for item in pair] for pair in pairs]


def mapped(labels: HostArray, pairs: list[list[int]]) -> HostArray:
    old, new = np.array(pairs, np.int64).T
    places = np.searchsorted(old, labels).clip(max=len(old) - 1)
    if (is_unknown := old[places] != labels).any():
        unknown = np.unique(labels[is_unknown])[:10].tolist()
        raise ValueError(f"it has labels that label_map (--label-map) lacks: {unknown}")
    return new[places]
