"""What a write is given, which files that means, and the sources that an index remembers."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from corpora.errors import InputError
from corpora.folders import SourceFile, Walk, list_files, place_in
from corpora.frameworks import is_framework_document
from corpora.globs import Globs
from corpora.skipped import Skipped
from corpora.streams import STANDARD_INPUT
from indexer.store.manifest import Manifest
from indexer.store.stamps import status_of
from indexer.write.intake import Incoming, Intake, Listed, Record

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
    intake: Intake,
    source: Source,
    manifest: Manifest,
    folder: Path | None,
    *,
    is_build: bool = False,
    added_folders: Sequence[Path] = (),
) -> tuple[Iterator[Incoming], Manifest]:
    """The documents of a source, and the manifest with that source remembered.

    A build may also read `added_folders`, which get the ids that `add` would give them.
    """
    paths, records = paths_or_records(source)
    if not paths:
        return intake.from_records(records), manifest
    is_first = not (manifest.next_number or manifest.roots)
    folders = [path for path in paths if path != STANDARD_INPUT and os.path.isdir(path)]  # noqa: PTH112, which never raises
    roots = {str(path.resolve()) for path in folders} if is_first else set(manifest.roots)
    folders = [path.resolve() for path in folders if not _is_within(path, roots)]
    if is_first:  # It settles what ids are counted from.
        manifest = replace(manifest, roots=_outermost(folders))
    sources = [*map(Path, manifest.sources), *folders, *added_folders]
    files = listed_files([*paths, *added_folders], manifest, folder, intake)
    if is_build:  # A file that is given to `add` is often deleted afterwards.
        sources += (file.path for file in files if file.named and status_of(file.path))
    followed = _outermost(sources, keep=len(manifest.sources))
    followed += _passed_over(paths, followed, intake)
    manifest = replace(manifest, sources=followed)
    return intake.from_files(placed(files, manifest)), manifest


def listed_files(
    paths: Sequence[Path], manifest: Manifest, folder: Path | None, intake: Intake
) -> list[SourceFile]:
    return list_files(
        paths,
        roots=[Path(root) for root in manifest.roots],
        index_folder=folder,
        include=intake.settings.include,
        exclude=intake.settings.exclude,
        no_ignore=intake.settings.no_ignore,
        skipped=intake.skipped,
    )


def placed(files: Iterable[SourceFile], manifest: Manifest) -> Iterator[Listed]:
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


def no_documents(paths: Sequence[Path], intake: Intake) -> InputError:
    where, skipped = ", ".join(map(str, paths)), intake.skipped.summary()
    return InputError(f"there are no documents in {where}" + (f" ({skipped})" if skipped else ""))


def is_same_collection(paths: Sequence[Path], last: Manifest) -> bool:
    """Whether `paths` are the sources of the `last` build again, if moved, copied or widened."""
    old = {Path(source) for source in last.sources}
    new = {path.resolve() for path in paths if path != STANDARD_INPUT}
    return bool(new) and (
        not all(map(os.path.exists, old))
        or not {path.name for path in old}.isdisjoint(path.name for path in new)
        or any(not old.isdisjoint(path.parents) for path in new)
        or any(not new.isdisjoint(path.parents) for path in old)
    )


def _is_within(folder: Path, roots: set[str]) -> bool:
    """A folder that is reached through a source belongs to it, even if it is a link."""
    parents = Path(os.path.abspath(folder)).parents  # noqa: PTH100, which follows no link
    real = {above.resolve() for above in parents} - {folder.resolve()}
    return not roots.isdisjoint(map(str, real))


def _outermost(paths: Sequence[Path], keep: int = 0) -> list[str]:
    """Each path that lies in no other; the first `keep` stay anyway, since ids rest on them."""
    every = set(paths)
    outer = [path for path in paths[keep:] if every.isdisjoint(path.parents)]
    return list(dict.fromkeys(map(str, [*paths[:keep], *outer])))


def _passed_over(paths: Sequence[Path], sources: Sequence[str], intake: Intake) -> list[str]:
    """The `paths` within a source that its walk would skip. `sync` must go on reading them."""
    settings, known, found = intake.settings, set(sources), []
    walk = Walk(Globs(settings.include, settings.exclude), Skipped(), no_ignore=settings.no_ignore)
    for path in (Path(os.path.abspath(path)) for path in paths if path != STANDARD_INPUT):  # noqa: PTH100
        if str(path.resolve()) in known:
            continue
        if holders := [above for above in path.parents if str(above.resolve()) in known]:
            root = holders[-1].resolve()
            path = root / path.relative_to(holders[-1])
            tops = [top for top in (path, *path.parents) if str(top) in known]
            if not any(walk.reaches(root, top, path) for top in tops):
                found.append(str(path))
    return list(dict.fromkeys(found))
