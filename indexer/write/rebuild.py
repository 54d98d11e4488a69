"""Replace an index's documents, and lose none of which it has the only copy."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from corpora.errors import InputError
from corpora.notes import first_few, log
from corpora.records import Document
from corpora.streams import STANDARD_INPUT
from indexer.analysis.passages import Passages
from indexer.model.model import Model
from indexer.store import damage
from indexer.store.manifest import Manifest
from indexer.store.pins import reword_pins
from indexer.store.sql import Tables
from indexer.store.store import Store
from indexer.write.intake import Incoming, Intake, Record, with_field_options
from indexer.write.renames import fingerprint, follow_edits, follow_renames
from indexer.write.sources import incoming, no_documents


class Rebuild:
    """What `add` brought stays in the index if it `keeps_added`, and is otherwise rescued.

    A program that replaces its own records has them still, so nothing is kept for it.
    """

    def __init__(
        self, store: Store, tables: Tables, blank: Model, *, keeps_added: bool, is_damaged: bool
    ) -> None:
        self.last = store.last_manifest(tables)
        self._folder, self._tables, self._blank = store.folder, tables, blank
        self._keeps_added, self._is_damaged = keeps_added, is_damaged
        self._intake = Intake(tables, blank.settings, 0, store.folder)
        self._homeless: dict[str, Document] = {}  # by id, those that the new index will not hold

    def read(
        self, paths: Sequence[Path], records: Iterable[Record], *, may_empty: bool
    ) -> tuple[Passages, Manifest]:
        last, tables, intake = self.last or Manifest(), self._tables, self._intake
        has_files = last.sources or any(path != STANDARD_INPUT for path in paths)
        added = self._documents_from({None}) if has_files or self._is_damaged else {}
        if self._is_damaged:
            files = tables.files().items()
            gone = {number for path, (number, _) in files if not os.path.exists(path)}  # noqa: PTH110, which never raises
            self._homeless = added | self._documents_from({*gone})
        keeps = self._keeps_added and bool(paths)
        loose_files, folders = tables.loose_files(), self._added_folders(last) if keeps else []
        intake.remove_all()
        documents, manifest = incoming(
            intake,
            paths or records,
            Manifest(commit=last.commit),
            self._folder,
            is_build=True,
            added_folders=folders,
        )
        passages = intake.take(self._followed_by(documents, added, paths, keeps), self._blank)
        if not len(passages) and last.documents and not may_empty:
            raise InputError(
                f"no documents were given, and the index holds {last.documents:,}; to empty it, "
                "build with fresh=True"
            )
        for id, path in loose_files.items() if keeps else ():
            tables.put_loose_file(id, path)
        if summary := intake.skipped.summary():
            log.warning(summary)
        settings = self._blank.settings
        for verb, names in (("skip", settings.skip_field), ("list", settings.list_field)):
            for name in names if len(passages) else ():
                if name not in intake.seen_fields:
                    log.warning(f"No document has a field {name!r} to {verb}.")
        follow_renames(tables, intake.turnover)
        follow_edits(tables, intake.turnover)
        reword_pins(tables, self._blank.analyzer)
        size = intake.next_number
        return passages, replace(manifest, documents=size, next_number=size, learned_from=size)

    def rescue(self) -> None:
        """Call it just before the commit, so that a build that fails leaves no file."""
        if self._folder and self._homeless:
            settings = self._blank.settings
            documents = (with_field_options(d, settings, set()) for d in self._homeless.values())
            path = damage.rescue(self._folder, documents)
            log.warning(
                "The old index is damaged. "
                * self._is_damaged
                + f"The documents that no source file holds ({_named(self._homeless)}) are saved "
                f"in {path}, which `add` can read."
            )

    def _followed_by(
        self,
        documents: Iterator[Incoming],
        added: dict[str, Document],
        paths: Sequence[Path],
        keeps: bool,
    ) -> Iterator[Incoming]:
        """The new documents, and then the added ones whose ids are still free."""
        is_empty = True
        for document, file in documents:
            is_empty = False
            old = added.pop(document.id, None)
            if old and fingerprint(old)[:2] != fingerprint(document)[:2]:
                self._homeless[old.id] = old
            yield document, file
        if paths and is_empty:
            raise no_documents(paths, self._intake)
        if not keeps:
            self._homeless |= added
        elif added:
            settings, dropped = self._blank.settings, self._intake.seen_fields
            yield from ((with_field_options(d, settings, dropped), None) for d in added.values())
            log.warning(
                f"Documents from outside the sources stay in the new index: {_named(added)}."
            )

    def _documents_from(self, files: set[int | None]) -> dict[str, Document]:
        numbers = self._tables.numbers_from(files).values()
        return {d.id: d for _, d in sorted(self._tables.documents_by_number(numbers).items())}

    def _added_folders(self, last: Manifest) -> list[Path]:
        """Those that were given to `add`, if they are still there."""
        built = {*last.roots, *map(os.fsdecode, self._tables.files())}
        added = [Path(source) for source in last.sources if source not in built]
        added = [path for path in added if built.isdisjoint(map(str, path.parents))]
        for path in added:
            if not path.is_dir():
                log.warning(
                    f"{path}, which was added to the old index, is gone; `add` its new place."
                )
        return [path for path in added if path.is_dir()]


def _named(documents: dict[str, Document]) -> str:
    return first_few(list(map(repr, documents)))
