"""Tags out of loose markup, where a whole HTML parser is not called for."""

import html
import re

# Every pattern may end at the end of the text, so none is retried from each `<` in turn.
_HIDDEN = re.compile(
    r"<!--.*?(?:-->|\Z)|<(script|style|dochdr)(?=[\s>]).*?(?:</\1\s*>|\Z)",
    re.DOTALL | re.IGNORECASE,
)
_INLINE = re.compile(
    r"</?(?:a|b|i|u|em|strong|span|font|sub|small|mark|wbr|code)(?:\s[^<>]*)?>", re.IGNORECASE
)
# A footnote's mark is no part of the word that it touches, but an ordinal's ending is.
_ORDINAL = re.compile(r"(?<=\d)<sup>([a-z]{1,3})</sup>")
_SUPERSCRIPT = re.compile(r"</?sup(?:\s[^<>]*)?>", re.IGNORECASE)
_OVERLONG = re.compile(r"&#\d{20,};?")  # no character, and int() may refuse it
_TAG = re.compile(r"<[/!?]?[A-Za-z][^<>]*>")


def without_hidden(markup: str) -> str:
    """Drop comments, scripts and styles, whose insides only look like tags."""
    return _HIDDEN.sub("", markup)


def strip_tags(markup: str) -> str:
    text = _SUPERSCRIPT.sub(" ", _ORDINAL.sub(r"\1", without_hidden(markup)))
    text = _TAG.sub("\n", _INLINE.sub("", text))
    text = text.replace("&hyph;", "-").replace("&blank;", " ")  # These are TREC's own.
    return tidy(html.unescape(_OVERLONG.sub("\ufffd", text)))


def tidy(text: str) -> str:
    """Single spaces, and no blank lines."""
    return "\n".join(filter(None, (" ".join(line.split()) for line in text.split("\n"))))
