"""Add, remove and sync: changes to the documents under an unchanged model."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from corpora.errors import InputError, UsageError
from corpora.notes import log
from corpora.sources import list_files
from indexer.intake import Changes, Incoming, Intake, Record, stamp
from indexer.storage.manifest import Manifest
from indexer.storage.segment import Segment
from indexer.storage.snapshot import Snapshot
from indexer.storage.store import Store

Source = str | os.PathLike | Record | Iterable[os.PathLike] | Iterable[Record]


def paths_or_records(source: Source) -> tuple[list[Path], Iterable[Record]]:
    """A lone string is a path, and so is any Path; strings in a list are texts."""
    if isinstance(source, str | os.PathLike):
        if not os.fspath(source):
            raise InputError("the source is empty; name a file or a folder")
        return [Path(source)], ()
    if isinstance(source, bytes) or not isinstance(source, Iterable) or hasattr(source, "keys"):
        return [], [source]  # type: ignore[list-item]
    if isinstance(source, Sequence) and source and all(isinstance(s, os.PathLike) for s in source):
        return [Path(path) for path in source], ()
    return [], source  # type: ignore[return-value]


def incoming(
    intake: Intake, source: Source, manifest: Manifest, folder: Path | None
) -> tuple[Iterator[Incoming], Manifest]:
    """The documents of a source, and the manifest with that source remembered."""
    paths, records = paths_or_records(source)
    if not paths:
        return intake.from_records(records), manifest
    if not manifest.next_number:  # a first build settles what ids are counted from
        folders = (str(path.resolve()) for path in paths if path.is_dir())
        manifest = replace(manifest, roots=list(dict.fromkeys(folders)))
    roots = [Path(root) for root in manifest.roots]
    files = list_files(paths, roots=roots, exclude=folder, skipped=intake.skipped)
    lasting = [str(path.resolve()) for path in paths if path.is_dir()]
    lasting += [
        str(file.path)
        for file in files
        if file.named and stamp(file.path) and not any(map(file.path.is_relative_to, roots))
    ]
    sources = list(dict.fromkeys([*manifest.sources, *lasting]))
    return intake.from_files(files, roots), replace(manifest, sources=sources)


def add(store: Store, source: Source) -> Changes:
    with _change(store, "add") as change:
        documents, change.manifest = incoming(change.intake, source, change.manifest, store.folder)
        change.take(documents)
        if not change.intake.seen and paths_or_records(source)[0]:
            raise no_documents(source, change.intake)
    return change.intake.changes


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
        roots = [Path(root) for root in change.manifest.roots]
        files = list_files(present, roots=roots, exclude=store.folder, skipped=intake.skipped)
        changed = [f for f in files if f.path not in known or known[f.path][1] != stamp(f.path)]
        change.take(intake.from_files(changed, roots))

        # What is out of reach just now, such as an unmounted disk, keeps its documents.
        unreachable = intake.skipped.paths | set(absent)
        unlisted = known.keys() - {file.path for file in files}
        gone = [known[p][0] for p in unlisted if unreachable.isdisjoint([p, *p.parents])]
        reread = [
            known[f.path][0] for f in changed if f.path in known and f.path not in unreachable
        ]
        held = tables.numbers_from([*gone, *reread])
        intake.remove({id: number for id, number in held.items() if id not in intake.seen})
        tables.delete_files(gone)
    return intake.changes


def no_documents(source: Source, intake: Intake) -> InputError:
    where = ", ".join(map(str, paths_or_records(source)[0])) or "what was given"
    skipped = intake.skipped.summary()
    return InputError(f"there are no documents in {where}" + (f" ({skipped})" if skipped else ""))


def _sources(manifest: Manifest, files: Iterable[Path]) -> tuple[list[Path], list[Path]]:
    """The sources that are there, and the folders that are not."""
    sources = [Path(source) for source in manifest.sources]
    if not sources:
        raise UsageError("this index was not built from files, so there is nothing to sync with")
    present = [source for source in sources if source.exists()]
    if not present:
        raise InputError(f"{sources[0]} is gone; put it back, or run `index` on its new place")
    deleted_files = {file for file in files if file in sources and file.parent.exists()}
    absent = [source for source in sources if not source.exists() and source not in deleted_files]
    for source in absent:
        if any(file.is_relative_to(source) for file in files):
            log.warning(f"{source} is gone; its documents stay until you `remove` them.")
    return present, absent


@dataclass
class _Change:
    intake: Intake
    manifest: Manifest
    snapshot: Snapshot

    def take(self, documents: Iterator[Incoming]) -> None:
        model = self.snapshot.model
        if len(passages := self.intake.take(documents, model.analyzer)):
            self.snapshot = self.snapshot.followed_by(Segment.of(passages, model))


@contextmanager
def _change(store: Store, purpose: str) -> Iterator[_Change]:
    with store.locked(purpose):
        with store.reading() as (_, manifest, snapshot):
            pass  # under the lock, this stays the latest commit
        with store.changing() as tables:
            intake = Intake(tables, snapshot.model.settings, manifest.next_number)
            change = _Change(intake, manifest, snapshot)
            yield change
            manifest = replace(
                change.manifest,
                documents=manifest.documents
                + len(intake.changes.added)
                - len(intake.changes.removed),
                next_number=intake.next_number,
                changed=manifest.changed + len(intake.changes),
            )
            store.commit(tables, manifest, change.snapshot.without(intake.deleted).merged())
    if summary := intake.skipped.summary():
        log.warning(summary)
