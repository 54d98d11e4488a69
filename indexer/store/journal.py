"""The vectors that an unfinished write has made, kept so that it can resume after a kill.

The file is a line of JSON that identifies the encoder, and then records of one size. It is no part
of any commit, and may be deleted at any time. Only the holder of the writer's lock changes it.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from indexer.encoders import EncoderIdentity

NAME = "encoding.journal"
KEY_BYTES = 16
_CHECKSUM_BYTES = 4


class Progress(NamedTuple):
    command: str  # the one that was encoding
    encoder: str
    encoded: int  # passages


class Journal:
    """Each record is a text's key, its float16 vector, and a checksum of both."""

    def __init__(self, folder: Path, identity: EncoderIdentity, command: str) -> None:
        self._path = folder / NAME
        self._identity = identity
        self._command = command
        self._end = 0  # of the last whole record, or 0 if the file is absent or another encoder's

    def read(self) -> dict[bytes, np.ndarray]:
        """The vectors by their keys, less any that a crash has torn."""
        vectors, size = {}, _record_size(self._identity)
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            header = _parsed(file.readline())
            if not (header and header[1].makes_same_vectors(self._identity)):
                return {}
            self._end = file.tell()
            while len(record := file.read(size)) == size:
                self._end += size
                body = record[:-_CHECKSUM_BYTES]
                if _with_checksum(body) == record:
                    vectors[body[:KEY_BYTES]] = np.frombuffer(body, "<f2", offset=KEY_BYTES)
        return vectors

    def append(self, keys: Sequence[bytes], vectors: np.ndarray) -> None:
        """Nothing is synced: what a power cut loses is merely encoded again."""
        with self._path.open("ab") as file:
            file.truncate(self._end)
            header = {"command": self._command, "encoder": asdict(self._identity)}
            pieces = [] if self._end else [json.dumps(header).encode() + b"\n"]
            for key, vector in zip(keys, vectors.astype("<f2"), strict=True):
                pieces.append(_with_checksum(key + vector.tobytes()))
            self._end += file.write(b"".join(pieces))


def read_progress(folder: Path | None) -> Progress | None:
    """How far the write that is running, or that was stopped, has come."""
    if folder:
        with suppress(OSError), (folder / NAME).open("rb") as file:
            line = file.readline()
            if header := _parsed(line):
                command, identity = header
                records = (file.seek(0, 2) - len(line)) // _record_size(identity)
                return Progress(command, identity.name, records)
    return None


def discard(folder: Path | None) -> None:
    if folder:
        with suppress(OSError):
            (folder / NAME).unlink()


def _parsed(line: bytes) -> tuple[str, EncoderIdentity] | None:
    try:
        header: dict[str, Any] = json.loads(line)
        whole = line.endswith(b"\n")
        return (header["command"], EncoderIdentity(**header["encoder"])) if whole else None
    except (ValueError, KeyError, TypeError):
        return None


def _record_size(identity: EncoderIdentity) -> int:
    return KEY_BYTES + 2 * identity.dimension + _CHECKSUM_BYTES


def _with_checksum(body: bytes) -> bytes:
    return body + crc32(body).to_bytes(_CHECKSUM_BYTES, "little")
