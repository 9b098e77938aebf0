"""Find a cloud's colours, normals and intensity, and recode them as a format has them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .columns import Columns
from .names import COLOURS, ascii_name, header_names, standard_names
from .recoding import Recoding, recode
from .source import Source


class Spellings(NamedTuple):
    """Of a quantity with three components, in lower case and in order of preference."""

    apart: tuple[tuple[str, ...], ...]
    together: tuple[str, ...]  # as one field of shape (N, 3)


PLY_NORMALS, PCD_NORMALS = ("nx", "ny", "nz"), ("normal_x", "normal_y", "normal_z")
NORMAL = Spellings((PLY_NORMALS, PCD_NORMALS, ("normalx", "normaly", "normalz")), ("normal", "normals"))
COLOUR = Spellings(
    (COLOURS, ("r", "g", "b"), ("diffuse_red", "diffuse_green", "diffuse_blue")),
    ("rgb", "color", "colors", "colour", "colours"),
)
INTENSITY = ("intensity", "scalar_intensity")
PTS_BRIGHTEST = 2047
PTS_READABLE = (-2048, 65535 - 2048)  # PDAL adds 2,048 to an intensity, and keeps it in 16 bits

Parts = list[tuple[str, int | None]]  # fields, and the component of each if it has several


def numeric_fields(outline: Columns, shape: tuple[int, ...] = ()) -> dict[str, str]:
    """Those of one shape a point, by their standard names in lower case."""
    return {
        standard.lower(): name
        for standard, (name, values) in zip(standard_names(list(outline)), outline.items(), strict=True)
        if values.dtype.kind in "biuf" and values.shape[1:] == shape
    }


def _find(outline: Columns, spellings: Spellings, columns: Sequence[str]) -> Parts:
    single, triple = numeric_fields(outline), numeric_fields(outline, (3,))
    for names in (columns, *spellings.apart):
        if all(name in single for name in names):
            return [(single[name], None) for name in names]
        if any(name.lower() in columns for name in outline):  # another field is in the way
            return []
    found = [triple[name] for name in spellings.together if name in triple]
    return [(found[0], part) for part in range(3)] if found else []


def normals(source: Source, columns: Sequence[str], stored: Any = None) -> list[Recoding]:
    return [
        recode(source, field, column, stored or np.result_type(source.outline[field], np.float32), part=part)
        for (field, part), column in zip(_find(source.outline, NORMAL, columns), columns, strict=False)
    ]


def colours(source: Source, stored: Any) -> list[Recoding]:
    """As uint8 or uint16. Floats up to 1 are shares of white; otherwise white is 255 if that suffices."""
    parts = _find(source.outline, COLOUR, COLOURS)
    summaries = [source.summary(field) for field, _ in parts]
    if not parts or not all(found._replace(finite=True).within(0, 65535) for found in summaries):
        return []
    brightest = max(found.high or 0 for found in summaries)
    are_shares = brightest <= 1 and source.outline[parts[0][0]].dtype.kind == "f"
    white, top = 1 if are_shares else 255 if brightest <= 255 else 65535, np.iinfo(stored).max

    def scaled(factor: float) -> list[Recoding]:
        pairs = zip(parts, COLOURS, strict=True)
        return [
            recode(source, field, name, stored, part=part, factor=factor) for (field, part), name in pairs
        ]

    usual = scaled(top / white)
    if white > top and any(recoding.exact for recoding in usual):
        shifted = scaled(1 / 256)  # how LAS says to widen 8 bits
        return usual if any(recoding.exact for recoding in shifted) else shifted
    return usual


def intensity(source: Source) -> list[Recoding]:
    """As uint16: whole numbers as they are, and others spread over its range."""
    fields = numeric_fields(source.outline)
    field = next((fields[name] for name in INTENSITY if name in fields), None)
    if field is None:
        return []
    low, high, _ = source.summary(field)
    low, high = min(low or 0, 0), max(high or 0, 0)
    whole = recode(source, field, "intensity", np.uint16, shift=low)
    is_share = low == 0 and high <= 1 and source.outline[field].dtype.kind == "f"
    if not whole.exact and not is_share:
        return [whole]
    full = next(top for top in (1, 255, 65535, high) if high <= top)
    return [recode(source, field, "intensity", np.uint16, factor=65535 / (full - low), shift=low)]


def pts_intensity(source: Source) -> list[Recoding]:
    """Spread over 0 to Leica's greatest, if PDAL would refuse it as it is."""
    field = numeric_fields(source.outline).get("intensity")
    if field is None or source.summary(field).within(*PTS_READABLE):
        return []
    low, high, _ = source.summary(field)
    low, high = min(low or 0, 0), max(high or 0, 1)
    return [recode(source, field, "intensity", np.uint16, factor=PTS_BRIGHTEST / (high - low), shift=low)]


def ascii_names(source: Source, recodings: Sequence[Recoding]) -> list[Recoding]:
    """For the other fields whose names have letters that a header cannot."""
    taken = {recoding.field for recoding in recodings}
    return [
        recode(source, name, header_names([ascii_name(name)])[0], source.outline[name].dtype)
        for name in numeric_fields(source.outline).values()
        if not name.isascii() and name not in taken and source.outline[name].dtype.char not in "?e"
    ]
