"""Markdown's prose without what a reader never sees: link targets, tags and directives.

Every line end is kept, so that a line of the result is the same line of the file. That is why
this works on the source: a Markdown parser does not say where in it an inline element lies.
"""

import html
import re
from bisect import bisect

from markdown_it.common.html_blocks import block_names

from corpora.formats.outline import Line

_INLINE_TAGS = frozenset(
    "a abbr b bdi big cite code del dfn em font i ins kbd mark q rb ruby s samp small span "  # noqa: SIM905
    "strike strong sub sup time tt u var wbr".split()
)
_TAGS = _INLINE_TAGS | {*block_names, "audio", "br", "button", "img", "input", "picture", "pre"}

_DEFINITION = re.compile(
    r"""^[ \t>]*+\[(?!\^)([^\[\]\n]+)\]:[ \t]*+\n?[ \t]*+(?:<[^<>\n]*>|\S++)"""
    r"""(?:[ \t]*+\n?[ \t]*+(?:"[^"\n]*"|'[^'\n]*'|\([^()\n]*\)))?[ \t]*$""",
    re.MULTILINE,
)
# These are replaced by a file's content even inside a code block.
INCLUDE_LINE = re.compile(
    r"^[ \t]*+(?:\{!.*!\}|\{\*.*\*\}|-+8<-+(?:[ \t].*)?|\{\{#\w*include\s.*\}\})[ \t]*$",
    re.MULTILINE,
)
_DIRECTIVE_LINES = re.compile(
    r"""^[ \t]*+(?:
        -+8<-+\n(?:[ \t]*+\S++\n){1,200}?[ \t]*-+8<-+   # a list of snippets
      | -+8<-+[ \t].* | (?:!|@)(?i:include|import)[ \t(].* | <<<[ \t].*
      | \[(?:TOC|\[_?(?i:toc)_?\])\]
      | import[ ](?:[^\n'"]*|\{[^{}]{0,2000}\})[ ]from[ ]['"][^'"\n]+['"];?   # MDX
    )[ \t]*$""",
    re.MULTILINE | re.VERBOSE,
)
_ADMONITION = re.compile(
    r"""^(?P<indent>[ \t]*+(?:[:*-][ ]++)?)(?:
        (?:!!!|\?\?\?\+?)[ ]++(?P<kind>[\w-]++)[\w -]*+(?:"(?P<title>.*)")?   # MkDocs
      | ===[!+]*[ ]++"(?P<tab>.*)"
      | (?:/{3,}+|:{3,}+)[ ]*+\{?(?P<block>[\w.-]*+)\}?[ |]*+(?P<caption>.*)  # PyMdown, Docusaurus
    )[ \t]*$""",
    re.MULTILINE | re.VERBOSE,
)
_ATTRIBUTE = r"""(?:[.#][\w:.-]++|[\w-]++=(?:"[^"\n]*"|'[^'\n]*'|[^\s{}]++))"""
_ATTRIBUTES = rf"\{{:?[ ]*+{_ATTRIBUTE}(?:[ ]++(?:{_ATTRIBUTE}|[\w-]++))*+[ ]*+\}}"
_TARGET = (
    r"""\(\s*+(?:<[^<>\n]*>|(?:\{\{[^{}\n]*\}\}|[^\s()\\]|\\.|\([^\s()]*\))*+)"""
    r"""(?:\s++(?:"[^"]{0,2000}"|'[^']{0,2000}'|=\d*x\d*))?\s*+\)"""
)
_MARKUP = re.compile(
    rf"""(?=[\\`<\[\]!{{&:])(?:
        (?P<literal>\\[!-~] | (?P<ticks>`++)   # an escape, or code within one paragraph
          (?:(?:[^`\n]++|\n(?![ \t]*\n)|(?!(?P=ticks)(?!`))`++){{0,400}}+(?P=ticks))?)
      | (?P<unseen><!--(?s:.*?)(?:-->|\Z)
          | <(?P<hidden>script|style|svg|rt|rp)\b[^<>]*+(?<!/)>
            (?:[^<]++|<(?!/?(?P=hidden)))*+</(?P=hidden)>
          | \{{![^\n]{{0,500}}?!\}} | \{{\*[ ][^\n]{{0,500}}?\*\}} | \{{/\*[^{{]*?\*/\}}
          | \{{%(?s:.{{0,500}}?)%\}} | \{{\{{[<%\#](?s:.{{0,500}}?)\}}\}}
          | \[!(?i:include)[^\n]{{0,500}}?\)\] | !\[\[[^\[\]\n]*+\]\] | \[\^[^\s\[\]]++\]:?
          | {_ATTRIBUTES} | \{{[ ]?data-[\w-]++[ ]?\}}
          | :(?:material|octicons|fontawesome|simple)-[\w-]++:)
      | <(?P<address>[A-Za-z][\w+.-]++(?::|@)[^\s<>]*+)>
      | (?P<tag></?(?P<name>[A-Za-z][\w.-]*+)(?P<attributes>
          (?:\s++[\w:@.-]++(?:\s*+=\s*+(?:"[^"]*+"|'[^']*+'|\{{(?:[^{{}}]|\{{[^{{}}]*+\}})*+\}}|[^\s<>]++))?)*+\s*+/?)>)
      | \[\[[^\[\]|\n]++\|(?P<alias>[^\[\]\n]++)\]\]
      | (?P<open>!?\[)
      | (?P<close>\](?:(?P<target>{_TARGET})|\[(?P<label>[^\[\]]{{0,999}}+)\])?)
      | (?P<entity>&(?:\w{{2,30}}|\#\d{{1,7}}|\#[xX][\da-fA-F]{{1,6}});)
    )""",
    re.VERBOSE,
)
_SHOWN_ATTRIBUTE = re.compile(r"""\s(alt|title|label)\s*=\s*(?:"([^"]*)"|'([^']*)')""")


