"""Tags out of loose markup, where a whole HTML parser is not called for."""

import html
import re

# Every pattern may end at the end of the text, so none is retried from each `<` in turn.
_HIDDEN = re.compile(
    r"<!--.*?(?:-->|\Z)|<(script|style|dochdr)(?=[\s>]).*?(?:</\1\s*>|\Z)",
    re.DOTALL | re.IGNORECASE,
)
_INLINE = re.compile(r"</?(?:a|b|i|u|em|strong|span|font|sub|sup)(?:\s[^<>]*)?>", re.IGNORECASE)
_OVERLONG = re.compile(r"&#\d{20,};?")  # no character, and int() may refuse it
_TAG = re.compile(r"<[/!?]?[A-Za-z][^<>]*>")


def without_hidden(markup: str) -> str:
    """Drop comments, scripts and styles, whose insides only look like tags."""
    return _HIDDEN.sub("", markup)


def strip_tags(markup: str) -> str:
    text = _TAG.sub("\n", _INLINE.sub("", without_hidden(markup)))
    return tidy(html.unescape(_OVERLONG.sub("\ufffd", text)))


def tidy(text: str) -> str:
    """Single spaces, and no blank lines."""
    return "\n".join(filter(None, (" ".join(line.split()) for line in text.split("\n"))))
