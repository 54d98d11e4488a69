"""The words in loose markup and in trees of rich text, where no whole parser is called for."""

import html
import re
from typing import Any

# Every pattern may end at the end of the text, so none is retried from each `<` in turn.
_HIDDEN = re.compile(
    r"<!--.*?(?:-->|\Z)|<(script|style|dochdr)(?=[\s>])(?:[^<>]*/>|.*?(?:</\1\s*>|\Z))"
    r"|<!\[CDATA\[(.*?)(?:\]\]>|\Z)",
    re.DOTALL | re.IGNORECASE,
)
_INLINE = re.compile(
    r"</?(?:a|b|i|u|s|em|strong|span|font|sub|small|mark|wbr|code|abbr|ins|ruby|rb)(?:\s[^<>]*)?>"
    r"|<r[tp](?:\s[^<>]*)?>[^<>]*(?:</r[tp]>)?",  # A reading would split the word that it explains.
    re.IGNORECASE,
)
# A footnote's mark is no part of the word that it touches, but an ordinal's ending is.
_ORDINAL = re.compile(r"(?<=\d)<sup>([a-z]{1,3})</sup>")
_SUPERSCRIPT = re.compile(r"</?sup(?:\s[^<>]*)?>", re.IGNORECASE)
_OVERLONG = re.compile(r"&#\d{20,};?")  # no character, and int() may refuse it
_TAG = re.compile(r"<[/!?]?[^\W\d][\w:.-]*+(?:[\s/?][^<>]*)?>")
# Every branch starts with the same character, which `re` then skips to.
_HTML = re.compile(
    r"<(?:/(?:p|div|span|a|b|i|u|em|strong|font|li|[ou]l|h[1-6]|t[dh]|su[bp]|pre|code|ruby"
    r"|blockquote)>|br ?/?>|(?<=\A<)(?:p|ul)>|img\s[^<>]*src=)",
    re.IGNORECASE,
)
_ENTITY = re.compile(r"&(?:[A-Za-z]\w{1,30}|#\d{1,7}|#[xX][\da-fA-F]{1,6});")
_MARKDOWN = re.compile(r"```|^#{1,6} \S", re.MULTILINE)
_CODE = re.compile(r"`|\n(?:\t|  +)[^\s<]")
# Where the nodes of rich text keep their words: Jira's, Notion's, Contentful's, WordPress's.
_CONTENT = ("plain_text", "text", "rendered", "content", "children", "blocks", "value", "body")


def without_hidden(markup: str) -> str:
    """Drop comments, scripts and styles, and escape CDATA: their insides only look like tags."""
    return _HIDDEN.sub(lambda found: html.escape(found[2] or ""), markup)


def without_markup(text: str) -> str:
    """The words of a field that holds HTML. Markdown and code keep their tags."""
    is_html = _HTML.search(text.lstrip()) is not None
    if not (is_html or _ENTITY.search(text)) or _MARKDOWN.search(text):
        return text
    if _CODE.search(text) and not text.lstrip().startswith("<"):
        return text
    if is_html:
        return strip_tags(text)
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    return strip_tags(text) if _HTML.search(text.lstrip()) else text  # Feeds escape their HTML.


def rich_text(value: Any) -> str:
    """The words in a JSON value. Each item is a line, but the runs of a paragraph make one."""
    if isinstance(value, list):
        parts = [(rich_text(item), _is_run(item)) for item in value if item is not None]
        joined = (
            text if place == 0 or (is_run and parts[place - 1][1]) else f"\n{text}"
            for place, (text, is_run) in enumerate(parts)
        )
        return "".join(joined)
    if not isinstance(value, dict):
        return "" if value is None else str(value)
    if key := next((key for key in _CONTENT if key in value), None):
        return rich_text(value[key])
    if _node_type(value):  # A mention has its words among its attributes, and a picture has none.
        attributes = value.get("attrs")
        return rich_text(attributes.get("text")) if isinstance(attributes, dict) else ""
    return rich_text(list(value.values()))


def _node_type(node: dict[str, Any]) -> Any:
    return node.get("type") or node.get("nodeType") or node.get("_type")


def _is_run(node: Any) -> bool:
    return isinstance(node, dict) and _node_type(node) in ("text", "span", "mention", "hyperlink")


def strip_tags(markup: str) -> str:
    text = _SUPERSCRIPT.sub(" ", _ORDINAL.sub(r"\1", without_hidden(markup)))
    text = _TAG.sub("\n", _INLINE.sub("", text))
    text = text.replace("&hyph;", "-").replace("&blank;", " ")  # These are TREC's own.
    return tidy(html.unescape(_OVERLONG.sub("\ufffd", text)))


def tidy(text: str) -> str:
    """Single spaces, and no blank lines."""
    return "\n".join(filter(None, (" ".join(line.split()) for line in text.split("\n"))))
