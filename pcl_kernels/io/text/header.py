"""The names of a text file's columns."""

import re

import numpy as np

from ..._types import HostArray
from ..columns import ID_SAMPLE, starts_with_ids
from ..names import AXES, COLOURS, default_names
from .lines import cells_of, count_in, is_filler

PTS_NAMES = {6: (*AXES, *COLOURS), 7: (*AXES, "intensity", *COLOURS)}

_AXIS = re.compile(r"(?:points?[:._ ]?)?([xyz012]|easting|northing|elevation)(?:[(\[].*[)\]])?")
_AXES = {"easting": "x", "northing": "y", "elevation": "z", "0": "x", "1": "y", "2": "z"}
_PLACE_WORDS = {*AXES, "lon", "long", "longitude", "lat", "latitude", "east", "north"}


def implied_names(count: int, suffix: str) -> tuple[str, ...]:
    return PTS_NAMES.get(count, default_names(count)) if suffix == ".pts" else default_names(count)


@np.errstate(all="ignore")
def could_be_ids(first: HostArray, second: HostArray) -> bool:
    """Of the first two columns of a file with no header."""
    steps = np.diff(first[:ID_SAMPLE])
    counts_rows = len(steps) > 1 and first[0] % 1 == 0 and (steps > 0).all() and np.median(steps) == 1
    return bool(counts_rows) or starts_with_ids(first, second)


def names_in(line: str, delimiter: str) -> list[str]:
    """In lower case, with the axes' usual other names, such as ``Easting (m)``, as x, y and z."""
    names = cells_of(re.sub(r" +(?=[(\[])", "", line.lstrip().lstrip("#/%")).lower(), delimiter)
    for place, name in enumerate(names):
        if (match := _AXIS.fullmatch(name)) and not name.isdecimal():
            axis = _AXES.get(match[1], match[1])
            names[place] = name if axis in names else axis
    return names


def find_header(lines: list[str], delimiter: str, widths: set[int]) -> int | None:
    """The place of the line above the data that is, or might be, a header. The others are titles.

    One that turns out not to name every column is refused later: it must not pass for a title.
    """
    names = [names_in(line, delimiter) for line in lines]
    places = range(len(lines))
    fitting = [place for place in places if len(names[place]) in widths and sum(map(bool, names[place])) >= 3]
    naming = [place for place in fitting if set(AXES) <= set(names[place])]
    hinting = [place for place in places if len(_PLACE_WORDS.intersection(names[place])) >= 2]
    last = [place for place in places if not is_filler(lines[place]) and count_in(lines[place]) is None][-1:]
    return max(naming or hinting or set(last).intersection(fitting), default=None)
