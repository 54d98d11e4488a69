"""Token streams: what is recorded of each passage, and from which counts and positions follow."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from indexer.analysis.numbering import TermCounter, TokenTable, in_order_of_appearance
from indexer.analysis.tokens import STOP_MARK, Token
from indexer.arrays.lazy_sparse import sparse
from indexer.arrays.named_arrays import nested, under
from indexer.arrays.ragged import BLOCK_SIZE, blocks_of, gather, occurrences_of, offsets
from indexer.arrays.strings import Strings, Vocabulary, narrowed

_PLAIN_ARRAYS = ("token_terms", "extra_starts", "extra_terms", "extra_widths", "tokens", "starts")


@dataclass(frozen=True, eq=False)
class TokenStreams:
    """The tokens of some passages, field by field, as numbers in a table of distinct tokens.

    Field `f` of passage `p` is `tokens[starts[p * fields + f] : starts[p * fields + f + 1]]`.
    Token `t` has the form `forms[t]`, the term `token_terms[t]`, and the extras that lie between
    `extra_starts[t]` and `extra_starts[t + 1]`. Tokens that differ in their extras share a form.
    """

    vocabulary: Vocabulary  # the terms, with those that most passages hold first
    forms: Strings  # a row for each distinct token, commonest first
    token_terms: np.ndarray  # int32
    extra_starts: np.ndarray  # int32
    extra_terms: np.ndarray  # int32
    extra_widths: np.ndarray  # uint8
    tokens: np.ndarray  # int32
    starts: np.ndarray  # int64
    fields: int

    @classmethod
    def build(
        cls, table: TokenTable, tokens: np.ndarray, starts: np.ndarray, fields: int
    ) -> TokenStreams:
        """From a stream of numbers in `table`. Only the tokens that it uses are kept.

        They are renumbered within `tokens`. Ties are settled by the stream alone, so the order of
        `table` makes no difference.
        """
        appearing = in_order_of_appearance(tokens, len(table))
        order = _commonest_first(appearing, occurrences_of(tokens, len(table)))
        new_numbers = _inverse(order, len(table))
        for start in range(0, len(tokens), BLOCK_SIZE):
            block = tokens[start : start + BLOCK_SIZE]
            block[:] = new_numbers.take(block)
        forms, token_terms, extra_terms, extra_widths, extra_starts = table.fields_of(order)

        listed = _listed(token_terms, extra_terms, extra_starts)
        frequencies = TermCounter((tokens, starts), fields, listed, table.words).frequencies()
        commonest = _commonest_first(in_order_of_appearance(listed[0], table.words), frequencies)
        renumbering = _inverse(commonest, table.words)
        return cls(
            Vocabulary.of(table.strings(commonest)),
            table.strings(forms),
            renumbering[token_terms],
            extra_starts.astype(np.int32),
            renumbering[extra_terms],
            extra_widths.astype(np.uint8),
            tokens,
            starts,
            fields,
        )

    @classmethod
    def joined(cls, parts: Sequence[TokenStreams]) -> TokenStreams:
        """One after another, exactly as if their passages had been recorded together."""
        fields = parts[0].fields
        if any(part.fields != fields for part in parts):
            raise ValueError("token streams with different numbers of fields cannot be joined")
        table = TokenTable()
        streams = [table.number(part.table())[part.tokens] for part in parts]
        starts = offsets(np.concatenate([np.diff(part.starts) for part in parts]))
        return cls.build(table, np.concatenate(streams), starts, fields)

    def with_field(self, field: TokenStreams) -> TokenStreams:
        """With one more field, from streams of the same passages that have only that one."""
        table, size, parts = TokenTable(), len(self), (self, field)
        tokens = np.concatenate([table.number(part.table())[part.tokens] for part in parts])
        starts = offsets(np.concatenate([np.diff(part.starts) for part in parts]))
        own = np.arange(size * self.fields).reshape(size, self.fields)
        cells = np.column_stack([own, own.size + np.arange(size)]).ravel()
        return self.build(table, *gather(tokens, starts, cells), self.fields + 1)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], fields: int) -> TokenStreams:
        """The inverse of `arrays`. Nothing is copied, so the arrays may be mapped from a file."""
        plain = {name: arrays[name] for name in _PLAIN_ARRAYS}
        vocabulary, forms = Vocabulary(under("vocabulary", arrays)), Strings(under("forms", arrays))
        return cls(vocabulary, forms, **plain, fields=fields)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return (
            {name: getattr(self, name) for name in _PLAIN_ARRAYS}
            | nested("vocabulary", self.vocabulary.arrays)
            | nested("forms", self.forms.arrays)
        )

    def __len__(self) -> int:
        return (len(self.starts) - 1) // self.fields

    def table(self) -> list[Token]:
        """The distinct tokens, in the order of their numbers."""
        names = list(self.vocabulary)
        extras = tuple(names[term] for term in self.extra_terms.tolist())
        widths = tuple(self.extra_widths.tolist())
        spans = pairwise(self.extra_starts.tolist())
        return [
            Token(form, names[term], extras[start:end], widths[start:end])
            for form, term, (start, end) in zip(
                self.forms, self.token_terms.tolist(), spans, strict=True
            )
        ]

    def take(self, rows: np.ndarray) -> TokenStreams:
        """Some of the passages, over the same vocabulary and table of tokens."""
        cells = np.asarray(rows, np.int64)[:, None] * self.fields + np.arange(self.fields)
        tokens, starts = gather(self.tokens, self.starts, cells.ravel())
        return self.with_stream(tokens, starts)

    def with_stream(self, tokens: np.ndarray, starts: np.ndarray) -> TokenStreams:
        """Other passages over the same table. Every query does this, and `replace` is slow."""
        other = object.__new__(TokenStreams)
        vars(other).update(vars(self), tokens=tokens, starts=starts)
        return other

    @cached_property
    def is_stop(self) -> np.ndarray:
        """For each term, whether it is that of a stop word or a lone letter."""
        strings = self.vocabulary.arrays
        return strings["bytes"][strings["offsets"][:-1]] == ord(STOP_MARK)

    @cached_property
    def tokens_by_term(self) -> tuple[np.ndarray, np.ndarray]:
        """A ragged array with a row for each term: the tokens that have it, also as an extra."""
        terms, starts = _listed(self.token_terms, self.extra_terms, self.extra_starts)
        tokens = np.repeat(np.arange(len(self.forms), dtype=np.int32), np.diff(starts))
        order = terms.argsort(kind="stable")
        firsts = terms[order].searchsorted(np.arange(len(self.vocabulary) + 1))
        return tokens[order], firsts.astype(np.int32)

    def occurrences(self) -> np.ndarray:
        """How often each distinct token occurs."""
        return occurrences_of(self.tokens, len(self.forms))

    def field_lengths(self) -> np.ndarray:
        """(passages, fields): the number of tokens, without stop words and lone letters."""
        counted = ~self.is_stop[self.token_terms]
        lengths = [
            np.diff(offsets(counted[tokens])[starts])
            for tokens, starts in blocks_of(self.tokens, self.starts)
        ]
        return np.concatenate(lengths).astype(np.int32).reshape(-1, self.fields)

    def lengths(self, field_weights: Sequence[float]) -> np.ndarray:
        """Each passage's length, in which a token counts as much as its field's weight."""
        return (self.field_lengths() @ np.asarray(field_weights, np.float64)).astype(np.float32)

    def counts(self, field_weights: Sequence[float], stop_words: bool) -> sparse.csr_array:
        """Passages by terms, in float32: the weights of the fields where a term or extra occurs.

        There is a column for every term; without `stop_words`, those of stop terms are empty.
        The columns within a row are in no order.
        """
        terms, starts = _listed(self.token_terms, self.extra_terms, self.extra_starts)
        kept = stop_words | ~self.is_stop[terms]
        listed, width = (terms[kept], offsets(kept)[starts]), len(self.vocabulary)
        counter = TermCounter((self.tokens, self.starts), self.fields, listed, width)
        values, columns, starts = counter.counts(field_weights)
        return sparse.csr_array((values, columns, narrowed(starts)), (len(self), width))


def _listed(
    token_terms: np.ndarray, extra_terms: np.ndarray, extra_starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A ragged array with a row for each token: its term, and then its extras."""
    terms = np.insert(extra_terms, extra_starts[:-1], token_terms)
    return terms, extra_starts + np.arange(len(extra_starts), dtype=extra_starts.dtype)


def _commonest_first(numbers: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return numbers[np.argsort(-counts[numbers], kind="stable")]


def _inverse(order: np.ndarray, size: int) -> np.ndarray:
    places = np.zeros(size, np.int32)
    places[order] = np.arange(len(order))
    return places
