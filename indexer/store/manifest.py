"""The manifest, which is the one record of what a commit holds, and the files that it names."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from corpora.errors import StorageError
from indexer.index.segment import Segment
from indexer.index.snapshot import Snapshot
from indexer.index.vectors import Factors
from indexer.model.model import Model
from indexer.store import codec, files
from indexer.store.files import Entry, pack, unpack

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
    # For a `learn` that is under way, each write's new ids and (id, old, new) starts of passages.
    moves: list[list[Any]] = field(default_factory=list)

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
                "moves": self.moves,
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
            moves=stored.get("moves", []),
        )


def check_format(found: int, path: Path | None) -> None:
    if found > FORMAT:
        raise StorageError(
            f"{path} is in format {found}, newer than this hdilr's {FORMAT}; upgrade hdilr"
        )


def describe_model(manifest: Manifest, snapshot: Snapshot) -> Manifest:
    """The manifest with the format and the header of the snapshot's model."""
    model = snapshot.model
    return replace(manifest, format=FORMAT, model=codec.model_header(model))


def write_snapshot(folder: Path, manifest: Manifest, snapshot: Snapshot) -> Manifest:
    """Write what is not on the disk yet. A manifest that names no model file has a new model."""
    model = snapshot.model
    stored = {entries[0]["name"]: entries for entries in manifest.segments}
    segments = [stored.get(s.name) or _write_segment(folder, s, model) for s in snapshot.segments]
    model_file = manifest.model_file or files.write(
        folder, "model", pack(codec.model_arrays(model))
    )
    live_file = None
    if snapshot.live is not None:
        live_file = files.write(folder, "live", pack({"live": np.asarray(snapshot.live)}))
    files.sync_folder(folder)
    return replace(manifest, model_file=model_file, segments=segments, live_file=live_file)


def read_snapshot(
    folder: Path, manifest: Manifest, previous: tuple[Manifest, Snapshot] | None
) -> Snapshot:
    """Files that the `previous` commit also named stay open."""
    assert manifest.model_file
    if previous and previous[0].model_file == manifest.model_file:
        model = previous[1].model
    else:
        with files.decoding(path := files.whole(folder, manifest.model_file)):
            model = codec.read_model(manifest.model, unpack(path)[0])
    opened = {segment.name: segment for segment in previous[1].segments} if previous else {}
    segments = [
        opened.get(e[0]["name"]) or _read_segment(folder, e, model) for e in manifest.segments
    ]
    live = None
    if manifest.live_file:
        live = unpack(files.whole(folder, manifest.live_file))[0]["live"]
    return Snapshot(model, segments, live)


def read_kept_model(folder: Path, kept: dict[str, Any]) -> Model:
    """One of the earlier models that a manifest names."""
    files.verify(folder, kept["model_file"])
    return codec.read_model(kept["model"], unpack(folder / kept["model_file"]["name"])[0])


def _write_segment(folder: Path, segment: Segment, model: Model) -> list[files.Entry]:
    """The segment's arrays, and then its FAISS index if it has one."""
    arrays, factors = codec.segment_arrays(segment, model), segment.factors
    if not factors:
        return [files.write(folder, "segment", pack(arrays))]
    import faiss

    arrays = {**arrays, "factors": factors.values, "scales": factors.scales}
    return [
        files.write(folder, "segment", pack(arrays)),
        files.write(folder, "factors", [faiss.serialize_index(factors.index).data]),
    ]


def _read_segment(folder: Path, entries: list[files.Entry], model: Model) -> Segment:
    paths = [files.whole(folder, entry) for entry in entries]
    (arrays, _), index = unpack(paths[0]), None
    if paths[1:]:
        import faiss

        try:
            index = faiss.read_index(str(paths[1]), faiss.IO_FLAG_MMAP_IFC)
        except (RuntimeError, MemoryError) as error:
            raise StorageError(
                f"{paths[1]} is damaged; restore it, or run `index` again"
            ) from error
    with files.decoding(paths[0]):
        factors = None if index is None else Factors(arrays["factors"], arrays["scales"], index)
        return replace(codec.read_segment(arrays, factors, model), name=entries[0]["name"])
