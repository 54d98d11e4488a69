"""HTML and EPUB: the text that a reader sees."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

from corpora import limits
from corpora.decoding import decode_bytes
from corpora.extras import require
from corpora.formats.markup import without_hidden
from corpora.formats.outline import Line, Outline
from corpora.formats.packages import Package, resolve
from corpora.notes import log
from corpora.records import Document
from corpora.streams import Stream, UnreadableError


def _tags(names: str) -> frozenset[str]:
    return frozenset(names.split())


_TAG = re.compile(r"<(/?)([A-Za-z][\w:-]*+)[^<>]*?(/?)(?:>|(?=<)|\Z)")
_VOID = _tags("area base br col embed hr img input link meta param source track wbr")
# Each of these closes an earlier one of its kind, along with whatever was left open in it.
_SELF_ENDING = _tags("a colgroup dd dt li option p tbody td th tr")
_UNSEEN = _tags("noscript template svg iframe title script style rp rt rtc")
_HEADINGS = _tags("h1 h2 h3 h4 h5 h6")
_BLOCKS = _tags(
    "address article aside blockquote br button caption center dd details div dl dt fieldset "
    "figcaption figure footer form header hr img label legend li main nav ol option p section "
    "summary table td textarea th tr ul"
)
_ENDS_MATTER = _BLOCKS | _HEADINGS | {"pre", "sup"}
_PERMALINKS = ("¶", "#", "§", "🔗", "\u200b", "\uf0c1")
# XHTML may close these in one tag, which in HTML would swallow the rest of the page.
_CLOSED_AT_ONCE = re.compile(
    rf"<(?:{'|'.join(sorted(_UNSEEN | _HEADINGS))}|textarea|noembed|noframes|xmp|select|pre|sup"
    r"|nav)(?:\s[^<>]*)?/>"
)
_MENUS = "nav, [role=navigation], [role=search], [role=contentinfo], body > footer"
_MAYBE_MENUS = "header, footer, aside, [role=banner], " + ", ".join(
    f"[{attribute}*={word} i]"
    for attribute in ("id", "class")
    for word in ("nav", "menu", "sidebar", "breadcrumb", "footer")
)
_ENCRYPTION = "META-INF/encryption.xml"


def read_html(stream: Stream, file_id: str) -> Document:
    return html_document(stream.text(), file_id, stream.name, of_site=True)


def read_epub(stream: Stream, file_id: str) -> Document:
    """The chapters of a book in reading order, as one document."""
    package, name = Package(stream.data(), stream.name), stream.name
    listing = package.xml("META-INF/container.xml").findall(".//rootfile")[0].attrib["full-path"]
    book = package.xml(listing)
    parts = {
        item.get("id"): resolve(listing, item.get("href", ""))
        for item in book.iter("item")
        if "html" in item.get("media-type", "html") and "nav" not in item.get("properties", "")
    }
    order = (parts.get(entry.get("idref")) for entry in book.iter("itemref"))
    chapters = dict.fromkeys(filter(None, order))
    # Many books encrypt only their fonts, and those can be read.
    locked = package.xml(_ENCRYPTION).iter("CipherReference") if _ENCRYPTION in package else ()
    if any(resolve("", entry.get("URI", "")) in chapters for entry in locked):
        raise UnreadableError(name, "no readable text, as the book is locked by DRM")
    outline, length = Outline(), 0
    for part in chapters:
        if part not in package:
            log.warning("%s lists the chapter %s, but does not hold it", name, part)
            continue
        data = package.read(part)
        chapter = html_document(decode_bytes(data, name), "", name)
        length += len(chapter.text)
        limits.check_length(length, name, "the text")
        outline.add_document(chapter)
    title = book.findtext("metadata//title", "").strip() or outline.top_heading()
    authors = ", ".join(filter(None, (author.text for author in book.iter("creator"))))
    document = outline.document(file_id, title, name)
    return replace(document, metadata={"author": authors} if authors else {})


def html_document(markup: str, document_id: str, origin: str, *, of_site: bool = False) -> Document:
    """A page `of_site` gives its main content, without the menus that every page repeats."""
    lexbor = require("selectolax.lexbor", "files")
    markup = _CLOSED_AT_ONCE.sub("", without_hidden(markup))
    _check_tags(markup, origin)
    page = lexbor.LexborHTMLParser(markup)
    outline = Outline()
    if page.body is not None:
        for part in _content(page.body) if of_site else [page.body]:
            _read_body(part, outline)
    title = "".join(node.text() for node in page.css("head > title")[:1]).strip()
    return outline.document(document_id, title or outline.top_heading(), origin)


def _content(body: Any) -> list[Any]:
    """The elements that hold a page's own text. Its menus are taken out of them."""
    mains = [main for main in body.css("main, [role=main]") if main.text(strip=True)]
    root = mains[0] if len({main.mem_id for main in mains}) == 1 else body
    parts = [root]
    if root.css_first("h1") is None:  # It may stand in a banner above, where a link is the logo.
        parts[:0] = [h1 for h1 in body.css("h1") if h1.css_first("a[href]") is None][:1]
    menus = root.css(_MENUS)
    for block in root.css(_MAYBE_MENUS):
        linked = sum(len(link.text(strip=True)) for link in block.css("a[href]"))
        if block.tag in _BLOCKS and 2 * linked > len(block.text(strip=True)):
            # A wrapper of the whole page may be named for its sidebar.
            is_titled = any(h1.css_first("a[href]") is None for h1 in block.css("h1"))
            menus += block.css("ul, ol") if is_titled and block.tag == "header" else []
            menus += [] if is_titled else [block]
    for menu in menus:
        if menu.mem_id != root.mem_id:
            menu.decompose(recursive=False)
    return parts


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
        if tag in _ENDS_MATTER:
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
