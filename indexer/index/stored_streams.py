"""A segment's token streams, compressed. They give positions, and what the last stage reads."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from indexer.analysis.token_streams import TokenStreams
from indexer.index import varints


class StoredStreams(Protocol):
    def read(self, rows: np.ndarray, compiled: bool) -> TokenStreams:
        """Some passages' tokens, over the segment's whole table of tokens."""


@dataclass(frozen=True, eq=False)
class CompressedStreams:
    """Token numbers as varints. The commonest tokens have the lowest numbers, and so one byte."""

    table: TokenStreams  # of no passages
    data: np.ndarray
    starts: np.ndarray  # where each field of each passage starts in `data`

    @classmethod
    def build(cls, streams: TokenStreams) -> CompressedStreams:
        table = streams.take(np.zeros(0, np.int64))
        return cls(table, *varints.encode(streams.tokens, streams.starts))

    def read(self, rows: np.ndarray, compiled: bool) -> TokenStreams:
        fields, decode = self.table.fields, varints.decode.pick(compiled)
        cells = (rows[:, None] * fields + np.arange(fields)).ravel()
        tokens, starts = decode(self.data, self.starts[cells], self.starts[cells + 1], False)
        # A damaged file must not make a kernel read outside the table.
        unsigned = tokens.view(np.uint32)
        np.minimum(unsigned, max(len(self.table.forms) - 1, 0), out=unsigned)
        return replace(self.table, tokens=tokens, starts=starts)
