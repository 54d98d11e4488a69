"""Find a run of terms in token streams."""

import numpy as np

from indexer.analysis.token_streams import TokenStreams
from indexer.arrays.ragged import gather
from indexer.index import phrase_kernel
from indexer.index.intersections import rows_holding
from indexer.index.openings import openings_of
from indexer.index.patterns import AFTER, FIRST, TERM, Pattern
from indexer.index.postings import CompressedPostings
from indexer.index.segment import Segment
from indexer.index.stored_streams import CompressedStreams

_PASSAGES_AT_ONCE = 8_192  # whose tokens are decoded together
_MUCH_TEXT = 16_000  # bytes; from here on, it pays to set a word's rare tokens aside
_RARE_SHARE = 16  # A token is rare if it is in no more than one of so many rows that are searched.
_MOST_USUAL = 16  # openings; comparing with more is slower than looking each byte up


def rows_with(
    segment: Segment,
    rows: np.ndarray,
    pattern: Pattern,
    compiled: bool,
    field: int | None = None,
    prefix: str = "",
) -> np.ndarray:
    """Those of the rows in which one of the fields, or the given one, holds the pattern.

    With a `prefix`, the last word has to be written with it.
    """
    if not len(rows):
        return rows
    streams, postings = segment.streams, segment.postings
    if (
        compiled
        and pattern.length <= phrase_kernel.LONGEST_PATTERN
        and isinstance(streams, CompressedStreams)
        and isinstance(postings, CompressedPostings)
    ):
        return _scanned(streams, postings, len(segment), rows, pattern, field, prefix)
    blocks = np.split(rows.astype(np.int64), range(_PASSAGES_AT_ONCE, len(rows), _PASSAGES_AT_ONCE))
    decoded = (streams.read(block, compiled) for block in blocks)
    return rows[np.concatenate([_have(some, pattern, field, prefix) for some in decoded])]


def _scanned(
    streams: CompressedStreams,
    postings: CompressedPostings,
    size: int,
    rows: np.ndarray,
    pattern: Pattern,
    field: int | None,
    prefix: str,
) -> np.ndarray:
    tokens = streams.table
    table = tokens.token_terms, tokens.extra_starts, tokens.extra_terms, tokens.extra_widths
    sought = *pattern, table, tokens.tokens_by_term, postings.starts
    openings, _ = openings_of(*sought, 0)
    usual, is_usual = openings, np.full(len(rows), len(openings) <= _MOST_USUAL)
    if len(openings) > 2 and len(rows) * len(streams.data) > _MUCH_TEXT * size:
        usual, rare_steps = openings_of(*sought, len(rows) // _RARE_SHARE)
        if len(usual) <= _MOST_USUAL:
            in_segment = np.ones(size, bool)
            in_segment.put(rows_holding(postings, size, Pattern(rare_steps, 1), [0], True), False)
            is_usual = in_segment.take(rows)
    return phrase_kernel.scan(
        (streams.data, streams.starts, tokens.fields),
        table,
        (tokens.forms.arrays["bytes"], tokens.forms.arrays["offsets"]),
        rows,
        *pattern,
        -1 if field is None else field,
        prefix.encode("utf-8", "surrogatepass"),
        openings,
        usual,
        is_usual,
    )


def _have(streams: TokenStreams, pattern: Pattern, field: int | None, prefix: str) -> np.ndarray:
    """For each passage, whether it has the pattern. This is the kernel's plain twin."""
    places, terms, widths = _occurrences(streams, _places_worth_a_look(streams, pattern))
    sizes = np.diff(streams.starts)
    may_start = np.ones(len(streams.tokens), bool)
    if field is not None:
        may_start = np.repeat(np.arange(len(sizes)) % streams.fields == field, sizes)
    # For a position of the pattern, the places in the text before which all of it has matched.
    reached = {0: may_start}
    found = np.zeros(len(streams), bool)
    for position in range(pattern.length):
        if (here := reached.pop(position, None)) is None:
            continue
        steps = pattern.steps[pattern.steps[:, FIRST] == position]
        for onward in set(steps[:, AFTER].tolist()):
            wanted = steps[steps[:, AFTER] == onward, TERM]
            matches = np.flatnonzero(
                terms == wanted[0] if len(wanted) == 1 else np.isin(terms, wanted)
            )
            matches = matches[here[places[matches]]]
            if onward < pattern.length:
                if len(matches):
                    after = reached.setdefault(onward, np.zeros(len(may_start) + 1, bool))
                    after[places[matches] + widths[matches]] = True
                    after[streams.starts] = False  # no phrase runs on into the next field
                continue
            if prefix:
                written = _start_with(streams, streams.tokens[places[matches]], prefix)
                matches = matches[written | (widths[matches] > 1)]
            cells = streams.starts.searchsorted(places[matches], "right") - 1
            found[cells // streams.fields] = True
    return found


def _places_worth_a_look(streams: TokenStreams, pattern: Pattern) -> np.ndarray:
    """In a long text, it pays to mark the distinct tokens that have one of the pattern's terms."""
    if len(streams.tokens) < len(streams.forms) // 4:
        return np.arange(len(streams.tokens))
    wanted = np.zeros(len(streams.vocabulary), bool)
    wanted[pattern.steps[:, TERM]] = True
    marked = wanted.take(streams.token_terms)
    extras = np.flatnonzero(wanted.take(streams.extra_terms))
    marked[streams.extra_starts.searchsorted(extras, "right") - 1] = True
    return np.flatnonzero(marked.take(streams.tokens))


def _occurrences(
    streams: TokenStreams, places: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The place, the term and the width of every main term and every extra at these places."""
    tokens, starts = streams.tokens.take(places), streams.extra_starts
    with_extras = np.flatnonzero(starts[1:].take(tokens) > starts.take(tokens))
    extras, extra_starts = gather(streams.extra_terms, starts, tokens[with_extras])
    widths, _ = gather(streams.extra_widths, starts, tokens[with_extras])
    return (
        np.concatenate([places, np.repeat(places[with_extras], np.diff(extra_starts))]),
        np.concatenate([streams.token_terms.take(tokens), extras]),
        np.concatenate([np.ones(len(tokens), np.uint8), widths]),
    )


def _start_with(streams: TokenStreams, tokens: np.ndarray, prefix: str) -> np.ndarray:
    distinct, places = np.unique(tokens, return_inverse=True)
    starts = [streams.forms[token].startswith(prefix) for token in distinct.tolist()]
    return np.array(starts, bool)[places]
