"""HTML: the text that a reader sees."""

import re
from collections import Counter

from corpora import limits
from corpora.extras import require
from corpora.formats.markup import tidy, without_hidden
from corpora.records import Document
from corpora.streams import Stream

SUFFIXES = frozenset({".html", ".htm", ".xhtml"})

_START = re.compile(r"\s*(?:<\?xml[^<>]*>\s*)?<(?:!doctype\s+html|html[\s>])", re.IGNORECASE)
_TAG = re.compile(r"<(/?)([A-Za-z][\w:-]*)")
# Tags that need no end tag, and so do not pile up.
_UNNESTED = re.compile(
    "a|area|base|br|col|colgroup|dd|dt|embed|hr|img|input|li|link|meta|option|p|param|path|"
    "source|tbody|td|th|thead|tr|track|use|wbr|circle|rect|line|polygon|polyline|stop"
)
_UNSEEN = ["noscript", "template", "svg", "iframe", "title"]
_BLOCKS = (
    "address,article,aside,blockquote,br,button,caption,dd,details,div,dl,dt,fieldset,figcaption,"
    "figure,footer,form,h1,h2,h3,h4,h5,h6,header,hr,img,label,legend,li,main,nav,ol,option,p,pre,"
    "section,summary,table,td,th,tr,ul"
)
_BREAK = "\u2029"  # the paragraph separator, since a newline in the source is only a space


def is_html(head: str) -> bool:
    return _START.match(head) is not None


def read_html(stream: Stream, file_id: str) -> Document:
    lexbor = require("selectolax.lexbor", "files")
    # XHTML may close these in one tag, which in HTML would swallow the rest of the page.
    markup = re.sub(r"<(?:script|title|iframe|textarea)\b[^<>]*/>", "", stream.text())
    markup = without_hidden(markup)
    _check_tags(markup, stream.name)
    page = lexbor.LexborHTMLParser(markup)
    titles = [node.text() for selector in ("head > title", "h1") for node in page.css(selector)[:1]]
    title = next(filter(None, (" ".join(title.split()) for title in titles)), "")
    page.strip_tags(_UNSEEN)
    text = ""
    if page.body is not None:
        for node in page.body.css(_BLOCKS):
            node.insert_before(_BREAK)
            node.insert_after(_BREAK)
        text = page.body.text().replace("\n", " ").replace(_BREAK, "\n")
    return Document(file_id, tidy(text), title, origin=stream.name)


def _check_tags(markup: str, name: str) -> None:
    """Parsing takes time quadratic in the depth, so the depth is estimated beforehand."""
    limits.check_tags(markup.count("<"), 0, name)
    unclosed: Counter[str] = Counter()
    depth = 0
    for tag in _TAG.finditer(markup):
        kind = tag[2].lower()
        if not _UNNESTED.fullmatch(kind) and (unclosed[kind] or not tag[1]):
            step = -1 if tag[1] else 1
            unclosed[kind] += step
            depth += step
            limits.check_tags(0, depth, name)
