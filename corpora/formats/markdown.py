"""Markdown: the words that a reader sees, each on the line that it has in the file."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import accumulate

from markdown_it import MarkdownIt
from markdown_it.token import Token

from corpora.formats.front_matter import read_front_matter
from corpora.formats.markdown_prose import INCLUDE_LINE, Prose
from corpora.formats.outline import Anchors
from corpora.records import Document
from corpora.streams import Stream

# In MkDocs and MDX, indented text is the content of an admonition, a tab or a tag, and not code.
_NESTS_BY_INDENT = re.compile(
    r"""^[ \t]*+(?:(?:!!!|\?\?\?\+?)[ ]\w|===[!+]*[ ]"|:[ ]{3}|"""
    r"""<\w[^<>\n]*\smarkdown\b|<[A-Z][a-z])""",
    re.MULTILINE,
)
_EXPLICIT_ID = re.compile(
    r"""\{[:/* ]*(?:\.[\w-]+ +)*#([^\s{}*]+)[^{}]*\}\s*$|"""
    r"""<(?:a|span|h\d)\s[^<>]*?\b(?:id|name)=["']([^"']+)"""
)
_HTML_HEADING = re.compile(r"<h([1-6])\b[^<>]*>.{0,1000}?</h\1>", re.DOTALL | re.IGNORECASE)
_FENCE_TITLE = re.compile(r"""\btitle=(?:"([^"]*)"|'([^']*)')""")
_TITLE_WITHIN = 4000  # A heading further down than this is not the title of the whole.


def read_markdown(stream: Stream, file_id: str) -> Document:
    return markdown_document(stream.text(), file_id, stream.name)


def markdown_document(source: str, document_id: str, origin: str) -> Document:
    front = read_front_matter(source, origin)
    body = "\n" * source.count("\n", 0, front.end) + source[front.end :]
    tokens = _block_parser(indented_code=not _NESTS_BY_INDENT.search(body)).parse(body)
    prose = Prose(body)
    lines, code = _visible_lines(body.split("\n"), tokens, prose)
    if front.broken:
        kept = source[: front.end].split("\n")
        lines[: len(kept)] = kept
    starts = list(accumulate((len(line) + 1 for line in lines), initial=0))
    anchors = Anchors()
    headings = tuple(
        anchors.heading(starts[line], level, text, _explicit_id(markup))
        for line, level, markup in _headings(tokens)
        if lines[line].strip() or "\n" in markup
        if (text := _plain(prose.clean_inline(markup)))
    )
    title = front.title
    if not title and headings and headings[0].start < _TITLE_WITHIN:
        title = headings[0].text
    return Document(
        document_id,
        "\n".join(lines),
        title,
        front.metadata or {},
        origin=origin,
        headings=headings,
        blocks=tuple((starts[first], starts[end] - 1) for first, end in code),
    )


@cache
def _block_parser(*, indented_code: bool) -> MarkdownIt:
    unused = ["inline", "text_join", "reference"]
    return MarkdownIt("commonmark").disable(unused if indented_code else [*unused, "code"])


@cache
def _inline_parser() -> MarkdownIt:
    return MarkdownIt("commonmark", {"html": False}).enable("strikethrough")


def _visible_lines(
    source: list[str], tokens: list[Token], prose: Prose
) -> tuple[list[str], list[tuple[int, int]]]:
    """The cleaned lines, and the first and the end line of each code block among them."""
    lines: list[str] = []
    code = []

    def add_prose(end: int) -> None:
        written = source[len(lines) : end]
        if written:
            cleaned = prose.clean("\n".join(written)).split("\n")
            lines.extend(
                new if new == old else new.rstrip()
                for old, new in zip(written, cleaned, strict=True)
            )

    for token in tokens:
        if token.type in ("fence", "code_block") and token.map:
            first, end = token.map
            add_prose(first)
            if token.type == "fence" and (directive := re.match(r"\{([\w-]+)\}", token.info)):
                lines += _directive(source[first:end], directive[1], token, prose)
            else:
                lines += _code(source[first:end], token)
            if any(lines[first:end]) and token.markup in lines[first]:
                code.append((first, end))
    add_prose(len(source))
    return lines, code


def _code(lines: list[str], token: Token) -> list[str]:
    """A code block as written, but for include directives and its fence's options."""
    if token.type != "fence":
        return lines
    if not INCLUDE_LINE.sub("", token.content).strip():
        return [""] * len(lines)
    fence = lines[0][: lines[0].index(token.markup) + len(token.markup)]
    language = re.match(r"[\s{.]*([\w+#-]*+)(?!=)", token.info)
    title = _FENCE_TITLE.search(token.info)
    words = (language and language[1], title and (title[1] or title[2]))
    return [fence + " ".join(filter(None, words)), *(INCLUDE_LINE.sub("", s) for s in lines[1:])]


def _directive(lines: list[str], name: str, token: Token, prose: Prose) -> list[str]:
    """MyST writes includes and admonitions as fences, and R Markdown writes its code so."""
    if name.endswith("include") or name == "toctree":
        return [""] * len(lines)
    if name not in ("admonition", "note", "tip", "hint", "important", "warning", "seealso"):
        return _code(lines, token)
    title = token.info.partition("}")[2].strip() or name.capitalize()
    inside = lines[1:-1] + ["" if token.markup in s else s for s in lines[1:][-1:]]
    return prose.clean("\n".join([title, *inside])).split("\n")


def _headings(tokens: list[Token]) -> Iterator[tuple[int, int, str]]:
    """The line, the level and the source of each heading."""
    for place, token in enumerate(tokens):
        if token.type == "heading_open" and token.map:
            yield token.map[0], int(token.tag[1]), tokens[place + 1].content
        elif token.type == "html_block" and token.map and not token.content.startswith("<!--"):
            for found in _HTML_HEADING.finditer(token.content):
                line = token.map[0] + token.content.count("\n", 0, found.start())
                yield line, int(found[1]), found[0]


def _explicit_id(markup: str) -> str:
    found = _EXPLICIT_ID.search(markup[:2000])
    return (found[1] or found[2]) if found else ""


def _plain(text: str) -> str:
    """A heading's text without its marks of emphasis and code."""
    if re.search(r"[*_`\\~]", text) and len(text) < 2000:
        (parsed,) = _inline_parser().parseInline(text)
        text = "".join(
            " " if part.type.endswith("break") else part.content for part in parsed.children or ()
        )
    return text.strip()
