"""Add, remove and sync: changes to an index's documents, each in one commit."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from corpora.errors import InputError, UsageError
from corpora.notes import log
from corpora.streams import display_name
from indexer.analysis.passages import Passages
from indexer.index.snapshot import Snapshot
from indexer.model.blank import blank_for_vectors
from indexer.model.model import Model
from indexer.model.supervision import describe_unmatched
from indexer.store.manifest import Manifest
from indexer.store.store import Commit, Store
from indexer.store.stored_supervision import unmatched_counts
from indexer.write.analyzing import with_vectors
from indexer.write.encoding import Encoding
from indexer.write.intake import Changes, Incoming, Intake
from indexer.write.models import extended, fetcher, is_refit_due, refit, with_new_ids
from indexer.write.renames import follow_edits, follow_renames, renamed_away
from indexer.write.sources import (
    Source,
    incoming,
    listed_files,
    no_documents,
    paths_or_records,
    placed,
)

LEAST_SUSPECT_LOSS = 10  # documents of one place that has emptied


def add(
    store: Store, source: Source, vectors: np.ndarray | None = None, *, may_widen: bool = False
) -> Changes:
    """If it `may_widen`, an index with no vectors takes some, and its old documents get zeros."""
    paths, records = paths_or_records(source)
    if store.folder is None:  # There, an iterator could not read the index during the write.
        records = list(records)
    with _change(store, "add") as change:
        intake = change.intake
        documents, change.manifest = incoming(
            intake, paths or records, change.manifest, store.folder
        )
        change.take(documents, vectors, may_widen=may_widen)
        if paths and not intake.seen:
            raise no_documents(paths, intake)
        if paths:
            intake.remove(renamed_away(intake.tables, intake.turnover))
            intake.leave_lost_records_to_sync()
    return intake.changes


def remove(store: Store, choose: Callable[[Commit], Sequence[str]]) -> Changes:
    """The ids are chosen under the lock, so that no other write comes between."""
    with _change(store, "remove", choose) as change:
        ids = change.chosen
        numbers = change.intake.tables.numbers_by_id(ids)
        if missing := [id for id in ids if id not in numbers]:
            more = f" or {len(missing) - 1:,} more of those ids" if missing[1:] else ""
            raise InputError(f"the index has no document {missing[0]!r}{more}; nothing was removed")
        change.intake.remove(numbers)
    return change.intake.changes


def sync(store: Store, *, force: bool = False) -> Changes:
    with _change(store, "sync") as change:
        intake, tables = change.intake, change.intake.tables
        known = {Path(os.fsdecode(path)): entry for path, entry in tables.files().items()}
        present, absent = _sources(change.manifest, known)
        files = listed_files(present, change.manifest, store.folder, intake)
        listed = {file.path for file in files}
        same = {path for path in listed & known.keys() if intake.is_unchanged(path, *known[path])}
        changed = [file for file in files if file.path not in same]
        if changed:  # As under `index`, no file may take the id of another's document.
            intake.seen.update(tables.numbers_from({known[path][0] for path in same}))
        change.take(intake.from_files(placed(changed, change.manifest), is_sync=True))

        # What is out of reach just now, such as an unmounted disk, keeps its documents.
        unreachable = intake.skipped.out_of_reach | set(absent)
        stale = [p for p in known.keys() - same if unreachable.isdisjoint([p, *p.parents])]
        held = tables.numbers_by_file({known[path][0] for path in stale})
        lost = {path: held[known[path][0]].keys() - intake.seen for path in stale}
        intake.remove({id: held[known[p][0]][id] for p, ids in lost.items() for id in sorted(ids)})
        tables.delete_files(known[p][0] for p in stale if p not in listed - intake.skipped.paths)
        if not force:
            _refuse_if_emptied(intake, lost, listed, present)
        shrinkage = len(intake.changes.removed) - len(intake.changes.added)
    if not force and shrinkage > max(1, change.manifest.documents / 2):
        log.warning(
            "The sources have lost most of their documents, so those were removed. To get them "
            "back, restore the files and run `sync` again. Their judgments and feedback are kept."
        )
    return intake.changes


def _sources(manifest: Manifest, files: Collection[Path]) -> tuple[list[Path], list[Path]]:
    """The sources that are there, and those that are out of reach."""
    sources = [Path(source) for source in manifest.sources]
    if not sources:
        raise UsageError("this index was not built from files, so there is nothing to sync with")
    missing = {source for source in sources if not os.path.exists(source)}  # noqa: PTH110, which never raises
    present = [source for source in sources if source not in missing]
    if not present:
        raise InputError(f"{sources[0]} is gone; put it back, or run `index` on its new place")
    # A file is deleted if its folder is still there, and so is a folder within another source.
    deleted = {path for path in missing if path in files and os.path.exists(path.parent)}  # noqa: PTH110
    reachable = set(present)
    deleted |= {path for path in missing if not reachable.isdisjoint(path.parents)}
    absent = sorted(path for path in missing - deleted)
    absent += sorted(path for path in missing & deleted if os.path.lexists(path))  # broken links
    for source in absent:
        log.warning(f"{source} is gone; its documents stay until you `remove` them.")
    return present, absent


def _refuse_if_emptied(
    intake: Intake, lost: Mapping[Path, set[str]], listed: set[Path], sources: Sequence[Path]
) -> None:
    """A file or folder that is still there, with nothing in it, is a failed export or mount."""
    if len(intake.changes.removed) < LEAST_SUSPECT_LOSS:
        return
    roots, filled = set(sources), {folder for path in listed for folder in path.parents}

    def is_emptied(folder: Path) -> bool:
        if folder in filled or not os.path.isdir(folder):  # noqa: PTH112, which never raises
            return False
        if not os.listdir(folder):  # noqa: PTH208
            return True
        # A branch switch leaves a folder behind for what git ignores in it, such as a cache.
        is_in_git = any(os.path.exists(up / ".git") for up in folder.parents)  # noqa: PTH110
        return folder in roots or not (is_in_git or roots.isdisjoint(folder.parents))

    arrived = {found.text for found in intake.turnover.arrived(intake.tables).values()}
    losses: dict[Path, int] = defaultdict(int)
    for path, ids in lost.items():
        if path in listed:
            places = [] if path in intake.fruitful else [path]
        else:  # A file that is still there, but is not listed, is left out on purpose.
            places = [] if os.path.lexists(path) else list(filter(is_emptied, path.parents))
        for place in places[-1:]:
            losses[place] += sum(intake.turnover.departed[id].text not in arrived for id in ids)
    for place, count in losses.items():
        if count >= LEAST_SUSPECT_LOSS:
            skipped = f" ({intake.skipped.summary()})" if place in intake.skipped.paths else ""
            raise InputError(
                f"{display_name(place)} has lost all {count:,} of its documents{skipped}, so "
                "nothing was changed; restore it or mount its disk, or remove them with "
                "`sync --force`"
            )


@dataclass
class _Change:
    intake: Intake
    manifest: Manifest
    model: Model
    encoding: Encoding
    has_learner: bool
    passages: Passages | None = None  # of the new and changed documents
    chosen: Sequence[str] = ()  # the ids to remove

    def take(
        self,
        documents: Iterator[Incoming],
        vectors: np.ndarray | None = None,
        *,
        may_widen: bool = False,
    ) -> None:
        """With `vectors`, a document is replaced even if its text is the same."""
        if vectors is not None:
            # A new model would lose what the old one was taught, and `sync` has no vectors.
            is_taught = self.model.settings.labels or self.intake.tables.supervision_counts()
            may_widen = may_widen and not (is_taught or self.manifest.sources)
            if not self.model.encoding_width and (may_widen or not self.manifest.next_number):
                self.model = blank_for_vectors(
                    self.model.settings, vectors.shape[1], self.model.given
                )
                self.manifest = replace(self.manifest, model_file=None, previous=None)
            self.manifest = replace(self.manifest, borrowed_vectors=True)
        passages = self.intake.take(documents, self.model, every=vectors is not None)
        fetch = self.intake.tables.documents_by_number
        self.passages = with_vectors(passages, self.model, fetch, vectors, self.encoding)


@contextmanager
def _change(
    store: Store, purpose: str, choose: Callable[[Commit], Sequence[str]] = lambda _: ()
) -> Iterator[_Change]:
    with store.locked(purpose):
        with store.reading() as commit:  # Under the lock, this stays the latest one.
            manifest, snapshot, chosen = commit.manifest, commit.snapshot, choose(commit)
        with store.changing() as tables:
            model = snapshot.model
            intake = Intake(tables, model.settings, manifest.next_number, store.folder)
            has_learner = store.has_learner()  # Then the journal of encodings is the learner's.
            encoding = Encoding(model, None if has_learner else store.folder, purpose)
            change = _Change(intake, manifest, model, encoding, has_learner)
            change.chosen = chosen
            yield change
            manifest, kept = _without_departed(store, change, snapshot)
            new, model = change.passages, change.model
            # In memory a search waits for this transaction, so there the refit comes after it.
            is_due = is_refit_due(manifest, model)
            if is_due and (store.folder or not model.size):
                fetch = tables.documents_by_number if new else None  # Removing needs no encoder.
                manifest, snapshot = refit(tables, manifest, kept, new, fetch)
            else:
                snapshot = extended(kept, new)
            is_shown = purpose == "sync" or intake.changes.removed
            unmatched = unmatched_counts(tables) if is_shown else {}
            store.commit(tables, manifest, snapshot)
        change.encoding.committed()
        if is_due and model.size and not store.folder:
            with store.reading() as (_, manifest, snapshot):
                pass
            manifest, snapshot = refit(
                None, manifest, snapshot, None, fetcher(store) if new else None
            )
            with store.changing() as tables:
                store.commit(tables, manifest, snapshot)
    if summary := intake.skipped.summary():
        log.warning(summary)
    if unmatched:
        log.warning(describe_unmatched(unmatched))
    if new and model.config.term_weighting == "none":
        _warn_of_new_terms(new, snapshot.model)


def _without_departed(store: Store, change: _Change, before: Snapshot) -> tuple[Manifest, Snapshot]:
    """The documents that stay, under a model that knows the renamed ones by their new ids."""
    intake, model, manifest = change.intake, change.model, change.manifest
    tables, turnover = intake.tables, intake.turnover
    is_known = model.knows_any([*turnover.departed, *turnover.reassigned])
    for_models = is_known or bool(manifest.previous) or change.has_learner
    ids = follow_renames(tables, turnover, for_models=for_models)
    starts = follow_edits(tables, turnover)
    manifest, model = with_new_ids(store, tables, manifest, model, ids, starts)
    moves = [[ids, [[*old, new] for old, new in starts.items()]]] if ids or starts else []
    manifest = replace(manifest, moves=manifest.moves + moves if change.has_learner else [])
    kept, changes = before.without(intake.deleted), intake.changes
    passages = max(len(change.passages or ()), before.size - kept.size)
    if model.encoding_width != before.model.encoding_width:  # All passages are placed anew.
        if kept.size and change.passages:
            zeros = np.zeros((kept.size, model.encoding_width), np.float16)
            widened = replace(kept.passages(), encodings=zeros)
            change.passages = Passages.joined([widened, change.passages])
        kept = Snapshot(model, [])
    elif model is not before.model:
        kept = Snapshot(model, kept.segments, kept.live)
    return replace(
        manifest,
        documents=manifest.documents + len(changes.added) - len(changes.removed),
        next_number=intake.next_number,
        changed=manifest.changed + len(changes),
        changed_passages=manifest.changed_passages + passages,
    ), kept


def _warn_of_new_terms(passages: Passages, model: Model) -> None:
    """A ranking by factors alone cannot see a term that its model has never met."""
    unknown = np.flatnonzero(model.vocabulary.find_all(passages.vocabulary) < 0)
    if len(unknown):
        log.warning(
            f"{model.settings.method} cannot find words that it has not learned, and these "
            f"documents hold {len(unknown):,}, such as {passages.vocabulary[unknown[0]]!r}. Run "
            "`learn` to take them in."
        )
