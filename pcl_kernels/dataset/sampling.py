"""Judge many files by a few."""

from collections.abc import Callable, Hashable, Iterator, Sequence

MOST_ASKED = 15
CLEAR_LEAD = 2


def commonest[Item, Answer: Hashable](
    items: Sequence[Item], ask: Callable[[Item], Answer | None]
) -> Answer | None:
    """The answer of most items in a sample, so that an odd one does not decide. None is no answer."""
    votes: dict[Answer, int] = {}
    for answer in filter(None, map(ask, _spread(items))):
        votes[answer] = votes.get(answer, 0) + 1
        most, second, *_ = [*sorted(votes.values(), reverse=True), 0]
        if most - second >= CLEAR_LEAD or sum(votes.values()) == MOST_ASKED:
            break
    return max(votes, key=votes.__getitem__, default=None)


def _spread[Item](items: Sequence[Item]) -> Iterator[Item]:
    """Every item once: the first, the middle one, those at the quarters, and so on."""
    yield from items[:1]
    for level in reversed(range(len(items).bit_length())):
        yield from items[1 << level :: 2 << level]
