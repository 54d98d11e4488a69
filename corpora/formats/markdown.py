"""Markdown and notebooks: the words that a reader sees, each on its line of the Markdown."""

import re
import tomllib
from collections.abc import Iterator
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

import yaml
from markdown_it import MarkdownIt
from markdown_it.token import Token

from corpora import limits
from corpora.decoding import encodable
from corpora.extras import require
from corpora.fields import json_value
from corpora.formats.markdown_prose import INCLUDE_LINE, Prose
from corpora.formats.outline import Anchors, Outline
from corpora.notes import log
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
_YAML = re.compile(r"\s*^---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_TOML = re.compile(r"\s*^\+\+\+[ \t]*\n(.*?)^\+\+\+[ \t]*$", re.DOTALL | re.MULTILINE)
_FIRST_KEY = re.compile(r"(?:[ \t]*(?:#.*)?\n)*+[\w.\"' -]+[:=]")
_COLOURS = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_PLACEHOLDER = re.compile(r"<[^<>\n]*>")  # such as <Figure size 640x480 with 1 Axes>


def read_markdown(stream: Stream, file_id: str) -> Document:
    return markdown_document(stream.text(), file_id, stream.name)


def markdown_document(source: str, document_id: str, origin: str) -> Document:
    front = _front_matter(source, origin)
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


class _FrontMatter(NamedTuple):
    """`end` is the offset at which the block ends, or 0. A `broken` block stays in the text."""

    end: int = 0
    title: str = ""
    metadata: dict[str, Any] | None = None
    broken: bool = False


def _front_matter(text: str, name: str) -> _FrontMatter:
    top = text[: limits.FRONT_MATTER_LENGTH]
    found = _YAML.match(top) or _TOML.match(top)
    if found is None:
        return _FrontMatter()
    block = found[1]
    try:
        values = tomllib.loads(block) if found.re is _TOML else _load_yaml(block)
        if not isinstance(values, dict):  # Two horizontal rules may have prose between them.
            return _FrontMatter(0 if block.strip() else found.end())
        metadata = json_value(values, name)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        if not _FIRST_KEY.match(block):
            return _FrontMatter()
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        log.warning("%s: the front matter is not valid (%s), so it was read as text", name, problem)
        return _FrontMatter(found.end(), broken=True)
    key = next((key for key in metadata if key.lower() == "title"), "")
    title = metadata.pop(key) if key and not isinstance(metadata[key], list | dict) else None
    if title is not None and not isinstance(title, str) and found.re is _YAML:
        # A title such as `No` or `1.10` is wanted as it was written.
        title = yaml.load(block, yaml.BaseLoader).get(key, title)
    return _FrontMatter(found.end(), "" if title is None else str(title).strip(), metadata)


def _load_yaml(block: str) -> Any:
    if "*" in block and "&" in block:
        _check_aliases(yaml.compose(block, yaml.SafeLoader))
    return yaml.safe_load(block)


def _check_aliases(root: yaml.Node | None) -> None:
    """A few aliases of aliases can stand for billions of values."""
    pending, size = [root], 0
    while pending:
        node = pending.pop()
        size += 1 + (len(node.value) if node else 0)
        if size > 10 * limits.FRONT_MATTER_LENGTH:
            raise ValueError("its aliases repeat too much")
        if isinstance(node, yaml.MappingNode):
            pending += [part for pair in node.value for part in pair]
        elif isinstance(node, yaml.SequenceNode):
            pending += node.value


def read_notebook(stream: Stream, file_id: str) -> Document:
    """Its prose, its code and the text that the code printed."""
    nbformat = require("nbformat", "files")
    # `nbformat.reads` would also validate, which is slow and objects to harmless additions.
    notebook = nbformat.convert(nbformat.reader.reads(stream.text()), 4)
    outline = Outline()
    for cell in notebook.cells:
        source = encodable(cell.get("source", "")).replace("\r\n", "\n").replace("\r", "\n")
        if cell.cell_type == "markdown":
            outline.add_document(markdown_document(source, "", stream.name))
        elif cell.cell_type == "code":
            outline.add_document(Document("", source, blocks=((0, len(source)),)))
            for printed in _outputs(cell):
                outline.add(encodable(_COLOURS.sub("", printed)))
        else:
            outline.add(source)
    title = notebook.get("metadata", {}).get("title")
    if not isinstance(title, str) or not title.strip():
        title = outline.headings[0].text if outline.headings else ""
    return outline.document(file_id, encodable(title), stream.name)


def _outputs(cell: Any) -> Iterator[str]:
    for output in cell.get("outputs", ()):
        forms = output.get("data", {})
        text = output.get("text") or forms.get("text/markdown") or forms.get("text/plain", "")
        if output.get("output_type") == "error":
            yield f"{output.get('ename', '')}: {output.get('evalue', '')}"
        elif not (forms and _PLACEHOLDER.fullmatch(text)):
            yield text
