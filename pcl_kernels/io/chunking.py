"""How a file is cut into chunks of points."""

from collections.abc import Iterable, Iterator

from .cloud import Cloud

# For the commands. A chunk of LAS points and its temporaries take some 50 MB.
STREAMED_POINTS = 1 << 18


class Chunking:
    """The size of chunk that the caller would like, or None for the whole. The reader fills in `total`."""

    def __init__(self, points: int | None = None) -> None:
        self.points = points
        self.total: int | None = None

    def sizes(self, total: int) -> Iterator[int]:
        """Those of the chunks of `total` points. No points make one empty chunk."""
        self.total = total
        step = self.points or max(total, 1)
        return (min(step, total - start) for start in range(0, max(total, 1), step))


def joined(clouds: Iterable[Cloud]) -> Cloud:
    parts = list(clouds)
    return parts[0] if len(parts) == 1 else Cloud.concatenate(parts)


def evenly(clouds: Iterable[Cloud], points: int) -> Iterator[Cloud]:
    """The same points in chunks of one size, but for the last. No points make one empty chunk."""
    waiting: list[Cloud] = []
    held = given = 0
    for cloud in clouds:
        waiting = [*waiting, cloud] if held else [cloud]
        held += len(cloud)
        if held >= points:
            whole = joined(waiting)
            held %= points
            for start in range(0, len(whole) - held, points):
                yield whole[start : start + points]
            waiting, given = [whole[len(whole) - held :]], given + 1
    if held or not given:
        yield joined(waiting)
