"""A phrase, or a choice among words, in the numbers of one segment's terms."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from indexer.arrays.strings import Vocabulary

TERM, FIRST, AFTER = range(3)  # the columns of `Pattern.steps`


class Pattern(NamedTuple):
    """Each step is a term that may stand for the positions from `FIRST` up to `AFTER`.

    A joined form covers several positions of a pattern, or several tokens of a text, so
    "wi-fi router" and "wifi router" match each other.
    """

    steps: np.ndarray  # a row for each, in the order of their terms
    length: int  # in positions

    @classmethod
    def build(
        cls, positions: Sequence[Sequence[tuple[str, int]]], vocabulary: Vocabulary
    ) -> "Pattern":
        """From the terms that may start at each position, with how many positions each covers."""
        length = len(positions)
        terms = iter(vocabulary.find_all([term for at in positions for term, _ in at]).tolist())
        steps = [
            (term, first, min(first + width, length))
            for first, choices in enumerate(positions)
            for _, width in choices
            if (term := next(terms)) >= 0
        ]
        return cls(np.array(sorted(steps), np.int64).reshape(-1, 3), length)

    def terms_covering(self, position: int) -> np.ndarray:
        """Any match has one of these."""
        steps = self.steps
        return steps[(steps[:, FIRST] <= position) & (position < steps[:, AFTER]), TERM]
