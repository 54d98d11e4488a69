"""A growing table of distinct tokens, which token streams are cut from."""

from array import array
from collections.abc import Sequence
from itertools import accumulate, chain, compress, islice
from operator import itemgetter

import numpy as np

from indexer.analysis.tokens import TokenFields
from indexer.arrays.ragged import gather, newest, number_in
from indexer.arrays.strings import Strings

_TOKEN_BYTES = 280  # about what a token and its term take, with their places in the dicts


class TokenTable:
    """Tokens and terms are numbered as they come. Reading some costs nothing for the others."""

    def __init__(self) -> None:
        self.terms: list[str] = []
        self._term_numbers: dict[str, int] = {}
        self._token_numbers: dict[str, int] = {}
        self._token_terms = array("i")
        self._form_bytes, self._form_starts = bytearray(), array("q", [0])
        self._extra_terms, self._extra_widths = array("i"), array("B")
        self._extra_starts = array("q", [0])

    def __len__(self) -> int:
        return len(self._token_numbers)

    @property
    def nbytes(self) -> int:
        return _TOKEN_BYTES * len(self)

    def number(self, tokens: Sequence[TokenFields]) -> np.ndarray:
        """Each token's number. Those that are new are added."""
        known = len(self)
        # One string takes half the room of a tuple's parts, and the collector need not visit it.
        keys = [
            "\0".join((form, term, *extras, *map(str, widths))) if extras else f"{form}\0{term}"
            for form, term, extras, widths in tokens
        ]
        numbers = np.fromiter(number_in(self._token_numbers, keys), np.int32, len(keys))
        # New tokens take rising numbers, so each first appears where the highest so far goes up.
        highest = np.maximum.accumulate(np.append(known - 1, numbers))
        new = list(compress(tokens, np.diff(highest).tolist()))
        forms, terms, extras, widths = (list(map(itemgetter(n), new)) for n in range(4))
        encoded = list(map(str.encode, forms))
        self._form_bytes += b"".join(encoded)
        _add_rows(self._form_starts, encoded)
        self._token_terms.extend(number_in(self._term_numbers, terms))
        self._extra_terms.extend(number_in(self._term_numbers, chain.from_iterable(extras)))
        self._extra_widths.extend(chain.from_iterable(widths))
        _add_rows(self._extra_starts, extras)
        self.terms += newest(self._term_numbers, len(self.terms))
        return numbers

    def forms_of(self, tokens: np.ndarray) -> Strings:
        text, starts = gather(np.asarray(self._form_bytes), np.asarray(self._form_starts), tokens)
        return Strings({"bytes": text, "offsets": starts})

    def terms_of(self, tokens: np.ndarray) -> np.ndarray:
        return np.asarray(self._token_terms)[tokens]

    def extras_of(self, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A ragged array with a row for each token: the terms, the widths, and the rows' starts."""
        every = np.asarray(self._extra_starts)
        terms, starts = gather(np.asarray(self._extra_terms), every, tokens)
        return terms, gather(np.asarray(self._extra_widths), every, tokens)[0], starts


def _add_rows(starts: "array[int]", rows: Sequence[Sequence[object]]) -> None:
    starts.extend(islice(accumulate(map(len, rows), initial=starts[-1]), 1, None))
