"""A segment's token streams, compressed. They give positions, and what the last stage reads."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from indexer.analysis.token_streams import TokenStreams
from indexer.compiling import Twins, compiled, prefetch
from indexer.index import varints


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
        table, read = self.table, read_tokens.pick(compiled)
        tokens, starts = read(self.data, self.starts, rows, table.fields, len(table.token_terms))
        return table.with_stream(tokens, starts)


@compiled(brief=True)
def _read_tokens(
    data: np.ndarray, starts: np.ndarray, rows: np.ndarray, fields: int, distinct: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each token is below `distinct`, so a damaged file cannot lead a kernel outside the table."""
    for row in rows:
        prefetch(starts, row * fields)
    room = 1
    for row in rows:
        for cell in range(row * fields, (row + 1) * fields):
            room += len(data[starts[cell] : starts[cell + 1]])
        prefetch(data, starts[row * fields])
        prefetch(data, starts[row * fields] + 64)
    tokens, edges = np.empty(room, np.int32), np.zeros(len(rows) * fields + 1, np.int64)
    found, last = 0, max(distinct - 1, 0)
    for place, row in enumerate(rows):
        for field in range(fields):
            cell, token, shift = row * fields + field, 0, 0
            for byte in data[starts[cell] : starts[cell + 1]]:
                goes_on = int(byte) >> 7  # It takes no branch, which would often be mispredicted.
                token += (int(byte) & 127) << (shift & 31)
                tokens[np.uint64(found)] = min(token, last)
                found += 1 - goes_on
                shift, token = (shift + 7) & -goes_on, token & -goes_on
            edges[place * fields + field + 1] = found
    return tokens[:found], edges


def _read_tokens_plain(
    data: np.ndarray, starts: np.ndarray, rows: np.ndarray, fields: int, distinct: int
) -> tuple[np.ndarray, np.ndarray]:
    cells = (rows[:, None] * fields + np.arange(fields)).ravel()
    tokens, edges = varints.decode(data, starts[cells], starts[cells + 1])
    return tokens.clip(0, max(distinct - 1, 0)), edges


read_tokens = Twins(_read_tokens, _read_tokens_plain)
