"""`--watch`: sync an index whenever its sources change."""

import os
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from corpora.errors import BusyError, HdilrError, InputError, UsageError
from corpora.extras import require
from corpora.folders import Walk
from corpora.globs import Globs
from corpora.notes import log
from corpora.skipped import Skipped
from indexer.store.stamps import status_of
from indexer.write.intake import Changes
from retriever.api import Retriever

watchfiles = require("watchfiles", "watch")

# In milliseconds. A burst of changes, such as a branch switch, is followed once it pauses.
_PAUSE, _LONGEST_BURST, _TICK = 50, 700, 300


def watch(
    index: Retriever,
    report: Callable[[Changes], None],
    stop: threading.Event,
    *,
    force: bool = False,
) -> None:
    """Sync at once, and after each change until `stop` is set. A sync that fails ends nothing."""
    _check(index)
    is_due = False
    with closing(_changes(index, stop)) as ticks:
        for has_changed in ticks:
            if not (is_due := is_due or has_changed):
                continue
            try:
                is_due, changes = False, index.sync(force=force)
            except BusyError:
                is_due = True
            except HdilrError as error:
                log.warning(f"The index is behind its files until they change again: {error}")
            else:
                if changes:
                    report(changes)


@contextmanager
def watching(index: Retriever) -> Iterator[None]:
    """`watch` in a thread of its own."""
    _check(index)
    stop = threading.Event()

    def work() -> None:
        try:
            watch(index, lambda changes: log.info(f"Synced {len(changes):,} documents."), stop)
        except HdilrError as error:
            log.warning(f"Changes are no longer followed: {error}")

    thread = threading.Thread(target=work, name="watch", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _check(index: Retriever) -> None:
    if not _sources(index):
        raise UsageError("this index was not built from files, so there is nothing to watch")


def _sources(index: Retriever) -> dict[Path, str | None]:
    """Each source's status, or None for a folder. A file is polled, as a save may replace it."""
    with index.store.reading(needs_tables=False) as commit:
        paths = map(Path, commit.manifest.sources)
    return {path: None if os.path.isdir(path) else status_of(path) for path in paths}  # noqa: PTH112, which never raises


def _changes(index: Retriever, stop: threading.Event) -> Generator[bool, None, None]:
    """At every tick, whether a sync is due. A folder that goes or comes back is watched anew."""
    while not stop.is_set():
        sources = _sources(index)
        folders = [path for path, status in sources.items() if status is None]
        try:
            # The first sync comes once the watch stands, so that no change falls between them.
            for tick, paths in enumerate(_events(folders, stop)):
                if _sources(index) != sources:
                    break
                yield not tick or _are_read(index, folders, paths)
                if not paths.isdisjoint(folders):
                    break
        except FileNotFoundError:  # It went while the watch was set up.
            stop.wait(_TICK / 1000)
        except (OSError, RuntimeError) as error:
            raise InputError(
                f"cannot watch the sources: {error}. With WATCHFILES_FORCE_POLLING=1 in the "
                "environment, they are polled instead"
            ) from error


def _events(folders: list[Path], stop: threading.Event) -> Iterator[set[Path]]:
    if not folders:
        yield set()
        while not stop.wait(_TICK / 1000):
            yield set()
        return
    for events in watchfiles.watch(
        *folders,
        watch_filter=None,
        step=_PAUSE,
        debounce=_LONGEST_BURST,
        rust_timeout=_TICK,
        yield_on_timeout=True,
        stop_event=stop,
        ignore_permission_denied=True,
    ):
        yield {Path(path) for _, path in events}


def _are_read(index: Retriever, folders: list[Path], paths: set[Path]) -> bool:
    """Whether any of them bears on the index. Its own files, git's and a build's output do not."""
    own = index.store.folder and index.store.folder.resolve()
    paths = {path for path in paths if own not in (path, *path.parents)}
    if not paths:
        return False
    with index.store.reading() as (tables, _, snapshot):
        settings, files = snapshot.model.settings, [Path(os.fsdecode(p)) for p in tables.files()]
    if not paths.isdisjoint([*folders, *files, *{up for file in files for up in file.parents}]):
        return True
    walk = Walk(Globs(settings.include, settings.exclude), Skipped(), no_ignore=settings.no_ignore)
    # A walk comes to neither of these, but they decide what it reads in their folder.
    paths = {p.parent if p.name == ".gitignore" or os.path.islink(p) else p for p in paths}  # noqa: PTH114, which never raises
    inside = ((top, path) for path in paths for top in folders if path.is_relative_to(top))
    return any(walk.reaches(top, top, path) for top, path in inside)
