"""reStructuredText. The text is kept as written, and its sections and code blocks are found.

Docutils is not used, because it rejects the directives and roles of Sphinx and its extensions.
"""

import re
from collections.abc import Iterator

from corpora.formats.outline import Anchors
from corpora.records import Document, Heading
from corpora.streams import Stream

_SECTION = re.compile(
    r"""(?:\A|(?<=\n\n)|(?<=[=~^-]\n))
    (?:\.\.[ ]_(?P<label>[^:\n]+):[ \t]*\n\s*?^)?
    (?P<overline>(?P<over>[!-/:-@\[-`{-~])(?P=over){2,}+[ \t]*\n[ \t]*+)?
    (?P<text>(?!\.\.[ ])\S.*+)\n
    (?P<underline>(?P<mark>[!-/:-@\[-`{-~])(?P=mark)++)[ \t]*$""",
    re.MULTILINE | re.VERBOSE,
)
_CODE = re.compile(
    r"""^(?P<indent>[ \t]*+)
    (?:\.\.[ ](?:code|code-block|sourcecode|doctest|testcode)::.*|(?!\.\.[ ]).*::[ \t]*)\n
    (?:[ \t]*+\n)*+
    (?P<code>(?P=indent)[ \t]++\S.*+(?:\n(?:[ \t]*+\n)*+(?P=indent)[ \t]++\S.*+)*+)""",
    re.MULTILINE | re.VERBOSE,
)


def read_restructured(stream: Stream, file_id: str) -> Document:
    text = stream.text()
    headings = tuple(_headings(text))
    return Document(
        file_id,
        text,
        headings[0].text if headings else "",
        origin=stream.name,
        headings=headings,
        blocks=tuple(found.span("code") for found in _CODE.finditer(text)),
    )


def _headings(text: str) -> Iterator[Heading]:
    """Each style of underline takes its level from the order in which the styles first appear."""
    levels: dict[tuple[str, bool], int] = {}
    anchors = Anchors()
    for found in _SECTION.finditer(text):
        if len(found["underline"]) >= min(3, len(found["text"].strip())):
            level = levels.setdefault((found["mark"], bool(found["overline"])), len(levels) + 1)
            start = found.start("overline" if found["overline"] else "text")
            words = re.sub(r":[\w:-]{1,30}:(?=`)|`+|\*\*", "", found["text"])
            label = re.sub(r"[\W_]+", "-", (found["label"] or "").lower()).strip("-")
            yield anchors.heading(start, level, words, label)
