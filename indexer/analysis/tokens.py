"""What a text is analysed into."""

from typing import NamedTuple

STOP_MARK = "_"  # starts the term of a stop word or a lone letter, and no other term
LONGEST_TERM = 100  # hashes and base64 are cut here, in queries too
EDGES = b"-._/&,:'"  # these join the parts of a compound, and mean nothing at the ends of a chunk


class Token(NamedTuple):
    """A word at one position of a text.

    `form` is the word with case and accents folded, and `term` is its stem. `extras` are further
    terms that find this position without adding to the text's length. `widths` says how many
    tokens each extra stands for, from this one on: in "Wi-Fi", the token "wi" has the extra "wifi"
    of width 2. An extra of width 1 is another spelling of the term.
    """

    form: str
    term: str
    extras: tuple[str, ...] = ()
    widths: tuple[int, ...] = ()


class Located(NamedTuple):
    """A token, with the offsets of its word, and the offset at which each of its extras ends."""

    start: int
    end: int
    token: Token
    extra_ends: tuple[int, ...] = ()


class Match(NamedTuple):
    """Where a text has a term."""

    start: int
    end: int
    term: str


def is_stop(term: str) -> bool:
    """Whether the term is that of a stop word or a lone letter."""
    return term.startswith(STOP_MARK)
