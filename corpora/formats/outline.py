"""A document's text, put together line by line with its headings, code blocks and pages."""

from collections.abc import Iterable

import regex

from corpora.records import Document, Heading

_NOT_IN_SLUGS = regex.compile(r"[^\p{L}\p{M}\p{Nd}\p{Pc} -]")


class Anchors:
    """Gives each heading of one document the anchor that a link to it would use."""

    def __init__(self) -> None:
        self._repeats: dict[str, int] = {}

    def heading(self, start: int, level: int, text: str, explicit: str = "") -> Heading:
        """With no `explicit` id, the anchor is GitHub's: `set-up` for Set up, then `set-up-1`."""
        text = " ".join(text.split())
        anchor = slug = explicit or _NOT_IN_SLUGS.sub("", text.lower()).replace(" ", "-")
        while not explicit and anchor in self._repeats:
            self._repeats[slug] += 1
            anchor = f"{slug}-{self._repeats[slug]}"
        self._repeats.setdefault(anchor, 0)
        return Heading(start, level, text, anchor)


class Line:
    """The runs of text in one paragraph."""

    def __init__(self) -> None:
        self._runs: list[str] = []
        self._raised = False

    def add(self, text: str, *, raised: bool = False) -> None:
        """A `raised` run, such as a footnote's mark, is parted from the word that it touches.

        The ending of an ordinal, as in 1st, stays with its number.
        """
        if not text:
            return
        if raised != self._raised and self._runs:
            before = self._runs[-1][-1]
            ordinal = raised and before.isdigit() and text.islower() and text.isalpha()
            if before.isalnum() and text[0].isalnum() and not ordinal:
                self._runs.append(" ")
        self._runs.append(text)
        self._raised = raised

    def take(self) -> str:
        """The text so far. The line is then empty."""
        text = "".join(self._runs)
        self._runs.clear()
        return text


class Outline:
    """Collects paragraphs, and where the headings, code blocks and pages lie among them."""

    def __init__(self) -> None:
        self.headings: list[Heading] = []
        self._lines: list[str] = []
        self._length = 0
        self._blocks: list[tuple[int, int]] = []
        self._pages: list[int] = []
        self._anchors = Anchors()

    def add(self, text: str) -> None:
        """Add a paragraph, unless it is blank."""
        if text := text.strip():
            self._append(text)

    def add_heading(self, text: str, level: int, anchor: str = "") -> None:
        if text := " ".join(text.split()):
            self.headings.append(self._anchors.heading(self._length, level, text, anchor))
            self._append(text)

    def add_code(self, text: str) -> None:
        """Add code. Neighbouring lines of it make one block, as word processors give them."""
        if text.strip():
            start = self._length
            if self._blocks and self._blocks[-1][1] + 1 == start:
                start = self._blocks.pop()[0]
            self._append(text.rstrip().lstrip("\n"))
            self._blocks.append((start, self._length - 1))

    def add_new(self, lines: Iterable[str]) -> None:
        """Add each distinct line once, as for the headers and footers of many sections."""
        for line in dict.fromkeys(lines):
            self.add(line)

    def add_document(self, part: Document) -> None:
        """Add a chapter or a cell that was read apart."""
        if not part.text.strip():
            return
        shift = self._length
        for start, level, text, anchor in part.headings:
            # An anchor that was made from the text is made again, to be unique in the whole.
            slug = Anchors().heading(0, level, text).anchor
            explicit = "" if slug in (anchor, anchor.rstrip("0123456789")[:-1]) else anchor
            self.headings.append(self._anchors.heading(start + shift, level, text, explicit))
        self._blocks += [(start + shift, end + shift) for start, end in part.blocks]
        self._append(part.text)

    def start_page(self) -> None:
        self._pages.append(self._length)

    def document(self, document_id: str, title: str, origin: str) -> Document:
        text = "\n".join(self._lines)
        return Document(
            document_id,
            text,
            " ".join(title.split()),
            pages=tuple(min(start, len(text)) for start in self._pages),
            origin=origin,
            headings=tuple(self.headings),
            blocks=tuple(self._blocks),
        )

    def top_heading(self) -> str:
        """The first heading of level 1, which serves as a title."""
        return next((heading.text for heading in self.headings if heading.level == 1), "")

    def _append(self, text: str) -> None:
        self._lines.append(text)
        self._length += len(text) + 1
