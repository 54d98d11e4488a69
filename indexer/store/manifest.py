"""The manifest: the one record that says what a commit holds."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from corpora.errors import StorageError
from indexer.store.files import Entry

FORMAT = 3


@dataclass(frozen=True, kw_only=True)
class Manifest:
    format: int = FORMAT  # of the model and the segments
    commit: int = 0
    model: dict[str, Any] = field(default_factory=dict)  # the settings, analysis and weights
    model_file: Entry | None = None
    segments: list[list[Entry]] = field(default_factory=list)
    live_file: Entry | None = None
    documents: int = 0
    next_number: int = 0
    sources: list[str] = field(default_factory=list)  # absolute, in the order given
    roots: list[str] = field(default_factory=list)  # those that ids are relative to
    learned_from: int = 0  # documents held when the model was learned
    changed: int = 0  # documents added, replaced or removed since
    changed_passages: int = 0
    # While the words are in and the vectors are not, the identity of the encoder that makes them.
    awaited_encoder: dict[str, Any] | None = None
    borrowed_vectors: bool = False  # whether any is not what the encoder makes of that very passage
    # The model that the last `learn` replaced: its header and file, and its two counts.
    previous: dict[str, Any] | None = None
    # The header and file of each published model that a refit has replaced, newest first.
    published: list[dict[str, Any]] = field(default_factory=list)

    @property
    def files(self) -> list[Entry]:
        named = [self.model_file, self.live_file, *(e for s in self.segments for e in s)]
        earlier = [self.previous, *self.previous.get("published", ())] if self.previous else []
        named += [kept["model_file"] for kept in (*earlier, *self.published)]
        return list({entry["name"]: entry for entry in named if entry}.values())

    def dumps(self) -> str:
        """The keys are the stored format, and stay as they are if an attribute is renamed."""
        return json.dumps(
            {
                "format": self.format,
                "commit": self.commit,
                "model": self.model,
                "model_file": self.model_file,
                "segments": self.segments,
                "live_file": self.live_file,
                "documents": self.documents,
                "next_number": self.next_number,
                "sources": self.sources,
                "roots": self.roots,
                "learned_from": self.learned_from,
                "changed": self.changed,
                "awaited_encoder": self.awaited_encoder,
                "borrowed_vectors": self.borrowed_vectors,
                "previous": self.previous,
                "changed_passages": self.changed_passages,
                "published": self.published,
            }
        )

    @classmethod
    def loads(cls, body: str, path: Path | None) -> "Manifest":
        stored = json.loads(body)
        check_format(stored["format"], path)
        return cls(
            format=stored["format"],
            commit=stored["commit"],
            model=stored["model"],
            model_file=stored["model_file"],
            segments=stored["segments"],
            live_file=stored["live_file"],
            documents=stored["documents"],
            next_number=stored["next_number"],
            sources=stored["sources"],
            roots=stored["roots"],
            learned_from=stored["learned_from"],
            changed=stored["changed"],
            awaited_encoder=stored.get("awaited_encoder"),
            borrowed_vectors=stored.get("borrowed_vectors", False),
            previous=stored.get("previous"),
            changed_passages=stored.get("changed_passages", stored["changed"]),
            published=stored.get("published", []),
        )


def check_format(found: int, path: Path | None) -> None:
    if found > FORMAT:
        raise StorageError(
            f"{path} is in format {found}, newer than this hdilr's {FORMAT}; upgrade hdilr"
        )
