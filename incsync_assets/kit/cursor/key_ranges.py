"""Cuts a source into key ranges, in the source's own order."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from incsync_assets.contract.schema import Column, Key
from incsync_assets.contract.state import KeyRange
from incsync_assets.contract.types import Family

# The ranges are stored, so there must not be too many.
MOST_RANGES = 256
# Fewer rows are quickly walked, and their estimate is often a mere guess.
_MANY_ROWS = 100_000
# With more gaps, chunks would come out much smaller than they were asked to be.
_KEYS_FOR_A_ROW = 1.5


def key_ranges(
    bound_after: Callable[[Key | None, int], Key | None], size: int, most: int = MOST_RANGES
) -> list[KeyRange]:
    """`bound_after` gives the key that many rows on, if any row follows it."""
    bounds: list[Key | None] = [None]
    while bound := bound_after(bounds[-1], size):
        bounds.append(bound)
        if len(bounds) % most == 0:
            size *= 4  # The estimate was too low.
    return _between(bounds)


def counted_ranges(
    key: Sequence[Column], extremes: Callable[[], Sequence[int | None]], rows: int, size: int
) -> list[KeyRange] | None:
    """Of a unique integer key with few gaps, which takes no walk of its index.

    `extremes` gives its lowest and its highest value. `rows` is an estimate.
    """
    if [column.type.family for column in key] != [Family.INTEGER] or rows < _MANY_ROWS:
        return None
    lowest, highest = extremes()
    if lowest is None or highest is None or highest - lowest > _KEYS_FOR_A_ROW * rows:
        return None
    step = max(size, int(highest - lowest) // MOST_RANGES + 1)
    return _between([None, *((str(n),) for n in range(int(lowest) + step - 1, int(highest), step))])


def _between(bounds: list[Key | None]) -> list[KeyRange]:
    return [KeyRange(*pair) for pair in pairwise([*bounds, None])]
