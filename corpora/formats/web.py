"""HTML: the text that a reader sees."""

import re
from collections import defaultdict
from typing import Any

from corpora import limits
from corpora.extras import require
from corpora.formats.markup import without_hidden
from corpora.formats.outline import Line, Outline
from corpora.records import Document
from corpora.streams import Stream


def _tags(names: str) -> frozenset[str]:
    return frozenset(names.split())


_TAG = re.compile(r"<(/?)([A-Za-z][\w:-]*+)[^<>]*?(/?)(?:>|(?=<)|\Z)")
_VOID = _tags("area base br col embed hr img input link meta param source track wbr")
# Each of these closes an earlier one of its kind, along with whatever was left open in it.
_SELF_ENDING = _tags("a colgroup dd dt li option p tbody td th tr")
_UNSEEN = _tags("noscript template svg iframe title script style rp")
_HEADINGS = _tags("h1 h2 h3 h4 h5 h6")
_BLOCKS = _tags(
    "address article aside blockquote br button caption center dd details div dl dt fieldset "
    "figcaption figure footer form header hr img label legend li main nav ol option p rt section "
    "summary table td textarea th tr ul"
)
_PERMALINKS = ("¶", "#", "§", "🔗", "\u200b", "\uf0c1")


def read_html(stream: Stream, file_id: str) -> Document:
    return html_document(stream.text(), file_id, stream.name)


def html_document(markup: str, document_id: str, origin: str) -> Document:
    lexbor = require("selectolax.lexbor", "files")
    # XHTML may close these in one tag, which in HTML would swallow the rest of the page.
    markup = re.sub(r"<(?:script|style|title|iframe|textarea)\b[^<>]*/>", "", markup)
    markup = without_hidden(markup)
    _check_tags(markup, origin)
    page = lexbor.LexborHTMLParser(markup)
    outline = Outline()
    if page.body is not None:
        _read_body(page.body, outline)
    title = "".join(node.text() for node in page.css("head > title")[:1]).strip()
    return outline.document(document_id, title or outline.top_heading(), origin)


def _read_body(body: Any, outline: Outline) -> None:
    line = Line()
    whole = None  # the heading or <pre> that is being read, inside which no paragraph ends
    raised = 0
    pending = [(body, False)]
    while pending:
        node, leaving = pending.pop()
        tag = node.tag
        if tag == "-text":
            line.add(node.text_content, raised=raised > 0)
            continue
        if tag == "sup":
            raised += -1 if leaving else 1
        elif node is whole:
            if tag == "pre":
                outline.add_code(line.take())
            else:
                outline.add_heading(line.take(), int(tag[1]), _anchor(node))
            whole = None
        elif whole is not None:
            if tag in _BLOCKS and leaving:
                line.add("\n")
        elif tag in _BLOCKS or tag in _HEADINGS or tag == "pre":
            outline.add(" ".join(line.take().split()))
            whole = None if tag in _BLOCKS else node
        if leaving or tag in _UNSEEN:
            continue
        if whole is not None and tag == "a" and node.text().strip() in _PERMALINKS:
            continue
        pending.append((node, True))
        child = node.last_child
        while child is not None:
            pending.append((child, False))
            child = child.prev
    outline.add(" ".join(line.take().split()))


def _anchor(heading: Any) -> str:
    """The id of the heading, of an anchor in or just before it, or of the section that it opens."""
    holders = [heading, *heading.css("a[id], a[name], span[id]")[:1]]
    before, steps = heading.prev, 0
    while before is not None and before.tag in ("-text", "a", "span") and steps < 8:
        if before.text().strip():
            break
        if before.tag == "a":
            holders.append(before)
        before, steps = before.prev, steps + 1
    parent = heading.parent
    if before is None and "section" in f"{parent.tag} {parent.attributes.get('class')}":
        holders.append(parent)
    names = (holder.attributes.get(key) for holder in holders for key in ("id", "name"))
    return next(filter(None, names), "")


def _check_tags(markup: str, name: str) -> None:
    """Parsing takes time quadratic in the depth, so a page that is surely too deep is refused."""
    count = markup.count("<")
    limits.check_tags(count, 0, name)
    if count <= limits.TAG_NESTING:
        return
    stack: list[str] = []
    places: defaultdict[str, list[int]] = defaultdict(list)  # in `stack`, of each kind of tag
    for closing, tag, empty in map(re.Match.groups, _TAG.finditer(markup)):
        tag = tag.lower()
        if places[tag] and (closing or (tag in _SELF_ENDING and not _is_shielded(tag, places))):
            place = places[tag][-1]
            while len(stack) > place:
                places[stack.pop()].pop()
        if not (closing or tag in _VOID or (empty and tag not in _BLOCKS)):
            places[tag].append(len(stack))
            stack.append(tag)
            limits.check_tags(0, len(stack), name)


def _is_shielded(tag: str, places: defaultdict[str, list[int]]) -> bool:
    """Whether a list or a table was opened since the last `tag`, which a new one then spares."""
    shields = ("table", "ul", "ol", "dl") if tag in ("li", "dd", "dt") else ("table",)
    return tag != "p" and any(places[kind][-1:] > places[tag][-1:] for kind in shields)
