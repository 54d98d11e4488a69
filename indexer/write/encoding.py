"""Encode passages a chunk at a time, and no text twice: not after a kill, nor in a rebuild."""

import hashlib
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

from corpora.notes import log, progress
from corpora.records import Document
from indexer.index.segment import Segment
from indexer.index.snapshot import Snapshot
from indexer.model.model import Model
from indexer.store import journal

Fetch = Callable[[list[int]], Mapping[int, Document]]  # documents by their numbers
KnownVectors = Mapping[bytes, np.ndarray]  # by the key of their text

CHUNK = 128  # passages; a kill loses the work on at most so many


class Encoding:
    """The encoding within one write. With a `folder`, long work is kept in a journal there."""

    def __init__(self, model: Model, folder: Path | None = None, command: str = "") -> None:
        self._model = model
        self._folder = folder
        self._command = command
        self._journal: journal.Journal | None = None
        self._owns_journal = False  # whether it holds nothing that another write still needs
        self._numbers = self._spans = self._vectors = np.zeros(0)
        self._missing: dict[bytes, list[int]] = {}  # the rows that share each text

    @property
    def is_long(self) -> bool:
        return len(self._missing) > CHUNK

    @property
    def is_mostly_known(self) -> bool:
        return 2 * len(self._missing) < len(self._numbers)

    def prepare(
        self, numbers: np.ndarray, spans: np.ndarray, fetch: Fetch, known: KnownVectors
    ) -> None:
        """Find which of these passages have a vector already, in `known` or in the journal."""
        identity, saved = self._model.encoder_identity, {}
        if self._folder and identity:
            self._journal = journal.Journal(self._folder, identity, self._command)
            saved = self._journal.read()
        self._numbers, self._spans, unused = numbers, spans, set(saved)
        self._vectors = np.zeros((len(numbers), self._model.encoding_width), np.float16)
        for row, key in enumerate(map(_key, passage_texts(numbers, spans, fetch))):
            unused.discard(key)
            if (vector := saved.get(key, known.get(key))) is None:
                self._missing.setdefault(key, []).append(row)
            else:
                self._vectors[row] = vector
        self._owns_journal = (self.is_long or bool(saved)) and not unused
        if (saved or known) and (done := len(numbers) - sum(map(len, self._missing.values()))):
            log.info(f"{done:,} of {len(numbers):,} passages were encoded before, and are kept.")

    def run(self, fetch: Fetch) -> np.ndarray:
        """Encode the rest, and return a float16 row for every passage."""
        keys, started = list(self._missing), time.monotonic()
        kept = self._journal if self.is_long else None
        for start in range(0, len(keys), CHUNK):
            if self.is_long:
                self._show_progress(start, time.monotonic() - started)
            chunk = keys[start : start + CHUNK]
            rows = [self._missing[key][0] for key in chunk]
            try:
                texts = list(passage_texts(self._numbers[rows], self._spans[rows], fetch))
                vectors = self._model.encode(texts, query=False).astype(np.float16)
            except BaseException:
                if kept and start:
                    log.warning(
                        f"Encoding stopped with {len(keys) - start:,} passages to go. Run the same "
                        f"`{self._command}` again, and it goes on from there."
                    )
                raise
            if kept:
                kept.append(chunk, vectors)
            for key, vector in zip(chunk, vectors, strict=True):
                self._vectors[self._missing[key]] = vector
        return self._vectors

    def committed(self) -> None:
        """The vectors are in the index now, so the journal can go."""
        if self._owns_journal:
            journal.discard(self._folder)

    def _show_progress(self, encoded: int, seconds: float) -> None:
        total, left = len(self._numbers), len(self._missing) - encoded
        minutes = round(seconds / encoded * left / 60) if encoded else 0
        estimate = f", about {minutes:,} min to go" if minutes else ""
        progress.info("Encoding passages: %s of %s%s", f"{total - left:,}", f"{total:,}", estimate)


def passage_texts(numbers: np.ndarray, spans: np.ndarray, fetch: Fetch) -> Iterator[str]:
    """What an encoder is given. Only a few documents are held at a time."""
    for first in range(0, len(numbers), CHUNK):
        some = numbers[first : first + CHUNK].tolist()
        documents = fetch(some)
        for number, (start, end) in zip(some, spans[first : first + CHUNK].tolist(), strict=True):
            yield f"{documents[number].title} {documents[number].text[start:end]}".strip()


def stored_vectors(snapshot: Snapshot, fetch: Fetch) -> KnownVectors:
    """An index's vectors. They are views of its files, and take no memory of their own."""
    known = {}
    for segment, live in live_rows(snapshot):
        texts = passage_texts(segment.numbers[live], segment.spans[live], fetch)
        for row, text in zip(live.tolist(), texts, strict=True):
            known[_key(text)] = segment.encodings[row]
    return known


def live_rows(snapshot: Snapshot) -> Iterator[tuple[Segment, np.ndarray]]:
    for segment, rows in snapshot.parts:
        is_live = np.ones(len(segment), bool) if snapshot.live is None else snapshot.live[rows]
        yield segment, is_live.nonzero()[0]


def _key(text: str) -> bytes:
    data = text.encode("utf-8", "surrogatepass")
    return hashlib.blake2b(data, digest_size=journal.KEY_BYTES).digest()
