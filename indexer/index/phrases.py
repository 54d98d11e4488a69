"""Find a run of terms in token streams."""

from collections.abc import Sequence

import numpy as np

from indexer.analysis.ragged import gather
from indexer.analysis.token_streams import TokenStreams

# For each position of a phrase, the terms that may start there, by how many positions they cover.
Pattern = Sequence[dict[int, np.ndarray]]


def passages_with(
    streams: TokenStreams, pattern: Pattern, field: int | None = None, prefix: str = ""
) -> np.ndarray:
    """For each passage, whether one of its fields, or the given one, holds the pattern.

    A joined form may cover several positions of the pattern and several tokens of the text, so
    "wi-fi router" and "wifi router" match each other. With a `prefix`, the last word has to be
    written with it.
    """
    places, terms, widths = _occurrences(streams, _places_worth_a_look(streams, pattern))
    sizes = np.diff(streams.starts)
    may_start = np.ones(len(streams.tokens), bool)
    if field is not None:
        may_start = np.repeat(np.arange(len(sizes)) % streams.fields == field, sizes)
    # For a position of the pattern, the places in the text before which all of it has matched.
    reached = {0: may_start}
    found = np.zeros(len(streams), bool)
    for position, choices in enumerate(pattern):
        if (here := reached.pop(position, None)) is None:
            continue
        for covered, wanted in choices.items():
            matches = np.flatnonzero(
                terms == wanted[0] if len(wanted) == 1 else np.isin(terms, wanted)
            )
            matches = matches[here[places[matches]]]
            if position + covered < len(pattern):
                if len(matches):
                    after = reached.setdefault(
                        position + covered, np.zeros(len(may_start) + 1, bool)
                    )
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
    wanted = np.zeros(len(streams.vocabulary) + 1, bool)  # An unknown term marks the last.
    for choices in pattern:
        for terms in choices.values():
            wanted[terms] = True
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
