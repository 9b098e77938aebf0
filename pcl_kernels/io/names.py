"""What the columns of a file are called."""

import re
from collections.abc import Iterable, Sequence

AXES = ("x", "y", "z")
COLOURS = ("red", "green", "blue")
# Names for an array of whole points, in order of preference.
POINTS_KEYS = ("xyz", "points", "coord", "coords", "pos", "positions", "pc", "vertices")

# These have one spelling, whatever a file's letter case and underscores: PDAL's GpsTime is LAS's gps_time.
_STANDARD = (
    *AXES, *COLOURS, "alpha", "intensity", "label", "ring", "classification", "gps_time", "return_number",
    "number_of_returns", "scan_direction_flag", "edge_of_flight_line", "scan_angle", "scan_angle_rank",
    "user_data", "point_source_id",
)  # fmt: skip
_SPELLINGS = {spelling: name for name in _STANDARD for spelling in (name, name.replace("_", ""))}


def standard_names(names: Sequence[str]) -> list[str]:
    """A file's names as a cloud has them. Those that would come to clash keep their own spelling."""
    respelled = [_SPELLINGS.get(name.lower(), name) for name in names]
    return distinct(
        new if respelled.count(new) == 1 else old for old, new in zip(names, respelled, strict=True)
    )


def default_names(count: int) -> tuple[str, ...]:
    """For columns that the file does not name."""
    # From six columns on, the fourth is as likely to be red (ScanNet) as intensity (Waymo).
    known = (*AXES, "intensity") if count in (4, 5) else AXES
    return (*known, *(f"column_{index}" for index in range(len(known), count)))


def header_names(names: Iterable[str]) -> list[str]:
    """Names that can stand in a text header: nothing in them ends a word or line, or starts a formula."""
    return distinct(re.sub(r"\W", "_", name) for name in names)


def ascii_name(name: str) -> str:
    """Other letters become their code points, such as ``u00e9``."""
    return re.sub(r"[^\0-\x7f]", lambda letter: f"u{ord(letter[0]):04x}", name)


def distinct(names: Iterable[str]) -> list[str]:
    seen: dict[str, None] = {}
    for name in names:
        if name in seen:
            raise ValueError(f"two columns are named {name!r}; rename one")
        seen[name] = None
    return list(seen)
