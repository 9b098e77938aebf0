"""The names and colours of classes."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Style(NamedTuple):
    name: str
    colour: str | None = None  # by default, the palette's


# The standard classes of LAS 1.4, in the colours that survey programs customarily give them.
LAS = {
    0: Style("never classified", "#d0d0d0"),
    1: Style("unclassified", "#a0a0a0"),
    2: Style("ground", "#b5814a"),
    3: Style("low vegetation", "#c2e07a"),
    4: Style("medium vegetation", "#6cbf4b"),
    5: Style("high vegetation", "#1f7a34"),
    6: Style("building", "#d7352b"),
    7: Style("low noise", "#ff00ff"),
    8: Style("key point", "#6b4423"),
    9: Style("water", "#2f7fe0"),
    10: Style("rail", "#6a3d9a"),
    11: Style("road", "#4a4a4a"),
    12: Style("overlap", "#e8d9a8"),
    13: Style("wire guard", "#fff06a"),
    14: Style("wire conductor", "#f2c200"),
    15: Style("tower", "#ff8c1a"),
    16: Style("wire connector", "#b89b00"),
    17: Style("bridge deck", "#6f7fa8"),
    18: Style("high noise", "#00d5e0"),
    19: Style("overhead structure", "#f4a6a0"),
    20: Style("ignored ground", "#d9b991"),
    21: Style("snow", "#cfe8f7"),
    22: Style("temporal exclusion", "#c4a8d8"),
}


def styles_of(classes: Any, field: str) -> Mapping[Any, Style]:
    """The argument `classes`, for labels from the field of that name, if any."""
    if classes is None:
        return LAS if field == "classification" else {}
    if isinstance(classes, Mapping):
        return {label: Style(str(name)) for label, name in classes.items()}
    if isinstance(classes, str) and classes == "las":
        return LAS
    raise ValueError(f'classes must be "las", or a dict from labels to names, not {classes!r}')
