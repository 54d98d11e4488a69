"""Refit an index's model as its documents change, and keep the earlier ones that are still needed.

One is the way back from the last `learn`. The others were published, so that a client which names
the index's folder goes on searching its collection.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from corpora.errors import BusyError, StorageError, UsageError
from corpora.notes import log
from corpora.records import Document
from indexer.analysis.passages import Passages
from indexer.index.segment import Segment
from indexer.index.snapshot import Snapshot
from indexer.model.fitting import refitted, weighed_by_coverage
from indexer.model.model import Model
from indexer.model.supervision import Supervision
from indexer.store import codec, files
from indexer.store.damage import damaged_files
from indexer.store.files import checksum, pack
from indexer.store.manifest import Manifest, read_kept_model
from indexer.store.pins import reword_pins
from indexer.store.sql import Tables
from indexer.store.store import Commit, Store
from indexer.write.analyzing import analyze_again, keeps_vectors
from indexer.write.encoding import Fetch
from indexer.write.renames import NewIds, NewStarts, with_moved_marks
from indexer.write.trust import with_trust

# A refit is due once this share of the passages has changed. Its cost is in proportion to all the
# passages, so each change pays for a constant number of them, however the index grows.
REFIT_SHARE = 0.2
_MOST_PUBLISHED = 4


def is_refit_due(manifest: Manifest, model: Model) -> bool:
    """The paper's two metrics have no untaught part."""
    is_stale = manifest.changed_passages >= max(REFIT_SHARE * model.size, 1)
    return is_stale and model.config.supervision != "required"


def refit(
    tables: Tables | None,
    manifest: Manifest,
    kept: Snapshot,
    new: Passages | None,
    fetch: Fetch | None = None,
) -> tuple[Manifest, Snapshot]:
    """The `kept` passages and the `new` ones, under a model that is fitted to them.

    With `fetch`, an encoder that a small collection could not test is tested now.
    """
    parts = [part for part in (kept.size and kept.passages(), new) if part]
    if not any(part.has_terms.any() for part in parts):
        return manifest, extended(kept, new)
    passages = Passages.joined(parts)
    del parts
    if tables:
        published = _published(tables, vars(manifest), kept.model)
        manifest = replace(manifest, model_file=None, published=published)
    if previous := manifest.previous:
        previous = previous | _changes_since(previous, manifest)
    manifest = replace(
        manifest, learned_from=manifest.documents, changed=0, changed_passages=0, previous=previous
    )
    model, passages = weighed_by_coverage(kept.model, passages)
    model = with_trust(model, passages, fetch) if fetch else model
    return manifest, Snapshot.build(passages, refitted(model, passages))


def extended(kept: Snapshot, new: Passages | None) -> Snapshot:
    """With the `new` passages under the model as it is."""
    return (kept.followed_by(Segment.build(new, kept.model)) if new else kept).merged()


def fetcher(store: Store) -> Fetch:
    """It keeps no transaction open between calls. A document that has gone meanwhile is blank."""

    def fetch(numbers: list[int]) -> dict[int, Document]:
        with store.reading() as commit:
            found = commit.tables.documents_by_number(numbers)
        return dict.fromkeys(numbers, Document("gone", "")) | found

    return fetch


def with_new_ids(
    store: Store, tables: Tables, manifest: Manifest, model: Model, ids: NewIds, starts: NewStarts
) -> tuple[Manifest, Model]:
    """Have the model, and the one that `learn --undo` restores, follow renames and edits."""
    if not (affected := [*ids, *(id for id, _ in starts)]):
        return manifest, model
    if store.folder and (previous := manifest.previous):
        try:
            earlier = read_kept_model(store.folder, previous)
        except StorageError as error:
            log.warning(f"The way back from the last `learn` is dropped: {error}")
            previous = None
        else:
            if earlier.knows_any(affected):
                renamed = with_moved_marks(earlier.with_renamed_documents(ids), starts)
                previous = previous | {
                    "published": _published(tables, previous, earlier),
                    "model_file": files.write(
                        store.folder, "model", pack(codec.model_arrays(renamed))
                    ),
                }
        manifest = replace(manifest, previous=previous)
    if not model.knows_any(affected):
        return manifest, model
    manifest = replace(
        manifest, model_file=None, published=_published(tables, vars(manifest), model)
    )
    return manifest, with_moved_marks(model.with_renamed_documents(ids), starts)


def _published(tables: Tables, stored: Mapping[str, Any], model: Model) -> list[dict[str, Any]]:
    """The models to keep when this one is replaced unasked, which must turn no client away."""
    published, file = stored.get("published", []), stored["model_file"]
    if file and (model.published_as or tables.is_published(file["sha256"])):
        return [{"model": stored["model"], "model_file": file}, *published][:_MOST_PUBLISHED]
    return published


