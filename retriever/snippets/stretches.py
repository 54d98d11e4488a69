"""The stretch of a hit's text that best shows why it matched."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import cython
from cython.cimports.cpython.mem import PyMem_Free
from cython.cimports.cpython.unicode import PyUnicode_AsUCS4Copy, PyUnicode_FromKindAndData
from cython.cimports.indexer.arrays.pointers import i64

from indexer.analysis.analyzer import Analyzer
from indexer.analysis.tokens import is_stop
from retriever.hits import Hit, Hits, Location
from retriever.snippets.highlighting import Highlighter, Span

_WIDTH = cython.declare(i64, 200)  # characters
_LEAD = cython.declare(i64, 30)  # of them before the first marked word
_DENSE = _WIDTH - 2 * _LEAD  # the characters within which matches count as shown together
_SLICE = 4_000  # a longer text is scanned a slice at a time
_SCANNED = 10_000  # how far past the first match a better stretch is sought
_FURTHEST = 5_000_000  # how far the first match is sought

_LOCATION = [field.name for field in dataclasses.fields(Location)]  # `asdict` is slow
_MARKDOWN = (".md", ".markdown", ".mdx")
_LEADING_HEADINGS = re.compile(r"\A(?:\s*+#++ [^\n]*+)++")
# The fences of code, the backticks around code in a line, and emphasis, which could be taken for
# the marks of a match.
_MARKUP = re.compile(
    r"```++[\w+#-]*+|``([^\n]{1,200}?)``|`([^`\n]{1,200})`"
    r"|\*\*(?<![\w*]..)(?=[\w`])([^*\n]{1,200})\*\*(?!\w)"
    r"|\*(?<![\w*].)(\w[^*\n]{0,200})(?<! )\*(?![\w*])"
)
_LIST_MARK = re.compile(r"^[ \t]*+[-*+][ \t]++", re.MULTILINE)
_TABLE_ROW = re.compile(r"^[ \t]*+\|([^\n]*+)", re.MULTILINE)


class Snippet(NamedTuple):
    text: str
    marks: tuple[Span, ...]  # the start and end in `text` of each matching word


def highlighter_for(analyzer: Analyzer, search: Hits, texts: Sequence[str]) -> Highlighter:
    """It marks what the search looked for, and the words of these texts that finish its last."""
    terms = list(search.marked_terms)
    for text in texts if (start := search.marked_start) else ():
        tokens = analyzer.tokens(text[:_SCANNED])
        terms += {
            token.term
            for token in tokens
            if token.form.startswith(start) and not is_stop(token.term)
        }
        terms += {extra for token in tokens for extra in token.extras if extra.startswith(start)}
    return Highlighter(analyzer, search.marked_text, terms)


def snippets(highlighter: Highlighter, texts: Sequence[str]) -> list[Snippet]:
    shown = [_stretch(text, _best_offset(highlighter, text)) for text in texts]
    return [Snippet(text, tuple(highlighter.spans(text))) for text in shown]


@cython.cfunc
def _best_offset(highlighter: Highlighter, text: Any) -> i64:
    """Where the earliest stretch with the most distinct terms starts."""
    best, most, start, limit = 0, 0, 0, _FURTHEST
    while len(text) > _WIDTH:
        end = _word_start(text, start + _SLICE)
        offset, held, first_match = highlighter.densest(text[start:end], _DENSE)
        if held > most:
            limit = limit if most else start + first_match + _SCANNED
            best, most = start + offset, held
        if end >= min(len(text), limit) or most == highlighter.choosing_terms:
            break
        start = _word_start(text, end - _WIDTH)
    return best


@cython.cfunc
def _word_start(text: Any, offset: i64) -> i64:
    """The offset, kept within the text, and moved back to just after a space if one is near."""
    if not 0 < offset < len(text):
        return 0 if offset <= 0 else len(text)
    return text.rfind(" ", max(0, offset - _LEAD), offset) + 1 or offset


@cython.cfunc
def _one_line(text: Any) -> str:
    """What `" ".join(text.split())` gives, without a string for each word."""
    points = PyUnicode_AsUCS4Copy(text)
    try:
        size: i64 = 0
        was_blank: cython.bint = True
        for at in range(len(text)):
            point: cython.Py_UCS4 = points[at]
            is_blank: cython.bint = point.isspace()
            points[size] = " " if is_blank else point
            size += not (is_blank and was_blank)
            was_blank = is_blank
        return PyUnicode_FromKindAndData(4, points, max(size - was_blank, 0))
    finally:
        PyMem_Free(points)


@cython.cfunc
def _stretch(text: Any, offset: i64) -> str:
    """What to show for a match at this offset: one line, cut at spaces where there are any."""
    # More than is needed is taken on both sides, since runs of blanks are about to shrink. A little
    # more usually does.
    near_end = max(0, offset + _WIDTH - len(text))
    for back, ahead in ((near_end + 2 * _LEAD, _WIDTH + _LEAD), (2 * _WIDTH, 3 * _WIDTH)):
        first, after = _word_start(text, offset - back), _word_start(text, offset + ahead)
        line = _one_line(text[first:after])
        start = max(0, len(_one_line(text[first : offset + 1])) - 1 - _LEAD)
        is_whole = after == len(text) or start + _WIDTH < len(line)
        start = max(0, min(start, len(line) - _WIDTH))
        if is_whole and (start or not first):
            break
    if start:
        start = line.find(" ", start - 1, start + _LEAD) + 1 or start
    end = start + _WIDTH
    if end < len(line) and (space := line.rfind(" ", end - _LEAD, end + 1)) >= 0:
        end = space
    before = "…" if start or first else ""
    beyond = "…" if end < len(line) or after < len(text) else ""
    return before + line[start:end] + beyond


def below_title(hit: Hit) -> str:
    """The text to take a hit's snippet from, without the title or heading shown above it."""
    text, is_markdown = hit.best_text, hit.id.lower().endswith(_MARKDOWN)
    if is_markdown and hit.location and hit.location.heading:
        rest = _LEADING_HEADINGS.sub("", text)
    else:
        first, _, rest = text.partition("\n")
        shown = (hit.title, hit.location.heading if hit.location else "")
        rest = rest if first.strip("# \r") in filter(None, shown) else text
    text = rest if rest.strip() else text
    if not is_markdown:
        return text
    text = _TABLE_ROW.sub(_as_cells, text) if "|" in text else text
    return _MARKUP.sub(_without_markup, _LIST_MARK.sub("", text))


def _as_cells(row: re.Match[str]) -> str:
    """The row that only rules off a table's head has none."""
    cells = [cell.strip() for cell in re.split(r"(?<!\\)\|", row[1]) if cell.strip(" \t\r:-")]
    return "".join(f"{cell} · " for cell in cells).replace("\\|", "|")


def _without_markup(markup: re.Match[str]) -> str:
    """Code stands as it is written, and bold text may hold code."""
    return markup[1] or markup[2] or _MARKUP.sub(_without_markup, markup[3] or markup[4] or "")


def summary(hit: Hit, shown: Snippet) -> dict[str, Any]:
    """A hit as JSON, with a snippet in place of its whole text."""
    fields: dict[str, Any] = {
        "id": hit.id,
        "score": hit.score,
        "title": hit.title,
        "snippet": shown.text,
        "metadata": hit.metadata,
        "confidence": hit.confidence,
    }
    if hit.pinned:
        fields["pinned"] = True
    if hit.related:
        fields["related"] = True
    if hit.location:
        fields["location"] = {name: getattr(hit.location, name) for name in _LOCATION}
    if hit.explanation:
        fields["explanation"] = {
            name: dataclasses.asdict(part) for name, part in hit.explanation.items()
        }
    return fields
