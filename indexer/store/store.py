"""Reading one commit of an index, and making the next."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from corpora.errors import BusyError, StorageError, UsageError
from indexer.encoders.given import NONE_GIVEN, GivenModels
from indexer.index.snapshot import Snapshot
from indexer.store import database, files, journal, lock
from indexer.store.documents import RecentRecords
from indexer.store.manifest import FORMAT, Manifest, describe_model, read_snapshot, write_snapshot
from indexer.store.sql import DamagedRowError, ReadTables, Tables

View = TypeVar("View")


class Commit(NamedTuple):
    tables: ReadTables
    manifest: Manifest
    snapshot: Snapshot


class _Loaded(NamedTuple):
    token: int
    manifest: Manifest
    snapshot: Snapshot
    recent: RecentRecords


class Reading(Generic[View]):
    """A view of the latest commit. Every query enters one, and a generator would cost it more."""

    __slots__ = ("_lease", "_needs_tables", "_store", "_view")

    def __init__(self, store: "Store", needs_tables: bool, view: Callable[[Commit], View]) -> None:
        self._store, self._needs_tables, self._view = store, needs_tables, view

    def __enter__(self) -> View:
        self._lease, view = self._store.begin_reading(self._needs_tables, self._view)
        return view

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._store.database.give_back(self._lease, error)


class Store:
    """An index in a folder or, with None, in memory."""

    def __init__(self, folder: Path | None, given: GivenModels = NONE_GIVEN) -> None:
        self.folder = folder and folder.expanduser().absolute()
        self.origin = self.folder  # which one that was migrated in memory has too
        self.database = database.Database(self.folder)
        self._given = given  # which every model that is read gets
        self._loaded: _Loaded | None = None
        self._stand_in: Snapshot | None = None
        self._memory_writer, self._memory_learner = threading.Lock(), threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled index is only its path and given models, by which it is opened again."""
        if self.folder is None or self._stand_in is not None:
            raise UsageError(
                "an index in memory cannot be pickled; build it with a path, or write it to one "
                "with backup(path) and open that"
            )
        return Store, (self.folder, self._given)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Store":
        """A stored index is opened again. One in memory is copied, and then changes by itself."""
        twin = Store(self.folder, self._given)
        twin._stand_in = self._stand_in
        if self.folder is None:
            with self.reading() as commit, twin.database.transaction(write=False) as target:
                target.rollback()  # SQLite copies only into a database that is not in use.
                commit.tables.copy_to(target)
                twin._loaded = self._loaded
        return twin

    def viewed_as(self, snapshot: Snapshot) -> "Store":
        """The same documents under another snapshot, for reading."""
        view = Store(self.folder, self._given)
        view.database, view._loaded, view._stand_in = self.database, self._loaded, snapshot
        return view

    def use_given(self, given: GivenModels) -> None:
        """Called after a commit whose model was given these."""
        if self.folder and given is not self._given:
            self._given, self._loaded = given, None

    def reading(self, *, needs_tables: bool = True) -> AbstractContextManager[Commit]:
        """The latest commit, which stays whole until the block ends, whatever a writer does.

        A block that uses only the snapshot and the pins can say that it needs no tables. Then no
        transaction is begun unless something has changed, which saves most of the cost.
        """
        return Reading(self, needs_tables, Commit._make)

    def begin_reading(
        self, needs_tables: bool, view: Callable[[Commit], View]
    ) -> tuple[database.Lease, View]:
        """For `Reading`, which gives the lease back."""
        failed_on = None
        while True:
            lease, token = self.database.borrow(False), None
            try:
                tables, loaded = None if needs_tables else lease[0].unchanged_tables(), self._loaded
                has_pins_at_hand = tables and tables.pins_by_wording is not None
                if not (tables and has_pins_at_hand and loaded and loaded.token == tables.token):
                    tables = lease[0].begin_reading()
                    token, loaded = tables.token, self._loaded
                    if loaded is None or loaded.token != token:
                        loaded = self._load(tables)
                    tables.recent = loaded.recent
                    if not needs_tables:
                        tables.load_pins()
                snapshot = self._stand_in or loaded.snapshot
                return lease, view(Commit(tables, loaded.manifest, snapshot))
            except BaseException as error:
                self.database.give_back(lease, error)
                if not isinstance(error, StorageError | OSError):
                    raise
                # If a writer has just swept this commit's files, there is a newer one.
                if token is None or token == failed_on:
                    raise self._explained(error, "read") from None
                failed_on = token

    @contextmanager
    def locked(self, purpose: str, *, create: bool = False, patience: float = 0) -> Iterator[None]:
        """Be the one writer. With `create`, make the index's folder if need be."""
        if self.folder is None:
            with self._memory_writer:
                self.database.create()
                yield
            return
        try:
            with lock.turn(self.folder, "documents"), ExitStack() as stack:
                new = self._claim(self.folder, create)
                stack.enter_context(lock.held(self.folder, purpose, patience=patience))
                try:
                    files.ignore_in_git(self.folder)
                    if create:
                        self.database.create()
                    self._clear_leftovers(self.folder)  # first, since their room may be needed
                    yield
                except BaseException:
                    with suppress(OSError, StorageError):
                        self._undo(self.folder, new)
                    raise
        except OSError as error:
            raise self._explained(error, "write") from error

    @contextmanager
    def learning(self, purpose: str, **how: Any) -> Iterator[Callable[[], None]]:
        """Be the one learner, and the writer too until the function that this gives is called."""
        turn = lock.turn(self.folder, "model") if self.folder else self._memory_learner
        with turn, ExitStack() as learner, ExitStack() as writer:
            writer.enter_context(self.locked(purpose, **how))
            if self.folder:
                learner.enter_context(lock.held(self.folder, purpose, lock.LEARNER))
            try:
                yield writer.close
            except OSError as error:
                raise self._explained(error, "write") from error

    def has_learner(self) -> bool:
        """Only the writer may ask, since no learner can start while it does."""
        if self.folder is None:
            return self._memory_learner.locked()
        with suppress(BusyError), lock.held(self.folder, "a write", lock.LEARNER):
            return False
        return True

    @contextmanager
    def changing(self) -> Iterator[Tables]:
        """Change the tables; unless the block calls `commit`, nothing is kept."""
        turn = lock.turn(self.folder, "tables") if self.folder else nullcontext()
        with turn, self.database.transaction(write=True) as connection:
            yield Tables(connection)

    def manifest(self, tables: Tables) -> Manifest:
        if (body := tables.manifest()) is None:
            raise database.no_index(self.folder)
        return Manifest.loads(body, self.folder)

    def last_manifest(self, tables: Tables) -> Manifest | None:
        """Opens no other file, so a damaged index can still be rebuilt."""
        try:
            body = tables.manifest()
        except DamagedRowError:
            return None
        return None if body is None else Manifest.loads(body, self.folder)

    def commit(self, tables: Tables, manifest: Manifest, snapshot: Snapshot) -> None:
        """Write whatever `snapshot` holds that is new, then name it: the only commit point."""
        manifest = describe_model(replace(manifest, commit=manifest.commit + 1), snapshot)
        tables.compress_if_worthwhile()
        if self.folder:
            manifest = write_snapshot(self.folder, manifest, snapshot)
        token = tables.put_manifest(manifest.dumps())
        tables.commit()
        if self.folder:
            with suppress(OSError):  # the commit stands, and the next write sweeps again
                files.delete(files.leftovers(self.folder, manifest.files))
        else:
            self._loaded = _Loaded(token, manifest, snapshot, RecentRecords())

    def vacuum(self) -> None:
        """Write the SQLite file afresh and empty its log, so that neither holds a deleted row."""
        with self.changing() as tables:
            body = tables.manifest()
            assert body
            tables.commit()
            tables.execute("VACUUM")
            tables.execute("BEGIN IMMEDIATE")
            token = tables.put_manifest(body)  # VACUUM may have changed the commit's token.
            tables.commit()
            self._loaded = (
                None if self.folder else self._loaded and self._loaded._replace(token=token)
            )
            if tables.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise BusyError(
                    f"a long read keeps old rows in the log of {self.folder}; run `learn --erase` "
                    "when it has finished"
                )

    def close(self) -> None:
        self.database.close()
        if self.folder:
            self._loaded = None

    def _load(self, tables: Tables) -> _Loaded:
        manifest, token, last = self.manifest(tables), tables.commit_token(), self._loaded
        assert self.folder and token is not None  # an index in memory is always loaded
        if manifest.format < FORMAT:
            raise StorageError(
                f"{self.folder} was replaced by an index in the older format {manifest.format}; "
                "open it again, which migrates it"
            )
        previous = (last.manifest, last.snapshot) if last else None
        snapshot = read_snapshot(self.folder, manifest, previous)
        if snapshot.model.given is not self._given:
            model = replace(snapshot.model, given=self._given)
            snapshot = Snapshot(model, snapshot.segments, snapshot.live)
        self._loaded = loaded = _Loaded(token, manifest, snapshot, RecentRecords())
        return loaded

    def _claim(self, folder: Path, create: bool) -> bool:
        """Before anything is written, see that the folder is ours. True if it had to be made."""
        if create and not folder.exists():
            folder.mkdir(parents=True, exist_ok=True)
            files.sync_folder(folder.parent)
            return True
        if folder.is_file():
            raise StorageError(f"{folder} is a file; --index takes a folder")
        if (folder / database.NAME).exists():
            with self.database.transaction(write=False) as connection:
                if database.is_ours(connection):
                    return False
        if not create:
            raise database.no_index(folder)
        usual = (*database.FILES, *lock.LOCKS, *lock.HOLDERS, journal.NAME, *files.HARMLESS)
        if not all(path.name in usual or files.is_ours(path.name) for path in folder.iterdir()):
            raise StorageError(
                f"{folder} holds other files and is no index; choose another --index"
            )
        return False

    def _clear_leftovers(self, folder: Path) -> None:
        """Delete the files of writes that failed or were killed."""
        with self.database.transaction(write=False) as connection:
            tables = Tables(connection)
            manifest = self.last_manifest(tables)
            if manifest is None and tables.commit_token() is not None:
                return  # the manifest is damaged, so any file may be needed
        if manifest and not all((folder / entry["name"]).exists() for entry in manifest.files):
            return  # A later commit may have been lost from view, and would need the other files.
        if leftovers := files.leftovers(folder, manifest.files if manifest else ()):
            self.database.settle()
            files.delete(leftovers)

    def _undo(self, folder: Path, new: bool) -> None:
        """After a failed write, delete what it wrote, and the folder too if it made that."""
        if new and (folder / database.NAME).exists():
            with self.database.transaction(write=False) as connection:
                new = Tables(connection).commit_token() is None
        if not new:
            self._clear_leftovers(folder)
            self.database.close()  # which gives back the log's room
            return
        self.database.close()
        files.delete(
            folder / name for name in (*database.FILES, *lock.HOLDERS, *lock.LOCKS, ".gitignore")
        )
        files.delete(files.leftovers(folder, ()))
        folder.rmdir()

    def _explained(self, error: Exception, verb: str) -> Exception:
        if not isinstance(error, OSError):
            return error
        return StorageError(
            f"cannot {verb} {error.filename or self.folder}: {error.strerror or error}; "
            "the index is as it was"
        )