def after_learning(store: Store, commit: Commit, new: Model, *, keep_old: bool) -> Manifest:
    """The manifest for a model that `learn` has made. If it is the old one, the way back stays."""
    manifest, old = commit.manifest, commit.snapshot.model
    previous, published = None, []
    if keep_old and _digest(new) == _digest(old) and not any(damaged_files(store, manifest)):
        previous, published = manifest.previous, manifest.published
    if previous:
        previous = previous | _changes_since(previous, manifest)
    elif keep_old:
        previous = _way_back(manifest, old, new)
    return replace(
        manifest,
        model_file=None,
        learned_from=manifest.documents,
        changed=0,
        changed_passages=0,
        awaited_encoder=None,
        previous=previous,
        published=published,
        moves=[],
        borrowed_vectors=manifest.borrowed_vectors and keeps_vectors(old, new),
    )


def caught_up(
    store: Store, began: Commit, learned: Snapshot, given: Supervision, *, keep_old: bool
) -> tuple[Manifest, Snapshot, Supervision]:
    """The commit for what was `learned` from `began`, with all that was written meanwhile.

    The supervision that was `given` is not stored yet, so it follows any renames here.
    """
    with store.reading() as latest:
        now, then, model = latest.manifest, began.manifest, learned.model
        if now.commit == then.commit:
            return after_learning(store, latest, model, keep_old=keep_old), learned, given
        if latest.snapshot.model.settings != began.snapshot.model.settings:
            raise BusyError("the index was given its first vectors while it learned; learn again")
        for ids, starts in now.moves[len(then.moves) :]:
            places = {(id, old): new for id, old, new in starts}
            model = with_moved_marks(model.with_renamed_documents(ids), places)
            given = given.renamed(ids)
        new = analyze_again(latest.snapshot, latest.tables, model, first=then.next_number)
        held = latest.snapshot.numbers
        held = held if latest.snapshot.live is None else held[latest.snapshot.live]
        gone = np.setdiff1d(learned.numbers, held).tolist()
        kept = Snapshot(model, learned.segments).without(gone)
        manifest = replace(
            after_learning(store, latest, model, keep_old=keep_old),
            learned_from=then.documents,
            changed=max(len(gone), len(np.unique(new.numbers))),
            changed_passages=max(learned.size - kept.size, len(new)),
        )
    if (new and not model.size) or is_refit_due(manifest, model):
        return *refit(None, manifest, kept, new), given
    return manifest, extended(kept, new), given


def roll_back(store: Store) -> None:
    """A commit like any other. Supervision stays stored, so `learn` would use it again."""
    with store.learning("learn"):
        with store.reading() as (tables, manifest, snapshot):
            if not (store.folder and (previous := manifest.previous)):
                raise UsageError("the index keeps no earlier model to go back to")
            model = _restored(store.folder, previous, snapshot.model)
            passages = analyze_again(snapshot, tables, model)
            manifest = replace(
                manifest,
                model=previous["model"],
                model_file=previous["model_file"],
                learned_from=previous["learned_from"],
                previous=None,
                published=previous.get("published", []),
                **_changes_since(previous, manifest),
            )
            restored = Snapshot(model, [])
            if is_refit_due(manifest, model):
                manifest, restored = refit(tables, manifest, restored, passages)
            elif passages:
                restored = Snapshot.build(passages, model)
        with store.changing() as tables:
            reword_pins(tables, model.analyzer)
            store.commit(tables, manifest, restored)


def _way_back(manifest: Manifest, old: Model, new: Model) -> dict[str, Any] | None:
    """There is none across a change of the passages' encodings, since those are not kept."""
    if not manifest.model_file or manifest.awaited_encoder:
        return None
    same_encodings = (
        keeps_vectors(old, new)
        and old.encoder_identity == new.encoder_identity
        and (old.layout.split, old.layout.sections) == (new.layout.split, new.layout.sections)
    )
    if old.settings.encoder is not None and not same_encodings:
        return None
    kept = ("model", "model_file", "learned_from", "changed", "changed_passages", "published")
    return {name: getattr(manifest, name) for name in kept}


def _changes_since(previous: dict[str, Any], manifest: Manifest) -> dict[str, Any]:
    counts = ("changed", "changed_passages")
    return {name: previous.get(name, 0) + getattr(manifest, name) for name in counts}


def _restored(folder: Path, previous: dict[str, Any], current: Model) -> Model:
    model = replace(read_kept_model(folder, previous), given=current.given)
    if model.analyzer.setup == current.analyzer.setup:  # The stored tokens serve.
        model = replace(model, analyzer=current.analyzer)
    return model


def _digest(model: Model) -> str:
    return checksum(codec.model_arrays(model), codec.model_header(model))
