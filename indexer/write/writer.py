"""Add, remove and sync: changes to the documents under an unchanged model."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from corpora.errors import InputError, UsageError
from corpora.folders import place_in
from corpora.frameworks import is_framework_document
from corpora.notes import log
from corpora.sources import SourceFile, list_files
from corpora.streams import STANDARD_INPUT
from indexer.analysis.passages import Passages
from indexer.index.segment import Segment
from indexer.index.snapshot import Snapshot
from indexer.model.model import Model
from indexer.model.supervision import describe_unmatched
from indexer.store.manifest import Manifest
from indexer.store.store import Store
from indexer.store.stored_supervision import unmatched_counts
from indexer.write.analyzing import with_vectors
from indexer.write.encoding import Encoding
from indexer.write.intake import Changes, Incoming, Intake, Listed, Record, stamp
from indexer.write.passage_marks import follow_edits, with_moved_marks
from indexer.write.renames import follow_renames

Source = str | os.PathLike | Record | Iterable[os.PathLike] | Iterable[Record]


def paths_or_records(source: Source) -> tuple[list[Path], Iterable[Record]]:
    """A lone string is a path, and so is any Path; strings in a list are texts."""
    if isinstance(source, str | os.PathLike):
        if not os.fspath(source):
            raise InputError("the source is empty; name a file or a folder")
        return [Path(source)], ()
    is_one_record = hasattr(source, "keys") or is_framework_document(source)
    if is_one_record or isinstance(source, bytes) or not isinstance(source, Iterable):
        return [], [source]  # type: ignore[list-item]
    items: Iterator[Any] = iter(source)
    first = list(islice(items, 1))
    if not (first and isinstance(first[0], os.PathLike)):
        return [], chain(first, items)
    paths = [*first, *items]
    if not all(isinstance(path, os.PathLike) for path in paths):
        raise InputError("the source mixes paths with documents; give one kind at a time")
    return [Path(path) for path in paths], ()


def incoming(
    intake: Intake, source: Source, manifest: Manifest, folder: Path | None
) -> tuple[Iterator[Incoming], Manifest]:
    """The documents of a source, and the manifest with that source remembered."""
    paths, records = paths_or_records(source)
    if not paths:
        return intake.from_records(records), manifest
    roots = set(manifest.roots)
    folders = [path.resolve() for path in paths if _is_new_folder(path, roots)]
    first_build = not manifest.next_number
    if first_build:  # it settles what ids are counted from
        manifest = replace(manifest, roots=_outermost(folders))
    sources = [*map(Path, manifest.sources), *folders]
    files = _files(paths, manifest, folder, intake)
    if first_build:  # a file that is given to `add` is often deleted afterwards
        sources += (file.path for file in files if file.named and stamp(file.path))
    manifest = replace(manifest, sources=_outermost(sources, keep=len(manifest.sources)))
    return intake.from_files(_placed(files, manifest)), manifest


def add(store: Store, source: Source, vectors: np.ndarray | None = None) -> Changes:
    paths, records = paths_or_records(source)
    if store.folder is None:  # there, an iterator could not read the index during the write
        records = list(records)
    with _change(store, "add") as change:
        intake = change.intake
        documents, change.manifest = incoming(
            intake, paths or records, change.manifest, store.folder
        )
        change.take(documents, vectors)
        if paths and not intake.seen:
            raise no_documents(paths, intake)
    return intake.changes


def remove(store: Store, ids: Sequence[str]) -> Changes:
    with _change(store, "remove") as change:
        numbers = change.intake.tables.numbers_by_id(ids)
        if missing := [id for id in ids if id not in numbers]:
            more = f" or {len(missing) - 1:,} more of those ids" if missing[1:] else ""
            raise InputError(f"the index has no document {missing[0]!r}{more}; nothing was removed")
        change.intake.remove(numbers)
    return change.intake.changes


def sync(store: Store) -> Changes:
    with _change(store, "sync") as change:
        intake, tables = change.intake, change.intake.tables
        known = {Path(os.fsdecode(path)): entry for path, entry in tables.files().items()}
        present, absent = _sources(change.manifest, known)
        files = _files(present, change.manifest, store.folder, intake)
        same = {f.path for f in files if f.path in known and known[f.path][1] == stamp(f.path)}
        changed = [file for file in files if file.path not in same]
        if changed:  # as under `index`, no file may take the id of another's document
            intake.seen.update(tables.numbers_from({known[path][0] for path in same}))
        change.take(intake.from_files(_placed(changed, change.manifest), restamp=True))

        # What is out of reach just now, such as an unmounted disk, keeps its documents.
        unreachable = intake.skipped.paths | set(absent)
        listed = {file.path for file in files}
        stale = [p for p in known.keys() - same if unreachable.isdisjoint([p, *p.parents])]
        held = tables.numbers_from({known[path][0] for path in stale})
        intake.remove({id: number for id, number in held.items() if id not in intake.seen})
        tables.delete_files(known[path][0] for path in stale if path not in listed)
        had_files = {parent for path in stale for parent in path.parents}
        emptied = had_files - {parent for path in listed for parent in path.parents}
        lost = len(intake.changes.removed) - len(intake.changes.added)
        losses = [f"{path} holds no documents any more" for path in present if path in emptied]
        if not losses and lost > max(1, change.manifest.documents / 2):
            losses = ["The sources have lost most of their documents"]
    for loss in losses:
        log.warning(
            f"{loss}, so those were removed. To get them back, restore the files or mount the "
            "disk, and run `sync` again. Their judgments and feedback are kept."
        )
    return intake.changes


def no_documents(source: Source, intake: Intake) -> InputError:
    where = ", ".join(map(str, paths_or_records(source)[0])) or "what was given"
    skipped = intake.skipped.summary()
    return InputError(f"there are no documents in {where}" + (f" ({skipped})" if skipped else ""))


def _is_new_folder(path: Path, roots: Collection[str]) -> bool:
    """A folder that is reached through a source belongs to it, even if it is a link."""
    if path == STANDARD_INPUT or not os.path.isdir(path):  # noqa: PTH112, which never raises
        return False
    above = Path(os.path.abspath(path)).parents  # noqa: PTH100, which follows no link
    return not roots or not any(str(folder.resolve()) in roots for folder in above)


def _outermost(paths: Sequence[Path], keep: int = 0) -> list[str]:
    """Each path that lies in no other; the first `keep` stay anyway, since ids rest on them."""
    every = set(paths)
    outer = [path for path in paths[keep:] if every.isdisjoint(path.parents)]
    return list(dict.fromkeys(map(str, [*paths[:keep], *outer])))


def _files(
    paths: Sequence[Path], manifest: Manifest, folder: Path | None, intake: Intake
) -> list[SourceFile]:
    return list_files(
        paths,
        roots=[Path(root) for root in manifest.roots],
        index_folder=folder,
        include=intake.settings.include,
        exclude=intake.settings.exclude,
        skipped=intake.skipped,
    )


def _placed(files: Iterable[SourceFile], manifest: Manifest) -> Iterator[Listed]:
    """The oldest source that holds a file gives its id, by whatever path it was reached."""
    sources = dict.fromkeys([*manifest.roots, *manifest.sources])
    ages = {source: age for age, source in enumerate(sources)}
    for file in files:
        holders = [str(path) for path in (file.path, *file.path.parents) if str(path) in ages]
        if not holders:
            yield Listed(file, None, followed=False)
            continue
        source = Path(min(holders, key=ages.__getitem__))
        place = place_in(source, file.path, sole_root=manifest.roots == [str(source)])
        yield Listed(replace(file, id=place.id), place.folder, followed=True)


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
    absent = sorted(missing - deleted)
    for source in absent:
        log.warning(f"{source} is gone; its documents stay until you `remove` them.")
    return present, absent


@dataclass
class _Change:
    intake: Intake
    manifest: Manifest
    model: Model
    encoding: Encoding
    passages: Passages | None = None  # of the new and changed documents

    def take(self, documents: Iterator[Incoming], vectors: np.ndarray | None = None) -> None:
        """With `vectors`, a document is replaced even if its text is the same."""
        passages = self.intake.take(documents, self.model, every=vectors is not None)
        fetch = self.intake.tables.documents_by_number
        self.passages = with_vectors(passages, self.model, fetch, vectors, self.encoding)
        if vectors is not None:
            self.manifest = replace(self.manifest, borrowed_vectors=True)


@contextmanager
def _change(store: Store, purpose: str) -> Iterator[_Change]:
    with store.locked(purpose):
        with store.reading() as (_, manifest, snapshot):
            pass  # under the lock, this stays the latest commit
        with store.changing() as tables:
            model = snapshot.model
            intake = Intake(tables, model.settings, manifest.next_number)
            change = _Change(intake, manifest, model, Encoding(model, store.folder, purpose))
            yield change
            changes = intake.changes
            manifest = replace(
                change.manifest,
                documents=manifest.documents + len(changes.added) - len(changes.removed),
                next_number=intake.next_number,
                changed=manifest.changed + len(changes),
            )
            # This comes first, since a new segment takes in what was learned about its ids.
            new_ids = follow_renames(tables, intake.turnover, model)
            new_starts = follow_edits(tables, intake.turnover)
            if new_ids or new_starts or intake.turnover.reassigned:
                manifest = replace(manifest, previous=None)  # The earlier model would name others.
            affected = [*new_ids, *(id for id, _ in new_starts)]
            if affected and model.knows_any(affected):
                model = model.with_renamed_documents(new_ids)
                model = with_moved_marks(model, new_starts) if new_starts else model
                snapshot = Snapshot(model, snapshot.segments, snapshot.live)
                manifest = replace(manifest, model_file=None)
            if change.passages:
                snapshot = snapshot.followed_by(Segment.build(change.passages, model))
            unmatched = unmatched_counts(tables) if purpose == "sync" or changes.removed else {}
            store.commit(tables, manifest, snapshot.without(intake.deleted).merged())
        change.encoding.committed()
    if summary := intake.skipped.summary():
        log.warning(summary)
    if unmatched:
        log.warning(describe_unmatched(unmatched))
    if change.passages and model.config.term_weighting == "none":
        _warn_of_new_terms(change.passages, model)


def _warn_of_new_terms(passages: Passages, model: Model) -> None:
    """A ranking by factors alone cannot see a term that its model has never met."""
    unknown = np.flatnonzero(model.vocabulary.find_all(passages.vocabulary) < 0)
    if len(unknown):
        log.warning(
            f"{model.settings.method} cannot find words that it has not learned, and these "
            f"documents hold {len(unknown):,}, such as {passages.vocabulary[unknown[0]]!r}. Run "
            "`learn` to take them in."
        )
