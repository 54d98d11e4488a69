"""The zip archives of XML in which Office, OpenDocument and EPUB files are kept."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import IO, NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree

from corpora import limits

_MEDIA = re.compile(r"\.(bmp|emf|wmf|tiff?|png|jpe?g|gif|svg|wav|mp[34]|ttf|otf)$", re.IGNORECASE)


class Relationship(NamedTuple):
    """A link from one part of an Office file to another. `kind` is such as "footer"."""

    kind: str
    part: str


class Package:
    """An archive whose unpacked size, pictures aside, is known to be within the limit."""

    def __init__(self, data: bytes, name: str) -> None:
        self.name = name
        self._archive = zipfile.ZipFile(io.BytesIO(data))
        entries = self._archive.infolist()
        self._entries = {entry.filename.replace("\\", "/").lower(): entry for entry in entries}
        # zipfile never unpacks more than the size that an entry states.
        texts = [entry for entry in entries if not _MEDIA.search(entry.filename)]
        packed = min(len(data), sum(entry.compress_size for entry in texts))
        limits.check_unpacked(sum(entry.file_size for entry in texts), packed, name)

    def __contains__(self, part: str) -> bool:
        return part.lower() in self._entries

    def open(self, part: str) -> IO[bytes]:
        entry = self._entries[part.lower()]
        limits.check_length(entry.file_size, self.name, "the unpacked text")
        return self._archive.open(entry)

    def read(self, part: str) -> bytes:
        with self.open(part) as file:
            return file.read()

    def xml(self, part: str) -> ElementTree.Element:
        """The part as a tree, with no namespaces on its tags and attributes."""
        data = self.read(part)
        limits.check_tags(data.count(b"<") - data.count(b"</"), 0, self.name)
        if b"<!ENTITY" in data:
            raise ValueError("it defines XML entities, which could expand without end")
        root = ElementTree.fromstring(data)
        for element in root.iter():
            element.tag = _local(element.tag)
            # Of `id` and `r:id`, the one with a namespace sorts last, and so is kept.
            element.attrib = {_local(key): value for key, value in sorted(element.items())}
        return root

    def elements(self, part: str, *tags: str) -> Iterator[ElementTree.Element]:
        """As `xml`, for a part too large to hold: each element with one of `tags`, as it ends."""
        with self.open(part) as file:
            for _, element in ElementTree.iterparse(file):
                element.tag = _local(element.tag)
                element.attrib = {_local(key): value for key, value in element.items()}
                if element.tag in tags:
                    yield element
                    element.clear()

    def relationships(self, part: str = "") -> dict[str, Relationship]:
        """The parts to which `part` links, by id. With no part, those of the whole file."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        links = {
            link.get("Id", ""): Relationship(
                link.get("Type", "").rpartition("/")[2], resolve(part, link.get("Target", ""))
            )
            for link in (self.xml(listing) if listing in self else ())
        }
        return {key: link for key, link in links.items() if link.part in self}

    def related(self, kind: str, part: str = "") -> list[str]:
        return [link.part for link in self.relationships(part).values() if link.kind == kind]

    def title(self) -> str:
        """The title among an Office file's properties, or ""."""
        titles = (self.xml(part).findtext("title", "") for part in self.related("core-properties"))
        return next(titles, "").strip()


def resolve(part: str, target: str) -> str:
    """The name of the part that `part` calls `target`."""
    path = posixpath.join(posixpath.dirname(part), unquote(target.partition("#")[0]))
    return posixpath.normpath(path).lstrip("/")


def suffix_by_content(data: bytes, name: str) -> str:
    """The usual suffix of this kind of archive, or "" if it is of no kind that is read."""
    try:
        package = Package(data, name)
        if "mimetype" in package:
            kind = re.search(rb"epub|text|spreadsheet|presentation", package.read("mimetype")[:100])
            return (
                {b"epub": ".epub", b"text": ".odt", b"spreadsheet": ".ods"}.get(kind[0], ".odp")
                if kind
                else ""
            )
        folder = "".join(package.related("officeDocument")[:1]).partition("/")[0]
    except limits.LimitError:
        raise
    except Exception:  # zipfile and its codecs raise errors of many kinds.
        return ""
    return {"word": ".docx", "xl": ".xlsx", "ppt": ".pptx"}.get(folder, "")


def _local(name: str) -> str:
    return name.rpartition("}")[2]