class Prose:
    """Cleans the stretches of one file that lie between its code blocks."""

    def __init__(self, source: str) -> None:
        self._labels = {_label(found[1]) for found in _DEFINITION.finditer(source)}
        self._closed_tags = set(re.findall(r"</([\w.-]+)>", source))

    def clean(self, text: str) -> str:
        if "]:" in text:
            text = _DEFINITION.sub(_line_ends, text)
        text = _ADMONITION.sub(_admonition_title, _DIRECTIVE_LINES.sub(_line_ends, text))
        return self.clean_inline(text)

    def clean_inline(self, text: str) -> str:
        pieces: list[str] = []
        superscripts: list[int] = []  # the places in `pieces` where one starts or ends
        brackets: list[tuple[int, int]] = []  # each open one's place in `pieces` and in `text`
        at = 0
        while found := _MARKUP.search(text, at):
            pieces.append(text[at : found.start()])
            at, kind = found.end(), found.lastgroup
            if kind == "open":
                brackets.append((len(pieces), at))
                pieces.append(found[0])
            elif kind == "close":
                if brackets and self._is_link(found, text, brackets[-1][1]):
                    pieces[brackets[-1][0]] = ""
                    pieces.append(_line_ends(found))
                else:
                    pieces.append("]")
                    at = found.start() + 1
                del brackets[-1:]
            else:
                if found["name"] == "sup":
                    superscripts.append(len(pieces))
                pieces.append(self._shown(found, text))
        pieces.append(text[at:])
        line = Line()
        for place, piece in enumerate(pieces):
            line.add(piece, raised=bisect(superscripts, place) % 2 == 1)
        return line.take()

    def _is_link(self, closing: re.Match[str], text: str, start: int) -> bool:
        if closing["target"] is not None:
            return True
        label = closing["label"] or text[start : min(closing.start(), start + 1000)]
        if _label(label) in self._labels:
            return True
        # The label may be defined in a file that is included. But `grid[row][column]` is no link.
        subscript = start > 1 and re.match(r"[\w\])]", text[start - 2])
        return not subscript and re.search(r"[^\W\d]{3}", closing["label"] or "") is not None

    def _shown(self, found: re.Match[str], text: str) -> str:
        kind = found.lastgroup
        if kind == "literal":
            return found[0]
        if kind in ("address", "alias"):
            return found[kind]
        if kind == "entity":
            return html.unescape(found[0]).replace("\n", " ").replace("\r", " ")
        if kind == "unseen":
            return _line_ends(found)
        name, attributes = found["name"], found["attributes"]
        known = name.lower() in _TAGS or name in self._closed_tags
        if not (known or "=" in attributes or attributes.endswith("/")):
            return found[0]  # `List<String>` and `<your token>` were meant as text.
        if name.lower() in _INLINE_TAGS:
            return _line_ends(found)
        # A picture shows its alt text, and a component of MDX shows its title or label.
        words = [
            " ".join(html.unescape(double or single).split())
            for key, double, single in _SHOWN_ATTRIBUTE.findall(attributes)
            if key == "alt" or name[0].isupper()
        ]
        before = " " if text[found.start() - 1 : found.start()].strip() else ""
        after = " " if words and text[found.end() : found.end() + 1].strip() else ""
        return before + " ".join(words) + after + _line_ends(found)


def _label(text: str) -> str:
    return " ".join(text.casefold().split())


def _line_ends(found: re.Match[str]) -> str:
    return "\n" * found[0].count("\n")


def _admonition_title(found: re.Match[str]) -> str:
    """An admonition without a title of its own shows its kind, such as "Warning"."""
    caption = found["caption"] or ""
    if caption.startswith("[") and caption.endswith("]"):
        caption = caption[1:-1]
    title = found["title"] or found["tab"] or caption
    return found["indent"] + (title or (found["kind"] or found["block"] or "").capitalize())
