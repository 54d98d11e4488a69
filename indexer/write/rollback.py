"""Go back to the model that the last `learn` replaced, over the documents as they are now."""

from dataclasses import replace
from typing import Any

from corpora.errors import UsageError
from indexer.index.snapshot import Snapshot
from indexer.model.model import Model
from indexer.store import codec, files
from indexer.store.packs import unpack
from indexer.store.store import Commit, Store
from indexer.write.analyzing import analyze_again, keeps_vectors


def way_back(commit: Commit, new: Model) -> dict[str, Any] | None:
    """What the next manifest must keep of this commit's model, for `roll_back` to restore it.

    There is no way back across a change of the passages' encodings, since those are not kept.
    """
    manifest, old = commit.manifest, commit.snapshot.model
    if not manifest.model_file or manifest.awaited_encoder:
        return None
    same_encodings = (
        keeps_vectors(old, new)
        and old.encoder_identity == new.encoder_identity
        and old.layout == new.layout
    )
    if old.settings.encoder is not None and not same_encodings:
        return None
    return {
        "model": manifest.model,
        "model_file": manifest.model_file,
        "learned_from": manifest.learned_from,
        "changed": manifest.changed,
    }


def roll_back(store: Store) -> None:
    """A commit like any other. Supervision stays stored, so `learn` would use it again."""
    with store.locked("learn"):
        with store.reading() as (tables, manifest, snapshot):
            if not (store.folder and (previous := manifest.previous)):
                raise UsageError("the index keeps no earlier model to go back to")
            files.verify(store.folder, previous["model_file"])
            arrays, _ = unpack(files.whole(store.folder, previous["model_file"]))
            model = codec.read_model(previous["model"], arrays)
            if model.settings.encoder is not None:
                model = replace(model, given_encoder=snapshot.model.given_encoder)
            if model.analyzer.setup == snapshot.model.analyzer.setup:  # The stored tokens serve.
                model = replace(model, analyzer=snapshot.model.analyzer)
            passages = analyze_again(snapshot, tables, model) if snapshot.size else None
        restored = Snapshot.build(passages, model) if passages else Snapshot(model, [])
        manifest = replace(
            manifest,
            model_file=previous["model_file"],
            learned_from=previous["learned_from"],
            changed=previous["changed"] + manifest.changed,
            previous=None,
        )
        with store.changing() as tables:
            store.commit(tables, manifest, restored)
