"""Which files of a folder hold documents, and the id of each."""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from corpora.errors import InputError, UsageError
from corpora.formats.smart import is_smart
from corpora.globs import Globs, Patterns, spelled
from corpora.skipped import Skipped
from corpora.streams import (
    NOT_READ,
    STANDARD_INPUT,
    advice_for,
    describe,
    display_name,
    open_stream,
    printable,
    suffix_of,
)

Parts = tuple[str, ...]  # the names along a path
# Each .gitignore that applies, nearest first, with the number of names in its folder's path.
Ignores = tuple[tuple[int, Patterns], ...]

# Other binary files are known by their content. These are spared the look, or pass for text.
_NOT_DOCUMENTS = re.compile(
    r"\.(ico|svg|psd|ai|p[bgp]m|jar|whl|exe|dll|so|o|a|pyc|class|ttf|otf|woff2?|map|lock|npy|"
    r"npz|svm|bak|swp|pem|key|msf)"
)
_CLUTTER = ("__MACOSX", "__pycache__", "node_modules")
_CORPUS = re.compile(r"corpus\.jsonl(\.gz)?", re.IGNORECASE)
_SMART_CORPUS = re.compile(r".+\.all(\.\w+)*", re.IGNORECASE)
_QRELS = re.compile(r"(.*[._-])?qrels?([._-].*)?|.*qrel|.+\.rel", re.IGNORECASE)
_QUERIES = re.compile(r"(queries|topics)\.(jsonl?|[ct]sv|txt)(\.gz)?|.+\.qry", re.IGNORECASE)
_FEEDBACK = re.compile(r"(queries|pairs|clicks)\.(jsonl?|[ct]sv|parquet)(\.gz)?", re.IGNORECASE)
_PROSE = (".md", ".rst", ".html", ".htm", ".pdf", ".docx", ".eml", ".odt", ".pptx", ".ipynb")
_ABOUT = re.compile(r"(.*\.)?(readme|source|licen[cs]e)(\..*)?", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class SourceFile:
    """A file to read. `named` is true if the user gave it by name, so it may not be skipped."""

    path: Path
    id: str
    named: bool = field(default=False, compare=False)


class Place(NamedTuple):
    id: str
    folder: str | None  # the top sub-folder or, failing that, the source folder that leads the id


def place_in(source: Path, path: Path, *, sole_root: bool) -> Place:
    """A file's id is its path from its source, led by that source's name unless it is alone."""
    inside = path.parts[len(source.parts) :]
    parts = inside if sole_root else (source.name, *inside)
    *folders, _ = inside if inside[1:] else parts
    return Place(printable("/".join(parts)), printable(folders[0]) if folders else None)


def list_files(
    sources: Sequence[str | Path],
    *,
    roots: Sequence[Path] | None = None,
    index_folder: Path | None = None,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    no_ignore: bool = False,
    skipped: Skipped,
) -> list[SourceFile]:
    """The files of `sources`, each once, in the order given and then by name.

    `roots` are the source folders from which ids are counted; by default, the folders among
    `sources`. `include` and `exclude` are patterns as in .gitignore, for paths from the source
    folder. They choose among the files that are found there, not among those given by name.
    """
    walk = Walk(Globs(include, exclude), skipped, index_folder, no_ignore=no_ignore)
    paths = [_existing(source) for source in sources]
    folders = [path for path in paths if path != STANDARD_INPUT and path.is_dir()]
    leads = _leads(folders if roots is None else roots)
    resolve = cache(Path.resolve)  # Many sources share their parents.
    files: dict[Path, SourceFile] = {}
    for path in paths:
        if path == STANDARD_INPUT:
            files[path] = SourceFile(path, "stdin", named=True)
            continue
        path, lead, inside = _locate(path, leads, resolve)
        top = path.parents[len(inside) - 1] if inside else path
        place = partial(place_in, top, sole_root=not lead)
        if not path.is_dir():
            files[path] = SourceFile(path, place(path).id, named=True)
            continue
        for found in walk.files(top, path):
            files.setdefault(found, SourceFile(found, place(found).id))
    return list(files.values())


def supervision_hint(sources: Sequence[str | Path]) -> str | None:
    """One line on the judgments in `sources` that could be learned from."""
    folders = [Path(source) for source in sources if source != "-" and os.path.isdir(source)]  # noqa: PTH112
    for folder in folders:
        entries = _visible(folder)
        queries = [entry for entry in entries if _QUERIES.fullmatch(entry.name)]
        qrels = [entry for entry in entries if _is_qrels(entry.name)]
        qrels = [file for entry in qrels for file in _visible(entry) or [entry]]
        if queries and qrels:
            best = min(qrels, key=lambda file: ("train" not in file.name, "test" in file.name))
            return (
                "there are judgments to learn from: add "
                f"--queries {_argument(queries[0])} --qrels {_argument(best)}"
            )
    return None


def _argument(path: Path) -> str:
    return shlex.quote(display_name(path))


def _visible(folder: Path) -> list[Path]:
    try:
        return sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    except OSError:
        return []


def _is_qrels(name: str) -> bool:
    return _QRELS.fullmatch(name) is not None and not name.lower().endswith(_PROSE)


def _existing(source: str | Path) -> Path:
    if str(source) == "-":
        return STANDARD_INPUT
    if not str(source):
        raise InputError("a source is empty; name a file or a folder")
    try:
        Path(source).stat()
    except OSError as error:
        raise InputError(f"{printable(source)}: {describe(error)}") from error
    return Path(os.path.abspath(source))  # noqa: PTH100, as a link to a file keeps its own name


def _leads(roots: Sequence[Path]) -> dict[Path, Parts]:
    """What each root puts before the ids of its files."""
    distinct = dict.fromkeys(root.resolve() for root in roots)
    outer = [root for root in distinct if distinct.keys().isdisjoint(root.parents)]
    by_name: dict[str, Path] = {}
    for root in outer:
        if by_name.setdefault(root.name, root) != root:
            raise UsageError(
                f"{display_name(by_name[root.name])} and {display_name(root)} have the same name, "
                "so the ids of their files would clash; index a folder that holds both"
            )
    return {root: (root.name,) if len(outer) > 1 else () for root in outer}


def _locate(
    path: Path, leads: dict[Path, Parts], resolve: Callable[[Path], Path]
) -> tuple[Path, Parts, Parts]:
    """The path as a walk of its root would spell it, that root's lead, and the path from it."""
    for above in (*reversed(path.parents), path):
        if (root := resolve(above)) in leads:
            inside = path.relative_to(above)
            return root / inside, leads[root], inside.parts
    is_folder = path.is_dir()
    path = resolve(path) if is_folder else resolve(path.parent) / path.name
    for root in path.parents:
        if root in leads:
            return path, leads[root], path.relative_to(root).parts
    return path, (path.name,), ()


class Walk:
    """Looks through source folders. A `root` is one of those, with its links resolved."""

    def __init__(
        self,
        globs: Globs,
        skipped: Skipped,
        index_folder: Path | None = None,
        *,
        no_ignore: bool = False,
    ) -> None:
        self._globs, self._skipped, self._no_ignore = globs, skipped, no_ignore
        self._index_folder = index_folder and index_folder.resolve()
        self._entries = cache(self._scan)
        self._ignores = cache(self._read_ignores)

    def files(self, root: Path, top: Path) -> Iterator[Path]:
        """Each file to read under `top`, which is `root` or a folder in it."""
        real_top, pending = top.resolve(), [(top, True, False)]
        while pending:
            path, is_folder, is_link = pending.pop()
            if is_link and not self._is_followed(root, top, path.resolve(), real_top):
                self._skipped.add(path, "a link out of the folder, or to what is skipped")
            elif not is_folder:
                yield path
            elif is_link:
                self._skipped.add(path, "a link to a folder that is already read")
            else:
                try:
                    entries = self._entries(root, path)
                except OSError as error:
                    if path == top:
                        raise InputError(f"{display_name(top)}: {describe(error)}") from error
                    self._skipped.add(path, describe(error), out_of_reach=True)
                else:
                    pending += [(path / name, *kind) for name, kind in reversed(entries.items())]

    def reaches(self, root: Path, top: Path, path: Path) -> bool:
        """Whether a walk from `top` comes to `path`, and by no link."""
        try:
            for name in path.relative_to(top).parts:
                if self._entries(root, top)[name][1]:
                    return False
                top /= name
        except (KeyError, OSError):
            return False
        return True

    def _is_followed(self, root: Path, top: Path, target: Path, real_top: Path) -> bool:
        """A link must not bring in what would otherwise stay out."""
        if target.is_relative_to(root):
            return self.reaches(root, root, target)
        return target.is_relative_to(real_top) and self.reaches(
            root, top, top / target.relative_to(real_top)
        )

    def _scan(self, root: Path, folder: Path) -> dict[str, tuple[bool, bool]]:
        """The entries that are worth reading, and whether each is a folder, and a link."""
        with os.scandir(folder) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
        if folder.resolve() == self._index_folder or any(e.name == "index.sqlite" for e in entries):
            self._skipped.add(folder, "an index")
            return {}
        ignores, allowed = self._ignores(root, folder), []
        for entry in entries:
            parts, is_folder = (*folder.parts, entry.name), _kind(entry)[0]
            if not self._globs.allows(parts[len(root.parts) :], is_folder=is_folder):
                continue
            if _is_ignored(ignores, parts, is_folder) and not self._globs.asks_for(entry.name):
                self._skipped.add(Path(entry.path), "in .gitignore; --no-ignore reads them")
            else:
                allowed.append(entry)
        chosen = _chosen(allowed, self._globs, self._skipped)
        return {entry.name: (_kind(entry)[0], entry.is_symlink()) for entry in chosen}

    def _read_ignores(self, root: Path, folder: Path) -> Ignores:
        """Git's rules for the entries of a folder, from the top of its repository if it has one."""
        if self._no_ignore:
            return ()
        ignores: Ignores = ()
        names = [".gitignore"]
        if os.path.lexists(folder / ".git"):
            names.insert(0, ".git/info/exclude")
        elif root in folder.parents or any(os.path.lexists(up / ".git") for up in folder.parents):
            ignores = self._ignores(root, folder.parent)
            if _is_ignored(ignores, folder.parts, True):  # So it is read only as it was asked for.
                ignores = ()
        for name in names:
            with suppress(OSError):
                if (folder / name).is_file():
                    lines = os.fsdecode((folder / name).read_bytes()).lstrip("\ufeff")
                    ignores = ((len(folder.parts), Patterns(re.split("\r?\n", lines))), *ignores)
        return ignores


def _is_ignored(ignores: Ignores, parts: Parts, is_folder: bool) -> bool:
    for depth, patterns in ignores:
        if (verdict := patterns.verdict(spelled(parts[depth:], is_folder=is_folder))) is not None:
            return verdict
    return False


def _kind(entry: os.DirEntry[str]) -> tuple[bool, bool]:
    """Whether the entry is a folder, and whether it is a regular file."""
    try:
        return entry.is_dir(), entry.is_file()
    except OSError:
        return False, False


def _chosen(
    entries: list[os.DirEntry[str]], globs: Globs, skipped: Skipped
) -> Iterator[os.DirEntry[str]]:
    """The entries of one folder that their names and kinds do not rule out."""
    corpus = _corpus_files(entries)
    judged = any(_is_qrels(entry.name) for entry in entries)
    for entry in entries:
        path, name = Path(entry.path), entry.name
        supervision = bool(
            _is_qrels(name) or _FEEDBACK.fullmatch(name) or (judged and _QUERIES.fullmatch(name))
        )
        is_folder, is_file = _kind(entry)
        if name in corpus or (globs.asks_for(name) and (is_folder or is_file)):
            yield entry
        elif name.startswith((".", "~$")) or name.endswith(("~", ".min.css")) or name in _CLUTTER:
            skipped.add(path, "hidden or generated")
        elif corpus:
            if not (supervision or _QUERIES.fullmatch(name) or _ABOUT.fullmatch(name)):
                skipped.add(path, f"beside {printable(corpus[0])}, which holds the documents")
        elif supervision:
            skipped.add(path, "queries or supervision, not documents")
        elif not (is_folder or is_file):
            skipped.add(path, "a broken link or a special file")
        elif is_file and (advice := advice_for(suffix_of(path))):
            skipped.add(path, advice)
        elif is_file and _NOT_DOCUMENTS.fullmatch(suffix_of(path)):
            skipped.add(path, NOT_READ)
        else:
            yield entry


def _corpus_files(entries: list[os.DirEntry[str]]) -> list[str]:
    """In a test collection's folder, BEIR's or SMART's, the files that hold the documents."""
    beir = [entry.name for entry in entries if _CORPUS.fullmatch(entry.name)]
    return beir[:1] or [
        entry.name for entry in entries if _SMART_CORPUS.fullmatch(entry.name) and _is_smart(entry)
    ]


def _is_smart(entry: os.DirEntry[str]) -> bool:
    if not os.path.isfile(entry):  # noqa: PTH113, as this one never raises
        return False
    try:
        with open_stream(entry.path) as stream:
            return is_smart(stream.head)
    except InputError:
        return False
