"""The passages that hold the words of a pattern somewhere, as far as postings can tell."""

from collections.abc import Sequence

import numpy as np

from indexer.compiling import compiled, inlined
from indexer.index.patterns import AFTER, FIRST, TERM, Pattern
from indexer.index.postings import CompressedPostings

_MOST_ROUNDS = 255  # which a byte can count


def rows_holding(
    postings: CompressedPostings,
    size: int,
    pattern: Pattern,
    positions: Sequence[int],
    compiled: bool,
    *,
    few_enough: int = 0,
    postings_per_row: int | None = None,
) -> np.ndarray:
    """The rows, of a segment's `size`, that have a term for each of these positions.

    The rarest position is taken first. The rest are left out once the rows are `few_enough`, or
    when the next has more than `postings_per_row` for each row. The rows ascend if every position
    has a single term.
    """
    if not positions:
        return np.arange(size, dtype=np.int32)
    limits = few_enough, size if postings_per_row is None else postings_per_row
    if compiled and isinstance(postings, CompressedPostings):
        lists = postings.gaps, postings.gap_starts, postings.starts
        return _intersect(*lists, size, pattern.steps, np.array(positions), *limits)
    return _intersect_plain(postings, size, pattern, positions, *limits)


def _intersect_plain(
    postings: CompressedPostings,
    size: int,
    pattern: Pattern,
    positions: Sequence[int],
    few_enough: int,
    postings_per_row: int,
) -> np.ndarray:
    choices = [pattern.terms_covering(position) for position in positions]
    counts = [int(postings.frequencies(terms).sum()) for terms in choices]
    rows = np.arange(size, dtype=np.int32)
    for done, choice in enumerate(np.argsort(counts, kind="stable")[:_MOST_ROUNDS]):
        if done and (len(rows) <= few_enough or counts[choice] > postings_per_row * len(rows)):
            break
        held = np.zeros(size, bool)
        held.put(postings.read(choices[choice], False).rows, True, mode="clip")
        rows = rows[held[rows]]
    return rows


@compiled()
def _intersect(
    gaps: np.ndarray,
    gap_starts: np.ndarray,
    starts: np.ndarray,
    size: int,
    steps: np.ndarray,
    positions: np.ndarray,
    few_enough: int,
    postings_per_row: int,
) -> np.ndarray:
    counts = np.zeros(len(positions), np.int64)
    for choice, position in enumerate(positions):
        for step in range(len(steps)):
            if steps[step, FIRST] <= position < steps[step, AFTER]:
                counts[choice] += starts[steps[step, TERM] + 1] - starts[steps[step, TERM]]
    rounds = np.zeros(size + 1, np.uint8)  # how many of them each row has come through
    rows, found, taken = np.empty(size + 2, np.int32), 0, 1 << 62
    for done in range(min(len(positions), _MOST_ROUNDS)):
        rarest = 0
        for choice in range(len(positions)):
            if counts[choice] < counts[rarest]:
                rarest = choice
        if done and (found <= few_enough or counts[rarest] > postings_per_row * found):
            break
        counts[rarest], found = taken, 0
        for step in range(len(steps)):
            if steps[step, FIRST] <= positions[rarest] < steps[step, AFTER]:
                term = steps[step, TERM]
                own = gaps[gap_starts[term] : gap_starts[term + 1]]
                found = _promote(own, rounds, done, rows, found)
    return rows[:found]


@inlined
def _promote(gaps: np.ndarray, rounds: np.ndarray, done: int, rows: np.ndarray, found: int) -> int:
    """Add to `rows` those of a list that have come through `done` rounds, and count this one."""
    row, shift, size = 0, 0, len(rounds) - 1
    for byte in gaps:  # without branches, which would be mispredicted
        goes_on = int(byte) >> 7
        row += (int(byte) & 127) << (shift & 31)
        shift = (shift + 7) & -goes_on
        if row >= size:  # Only a damaged file has such a row.
            break
        passes = int(rounds[np.uint64(row)] == done) & ~goes_on
        rounds[np.uint64(row)] += passes
        rows[np.uint64(found)] = row
        found += passes
    return found
