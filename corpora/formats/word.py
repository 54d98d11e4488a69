"""Word (.docx): paragraphs, tables, text boxes and notes, streamed from the XML.

Streaming keeps memory flat, and reaches text that an object model's paragraphs leave out.
"""

import io
import zipfile
import zlib
from xml.parsers import expat

from corpora import limits
from corpora.records import Document
from corpora.streams import Stream, UnreadableError

_MARKS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# The old form of a text box, the old place of moved text, and reading aids repeat other text.
_REPEATS = frozenset({"Fallback", "moveFrom", "rt"})


def read_word(stream: Stream, file_id: str) -> Document:
    if stream.magic.startswith(b"\xd0\xcf\x11\xe0"):
        raise UnreadableError(stream.name, "no readable text: locked, or in Word's old format")
    reader = _Reader(stream.name)
    try:
        with zipfile.ZipFile(io.BytesIO(stream.data())) as archive:
            names = set(archive.namelist())
            body = "word/document2.xml" if "word/document2.xml" in names else "word/document.xml"
            reader.read(archive, body)
            for part in ("word/footnotes.xml", "word/endnotes.xml", "docProps/core.xml"):
                if part in names:
                    reader.read(archive, part)
    except limits.LimitError:
        raise
    except (
        *(zipfile.BadZipFile, zlib.error, expat.ExpatError),
        *(LookupError, ValueError, EOFError, OSError, RuntimeError),
    ) as error:
        raise UnreadableError(stream.name, "no readable text: a damaged Word file") from error
    title = "".join(reader.title).strip() or reader.heading
    text = "".join(reader.text).strip()
    return Document(file_id, text, " ".join(title.split()), origin=stream.name)


class _Reader:
    def __init__(self, name: str) -> None:
        self.text: list[str] = []
        self.title: list[str] = []
        self.heading = ""
        self._name = name
        self._open: list[str] = []
        self._tags = self._repeats = 0
        self._heading_at: int | None = None

    def read(self, archive: zipfile.ZipFile, part: str) -> None:
        entry = archive.getinfo(part)  # zipfile never unpacks more than the stated size
        limits.check_unpacked(entry.file_size, entry.compress_size, self._name)
        limits.check_length(entry.file_size, self._name, "the unpacked text")
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self._characters
        parser.StartDoctypeDeclHandler = self._refuse_doctype
        with archive.open(entry) as file:
            while block := file.read(8 * limits.MIB):
                parser.Parse(block)
        parser.Parse(b"", True)

    def _refuse_doctype(self, *_: object) -> None:
        raise ValueError("Word writes no DOCTYPE, and its entities could expand without end")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        name = tag.rpartition(":")[2]
        if name in _REPEATS:
            self._repeats += 1
        elif name in _MARKS and self._open[-1:] == ["r"] and not self._repeats:
            self.text.append(_MARKS[name])
        elif name == "txbxContent":
            self.text.append("\n")
        elif (
            name == "pStyle" and not self.heading and {"Title", "Heading1"} & {*attributes.values()}
        ):
            self._heading_at = len(self.text)
        self._open.append(name)
        self._tags += 1
        limits.check_tags(self._tags, len(self._open), self._name)

    def _end(self, _: str) -> None:
        name = self._open.pop()
        if name in _REPEATS:
            self._repeats -= 1
        elif name == "p" and not self._repeats:
            if self._heading_at is not None:
                self.heading = "".join(self.text[self._heading_at :]).strip()
                self._heading_at = None
            self.text.append("\n")

    def _characters(self, text: str) -> None:
        if self._open[-1] == "t" and not self._repeats:
            self.text.append(text)
        elif self._open == ["coreProperties", "title"]:
            self.title.append(text)
