"""Write a snapshot to the files that a manifest names, and read it back."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from indexer.index.segment import Segment
from indexer.index.snapshot import Snapshot
from indexer.model.model import Model
from indexer.store import files
from indexer.store.manifest import Manifest
from indexer.store.packs import pack, unpack


def describe_model(manifest: Manifest, snapshot: Snapshot) -> Manifest:
    """The manifest with the header of the snapshot's model."""
    return replace(manifest, model=snapshot.model.header())


def write_snapshot(folder: Path, manifest: Manifest, snapshot: Snapshot) -> Manifest:
    """Write what is not on the disk yet. A manifest that names no model file has a new model."""
    for segment in snapshot.segments:
        if not segment.stored:
            segment.write(folder)
    model_file = manifest.model_file or files.write(folder, "model", pack(snapshot.model.arrays()))
    live_file = None
    if snapshot.live is not None:
        live_file = files.write(folder, "live", pack({"live": np.asarray(snapshot.live)}))
    files.sync_folder(folder)
    segments = [segment.stored for segment in snapshot.segments]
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
        model = Model.restore(manifest.model, arrays)
    opened = {s.stored[0]["name"]: s for s in previous[1].segments} if previous else {}
    segments = [opened.get(s[0]["name"]) or Segment.read(folder, s) for s in manifest.segments]
    live = None
    if manifest.live_file:
        live = unpack(files.whole(folder, manifest.live_file))[0]["live"]
    return Snapshot(model, segments, live)
