"""Which files of an output folder are ours, and the settings that they were made with."""

import json
import os
from pathlib import Path
from typing import Any

from ..dataset.settings import Settings, refuse_differences
from .inputs import Input
from .plan import Tile
from .store import Store, save_json

LEDGER = "ledger.json"


class Ledger:
    """A name is entered before its file is written, so any other file is somebody else's."""

    def __init__(self, store: Store, settings: Settings, suffixes: tuple[str, ...]) -> None:
        self._store, self._settings, self._suffixes = store, settings, suffixes
        earlier = _load(store.state / LEDGER)
        self._origins: dict[str, str] = {
            name: origin
            for name, origin in earlier.get("origins", {}).items()
            if any(store.output(name, suffix).exists() for suffix in earlier["suffixes"])
        }
        self._recipes: list[str] = earlier.get("recipes", [])
        if self._origins:
            refuse_differences(store.folder, earlier["settings"], settings)

    def recipe_for(self, fingerprint: str) -> str:
        """A function that changed as it ran, by filling a cache for one, goes by its first fingerprint."""
        if fingerprint not in self._recipes:
            self._recipes = [fingerprint]
        return self._recipes[0]

    def also_known_as(self, fingerprint: str) -> None:
        self._recipes = [self._recipes[0], fingerprint]
        self._save()

    def claim(self, tiles: list[Tile], read: list[Input], inputs: list[Input]) -> list[str]:
        """Enter the tiles, and delete those that the `read` inputs no longer give. Returns all others."""
        planned = {tile.name: os.path.realpath(tile.own.path) for tile in tiles}
        replanned = {os.path.realpath(item.path) for item in read}
        stale = {name for name, origin in self._origins.items() if origin in replanned} - planned.keys()
        self._refuse_to_touch({os.path.realpath(item.path) for item in inputs}, {*planned, *stale})
        for name, origin in planned.items():
            self._refuse_to_replace(name, origin)
        for name in stale:
            self._store.remove_outputs(name, self._suffixes)
            del self._origins[name]
        self._origins |= planned
        self._save()
        return sorted(self._origins.keys() - planned.keys())

    def _paths(self, name: str) -> list[Path]:
        return [self._store.output(name, suffix) for suffix in self._suffixes]

    def _refuse_to_touch(self, inputs: set[str], names: set[str]) -> None:
        for path in (path for name in names for path in self._paths(name)):
            if os.path.realpath(path) in inputs:
                raise ValueError(f"{path} is an input, which is never overwritten; choose another folder")

    def _refuse_to_replace(self, name: str, origin: str) -> None:
        """An earlier input that is gone is taken to have moved."""
        earlier = self._origins.get(name)
        is_ours = earlier is not None and (earlier == origin or not Path(earlier).exists())
        for path in self._paths(name):
            if path.is_symlink() or (path.exists() and not is_ours):
                raise FileExistsError(
                    f"{origin} would overwrite {path}, which was not made from it; choose another folder"
                )

    def _save(self) -> None:
        contents = {"settings": self._settings, "suffixes": self._suffixes, "recipes": self._recipes}
        save_json(self._store.state / LEDGER, contents | {"origins": self._origins}, sync=True)


def _load(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError:
        raise ValueError(f"{path} is damaged; choose another output folder") from None
