"""Text with light markup: reStructuredText, TeX, subtitles and XML."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby

from corpora.formats.markup import strip_tags, without_hidden, without_markup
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
_TEX_MARKS = dict(
    zip(
        "`'^~=u.\"rHvdck",
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327\u0328",
        strict=True,
    )
)
_TEX_LETTERS = dict(
    zip("ss ae AE oe OE aa AA o O l L i j".split(), "ßæÆœŒåÅøØłŁij", strict=True)  # noqa: SIM905
)
_TEX_CHARACTER = re.compile(
    rf"""\\\\ | \\- | (?P<group>\{{)?\\(?:
        (?P<mark>[`'^~=."]|[urHvdck](?![A-Za-z]))[ ]?(?P<brace>\{{)?
        (?:\\(?P<dotless>[ij])\b[ ]?|(?P<base>[A-Za-z]))(?(brace)\}})
      | (?P<letter>{"|".join(_TEX_LETTERS)})(?![A-Za-z])(?:\{{\}}|[ ])?
    )(?(group)\}})""",
    re.VERBOSE,
)
_CUE = re.compile(r"^[ \t]*+[\d:.,]++[ \t]*-->.*+\n((?:.++\n?)*+)", re.MULTILINE)
_CUE_MARKUP = re.compile(r"<[^<>]*>|\{\\[^{}]*\}")
_DOCTYPE = re.compile(r"<!DOCTYPE[^<>\[]*\[.*?(?:\]\s*>|\Z)", re.DOTALL)
# Short ones, expanded once, cannot swell without end.
_ENTITY = re.compile(r"""<!ENTITY\s+([\w.-]+)\s+(["'])([^<>]{0,200}?)\2\s*>""")
_EMPTY_ELEMENT = re.compile(r"<[^\W\d][\w:.-]*+(\s[^<>]*)/>")
_ATTRIBUTE = re.compile(r"""=\s*(["'])(?!\w+://)(.*?)\1""", re.DOTALL)
_XML_TITLE = re.compile(r"<(?:\w+:)?title(?:\s[^<>]*)?>(.{0,1000}?)</(?:\w+:)?title>", re.DOTALL)


def read_tex(stream: Stream, file_id: str) -> Document:
    """The source as written, line for line, but with letters in place of their commands."""

    def character(found: re.Match[str]) -> str:
        if found["mark"]:
            letter = found["base"] or found["dotless"]
            return unicodedata.normalize("NFC", letter + _TEX_MARKS[found["mark"]])
        return _TEX_LETTERS.get(found["letter"], "" if found[0] == r"\-" else found[0])

    return Document(file_id, _TEX_CHARACTER.sub(character, stream.text()), origin=stream.name)


def read_subtitles(stream: Stream, file_id: str) -> Document:
    """What is said, as running text. Rolling captions repeat each line, which is kept once."""
    source = stream.text()
    cues = _CUE.findall(re.sub(r"(?m)^\d+\n(?=[\d:.,]+ -->)", "\n", source)) or [source]
    lines = strip_tags(_CUE_MARKUP.sub("", "\n".join(cues))).split("\n")
    return Document(file_id, " ".join(line for line, _ in groupby(lines)), origin=stream.name)


def read_xml(stream: Stream, file_id: str) -> Document:
    """The text of the elements. An empty one, such as a row of data, gives its attributes."""
    source = without_hidden(stream.text())
    if own := {name: value for name, _, value in _ENTITY.findall(source)}:
        source = re.sub(r"&([\w.-]++);", lambda entity: own.get(entity[1], entity[0]), source)
    source = _EMPTY_ELEMENT.sub(
        lambda empty: "".join(f"<a>\n{value}\n</a>" for _, value in _ATTRIBUTE.findall(empty[1])),
        _DOCTYPE.sub("", source),
    )
    title = _XML_TITLE.search(source, 0, 10_000)
    return Document(
        file_id,
        without_markup(strip_tags(source)),  # A feed holds its HTML escaped.
        " ".join(strip_tags(title[1]).split()) if title else "",
        origin=stream.name,
    )


def read_restructured(stream: Stream, file_id: str) -> Document:
    """The text as written, with its sections and code blocks.

    Docutils is not used, because it rejects the directives and roles of Sphinx and its extensions.
    """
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
