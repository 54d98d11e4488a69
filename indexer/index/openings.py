"""The two bytes with which a pattern may start in a compressed token stream.

An opening is the number `first + 256 * second`. Its second byte belongs to the pattern's first
token, or else to the next one. If any byte may follow, the opening is `first + ANY_SECOND`.
"""

import numpy as np

from indexer.compiling import compiled, inlined
from indexer.index.patterns import AFTER, FIRST, TERM

ANY_SECOND = 1 << 16

# For each token its term and where its extras start, and then the extras' terms and widths.
TokenTable = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@compiled(brief=True)
def openings_of(
    steps: np.ndarray,
    length: int,
    table: TokenTable,
    tokens_by_term: tuple[np.ndarray, np.ndarray],
    posting_starts: np.ndarray,
    rare: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The openings, and the steps of a one-word pattern whose passages may have others too.

    A common word has many rare tokens, such as the "of" that starts "of-late". A token is left out
    if one of its terms, here "oflate", has no more than `rare` postings.
    """
    tokens, token_starts = tokens_by_term
    room = 0
    for term in steps[:, TERM]:
        for token in tokens[token_starts[term] : token_starts[term + 1]]:
            room += 1 if token > 127 else 256
    openings, rare_steps = np.empty(room, np.int64), np.empty((room, 3), np.int64)
    found = left_out = 0
    followers = np.zeros(256, np.bool_)  # the first bytes of the second position's tokens
    for position in (1, 0):
        for step in range(len(steps)):
            if steps[step, FIRST] != position:
                continue
            term = steps[step, TERM]
            for token in tokens[token_starts[term] : token_starts[term + 1]]:
                first = token & 127 | (token > 127) << 7
                rare_term = _rare_term(token, table, posting_starts, rare) if rare else -1
                if rare_term >= 0:
                    rare_steps[left_out], left_out = (rare_term, 0, 1), left_out + 1
                elif position == 1:
                    followers[first] = True
                elif token > 127:
                    second = token >> 7 & 127 | (token >> 14 > 0) << 7
                    openings[found], found = first | second << 8, found + 1
                elif length == 1 or steps[step, AFTER] > 1 or _is_wide(token, term, table):
                    openings[found], found = first | ANY_SECOND, found + 1
                else:
                    for second in range(256):
                        openings[found] = first | second << 8
                        found += followers[second]
    return openings[:found], rare_steps[:left_out]


@inlined
def _rare_term(token: int, table: TokenTable, posting_starts: np.ndarray, rare: int) -> int:
    """One of the token's terms that has postings, but no more than `rare`; or else -1."""
    token_terms, extra_starts, extra_terms, _ = table
    first, after = max(extra_starts[token], 0), min(extra_starts[token + 1], len(extra_terms))
    for extra in range(first, max(first, after) + 1):
        term = int(extra_terms[extra] if extra < after else token_terms[token])
        is_known = 0 <= term < len(posting_starts) - 1
        if is_known and 0 < posting_starts[term + 1] - posting_starts[term] <= rare:
            return term
    return -1


@inlined
def _is_wide(token: int, term: int, table: TokenTable) -> bool:
    """Whether the token has the term as a joined form, which stands for further tokens too."""
    _, extra_starts, extra_terms, extra_widths = table
    is_wide = False
    for extra in range(max(extra_starts[token], 0), min(extra_starts[token + 1], len(extra_terms))):
        is_wide |= extra_terms[extra] == term and extra_widths[extra] > 1
    return is_wide
