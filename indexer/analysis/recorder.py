"""Record the token streams of many passages."""

from array import array
from collections.abc import Iterable, Sequence

import numpy as np

from indexer.analysis.analyzer import Analyzer
from indexer.analysis.numbering import TokenNumbering
from indexer.analysis.token_streams import TokenStreams
from indexer.arrays.ragged import offsets

_BLOCK_SIZE = 1 << 20  # characters
_MOST_KEPT = 32 << 20  # bytes


class Recorder:
    """Texts are gathered into blocks, and Python sees only the chunks that are new.

    What a small recording learned of the words is left with the analyzer for the next, since one
    query's candidates have much the same words as another's.
    """

    def __init__(self, analyzer: Analyzer, fields: int) -> None:
        self._analyzer = analyzer
        self._fields = fields
        try:
            self._numbering = analyzer.spare_numberings.pop()
        except IndexError:
            self._numbering = TokenNumbering(analyzer.tokenizer)
        self._pending: list[str] = []
        self._pending_size = 0
        # These grow in place, whereas joining blocks at the end would hold them twice.
        self._tokens, self._sizes = array("i"), array("q")

    def add(self, texts: Sequence[str]) -> None:
        """Record a passage, given a text for each field."""
        if len(texts) != self._fields:
            raise ValueError(f"a passage has {self._fields} fields, not {len(texts)}")
        self._pending += texts
        self._pending_size += sum(map(len, texts))
        if self._pending_size > _BLOCK_SIZE:
            self._record_block()

    def finish(self) -> TokenStreams:
        """The streams of every passage added. The recorder cannot be used again."""
        self._record_block()
        numbering = self._numbering
        tokens, starts = np.asarray(self._tokens), offsets(np.asarray(self._sizes))
        del self._numbering, self._tokens, self._sizes
        streams = TokenStreams.build(numbering.table, tokens, starts, self._fields)
        if numbering.nbytes <= _MOST_KEPT:
            self._analyzer.spare_numberings.append(numbering)
        return streams

    def _record_block(self) -> None:
        tokens, sizes = self._numbering.number(self._pending)
        self._tokens.frombytes(tokens.tobytes())
        self._sizes.frombytes(sizes.tobytes())
        self._pending, self._pending_size = [], 0


def record(analyzer: Analyzer, passages: Iterable[Sequence[str]], fields: int) -> TokenStreams:
    recorder = Recorder(analyzer, fields)
    for texts in passages:
        recorder.add(texts)
    return recorder.finish()
