"""Write a snapshot to the files that a manifest names, and read it back."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from corpora.errors import StorageError
from indexer.index.segment import Segment
from indexer.index.snapshot import Snapshot
from indexer.index.vectors import Factors
from indexer.model.model import Model
from indexer.store import codec, files
from indexer.store.manifest import FORMAT, Manifest
from indexer.store.packs import pack, unpack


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
        arrays, _ = unpack(files.whole(folder, manifest.model_file))
        model = codec.read_model(manifest.model, arrays)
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
    (arrays, _), factors = unpack(paths[0]), None
    if paths[1:]:
        import faiss

        try:
            index = faiss.read_index(str(paths[1]), faiss.IO_FLAG_MMAP_IFC)
        except (RuntimeError, MemoryError) as error:
            raise StorageError(
                f"{paths[1]} is damaged; restore it, or run `index` again"
            ) from error
        factors = Factors(arrays["factors"], arrays["scales"], index)
    segment = codec.read_segment(arrays, factors, model)
    return replace(segment, name=entries[0]["name"])
