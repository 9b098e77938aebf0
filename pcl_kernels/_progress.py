"""Progress bars, which only a terminal gets."""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any


def counting[Item](items: Iterable[Item], total: int, unit: str) -> Iterable[Item]:
    if not sys.stderr.isatty():
        return items
    from tqdm import tqdm

    return tqdm(items, total=total, unit=unit, leave=False)


def counting_points[Item](
    chunks: Iterable[Item], chunking: Any, size: Callable[[Any], int] = len
) -> Iterator[Item]:
    """`chunking.total` is known once the first chunk has been read, if it ever is."""
    if not sys.stderr.isatty():
        yield from chunks
        return
    from tqdm import tqdm

    with tqdm(unit=" points", unit_scale=True, leave=False) as bar:
        for chunk in chunks:
            bar.total = chunking.total
            yield chunk
            bar.update(size(chunk))
